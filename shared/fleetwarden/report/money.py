"""Costs and savings, in words that the terminal and the page share."""

from collections.abc import Iterator

from fleetwarden.model.cost import Cost, FleetCost
from fleetwarden.model.units import show_time
from fleetwarden.report import estimate

NAMES_SHOWN = 5
LABELS = {
    "cost": "cost",
    "spot_saving": "saved by Spot",
    "scaling_saving": "saved by scaling",
}
_WOULD_SAVE = "following us would save"
_BASELINES = {
    "spot_saving": "Spot is held against the size wanted, on regular VMs.",
    "scaling_saving": "Scaling is held against staying at the last week's peak, on regular VMs.",
}
_LEFT_OUT = "VMs only: disks, addresses, traffic and any discount on list prices are left out."


def amount(value: float | None, currency: str | None) -> str:
    if value is None:
        return "unknown"
    sign = "-" if round(value, 2) < 0 else ""
    return f"{sign}{'$' if currency == 'USD' else ''}{abs(value):,.2f}"


def rows(cost: Cost) -> list[tuple[str, str, str]]:
    """A label, the amount so far and the monthly rate, for the cost and each real saving."""
    so_far, monthly = cost.so_far.known, cost.monthly.known
    return [
        (label, amount(so_far.get(name), cost.currency), amount(monthly.get(name), cost.currency))
        for name, label in LABELS.items()
        if name == "cost" or name in so_far or name in monthly
    ]


def lines(cost: Cost) -> Iterator[str]:
    for label, so_far, monthly in rows(cost):
        when = period(cost) if label == "cost" else "so far"
        rate = "the present rate is unknown"
        yield f"{label}: {so_far} {when}; " + (
            rate if monthly == "unknown" else f"{monthly} a month at this rate"
        )
    yield from would_save(cost)


def would_save(cost: Cost) -> Iterator[str]:
    """Observe mode's saving, never without its shortfall and what it leaves out."""
    if not (found := cost.estimate):
        return
    left_out = estimate.show_hours(found.left_out_hours)
    gaps = f"; {left_out} with no measured demand or no pass is left out" * (left_out != "0m")
    if not found.enough:
        yield f"{_WOULD_SAVE}: {estimate.no_verdict(found.hours, found.left_out_hours)}{gaps}"
        return
    saved, mean = amount(cost.so_far.would_save, cost.currency), cost.would_save_a_month
    whose = " over all pools" * isinstance(cost, FleetCost)
    rate = "" if mean is None else f", or {amount(mean, cost.currency)} a month"
    yield (
        f"{_WOULD_SAVE}: {saved} in {estimate.show_hours(found.hours)} compared{whose}{rate}, "
        f"{estimate.shortfall(found.would_be_above_target, found.above_target)}{gaps}"
        + (f"; {estimate.saturated(found.saturated_hours)}" if found.saturated_hours else "")
    )


def period(cost: Cost) -> str:
    text = f"since {show_time(cost.since)}" if cost.since else "so far"
    if (uncounted := estimate.show_hours(cost.uncounted_hours)) != "0m":
        most = "up to " if isinstance(cost, FleetCost) else ""
        text += f" ({most}{uncounted} not counted)"
    return text


def brief(cost: Cost | None) -> str:
    """For a list of pools. Empty if the rate is unknown."""
    rates = cost.monthly.known if cost else {}
    if not (cost and "cost" in rates):
        return ""
    savings = (
        f"{label} {amount(rates[name], cost.currency)}"
        for name, label in LABELS.items()
        if name != "cost" and name in rates
    )
    return "; ".join([f"{amount(rates['cost'], cost.currency)} a month", *savings])


def caveats(cost: Cost) -> Iterator[str]:
    """The baselines of the savings that it has, and what is left out."""
    if cost.since:
        yield from (text for name, text in _BASELINES.items() if name in cost.so_far.known)
        yield _LEFT_OUT
    if not isinstance(cost, FleetCost):
        return
    if names := _first_few(cost.no_verdict):
        yield f"Too little was compared to say what following us would save: {names}."
    if names := _first_few(cost.unknown):
        yield f"Left out, with no price or no read: {names}. `price` in fleet.yaml gives one."
    if cost.price_problem:
        yield cost.price_problem


def _first_few(names: tuple[str, ...]) -> str:
    more = len(names) - NAMES_SHOWN
    return ", ".join(names[:NAMES_SHOWN]) + f" and {more:,} more" * (more > 0)

"""Costs and savings, in words that the terminal and the page share."""

from collections.abc import Iterator

from fleetwarden.model.cost import Cost, FleetCost
from fleetwarden.model.units import HOUR, MINUTE, show_duration, show_time

NAMES_SHOWN = 5
LABELS = {
    "cost": "cost",
    "spot_saving": "saved by Spot",
    "scaling_saving": "saved by scaling",
    "would_save": "following us would save",
}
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
    """A label, the amount so far and the monthly rate, for the cost and each saving it has."""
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


def period(cost: Cost) -> str:
    text = f"since {show_time(cost.since)}" if cost.since else "so far"
    if minutes := round(cost.uncounted_hours * HOUR / MINUTE):
        most = "up to " if isinstance(cost, FleetCost) else ""
        text += f" ({most}{show_duration(minutes * MINUTE)} not counted)"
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
    if cost.unknown:
        more = len(cost.unknown) - NAMES_SHOWN
        names = ", ".join(cost.unknown[:NAMES_SHOWN]) + f" and {more:,} more" * (more > 0)
        yield f"Left out, with no price or no read: {names}. `price` in fleet.yaml gives one."
    if cost.price_problem:
        yield cost.price_problem

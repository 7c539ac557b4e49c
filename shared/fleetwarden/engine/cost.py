"""Adds each pass to a pool's running cost. docs/reference/status-page.md gives the baselines.

Each pass gives an hourly rate. The time between two passes is counted at the mean of their rates,
so it does not matter how often they come.
"""

from collections.abc import Sequence
from datetime import datetime

from fleetwarden.decide import Decision
from fleetwarden.decide.pool.status import PoolStatus
from fleetwarden.engine.estimate import with_estimate
from fleetwarden.model.cost import HOURS_A_MONTH, Amounts, Cost, Spending
from fleetwarden.model.estimate import is_compared
from fleetwarden.model.policy import Policy, Service
from fleetwarden.model.snapshot import Phase
from fleetwarden.model.units import DAY, HOUR, MINUTE, floor_time

LONGEST_GAP = 15 * MINUTE
"""Of a longer one we cannot say what ran, so it is left out, and reported."""
PEAK_HELD_FOR = 7 * DAY


def account(
    policy: Policy, decision: Decision, before: Spending | None, now: datetime
) -> tuple[Spending | None, Cost | None]:
    """Both are None for a pool whose cost has never been known."""
    members = [part.pool for part in decision.parts.values() if part.pool]
    expected = len(policy.members) if isinstance(policy, Service) else 1
    is_read = len(members) == expected and not any(map(_is_partly_listed, members))
    is_priced = before is not None or any(m.policy.price or m.snapshot.price for m in members)
    bills = [_bill(each) for each in members] if is_read and is_priced else []
    if not bills or any(paid is None for _, paid in bills):
        return before, _report(policy, before, Amounts(), now) if before else None

    billed = sum(weight for weight, _ in bills)
    paid = sum(paid or 0 for _, paid in bills)
    peaks = _with_peak(before.peaks if before else {}, min(billed, decision.wanted or 0), now)
    if policy.mode == "observe":
        hourly = Amounts(cost=paid, would_save=_would_save(decision, members, billed, paid))
    else:
        hourly = _with_savings(decision, members, billed, paid, max(peaks.values()))
    listed = next((each.snapshot.price for each in members if each.snapshot.price), None)
    spending = with_estimate(before, _add(before, hourly, now), decision.moment).but(peaks=peaks)
    if listed:
        spending = spending.but(currency=listed.currency)
    return spending, _report(policy, spending, hourly, now)


def _is_partly_listed(pool: PoolStatus) -> bool:
    return pool.ledger.in_flux and pool.ledger.listed < pool.ledger.requested


def _bill(pool: PoolStatus) -> tuple[int, float | None]:
    """The weight that Azure bills, and its price for an hour if that is known."""
    snapshot = pool.snapshot
    billed = [i for i in snapshot.instances if i.allocated and i.phase is not Phase.DEALLOCATED]
    free = pool.ledger.temporary if snapshot.overprovisions else 0
    on_spot = [snapshot.evictable if each.spot is None else each.spot for each in billed[free:]]
    prices = {spot: _price(pool, spot=spot) or 0.0 for spot in set(on_spot)}
    paid = sum(prices[spot] for spot in on_spot) if all(prices.values()) else None
    return len(on_spot) * pool.weight, paid


def _price(pool: PoolStatus, *, spot: bool) -> float | None:
    listed = pool.snapshot.price
    return pool.policy.price or ((listed.spot if spot else listed.regular) if listed else None)


def _uses_spot(pool: PoolStatus) -> bool:
    return pool.snapshot.evictable or any(each.spot for each in pool.snapshot.instances)


def _regular_price(members: Sequence[PoolStatus]) -> float | None:
    """For one weight: the cheapest regular member's or, with none, the cheapest size's."""
    own = [(_price(m, spot=False), m.weight) for m in members if not _uses_spot(m)]
    listed = [(m.snapshot.price.regular, m.weight) for m in members if m.snapshot.price]
    for prices in own, listed:
        if known := [price / weight for price, weight in prices if price]:
            return min(known)
    return None


def _with_savings(
    decision: Decision, members: Sequence[PoolStatus], billed: int, paid: float, peak: int
) -> Amounts:
    """What is wanted and missing saves nothing, and what runs unwanted counts against us."""
    regular, wanted, whole = _regular_price(members), decision.wanted, decision.pool
    if regular is None or wanted is None or whole is None:
        return Amounts(cost=paid)
    on_buying = min(wanted, billed) * regular - paid
    on_size = max(0, peak - wanted) * regular
    uses_spot = any(map(_uses_spot, members))
    scaling = on_size if uses_spot else on_size + on_buying
    is_ours = not (whole.holds.paused or whole.holds.not_ours_to_size)
    return Amounts(
        cost=paid,
        spot_saving=on_buying if uses_spot else None,
        scaling_saving=scaling if is_ours else None,
    )


def _would_save(
    decision: Decision, members: Sequence[PoolStatus], billed: int, paid: float
) -> float | None:
    """The shadow pool has no stopped or failed VMs, so it is held against the real size."""
    shadow, whole, moment = decision.state.shadow, decision.pool, decision.moment
    price = paid / billed if billed else _regular_price(members)
    if shadow is None or whole is None or price is None or not (moment and is_compared(moment)):
        return None
    return (whole.ledger.size - shadow.size) * price


def _with_peak(peaks: dict[datetime, int], size: int, now: datetime) -> dict[datetime, int]:
    today = floor_time(now, DAY)
    kept = {day: peak for day, peak in peaks.items() if today - PEAK_HELD_FOR <= day <= today}
    return kept | {today: max(size, kept.get(today, 0))}


def _add(before: Spending | None, hourly: Amounts, now: datetime) -> Spending:
    if before is None:
        return Spending(since=now, at=now, hourly=hourly, total=hourly.times(0))
    # Another worker's clock may be a little ahead. No moment is counted twice.
    at = max(before.at, now)
    hours = (at - before.at) / HOUR if at - before.at <= LONGEST_GAP else 0
    total = Amounts.total([before.total, before.hourly.times(hours / 2), hourly.times(hours / 2)])
    return before.but(at=at, hourly=hourly, total=total, hours=before.hours + hours)


def _report(policy: Policy, spending: Spending, hourly: Amounts, now: datetime) -> Cost:
    estimate, saved, mean = spending.estimate, spending.total.would_save or 0, None
    if estimate and estimate.enough and policy.mode == "observe":
        mean = round(saved / estimate.hours * HOURS_A_MONTH, 4)
    cost = Cost(
        currency=spending.currency,
        since=spending.since,
        so_far=spending.total.rounded(),
        monthly=hourly.times(HOURS_A_MONTH).rounded(),
        uncounted_hours=round(max(0.0, (now - spending.since) / HOUR - spending.hours), 2),
        estimate=estimate and estimate.rounded(),
        would_save_a_month=mean,
    )
    # Once a pool is active, no verdict is still to come.
    return cost if policy.mode == "observe" else cost.with_verdict_only()

"""What to hold once every move is done."""

from copy import copy
from typing import NamedTuple

from fleetwarden.allocator.buying import buy
from fleetwarden.allocator.hedge import Hedge, Planner
from fleetwarden.allocator.market import EPSILON, UNLIMITED, Counts, Need, weigh
from fleetwarden.allocator.risk import Risk, once_settled


class Plan(NamedTuple):
    target: Counts
    unhedged: Counts
    """What the target would be with no budget."""
    hedge: Hedge | None = None


def make_plan(limits: Counts, need: Need, risk: Risk | None) -> Plan:
    unhedged = buy(limits, need.wanted, need.regular, need.maximum)
    if risk:
        planner = Planner(limits, need, risk)
        if hedge := planner.choose(unhedged):
            target = buy(planner.limits_under(hedge), hedge.total, need.regular, need.maximum)
            # Whole VMs of mixed weights may not fit a plan, and the size comes before its spare.
            if weigh(target) >= need.wanted - EPSILON:
                return Plan(target, unhedged, hedge)
    return Plan(unhedged, unhedged)


def fallback(plan: Plan, need: Need, risk: Risk | None) -> float:
    """What even a plan with no hedge has on regular, less what would be there with nothing lost."""
    closed = [m for m in plan.target if m.limit <= m.held.size or m.record.failed_at]
    if not closed:
        return 0
    twins = {member: copy(member) for member in plan.target}
    for member in closed:
        twins[member].risk = once_settled(member)
    anyway = make_plan(dict.fromkeys(twins.values(), UNLIMITED), need, risk).target
    forced = {
        m: min(m.asked, m.target if m.is_last_resort else count)
        for m, count in plan.unhedged.items()
        if not m.spot
    }
    cheapest = min(member.price for member in closed)
    extra = {m: max(0, n - anyway[twins[m]]) for m, n in forced.items() if m.price > cheapest}
    return max(0, min(weigh(extra), weigh(forced) - need.regular))

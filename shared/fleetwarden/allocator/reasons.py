"""Puts a step's decision into words."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from fleetwarden.allocator.availability import RETRY_AFTER
from fleetwarden.allocator.market import EPSILON, Counts, Member, Need, weigh
from fleetwarden.allocator.plan import Plan
from fleetwarden.model.reason import Reason
from fleetwarden.model.units import show_share


def availability(members: list[Member], now: datetime) -> Iterator[Reason]:
    for member in members:
        record, label = member.record, member.label
        if not record.failed_at:
            continue
        what = "refused a launch" if record.refused else "had an eviction"
        event, new = (
            f"{label} {what} at {_clock(record.failed_at, now)}",
            member.asked - record.kept,
        )
        if member.is_last_resort and new > 0:
            text = f"{event}, but is asked for {_vms(new)} because no other market has room"
            yield Reason(code="market_trial", text=text)
        elif new > 0:
            text = f"{event}; trying {_vms(new)} there, and it is used again once one serves"
            yield Reason(code="market_trial", text=text)
        elif now < (retry := record.failed_at + RETRY_AFTER):
            text = f"{event}, so it is avoided until {_clock(retry, now)}"
            yield Reason(code="market_avoided", text=text)
        else:
            text = f"{event}, and will be tried again when it is needed and can grow"
            yield Reason(code="market_avoided", text=text)


def move(members: list[Member], blocked: list[Member], ceiling: float) -> Iterator[Reason]:
    old = [m for m in members if m.asked > m.target and not m.on_trial]
    new = [m for m in members if m.target > m.held.serving and m.asked > m.held.serving]
    underway = new or any(m.asked < m.held.size for m in members)
    if blocked and not underway:
        text = (
            f"cannot add to {_names(blocked)} before removing old VMs: the maximum with its surge "
            f"is {ceiling:g}, which leaves no room for a new one. Raise the maximum or the surge"
        )
        yield Reason(code="move_blocked", text=text)
    elif old and new:
        count = sum(m.asked - m.target for m in old)
        text = (
            f"moving to {_names(new)}: keeping {_vms(count)} in {_names(old)} "
            "until the new ones serve"
        )
        yield Reason(code="moving_back", text=text)


def hedge(plan: Plan, need: Need, shortfall: float) -> Iterator[Reason]:
    if not plan.hedge:
        return
    target, chosen = plan.target, [m for m in plan.hedge.spot if plan.target[m]]
    change = {member: count - plan.unhedged[member] for member, count in target.items()}
    budget = f"to keep unserved demand within {show_share(shortfall)}"
    regular = {member: more for member, more in change.items() if not member.spot}
    if weigh(regular) > EPSILON:
        where = _names(member for member, more in regular.items() if more > 0)
        yield Reason(code="hedge", text=f"{weigh(regular):g} in {where}, not on Spot, {budget}")
    if chosen and plan.hedge.total > need.wanted + EPSILON and weigh(change) > EPSILON:
        yield Reason(code="hedge", text=_spare(target, chosen, need))
    elif chosen and weigh(regular) <= EPSILON and any(change.values()):
        text = f"using {_names(chosen)} on Spot by risk as well as price, {budget}"
        yield Reason(code="hedge", text=text)


def _spare(target: Counts, chosen: list[Member], need: Need) -> str:
    """Claims only the losses that present demand would really outlive."""
    total = weigh(target)
    spare, can_lose = total - need.wanted, total - min(need.wanted, need.demand) + EPSILON
    largest = sorted((target[m] * m.weight for m in chosen), reverse=True)
    if len(chosen) == 1:
        return f"{spare:g} spare, to soften the loss of {chosen[0].label}"
    if largest[0] > can_lose:
        return f"{spare:g} spare across {_names(chosen)}, to soften the loss of any one of them"
    if len(chosen) == 2:
        safer, riskier = sorted(chosen, key=lambda m: m.risk)
        if spare <= target[safer] * safer.weight + EPSILON:
            return f"{spare:g} spare in {safer.label}, to outlive the loss of {riskier.label}"
    many = "two" if largest[0] + largest[1] <= can_lose else "one"
    return f"{spare:g} spare across {_names(chosen)}, to outlive the loss of any {many} of them"


def floor(members: list[Member], regular: float) -> Iterator[Reason]:
    if not regular:
        return
    text = f"a floor of {regular:g} is kept off Spot"
    if (held := weigh({m: m.asked for m in members if not m.spot})) < regular - EPSILON:
        text = f"a floor of {regular:g} should be off Spot, but only {held:g} can be had on regular"
    yield Reason(code="regular_floor", text=text)


def _names(members: Iterable[Member]) -> str:
    *first, last = (member.label for member in members)
    return f"{', '.join(first)} and {last}" if first else last


def _vms(count: int) -> str:
    return "1 VM" if count == 1 else f"{count} VMs"


def _clock(time: datetime, now: datetime) -> str:
    day = "" if abs(now - time).days < 1 else "%Y-%m-%d "
    return time.astimezone(UTC).strftime(f"{day}%H:%M UTC")

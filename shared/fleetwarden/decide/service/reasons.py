"""What a service says of its members, of a shortfall and of its fallback."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from fleetwarden.decide.decision import Decision
from fleetwarden.decide.pool import backoff, launches
from fleetwarden.decide.pool.status import PoolStatus
from fleetwarden.decide.service import markets
from fleetwarden.decide.service.status import PAUSES, ServiceStatus
from fleetwarden.decide.sizing.targets import Sizing
from fleetwarden.model.calendars import Work
from fleetwarden.model.reason import Reason
from fleetwarden.model.units import MINUTE, show_time

FALLBACK_ALERTS_AFTER = 30 * MINUTE


def _of(name: str, reason: Reason) -> Reason:
    return reason.but(text=f"{name}: {reason.text}")


def news(name: str, part: Decision, evicted: int) -> Iterator[Reason]:
    return (_of(name, each) for each in _news(part, evicted))


def _news(part: Decision, evicted: int) -> Iterator[Reason]:
    if evicted:
        yield Reason(code="evicted", text=f"Azure took back {evicted} of its Spot VMs")
    noticed = part.pool.noticed if part.pool else ()
    yield from (each for each in noticed if not (evicted and each.code == "outside_change"))
    yield from part.events


def unread(service: ServiceStatus) -> Iterator[Reason]:
    for name, each in service.unread.items():
        text = f"{name} cannot be read, so the others may grow but not shrink: {each.failure}"
        yield Reason(code="unreadable", text=text, alert=True)


def members(
    parts: Mapping[str, Decision],
    sizings: Mapping[str, Sizing],
    *,
    is_short: bool,
    has_its_size: bool,
) -> Iterator[Reason]:
    for name, part in parts.items():
        assert part.pool is not None
        holds = [each for each in part.pool.holds.reasons if each.code not in PAUSES]
        own = [*holds, *part.reasons, *part.pool.remarks, *sizings[name].reasons]
        told = {each.code for each in own}
        own += (each for each in _obstacles(part.pool, is_short) if each.code not in told)
        if has_its_size:
            own = [each.but(alert=False) if _stops_growth(each) else each for each in own]
        yield from (_of(name, each) for each in own)


def _stops_growth(reason: Reason) -> bool:
    """It needs no one while the service has its size: a cheaper member is only being tried."""
    return reason.code in ("backoff_allocation", "backoff_quota", "no_room")


def _obstacles(member: PoolStatus, is_short: bool) -> Iterator[Reason]:
    """Why it is not asked for more. A refusal needs no one while another member makes up for it."""
    state, now = member.state, member.now
    if (held := state.backoffs.get("grow")) and (is_short or now < held.until):
        why = backoff.explain(held, now)
        yield why if is_short else why.but(text=f"the last try met {held.failure}", alert=False)
    if launches.are_failing(state):
        yield launches.allowance(state, member.instances, member.ledger.pending, now)[1]
    room = member.policy.instances.max - member.ledger.occupied
    if 0 < room < (unfilled := member.ledger.never_created) and not state.operations:
        text = (
            f"it cannot grow: it has {member.ledger.listed} VMs, but its capacity counts "
            f"{unfilled} more that Azure never made. Any growth asks for them all, and "
            f"instances.max leaves room for {room}"
        )
        yield Reason(code="unfilled_capacity", text=text, alert=True)


def shortfall(wanted: int, placed: float, ceiling: int, service: ServiceStatus) -> Sequence[Reason]:
    if placed >= wanted or service.whole.holds.paused:
        return []
    short, lightest = wanted - placed, min(each.weight for each in service.members.values())
    if placed + lightest > ceiling:
        text = f"{short:g} short: the lightest VM weighs {lightest}, and the size may not pass"
        return [Reason(code="no_room", text=f"{text} {ceiling}")]
    return [Reason(code="short", text=f"{short:g} short, and no member can take more just now")]


def frozen(whole: PoolStatus, wanted: int) -> Sequence[Reason]:
    """Nothing moves to a cheaper member either, since the VMs that it replaced could not go."""
    what = f"{wanted} would do, but scale-in waits"
    wait = whole.ledger.size > wanted and whole.holds.calendar.wait(Work.SCALE_IN, what)
    return [wait] if wait else []


def fallback(
    weight: float, since: datetime | None, service: ServiceStatus, shares: Mapping[str, int]
) -> Iterator[Reason]:
    if since is None or not weight:
        return
    text = f"capacity of {weight:g} has been on dearer VMs since {show_time(since)}"
    if extra := _extra_cost(weight, service, shares):
        listed = (each.snapshot.price for each in service.members.values())
        currency = next((f" {price.currency}" for price in listed if price), "")
        text += f", which costs about {extra:,.2f}{currency} an hour more"
    text += "; the cheaper members are tried again by themselves"
    is_lasting = service.whole.now - since >= FALLBACK_ALERTS_AFTER
    yield Reason(code="fallback", text=text, alert=is_lasting)


def _extra_cost(weight: float, service: ServiceStatus, shares: Mapping[str, int]) -> float:
    """Of the dearest regular VMs, over the cheapest member's. Zero if a price is not known."""
    members = service.members
    prices = {name: (markets.price_of(each) or 0) / each.weight for name, each in members.items()}
    if not all(prices.values()):
        return 0
    regular = (name for name, each in members.items() if not each.snapshot.evictable)
    extra = 0.0
    for name in sorted(regular, key=prices.__getitem__, reverse=True):
        here = min(weight, shares[name] * members[name].weight)
        extra, weight = extra + here * (prices[name] - min(prices.values())), weight - here
    return extra

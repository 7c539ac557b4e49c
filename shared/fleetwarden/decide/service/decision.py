"""One service's decision:

status -> the size to hold -> each member's share of it -> the members' changes, within one budget
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from fleetwarden.allocator import Allocator, Market
from fleetwarden.decide.budget import Budget
from fleetwarden.decide.decision import (
    Decision,
    conclude,
    decide_pool,
    describe_holds,
    plan_changes,
)
from fleetwarden.decide.guard import Guard
from fleetwarden.decide.plan import recycle
from fleetwarden.decide.plan.scale_out import largest_need
from fleetwarden.decide.pool import backoff, launches
from fleetwarden.decide.pool.status import PoolStatus
from fleetwarden.decide.service import markets
from fleetwarden.decide.service.size import size_to_hold
from fleetwarden.decide.service.status import PAUSES, ServiceStatus, assess, own_state
from fleetwarden.decide.sizing import boot_time
from fleetwarden.decide.sizing.desired import give_way
from fleetwarden.decide.sizing.schedules import in_force
from fleetwarden.decide.sizing.targets import ServiceNeeds, Sizing
from fleetwarden.model.action import Grow
from fleetwarden.model.failure import Failure
from fleetwarden.model.policy import Service
from fleetwarden.model.reason import Reason
from fleetwarden.model.report import PoolReport
from fleetwarden.model.snapshot import Phase, ServiceSnapshot
from fleetwarden.model.state import Overrides, PoolState, ServiceState
from fleetwarden.model.units import MINUTE, show_time

FALLBACK_ALERTS_AFTER = 30 * MINUTE


def decide_service(
    policy: Service, snapshot: ServiceSnapshot, state: PoolState, now: datetime, fleet: Overrides
) -> Decision:
    failures = [each for each in snapshot.members.values() if isinstance(each, Failure)]
    if len(failures) == len(snapshot.members):
        return decide_pool(policy, failures[0], state, now, fleet)
    scheduled = in_force(policy, now, boot_time.boot_time(policy, state))
    assert isinstance(scheduled.policy, Service)
    service = _mark_retiring(assess(scheduled.policy, snapshot, state, fleet, now))
    memory, offers = state.service or ServiceState(), markets.markets(service)

    # The forecast has what evictions leave of the one budget.
    shortfall = _allocator(service, offers, memory, 0).forecast_shortfall
    whole = replace(service.in_weights, policy=service.whole.policy.but(shortfall=shortfall))
    size, sizing, sized, waits = size_to_hold(whole, state, memory.size)
    whole = replace(whole, state=sized)
    needed, counted = largest_need(whole, sizing)
    wanted = max(size, min(whole.ledger.size + needed - counted, sizing.bounds[1]))

    may_need_more = sizing.doubted or any(each.pegged for each in sizing.answers)
    may_shrink = not (may_need_more or whole.ledger.unexplained or sized.breaker)
    held, members = markets.holdings(service, state, may_shrink=may_shrink)
    allocator = _allocator(service, offers, memory, sizing.bounds[1])
    shares = allocator.step(now, wanted, _demand(sizing, sized, size), held)
    placed = sum(shares[name] * market.weight for name, market in offers.items())
    needs = _needs(service, wanted, placed)

    budget = _budget(service)
    sizings = {name: _member_sizing(each, shares[name], needs) for name, each in members.items()}
    guards = [Guard(each, budget) for each in members.values()]
    changes = plan_changes(list(zip(guards, sizings.values(), strict=True)))
    parts = {name: _in_member(name, each) for name, each in zip(members, changes, strict=True)}
    if any(each.inspect for each in changes):
        return Decision(state, members=parts)

    # While nothing may be removed, the allocator takes every VM for wanted where it is.
    since = None if may_shrink else memory.fallback_since
    since = (memory.fallback_since or now) if allocator.fallback else since
    reasons = [
        *_describe_unread(service),
        *_describe_members(
            parts, sizings, is_short=placed < wanted, has_its_size=whole.ledger.size >= wanted
        ),
        *_describe_shortfall(wanted - placed, whole),
        *_describe_fallback(allocator.fallback, since, service, now),
        *allocator.reasons,
        *waits,
    ]
    kept = memory.but(size=size, markets=allocator.memory, fallback_since=since)
    events = [_of(name, e) for name, each in parts.items() for e in _news(each, held[name].evicted)]
    joined = Decision(
        _with_members(own_state(sized), kept, parts, state, scheduled.policy),
        reasons=tuple(reasons),
        events=tuple(events),
        actions=tuple(action for each in parts.values() for action in each.actions),
        pool=service.whole,
        wanted=size,
        members=parts,
    )
    return conclude(joined, whole, sizing, describe_holds(whole, fleet), scheduled.reasons)


def _budget(service: ServiceStatus) -> Budget:
    whole = service.whole
    unread = sum(
        each.out_of_service(whole.now) * (each.weight if whole.policy.budget_is_a_share else 1)
        for each in service.unread.values()
    )
    return Budget(whole, list(service.members.values()), unread)


def _mark_retiring(service: ServiceStatus) -> ServiceStatus:
    """One member is recycled at a time, or together they would ask for more room than there is."""
    for name in service.members:
        member, whole = service.members[name], service.whole
        others = [i for i in whole.instances if i.uid not in member.by_uid]
        settled = not any(each.record.retiring or each.is_new for each in others)
        may_begin = settled and not (whole.ledger.unexplained or whole.ledger.pending)
        guard = Guard(member, _budget(service))
        if retiring := recycle.mark_retiring(member, guard, may_begin=may_begin):
            service = service.with_records(name, retiring)
    return service


def _allocator(
    service: ServiceStatus, offers: Mapping[str, Market], memory: ServiceState, ceiling: int
) -> Allocator:
    policy = service.whole.policy
    has_regular = not all(each.spot for each in offers.values())
    return Allocator(
        offers,
        policy.shortfall,
        boot=min(boot_time.boot_time(policy, service.whole.state), timedelta(days=1)),
        regular=min(policy.instances.regular, ceiling) if has_regular else 0,
        maximum=ceiling,
        surge=policy.instances.max + policy.instances.surge - ceiling,
        memory=memory.markets,
    )


def _demand(sizing: Sizing, state: PoolState, size: int) -> float:
    """Where no signal shows the load, it is taken to be the recent peak, or else the whole size."""
    answers = sizing.answers
    is_hidden = sizing.doubted or any(each.pegged for each in answers)
    loads = state.loads.values() if is_hidden else [each.demand for each in answers]
    return min(sizing.bounds[1], max(loads, default=size))


def _needs(service: ServiceStatus, wanted: int, placed: float) -> ServiceNeeds:
    whole, lightest = service.whole, min(each.weight for each in service.members.values())
    is_stopped = whole.room < lightest or placed < wanted
    return ServiceNeeds(
        size=wanted,
        is_served=len(service.in_weights.healthy) >= wanted,
        is_blocked=wanted > whole.ledger.size and is_stopped,
    )


def _member_sizing(member: PoolStatus, share: int, needs: ServiceNeeds) -> Sizing:
    sizing = Sizing(
        scale_out_to=share,
        surplus_above=share,
        scale_in_to=share,
        after=timedelta(),
        at_most=None,
        doubted=False,
        reasons=(),
        bounds=(0, max(share, member.policy.instances.max)),
        service=needs,
    )
    return give_way(member, member.state, sizing)


def _in_member(name: str, part: Decision) -> Decision:
    actions = (a.but(member=name) if isinstance(a, Grow) else a for a in part.actions)
    return replace(part, actions=tuple(actions))


def _with_members(
    state: PoolState,
    memory: ServiceState,
    parts: Mapping[str, Decision],
    before: PoolState,
    policy: Service,
) -> PoolState:
    """What a former member had is forgotten. The service boots as slowly as its slowest member."""
    listed = {each.resource.key for each in policy.members.values()}
    members = {key: each for key, each in memory.members.items() if key in listed}
    state = state.but(service=memory.but(members=members))
    for name, part in parts.items():
        pool = part.pool
        assert pool is not None
        counts = Counter(each.phase for each in pool.instances)
        counts[Phase.BOOTING] += pool.ledger.pending
        last = PoolReport(
            at=pool.now,
            pool=name,
            mode=policy.mode,
            size=pool.ledger.size,
            wanted=part.wanted,
            counts=+counts,
            reasons=pool.holds.reasons,
        )
        boots = boot_time.learn(pool, before.of(pool.policy.resource))
        own = part.state.but(last=last, boots=boots, overrides=state.overrides)
        state = state.with_state_of(pool.policy.resource, own)
    slowest = max(state.members.values(), key=lambda each: boot_time.boot_time(policy, each))
    return state.but(boots=slowest.boots)


def _of(name: str, reason: Reason) -> Reason:
    return reason.but(text=f"{name}: {reason.text}")


def _news(part: Decision, evicted: int) -> Iterator[Reason]:
    if evicted:
        yield Reason(code="evicted", text=f"Azure took back {evicted} of its Spot VMs")
    noticed = part.pool.noticed if part.pool else ()
    yield from (each for each in noticed if not (evicted and each.code == "outside_change"))
    yield from part.events


def _describe_unread(service: ServiceStatus) -> Iterator[Reason]:
    for name, each in service.unread.items():
        text = f"{name} cannot be read, so the others may grow but not shrink: {each.failure}"
        yield Reason(code="unreadable", text=text, alert=True)


def _describe_members(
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
            f"it cannot grow: its capacity counts {unfilled} VMs that Azure never made, any growth "
            f"asks for them all, and instances.max leaves room for {room}. Set its capacity "
            f"to {member.ledger.listed}, or raise instances.max"
        )
        yield Reason(code="unfilled_capacity", text=text, alert=True)


def _describe_shortfall(short: float, whole: PoolStatus) -> Sequence[Reason]:
    text = f"{short:g} short, and no member can take more just now"
    return [Reason(code="short", text=text)] if short > 0 and not whole.holds.paused else []


def _describe_fallback(
    weight: float, since: datetime | None, service: ServiceStatus, now: datetime
) -> Iterator[Reason]:
    if since is None or not weight:
        return
    text = f"{weight:g} of the size has been on dearer VMs since {show_time(since)}"
    prices = [(markets.price_of(each), each) for each in service.members.values()]
    by_weight = [(price / each.weight, each.snapshot.evictable) for price, each in prices if price]
    regular = [price for price, spot in by_weight if not spot]
    if regular and len(by_weight) == len(prices):
        extra = weight * (min(regular) - min(price for price, _ in by_weight))
        text += f", which costs about {extra:,.2f} an hour more" if extra else ""
    text += "; the cheaper members are tried again by themselves. If it lasts, add one elsewhere"
    yield Reason(code="fallback", text=text, alert=now - since >= FALLBACK_ALERTS_AFTER)

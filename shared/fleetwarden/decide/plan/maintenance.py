"""Draining the instances that Azure has given notice of, and bringing maintenance forward."""

from collections.abc import Iterator

from fleetwarden.decide.guard import Guard, Rule
from fleetwarden.decide.plan.repair import MAX_EXPLAINED
from fleetwarden.decide.pool.instances import InstanceStatus
from fleetwarden.decide.pool.scheduled_events import IMMINENT, ActiveEvent
from fleetwarden.decide.pool.status import PoolStatus
from fleetwarden.decide.proposals import Maintenance, Purpose
from fleetwarden.decide.sizing.targets import Sizing
from fleetwarden.model.calendars import Work
from fleetwarden.model.event import EventType
from fleetwarden.model.reason import Reason, show_instances
from fleetwarden.model.units import MINUTE

DRAIN_AT_LATEST = 2 * MINUTE
"""Maintenance that was never brought forward is drained this long before Azure starts it."""

_WAITS = {
    Rule.BREAKER: "too many instances are unhealthy",
    Rule.HIDDEN_FAILURE: "too many instances may be unhealthy",
    Rule.ZONE: "its zone is down",
    Rule.PROTECTION: "it is protected",
    Rule.MINIMUM: "fewer than instances.min would be serving",
    Rule.BUDGET: "the disruption budget does not allow it",
}


def plan_unavoidable(pool: PoolStatus, _: Sizing, guard: Guard) -> Iterator[Reason]:
    """What Azure will do whatever we say."""
    reasons = []
    for active, targets in _events(pool) if guard.is_ours(Purpose.EVICTION) else ():
        notice, event = active.notice, active.notice.event
        begun = active.has_begun
        names = tuple(each.name for each in targets)
        under_way = f"Azure's {event.type} of {show_instances(names)} is under way"
        text = under_way if begun else str(active)
        reasons.append(Reason(code="notice", text=text, instances=names))
        if notice.retry_at:
            text = f"Azure refuses to be told to go ahead with {event.id}"
            reasons.append(Reason(code="not_acknowledged", text=text, alert=True))
        due = active.due - pool.now <= DRAIN_AT_LATEST and event.type is not EventType.FREEZE
        # Only Event Grid's own queue is believed about maintenance: any VM can send to the other.
        if event.type.is_final or notice.acknowledged or (event.trusted and (begun or due)):
            guard.admit(Maintenance(Purpose.EVICTION, active, targets, event.type.is_final))
    yield from sorted(reasons, key=lambda each: not each.alert)[:MAX_EXPLAINED]
    doubted = {
        each.uid
        for active in pool.active_events
        for each in active.doubted
        if active.notice.event.type.is_final or not active.notice.event.trusted
    }
    if doubted and guard.is_ours(Purpose.EVICTION):
        text = (
            f"Azure does not confirm a notice for {len(doubted)} more instances, so they "
            "are left alone"
        )
        yield Reason(code="notice_doubted", text=text, alert=True)


def plan_early(pool: PoolStatus, sizing: Sizing, guard: Guard) -> Iterator[Reason]:
    """Maintenance that we can bring forward, to a time when the pool can spare its instances."""
    waits = []
    # The budget, and not demand, bounds how many are drained at once.
    is_short = pool.working + sum(each.draining for each in pool.instances) < sizing.demand
    for active, targets in _events(pool):
        notice, event = active.notice, active.notice.event
        ours_to_start = event.from_event_grid and active.is_whole and not notice.retry_at
        near = active.due - pool.now <= IMMINENT
        wanted = ours_to_start or (
            near and (event.from_event_grid or event.type is not EventType.FREEZE)
        )
        if not wanted or any(each.uid in guard.disruptions for each in targets):
            continue
        relayed = not event.trusted and active.due - pool.now <= DRAIN_AT_LATEST
        names = tuple(each.name for each in targets)
        waiting = f"{show_instances(names)}: not drained yet for Azure's {event.type}"
        by_calendar = pool.holds.calendar.wait(Work.MAINTENANCE, f"{waiting}: it waits")
        # A calendar keeps us from bringing it forward, and never shortens the drain before it.
        is_early = not (by_calendar and _is_time_to_drain(active, pool))
        proposal = Maintenance(
            Purpose.RELAYED_MAINTENANCE if relayed else Purpose.MAINTENANCE,
            active,
            targets,
            is_early,
        )
        # An inspection lately found it protected, and need not be repeated yet.
        spared = any(each.protected is None and each.record.spared_until for each in targets)
        refusal = Rule.PROTECTION if spared else guard.check(proposal)
        why = _WAITS.get(refusal) if refusal else None
        begins = not (refusal or relayed or any(each.draining for each in targets))
        if begins and is_short:
            why = "the pool is short of instances"
        elif not refusal:
            guard.admit(proposal)
        if by_calendar and refusal in (Rule.FREEZE, Rule.WINDOW):
            waits.append(by_calendar.but(instances=names))
        elif why:
            waits.append(Reason(code="notice", text=f"{waiting}: {why}", instances=names))
    yield from waits[:MAX_EXPLAINED] if pool.policy.drain else ()


def _is_time_to_drain(active: ActiveEvent, pool: PoolStatus) -> bool:
    """Azure's freeze lasts seconds, and is drained for only when we choose its time."""
    timeout = pool.policy.drain.timeout if pool.policy.drain else DRAIN_AT_LATEST
    is_near = active.due - pool.now <= min(IMMINENT, timeout)
    return is_near and active.notice.event.type is not EventType.FREEZE


def _events(pool: PoolStatus) -> Iterator[tuple[ActiveEvent, list[InstanceStatus]]]:
    """Each event, with those of its instances that no operation of ours is busy with."""
    for active in pool.active_events:
        targets = [each for each in pool.named_by(active) if not each.busy]
        if targets:
            yield active, targets

"""Turns what the guard admitted into calls to Azure, no faster than the pool can take them.

What has to wait here is not remembered: it is proposed afresh on the next pass.
"""

from collections.abc import Iterator
from itertools import islice

from fleetwarden.decide.drain import Draining
from fleetwarden.decide.guard import Guard
from fleetwarden.decide.pool import backoff, warm
from fleetwarden.decide.pool.grouping import about, grouped
from fleetwarden.decide.pool.instances import Activity, InstanceStatus
from fleetwarden.decide.pool.operations import STUCK_AFTER
from fleetwarden.decide.pool.scheduled_events import IMMINENT, ActiveEvent
from fleetwarden.decide.pool.status import PoolStatus
from fleetwarden.decide.proposals import (
    Add,
    Disruption,
    LowerCount,
    Purpose,
    Resize,
    SetStandby,
    StartInstance,
)
from fleetwarden.model.action import (
    Acknowledge,
    Action,
    Grow,
    Lower,
    Member,
    Remove,
    Repair,
    Start,
    Steer,
)
from fleetwarden.model.capabilities import Removal
from fleetwarden.model.event import EventStatus
from fleetwarden.model.reason import Reason
from fleetwarden.model.repair_policy import Step
from fleetwarden.model.state import Stage
from fleetwarden.model.units import show_duration, show_time

MAX_CALLS_A_PASS = 10
"""For repairs and deallocations, which are a call each. All must be sent within a minute."""


def actions_for(
    guard: Guard, cleared: list[Disruption], waiting: list[Disruption]
) -> tuple[list[Action], list[Reason]]:
    pool = guard.pool
    actions, reasons = [_resize(pool, each) for each in guard.resizes], []
    if waiting:
        text = "it waits until enough others are known to serve"
        reasons += grouped(about(each.target, "minimum", text) for each in waiting)
    in_place = [(each, each.step) for each in cleared if each.step and each.step != Step.REPLACE]
    for each, step in in_place[:MAX_CALLS_A_PASS]:
        instance = each.target.instance
        actions.append(Repair(step=step, instance=Member.of(instance), powered_off=instance.is_off))
    reasons += grouped(about(d.target, "repair", d.why) for d, _ in in_place[:MAX_CALLS_A_PASS])
    if leaving := [each for each in cleared if each.step is Step.REPLACE]:
        growing = any(isinstance(each, Grow | Start) for each in actions)
        removals, why = _remove(pool, leaving, growing)
        actions, reasons = actions + removals, reasons + why
    # A standby count is worked out as if the others had been made, so it goes last.
    return sorted(actions, key=lambda each: isinstance(each, Steer)), reasons


def _resize(pool: PoolStatus, resize: Resize) -> Action:
    ledger, etag = pool.ledger, pool.snapshot.etag
    match resize:
        case Add(count):
            capacity = ledger.capacity_after(count)
            return Grow(count=count, capacity=capacity, size=ledger.size + count, etag=etag)
        case StartInstance(target):
            return Start(instance=Member.of(target.instance))
        case LowerCount(count):
            return Lower(count=count, capacity=ledger.requested - count, etag=etag)
        case SetStandby():
            return Steer(standby=resize.standby, linger=resize.linger)


def _remove(
    pool: PoolStatus, leaving: list[Disruption], growing: bool
) -> tuple[list[Action], list[Reason]]:
    if held := backoff.in_force(pool.state, "remove", pool.now):
        return [], [held]
    # A sick instance waits for no earlier operation, which may be stuck.
    unsettled = any(isinstance(each.action, Grow | Remove) for each in pool.state.operations)
    going = [each for each in leaving if not growing and (each.out_of_order or not unsettled)]
    busy = Reason(code="busy", text="nothing healthy is removed until our last change has settled")
    reasons = [busy] if len(going) < len(leaving) else []
    reasons += grouped(about(each.target, "remove", each.why) for each in going)
    parked = _to_deallocate(pool, going)
    calls = (Remove(instances=(Member.of(each.target.instance),), parks=True) for each in parked)
    actions: list[Action] = [*islice(calls, MAX_CALLS_A_PASS)]
    members = tuple(Member.of(each.target.instance) for each in going if each not in parked)
    force = pool.policy.scale_in.force
    force = pool.snapshot.force_delete if force is None else force
    return [*actions, Remove(instances=members, force=force)] if members else actions, reasons


def _to_deallocate(pool: PoolStatus, going: list[Disruption]) -> list[Disruption]:
    """All plain VMs. In a scale set, those that are worth keeping warm."""
    if pool.snapshot.can.removal is Removal.DEALLOCATE:
        return going
    fit = (
        each
        for each in going
        if each.purpose is Purpose.SCALE_IN and each.target.healthy
        if not warm.why_outdated(each.target.instance, pool.policy, pool.state, pool.now)
    )
    return [*islice(fit, warm.places_left(pool.policy, pool.snapshot, pool.state))]


def pace(pool: PoolStatus, actions: list[Action]) -> tuple[list[Action], list[Reason]]:
    """Those that the pool can take just now."""
    snapshot, state, now = pool.snapshot, pool.state, pool.now
    can, waited = snapshot.can, now - (state.busy_since or now)
    running = any(
        each.stage in (Stage.RECORDED, Stage.ACCEPTED) and now - each.started < STUCK_AFTER
        for each in state.operations
    )
    if waited >= STUCK_AFTER:
        text = f"the pool has taken no change for {show_duration(waited)}: {snapshot.busy}"
        return [], [Reason(code="pool_stuck", text=f"{text}; nothing is forced", alert=True)]
    if not actions:
        return [], []
    if snapshot.busy:
        return [], [Reason(code="pool_busy", text=f"the pool takes no change now: {snapshot.busy}")]
    one = "the pool takes one operation at a time"
    if can.one_at_a_time and running:
        return [], [Reason(code="pool_busy", text=f"{one}, and our last is still open")]
    if can.write_interval and state.written and now < (due := state.written + can.write_interval):
        text = f"the pool takes one write in {show_duration(can.write_interval)}"
        return [], [Reason(code="write_limit", text=f"{text}; next at {show_time(due)}")]
    if (can.one_at_a_time or can.write_interval) and len(actions) > 1:
        return actions[:1], [Reason(code="pool_busy", text=f"{one}, so the rest wait")]
    return actions, []


def acknowledgements(
    guard: Guard, draining: Draining, cleared: list[Disruption]
) -> Iterator[Acknowledge]:
    """Tells Azure to go ahead with an event."""
    pool, drained = guard.pool, {each.target.uid for each in cleared}

    def is_ready(active: ActiveEvent, each: InstanceStatus) -> bool:
        event = active.notice.event
        if not each.busy:
            released = each.uid in drained and guard.may_acknowledge(active.key, each)
            return released and event.from_event_grid
        if event.type.is_final:
            return each.uid in draining.drains and event.from_event_grid
        far_off = active.due - pool.now > IMMINENT
        if each.activity is not Activity.REPAIRING or far_off or event.by_platform:
            return False  # Not the event that our own restart raised.
        # A healthy VM's agent may still be running its hook, and approves when that ends.
        return event.from_event_grid or each.uid in draining.drains or each.record.down

    for active in pool.active_events if guard.is_ours(Purpose.ACKNOWLEDGE) else ():
        notice, named = active.notice, pool.named_by(active)
        waiting = notice.event.status is EventStatus.SCHEDULED and not notice.acknowledged
        due = waiting and active.is_whole and pool.now >= (notice.retry_at or pool.now)
        if due and all(is_ready(active, each) for each in named):
            yield Acknowledge(
                key=active.key,
                event_id=notice.event.id,
                resource=notice.event.resource,
                instance_ids=tuple(each.instance.id for each in named),
            )

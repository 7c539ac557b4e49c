"""The life of a write to Azure.

recorded ──> accepted ──> finished ──> forgotten once reads show it
    │            └──────> failed ────> forgotten once reads have caught up
    ├─ refused: forgotten at once
    └─ no reply: accepted if reads show it, else forgotten once it can no longer arrive
"""

from datetime import datetime

from fleetwarden.decide.pool.backoff import back_off, recover, wait_after
from fleetwarden.model.action import (
    Action,
    Grow,
    Lower,
    Remove,
    Repair,
    Start,
    Steer,
    members_named,
)
from fleetwarden.model.failure import Cause, Failure
from fleetwarden.model.instance_state import DrainStage
from fleetwarden.model.reason import Reason
from fleetwarden.model.snapshot import Instance, Phase, Progress, Snapshot
from fleetwarden.model.state import Operation, PoolState, Stage
from fleetwarden.model.units import MINUTE, show_duration, show_time

SEND_WITHIN = MINUTE
"""A worker that stalls for longer than this after recording a write does not send it."""
READ_LAG = 5 * MINUTE
"""How far behind Azure's reads are assumed to be, at worst."""
STUCK_AFTER = 30 * MINUTE
TAKEN = (Stage.ACCEPTED, Stage.FINISHED)
_PASSED_OVER_AFTER = {Cause.REFUSED: 2, Cause.CONFLICT: 5}
UNANSWERED = (Stage.RECORDED, Stage.MISSING)
_STILL_LISTED = Failure(
    cause=Cause.REFUSED, code="StillListed", message="Azure reported a removal, and made none"
)


def record(state: PoolState, action: Action, operation_id: str, now: datetime) -> PoolState:
    operation = Operation(id=operation_id, action=action, started=now)
    state = state.but(operations=(*state.operations, operation), written=now)
    state = state.but(grown=now) if isinstance(action, Grow | Start) else state
    return state.but(shrunk=now) if isinstance(action, Remove | Lower) else state


def accepted(state: PoolState, operation: Operation, poll_url: str | None) -> PoolState:
    # A later capacity replaces an earlier one, so only the last growth needs following.
    growing = isinstance(operation.action, Grow)
    others = [
        other
        for other in state.operations
        if other.id != operation.id
        and not (growing and isinstance(other.action, Grow) and other.started <= operation.started)
    ]
    taken = operation.but(stage=Stage.ACCEPTED, poll_url=poll_url)
    backoff = state.backoffs.get(operation.action.kind)
    spent = {operation.action.kind: backoff.but(allowance=0, next_count=0)} if backoff else {}
    state = state.but(operations=(*others, taken), backoffs=state.backoffs | spent)
    return _note_repair(state, taken, operation.started)


def refused(state: PoolState, operation: Operation, failure: Failure, now: datetime) -> PoolState:
    if failure.cause is not Cause.UNKNOWN:
        others = tuple(other for other in state.operations if other.id != operation.id)
        state = state.but(operations=others)
    if isinstance(operation.action, Repair):
        return _repair_refused(state, operation.action, failure, now)
    if isinstance(operation.action, Remove) and failure.cause is Cause.CHANGED:
        state = _reopen_drains(state, operation.action)
    return back_off(state, operation.action, failure, now)


def _reopen_drains(state: PoolState, action: Remove) -> PoolState:
    """What their drains last said may no longer hold, so each is asked again."""
    reopened = {
        member.uid: drain.but(stage=DrainStage.ASKING, asked=None)
        for member in action.instances
        if (drain := state.drains.get(member.uid)) and drain.stage is not DrainStage.CANCELLING
    }
    return state.but(drains=state.drains | reopened)


def _repair_refused(state: PoolState, action: Repair, failure: Failure, now: datetime) -> PoolState:
    """One instance's refusal holds up no other. A step that Azure keeps refusing is passed over."""
    record = state.record(action.instance.uid)
    refusals = record.refusals + 1
    record = record.but(refusals=refusals, retry_at=failure.retry_at or now + wait_after(refusals))
    if refusals >= _PASSED_OVER_AFTER.get(failure.cause, refusals + 1):
        record = record.but(tried=action.step, repaired=now, refusals=0, retry_at=None)
    return state.but(records=state.records | {action.instance.uid: record})


def removals(state: PoolState) -> dict[str, Stage]:
    return {
        member.uid: operation.stage
        for operation in state.operations
        if isinstance(operation.action, Remove)
        for member in operation.action.instances
    }


def removals_of(state: PoolState, uid: str) -> list[Operation]:
    return [
        operation
        for operation in state.operations
        if isinstance(operation.action, Remove)
        if any(member.uid == uid for member in operation.action.instances)
    ]


def repairs_under_way(state: PoolState, now: datetime) -> set[str]:
    """A stuck one no longer counts, so that it keeps nothing from being repaired."""
    return {
        operation.action.instance.uid
        for operation in state.operations
        if isinstance(operation.action, Repair) and now - operation.started < STUCK_AFTER
    }


def starts_under_way(state: PoolState, now: datetime) -> set[str]:
    return {
        operation.action.instance.uid
        for operation in state.operations
        if isinstance(operation.action, Start) and now - operation.started < STUCK_AFTER
    }


def busy_instances(state: PoolState, now: datetime) -> set[str]:
    """The instances that an operation of ours is busy with."""
    return repairs_under_way(state, now) | removals(state).keys()


def _note_repairs(state: PoolState, now: datetime) -> PoolState:
    """Grace runs from a step's end. One that may have been taken gets its grace too."""
    for operation in state.operations:
        age = now - operation.started
        counts = age > SEND_WITHIN if operation.stage is Stage.RECORDED else age < STUCK_AFTER
        if counts:
            state = _note_repair(state, operation, now)
    return state


def _note_repair(state: PoolState, operation: Operation, now: datetime) -> PoolState:
    action = operation.action
    if not isinstance(action, Repair):
        return state
    uid = action.instance.uid
    record = state.record(uid).but(repaired=now, unconfirmed=operation.stage is Stage.RECORDED)
    if operation.stage is Stage.ACCEPTED:
        record = record.but(tried=action.step, refusals=0, retry_at=None)
    requests = {
        key: request
        for key, request in state.overrides.repairs.items()
        if request.uid != uid or request.since > operation.started
    }
    return state.but(
        records=state.records | {uid: record}, overrides=state.overrides.but(repairs=requests)
    )


def unseen_growth(operation: Operation, snapshot: Snapshot) -> int:
    """By how much the snapshot is from before this write, if it is."""
    action = operation.action
    awaited = operation.stage is not Stage.MISSING
    # Where no other operation can have run beside ours, a lower capacity is from a late list.
    alone = snapshot.can.one_at_a_time and operation.stage is Stage.FINISHED
    if awaited and isinstance(action, Grow) and (alone or snapshot.etag in (None, action.etag)):
        return max(0, action.capacity - snapshot.capacity)
    return 0


def is_unconfirmed(operation: Operation, snapshot: Snapshot, now: datetime) -> bool:
    """Whether the snapshot's capacity may be from before this write."""
    action = operation.action
    if isinstance(action, Grow):
        return operation.stage is Stage.RECORDED or unseen_growth(operation, snapshot) > 0
    if isinstance(action, Lower):
        return operation.stage is not Stage.FAILED and not _took_effect(action, snapshot)
    taken = isinstance(action, Remove) and not action.parks and operation.stage in TAKEN
    return taken and now - operation.started < READ_LAG and not _took_effect(action, snapshot)


def settle(
    state: PoolState, snapshot: Snapshot, now: datetime
) -> tuple[PoolState, list[Operation], list[Reason]]:
    """Moves each open operation on, by what Azure now says. Also returns those that ended."""
    state, events, still_open, ended = _note_repairs(state, now), [], [], []
    for operation in state.operations:
        if operation.stage in UNANSWERED:
            operation = operation.but(stage=_judge_unanswered(operation, snapshot, now))
        progress = _progress(operation, snapshot, now)
        if progress.failure:
            operation = operation.but(stage=Stage.FAILED, finished=now)
            state = back_off(state, operation.action, progress.failure, now, late=True)
            text = f"the call to {operation.action} failed: {progress.failure}"
            events.append(Reason(code="operation_failed", text=text))
        elif progress.done:
            operation = operation.but(stage=Stage.FINISHED, finished=now, poll_url=None)
            state = recover(state, operation)
        if _is_open(operation, snapshot, now) or _may_hide_instances(operation, state, now):
            still_open.append(operation)
            continue
        ended.append(operation)
        if operation.stage in UNANSWERED:
            events.append(_lost(operation.action))
        elif _left_its_instance(operation, snapshot):
            state = back_off(state, operation.action, _STILL_LISTED, now, late=True)
        elif isinstance(operation.action, Remove) and operation.stage is Stage.FINISHED:
            state = _without_drains(state, operation.action, snapshot)
    return state.but(operations=tuple(still_open)), ended, events


def describe_open(state: PoolState, snapshot: Snapshot, now: datetime) -> list[Reason]:
    reasons = [_describe(operation, now) for operation in state.operations]
    for polled in snapshot.progress.values():
        if isinstance(polled, Failure) and polled.cause is Cause.DENIED:
            text = f"following an operation takes rights on the whole resource group: {polled}"
            return [*reasons, Reason(code="poll_denied", text=text, alert=True)]
    return reasons


def _may_hide_instances(operation: Operation, state: PoolState, now: datetime) -> bool:
    """A failed growth's VMs can be listed late, while our deletes make the counts agree."""
    failed = isinstance(operation.action, Grow) and operation.stage is Stage.FAILED
    return failed and now - operation.started < READ_LAG and bool(removals(state))


def _left_its_instance(ended: Operation, snapshot: Snapshot) -> bool:
    """As an agent pool may, by deallocating a machine that has no node to show it."""
    deleted = isinstance(ended.action, Remove) and ended.stage is Stage.FINISHED
    return deleted and not _took_effect(ended.action, snapshot)


def _without_drains(state: PoolState, finished: Remove, snapshot: Snapshot) -> PoolState:
    """Of those that have gone, so that none is taken for one that a partial list leaves out."""
    gone = {each.uid for each in finished.instances} - {i.uid for i in _named(finished, snapshot)}
    return state.but(drains={uid: each for uid, each in state.drains.items() if uid not in gone})


def _lost(action: Action) -> Reason:
    if not isinstance(action, Repair):
        return Reason(code="operation_lost", text=f"the call to {action} never took effect")
    # A step can come and go between two reads, so a second one might be a double.
    text = f"no read has shown the call to {action}, so it may not have happened"
    return Reason(code="operation_lost", text=text, alert=True)


def _judge_unanswered(operation: Operation, snapshot: Snapshot, now: datetime) -> Stage:
    action = operation.action
    if _took_effect(action, snapshot):
        return Stage.ACCEPTED
    guarded = isinstance(action, Grow) and action.etag
    overdue = now - operation.started >= SEND_WITHIN + MINUTE
    return Stage.MISSING if guarded and overdue else Stage.RECORDED


def _describe(operation: Operation, now: datetime) -> Reason:
    call, age = f"the call to {operation.action}", now - operation.started
    if operation.stage is not Stage.ACCEPTED:
        text = f"waiting for Azure's reads to show what came of {call}"
        return Reason(code="operation_unsettled", text=text)
    if age < STUCK_AFTER:
        return Reason(code="operation_running", text=f"{call} is still running")
    text = f"{call} has run for {show_duration(age)}, since {show_time(operation.started)}"
    return Reason(code="operation_stuck", text=text, alert=True)


def _progress(operation: Operation, snapshot: Snapshot, now: datetime) -> Progress:
    if operation.stage is not Stage.ACCEPTED:
        return Progress(done=False)
    polled = snapshot.progress.get(operation.id)
    if isinstance(polled, Progress):
        # It may take effect all the same, so it is kept until the reads have had time to show that.
        preempted = polled.failure and polled.failure.cause is Cause.PREEMPTED
        if not (preempted and isinstance(operation.action, Repair)):
            return Progress(done=True) if preempted and _switches(operation.action) else polled
    elif operation.poll_url and (polled is None or polled.cause is Cause.THROTTLED):
        return Progress(done=False)
    if isinstance(operation.action, Steer):
        return Progress(done=True)
    if _switches(operation.action):
        return Progress(done=not _is_changing(operation.action, snapshot))
    if isinstance(operation.action, Repair):
        shown = _took_effect(operation.action, snapshot)
        done = not shown and now - operation.started >= READ_LAG
        return polled if done and isinstance(polled, Progress) else Progress(done)
    # With no status to go by, the pool itself says whether it is still being changed.
    may_yet_show = now - operation.started < SEND_WITHIN + READ_LAG  # Or someone has undone it.
    if snapshot.updating or (may_yet_show and unseen_growth(operation, snapshot)):
        return Progress(done=False)
    failure = Failure(
        cause=Cause.REFUSED, code="Failed", message="the pool says its last change failed"
    )
    return Progress(done=True, failure=failure if snapshot.failed else None)


def _switches(action: Action) -> bool:
    """Whether it turns an instance on or off."""
    return isinstance(action, Start) or (isinstance(action, Remove) and action.parks)


def _named(action: Remove | Repair | Start, snapshot: Snapshot) -> list[Instance]:
    uids = {member.uid for member in members_named(action)}
    return [instance for instance in snapshot.instances if instance.uid in uids]


def _is_changing(action: Action, snapshot: Snapshot) -> bool:
    """A VM reads as deallocated from the moment that its deallocation begins."""
    return isinstance(action, Remove | Start) and any(i.updating for i in _named(action, snapshot))


def _took_effect(action: Action, snapshot: Snapshot) -> bool:
    if isinstance(action, Grow):
        return snapshot.capacity >= action.capacity and (
            snapshot.etag is None or snapshot.etag != action.etag
        )
    if isinstance(action, Repair):
        return any(
            each.updating or each.phase is Phase.BOOTING for each in _named(action, snapshot)
        )
    if isinstance(action, Lower):
        return snapshot.capacity <= action.capacity
    if isinstance(action, Steer):
        now = snapshot.can.steering
        return now is not None and (now.standby, now.linger) == (action.standby, action.linger)
    if isinstance(action, Start):
        return all(each.phase is not Phase.DEALLOCATED for each in _named(action, snapshot))
    gone = Phase.DEALLOCATED if action.parks else Phase.DELETING
    return all(each.phase is gone for each in _named(action, snapshot))


def _is_open(operation: Operation, snapshot: Snapshot, now: datetime) -> bool:
    action = operation.action
    unlisted = snapshot.capacity > len(snapshot.instances)
    if isinstance(action, Repair) and not (unlisted or _named(action, snapshot)):
        return False
    if isinstance(action, Repair) and operation.finished:
        # A preempted step is reported as over while its instance is still at it.
        return _took_effect(action, snapshot) and now - operation.started < STUCK_AFTER
    deallocating = isinstance(action, Remove) and action.parks
    if operation.stage is Stage.ACCEPTED or (deallocating and _is_changing(action, snapshot)):
        return True
    if operation.stage in UNANSWERED:
        return now - operation.started < SEND_WITHIN + READ_LAG
    if isinstance(action, Grow):
        # An earlier growth's spares can stand in the list for what this one failed to make.
        if operation.stage is Stage.FAILED and snapshot.overprovisions and snapshot.updating:
            return now - operation.started < STUCK_AFTER
        behind = unlisted or unseen_growth(operation, snapshot) > 0
    elif isinstance(action, Lower):
        behind = max(snapshot.capacity, len(snapshot.instances)) > action.capacity
    elif isinstance(action, Steer) or _switches(action):
        behind = operation.stage is Stage.FINISHED and not _took_effect(action, snapshot)
    else:
        behind = unlisted or bool(_named(action, snapshot))
    return behind and now - (operation.finished or now) < READ_LAG

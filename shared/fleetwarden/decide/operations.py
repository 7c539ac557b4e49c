"""The life of a write to Azure.

recorded ──> accepted ──> finished ──> forgotten once reads show it
    │            └──────> failed ────> forgotten once reads have caught up
    ├─ refused: forgotten at once
    └─ no reply: accepted if reads show it, else forgotten once it can no longer arrive
"""

from datetime import datetime

from fleetwarden.decide.backoff import back_off, recover, wait_after
from fleetwarden.model.action import Action, Grow, Reason, Remove, Repair
from fleetwarden.model.failure import Cause, Failure
from fleetwarden.model.snapshot import Instance, Phase, Progress, Snapshot
from fleetwarden.model.state import Operation, PoolState, Stage
from fleetwarden.model.units import MINUTE, show_duration, show_time

SEND_WITHIN = MINUTE
"""A worker that stalls for longer than this after recording a write does not send it."""
READ_LAG = 5 * MINUTE
"""How far behind Azure's reads are assumed to be, at worst."""
STUCK_AFTER = 30 * MINUTE
_PASSED_OVER_AFTER = {Cause.REFUSED: 2, Cause.CONFLICT: 5}

_UNANSWERED = (Stage.RECORDED, Stage.MISSING)


def record(state: PoolState, action: Action, operation_id: str, now: datetime) -> PoolState:
    operation = Operation(id=operation_id, action=action, started=now)
    state = state.but(operations=(*state.operations, operation))
    return state.but(shrunk=now) if isinstance(action, Remove) else state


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
    spent = {operation.action.kind: backoff.but(allowance=0)} if backoff else {}
    state = state.but(operations=(*others, taken), backoffs=state.backoffs | spent)
    return _note_repair(state, taken, operation.started)


def refused(state: PoolState, operation: Operation, failure: Failure, now: datetime) -> PoolState:
    if failure.cause is not Cause.UNKNOWN:
        others = tuple(other for other in state.operations if other.id != operation.id)
        state = state.but(operations=others)
    if isinstance(operation.action, Repair):
        return _repair_refused(state, operation.action, failure, now)
    return back_off(state, operation.action, failure, now)


def _repair_refused(state: PoolState, action: Repair, failure: Failure, now: datetime) -> PoolState:
    """One instance's refusal holds up no other. A step that Azure keeps refusing is passed over."""
    case = state.case(action.instance.uid)
    refusals = case.refusals + 1
    case = case.but(refusals=refusals, retry_at=failure.retry_at or now + wait_after(refusals))
    if refusals >= _PASSED_OVER_AFTER.get(failure.cause, refusals + 1):
        case = case.but(tried=action.step, repaired=now, refusals=0, retry_at=None)
    return state.but(cases=state.cases | {action.instance.uid: case})


def removals(state: PoolState) -> dict[str, Stage]:
    return {
        member.uid: operation.stage
        for operation in state.operations
        if isinstance(operation.action, Remove)
        for member in operation.action.instances
    }


def repairs_under_way(state: PoolState, now: datetime) -> set[str]:
    """A stuck one no longer counts, so that it keeps nothing from being repaired."""
    return {
        operation.action.instance.uid
        for operation in state.operations
        if isinstance(operation.action, Repair) and now - operation.started < STUCK_AFTER
    }


def occupied(state: PoolState, now: datetime) -> set[str]:
    """The instances that an operation of ours is busy with."""
    return repairs_under_way(state, now) | removals(state).keys()


def note_repairs(state: PoolState, now: datetime) -> PoolState:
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
    case = state.case(uid).but(repaired=now)
    if operation.stage is Stage.ACCEPTED:
        case = case.but(tried=action.step, refusals=0, retry_at=None)
    requests = {
        key: order
        for key, order in state.orders.repairs.items()
        if order.uid != uid or order.since > operation.started
    }
    return state.but(cases=state.cases | {uid: case}, orders=state.orders.but(repairs=requests))


def unseen_growth(operation: Operation, snapshot: Snapshot) -> int:
    """By how much the snapshot is from before this write, if it is."""
    action = operation.action
    awaited = operation.stage is not Stage.MISSING
    if awaited and isinstance(action, Grow) and snapshot.etag in (None, action.etag):
        return max(0, action.capacity - snapshot.capacity)
    return 0


def is_unconfirmed(operation: Operation, snapshot: Snapshot, now: datetime) -> bool:
    """Whether the snapshot's capacity may be from before this write."""
    action = operation.action
    if isinstance(action, Grow):
        return operation.stage is Stage.RECORDED or unseen_growth(operation, snapshot) > 0
    taken = isinstance(action, Remove) and operation.stage in (Stage.ACCEPTED, Stage.FINISHED)
    return taken and now - operation.started < READ_LAG and not _took_effect(action, snapshot)


def settle(state: PoolState, snapshot: Snapshot, now: datetime) -> tuple[PoolState, list[Reason]]:
    """Moves each open operation on, by what Azure now says."""
    events, still_open = [], []
    for operation in state.operations:
        if operation.stage in _UNANSWERED:
            operation = operation.but(stage=_judge_unanswered(operation, snapshot, now))
        progress = _progress(operation, snapshot, now)
        if progress.failure:
            operation = operation.but(stage=Stage.FAILED, finished=now)
            state = back_off(state, operation.action, progress.failure, now)
            text = f"the call to {operation.action} failed: {progress.failure}"
            events.append(Reason(code="operation_failed", text=text))
        elif progress.done:
            operation = operation.but(stage=Stage.FINISHED, finished=now, poll_url=None)
            state = recover(state, operation)
        if _is_open(operation, snapshot, now):
            still_open.append(operation)
        elif operation.stage in _UNANSWERED:
            text = f"the call to {operation.action} never took effect"
            events.append(Reason(code="operation_lost", text=text))
        elif isinstance(operation.action, Grow):
            state = state.but(unborn=max(0, snapshot.capacity - len(snapshot.instances)))
    return state.but(operations=tuple(still_open)), events


def describe_open(state: PoolState, snapshot: Snapshot, now: datetime) -> list[Reason]:
    reasons = [_describe(operation, now) for operation in state.operations]
    for polled in snapshot.progress.values():
        if isinstance(polled, Failure) and polled.cause is Cause.DENIED:
            text = f"following an operation takes rights on the whole resource group: {polled}"
            return [*reasons, Reason(code="poll_denied", text=text, alert=True)]
    return reasons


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
    return Reason(code="operation_stuck", text=f"{text}; see Azure's activity log", alert=True)


def _progress(operation: Operation, snapshot: Snapshot, now: datetime) -> Progress:
    if operation.stage is not Stage.ACCEPTED:
        return Progress(done=False)
    polled = snapshot.progress.get(operation.id)
    if isinstance(polled, Progress):
        return polled
    if operation.poll_url and (polled is None or polled.cause is Cause.THROTTLED):
        return Progress(done=False)
    if isinstance(operation.action, Repair):
        shown = _took_effect(operation.action, snapshot)
        return Progress(done=not shown and now - operation.started >= READ_LAG)
    # With no status to go by, the pool itself says whether it is still being changed.
    if snapshot.updating or unseen_growth(operation, snapshot):
        return Progress(done=False)
    failure = Failure(
        cause=Cause.REFUSED, code="Failed", message="the pool says its last change failed"
    )
    return Progress(done=True, failure=failure if snapshot.failed else None)


def _named(action: Remove | Repair, snapshot: Snapshot) -> list[Instance]:
    members = action.instances if isinstance(action, Remove) else [action.instance]
    uids = {member.uid for member in members}
    return [instance for instance in snapshot.instances if instance.uid in uids]


def _took_effect(action: Action, snapshot: Snapshot) -> bool:
    if isinstance(action, Grow):
        return snapshot.capacity >= action.capacity and (
            snapshot.etag is None or snapshot.etag != action.etag
        )
    if isinstance(action, Repair):
        return any(
            each.updating or each.phase is Phase.BOOTING for each in _named(action, snapshot)
        )
    return all(each.phase is Phase.DELETING for each in _named(action, snapshot))


def _is_open(operation: Operation, snapshot: Snapshot, now: datetime) -> bool:
    action = operation.action
    if isinstance(action, Repair) and not _named(action, snapshot):
        return False
    if isinstance(action, Repair) and operation.finished:
        # A preempted step is reported as over while its instance is still at it.
        return _took_effect(action, snapshot) and now - operation.started < STUCK_AFTER
    if operation.stage is Stage.ACCEPTED:
        return True
    if operation.stage in _UNANSWERED:
        return now - operation.started < SEND_WITHIN + READ_LAG
    unlisted = snapshot.capacity > len(snapshot.instances)
    if isinstance(action, Grow):
        behind = unlisted or unseen_growth(operation, snapshot) > 0
    else:
        behind = unlisted or bool(_named(action, snapshot))
    return behind and now - (operation.finished or now) < READ_LAG

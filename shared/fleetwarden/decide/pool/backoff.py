"""When to try again after Azure has refused or failed a write."""

from datetime import datetime, timedelta

from fleetwarden.model.action import Action, Grow, Remove, Repair, Start, Steer
from fleetwarden.model.failure import Cause, Failure
from fleetwarden.model.reason import Reason
from fleetwarden.model.state import Backoff, Operation, PoolState
from fleetwarden.model.units import HOUR, MINUTE, show_time

FIRST_WAIT = 2 * MINUTE
LONGEST_WAIT = 30 * MINUTE
LONGEST_TO_GROW = 8 * MINUTE
"""So that a pool grows within ten minutes of Azure's being able to give it instances."""
FORGIVEN_AFTER = HOUR
ALERT_AFTER_FAILURES = 3
PASSED_OVER_FOR = 6 * HOUR

_NEED_A_PERSON = (Cause.QUOTA, Cause.ALLOCATION, Cause.DENIED, Cause.REFUSED)
_MAY_DEPEND_ON_SIZE = (Cause.QUOTA, Cause.ALLOCATION, Cause.REFUSED)
_OF_THE_WHOLE_POOL = (Cause.QUOTA, Cause.THROTTLED, Cause.UNKNOWN)


def wait_after(
    failures: int, first: timedelta = FIRST_WAIT, longest: timedelta = LONGEST_WAIT
) -> timedelta:
    doublings = min(failures - 1, 10)
    return min(longest, first * (1 << doublings))


def back_off(
    state: PoolState, action: Action, failure: Failure, now: datetime, *, late: bool = False
) -> PoolState:
    """`late`: Azure took the write, and it failed afterwards."""
    if isinstance(action, Repair):
        return state  # A step that failed has been tried, and the next one follows.
    if failure.cause in (Cause.CHANGED, Cause.PREEMPTED):
        return state  # Another write got in first; a fresh read is all it takes.
    alone = isinstance(action, Start) and failure.cause not in _OF_THE_WHOLE_POOL
    key = action.instance.uid if isinstance(action, Start) and alone else action.kind
    previous = (state.failed_starts if alone else state.backoffs).get(key)
    failures = previous.failures + 1 if previous else 1
    # A refusal costs nothing, so less is asked for at once. A late failure can leave failed VMs.
    smaller, waits = _might_fit(action, failure), late and failure.cause is not Cause.QUOTA
    backoff = Backoff(
        failure=failure,
        failures=failures,
        until=failure.retry_at or now + wait_after(failures, longest=_longest(action, failure)),
        allowance=0 if waits else smaller,
        next_count=(smaller if waits else 0) or _was_trying(previous, action, failure),
    )
    if alone:  # Another instance may well start.
        return state.but(failed_starts=state.failed_starts | {key: backoff})
    if isinstance(action, Remove) and action.parks and failure.cause not in _OF_THE_WHOLE_POOL:
        # The pool waits too: a lock may be on them all, and each try costs a drain.
        last = backoff.but(until=now + PASSED_OVER_FOR)
        refusing = {member.uid: last for member in action.instances}
        state = state.but(failed_deallocations=state.failed_deallocations | refusing)
    return state.but(backoffs=state.backoffs | {key: backoff})


def _longest(action: Action, failure: Failure) -> timedelta:
    """A growth that got no answer may never have reached Azure, so it counts as no try."""
    if not isinstance(action, Grow | Start | Steer):
        return LONGEST_WAIT
    return FIRST_WAIT if failure.cause is Cause.UNKNOWN else LONGEST_TO_GROW


def _might_fit(action: Action, failure: Failure) -> int:
    """Azure refuses a whole step for want of a part of it, as in a subnet that is nearly full."""
    if not isinstance(action, Grow) or failure.cause not in _MAY_DEPEND_ON_SIZE:
        return 0
    if failure.cores_free is None or not failure.cores_asked:
        return action.count // 2
    return max(0, min(action.count - 1, failure.cores_free * action.count // failure.cores_asked))


def _was_trying(previous: Backoff | None, action: Action, failure: Failure) -> int:
    """A smaller step that got no answer is tried again, and not the one that was refused."""
    was_smaller = previous and (previous.allowance or previous.next_count)
    unanswered = failure.cause in (Cause.UNKNOWN, Cause.THROTTLED)
    return action.count if isinstance(action, Grow) and was_smaller and unanswered else 0


def recover(state: PoolState, succeeded: Operation) -> PoolState:
    """A success ends the back-off, unless it was only the little that there was room for."""
    kind = succeeded.action.kind
    held = state.backoffs.get(kind)
    if held and held.failure.cause in _MAY_DEPEND_ON_SIZE and succeeded.started < held.until:
        return state
    return state.but(backoffs={other: b for other, b in state.backoffs.items() if other != kind})


def forgive(state: PoolState, now: datetime) -> PoolState:
    def recent(backoffs: dict[str, Backoff]) -> dict[str, Backoff]:
        return {key: each for key, each in backoffs.items() if now - each.until < FORGIVEN_AFTER}

    return state.but(
        backoffs=recent(state.backoffs),
        failed_starts=recent(state.failed_starts),
        failed_deallocations={
            uid: each for uid, each in state.failed_deallocations.items() if now < each.until
        },
    )


def in_force(state: PoolState, kind: str, now: datetime) -> Reason | None:
    """Why this kind of action must wait, if it must."""
    held = state.backoffs.get(kind)
    return explain(held, now) if held and now < held.until else None


def explain(backoff: Backoff, now: datetime) -> Reason:
    cause = backoff.failure.cause
    when = f"next try at {show_time(backoff.until)}" if now < backoff.until else "trying again"
    return Reason(
        code=f"backoff_{cause}",
        text=f"{when}; the last try met {backoff.failure}",
        alert=cause in _NEED_A_PERSON or backoff.failures >= ALERT_AFTER_FAILURES,
    )

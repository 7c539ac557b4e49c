"""When a requested repair step has had its whole effect: it is over, and the instance is well."""

from collections.abc import Sequence

from fleetwarden.decide.pool.health import was_listed
from fleetwarden.decide.pool.instances import instance_key
from fleetwarden.engine.queries.waiting.admitted import Admitted
from fleetwarden.engine.queries.waiting.pool import Look, has_serving
from fleetwarden.engine.queries.waiting.serving import disrupted_by
from fleetwarden.model.action import Action, Member, Repair
from fleetwarden.model.instance_state import NO_RECORD
from fleetwarden.model.reason import Reason
from fleetwarden.model.repair_policy import Step
from fleetwarden.model.report import PoolReport
from fleetwarden.model.request import Mend
from fleetwarden.model.waiting import WaitResult

_FAILURES = "operation_failed", "operation_lost"


def repair_effect(admitted: Admitted, request: Mend, since: Sequence[PoolReport]) -> WaitResult:
    """`since` are the decisions that were journaled after the request."""
    pool = admitted.pool
    key = instance_key(pool.policy, request.instance)
    standing = admitted.overrides.repairs.get(key)
    if standing and standing.since == admitted.sent:  # It stands until Azure takes the step.
        return admitted.ended or _not_taken_yet(admitted, request, key)
    taken = [
        (place, action, each)
        for place, report in enumerate(since)
        for action in report.actions
        for each in disrupted_by(action)
        if report.mode == "active" and _is(pool, key, each.id, each.name)
    ]
    asked = (each for each in taken if request.action in ("repair", _step(each[1])))
    # The state is stored before the journal.
    reports = [*since, *filter(None, [pool.state.last])]
    sent = (each for each in asked if not _was_refused(each[1], reports[each[0] :]))
    if (first := next(sent, None)) is None:
        return admitted.ended or _dropped(request, key, reports)
    place, action, instance = first
    events = (event for report in reports[place:] for event in report.events)
    if failure := next((e for e in events if e.code in _FAILURES and _tells_of(e, action)), None):
        return WaitResult.failed(failure.code, failure.text)
    return admitted.doubt or _after_the_step(pool, _step(action), instance, since[0].wanted or 0)


def _is(pool: Look, key: str, *names: str) -> bool:
    return any(instance_key(pool.policy, name) == key for name in names)


def _step(action: Action) -> Step:
    return action.step if isinstance(action, Repair) else Step.REPLACE


def _tells_of(event: Reason, action: Action) -> bool:
    return f"call to {action} " in event.text.replace(", so ", " ")


def _was_refused(action: Action, from_its_decision: Sequence[PoolReport]) -> bool:
    """Azure's answer is journaled after the decision, under the same time."""
    of_that_pass = (each for each in from_its_decision if each.at == from_its_decision[0].at)
    events = (event for report in of_that_pass for event in report.events)
    return any(each.code == "refused" and _tells_of(each, action) for each in events)


def _about(pool: Look, key: str) -> list[Reason]:
    return [each for each in pool.last.reasons if _is(pool, key, *each.instances)]


def _not_taken_yet(admitted: Admitted, request: Mend, key: str) -> WaitResult:
    pool = admitted.pool
    if stopped := admitted.observed or admitted.paused or admitted.doubt:
        return stopped
    reasons = _about(pool, key)
    for each in reasons:
        if each.alert and each.code in ("protected", "repair_held"):  # Those need a person.
            return WaitResult.failed(each.code, f"{each.text}; it stands until its ttl ends")
    causes = [each.text for each in reasons] or pool.causes
    text = f"the {request.action} of {request.instance} has not begun"
    return WaitResult.not_yet("not_begun", "; ".join([text, *causes]))


def _dropped(request: Mend, key: str, reports: Sequence[PoolReport]) -> WaitResult:
    for event in (event for report in reports for event in report.events):
        if event.code == "no_such_instance" and f" instance {key} " in event.text:
            return WaitResult.failed(event.code, event.text)
    text = f"the request no longer stands, and the journal has no {request.action} of the instance"
    return WaitResult.failed("dropped", f"{text}; it may have been removed meanwhile")


def _after_the_step(pool: Look, step: Step, instance: Member, wanted: int) -> WaitResult:
    """`wanted` is the pool's size when the request came."""
    uid, name = instance.uid, instance.name
    actions = (operation.action for part in pool.parts for operation in part.operations)
    if running := next((each for each in actions if instance in disrupted_by(each)), None):
        return WaitResult.not_yet("operation_running", f"the call to {running} is still running")
    record = next((part.records[uid] for part in pool.parts if uid in part.records), NO_RECORD)
    if record.busy_since:
        return WaitResult.not_yet("not_ready", f"Azure is still changing {name}, after its {step}")
    if step is Step.REPLACE:
        found = has_serving(pool, min(wanted, pool.last.wanted or 0))
        return found.but(text=f"{name} is gone; {found.text}")
    if not any(was_listed(part, uid) for part in pool.parts):
        return WaitResult.failed("removed", f"{name} has left the pool since its {step}")
    if record.symptom:
        reasons = _about(pool, instance_key(pool.policy, name))
        text = f"{name} is unhealthy after its {step}: "
        text += "; ".join(each.text for each in reasons) or record.symptom
        given_up = any(each.code == "repair_given_up" for each in reasons)
        return (WaitResult.failed if given_up else WaitResult.not_yet)("unhealthy", text)
    if any(uid in part.drains or uid in part.launching for part in pool.parts):
        return WaitResult.not_yet("not_ready", f"{name} does not serve yet, after its {step}")
    return WaitResult.done("repaired", f"{name} has had its {step}, and is healthy")

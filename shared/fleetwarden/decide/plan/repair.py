"""Repair of sick instances, one step at a time, and the steps that requests ask for."""

from collections.abc import Iterator

from fleetwarden.decide.guard import Guard, Rule
from fleetwarden.decide.plan.scale_out import is_blocked, is_made_up
from fleetwarden.decide.pool import backoff, breaker
from fleetwarden.decide.pool.grouping import about, grouped
from fleetwarden.decide.pool.health import Condition
from fleetwarden.decide.pool.instances import InstanceStatus, instance_key
from fleetwarden.decide.pool.operations import STUCK_AFTER
from fleetwarden.decide.pool.status import PoolStatus
from fleetwarden.decide.proposals import Disruption, Purpose
from fleetwarden.decide.sizing.targets import Sizing
from fleetwarden.model.calendars import Work
from fleetwarden.model.instance_state import InstanceRecord
from fleetwarden.model.reason import Reason, show_instances
from fleetwarden.model.repair_policy import RepairPolicy, Step
from fleetwarden.model.snapshot import OwnRepairs, Phase
from fleetwarden.model.units import MINUTE, show_time

MAX_EXPLAINED = 8
AZURE_REPAIRS_WITHIN = 15 * MINUTE

_BUDGET_SPENT = "the disruption budget is spent"
_HELD_BY = {
    Rule.PROTECTION: ("protected", "it is protected, so it is left alone"),
    Rule.HIDDEN_FAILURE: (
        "repair_held",
        "repair is held, as notices, a partial list or failed probes may hide a mass failure",
    ),
    Rule.ZONE: ("repair_held", "it is left alone for its zone's outage"),
    Rule.MISMATCH: ("repair_held", "repair is held while the capacity and the list disagree"),
    Rule.UPGRADE: ("upgrading", "repair waits for the rolling upgrade"),
}


def plan_sick(pool: PoolStatus, sizing: Sizing, guard: Guard) -> Iterator[Reason]:
    if pool.snapshot.own_repairs is OwnRepairs.SUSPENDED:
        text = "Azure's automatic repairs are suspended"
        yield Reason(code="azure_repairs_suspended", text=text, alert=True)
    if problem := pool.snapshot.probe_problem:
        yield Reason(code="health_unknown", text=problem, alert=True)

    ill = [each for each in pool.instances if each.record.symptom and not each.busy]
    # One that is still at work can be held in its drain, and must not keep the dead waiting.
    waits = [
        _wait(pool, sizing, guard, each) or _propose_step(pool, sizing, guard, each)
        for each in sorted(ill, key=lambda each: each.instance.working)
        if not (requested_step(pool, each) or each.uid in guard.disruptions)
    ]
    yield from _first_few(grouped(filter(None, waits)))


def _first_few(reasons: list[Reason]) -> list[Reason]:
    if len(reasons) <= MAX_EXPLAINED:
        return reasons
    shown, rest = reasons[: MAX_EXPLAINED - 1], reasons[MAX_EXPLAINED - 1 :]
    names = tuple(name for each in rest for name in each.instances)
    text = f"{show_instances(names)}: also unhealthy"
    return [*shown, Reason(code="unhealthy", text=text, instances=names)]


def _about(ill: InstanceStatus, code: str, text: str, *, alert: bool = False) -> Reason:
    return about(ill, code, f"{ill.record.symptom}; {text}", alert=alert)


def _wait(pool: PoolStatus, sizing: Sizing, guard: Guard, ill: InstanceStatus) -> Reason | None:
    """Why it gets no step at all just now."""
    record, now = ill.record, pool.now
    if ill.health.left_to_azure:
        late = now - (record.since or now) >= AZURE_REPAIRS_WITHIN and pool.policy.repair.enabled
        return _about(ill, "left_to_azure", "Azure's automatic repairs cover it", alert=late)
    if not pool.policy.repair.enabled:
        return _about(ill, "unhealthy", "repair is off")
    if not ill.health.sick:
        return _about(ill, "unhealthy", _not_due_yet(pool, ill))
    if (rule := guard.hold(Purpose.REPAIR, ill)) is Rule.FREEZE:
        return _about(ill, "frozen", f"repair waits for {pool.holds.calendar.frozen[Work.REPAIR]}")
    if rule:
        return _about(ill, *_HELD_BY.get(rule, ("repair_held", "repair is held")))
    needed = breaker.is_on_trial(pool.state.breaker, ill.uid) or is_blocked(pool, sizing)
    if record.kept_until and now < record.kept_until and not needed:
        text = f"it is set aside for inspection until {show_time(record.kept_until)}"
        return _about(ill, "kept", text)
    if record.retry_at and now < record.retry_at:
        text = f"Azure refused the last step; next try at {show_time(record.retry_at)}"
        return _about(ill, "repair_refused", text, alert=True)
    return None


def _not_due_yet(pool: PoolStatus, ill: InstanceStatus) -> str:
    due, tried = ill.health.due, ill.health.condition is Condition.VERIFYING and ill.record.tried
    if due is None or due <= pool.now:
        return "no repair is due while it is changing, or its health cannot be read"
    if tried:
        return f"the {tried} has until {show_time(due)} to heal it"
    return f"repair is due at {show_time(due)} if it is still unhealthy"


def _propose_step(
    pool: PoolStatus, sizing: Sizing, guard: Guard, ill: InstanceStatus
) -> Reason | None:
    record, possible, repair = ill.record, pool.snapshot.can.steps, pool.policy.repair
    on_trial = pool.breaker is breaker.State.TRIAL
    step = _next_step(repair, record)
    step = Step.RESTART if on_trial and Step.RESTART in possible else step
    # One that never came up has nothing on its disks to keep.
    may_replace = Step.REPLACE in possible and not pool.holds.not_ours_to_size
    # To start one with no host could pass a service's maximum, and another member may have room.
    no_host = sizing.service and ill.has_no_host
    step = Step.REPLACE if (ill.health.launched or no_host) and may_replace else step
    if (hold := guard.hold(Purpose.REPAIR, ill, step)) is Rule.MISMATCH:
        return _about(ill, *_HELD_BY[hold])
    if step is None or hold:
        tried = f"{record.tried} was refused or did not heal it" if record.tried else None
        text = f"{tried or 'no step applies'}, and no further step is allowed"
        return _about(ill, "repair_given_up", text, alert=True)
    if step is Step.REPLACE and not (on_trial or _may_delete(pool, sizing, ill)):
        return _about(ill, "repair_waiting", "it is deleted once its replacement serves")
    if step is Step.REPLACE and (held := backoff.in_force(pool.state, "remove", pool.now)):
        return held
    after = f", even after a {record.tried}" if record.tried else ""
    refused = guard.admit(Disruption(Purpose.REPAIR, ill, step, f"{record.symptom}{after}"))
    return _about(ill, "disruption_budget", _BUDGET_SPENT) if refused else None


def _next_step(repair: RepairPolicy, record: InstanceRecord) -> Step | None:
    """The step above the last one tried. After a relapse, the top one may be tried again."""
    higher = (step for step in repair.steps if not record.tried or step.rank > record.tried.rank)
    exhausted = record.down and record.is_treated
    return next(higher, None if exhausted or not repair.steps else repair.steps[-1])


def _may_delete(pool: PoolStatus, sizing: Sizing, ill: InstanceStatus) -> bool:
    """Its replacement comes first, unless that cannot come or is taking too long."""
    if pool.snapshot.can.steering or is_made_up(pool, sizing) or is_blocked(pool, sizing):
        return True
    if ill.health.launched and sizing.scale_out_to - pool.ledger.size > pool.room:
        return True  # It never served, and is in the way.
    since = max(time for time in (ill.record.since, ill.record.repaired) if time)
    return pool.now - since >= pool.policy.grace + STUCK_AFTER


def requested_step(pool: PoolStatus, target: InstanceStatus) -> Step | None:
    requests = pool.state.overrides.repairs
    if not requests or not (request := requests.get(instance_key(pool.policy, target.instance.id))):
        return None
    next_step = _next_step(pool.policy.repair, target.record.but(down=False))
    return request.step or next_step or Step.RESTART


def plan_requested(pool: PoolStatus, sizing: Sizing, guard: Guard) -> Iterator[Reason]:
    for target in pool.instances if pool.state.overrides.repairs else ():
        step = requested_step(pool, target)
        if step and not target.disrupted and (wait := _request(pool, sizing, guard, target, step)):
            code, text, alert = wait
            text = f"a request asks to {step} {target.name}{text}"
            yield Reason(code=code, text=text, alert=alert, instances=(target.name,))


def _request(
    pool: PoolStatus, sizing: Sizing, guard: Guard, target: InstanceStatus, step: Step
) -> tuple[str, str, bool] | None:
    """Proposes the step. For a wait, returns its code, the end of its text, and its alert."""
    proposal = Disruption(Purpose.REQUEST, target, step, f"a request asks to {step} it")
    hold, retry_at = guard.hold(Purpose.REQUEST, target, step), target.record.retry_at
    if hold is Rule.PROTECTION:
        return "protected", ", but it is protected", True
    if hold or step not in pool.snapshot.can.steps:
        return "repair_held", ", which is not allowed now", False
    if target.phase is Phase.DEALLOCATED and step is not Step.REPLACE:
        return "repair_held", ", but it is deallocated", True
    if retry_at and pool.now < retry_at:
        return "repair_refused", "; Azure refused, and it will be tried again", False
    if guard.check(proposal) is Rule.MINIMUM:
        return "minimum", "; it serves on until that leaves instances.min serving", False
    if step is Step.REPLACE and not (is_made_up(pool, sizing) or is_blocked(pool, sizing)):
        return "repair_waiting", "; its replacement comes first", False
    return ("disruption_budget", f"; {_BUDGET_SPENT}", False) if guard.admit(proposal) else None

"""Mass failure. When much of a pool looks sick at once, the probe is the likelier culprit."""

from datetime import datetime

from fleetwarden.decide.health import Patient
from fleetwarden.decide.names import is_protected
from fleetwarden.model.action import Reason
from fleetwarden.model.instance_state import Breaker
from fleetwarden.model.policy import Policy
from fleetwarden.model.snapshot import Phase, Snapshot
from fleetwarden.model.state import PoolState
from fleetwarden.model.units import MINUTE, show_time

AT_LEAST = 3
OVER_SHARE = 0.4
CANARY_AFTER = 30 * MINUTE


def watch(
    policy: Policy, snapshot: Snapshot, state: PoolState, patients: list[Patient], now: datetime
) -> tuple[PoolState, list[Reason], list[Reason]]:
    """Returns the state, the standing reasons and the events."""
    # New instances that fail point to their image, and have a back-off of their own.
    members = [
        instance
        for instance in snapshot.instances
        if instance.phase not in (Phase.DEALLOCATED, Phase.DELETING)
        and instance.uid not in state.newborn
    ]
    ill = [each for each in patients if not each.born and (each.case.down or not each.in_grace)]
    many = len(ill) >= AT_LEAST and len(ill) > OVER_SHARE * len(members)
    if not (many or len(ill) == len(members) > 1):
        closed = Reason(code="mass_failure_ended", text="most instances are healthy again")
        return state.but(breaker=None), [], [closed] if state.breaker else []

    breaker = state.breaker or Breaker(opened=now, make_up=policy.budget(len(members)))
    breaker = _test(breaker, policy, snapshot, state, ill, now)
    if breaker.trusted:
        plan = "a restart healed one, so repair goes on"
    elif breaker.canary:
        plan = "repair and scale-in are held unless a restart heals one"
    else:
        trial = show_time(breaker.opened + CANARY_AFTER)
        plan = f"repair and scale-in are held, with no trial restart before {trial}"
    text = f"{len(ill)} of {len(members)} are unhealthy, so suspect the probe or a dependency"
    alert = Reason(code="mass_failure", text=f"{text}; {plan}", alert=True)
    return state.but(breaker=breaker), [alert], []


def _test(
    breaker: Breaker,
    policy: Policy,
    snapshot: Snapshot,
    state: PoolState,
    ill: list[Patient],
    now: datetime,
) -> Breaker:
    def was_repaired(uid: str) -> bool:
        case = state.cases.get(uid)
        return bool(case and case.repaired and case.repaired > breaker.opened)

    uids = {patient.instance.uid for patient in ill}
    if breaker.canary and was_repaired(breaker.canary):
        serving = {each.uid for each in snapshot.instances if each.phase is Phase.SERVING}
        healed = breaker.trusted or breaker.canary in serving - uids
        uncured = any(each.sick and was_repaired(each.instance.uid) for each in ill)
        return breaker.but(trusted=healed and not uncured)
    if breaker.trusted or now - breaker.opened < CANARY_AFTER:
        return breaker
    fit = (
        each.instance.uid
        for each in ill
        if each.sick and not is_protected(each.instance, policy, state)
    )
    return breaker.but(canary=next(fit, None))

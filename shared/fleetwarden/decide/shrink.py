"""Scale-in: late, by name, within the disruption budget, and never in doubt."""

from collections.abc import Sequence
from datetime import datetime

from fleetwarden.decide import backoff
from fleetwarden.decide.census import Census
from fleetwarden.decide.choice import choose
from fleetwarden.decide.orders import instance_key
from fleetwarden.decide.situation import Move, Situation, wait
from fleetwarden.decide.sizing import Sizing
from fleetwarden.model.action import Member, Reason, Remove
from fleetwarden.model.snapshot import Instance, Phase, Snapshot
from fleetwarden.model.state import PoolState
from fleetwarden.model.units import MINUTE, show_duration, show_time

LONGEST_BLIND = 15 * MINUTE
"""After a longer gap between passes, the wait for scale-in starts again."""
FAILED_GRACE = 10 * MINUTE
MASS_FAILURE_COUNT = 3
MASS_FAILURE_SHARE = 0.4


def run_clocks(state: PoolState, census: Census, sizing: Sizing, now: datetime) -> PoolState:
    """Notes since when the pool has been too large."""
    watched = state.observed is not None and now - state.observed <= LONGEST_BLIND
    surplus = census.counts[Phase.SERVING] > sizing.keep and not (sizing.doubted or census.mismatch)
    since = (state.surplus_since if watched else None) or now
    return state.but(surplus_since=since if surplus else None, observed=now)


def watch_newborn(state: PoolState, snapshot: Snapshot, now: datetime) -> PoolState:
    def is_new(instance: Instance) -> bool:
        created, looked = instance.created, state.observed
        return bool(
            created and looked and created >= looked - MINUTE and now - looked <= LONGEST_BLIND
        )

    newborn = {
        instance.uid: state.newborn.get(instance.uid, now)
        for instance in snapshot.instances
        if instance.phase is not Phase.SERVING
        and (instance.uid in state.newborn or instance.never_started or is_new(instance))
    }
    return state.but(newborn=newborn)


def shrink(situation: Situation) -> Move:
    sizing, after = situation.sizing, situation.policy.scale_in.after
    serving = situation.census.having(Phase.SERVING)
    since = situation.state.surplus_since
    if since is None:
        early = situation.census.size > sizing.keep and not sizing.doubted
        return (
            wait("busy", f"{sizing.keep} would do; scale-in waits for those booting")
            if early
            else Move()
        )

    if situation.now - since >= after:
        target = sizing.safe
    elif sizing.ordered is not None and sizing.ordered < len(serving):
        target = sizing.ordered
    else:
        text = f"{sizing.keep} would do; scale-in waits until {show_time(since + after)}"
        return wait("scale_in_delay", f"{text} (scale_in.after is {show_duration(after)})")
    if target >= len(serving):
        text = f"{sizing.keep} would do now, but the recent peak and its noise need {target}"
        return wait("recent_peak", text)

    rule = situation.policy.scale_in.rule or situation.snapshot.rule
    free = _unprotected(situation, serving)
    count = min(len(serving) - target, _allowance(situation))
    chosen = choose(rule, [instance for instance in free if instance.unhealthy], serving, count)
    healthy = [instance for instance in serving if not instance.unhealthy]
    count = min(count - len(chosen), len(healthy) - target)
    chosen += choose(rule, [each for each in free if not each.unhealthy], healthy, count)
    why = f"it needs only {target} of {len(serving)}; chosen by the {rule} rule"
    return _remove(situation, chosen, len(serving) - target, Reason(code="shrink", text=why))


def clear_failed(situation: Situation) -> Move:
    """Deletes instances that never came up. One that has served may hold data, and is left."""
    since, now = situation.state.newborn, situation.now
    spent = [
        instance
        for instance in _unprotected(situation, situation.census.having(Phase.FAILED))
        if now - since.get(instance.uid, now) >= FAILED_GRACE
    ]
    if not spent or not situation.policy.repair:
        return Move()
    why = Reason(code="clear_failed", text=f"{len(spent)} failed to come up")
    return _remove(situation, spent[: _allowance(situation)], len(spent), why)


def _unprotected(situation: Situation, instances: Sequence[Instance]) -> list[Instance]:
    protected = situation.state.orders.protected
    return [
        instance
        for instance in instances
        if not instance.protected and instance_key(situation.policy, instance.id) not in protected
    ]


def _allowance(situation: Situation) -> int:
    census = situation.census
    left = situation.policy.budget(census.allocated) - census.counts[Phase.DELETING]
    return max(0, min(left, situation.snapshot.removal_limit or left))


def _remove(situation: Situation, chosen: list[Instance], surplus: int, why: Reason) -> Move:
    if hold := _hold(situation):
        return hold
    reasons = [why] if chosen else []
    if len(chosen) < surplus:
        reasons.append(_why_not_all(situation, len(chosen), surplus))
    if not chosen:
        return Move(tuple(reasons))

    snapshot = situation.snapshot
    if snapshot.upgrading is None or any(instance.protected is None for instance in chosen):
        if snapshot.inspection_failure:
            text = "no scale-in while protection and upgrades cannot be checked"
            return wait("inspection_failed", f"{text}: {snapshot.inspection_failure}", alert=True)
        return Move(inspect=tuple(instance.id for instance in chosen))
    force = situation.policy.scale_in.force
    action = Remove(
        instances=tuple(Member(id=each.id, uid=each.uid, name=each.name) for each in chosen),
        force=snapshot.force_delete if force is None else force,
    )
    return Move(tuple(reasons), action)


def _why_not_all(situation: Situation, chosen: int, surplus: int) -> Reason:
    stay = f"{surplus - chosen} of {surplus} stay for now"
    if chosen == _allowance(situation):
        text = f"{stay}: the disruption budget ({situation.policy.disruption}) is spent"
        return Reason(code="disruption_budget", text=text)
    return Reason(
        code="protected", text=f"{stay}: the rest are protected, or needed in their place"
    )


def _hold(situation: Situation) -> Move | None:
    census, state = situation.census, situation.state
    serving = census.having(Phase.SERVING)
    sick = sum(instance.unhealthy for instance in serving)
    many = sick >= MASS_FAILURE_COUNT and sick > MASS_FAILURE_SHARE * len(serving)
    if many or sick == len(serving) > 1:
        text = f"no scale-in while {sick} of {len(serving)} instances are unhealthy"
        return wait("mass_failure", f"{text}; check the probe and what it depends on", alert=True)
    if situation.snapshot.upgrading:
        return wait("upgrading", "no scale-in during a rolling upgrade")
    if state.operations:
        return wait("busy", "no scale-in until our last change has settled")
    if census.extra or census.arriving:
        return wait("busy", "no scale-in while Azure is adding instances")
    held = state.backoffs.get("remove")
    if held and situation.now < held.until:
        return Move((backoff.explain(held, situation.now),))
    return None

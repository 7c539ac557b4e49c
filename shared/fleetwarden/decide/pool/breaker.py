"""Mass failure. When much of a pool looks sick at once, the probe is the likelier culprit.

The breaker then opens, and nothing is taken out of service unasked. After a wait, one instance is
repaired as a trial. Repair goes on only if that heals it.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import Enum

from fleetwarden.decide.pool.health import is_mass_failure, one_came_back
from fleetwarden.decide.pool.instances import InstanceStatus
from fleetwarden.decide.pool.operations import removals, repairs_under_way
from fleetwarden.decide.pool.workload import Workload
from fleetwarden.model.instance_state import Breaker
from fleetwarden.model.policy import Policy
from fleetwarden.model.reason import Reason
from fleetwarden.model.repair_policy import Step
from fleetwarden.model.snapshot import Phase, Snapshot
from fleetwarden.model.state import PoolState
from fleetwarden.model.units import MINUTE, show_time

TRIAL_AFTER = 30 * MINUTE


class State(Enum):
    CLOSED = "closed"
    HOLDING = "holding"
    """Waiting for the time of the trial."""
    TRIAL = "trial"
    """One instance may be repaired."""
    VERIFYING = "verifying"
    """It was repaired, and is not healthy yet."""
    TRUSTED = "trusted"
    """The trial worked, so repair goes on."""
    TRIAL_FAILED = "trial failed"


def state_of(breaker: Breaker | None, now: datetime) -> State:
    """The state is not stored by name, but in three fields. `_enter` is the way back."""
    if breaker is None:
        return State.CLOSED
    if breaker.trusted_since:
        return State.TRUSTED
    if breaker.trial_at:
        return State.TRIAL if breaker.canary or now >= breaker.trial_at else State.HOLDING
    return State.VERIFYING if breaker.canary else State.TRIAL_FAILED


@dataclass(frozen=True)
class Evidence:
    """What this pass shows. The canary is the instance that was chosen for the trial."""

    breaker: Breaker
    state: PoolState
    ill: list[InstanceStatus]
    """But for those of a zone that is down, which no trial could heal."""
    present: set[str]
    working: Collection[str]
    replaces: bool
    """The pool cannot restart an instance, so its trial is a replacement."""
    one_came_up: bool
    one_came_back: bool
    now: datetime

    def was_tried(self, uid: str) -> bool:
        return (self.state.record(uid).repaired or self.breaker.opened) > self.breaker.opened

    def untried(self) -> list[InstanceStatus]:
        return [each for each in self.ill if not self.was_tried(each.uid)]

    def uncured(self) -> list[InstanceStatus]:
        """Sick, though repaired or launched since the trial worked."""
        since = self.breaker.trusted_since or self.now
        sick = (each for each in self.ill if each.health.sick)
        return [i for i in sick if (i.record.repaired or i.health.launched or since) > since]

    def repair_failed(self) -> bool:
        return bool(self.uncured())

    def repair_was_lost(self) -> bool:
        lost = self.repair_failed() and all(each.record.unconfirmed for each in self.uncured())
        return lost and bool(self.untried())

    def failure_has_passed(self) -> bool:
        """Those on which repair failed are well again or gone, and the rest have had no trial."""
        untried = [each for each in self.untried() if not each.health.launched]
        return len(untried) == len(self.ill) > 0

    def launch_worked(self) -> bool:
        """The sick ones never came up or did work, and a newer one has: the probe is sound."""
        failed = all(each.health.launched and each.uid not in self.working for each in self.ill)
        return self.one_came_up and bool(self.ill) and failed

    def canary_is_gone(self) -> bool:
        return self.breaker.canary is not None and self.breaker.canary not in self.present

    def canary_was_replaced(self) -> bool:
        if not (self.replaces and (canary := self.breaker.canary)):
            return False
        # A pool that deallocates what it removes may start the canary as its own replacement.
        restarted = not (self.breaker.trial_at or self.was_tried(canary))
        return restarted or self.canary_is_gone()

    def replacement_is_healthy(self) -> bool:
        return self.canary_was_replaced() and (self.one_came_up or self.one_came_back)

    def canary_was_repaired(self) -> bool:
        return self.breaker.canary is not None and self.was_tried(self.breaker.canary)

    def canary_is_healed(self) -> bool:
        symptom = self.state.record(self.breaker.canary or "").symptom
        return self.canary_was_repaired() and not symptom

    def trial_is_unconfirmed(self) -> bool:
        canary = (each for each in self.ill if each.uid == self.breaker.canary)
        unconfirmed = any(each.health.sick and each.record.unconfirmed for each in canary)
        return self.canary_was_repaired() and unconfirmed

    def trial_was_lost(self) -> bool:
        """We cannot tell whether the trial restart happened, so we try another instance."""
        return self.trial_is_unconfirmed() and bool(self.untried())

    def trial_is_due(self) -> bool:
        sent = self.breaker.canary in repairs_under_way(self.state, self.now)
        return not sent and self.now >= (self.breaker.trial_at or self.now)


_HELD = "repair and scale-in are held"
_PLANS = {
    State.HOLDING: _HELD + ", with no trial before {trial_at}",
    State.TRIAL: f"{_HELD}, but for a trial on one instance as soon as one may be repaired",
    State.VERIFYING: f"{_HELD} while no trial has worked",
    State.TRUSTED: "a trial worked, so repair goes on",
    State.TRIAL_FAILED: f"{_HELD}, as no trial has worked",
}
_TRYING = State.TRIAL, State.VERIFYING

# From, to and when. The first row that fits is taken. The breaker opens into HOLDING, which
# becomes TRIAL at `trial_at`. It closes from any state, once there is no mass failure.
TRANSITIONS: Sequence[tuple[Sequence[State], State, Callable[[Evidence], bool]]] = (
    ([State.TRUSTED], State.HOLDING, Evidence.repair_was_lost),
    ([State.TRUSTED], State.TRIAL_FAILED, Evidence.repair_failed),
    ([State.HOLDING, *_TRYING, State.TRIAL_FAILED], State.TRUSTED, Evidence.launch_worked),
    ([State.TRIAL_FAILED], State.HOLDING, Evidence.failure_has_passed),
    (_TRYING, State.TRUSTED, Evidence.replacement_is_healthy),
    (_TRYING, State.VERIFYING, Evidence.canary_was_replaced),
    (_TRYING, State.HOLDING, Evidence.canary_is_gone),
    (_TRYING, State.HOLDING, Evidence.trial_was_lost),
    (_TRYING, State.TRIAL_FAILED, Evidence.trial_is_unconfirmed),
    (_TRYING, State.TRUSTED, Evidence.canary_is_healed),
    (_TRYING, State.VERIFYING, Evidence.canary_was_repaired),
    ([State.TRIAL], State.TRIAL, Evidence.trial_is_due),
)


def advance(
    policy: Policy,
    snapshot: Snapshot,
    before: PoolState,
    state: PoolState,
    instances: Sequence[InstanceStatus],
    one_came_up: bool,
    load: Workload,
    in_zone_outage: set[str],
    now: datetime,
) -> Breaker | None:
    # A rollout has shown that these die of their model, so they say nothing of the probe.
    explained = set(state.of_failed_model)
    ill = [i for i in instances if _points_to_the_probe(i, load.idle) and i.uid not in explained]
    present = {
        i.uid for i in snapshot.instances if i.phase not in (Phase.DEALLOCATED, Phase.DELETING)
    }
    members = len(present - state.launching.keys() - explained | {each.uid for each in ill})
    # The instances that we add meanwhile must not dilute the share until it closes.
    members = min(members, state.breaker.members) if state.breaker else members
    count = len(ill) + (_left_out(snapshot, state) if state.breaker and ill else 0)
    if not is_mass_failure(count, members):
        return None
    breaker = state.breaker or Breaker(
        opened=now, members=members, make_up=policy.budget(members), trial_at=now + TRIAL_AFTER
    )
    replaces, came_back = Step.RESTART not in snapshot.can.steps, one_came_back(before, snapshot)
    telling = [each for each in ill if each.uid not in in_zone_outage]
    evidence = Evidence(
        breaker, state, telling, present, load.working, replaces, one_came_up, came_back, now
    )
    start = state_of(breaker, now)
    fitting = (end for starts, end, when in TRANSITIONS if start in starts and when(evidence))
    return _enter(next(fitting, None), evidence).but(ill=count)


def _left_out(snapshot: Snapshot, state: PoolState) -> int:
    """How many that were unhealthy a partial list may be hiding."""
    known = {each.uid for each in snapshot.instances} | removals(state).keys()
    unlisted = sum(bool(each.symptom) for uid, each in state.records.items() if uid not in known)
    return max(0, min(unlisted, snapshot.capacity - len(snapshot.instances) - state.never_created))


def _points_to_the_probe(each: InstanceStatus, idle: Collection[str]) -> bool:
    """A new one that is idle, or not even running, is a failed launch and was never in service."""
    may_serve = each.instance.phase is Phase.SERVING and each.uid not in idle
    return each.is_ill and (may_serve or not each.health.launched)


def _enter(end: State | None, evidence: Evidence) -> Breaker:
    breaker, now = evidence.breaker, evidence.now
    match end:
        case State.HOLDING:
            return breaker.but(canary=None, trial_at=now + TRIAL_AFTER, trusted_since=None)
        case State.TRIAL:
            fit = [each for each in evidence.untried() if each.health.sick and not each.protected]
            fit.sort(key=lambda i: (not i.draining, bool(i.health.launched), bool(i.record.tried)))
            if any(each.may_be_drained for each in evidence.ill):  # An earlier choice is still out.
                fit = [each for each in fit if each.may_be_drained]
            return breaker.but(canary=fit[0].uid if fit else None)
        case State.VERIFYING:
            return breaker.but(trial_at=None)
        case State.TRUSTED:
            unused = breaker.trial_at if evidence.launch_worked() else None
            return breaker.but(trusted_since=now, trial_at=unused)
        case State.TRIAL_FAILED:
            return breaker.but(canary=None, trial_at=None, trusted_since=None)
    return breaker


def is_on_trial(breaker: Breaker | None, uid: str) -> bool:
    return bool(breaker and breaker.canary == uid and breaker.trial_at)


def describe(breaker: Breaker, now: datetime, *, by_zone: bool) -> Reason:
    """A zone's outage has an alert of its own."""
    if by_zone and not breaker.trusted_since:
        text = "with so much of the pool down in one zone, repair and scale-in are held in all"
        return Reason(code="mass_failure", text=text)
    plan = _PLANS[state_of(breaker, now)].format(trial_at=show_time(breaker.trial_at or now))
    text = f"{breaker.ill} instances are unhealthy at once, so suspect the probe or a dependency"
    return Reason(code="mass_failure", text=f"{text}; {plan}", alert=not by_zone)

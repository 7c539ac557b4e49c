"""The one place where the safety rules are enforced. Every change is admitted here, or not made.

`TABLE` lists the rules that each purpose must pass. A proposal is admitted before its drain
starts, and again on every pass until it is carried out.
"""

from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from typing import NamedTuple

from fleetwarden.decide.budget import Budget
from fleetwarden.decide.pool import breaker, scheduled_events
from fleetwarden.decide.pool.instances import Activity, InstanceStatus
from fleetwarden.decide.pool.status import PoolStatus
from fleetwarden.decide.proposals import (
    Disruption,
    Effect,
    LowerCount,
    Maintenance,
    Proposal,
    Purpose,
    Resize,
)
from fleetwarden.model.calendars import Work
from fleetwarden.model.instance_state import DrainStage
from fleetwarden.model.repair_policy import Step
from fleetwarden.model.snapshot import Phase


class Rule(Enum):
    PAUSE = "Pause"
    OWNERSHIP = "Other owner"
    MISMATCH = "Mismatch"
    LOST_STATE = "Lost state"
    REPAIR_PAUSE = "Repair pause"
    BREAKER = "Breaker"
    HIDDEN_FAILURE = "Hidden failure"
    ZONE = "Zone outage"
    UPGRADE = "Upgrade"
    FREEZE = "Freeze"
    WINDOW = "Window"
    ROLLOUT = "Rollout"
    PROTECTION = "Protection"
    MAXIMUM = "Maximum"
    MINIMUM = "Minimum"
    BUDGET = "Budget"


_HANDS_OFF = Rule.PAUSE, Rule.OWNERSHIP, Rule.MISMATCH, Rule.LOST_STATE
_LIMITS = Rule.MAXIMUM, Rule.MINIMUM, Rule.BUDGET


class Check(NamedTuple):
    """One cell of the table: a rule, as it applies to a purpose."""

    rule: Rule
    stops: Callable[["Guard", Effect], object]


def _awaits_resume(guard: "Guard", _: Effect) -> bool:
    """We have forgotten who stopped each VM."""
    lost = guard.pool.state.overrides.lost
    return lost is not None and not lost.confirmed


def _awaits_trial(guard: "Guard", effect: Effect) -> bool:
    if guard.pool.breaker in (breaker.State.CLOSED, breaker.State.TRUSTED):
        return False
    if effect.targets and all(map(_failed_on_an_earlier_model, effect.targets)):
        return False
    return not any(breaker.is_on_trial(guard.pool.state.breaker, i.uid) for i in effect.targets)


def _failed_on_an_earlier_model(each: InstanceStatus) -> bool:
    """Azure says so, not a probe. It never served, and takes the room of one that might."""
    return bool(each.instance.never_started and each.health.launched and each.instance.outdated)


def _may_hide_failure(guard: "Guard", effect: Effect) -> bool:
    """While our probes tell nothing, most of the pool may be down. One at work then stays."""
    pool = guard.pool
    at_work = any(i.instance.is_up and i.uid not in pool.workload.idle for i in effect.targets)
    whole = guard.budget.whole
    return whole.reads_as_mass_failure() or bool(whole.snapshot.probe_problem and at_work)


def _breaks_minimum(guard: "Guard", effect: Effect, *, on_hearsay: bool = False) -> bool:
    """One that a notice says is stopping cannot stand in for another, however its health reads."""
    whole = guard.budget.whole
    stopping = scheduled_events.stopping(whole.active_events, whole.now, doubted=on_hearsay)
    taken = sum(map(guard.budget.counts_on, stopping | {each.uid for each in effect.targets}))
    return taken + effect.unnamed > guard.budget.spare(effect.needed)


def _is_at_work(guard: "Guard", each: InstanceStatus) -> bool:
    """One failed probe does not outweigh the load that it carries."""
    return each.in_order or (each.running and each.uid in guard.pool.workload.working)


def _is_repair_frozen(guard: "Guard", effect: Effect) -> bool:
    """One that never came up was not in service, and may be in the way of growth."""
    had_served = any(not each.health.launched for each in effect.targets)
    return had_served and Work.REPAIR in guard.pool.holds.calendar.frozen


def _freeze(work: Work) -> Check:
    return Check(Rule.FREEZE, lambda g, e: e.is_planned and work in g.pool.holds.calendar.frozen)


PAUSE = Check(Rule.PAUSE, lambda g, _: g.pool.holds.paused)
OWNERSHIP = Check(Rule.OWNERSHIP, lambda g, _: g.pool.holds.not_ours_to_size)
OWNERSHIP_TO_REPLACE = Check(
    Rule.OWNERSHIP, lambda g, e: e.step is Step.REPLACE and OWNERSHIP.stops(g, e)
)
MISMATCH = Check(Rule.MISMATCH, lambda g, _: g.pool.ledger.unexplained)
MISMATCH_IN_FLUX = Check(Rule.MISMATCH, lambda g, _: g.pool.ledger.in_flux)
MISMATCH_TO_REPLACE = Check(
    Rule.MISMATCH,
    lambda g, e: (MISMATCH if e.step is Step.REPLACE else MISMATCH_IN_FLUX).stops(g, e),
)
LOST_STATE = Check(Rule.LOST_STATE, lambda g, _: g.pool.holds.state_lost)
LOST_STATE_BUT_RESTART = Check(
    Rule.LOST_STATE, lambda g, e: e.step != Step.RESTART and LOST_STATE.stops(g, e)
)
LOST_STATE_UNTIL_RESUME = Check(Rule.LOST_STATE, _awaits_resume)
REPAIR_PAUSE = Check(Rule.REPAIR_PAUSE, lambda g, _: g.pool.holds.repair_paused)
BREAKER = Check(Rule.BREAKER, lambda g, _: g.pool.breaker is not breaker.State.CLOSED)
BREAKER_UNTIL_TRIAL = Check(Rule.BREAKER, _awaits_trial)
HIDDEN_FAILURE = Check(Rule.HIDDEN_FAILURE, lambda g, _: g.budget.whole.reads_as_mass_failure())
HIDDEN_FAILURE_OR_NO_PROBE = Check(Rule.HIDDEN_FAILURE, _may_hide_failure)
NO_PROBE = Check(Rule.HIDDEN_FAILURE, lambda g, _: g.budget.whole.snapshot.probe_problem)
HIDDEN_FAILURE_ONCE_DRAINED = Check(
    Rule.HIDDEN_FAILURE,
    lambda g, e: NO_PROBE.stops(g, e) or g.budget.whole.reads_as_mass_failure(e.targets),
)
ZONE = Check(
    Rule.ZONE,
    lambda g, e: any(i.uid in g.pool.in_zone_outage and not i.health.launched for i in e.targets),
)
ZONE_OF_ANY = Check(Rule.ZONE, lambda g, _: g.pool.in_zone_outage)
UPGRADE = Check(Rule.UPGRADE, lambda g, _: g.pool.snapshot.upgrading)
FREEZE_OF_REPAIR = Check(Rule.FREEZE, _is_repair_frozen)
WINDOW = Check(Rule.WINDOW, lambda g, e: e.is_planned and g.pool.holds.calendar.outside_window)
ROLLOUT = Check(
    Rule.ROLLOUT, lambda g, e: any(i.running for i in e.targets) and not g.pool.rollout.may_replace
)
PROTECTION = Check(Rule.PROTECTION, lambda _, e: any(each.protected for each in e.targets))
PROTECTION_OF_ANY = Check(Rule.PROTECTION, lambda g, _: g.pool.protected_names)
MAXIMUM = Check(Rule.MAXIMUM, lambda g, e: e.adds > g.allowance(Purpose.SCALE_OUT))
MINIMUM = Check(Rule.MINIMUM, _breaks_minimum)
MINIMUM_ON_HEARSAY = Check(Rule.MINIMUM, lambda g, e: _breaks_minimum(g, e, on_hearsay=True))
MINIMUM_IF_AT_WORK = Check(
    Rule.MINIMUM, lambda g, e: _is_at_work(g, e.targets[0]) and MINIMUM.stops(g, e)
)
MINIMUM_ON_STANDBY = Check(Rule.MINIMUM, lambda g, e: e.standby < g.pool.policy.instances.min)
BUDGET = Check(Rule.BUDGET, lambda g, e: e.takes > g.allowance(Purpose.SCALE_IN))
BUDGET_FIRST_CALL = Check(Rule.BUDGET, lambda g, e: e.takes > g.allowance(Purpose.REPAIR))

_TO_DRAIN = PAUSE, LOST_STATE, PROTECTION
_TO_GROW = PAUSE, OWNERSHIP, MISMATCH_IN_FLUX
_TO_SHRINK = PAUSE, OWNERSHIP, MISMATCH, LOST_STATE, BREAKER
_TO_TAKE_HEALTHY = *_TO_SHRINK, UPGRADE, HIDDEN_FAILURE
_TO_SCALE_IN = *_TO_TAKE_HEALTHY, _freeze(Work.SCALE_IN)

# In the order in which they are checked: the first that stops a proposal is given as the reason.
TABLE: Mapping[Purpose, Sequence[Check]] = {
    Purpose.SCALE_OUT: (*_TO_GROW, MAXIMUM),
    Purpose.START: (*_TO_GROW, LOST_STATE_UNTIL_RESUME, PROTECTION, MAXIMUM),
    Purpose.STANDBY: (*_TO_GROW, MAXIMUM),
    Purpose.EVICTION: (PAUSE,),
    Purpose.REPAIR: (
        *(PROTECTION, PAUSE, MISMATCH_TO_REPLACE, LOST_STATE, REPAIR_PAUSE, ZONE),
        *(
            BREAKER_UNTIL_TRIAL,
            HIDDEN_FAILURE_OR_NO_PROBE,
            UPGRADE,
            FREEZE_OF_REPAIR,
            OWNERSHIP_TO_REPLACE,
            BUDGET_FIRST_CALL,
        ),
    ),
    Purpose.CLEAR_DEALLOCATED: (*_TO_SHRINK, REPAIR_PAUSE, PROTECTION, BUDGET_FIRST_CALL),
    Purpose.REQUEST: (
        *(PROTECTION, PAUSE, OWNERSHIP_TO_REPLACE, MISMATCH_TO_REPLACE, LOST_STATE_BUT_RESTART),
        *(MINIMUM_IF_AT_WORK, BUDGET),
    ),
    # It loses nothing by waiting, so even a notice that may be forged can hold it up.
    Purpose.MAINTENANCE: (
        *(*_TO_DRAIN, BREAKER, HIDDEN_FAILURE_ONCE_DRAINED),
        *(ZONE, _freeze(Work.MAINTENANCE), WINDOW, MINIMUM_ON_HEARSAY, BUDGET),
    ),
    Purpose.RELAYED_MAINTENANCE: (*_TO_DRAIN, NO_PROBE, ZONE, MINIMUM, BUDGET),
    Purpose.ACKNOWLEDGE: _TO_DRAIN,
    Purpose.RECYCLE: (
        *(*_TO_TAKE_HEALTHY, REPAIR_PAUSE, _freeze(Work.RECYCLE), WINDOW, ROLLOUT),
        *(ZONE, PROTECTION, MINIMUM_IF_AT_WORK, BUDGET),
    ),
    Purpose.SCALE_IN: (*_TO_SCALE_IN, ZONE, PROTECTION, MINIMUM_IF_AT_WORK, BUDGET),
    Purpose.LOWER_COUNT: (*_TO_SCALE_IN, ZONE_OF_ANY, PROTECTION_OF_ANY, MINIMUM, BUDGET),
    Purpose.RELEASE_IDLE: (
        *(*_TO_SHRINK, _freeze(Work.SCALE_IN), ZONE_OF_ANY, PROTECTION_OF_ANY),
        *(MAXIMUM, MINIMUM_ON_STANDBY, BUDGET),
    ),
}


class Guard:
    """For one pass. Proposals that come earlier have first call on the budget."""

    def __init__(self, pool: PoolStatus, budget: Budget | None = None) -> None:
        self.pool: PoolStatus = pool
        self.budget: Budget = budget or Budget(pool)
        self._resizes: list[Resize] = []
        self._released: set[str] = set()

    @property
    def disruptions(self) -> Mapping[str, Disruption]:
        """Those admitted so far, by instance uid. In a service, those of every member."""
        return self.budget.disruptions

    def own_disruptions(self) -> dict[str, Disruption]:
        return {uid: each for uid, each in self.disruptions.items() if uid in self.pool.by_uid}

    @property
    def resizes(self) -> Sequence[Resize]:
        return self._resizes

    def allowance(self, purpose: Purpose) -> int:
        """How many more instances may be added, or disrupted, for this purpose."""
        row = TABLE[purpose]
        if BUDGET in row or BUDGET_FIRST_CALL in row:
            return int(self.budget.allows(self.pool, for_repair=BUDGET_FIRST_CALL in row))
        return max(0, min(self.pool.room, self.budget.room_in(self.pool)))

    def is_ours(self, purpose: Purpose) -> bool:
        """Whether this job is ours just now. If not, the pool's holds give the reason."""
        return not self._first(purpose, Effect(), _HANDS_OFF)

    def hold(
        self, purpose: Purpose, target: InstanceStatus | None = None, step: Step | None = None
    ) -> Rule | None:
        """The rule that would stop this however few instances it was for."""
        effect = Effect([target] if target else [], step)
        return self._first(purpose, effect, [rule for rule in Rule if rule not in _LIMITS])

    def check(self, proposal: Proposal) -> Rule | None:
        """What `admit` would answer. Nothing is admitted."""
        return self._first(proposal.purpose, proposal.effect, list(Rule))

    def admit(self, proposal: Proposal) -> Rule | None:
        """Returns the rule that refuses it, or None once it is admitted and counted."""
        if isinstance(proposal, Disruption) and not proposal.is_justified:
            raise ValueError(f"{proposal.purpose} does not fit {proposal.target.name}")
        if refusal := self.check(proposal):
            return refusal
        if isinstance(proposal, Disruption):
            self.budget.disrupt(self.pool, proposal)
        elif isinstance(proposal, Maintenance):
            self._admit_event(proposal)
        else:
            self._resizes.append(proposal)
            self.budget.resize(self.pool, proposal)
        return None

    def may_acknowledge(self, event_key: str, drained: InstanceStatus) -> bool:
        return event_key in self._released and not self.hold(Purpose.ACKNOWLEDGE, drained)

    def clear(self, drained: Sequence[Disruption]) -> tuple[list[Disruption], list[Disruption]]:
        """Splits them into those that may be finished now, and those that must wait.

        One waits if the minimum depends on a drain that this pass cancels, which may not end. So
        does one that never drained, as it would only now go out of service.
        """
        draining = (each for each in self.budget.whole.instances if each.draining)
        cancelled = sum(self.budget.counts_on(each.uid) for each in draining) if drained else 0
        calls_off = bool(drained) and self._calls_off_a_drain()
        cleared: list[Disruption] = []
        waiting: list[Disruption] = []
        for each in drained:
            fits = cancelled <= max(0, self.budget.spare(each.needed))
            fits &= not (each.target.activity is Activity.DRAINING and calls_off)
            (cleared if each.cannot_wait or fits else waiting).append(each)
        return cleared, waiting

    def recheck(self) -> list[InstanceStatus]:
        """Takes back what only the whole plan shows to be unsafe.

        Returns the instances that must be inspected first, as a list does not show protection.
        """
        pool = self.pool
        ours = self.own_disruptions().values()
        touched = [each.target for each in ours if each.step]
        if self._resizes:  # No replacement is made for an instance that turns out to be protected.
            touched += [each for each in pool.instances if each.record.retiring]
        if any(isinstance(each, LowerCount) for each in self._resizes):  # Any instance could go.
            touched += pool.instances
        unknown = [i for i in touched if None in (i.instance.protected, pool.snapshot.upgrading)]
        early = (each for each in ours if not each.step and each.purpose != Purpose.EVICTION)
        unknown += [each.target for each in early if each.target.protected is None]
        for each in unknown:
            self.budget.disruptions.pop(each.uid, None)
        if unknown:
            self._resizes = [each for each in self._resizes if not isinstance(each, LowerCount)]
        return unknown

    def _first(self, purpose: Purpose, effect: Effect, rules: Sequence[Rule]) -> Rule | None:
        checks = (each for each in TABLE[purpose] if each.rule in rules)
        return next((each.rule for each in checks if each.stops(self, effect)), None)

    def _admit_event(self, proposal: Maintenance) -> None:
        event = proposal.event
        certain = proposal.purpose is Purpose.EVICTION and event.notice.event.trusted
        # With nothing to drain by we release nothing, and only count maintenance that is due.
        if not (self.pool.policy.drain or (certain and not proposal.acknowledge)):
            return
        if proposal.acknowledge:
            self._released.add(event.key)
        brought_forward = event.notice.acknowledged and not event.notice.event.type.is_final
        by_azure = proposal.purpose is Purpose.EVICTION and not brought_forward
        for target in proposal.targets:
            if target.uid not in self.disruptions:
                drained = Disruption(proposal.purpose, target, None, str(event), event.due)
                self.budget.disrupt(self.pool, drained, by_azure=by_azure)

    def _calls_off_a_drain(self) -> bool:
        on = (i for i in self.budget.whole.instances if not i.instance.is_off)
        staying = (i for i in on if i.instance.phase is not Phase.DELETING)
        return any(i.draining and i.uid not in self.disruptions for i in staying)

    def wait_for_cancels(self) -> None:
        """A drain that this pass calls off is in no count yet, so no other may take its place.

        It follows `recheck`: a drain may have been displaced by one that turns out to be protected.
        """
        whole, admitted = self.budget.whole, self.budget.disruptions
        drains = whole.state.drains
        asked = {uid for uid, each in drains.items() if each.stage is not DrainStage.CANCELLING}
        if self._calls_off_a_drain():
            self.budget.disruptions = {
                uid: each for uid, each in admitted.items() if uid in asked or each.cannot_wait
            }

    def not_to_ask(self) -> set[str]:
        """Beside such a cancel, a hook that has so far refused must not begin to drain either."""
        waiting = {uid for uid, each in self.disruptions.items() if not each.cannot_wait}
        return waiting if waiting and self._calls_off_a_drain() else set()

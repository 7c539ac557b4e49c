"""A rule's step, from its decision until the pool has taken it.

Azure takes a step in one write. Ours can be refused, or spread over many passes by the disruption
budget and by drains. So the size it leads to is stored, and aiming at it again doubles nothing.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from fleetwarden.decide.sizing.rules.evaluate import (
    LastStep,
    Outcome,
    Rulebook,
    Verdict,
    describe,
    describe_flapping,
    describe_value,
    describe_verdict,
)
from fleetwarden.decide.sizing.rules.windows import measure
from fleetwarden.decide.sizing.signals import count_between
from fleetwarden.decide.sizing.targets import Counts, Sizing
from fleetwarden.model.action import Grow, Remove
from fleetwarden.model.policy import Policy
from fleetwarden.model.reading import SETTLING, Reading
from fleetwarden.model.reason import Reason
from fleetwarden.model.sizing_state import InstanceCount, RuleStep
from fleetwarden.model.state import PoolState
from fleetwarden.model.units import HOUR, MINUTE

LAPSES_AFTER = HOUR
"""From then on, an unfinished step stands only while its rules still ask for it."""
LONGEST_GROWTH = 15 * MINUTE
"""A growth that runs for longer no longer holds up the next step."""


@dataclass(frozen=True)
class Stepper:
    book: Rulebook
    values: Sequence[float | None]
    since_step: Sequence[float | None]
    newest: Sequence[float | None]
    doubted: bool
    state: PoolState
    count: int
    """What the rules count from: the size, with lost instances that are being made up for."""
    size: int
    bounds: tuple[int, int]
    default: int
    follows: bool
    """Whether the pool is ours to size."""
    now: datetime

    def advance(self, outside_change: int) -> tuple[RuleStep | None, Verdict]:
        step = self.state.rules.step
        if outside_change and not self.follows:
            step = self._as_if_ours(outside_change) or step
        elif step and step.open:
            step = self._follow(step, outside_change)
        last = self.last(step)
        verdict = self.run(last)
        if verdict.trigger and verdict.trigger.grows:
            verdict = replace(self, values=self.since_step).run(last)
            if not (verdict.trigger and verdict.trigger.grows):
                return step, Verdict(self.count, Outcome.NONE)
        if verdict.trigger is None:
            return step, verdict
        grows = verdict.trigger.grows
        if verdict.step and not grows:
            verdict = verdict._replace(size=self._undiluted(verdict.size))
            if verdict.size >= self.count:
                return step, Verdict(self.count, Outcome.NONE)
        if (self.doubted and not grows) or (step and step.grows == grows and self._blocks(step)):
            return step, Verdict(self.count, Outcome.NONE)
        if verdict.step is None or verdict.trigger is None:
            return step, verdict
        step = RuleStep(
            rule=describe(verdict.trigger.rule),
            start=self.count,
            goal=verdict.size,
            decided=self.now,
            tried=self.now,
            cooldown=verdict.step.cooldown,
        )
        return step, verdict

    def run(self, last: LastStep | None) -> Verdict:
        return self.book.run(self.values, self.count, *self.bounds, self.default, self.now, last)

    def last(self, step: RuleStep | None) -> LastStep | None:
        """A cooldown starts again when a delayed step is at last taken."""
        if step is None:
            return None
        return LastStep(step.decided if self.is_short_of(step) else step.tried, step.cooldown)

    def is_short_of(self, step: RuleStep) -> bool:
        return step.open and (self.size < step.goal if step.grows else self.size > step.goal)

    def measured_on(self) -> InstanceCount:
        """The instances that may be in the rules' windows."""
        since = self.now - SETTLING - max(each.rule.window for each in self.book.triggers)
        return count_between(self.state.instance_counts, since, self.now)

    def _undiluted(self, size: int) -> int:
        """Idle instances that have since gone may have lowered the averages."""
        history, counts = self.state.instance_counts, self.measured_on()
        diluted = counts.unwell or any(
            each.unwell and each.since > counts.since for each in history
        )
        return self.book.first_safe(self.values, counts.most, size) if diluted else size

    def _blocks(self, step: RuleStep) -> bool:
        """Azure too skips its runs while its last change is in progress."""
        running = step.open and step.grows and self.now - step.tried < LONGEST_GROWTH
        return running or self.is_short_of(step)

    def _follow(self, step: RuleStep, outside_change: int) -> RuleStep | None:
        # Limits shorten a step and never lengthen it, or it would outlast a passing request.
        if step.grows:
            goal = min(self.bounds[1], step.goal)
        else:
            goal = self.book.first_safe(self.values, self.count, max(self.bounds[0], step.goal))
            # Azure's step is over at once. Ours may last, and a window is slow to show new load.
            goal = self.book.first_safe(self.newest, self.count, goal)
        overtaken = goal <= step.start if step.grows else goal >= step.start
        if overtaken or (not step.grows and (outside_change > 0 or self.count > step.start)):
            return self._given_up(step)
        step = step.but(goal=goal)
        if not self.is_short_of(step):
            writing = any(isinstance(each.action, Grow | Remove) for each in self.state.operations)
            return step.but(open=writing and self.now - step.tried < LAPSES_AFTER)
        return step.but(tried=self.now) if self._stands(step) else self._given_up(step)

    def _stands(self, step: RuleStep) -> bool:
        """In a pool that does not follow, each pass decides afresh."""
        if not self.follows or step.rule not in (describe(t.rule) for t in self.book.triggers):
            return False
        asking = self.run(None).trigger
        if asking and (asking.grows or step.grows):
            return asking.grows == step.grows
        recent = self.now - step.decided < LAPSES_AFTER or bool(self.state.drains)
        return asking is not None or recent

    def _given_up(self, step: RuleStep) -> RuleStep | None:
        """One that changed nothing leaves no cooldown."""
        untaken = step.start in (self.size, self.count)
        return None if untaken else step.but(open=False, tried=step.decided)

    def _as_if_ours(self, change: int) -> RuleStep | None:
        """Beside Azure's own autoscale, its steps start the cooldown that ours would have."""
        alike = [each for each in self.book.triggers if each.grows == (change > 0)]
        if not alike:
            return None
        trigger = max(alike, key=lambda each: each.propose(self.size - change) == self.size)
        return RuleStep(
            rule=describe(trigger.rule),
            start=self.size - change,
            goal=self.size,
            open=False,
            decided=self.now,
            tried=self.state.observed or self.now,
            cooldown=trigger.cooldown,
        )


def apply_rules(
    policy: Policy,
    readings: Mapping[str, Reading],
    state: PoolState,
    counts: Counts,
    sizing: Sizing,
    follows: bool,
    outside_change: int,
    now: datetime,
) -> tuple[Sizing, PoolState]:
    """Joins what the rules ask for to what the signals do. The largest answer wins."""
    state = _lower_restore_size(state, counts.size)
    count = max(counts.size, state.restore_size or 0) if state.restore_until else counts.size
    book = Rulebook(policy.rules, policy.cooldown_of)
    measured = measure(policy, book.triggers, readings, state, count, now)
    if not policy.rules:
        return sizing, state.but(rules=measured.memory.but(step=None))

    stepper = Stepper(
        book,
        measured.values,
        measured.since_step,
        measured.newest,
        doubted=measured.doubted or counts.after_outage,
        state=state,
        count=count,
        size=counts.size,
        bounds=sizing.bounds,
        default=policy.instances.default,
        follows=follows,
        now=now,
    )
    if counts.mismatch:  # There is no count to step from.
        step, verdict = state.rules.step, Verdict(count, Outcome.NONE)
    else:
        step, verdict = stepper.advance(outside_change)

    wanted = count if verdict.step else verdict.size
    if step and step.open and (step.grows or not measured.doubted):
        wanted = max(wanted, step.goal) if step.grows or wanted > count else min(wanted, step.goal)
    wanted = max(sizing.bounds[0], min(sizing.bounds[1], wanted))
    grows = wanted > count or bool(step and step.open and step.grows)
    least, flapping = _least(stepper, step, sizing, wanted, bool(policy.signals))
    reasons = *_reasons(stepper, step, verdict, policy), *flapping, *measured.reasons
    need = max(sizing.scale_out_to, wanted) if grows else sizing.scale_out_to
    if policy.signals:
        sizing = replace(sizing, scale_out_to=need, held=least)
    else:  # The rules' own windows and cooldowns stand in for scale_in.after.
        keep = wanted if grows else least
        at_most = wanted if wanted < count else sizing.at_most
        sizing = replace(
            sizing,
            scale_out_to=min(need, keep),
            surplus_above=keep,
            scale_in_to=keep,
            at_most=at_most,
        )
    has_grown = step and stepper.follows and not stepper.is_short_of(step)
    present = replace(stepper, values=stepper.since_step) if has_grown else stepper
    if (asking := present.run(None).trigger) and asking.grows:
        at_work = max(counts.serving + counts.leaving, counts.working)
        sizing = replace(sizing, demand=max(sizing.demand, asking.propose(at_work)))
    if step and step.open and step.grows:
        sizing = replace(sizing, demand=max(sizing.demand, step.goal))
    if state.restore_until and grows and stepper.follows:
        state = state.but(restore_size=sizing.scale_out_to)
    if measured.doubted:
        sizing = replace(sizing, doubted=True, is_blind=True)
    return (
        replace(sizing, reasons=(*reasons, *sizing.reasons)),
        state.but(rules=measured.memory.but(step=step)),
    )


def _lower_restore_size(state: PoolState, size: int) -> PoolState:
    """What a rule has removed is not made up for. What it has yet to remove may still stay."""
    step = state.rules.step
    if state.restore_size is None or step is None or step.grows or not step.open:
        return state
    return state.but(restore_size=min(state.restore_size, max(size, step.goal)))


def _least(
    stepper: Stepper, step: RuleStep | None, sizing: Sizing, wanted: int, has_signals: bool
) -> tuple[int, list[Reason]]:
    """How far the rules let signals, or the end of making up for a loss, shrink the pool."""
    book, now, last = stepper.book, stepper.now, stepper.last(step)
    asking = stepper.run(None).trigger
    cooling = last is not None and now < last.at + last.cooldown
    if (asking and asking.grows) or (has_signals and (book.shrinks or cooling)):
        return wanted, []
    asked = min(sizing.surplus_above, sizing.scale_in_to)
    if asked >= wanted:
        return wanted, []
    # After a removal, the windows still hold values from the larger pool.
    measured_on = max(stepper.count, stepper.measured_on().most)
    least = min(wanted, book.first_safe(stepper.values, measured_on, asked))
    why = describe_flapping(book, stepper.values, measured_on, least)
    return least, [why] if why and sizing.surplus_above < least else []


def _reasons(
    stepper: Stepper, step: RuleStep | None, verdict: Verdict, policy: Policy
) -> list[Reason]:
    book, values, count = stepper.book, stepper.since_step, stepper.count
    reasons = []
    if step and step.open:
        text = f"from {step.start} to {step.goal} by the rule: {step.rule}"
        reasons.append(Reason(code="rule_step", text=text))
    if why := describe_verdict(verdict, book, values, count, stepper.last(step)):
        reasons.append(why)
    if verdict.outcome is Outcome.AT_LIMIT and verdict.trigger:
        limits = policy.instances
        if verdict.trigger.grows and verdict.trigger.propose(count) > count == limits.max:
            text = f"a rule asks for more, but instances.max is {limits.max}"
            reasons.append(Reason(code="at_maximum", text=text, alert=True))
        elif not verdict.trigger.grows and count == limits.min:
            reasons.append(Reason(code="minimum", text=f"instances.min is {limits.min}"))
    measures = zip(book.triggers, values, strict=True)
    return reasons + [describe_value(each, v, count) for each, v in measures if v is not None]

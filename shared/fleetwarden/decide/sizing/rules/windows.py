"""From readings to the one value that each rule compares."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from fleetwarden.decide.sizing.rules.evaluate import Trigger
from fleetwarden.decide.sizing.signals import WHOLE, answer, missing
from fleetwarden.model.policy import Policy
from fleetwarden.model.reading import SETTLING, Point, Reading
from fleetwarden.model.reason import Reason
from fleetwarden.model.rule import Rule
from fleetwarden.model.signal import SUMS
from fleetwarden.model.sizing_state import Depths, RuleMemory
from fleetwarden.model.state import PoolState
from fleetwarden.model.units import MINUTE, floor_time, show_duration

RECENT = 15 * MINUTE
"""The part of a reading that shows whether it can be trusted."""


@dataclass(frozen=True)
class Measured:
    values: list[float | None]
    """For each trigger. None if its metric cannot be read."""
    since_step: list[float | None]
    """The same, without an older window that would ask again for the growth just made."""
    newest: list[float | None]
    """The same, from the last point of a window alone."""
    doubted: bool
    reasons: list[Reason]
    memory: RuleMemory


def measure(
    policy: Policy,
    triggers: Sequence[Trigger],
    readings: Mapping[str, Reading],
    state: PoolState,
    count: int,
    now: datetime,
) -> Measured:
    memory = state.rules
    depths = _depths(policy, readings, memory, now)
    # A rule's metric earns trust just as a signal's does.
    as_signals = policy.but(signals=(*policy.signals, *(rule.signal for rule in policy.rules)))
    known = state.but(doubt_since=memory.doubt_since)
    values: list[float | None] = []
    since_step: list[float | None] = []
    newest: list[float | None] = []
    reasons, coverage, doubted = [], {}, False
    for trigger in triggers:
        rule, source = trigger.rule, trigger.rule.source
        reading, seen = readings[source], memory.coverage.get(source)
        since = now - RECENT - 2 * reading.grain
        recent = replace(reading, points=tuple(p for p in reading.points if p.start >= since))
        known = known.but(coverage={rule.signal.key: seen} if seen else {})
        trust = answer(rule.signal, recent, as_signals, known, now)
        if trust.coverage:
            coverage[source] = trust.coverage
        if trust.reason.code != "signal":
            reasons.append(trust.reason)
        doubted |= trust.doubted
        if missing(recent, now) or trust.reason.code == "signal_idle":
            values.append(None)
            since_step.append(None)
            newest.append(None)
            continue
        windows = _windows(rule, _as_reading(depths[source]) if rule.queue else reading, now)
        values.append(_value(trigger, windows, count))
        step = memory.step
        stale = trigger.grows and step and step.grows and windows[-1].points[0].start < step.tried
        since_step.append(_value(trigger, windows[:1], count) if stale else values[-1])
        ends = [replace(each, points=each.points[-1:]) for each in windows]
        newest.append(_value(trigger, ends, count))
        if not trust.doubted and (thin := _thinness(rule, windows[-1])):
            reasons.append(thin)
    doubt_since = (memory.doubt_since or now) if doubted else None
    memory = memory.but(depths=depths, coverage=coverage, doubt_since=doubt_since)
    doubted |= any(reason.code == "window_filling" for reason in reasons)
    return Measured(values, since_step, newest, doubted, list(dict.fromkeys(reasons)), memory)


def _depths(
    policy: Policy, readings: Mapping[str, Reading], memory: RuleMemory, now: datetime
) -> dict[str, Depths]:
    """Also for the schedules' rules, whose windows must be full when they start."""
    depths, minute = {}, floor_time(now)
    for source, rule in policy.rule_sources.items():
        if rule.queue:
            earlier = memory.depths.get(source)
            known = {p.start: int(p.value) for p in _as_reading(earlier).points} if earlier else {}
            for point in readings[source].points:
                known[minute] = int(point.value)
            ages = reversed(range(rule.window // MINUTE))
            values = tuple(known.get(minute - age * MINUTE) for age in ages)
            depths[source] = Depths(until=minute, values=values)
    return depths


def _as_reading(depths: Depths) -> Reading:
    aged = enumerate(depths.values, 1 - len(depths.values))
    return Reading(
        tuple(Point(depths.until + n * MINUTE, depth) for n, depth in aged if depth is not None)
    )


def _windows(rule: Rule, reading: Reading, now: datetime) -> list[Reading]:
    """The newest window, then the newest that Azure will not revise."""
    final = now - reading.grain - SETTLING if reading.grain else now
    starts = [point.start for point in reading.points]
    ends = [starts[-1], *[start for start in starts if start <= final][-1:]]
    return [
        replace(
            reading, points=tuple(p for p in reading.points if end - rule.window < p.start <= end)
        )
        for end in ends
    ]


def _value(trigger: Trigger, windows: list[Reading], count: int) -> float:
    """Whichever window favours the larger pool: the newest points may yet be revised."""
    minutes = max(1, windows[0].grain // MINUTE)
    values = [trigger.measure([p.value for p in each.points], minutes) or 0.0 for each in windows]
    return max(values, key=lambda value: (trigger.fires(value, count) == trigger.grows, value))


def _thinness(rule: Rule, window: Reading) -> Reason | None:
    grain = window.grain or MINUTE
    eventless = rule.metric and rule.statistic in SUMS  # Such a grain has no point.
    if eventless or len(window.points) >= WHOLE * (rule.window // grain):
        return None
    text = (
        f"no scale-in while {rule.signal.label} has data for only "
        f"{show_duration(len(window.points) * grain)} of its {show_duration(rule.window)} window"
    )
    return Reason(code="window_filling", text=text)

"""Turns a signal into demand, measured in instances at their target.

An average is from minutes ago, so it is multiplied by the instances there were then. While a pool
changes, that number is known only within bounds. Growth takes the low bound and scale-in the high
one, so a pool never chases its own changes.
"""

import math
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from fleetwarden.decide.pool import scheduled_events
from fleetwarden.decide.pool.status import PoolStatus
from fleetwarden.decide.sizing import tracking
from fleetwarden.model.policy import Policy
from fleetwarden.model.reading import SETTLING, Point, Reading, Sample, Samples
from fleetwarden.model.reason import Reason
from fleetwarden.model.signal import Signal
from fleetwarden.model.sizing_state import Coverage, InstanceCount
from fleetwarden.model.snapshot import Phase, Snapshot
from fleetwarden.model.state import PoolState
from fleetwarden.model.units import DAY, HOUR, MINUTE, floor_time, show_duration

STALE_AFTER = 4 * MINUTE
"""Beyond one grain, since the newest point ended."""
RECENT_POINTS = 5
IDLE = 0.1
"""Below this much of one instance's work, a pool that a total can wake may go to zero."""
DOUBT_ALERT_AFTER = 15 * MINUTE
MAX_LOAD = 1e6
WHOLE = 0.7
"""A point with under this share of the expected samples is partial."""
COVERAGE_KEPT = DAY
"""After this long, fewer samples are taken for the new normal."""
JUST_ARRIVED = 10 * MINUTE
COUNTS_KEPT = 4 * HOUR
MAX_COUNTS = 300
LONGEST_GAP = 15 * MINUTE
"""After a longer gap between passes, the pool has not been watched."""


@dataclass(frozen=True)
class Answer:
    """What one signal asks for."""

    reason: Reason
    need: float = 0
    """Grow to this."""
    demand: float = 0
    """The same, even from points that are too old to grow on."""
    low: float = 0
    high: float = 0
    """The bounds of present demand."""
    doubted: bool = False
    pegged: bool = False
    loads: dict[datetime, float] = field(default_factory=dict)
    coverage: Coverage | None = None
    samples: Samples = field(default_factory=dict)


def answer(
    signal: Signal, reading: Reading, policy: Policy, state: PoolState, now: datetime
) -> Answer:
    total, known = signal.is_total(policy.resource), state.coverage.get(signal.key)
    if not total and state.instance_counts[-1].least == 0:
        text = f"{signal.label} has no serving instance to measure"
        doubted = state.instance_counts[-1].most > 0  # Some may be at work, unmeasured.
        text += ", so there is no scale-in" if doubted else ""
        stranded = not (doubted or _can_wake(policy))
        text += ", and only instances.min or a request can bring one" if stranded else ""
        return Answer(
            Reason(code="signal_idle", text=text, alert=stranded and not policy.instances.min),
            doubted=doubted,
            coverage=known,
        )
    if absence := missing(reading, now):
        return Answer(_doubt(signal, absence, reading, state, now), doubted=True, coverage=known)

    one = InstanceCount(since=now, least=1, most=1)
    counts = {
        point: one
        if total
        else count_between(state.instance_counts, point.start, point.start + reading.grain)
        for point in reading.points
    }
    points, coverage = whole_points(counts, known, now)
    if not total:
        watched = {p: each for p, each in counts.items() if p.start >= (state.watched_since or now)}
        counts = {
            point: behind(point, count, coverage, trust_health=not state.breaker)
            for point, count in counts.items()
        }
        # From before we watched, the count is a guess, which must not set the standard for a day.
        if len(watched) < len(counts):
            _, coverage = whole_points(watched, known, now)
    problem = reading.problem
    if not points or _age(points[-1], reading, now) > STALE_AFTER + reading.grain:
        points, problem = list(reading.points), "is partial: much of it has stopped reporting"
    delay = reading.grain + SETTLING if reading.grain else timedelta()
    settled = sum(point.start + delay <= now for point in points)
    problem = problem or (None if settled else "has only points that may yet be revised")
    recent = points[max(0, settled - 1) :]

    pressures = {point.value: _pressure(signal, point.value, policy) for point in points}
    can_wake = _can_wake(policy)

    def load(point: Point, instances: int) -> float:
        return min(MAX_LOAD, pressures[point.value] * instances)

    def kept(point: Point, instances: int) -> float:
        return load(point, instances) if total else _keep_one(load(point, instances), can_wake)

    # A point from before our last removal has been weighed already, against a larger pool.
    # Not so one of the working instances alone, or deleting the dead would hold up growth.
    fresh = [p for p in recent if total or p.instances or p.start >= (state.shrunk or p.start)]
    busiest = max(fresh or recent, key=lambda point: load(point, counts[point].least))
    count = counts[busiest].least
    at_least = "at least " * (not total and count < counts[busiest].most)
    across = "" if total else f" on {at_least}{count} instances"
    unit, needs = "%" * bool(signal.ceiling(policy.resource)), load(busiest, count)
    text = (
        f"{signal.label} is {round(busiest.value, 2):,.12g}{unit}{across}, which needs "
        f"{at_least}{tracking.instances(needs):,} at the target of {signal.target:,.12g}{unit} each"
    )
    # A metric at its ceiling gives only the least that is needed, so none can be spared.
    pegged = any(is_pegged(signal, point.value, policy) for point in recent)
    present = state.instance_counts[-1].most if pegged else 0
    return Answer(
        _doubt(signal, problem, reading, state, now)
        if problem
        else Reason(code="signal", text=text),
        need=kept(busiest, count) if fresh else 0,
        demand=kept(busiest, count),
        low=max(present, *(kept(point, counts[point].least) for point in recent)),
        high=max(present, *(kept(point, counts[point].most) for point in recent)),
        doubted=bool(problem),
        pegged=pegged,
        loads={
            floor_time(point.start + delay): kept(point, counts[point].least) for point in points
        },
        coverage=coverage,
        # A forecast wants the likeliest count rather than a bound, and only samples can tell it.
        samples={
            floor_time(point.start) + minute * MINUTE: Sample(
                point.value, counts[point].most if point.samples else counts[point].least
            )
            for point in (points if policy.shortfall else ())
            for minute in range(reading.grain // MINUTE or 1)
        },
    )


def without_impossible(policy: Policy, snapshot: Snapshot) -> Snapshot:
    """Some sources give -1 for "unknown". Load is never negative, so that is no reading."""

    def checked(reading: Reading) -> Reading:
        if all(point.value >= 0 for point in reading.points):
            return reading
        lowest = min(point.value for point in reading.points[-RECENT_POINTS:])
        problem = f"is impossible: it reads {lowest:,.12g}" if lowest < 0 else reading.problem
        points = tuple(point for point in reading.points if point.value >= 0)
        return replace(reading, points=points, problem=problem)

    signed = {rule.source for rule in policy.every_rule if rule.comparison[1] < 0}
    return replace(
        snapshot,
        readings=tuple(map(checked, snapshot.readings)),
        rule_readings={
            source: each if source in signed else checked(each)
            for source, each in snapshot.rule_readings.items()
        },
    )


def work_of(signal: Signal, value: float, instances: int, policy: Policy) -> float:
    """In instances at the target. Idling is no work, in a pool that may go to zero."""
    load = min(MAX_LOAD, max(0.0, signal.pressure(value)) * instances)
    idle = load < IDLE and not signal.is_total(policy.resource) and _can_wake(policy)
    return 0 if idle else load


def is_pegged(signal: Signal, value: float, policy: Policy) -> bool:
    """Whether a percentage has run out of room to show more load."""
    ceiling = signal.ceiling(policy.resource)
    return ceiling is not None and tracking.is_pegged(signal.pressure(value), ceiling)


def _pressure(signal: Signal, value: float, policy: Policy) -> float:
    least = tracking.PEGGED_GROWTH if is_pegged(signal, value, policy) else 0.0
    return max(least, signal.pressure(value))


def _doubt(
    signal: Signal, problem: str, reading: Reading, state: PoolState, now: datetime
) -> Reason:
    alert = reading.lasting or now - (state.doubt_since or now) >= DOUBT_ALERT_AFTER
    text = f"no scale-in while {signal.label} {problem}"
    return Reason(code="signal_doubt", text=text, alert=alert)


def _age(point: Point, reading: Reading, now: datetime) -> timedelta:
    return now - point.start - reading.grain


def missing(reading: Reading, now: datetime) -> str | None:
    if not reading.points:
        return reading.problem or "is missing: it has no recent data"
    age = _age(reading.points[-1], reading, now)
    stale = age > STALE_AFTER + reading.grain
    return f"is stale: its newest point is {show_duration(age)} old" if stale else None


def _can_wake(policy: Policy) -> bool:
    """An average cannot be measured at zero, so only a total could bring the pool back."""
    signals = (*policy.signals, *(rule.signal for rule in policy.rules))
    return any(signal.is_total(policy.resource) for signal in signals)


def _keep_one(load: float, can_wake: bool) -> float:
    if can_wake:
        return load if load >= IDLE else 0
    return max(load, 1)


def note_count(pool: PoolStatus) -> PoolState:
    """Remembers how many instances feed the pool's averages now, for when those come in."""
    state, ledger, now = pool.state, pool.ledger, pool.now
    # One that looks unhealthy may or may not be working. If most do, they probably are.
    started = [each for each in pool.instances if each.running or each.phase is Phase.SICK]
    started = [each for each in started if each.uid not in pool.workload.idle]
    stopping = scheduled_events.stopping(pool.active_events, now)
    unwell = sum(
        each.uid in stopping
        or bool((each.record.symptom or each.instance.reads_unhealthy) and not state.breaker)
        for each in started
    )
    least = len(started) - unwell + pool.unread
    # One that the list leaves out, or whose app never started, may be reporting all the same.
    failed = sum(not each.instance.never_started for each in pool.having(Phase.FAILED))
    off = ledger.counts[Phase.STOPPED] + failed
    unfilled = 0 if ledger.unexplained else ledger.never_created
    unlisted = max(ledger.pending, ledger.requested - ledger.listed - unfilled)
    most = ledger.allocated + unlisted - off
    history = [each for each in state.instance_counts if each.since <= now]
    if not history:  # With no record, the newest instances may not be in the metrics yet.
        created = (each.instance.created for each in pool.having(Phase.SERVING))
        new = sum(now - time < JUST_ARRIVED for time in created if time)
        history = [
            InstanceCount(since=now - HOUR, least=least - new or least, most=most, unwell=unwell)
        ]
    last = history[-1]
    if (last.least, last.most, last.unwell) != (least, most, unwell):
        if state.observed and last.since <= state.observed < now - 1.5 * MINUTE:
            # Passes were missed, and the change may have come at any time since the last.
            unseen = {"least": min(last.least, least), "most": max(last.most, most)}
            history.append(InstanceCount(since=state.observed + MINUTE, **unseen))
        history.append(InstanceCount(since=now, least=least, most=most, unwell=unwell))
    while len(history) > 1 and history[1].since < now - COUNTS_KEPT:
        del history[0]
    watched = state.observed and now - state.observed <= LONGEST_GAP
    since = (state.watched_since if watched else None) or now
    return state.but(instance_counts=tuple(history[-MAX_COUNTS:]), watched_since=since)


def count_between(
    history: tuple[InstanceCount, ...], start: datetime, end: datetime
) -> InstanceCount:
    earlier = [each for each in history if each.since <= start]
    # A change is seen up to a pass after it happens.
    during = [each for each in history if start < each.since < end + MINUTE]
    spanned = [earlier[-1] if earlier else history[0], *during]
    if not during:
        return spanned[0]
    least, most = min(each.least for each in spanned), max(each.most for each in spanned)
    started = min(each.least + each.unwell for each in spanned)
    return InstanceCount(since=start, least=least, most=most, unwell=started - least)


def whole_points(
    counts: dict[Point, InstanceCount], known: Coverage | None, now: datetime
) -> tuple[list[Point], Coverage | None]:
    """The points that most instances reported to, and the fullest coverage seen lately."""
    seen = [known] if known and now - known.at < COVERAGE_KEPT else []
    seen += [
        Coverage(
            at=point.start,
            samples=point.samples,
            instances=max(1, each.most),
            exact=each.least == each.most,
        )
        for point, each in counts.items()
        if point.samples
    ]

    def expected(instances: int) -> float:
        return max((each.samples * min(1, instances / each.instances) for each in seen), default=0)

    due = {count: expected(count) for count in {each.least for each in counts.values()}}
    whole = [
        point
        for point, each in counts.items()
        if point.samples is None or point.samples >= WHOLE * due[each.least]
    ]
    # While the count changes, more may report than we know of. That must not raise a sure standard.
    is_sure = known in seen and known and known.exact
    seen = [each for each in seen if each.exact or not is_sure]
    fullest = max(
        seen, key=lambda each: (each.samples / each.instances, each.exact, each.at), default=None
    )
    return whole, fullest


def behind(
    point: Point, counts: InstanceCount, coverage: Coverage | None, *, trust_health: bool
) -> InstanceCount:
    """How many instances an average is of. It covers all that reported, healthy or not."""
    started = counts.least + counts.unwell
    if point.instances is not None:
        least = min(started, point.instances)
        return counts.but(least=least, most=max(point.instances, counts.least * trust_health))
    if point.samples is None or coverage is None:
        return counts
    reporting = max(1, math.ceil(coverage.reporters(point.samples)))
    least = min(started if coverage.exact else counts.least, reporting)
    least = max(least, counts.least * trust_health)
    # Spares that no list showed may have swollen a coverage that is not exact.
    most = max(counts.least, min(counts.most, reporting)) if coverage.exact else counts.most
    return (
        counts
        if (least, most) == (counts.least, counts.most)
        else counts.but(least=least, most=most)
    )

"""How many instances stood behind a point, and whether they all reported."""

import math
from datetime import datetime

from fleetwarden.decide.census import Census
from fleetwarden.model.reading import Point
from fleetwarden.model.sizing_state import Coverage, Headcount
from fleetwarden.model.snapshot import Phase
from fleetwarden.model.state import PoolState
from fleetwarden.model.units import DAY, HOUR, MINUTE

WHOLE = 0.7
"""A point with under this share of the expected samples is partial."""
COVERAGE_KEPT = DAY
"""After this long, fewer samples are taken for the new normal."""
JUST_ARRIVED = 10 * MINUTE
HEADCOUNTS_KEPT = 4 * HOUR
MAX_HEADCOUNTS = 300


Heads = dict[Point, Headcount]


def count_heads(state: PoolState, census: Census, excused: set[str], now: datetime) -> PoolState:
    # One that looks unhealthy may or may not be working. If most do, they probably are.
    least = sum(
        instance.phase in (Phase.SERVING, Phase.LEAVING, Phase.SICK)
        and bool(state.breaker or not state.case(instance.uid).symptom)
        and instance.uid not in excused
        for instance in census.instances
    )
    # One that the list leaves out may be reporting all the same.
    off = census.counts[Phase.STOPPED] + census.counts[Phase.FAILED]
    most = census.allocated + census.arriving - off
    history = [headcount for headcount in state.headcounts if headcount.since <= now]
    if not history:  # With no record, the newest instances may not be in the metrics yet.
        new = sum(now - i.created < JUST_ARRIVED for i in census.having(Phase.SERVING) if i.created)
        history = [Headcount(since=now - HOUR, least=least - new or least, most=most)]
    last = history[-1]
    if (last.least, last.most) != (least, most):
        if state.observed and last.since <= state.observed < now - 1.5 * MINUTE:
            # Passes were missed, and the change may have come at any time since the last.
            unseen = {"least": min(last.least, least), "most": max(last.most, most)}
            history.append(Headcount(since=state.observed + MINUTE, **unseen))
        history.append(Headcount(since=now, least=least, most=most))
    while len(history) > 1 and history[1].since < now - HEADCOUNTS_KEPT:
        del history[0]
    return state.but(headcounts=tuple(history[-MAX_HEADCOUNTS:]))


def heads_between(history: tuple[Headcount, ...], start: datetime, end: datetime) -> Headcount:
    earlier = [headcount for headcount in history if headcount.since <= start]
    # A change is seen up to a pass after it happens.
    during = [headcount for headcount in history if start < headcount.since < end + MINUTE]
    spanned = [earlier[-1] if earlier else history[0], *during]
    if not during:
        return spanned[0]
    least, most = min(each.least for each in spanned), max(each.most for each in spanned)
    return Headcount(since=start, least=least, most=most)


def whole_points(
    heads: Heads, known: Coverage | None, now: datetime
) -> tuple[list[Point], Coverage | None]:
    """The points that most instances reported to, and the fullest coverage seen lately."""
    seen = [known] if known and now - known.at < COVERAGE_KEPT else []
    seen += [
        Coverage(at=point.start, samples=point.samples, instances=max(1, headcount.most))
        for point, headcount in heads.items()
        if point.samples
    ]

    def expected(instances: int) -> float:
        return max((each.samples * min(1, instances / each.instances) for each in seen), default=0)

    due = {count: expected(count) for count in {each.least for each in heads.values()}}
    whole = [
        point
        for point, headcount in heads.items()
        if point.samples is None or point.samples >= WHOLE * due[headcount.least]
    ]
    fullest = max(seen, key=lambda each: (each.samples / each.instances, each.at), default=None)
    return whole, fullest


def by_samples(
    point: Point, heads: Headcount, coverage: Coverage, *, trust_health: bool
) -> Headcount:
    """The samples tell how many of the doubtful instances were really at work."""
    if point.samples is None:
        return heads
    reporting = max(1, math.ceil(point.samples * coverage.instances / coverage.samples))
    least = heads.least if trust_health else min(heads.least, reporting)
    most = max(heads.least, min(heads.most, reporting))
    return (
        heads if (least, most) == (heads.least, heads.most) else heads.but(least=least, most=most)
    )

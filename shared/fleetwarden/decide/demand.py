"""Turns signals into demand, measured in instances at their target.

An average is from minutes ago, so it is multiplied by the instances there were then. That number
is known only within bounds: growth takes the low bound and scale-in the high one, so a pool
never chases its own changes.
"""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from fleetwarden.decide.census import Census
from fleetwarden.model.action import Reason
from fleetwarden.model.policy import Policy
from fleetwarden.model.signal import Point, Reading, Signal
from fleetwarden.model.snapshot import Phase
from fleetwarden.model.state import Headcount, PoolState
from fleetwarden.model.units import HOUR, MINUTE, floor_time, show_duration

SETTLING = 3 * MINUTE
"""Azure Monitor revises points for this long. Until then they can raise demand, never lower it."""
STALE_AFTER = 4 * MINUTE
"""Beyond one grain, since the newest whole point ended."""
WHOLE = 0.7
"""A point with under this share of the expected samples is partial."""
IDLE = 0.1
"""Below this much of one instance's work, a pool that something else can wake may go to zero."""
MAX_LOAD = 1e6
HEADCOUNTS_KEPT = 4 * HOUR
MAX_HEADCOUNTS = 300


@dataclass(frozen=True)
class Answer:
    """What one signal asks for."""

    reason: Reason
    need: float = 0
    """Grow to this."""
    keep: float = 0
    """Do not shrink below this."""
    doubted: bool = False
    loads: dict[datetime, float] = field(default_factory=dict)


def count_heads(state: PoolState, census: Census, now: datetime) -> PoolState:
    least = census.counts[Phase.SERVING]
    most = census.allocated - census.counts[Phase.STOPPED] - census.counts[Phase.FAILED]
    history = [headcount for headcount in state.headcounts if headcount.since <= now]
    if not history or (history[-1].least, history[-1].most) != (least, most):
        history.append(Headcount(since=now, least=least, most=most))
    while len(history) > 1 and history[1].since < now - HEADCOUNTS_KEPT:
        del history[0]
    return state.but(headcounts=tuple(history[-MAX_HEADCOUNTS:]))


def answer(
    signal: Signal, reading: Reading, policy: Policy, state: PoolState, now: datetime
) -> Answer:
    total = signal.is_total(policy.resource)
    if not total and state.headcounts[-1].least == 0:
        text = f"{signal.label} has no serving instance to measure"
        return Answer(Reason(code="signal_idle", text=text))

    heads = {
        point: (1, 1) if total else _heads(state, point.start, point.start + reading.grain)
        for point in reading.points
    }
    points = _whole(heads)
    if problem := _unusable(reading, points, now):
        return Answer(_doubt(signal, problem), doubted=True)

    delay = reading.grain + SETTLING if reading.grain else reading.grain
    settled = [point for point in points if point.start + delay <= now]
    recent = points[max(0, len(settled) - 1) :]
    # A point from before our last removal has been weighed already, against a larger pool.
    fresh = [p for p in recent if total or not state.shrunk or p.start >= state.shrunk]

    def load(point: Point, instances: int) -> float:
        return min(MAX_LOAD, max(0.0, signal.pressure(point.value)) * instances)

    busiest = max(fresh or recent, key=lambda point: load(point, heads[point][0]))
    asks = load(busiest, heads[busiest][0])
    keep = max(load(point, heads[point][1]) for point in recent)
    loads = {floor_time(point.start + delay): load(point, heads[point][1]) for point in points}
    if not total:
        keep, loads = _keep_one(keep, loads, policy)

    across = "" if total else f" on {heads[busiest][0]} instances"
    text = (
        f"{signal.label} is {round(busiest.value, 2):,.12g}{across}: "
        f"work for {asks:,.2f} at {signal.target:,.12g} each"
    )
    problem = reading.problem or (None if settled else "has only points that may be revised")
    reason = _doubt(signal, problem) if problem else Reason(code="signal", text=text)
    return Answer(reason, asks if fresh else 0, keep, bool(problem), loads)


def _doubt(signal: Signal, problem: str) -> Reason:
    return Reason(code="signal_doubt", text=f"no scale-in while {signal.label} {problem}")


def _unusable(reading: Reading, whole: list[Point], now: datetime) -> str | None:
    def age(point: Point) -> timedelta:
        return now - point.start - reading.grain

    allowed = STALE_AFTER + reading.grain
    if not reading.points:
        return reading.problem or "is missing: it has no recent data"
    if age(reading.points[-1]) > allowed:
        return f"is stale: its newest point is {show_duration(age(reading.points[-1]))} old"
    if not whole or age(whole[-1]) > allowed:
        return "is partial: much of what fed it has stopped reporting"
    return None


def _heads(state: PoolState, start: datetime, end: datetime) -> tuple[int, int]:
    earlier = [headcount for headcount in state.headcounts if headcount.since <= start]
    # A change is seen up to a pass after it happens.
    during = [headcount for headcount in state.headcounts if start < headcount.since < end + MINUTE]
    spanned = [earlier[-1] if earlier else state.headcounts[0], *during]
    return min(count.least for count in spanned), max(count.most for count in spanned)


def _whole(heads: dict[Point, tuple[int, int]]) -> list[Point]:
    def expected(least: int) -> float:
        return max(
            (other.samples or 0) * min(1, least / max(1, most))
            for other, (_, most) in heads.items()
        )

    return [
        point
        for point, (least, _) in heads.items()
        if point.samples is None or point.samples >= max(1, WHOLE * expected(least))
    ]


def _keep_one(
    keep: float, loads: dict[datetime, float], policy: Policy
) -> tuple[float, dict[datetime, float]]:
    """An average cannot be measured at zero, so only a total could bring the pool back."""
    if not any(signal.is_total(policy.resource) for signal in policy.signals):
        return max(keep, 1), loads
    return keep * (keep >= IDLE), {minute: load * (load >= IDLE) for minute, load in loads.items()}

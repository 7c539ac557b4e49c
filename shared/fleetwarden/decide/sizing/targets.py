"""From signals, limits and requests to the sizes to scale out and in to, and when."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import NamedTuple

from fleetwarden.decide.pool.request_text import describe_size
from fleetwarden.decide.sizing.forecast.feed import Advice, consult
from fleetwarden.decide.sizing.signals import LONGEST_GAP, Answer, answer
from fleetwarden.decide.sizing.tracking import NOISE_WINDOW, instances, with_noise
from fleetwarden.model.policy import Policy
from fleetwarden.model.reason import Reason
from fleetwarden.model.snapshot import Snapshot
from fleetwarden.model.state import PoolState
from fleetwarden.model.units import floor_time, show_duration, show_time


class Counts(NamedTuple):
    """What rules and the wait for scale-in go by. They need not be those of one real pool."""

    size: int
    serving: int
    mismatch: bool = False
    after_outage: bool = False
    """The metrics may yet be those of a mass failure, in which little work was done."""
    leaving: int = 0
    """Those that serve on while they are replaced."""
    working: int = 0
    """Those that carry load, even if they read unhealthy."""


class ServiceNeeds(NamedTuple):
    """What a member's planners must know of the rest of its service."""

    size: int
    """In weights."""
    is_served: bool
    is_blocked: bool
    """It is short, and cannot grow until an instance makes way."""


@dataclass(frozen=True)
class Sizing:
    scale_out_to: int
    """Grow to this at once."""
    surplus_above: int
    """The pool is too large above this."""
    scale_in_to: int
    """The smallest size that the recent peak and its noise allow."""
    after: timedelta
    """How long the pool must have been too large."""
    at_most: int | None
    """A ceiling that waits for no delay."""
    doubted: bool
    reasons: tuple[Reason, ...]
    bounds: tuple[int, int]
    """The limits, narrowed by a request."""
    demand: int = 0
    """What the present load needs, whatever the limits."""
    held: int = 0
    """Rules keep this many, whatever the signals allow."""
    advice: Advice | None = None
    answers: Sequence[Answer] = ()
    """One for each of the policy's signals."""
    service: ServiceNeeds | None = None
    kept_for: str = ""
    """Why `scale_in_to` is above the present need."""
    is_blind: bool = False
    """A signal or a rule's metric cannot be read, which is one cause of doubt."""

    @property
    def is_saturated(self) -> bool:
        return any(each.pegged for each in self.answers)

    @property
    def may_need_more(self) -> bool:
        """Than the signals show."""
        return self.doubted or self.is_saturated

    def wanted(self, size: int) -> int:
        return max(self.scale_out_to, min(size, max(self.surplus_above, self.held)))


def from_signals(
    policy: Policy, snapshot: Snapshot, state: PoolState, now: datetime
) -> tuple[Sizing, PoolState]:
    answers = [
        answer(signal, reading, policy, state, now)
        for signal, reading in zip(policy.signals, snapshot.readings, strict=True)
    ]
    loads = dict(state.loads)
    for minute, load in (item for each in answers for item in each.loads.items()):
        loads[minute] = max(loads.get(minute, 0), round(load, 6))
    oldest = floor_time(now - max(policy.scale_in.after, NOISE_WINDOW))
    loads = {minute: load for minute, load in sorted(loads.items()) if minute >= oldest}

    limits, asked = policy.instances, state.overrides
    floor = limits.clamp(asked.floor)
    at_most = None if asked.ceiling is None else limits.clamp(asked.ceiling)
    ceiling = limits.max if at_most is None else at_most

    def bounded(load: float) -> int:
        return max(floor, min(ceiling, instances(load)))

    doubted = any(each.doubted for each in answers)
    need = demand = max((each.need for each in answers), default=0)
    keep = ceiling if doubted or not answers else max(each.low for each in answers)
    measured = max((each.demand for each in answers), default=0)
    advice, foreseen, forecast = consult(policy, answers, snapshot.past, state, now)
    safe: float
    if advice:
        least = min(1, instances(keep))
        need = safe = max(least, advice.size)
        keep, after, kept_for = max(least, advice.enough), advice.wait, "the forecast asks for them"
    else:
        (safe, kept_for), after = _safe(keep, answers, loads, policy, now), policy.scale_in.after

    reasons = [*foreseen, *(each.reason for each in answers)]
    for name, size in asked.sizes.items():
        text = f"a request asks for {describe_size(size, limits, name)}"
        reasons.append(Reason(code="request", text=text))
    if not (answers or asked.sizes or policy.rules):
        text = f"no signals: the size is only kept from {limits.min} to {limits.max}"
        reasons.append(Reason(code="bounds_only", text=text))
    elif instances(demand) > limits.max and at_most is None:
        text = f"demand needs {instances(demand)}, but instances.max is {limits.max}"
        reasons.append(Reason(code="at_maximum", text=text, alert=True))
    elif need < limits.min == bounded(need) and (doubted or keep < limits.min):
        reasons.append(Reason(code="minimum", text=f"instances.min is {limits.min}"))
    sizing = Sizing(
        scale_out_to=bounded(need),
        surplus_above=bounded(keep),
        scale_in_to=bounded(safe),
        after=after,
        at_most=ceiling if policy.schedules or policy.rules else at_most,
        doubted=doubted,
        reasons=tuple(reasons),
        bounds=(floor, ceiling),
        demand=instances(min(measured, advice.size) if advice else measured),
        advice=advice,
        answers=answers,
        kept_for=kept_for,
        is_blind=doubted,
    )
    if state.restore_until and state.restore_size is not None:
        # Good signals may show that less will do. With none, the extra goes again afterwards.
        restore = max(sizing.scale_out_to, min(bounded(state.restore_size), sizing.scale_in_to))
        if answers:
            sizing = replace(
                sizing, scale_out_to=restore, surplus_above=max(restore, sizing.surplus_above)
            )
        else:
            sizing = replace(
                sizing, scale_out_to=restore, surplus_above=restore, scale_in_to=restore
            )
        state = state.but(restore_size=restore)
    coverage = {
        signal.key: each.coverage
        for signal, each in zip(policy.signals, answers, strict=True)
        if each.coverage
    }
    doubt_since = (state.doubt_since or now) if doubted else None
    return sizing, state.but(
        loads=loads, coverage=coverage, doubt_since=doubt_since, forecast=forecast
    )


def _safe(
    keep: float,
    answers: Sequence[Answer],
    loads: dict[datetime, float],
    policy: Policy,
    now: datetime,
) -> tuple[float, str]:
    """Also says what sets it."""
    after, high = policy.scale_in.after, max([keep, *(each.high for each in answers)])
    since = floor_time(now - after)
    peak = max((load for minute, load in loads.items() if minute >= since), default=0)
    settled = (load for minute, load in loads.items() if now - NOISE_WINDOW <= minute <= now)
    safe, causes = with_noise(max(high, peak), settled), []
    if instances(high) > instances(max(keep, peak)):
        causes.append(f"the metric may be of more instances, and so mean {instances(high)}")
    elif instances(peak) > instances(keep):
        causes.append(f"demand needed {instances(peak)} within the last {show_duration(after)}")
    if spare := instances(safe) - instances(max(high, peak)):
        causes.append(f"demand's changes from minute to minute call for {spare} spare")
    return safe, ", and ".join(causes)


def note_surplus(state: PoolState, counts: Counts, sizing: Sizing, now: datetime) -> PoolState:
    """Notes since when the pool has been too large."""
    watched = state.observed is not None and now - state.observed <= LONGEST_GAP
    surplus = counts.serving > sizing.surplus_above and not (sizing.doubted or counts.mismatch)
    since = (state.surplus_since if watched else None) or now
    return state.but(surplus_since=since if surplus else None, observed=now)


def scale_in_target(
    policy: Policy, state: PoolState, sizing: Sizing, size: int, serving: int, now: datetime
) -> int | Reason | None:
    """The size to scale in to now, or why that waits. None if there is nothing to add."""
    since, after, enough = state.surplus_since, sizing.after, sizing.surplus_above
    if sizing.held >= max(serving, size):
        return None  # The rules give their own reasons.
    if since is None:
        text = f"{enough} would do; scale-in waits for those not yet serving"
        return Reason(code="busy", text=text) if size > enough and not sizing.doubted else None
    if now - since < after:
        if sizing.at_most is not None and sizing.at_most < serving:
            return sizing.at_most
        text = f"{enough} would do; scale-in waits until {show_time(since + after)}"
        source = "scale_in.after is" if after == policy.scale_in.after else "the forecast waits"
        return Reason(code="scale_in_delay", text=f"{text} ({source} {show_duration(after)})")
    if sizing.scale_in_to < serving:
        return sizing.scale_in_to
    text = f"{enough} would do now, but {serving} are kept: {sizing.kept_for}"
    return Reason(code="recent_peak", text=text)

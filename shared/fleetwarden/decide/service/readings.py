"""A service's metrics, as Azure would give them with each VM `weight` times in one scale set."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from statistics import fmean
from typing import NamedTuple

from fleetwarden.decide.pool.status import PoolStatus
from fleetwarden.decide.sizing.signals import count_between
from fleetwarden.model.policy import Policy
from fleetwarden.model.reading import Point, Reading
from fleetwarden.model.signal import SUMS, Signal
from fleetwarden.model.snapshot import Snapshot


class _Part(NamedTuple):
    """One member's point. `samples` and `instances` are multiplied by its weight."""

    value: float
    samples: float | None
    instances: int
    exact: bool
    """It is of the working instances alone."""


def combine(
    policy: Policy, members: Sequence[PoolStatus], not_at_work: Collection[str], *, all_read: bool
) -> tuple[tuple[Reading, ...], dict[str, Reading]]:
    """For its signals, and for its rules."""

    def of(signal: Signal, reading_in: Callable[[Snapshot], Reading]) -> Reading:
        read = [(each, reading_in(each.snapshot)) for each in members]
        return _combine(signal, read, not_at_work, all_read) if is_own(signal) else read[0][1]

    def is_own(signal: Signal) -> bool:
        return signal.is_of(policy.resource)

    def nth(place: int) -> Callable[[Snapshot], Reading]:
        return lambda snapshot: snapshot.readings[place]

    def named(source: str) -> Callable[[Snapshot], Reading]:
        return lambda snapshot: snapshot.rule_readings[source]

    signals = tuple(of(signal, nth(place)) for place, signal in enumerate(policy.signals))
    rules = {key: of(rule.signal, named(key)) for key, rule in policy.rule_sources.items()}
    return signals, rules


def _combine(
    signal: Signal,
    read: Sequence[tuple[PoolStatus, Reading]],
    not_at_work: Collection[str],
    all_read: bool,
) -> Reading:
    parts: dict[datetime, list[_Part]] = defaultdict(list)
    for member, reading in read:
        for start, part in _parts(member, reading, not_at_work):
            parts[start].append(part)
    # An empty scale set has no metrics, and may say so as a problem.
    troubled = [(m, each) for m, each in read if each.problem and (m.ledger.allocated or not parts)]
    aggregation = signal.azure_metric.aggregation if signal.azure_metric else ""
    points = (_join(aggregation, start, parts[start]) for start in sorted(parts))
    exact = all_read and not troubled
    return Reading(
        tuple(each if exact else replace(each, instances=None) for each in points),
        grain=max(each.grain for _, each in read),
        problem=next((f"of {m.policy.resource.name} {each.problem}" for m, each in troubled), None),
        lasting=any(each.lasting for _, each in troubled),
    )


def _parts(
    member: PoolStatus, reading: Reading, not_at_work: Collection[str]
) -> Iterator[tuple[datetime, _Part]]:
    """The member's own status has already narrowed each average, unless that left no instance."""
    series, weight = reading.by_instance or {}, member.weight
    split = {point.start for points in series.values() for point in points}
    at_work = {p.start for uid, points in series.items() if uid not in not_at_work for p in points}
    for point in reading.points:
        samples = point.samples and point.samples * weight
        if point.start in split - at_work:
            yield point.start, _Part(point.value, samples, 0, exact=True)
        elif point.instances is not None:
            yield point.start, _Part(point.value, samples, point.instances * weight, exact=True)
        else:
            end = point.start + reading.grain
            count = count_between(member.state.instance_counts, point.start, end).least
            yield point.start, _Part(point.value, samples, max(1, count) * weight, exact=False)


def _join(aggregation: str, start: datetime, parts: Sequence[_Part]) -> Point:
    values, exact = [each.value for each in parts], all(each.exact for each in parts)
    counted = all(each.samples for each in parts)
    samples = sum(each.samples or 0 for each in parts) if counted else None
    if aggregation in SUMS:
        return Point(start, sum(values), samples)
    if aggregation != "Average":
        return Point(start, max(values) if aggregation == "Maximum" else min(values), samples)
    instances = [each.instances for each in parts]
    if not any(instances):
        return Point(start, fmean(values), samples)
    # Samples say best how many VMs reported, until some of those are left out.
    by_samples = counted and not any(each.exact for each in parts)
    shares = [each.samples or 0 for each in parts] if by_samples else instances
    return Point(start, fmean(values, shares), samples, sum(instances) if exact else None)

"""Which instances carry the load, by their metrics and not by their health.

A pool's average cannot tell: 14 dead VMs that idle beside 6 at 100% read the same as 20 at 30%
under a false alarm. So while any instance is in doubt, the metrics are read for each.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from statistics import fmean, median
from typing import NamedTuple

from fleetwarden.model.policy import Policy
from fleetwarden.model.reading import SETTLING, Point, Reading
from fleetwarden.model.sizing_state import Coverage
from fleetwarden.model.snapshot import Health, Instance, Phase, Snapshot
from fleetwarden.model.state import PoolState
from fleetwarden.model.units import MINUTE

IDLE_SHARE = 0.4
"""An instance is idle with under this share of the CPU that its healthy peers use."""
LEAST_CPU = 5
"""In percent. Below this, work cannot be told from idling."""
IDLE_FOR = 2 * MINUTE
"""So that one late or partial point makes no instance idle."""
FRESH_FOR = 6 * MINUTE
SETTING_UP_FOR = 10 * MINUTE
"""The CPU of an instance this young may be that of its own set-up."""


class Workload(NamedTuple):
    """Of the instances that look unhealthy, by uid. Nothing can be told of those in neither set."""

    idle: frozenset[str] = frozenset()
    """Or silent, while others report."""
    working: frozenset[str] = frozenset()


def wants_each_instance(
    policy: Policy, snapshot: Snapshot, state: PoolState, now: datetime
) -> bool:
    """That costs a call, so booting instances get it only if they may be in an average."""
    if snapshot.can.steering:
        return False
    on = [each for each in snapshot.instances if not each.is_off]
    if _in_doubt(on, snapshot, state):
        return True
    started = sum(
        each.phase is Phase.SERVING
        and each.uid not in state.launching
        and not each.is_warming(policy.warm_up, now)
        for each in on
    )
    starting = started < sum(each.phase is not Phase.DELETING for each in on)
    return starting and any(count > started for count in _reporters(policy, snapshot, state, now))


def measure(policy: Policy, snapshot: Snapshot, state: PoolState, now: datetime) -> Workload:
    running = [each for each in snapshot.instances if each.phase is Phase.SERVING]
    if not (ill := _in_doubt(running, snapshot, state)):
        return Workload()
    if snapshot.can.steering:  # Its service gives no job to an agent that it cannot reach.
        working = ill & {each.uid for each in running if each.working}
        return Workload(frozenset(ill - working), frozenset(working))
    well = {each.uid for each in running} - ill
    if snapshot.cpu and snapshot.cpu.by_instance:
        since = now - max(SETTING_UP_FOR, policy.grace)
        young = {uid for uid, launched in state.launching.items() if launched > since}
        young |= {each.uid for each in running if each.is_warming(SETTING_UP_FOR, now)}
        return _by_cpu(snapshot.cpu.by_instance, ill, well - state.launching.keys(), young, now)
    counts = list(_reporters(policy, snapshot, state, now))
    return Workload(frozenset(ill)) if counts and max(counts) == len(well) > 0 else Workload()


def _in_doubt(instances: Sequence[Instance], snapshot: Snapshot, state: PoolState) -> set[str]:
    ill = {i.uid for i in instances if i.reads_unhealthy or state.record(i.uid).symptom}
    return ill | (unreported(snapshot) - state.launching.keys())


def unreported(snapshot: Snapshot) -> set[str]:
    """Running, with no word of their health though others give it: hung, or with no extension."""
    if not (snapshot.health_source and any(i.health is Health.HEALTHY for i in snapshot.instances)):
        return set()
    running = (each for each in snapshot.instances if each.phase is Phase.SERVING)
    return {each.uid for each in running if each.health is None and each.probe is None}


def _by_cpu(
    series: Mapping[str, Sequence[Point]],
    ill: set[str],
    well: set[str],
    young: set[str],
    now: datetime,
) -> Workload:
    newest = [_newest_with_load(series[uid]) for uid in well or ill if series.get(uid)]
    if not newest or now - (minute := sorted(newest)[len(newest) // 2]) > FRESH_FOR:
        return Workload()
    cpu = {
        uid: max(values)
        for uid in ill | well
        if (values := [p.value for p in series.get(uid, ()) if p.start > minute - IDLE_FOR])
    }
    busiest = max((cpu[uid] for uid in (ill - young) & cpu.keys()), default=0)
    peers = (well - young) & cpu.keys() or (well & cpu.keys() if busiest < LEAST_CPU else set())
    usual = median(cpu[uid] for uid in peers) if peers else busiest
    if usual < LEAST_CPU:
        return Workload(frozenset(ill - cpu.keys()))
    working = {uid for uid in ill if cpu.get(uid, 0) >= IDLE_SHARE * usual}
    return Workload(frozenset(ill - working), frozenset(working))


def _newest_with_load(points: Sequence[Point]) -> datetime:
    """Azure may give zero for a minute whose samples have yet to arrive."""
    unsettled = (each for each in points if points[-1].start - each.start <= SETTLING)
    return max((each.start for each in unsettled if each.value), default=points[-1].start)


def _reporters(
    policy: Policy, snapshot: Snapshot, state: PoolState, now: datetime
) -> Iterator[float]:
    """For each of the pool's averages, how many instances are in it. Infinite if unknown."""
    averages: list[tuple[Reading, Coverage | None]] = [
        (reading, state.coverage.get(signal.key))
        for signal, reading in zip(policy.signals, snapshot.readings, strict=True)
        if not signal.is_total(policy.resource)
    ]
    averages += [
        (snapshot.rule_readings[rule.source], state.rules.coverage.get(rule.source))
        for rule in policy.rules
        if not rule.signal.is_total(policy.resource)
    ]
    for reading, coverage in averages:
        samples = [
            p.samples for p in reading.points[-2:] if p.samples and now - p.start < FRESH_FOR
        ]
        yield round(coverage.reporters(max(samples))) if coverage and samples else float("inf")


def without(snapshot: Snapshot, starting: Collection[str], idle: Collection[str]) -> Snapshot:
    """With each average taken again. Those that are idle, or gone, stay in while they worked."""
    at_work = {each.uid for each in snapshot.instances if each.is_up} - {*starting, *idle}

    def again(reading: Reading) -> Reading:
        if not reading.by_instance:
            return reading
        values: dict[datetime, list[float]] = {}
        for uid, points in reading.by_instance.items():
            for point in points if uid in at_work else ():
                values.setdefault(point.start, []).append(point.value)
        usual = {start: fmean(each) for start, each in values.items()}
        for uid, points in reading.by_instance.items():
            for point in () if uid in at_work or uid in starting else points:
                if point.value > IDLE_SHARE * usual.get(point.start, math.inf):
                    values[point.start].append(point.value)
        return replace(
            reading,
            points=tuple(
                replace(point, value=fmean(left), instances=len(left))
                if (left := values.get(point.start))
                else point
                for point in reading.points
            ),
        )

    return replace(
        snapshot,
        readings=tuple(map(again, snapshot.readings)),
        rule_readings={source: again(each) for source, each in snapshot.rule_readings.items()},
    )

"""Job wait and VM-hours of an elastic pool, steered by fleetwarden and sized by DevOps alone.

Both run on the simulator, over the same synthetic working days. DevOps's sizing is a
reimplementation of its documentation.
"""

import argparse
import asyncio
import json
import logging
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from statistics import fmean, quantiles
from typing import Any

from benchmarks.rig import engine_on
from fleetwarden.model.units import DAY, HOUR, MINUTE
from fleetwarden.sim import Quirks, SimulatedAzure
from fleetwarden.sim.devops.workday import Workday

MOST, BUSY_AT_PEAK = 40, 10
MONDAY = datetime(2026, 3, 2, tzinfo=UTC)
SCORED_DAY = MONDAY + 2 * DAY
TTLS = (15, 30, 60, 120)

OFFICE = {"days": "Mon-Fri", "start": "08:00", "end": "18:00"}
POLICIES: dict[str, dict[str, Any]] = {
    "queue": {},
    "schedule": {"schedules": [OFFICE | {"instances": {"min": 18}, "targets": {"Jobs": 0.8}}]},
    "forecast": {"shortfall": "20%"},
}


@dataclass(frozen=True)
class Score:
    waits: Sequence[float]
    vm_hours: float
    writes: float

    @classmethod
    def pooled(cls, days: Sequence["Score"]) -> "Score":
        waits = [wait for day in days for wait in day.waits]
        return cls(waits, fmean(day.vm_hours for day in days), fmean(day.writes for day in days))

    @property
    def p95(self) -> float:
        return quantiles(self.waits, n=20)[-1]

    def __str__(self) -> str:
        return f"{self.vm_hours:9.0f}{fmean(self.waits):11.2f}{self.p95:10.2f}"


class Trial:
    """One seed's pool and jobs, from Monday. Only Wednesday is scored."""

    def __init__(self, step: float, seed: int, **settings: Any) -> None:
        self.azure = SimulatedAzure(MONDAY, Quirks(devops_step=step))
        self.pool = self.azure.devops.add_pool("contoso", 1, 0, max_capacity=MOST, **settings)
        self._jobs = Workday(self.pool, BUSY_AT_PEAK, seed).jobs
        self.pool.clock.after(SCORED_DAY - MONDAY, self._start_scoring)

    def score(self) -> Score:
        self.azure.advance_to(SCORED_DAY + DAY)
        jobs = [job for job in self._jobs if job.queued >= SCORED_DAY]
        assert not any(job.result == "abandoned" for job in jobs)
        waits = [((job.started or self.azure.now) - job.queued) / MINUTE for job in jobs]
        writes = sum(call.path.endswith("/elasticpools/1") for call in self.azure.writes)
        return Score(waits, self.pool.vm_time / HOUR, writes)

    def _start_scoring(self) -> None:
        self.pool.vm_time = timedelta()
        self.azure.writes.clear()


async def steer(trial: Trial, keys: dict[str, Any]) -> None:
    azure, limits = trial.azure, {"min": 0, "max": MOST}
    pool = {"resource": trial.pool.url, "mode": "active", "instances": limits, "disruption": "100%"}
    if "shortfall" not in keys:  # It has nothing to learn from the earlier days.
        azure.advance_to(SCORED_DAY - HOUR)
    fleet = json.dumps({"pools": {"ci": pool | keys}})
    with tempfile.TemporaryDirectory() as folder:
        async with engine_on(azure, fleet, Path(folder)) as engine:
            while azure.now < SCORED_DAY + DAY:
                await engine.run_pass()
                azure.advance(MINUTE)


def steered(step: float, keys: dict[str, Any], seed: int) -> Score:
    trial = Trial(step, seed)
    asyncio.run(steer(trial, keys))
    return trial.score()


def fixed(step: float, seeds: range, ttl: int, vm_hours: float) -> tuple[int, Score]:
    """The smallest standby count that costs at least as much, so rounding favours DevOps."""
    for standby in range(MOST + 1):
        trials = (Trial(step, s, desired_idle=standby, time_to_live_minutes=ttl) for s in seeds)
        score = Score.pooled([trial.score() for trial in trials])
        if score.vm_hours >= vm_hours:
            break
    return standby, score


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policies", nargs="*", default=list(POLICIES), help=", ".join(POLICIES))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--step", type=float, default=0.25, help="of maxCapacity, as DevOps adds")
    given = parser.parse_args()
    seeds = range(given.seeds)
    print(f"{'':34}{'VM-hours':>9}{'mean wait':>11}{'p95 wait':>10}")
    with ProcessPoolExecutor(initializer=logging.disable) as workers:
        for name in given.policies:
            ours = Score.pooled(
                list(workers.map(partial(steered, given.step, POLICIES[name]), seeds))
            )
            print(f"{'fleetwarden: ' + name:34}{ours}   {ours.writes:.0f} writes a day", flush=True)
            for ttl in TTLS:
                standby, theirs = fixed(given.step, seeds, ttl, ours.vm_hours)
                ratio = f"{ours.p95 / theirs.p95:.2f}" if theirs.p95 else "-"
                print(f"{f'  DevOps: {standby} standby, ttl {ttl}m':34}{theirs}   ratio {ratio}")


if __name__ == "__main__":
    main()

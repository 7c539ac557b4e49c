"""Observe mode's estimate against the truth: the same policy, active, under the same demand.

The observed pools are sized by someone else, each badly in its own way. All run on the simulator.
"""

import argparse
import asyncio
import json
import logging
import math
import tempfile
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from benchmarks.rig import SETS, engine_on
from fleetwarden.engine import Engine
from fleetwarden.engine.queries.history import read_history
from fleetwarden.model.units import MINUTE
from fleetwarden.sim import SimulatedAzure
from fleetwarden.sim.traffic import synthetic_demand

START = datetime(2026, 3, 3, 7, tzinfo=UTC)
CPU = {"metric": "Percentage CPU"}
POLICIES: dict[str, dict[str, Any]] = {
    "tracking": {"signals": [CPU | {"target": 60}]},
    "forecast": {"signals": [CPU | {"target": 60}], "shortfall": "0.1%"},
    "rules": {"rules": [CPU | {"above": 70, "add": 2}, CPU | {"below": 40, "remove": 1}]},
}


def busy_vms(at: datetime) -> float:
    return 12 * synthetic_demand(at)


RIVALS: dict[str, Callable[[datetime], int]] = {
    "large": lambda at: 30,
    "restless": lambda at: math.ceil(busy_vms(at) * (2.5 if at.hour % 2 else 1.4)),
    "saturated": lambda at: 8,
}
"""The size that each sets, every quarter of an hour."""


async def run(folder: Path, minutes: int) -> None:
    azure, pools, rivals = SimulatedAzure(START), {}, []
    for label, policy in POLICIES.items():
        for kind in "active", *RIVALS:
            size = math.ceil(busy_vms(START) / 0.6)
            scale_set = azure.add_scale_set(
                f"{SETS}/{label}-{kind}", size, demand=busy_vms, zones=("1", "2", "3")
            )
            mode = "observe" if kind in RIVALS else "active"
            usual = {"resource": scale_set.id, "mode": mode, "instances": {"min": 2, "max": 60}}
            pools[f"{label}-{kind}"] = usual | policy
            rivals += [(scale_set, RIVALS[kind])] if kind in RIVALS else []
    async with engine_on(azure, json.dumps({"pools": pools}), folder) as engine:
        for minute in range(minutes):
            azure.advance_to(START + minute * MINUTE)
            await engine.run_pass()
            for scale_set, size_at in rivals if minute % 15 == 0 else ():
                scale_set.resize(size_at(azure.now))
        print(f"{'VM-hours':10}{'active':>8}", *(f"{kind:>18}" for kind in RIVALS))
        for label in POLICIES:
            await report(engine, label, minutes)


async def report(engine: Engine, label: str, minutes: int) -> None:
    active, *observed = [
        await read_history(engine, f"{label}-{kind}", minutes * MINUTE, None)
        for kind in ("active", *RIVALS)
    ]
    truth = sum(size or 0 for size in active.timeline.size) / 60
    estimates = [sum(size or 0 for size in each.timeline.would_run) / 60 for each in observed]
    print(f"{label:10}{truth:8.0f}", *(f"{e:9.0f} ({e / truth - 1:+6.1%})" for e in estimates))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=int, default=12)
    parser.add_argument("--keep", type=Path, help="an empty folder for fleet.yaml and the state")
    arguments = parser.parse_args()
    logging.disable()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        asyncio.run(run(folder, arguments.hours * 60))
        for kept in "journal", "inputs", "series":
            largest = max(each.stat().st_size for each in folder.glob(f"state/{kept}/*/*.jsonl"))
            print(f"largest day of {kept}: {largest / 1024:,.0f} KB")


if __name__ == "__main__":
    main()

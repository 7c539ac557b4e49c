"""Serving minutes lost to the same seeded faults, under fleetwarden and under Azure's repair.

Both run on the simulator. Azure's repair is a reimplementation of its documentation.
"""

import argparse
import asyncio
import json
import logging
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

from benchmarks.rig import SETS, engine_on
from fleetwarden.sim import ScaleSet, SimulatedAzure

RESOURCE = f"{SETS}/w"
SIZE = 20
LADDER: dict[str, Any] = {"steps": ["restart", "reimage", "replace"]}
STEP = timedelta(seconds=10)
STEPS_A_MINUTE = 6
WARM_UP_MINUTES, HORIZON_MINUTES = 5, 120

Undo = tuple[int, Callable[[], None]] | None
"""After how many minutes a fault ends by itself, and how."""


def fall_sick(count: int, web: ScaleSet, random: Random) -> Undo:
    for vm in random.sample(web.vms, count):
        web.break_vm(vm.instance_id, random.choice(["restart", "reimage", None]))
    return None


def fail_provisioning(web: ScaleSet, random: Random) -> Undo:
    """Two of the VMs that the capacity asks for are made, and fail."""
    del web.vms[-2:]
    web.fail_growth = "OSProvisioningTimedOut"
    web.resize(SIZE)
    web.fail_growth = None
    return None


def evict(web: ScaleSet, random: Random) -> Undo:
    for vm in random.sample(web.vms, 2):
        web.evict(vm.instance_id)
    return None


def raise_false_alarm(web: ScaleSet, random: Random) -> Undo:
    web.false_alarm = True
    return 20, partial(setattr, web, "false_alarm", False)


FAULTS: dict[str, Callable[[ScaleSet, Random], Undo]] = {
    "single": partial(fall_sick, 1),
    "many at once": partial(fall_sick, 6),
    "failed provisioning": fail_provisioning,
    "eviction": evict,
    "false alarm": raise_false_alarm,
}


async def minutes_lost(fault: str, seed: int, repair: dict[str, Any] | None) -> float:
    """With `repair` None, Azure's automatic repair replaces instances and we do nothing."""
    random = Random(f"{fault} {seed}")
    azure = SimulatedAzure(datetime(2026, 3, 3, tzinfo=UTC), seed=seed)
    web = azure.add_scale_set(
        RESOURCE,
        SIZE,
        health_extension=True,
        automatic_repairs="Replace" if repair is None else None,
        spot="Delete" if fault == "eviction" else None,
    )
    limits = {"min": SIZE, "max": 2 * SIZE}
    pool = {"resource": RESOURCE, "mode": "active", "instances": limits, "repair": repair or {}}
    strikes = WARM_UP_MINUTES * STEPS_A_MINUTE + random.randrange(STEPS_A_MINUTE)
    lost, undo = 0, None
    with tempfile.TemporaryDirectory() as folder:
        async with engine_on(azure, json.dumps({"pools": {"web": pool}}), Path(folder)) as engine:
            for step in range(strikes + HORIZON_MINUTES * STEPS_A_MINUTE):
                if repair is not None and step % STEPS_A_MINUTE == 0:
                    await engine.run_pass()
                if step == strikes:
                    undo = FAULTS[fault](web, random)
                if undo and step == strikes + undo[0] * STEPS_A_MINUTE:
                    undo[1]()
                lost += max(0, SIZE - len(web.serving))
                azure.advance(STEP)
    return lost / STEPS_A_MINUTE


def mean_lost(seeds: int, repair: dict[str, Any] | None, fault: str) -> float:
    return sum(asyncio.run(minutes_lost(fault, seed, repair)) for seed in range(seeds)) / seeds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=30)
    seeds = parser.parse_args().seeds
    columns = None, LADDER, LADDER | {"make_up_after": "0s"}
    with ProcessPoolExecutor(initializer=logging.disable) as pool:
        lost = [list(pool.map(partial(mean_lost, seeds, repair), FAULTS)) for repair in columns]
    print(f"{'fault':20}{'Azure':>8}{'ours':>16}{'make_up_after: 0s':>20}")
    for name, azure, *ours in [*zip(FAULTS, *lost, strict=True), ("total", *map(sum, lost))]:
        default, eager = (f"{minutes:.1f} ({minutes / azure:.2f})" for minutes in ours)
        print(f"{name:20}{azure:8.1f}{default:>16}{eager:>20}")


if __name__ == "__main__":
    main()

"""The whole engine on the simulated Azure, beside the allocator alone on the model that scores it.

Both get the same demand and Spot markets. The engine sizes the service from its CPU, reads Azure
late, and hears of no eviction in advance. Each cost is over that of the same side with no Spot.
"""

import argparse
import asyncio
import logging
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import yaml

from benchmarks import capacity
from benchmarks.rig import SETS, engine_on
from fleetwarden.model.units import DAY, MINUTE, show_share
from fleetwarden.sim import SimulatedAzure

TARGET, BOOT, WARM = 60, 5, 60
# For an hour. With its disk, a regular VM costs 1 and a Spot one 0.3, as in the model.
REGULAR, SPOT, DISK = 0.875, 0.175, 0.125


class Setup(NamedTuple):
    label: str
    spot: bool = True
    warm: int = 0
    start_minutes: int = BOOT


class Outcome(NamedTuple):
    cost: float
    unserved: float
    """The share of demand that was above the serving VMs' target."""


def _fleet(markets: int, setup: Setup, budget: float) -> str:
    members: dict[str, Any] = {
        f"spot-{n}": {"resource": f"{SETS}/spot-{n}", "price": SPOT + DISK} for n in range(markets)
    }
    members["regular"] = {"resource": f"{SETS}/regular", "price": REGULAR + DISK}
    service = {
        "mode": "active",
        "instances": {"min": 2, "max": 200, "warm": setup.warm},
        "signals": [{"metric": "Percentage CPU", "target": TARGET}],
        "shortfall": show_share(budget),
        "members": members,
    }
    return yaml.safe_dump({"services": {"shop": service}})


async def _run(scene: Any, setup: Setup, budget: float, folder: Path) -> Outcome:
    azure, markets = SimulatedAzure(capacity.START), len(scene.room[0]) * setup.spot

    def busy_vms(at: datetime) -> float:
        minute = max(0, min(len(scene.demand) - 1, (at - capacity.START) // MINUTE))
        return float(scene.demand[minute]) * TARGET / 100

    boot, start = BOOT * MINUTE, setup.start_minutes * MINUTE
    spot = [
        azure.add_scale_set(f"{SETS}/spot-{n}", 0, spot="Delete", boot=boot) for n in range(markets)
    ]
    regular = azure.add_scale_set(f"{SETS}/regular", scene.wanted[0], boot=boot, start_time=start)
    load = azure.share_load([*spot, regular], demand=busy_vms)
    regular.cpu.past_size = 0  # No history, so the forecast must first learn for a day.
    meters, unserved = [each.start_meter() for each in (*spot, regular)], 0.0
    async with engine_on(azure, _fleet(markets, setup, budget), folder) as engine:
        for demand, rooms in zip(scene.demand, scene.room, strict=True):
            for each, room in zip(spot, rooms, strict=False):
                each.set_room(room, notice=True)
            await engine.run_pass()
            for _ in range(2):  # An evicted VM serves for the first half of the minute.
                unserved += max(0, demand - load.serving) / 2
                azure.advance(MINUTE / 2)
    cost = sum(
        REGULAR * (each.vm_hours - each.spot_hours)
        + SPOT * each.spot_hours
        + DISK * each.disk_hours
        for each in meters
    )
    return Outcome(cost, unserved / sum(scene.demand))


def run(scene: Any, budget: float, setup: Setup) -> Outcome:
    logging.disable(logging.WARNING)
    with TemporaryDirectory() as folder:
        return asyncio.run(_run(scene, setup, budget, Path(folder)))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.service", description=__doc__)
    parser.add_argument("scenes", nargs="*", default=["cpu3", "nodes16"], help="from scenes.json")
    parser.add_argument("--days", type=float, help="how much of each to play; default: all")
    parser.add_argument("--warm", action="store_true", help="also play it with warm VMs")
    parser.add_argument("--budget", type=float, default=0.01)
    options = parser.parse_args()
    referee = capacity.load_referee()
    scenes = referee.scenes(capacity.FOLDER / "scenes.json")
    if unknown := set(options.scenes) - scenes.keys():
        parser.error(f"no scene {', '.join(unknown)}: choose from {', '.join(scenes)}")
    setups = [Setup("all regular", spot=False), Setup("the engine")]
    setups += [Setup("warm, starts in 2 minutes", warm=WARM, start_minutes=2)] * options.warm
    for name in options.scenes:
        minutes = options.days and round(options.days * DAY / MINUTE)
        scene = referee.Scene(*(part[:minutes] for part in scenes[name]))
        alone = referee.play(
            scene, capacity.policy(referee, len(scene.room[0]), options.budget, [])
        )
        rows = {
            "the allocator alone": (alone.cost / referee.all_regular(scene).cost, alone.unserved)
        }
        with ProcessPoolExecutor() as processes:
            outcomes = list(processes.map(partial(run, scene, options.budget), setups))
        for setup, each in zip(setups, outcomes, strict=True):
            rows[setup.label] = each.cost / outcomes[0].cost, each.unserved
        print(f"{name:28}  cost  budgets spent")
        for label, (cost, unserved) in rows.items():
            print(f"{label:28}{cost:6.3f}{unserved / options.budget:15.2f}")


if __name__ == "__main__":
    main()

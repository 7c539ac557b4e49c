"""The allocator's cost, unserved demand, launches and speed, on scenes that it was not tuned on.

The traces and the plant are in FLEETWARDEN_REFERENCE (default ../shared), under capacity/ and
sizing/traces/. Name scenes to run only those.
"""

import importlib
import os
import random
import sys
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from statistics import mean, median
from typing import Any

from fleetwarden import Allocator, Holding, Market
from fleetwarden.model.units import DAY, MINUTE, show_share

FOLDER = Path(os.environ.get("FLEETWARDEN_REFERENCE", "../shared"), "capacity")
START, LONGEST = datetime(2026, 1, 5, tzinfo=UTC), 14 * DAY // MINUTE
BUDGETS, KEPT_WITHIN = (0.01, 0.001), 1.25
ZONES, SIZES = "aws_v100_9zones", "aws_gpu_4sizes_2zones"

# Demand, markets, their columns, and how many times they are slowed.
MEASURED = {
    "east4": ("nasa_http", ZONES, (0, 1, 2, 3), 1),
    "ohio2": ("nyc_taxi", ZONES, (4, 5), 1),
    "ohio1": ("aws_elb", ZONES, (5,), 1),
    "mixed6": ("ms_db_spiky", ZONES, (0, 1, 2, 3, 4, 5), 1),
    "slow3": ("nyc_taxi", ZONES, (3, 4, 5), 6),
    "v100s4": ("ms_db_spiky", SIZES, (2, 3, 6, 7), 2),
    "calm8": ("nasa_http", SIZES, (), 20),
}
# Each market's losses an hour, at random times. Azure's best band is under 0.05.
DRAWN = {"drawn3": (0.02, 0.02, 0.02), "uneven4": (0.01, 0.05, 0.15, 0.5), "never3": (0, 0, 0)}


def scene_of(referee: Any, name: str) -> Any:
    demand, markets, columns, stretch = MEASURED.get(name, ("nyc_taxi", ZONES, (0,), 1))
    paths = f"../sizing/traces/{demand}.csv", f"markets/{markets}.csv"
    scene = referee.Scene(
        *(part[:LONGEST] for part in referee.load(FOLDER, *paths, columns, stretch))
    )
    if name in MEASURED:
        return scene
    dice, up, room = random.Random(name), [True] * len(DRAWN[name]), []
    for _ in scene.demand:  # An outage lasts an hour on average.
        up = [
            dice.random() >= rate / 60 if was_up else dice.random() < 1 / 60
            for was_up, rate in zip(up, DRAWN[name], strict=True)
        ]
        room.append([referee.DEPTH * is_up for is_up in up])
    return scene._replace(room=room)


def policy(referee: Any, spot: int, budget: float, times: list[float]) -> Callable[..., list[int]]:
    markets = {f"spot-{n}": Market(referee.SPOT_PRICE, spot=True) for n in range(spot)}
    markets["regular"] = Market(1.0)
    allocator = Allocator(markets, budget, referee.BOOT * MINUTE)

    def step(minute: int, wanted: int, demand: float, holdings: Sequence[Any]) -> list[int]:
        held = {name: Holding(*each) for name, each in zip(markets, holdings, strict=True)}
        now, began = START + minute * MINUTE, time.thread_time()
        sizes = allocator.step(now, wanted, demand, held)
        times.append(time.thread_time() - began)
        return list(sizes.values())

    return step


def load_referee() -> Any:
    if not (FOLDER / "referee.py").exists():
        sys.exit(f"no plant in {FOLDER}: set FLEETWARDEN_REFERENCE to the reference folder")
    sys.path.insert(0, str(FOLDER))
    return importlib.import_module("referee")


def main(names: list[str]) -> None:
    if unknown := set(names) - {*MEASURED, *DRAWN}:
        sys.exit(f"no scene {', '.join(unknown)}: choose from {', '.join([*MEASURED, *DRAWN])}")
    referee = load_referee()
    scenes = {name: scene_of(referee, name) for name in names}
    regular = {name: referee.all_regular(scene) for name, scene in scenes.items()}
    for budget in BUDGETS:
        print(f"{show_share(budget):10}  cost  budgets spent  launches  ms a step")
        costs, kept, launches = [], 0, []
        for name, scene in scenes.items():
            times: list[float] = []
            ours = referee.play(scene, policy(referee, len(scene.room[0]), budget, times))
            costs.append(ours.cost / regular[name].cost)
            launches.append(ours.launches / regular[name].launches)
            kept += ours.unserved <= KEPT_WITHIN * budget
            spent, speed = ours.unserved / budget, 1000 * mean(times)
            print(f"{name:10}{costs[-1]:6.3f}{spent:15.2f}{launches[-1]:10.1f}{speed:11.3f}")
        print(
            f"mean cost {mean(costs):.3f}, budget kept in {kept} of {len(costs)}, "
            f"median launches {median(launches):.1f}\n"
        )


if __name__ == "__main__":
    main(sys.argv[1:] or [*MEASURED, *DRAWN])

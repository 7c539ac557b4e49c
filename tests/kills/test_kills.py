"""Real processes are killed mid-pass, and fresh engines carry on.

`KILL_SEEDS=40 pytest tests/kills -k seed -s` plays 40 seeds on each store. A seed fixes the
point that is aimed at; what the process has done by then is up to the machine.
"""

import os
import random
from collections import Counter
from dataclasses import dataclass

import pytest
from filelock import FileLock

from tests.kills.leftovers import damage, litter
from tests.kills.scene import REQUESTS, Scene
from tests.kills.workers import AfterCall, AtDraft, AtWrite, kill_one, kill_one_of_two

SEEDS = range(int(os.environ.get("KILL_SEEDS", "0")))
CALLS_IN_A_PASS = 15
WRITES = {
    "/busy$": None,
    "/delete$": None,
    "/restart$": None,
    "/asked$": "step",
    "/reimage$": "reimage",
}
"""Each with the request that it needs."""


@dataclass
class Plan:
    point: AtWrite | AfterCall | AtDraft
    request: str | None = None
    two_workers: bool = False
    minutes_later: int = 0

    @property
    def applies_dropped_write(self):
        return isinstance(self.point, AtWrite) and self.point.applied


def plan_of(seed, store):
    chance = random.Random(f"{store} {seed}")
    turn, kind = divmod(seed, 5)
    write, needed = list(WRITES.items())[turn % len(WRITES)]
    request, call = needed or chance.choice([None, *REQUESTS]), chance.randint(1, CALLS_IN_A_PASS)
    moment = AfterCall(call, chance.uniform(0, 0.03))
    in_store = AtDraft(call) if store == "folder" else moment
    points = [AtWrite(write, applied=False), AtWrite(write, applied=True), moment, in_store, moment]
    return Plan(points[kind], request, kind == len(points) - 1, chance.choice([0, 1, 3, 10]))


FIXED = [
    ("folder", Plan(AtWrite("/delete$", applied=False), "reimage")),
    ("azurite", Plan(AtWrite("/asked$", applied=True), "step", minutes_later=1)),
]
SEEDED = [
    pytest.param(store, plan_of(seed, store), id=f"{store}-seed-{seed}")
    for store in ("folder", "azurite")
    for seed in SEEDS
]


@pytest.fixture
def state(store, rig, request):
    return rig.state if store == "folder" else request.getfixturevalue("container_url")


@pytest.fixture(scope="module")
def tally():
    counts = Counter()
    yield counts
    print("", *(f"{what}: {count}" for what, count in sorted(counts.items())), sep="\n")


async def interrupted(rig, state, plan):
    scene = Scene(rig, state, plan.request)
    await scene.prepare()
    kill = kill_one_of_two if plan.two_workers else kill_one
    return scene, await kill(rig, scene.state, scene.message, plan.point)


async def violations(scene, plan):
    return [
        *await scene.wrong_writes(dropped_ones_count=plan.applies_dropped_write),
        *await scene.unsettled(),
        *await damage(scene.rig.engine.context.store),
        *litter(scene.rig.state),
    ]


@pytest.mark.parametrize(("store", "plan"), FIXED + SEEDED)
async def test_a_kill_doubles_nothing_and_the_pools_converge(rig, store, state, plan, tally):
    scene, killed = await interrupted(rig, state, plan)
    assert killed or not isinstance(plan.point, AtWrite), "the write never came"
    tally[f"{store}, killed"] += killed
    tally[f"{store}, killed beside a second worker"] += killed and plan.two_workers
    tally[f"{store}, left an intent unanswered"] += bool(await scene.unanswered())
    tally[f"{store}, left a draft"] += bool(litter(rig.state))
    await scene.carry_on(plan.minutes_later)
    reimaged = any(call.status or plan.applies_dropped_write for call in rig.calls("/reimage"))
    tally[f"{store}, gave up a requested reimage"] += plan.request == "reimage" and not reimaged
    assert not await violations(scene, plan), plan


async def test_the_checks_can_fail(rig):
    plan = Plan(AtWrite("/asked$", applied=True), "step", minutes_later=5)
    scene, _ = await interrupted(rig, rig.state, plan)
    next(rig.state.glob("pools/asked-*")).unlink()  # As if it had acted before it recorded.
    next(rig.state.glob("journal/idle-*/*.jsonl")).write_text('{"format":')
    (rig.state / "pools/.left.json.draft").touch()
    rig.configure("busy", mode="observe")
    await scene.carry_on(plan.minutes_later)
    with FileLock(rig.state / ".lock"):
        found = await violations(scene, plan)
    assert "doubled: asked" in found
    kinds = {each.partition(":")[0] for each in found}
    assert kinds == {"doubled", "lost", "unsettled", "damaged", "litter", "locked"}

"""Demand left unserved in the same seeded outages, under fleetwarden and under Azure's own tools.

Both run on the simulator. Azure's autoscale and repair are reimplemented from their documentation.
"""

import argparse
import asyncio
import json
import logging
import tempfile
from collections.abc import AsyncIterator, Iterable
from concurrent.futures import ProcessPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from aiohttp import web as http

from benchmarks.azure_autoscale import AzureAutoscale
from benchmarks.outage_scenes import NO_FAULT, OUTAGES, TARGET, Outage, Scene
from benchmarks.rig import SETS, engine_on
from fleetwarden.model.envelope import Envelope
from fleetwarden.sim import ScaleSet, SimulatedAzure

START = datetime(2026, 3, 3, tzinfo=UTC)
MOST = 60
STEP = timedelta(seconds=10)
STEPS_A_MINUTE = 6
QUIET_MINUTES = 10


class Result(NamedTuple):
    minutes: float
    """In which demand was above what the serving VMs carry at 100%."""
    gap: float
    """That excess, in VM-minutes."""
    vm_hours: float


def added(results: Iterable[Result], divisor: int = 1) -> Result:
    return Result(*(sum(column) / divisor for column in zip(*results, strict=True)))


def set_up(outage: Outage, seed: int, azure_repairs: bool) -> Scene:
    azure = SimulatedAzure(START, seed=seed)
    web = azure.add_scale_set(
        f"{SETS}/w",
        outage.size,
        demand=outage.size * TARGET / 100,
        health_extension=True,
        automatic_repairs="Replace" if azure_repairs else None,
        **outage.options,
    )
    web.repairs.grace = outage.azure_grace
    quiet = (QUIET_MINUTES * STEPS_A_MINUTE + Random(seed).randrange(STEPS_A_MINUTE)) * STEP
    scene = Scene(azure, web, seed, START + quiet)
    web.clock.after(quiet, partial(outage.strike, scene))
    return scene


def take_step(scene: Scene) -> Result:
    gap = max(0.0, scene.demand(scene.azure.now) - len(scene.web.serving))
    running = sum(vm.power in ("starting", "running") for vm in scene.web.vms)
    scene.azure.advance(STEP)
    return Result(gap > 0, gap, running / 60)


def steps_of(outage: Outage) -> range:
    return range((QUIET_MINUTES + outage.minutes) * STEPS_A_MINUTE)


def under_azure(outage: Outage, seed: int, step_percent: int) -> Result:
    scene = set_up(outage, seed, azure_repairs=True)
    AzureAutoscale(scene.azure, scene.web, outage.least, MOST, step_percent)
    return added((take_step(scene) for _ in steps_of(outage)), STEPS_A_MINUTE)


async def under_fleetwarden(outage: Outage, seed: int) -> Result:
    scene, results = set_up(outage, seed, azure_repairs=False), []
    pool: dict[str, Any] = {
        "resource": scene.web.id,
        "mode": "active",
        "instances": {"min": outage.least, "max": MOST},
        "signals": [{"metric": "Percentage CPU", "target": TARGET}],
        "repair": {"steps": ["restart", "reimage", "replace"]},
        **outage.policy,
    }
    async with AsyncExitStack() as stack:
        if outage.drains:
            pool["drain"] = {"url": await stack.enter_async_context(drain_hook(scene.web))}
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        fleet = json.dumps({"pools": {"web": pool}})
        engine = await stack.enter_async_context(
            engine_on(scene.azure, fleet, folder, lambda: scene.azure.now + scene.clock_error)
        )
        for step in steps_of(outage):
            while scene.forged:
                body = json.dumps(scene.forged.pop()).encode()
                await engine.handle_event(Envelope(body, None, scene.azure.now))
            if step % STEPS_A_MINUTE == 0:
                await engine.run_pass()
            results.append(take_step(scene))
    return added(results, STEPS_A_MINUTE)


@asynccontextmanager
async def drain_hook(web: ScaleSet) -> AsyncIterator[str]:
    """Yields its URL. A drained VM reads healthy, and takes no load until it is told to."""

    async def answer(request: http.BaseRequest) -> http.Response:
        call = await request.json()
        if any(vm.instance_id == call["instance"] for vm in web.vms):
            if call["action"] == "cancel":
                web.heal_vm(call["instance"])
            else:
                web.break_vm(call["instance"], shows="healthy")
        return http.Response()

    runner = http.ServerRunner(http.Server(answer))
    await runner.setup()
    try:
        await http.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/{{name}}"
    finally:
        await runner.cleanup()


def compare(seeds: int, step_percent: int, outage: Outage) -> tuple[Result, Result]:
    theirs = added((under_azure(outage, seed, step_percent) for seed in range(seeds)), seeds)
    ours = added((asyncio.run(under_fleetwarden(outage, seed)) for seed in range(seeds)), seeds)
    return theirs, ours


def show(name: str, theirs: Result, ours: Result) -> None:
    pairs = (f"{a:10.1f}{b:8.1f}" for a, b in zip(theirs, ours, strict=True))
    print(f"{name:30}{''.join(pairs)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--step", type=int, default=20, help="the percentage that Azure adds")
    options = parser.parse_args()
    with ProcessPoolExecutor(initializer=logging.disable) as pool:
        run = partial(compare, options.seeds, options.step)
        no_fault, *results = pool.map(run, [NO_FAULT, *OUTAGES.values()])
    rows = dict(zip(OUTAGES, results, strict=True))
    theirs, ours = (added(side) for side in zip(*results, strict=True))

    print(f"{'':30}{'minutes unserved':>18}{'gap, VM-minutes':>18}{'VM-hours':>18}")
    print(f"{'outage':30}" + f"{'Azure':>10}{'ours':>8}" * 3)
    for name, row in (*rows.items(), ("total", (theirs, ours)), ("(the surge alone)", no_fault)):
        show(name, *row)
    lost = [name for name, (a, b) in rows.items() if round(b.minutes - a.minutes, 6) > 0]
    share = ours.minutes / theirs.minutes
    print("never more minutes than Azure:", f"MISSED in {'; '.join(lost)}" if lost else "met")
    print(f"at most half in total: {'met' if share <= 0.5 else 'MISSED'} ({share:.2f})")


if __name__ == "__main__":
    main()

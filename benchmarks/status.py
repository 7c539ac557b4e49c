"""How long the status page takes for a large fleet, from a folder store.

One simulated pool with a forecast makes a few passes, and its state is copied to the others.
"""

import argparse
import asyncio
import json
import logging
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.rig import SETS, engine_on
from fleetwarden.model.resource import ResourceId
from fleetwarden.model.series import Moment, minute_of
from fleetwarden.model.units import DAY, MINUTE
from fleetwarden.sim import SimulatedAzure
from fleetwarden.sim.traffic import synthetic_demand
from fleetwarden.web.site import respond

POLICY = {
    "instances": {"min": 2, "max": 60},
    "signals": [{"metric": "Percentage CPU", "target": 60}],
    "shortfall": "0.1%",
}


def fleet(count: int) -> str:
    pools = {f"web{n}": {"resource": f"{SETS}/web{n}"} for n in range(count)}
    return json.dumps({"defaults": POLICY, "pools": pools})


async def measure(folder: Path, count: int) -> None:
    azure, config = SimulatedAzure(datetime(2026, 3, 3, 12, tzinfo=UTC)), folder / "fleet.yaml"
    azure.add_scale_set(f"{SETS}/web0", 20, demand=lambda at: 12 * synthetic_demand(at))
    async with engine_on(azure, fleet(1), folder) as engine:
        for _ in range(3):
            await engine.run_pass()
            azure.advance(MINUTE)
        store, first = engine.context.store, ResourceId.parse(f"{SETS}/web0")
        state = await store.pool(first).read()
        for n in range(1, count):
            await store.pool(ResourceId.parse(f"{SETS}/web{n}")).save(state, None)
        month = range(minute_of(azure.now - 30 * DAY), minute_of(azure.now))
        await store.journal.series.add(first, [Moment(m, 20, 20, 18, 18, 15) for m in month])
        await asyncio.to_thread(config.write_text, fleet(count))
        for label, query in (
            (f"{count} pools, first request", {}),
            (f"{count} pools", {}),
            ("one pool, 7 days", {"pool": "web0"}),
            ("one pool, 30 days", {"pool": "web0", "span": "30d"}),
        ):
            wall, cpu = time.perf_counter(), time.process_time()
            reply = await respond(engine, query)
            print(
                f"{label:28}{reply.status:4}{time.perf_counter() - wall:6.2f} s"
                f"{time.process_time() - cpu:6.2f} s of CPU{len(reply.body) / 1024:6.0f} KB"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pools", type=int, default=1000)
    logging.disable()
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(Path(folder), parser.parse_args().pools))


if __name__ == "__main__":
    main()

"""A queue that delivers each message late, out of order and at least once."""

import asyncio
import itertools
import json

from fleetwarden.engine import Engine
from fleetwarden.model.envelope import Envelope
from tests.rig import MINUTE

TERM = 12


class Requests:
    def __init__(self, run):
        self._run, self._ids, self._scaled = run, itertools.count(), set()

    async def hold(self, pool, uid, name):
        ends = self._run.now + TERM * MINUTE
        await self._send(pool, action="hold", instance=name, ttl=f"{TERM}m")
        if uid in pool.members():
            self._run.checker.of(pool).held[uid] = self._run.now, ends

    async def pause(self, pool):
        ends = self._run.now + TERM * MINUTE
        await self._send(pool, action="pause", ttl=f"{TERM}m")
        self._run.checker.of(pool).paused = self._run.now, ends

    async def scale(self, pool):
        """One past the limits, a newer one, and a step. Only the last two may count, once each."""
        if pool in self._scaled:
            return
        self._scaled.add(pool)
        run, size = self._run, pool.random.randint(pool.least, pool.most - 2)
        record = run.checker.of(pool)
        record.asked = True
        older = pool.random.choice((0, pool.most + 5))
        run.start(self._send(pool, action="scale", instances=older, ttl="1d"))
        await asyncio.sleep(1)
        await self._send(pool, action="scale", instances=size, ttl="1d")
        await self._send(pool, action="scale", by=1, ttl="1d")
        record.floor = max(size, pool.kept) + 1

    async def restart(self, pool, uid, name):
        record = self._run.checker.of(pool)
        if uid not in record.restarts:
            record.restarts[uid] = 0
            await self._send(pool, action="restart", instance=name, ttl=f"{TERM}m")

    async def relay(self, pool, notice):
        record = self._run.checker.of(pool)
        named = record.tell(notice["event"], from_event_grid=False)
        record.noticed |= dict.fromkeys(named, self._run.now)
        await self._post(notice, Engine.handle_event)

    def forward_event_grid(self):
        run = self._run
        while run.azure.event_grid:
            envelope = run.azure.event_grid.pop(0)
            pool = next(p for p in run.pools if envelope["subject"].startswith(p.vms.resource.key))
            event = envelope["data"]["resourceInfo"]["properties"]
            run.checker.of(pool).tell(event, from_event_grid=True)
            run.start(self._post(envelope, Engine.handle_event_grid))

    async def _send(self, pool, **fields):
        await self._post({"pool": pool.name, **fields}, Engine.handle)

    async def _post(self, body, handle):
        message = Envelope(json.dumps(body).encode(), f"m{next(self._ids)}", self._run.now)
        self._run.tally["messages"] += 1
        self._run.start(self._deliver(message, handle, within=400))
        await self._deliver(message, handle, within=90)

    async def _deliver(self, message, handle, within):
        run = self._run
        await asyncio.sleep(run.luck.uniform(0, within))
        if report := await run.trigger(lambda engine: handle(engine, message)):
            run.note(f"{message.body.decode()} is {report.status}")
        else:
            await self._deliver(message, handle, within=60)

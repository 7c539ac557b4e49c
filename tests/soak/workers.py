"""Real engines, whose every call to Azure or the store can be slow, stall or be their last."""

import asyncio
from contextvars import ContextVar

from fleetwarden.store.backend import Conflict, Stored, StoreError
from tests.rig import MINUTE
from tests.soak.endpoints import Webhook

SECOND = MINUTE / 60
MOST_SKEW = 20 * SECOND
CURRENT = ContextVar("worker")


class Worker:
    """One process. A crash ends it, and the next trigger starts another."""

    def __init__(self, run):
        self.run, self.engine, self.dead = run, None, False
        self.skew = run.luck.uniform(-1, 1) * MOST_SKEW * run.skewed
        self._thaws, self._triggers = 0, []

    async def do(self, work):
        """None if it crashed."""
        CURRENT.set(self)
        self.engine = self.engine or await self.run.rig.worker(
            clock=lambda: self.run.now + self.skew, notify_url=Webhook.url
        )
        self._triggers.append(trigger := asyncio.create_task(work(self.engine)))
        try:
            return await trigger
        except asyncio.CancelledError:
            if asyncio.current_task().cancelling():
                raise
            return None
        finally:
            self._triggers.remove(trigger)

    async def travel(self, writes):
        """One way of a call. Mishaps are likelier around a write, where they matter most."""
        run = self.run
        if run.luck.random() < run.mishaps * (1 if writes else 0.02):
            mishap = run.luck.choice(["crash", "stall", "slow", "timeout"])
            run.note(f"a worker meets a {mishap}")
            seconds = {"stall": run.luck.uniform(20, 420), "slow": 20, "timeout": 40}
            wait = seconds.get(mishap, 0)
            run.checker.upset(run.now + wait * SECOND)
            self.dead |= mishap == "crash"
            if mishap == "stall":
                self._thaws = run.loop.time() + wait
            else:
                await asyncio.sleep(wait)
        if delay := run.luck.choice((0, 0, 0, 0, 0, 0, 0.1, 0.4)):
            await asyncio.sleep(delay)
        if (frozen := self._thaws - run.loop.time()) > 0:
            await asyncio.sleep(frozen)
        if self.dead:
            for trigger in self._triggers:
                trigger.cancel()
            raise asyncio.CancelledError


class Memory:
    """The store's backend. In an outage, a write may be kept although it fails."""

    def __init__(self):
        self.blobs, self.down = {}, False

    async def read(self, key):
        return await self._call(lambda: self.blobs.get(key))

    async def write(self, key, data, version):
        def replace():
            if version != (self.blobs[key].version if key in self.blobs else None):
                raise Conflict(f"{key} was changed by another worker")
            self.blobs[key] = Stored(data, str(int(version or 0) + 1))

        await self._call(replace, writes=True)

    async def append(self, key, data, limit):
        def extend():
            whole = self.blobs.get(key, (b"",))[0] + data
            if len(whole) <= limit:
                self.blobs[key] = Stored(whole, "0")
            return len(whole) <= limit

        return await self._call(extend)

    async def keys(self, prefix):
        return await self._call(lambda: sorted(k for k in self.blobs if k.startswith(prefix)))

    async def delete(self, key):
        await self._call(lambda: self.blobs.pop(key, None))

    async def close(self):
        """Nothing stays open."""

    async def _call(self, work, writes=False):
        worker = CURRENT.get()
        fails = self.down and worker.run.luck.choice(["before", "after", None])
        await worker.travel(writes and worker.run.luck.random() < 0.2)
        result = None if fails == "before" else work()
        await worker.travel(writes and worker.run.luck.random() < 0.2)
        if fails:
            worker.run.checker.upset(worker.run.now)
            raise StoreError("the store is down")
        return result

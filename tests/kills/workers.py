"""Real `fleetwarden run --once` processes, and the points at which they are killed."""

import asyncio
import signal
import sys
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from itertools import count
from subprocess import DEVNULL, PIPE

from fleetwarden.sim import Fault
from tests.parts.launch import PATIENCE_SECONDS


def send(worker, number=signal.SIGKILL):
    with suppress(ProcessLookupError):
        worker.send_signal(number)


def reaches(rig, number):
    """An event that is set when this many more calls have reached the simulator."""
    reached, calls = asyncio.Event(), count(1)
    rig.azure.inject(Fault(status=None, before=lambda: next(calls) == number and reached.set()))
    return reached


@dataclass
class AtWrite:
    """As a write arrives. It gets no reply, and takes effect only if `applied`."""

    path: str
    applied: bool

    async def strike(self, rig, worker):
        def kill():
            send(worker)

        for method in "PATCH", "POST":
            fault = Fault(method, self.path, times=1, applied=self.applied, drop=True, before=kill)
            rig.azure.inject(fault)


@dataclass
class AfterCall:
    """Timed from a call, since a time from the start would mostly fall among the imports."""

    number: int
    seconds: float

    async def strike(self, rig, worker):
        await reaches(rig, self.number).wait()
        await asyncio.sleep(self.seconds)
        send(worker)


@dataclass
class AtDraft:
    """While it holds the folder's lock, with a document half replaced."""

    after_call: int

    async def strike(self, rig, worker):
        await reaches(rig, self.after_call).wait()
        while not any((rig.state / "pools").glob(".*.draft")):  # noqa: ASYNC110
            await asyncio.sleep(0)
        send(worker)


@asynccontextmanager
async def started(rig, state, message):
    worker = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "fleetwarden", "run", "--once", "--endpoint", rig.endpoint),
        *("--config", rig.config, "--state", state, "--now", rig.azure.now.isoformat()),
        *(("--message", message) if message else ()),
        stdout=DEVNULL,
        stderr=PIPE,
    )
    try:
        yield worker
    finally:
        send(worker)
        await worker.wait()


async def was_killed(worker):
    """False if it finished its pass first."""
    _, errors = await worker.communicate()
    assert worker.returncode in (0, -signal.SIGKILL), errors.decode()
    return worker.returncode != 0


async def kill_one(rig, state, message, point):
    async with asyncio.timeout(PATIENCE_SECONDS), started(rig, state, message) as worker:
        return await _strike(rig, worker, point)


async def kill_one_of_two(rig, state, message, point):
    """The survivor is frozen at its first call until the other makes one, so that they overlap."""
    async with asyncio.timeout(PATIENCE_SECONDS), started(rig, state, message) as survivor:
        await reaches(rig, 1).wait()
        send(survivor, signal.SIGSTOP)
        async with started(rig, state, message) as victim:
            await asyncio.sleep(0.1)  # The survivor's calls that were already on their way.
            await reaches(rig, 1).wait()
            send(survivor, signal.SIGCONT)
            killed = await _strike(rig, victim, point)
        assert not await was_killed(survivor)
        return killed


async def _strike(rig, worker, point):
    striking = asyncio.create_task(point.strike(rig, worker))
    try:
        return await was_killed(worker)
    finally:
        striking.cancel()
        rig.azure.faults.clear()

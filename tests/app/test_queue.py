"""Requests through the real Service Bus SDK, over AMQP."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress

from fleetwarden.engine import wall_clock
from fleetwarden.sim import Fault
from tests.parts.launch import PATIENCE_SECONDS

REQUESTS, REJECTED = "fleetwarden-requests", "fleetwarden-rejected"
SCALE = json.dumps({"pool": "web", "action": "scale", "by": 2})


@asynccontextmanager
async def consuming(rig, broker):
    """Yields a queue of what the engine made of each delivery."""
    engine = await rig.worker(bus_connection=broker.connection_string, clock=wall_clock)
    handled = asyncio.Queue()

    async def handle(envelope):
        handled.put_nowait(await engine.handle(envelope))

    task = asyncio.create_task(engine.queues.consume(REQUESTS, handle))
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            yield handled
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


async def test_a_request_acts_once_and_each_delivery_is_answered(rig, broker):
    rig.add(4, policy={"signals": []})
    for _ in range(2):
        await broker.send(REQUESTS, SCALE, message_id="m1", reply_to="replies")
    async with consuming(rig, broker) as handled:
        await handled.get(), await handled.get()
        replies = await broker.take("replies", 2)
    assert [json.loads(str(reply))["status"] for reply in replies] == ["accepted", "duplicate"]
    assert json.loads(str(replies[0]))["pools"][0]["actions"][0]["capacity"] == 6
    assert (replies[0].correlation_id, rig.capacities) == ("m1", [6])


async def test_requests_that_can_never_work_are_parked_whole_with_their_reason(rig, broker):
    rig.add(4)
    bodies = {
        "not valid JSON": b"{\xff",
        "no pool 'api'": SCALE.replace("web", "api").encode(),
        "64 KB": b" " * 100_000 + SCALE.encode(),
    }
    for body in bodies.values():
        await broker.send(REQUESTS, body)
    async with consuming(rig, broker) as handled:
        assert [(await handled.get()).status for _ in bodies] == ["rejected"] * 3
        parked = await broker.take(REJECTED, len(bodies))
        assert handled.empty()
    assert [b"".join(message.body) for message in parked] == list(bodies.values())
    for message, reason in zip(parked, bodies, strict=True):
        assert reason in message.application_properties[b"reason"].decode()


async def test_neither_azure_failing_nor_a_bad_reply_queue_brings_a_request_back(rig, broker):
    rig.add(4, policy={"signals": []})
    rig.azure.inject(Fault(status=500))
    await broker.send(REQUESTS, SCALE, reply_to="missing-replies")
    async with consuming(rig, broker) as handled:
        outcome = await handled.get()
        assert not await broker.take(f"{REQUESTS}/$deadletterqueue", expected=0)
        assert handled.empty()
    assert (outcome.status, outcome.pools[0].failed) == ("accepted", True)


async def test_a_store_outage_puts_a_request_off_without_using_its_deliveries(rig, broker):
    rig.add(4, policy={"signals": []})
    rig.state.write_text("a file, where the folder should be")
    await broker.send(REQUESTS, SCALE, message_id="m1", reply_to="replies")
    async with consuming(rig, broker) as handled:
        assert await handled.get() is None
        rig.state.unlink()
        await broker.release_scheduled()
        outcome = await handled.get()
        (reply,) = await broker.take("replies")
    assert (outcome.id, outcome.status, rig.capacities) == ("m1", "accepted", [6])
    assert reply.correlation_id == "m1"

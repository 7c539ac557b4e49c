"""A large fleet's pass, handed out in batches."""

import asyncio
import json
import logging

import pytest

from fleetwarden.model import batch
from fleetwarden.model.base import ConfigError
from fleetwarden.model.envelope import Envelope
from fleetwarden.model.settings import Settings
from tests.rig import MINUTE

QUEUE, SHORT = "batches", {"signals": [], "instances": {"min": 3, "max": 9}}


@pytest.fixture
def pools(rig, monkeypatch):
    monkeypatch.setattr(batch, "POOLS_A_BATCH", 2)
    return [rig.add(2, f"p{n}", policy=SHORT, subscription=s) for n, s in enumerate("aaabc")]


@pytest.fixture
def start(rig, broker):
    def start(**settings):
        usual = {"batches_queue": QUEUE, "fan_out_above": "4"}
        return rig.worker(bus_connection=broker.connection_string, **usual | settings)

    return start


async def handed_out(broker, expected=1):
    return [Envelope(b"".join(each.body)) for each in await broker.take(QUEUE, expected)]


async def test_the_timer_hands_out_and_workers_of_the_app_do_the_pass(worker, app, rig, broker):
    pools = [rig.add(2, f"p{n}", policy=SHORT) for n in range(3)]
    settings = {
        "FLEETWARDEN_ENDPOINT": rig.endpoint,
        "FLEETWARDEN_CONFIG": str(rig.config),
        "FLEETWARDEN_STATE": str(rig.state),
        "FLEETWARDEN_BUS": broker.connection_string,
        "FLEETWARDEN_BATCHES_QUEUE": QUEUE,
        "FLEETWARDEN_FAN_OUT_ABOVE": "2",
    }
    async with worker(app, settings) as timer, worker(app, settings) as other:
        assert other.functions["handle_batch"][0]["queueName"] == QUEUE
        tick = await timer.timer("reconcile_fleet")
        assert (tick.ok, list(rig.azure.calls)) == (True, [])
        assert not any("heartbeat" in line for line in tick.logs)
        (message,) = await handed_out(broker)
        twice = (each.service_bus("handle_batch", message.body) for each in (timer, other))
        logs = [line for each in await asyncio.gather(*twice) for line in each.logs]
    assert ([pool.capacity for pool in pools], len(rig.azure.writes)) == ([3, 3, 3], 3)
    assert any("heartbeat pools=3 failed=0" in line and "batch=1" in line for line in logs)


async def test_a_backlog_costs_one_round_of_reads(rig, pools, start, broker):
    timer, first, second = [await start() for _ in range(3)]
    for _ in range(3):
        await timer.tick()
        rig.azure.advance(MINUTE)
    backlog = await handed_out(broker, 6)
    numbers = [json.loads(each.body)["number"] for each in backlog]
    assert numbers in ([1, 2, 2, 1, 1, 2], [2, 1, 1, 2, 2, 1])  # Another goes first on each tick.
    assert {tuple(json.loads(each.body)["subscriptions"]) for each in backlog} == {
        ("a",),
        ("b", "c"),
    }
    await asyncio.gather(*map(first.handle_batch, backlog[:4]))
    await asyncio.gather(*map(second.handle_batch, backlog[4:]))
    assert len([call for call in rig.azure.calls if call.path.endswith("Machines")]) == 5
    assert [pool.capacity for pool in pools] == [3] * 5


@pytest.mark.parametrize("settings", [{"fan_out_above": "5"}, {"batches_queue": None}])
async def test_a_small_fleet_or_one_with_no_queue_is_one_pass(pools, start, settings):
    await (await start(**settings)).tick()
    assert [pool.capacity for pool in pools] == [3] * 5


async def test_the_timer_makes_the_pass_when_the_queue_takes_nothing(pools, start, caplog):
    await (await start(batches_queue="missing")).tick()
    assert [pool.capacity for pool in pools] == [3] * 5
    assert "makes the whole pass itself" in caplog.text


async def test_a_stale_foreign_or_broken_batch_does_nothing(rig, pools, start, broker, caplog):
    engine, now = await start(), rig.azure.now
    caplog.set_level(logging.INFO)
    for tick, names in (now - 6 * MINUTE, ["a"]), (now, ["unlisted"]):
        body = json.dumps({"tick": tick.isoformat(), "number": 1, "subscriptions": names})
        await engine.handle_batch(Envelope(body.encode()))
    request = b'{"pool": "p0", "action": "scale", "instances": 9}'
    await engine.handle_batch(Envelope(request))
    assert (list(rig.azure.calls), "heartbeat" in caplog.text) == ([], False)
    assert [b"".join(each.body) for each in await broker.take("fleetwarden-rejected")] == [request]


@pytest.mark.parametrize(
    ("name", "value"),
    [("FLEETWARDEN_FAN_OUT_ABOVE", "many"), ("FLEETWARDEN_BATCHES_QUEUE", "Fleetwarden-Events")],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(ConfigError, match=f"{name}|batches"):
        Settings.load({name: value})

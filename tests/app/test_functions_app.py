"""The app as it would be published, indexed and invoked by Microsoft's Python worker."""

import json
import shutil

import pytest
from azure.storage.blob.aio import ContainerClient

from fleetwarden.engine import wall_clock
from tests.parts.azurite import CREDENTIAL

SCALE = b'{"pool": "web", "action": "scale", "instances": 9}'


async def test_the_worker_finds_a_timer_and_two_queue_triggers(worker, app):
    async with worker(app, {"FLEETWARDEN_REQUESTS_QUEUE": "asks"}) as host:
        (timer,), (queue,) = host.functions["reconcile_fleet"], host.functions["handle_request"]
        (events,) = host.functions["handle_event"]
        assert len(host.functions) == 4
    assert events["queueName"] == "fleetwarden-events"
    assert (timer["type"], timer["schedule"]) == ("timerTrigger", "0 * * * * *")
    assert (queue["queueName"], queue["connection"]) == ("asks", "FLEETWARDEN_BUS")


async def test_the_timer_and_the_queue_size_a_pool(worker, app, rig, broker, container_url):
    rig.add(4, policy={"signals": [], "instances": {"min": 6, "max": 20}})
    shutil.copy(rig.config, app / "fleet.yaml")
    settings = {
        "FLEETWARDEN_ENDPOINT": rig.endpoint,
        "FLEETWARDEN_STATE": container_url,
        "FLEETWARDEN_BUS": broker.connection_string,
    }
    async with worker(app, settings) as host:
        tick = await host.timer("reconcile_fleet")
        assert (tick.error, rig.capacities) == ("", [6])
        assert any("web: add 2" in line for line in tick.logs)
        assert (await host.service_bus("handle_request", SCALE, reply_to="replies")).ok
        assert (await host.service_bus("handle_request", b"nonsense", "m2")).ok
    assert rig.capacities == [6, 9]
    assert [json.loads(str(each))["status"] for each in await broker.take("replies")] == [
        "accepted"
    ]
    assert [str(each) for each in await broker.take("fleetwarden-rejected")] == ["nonsense"]


async def test_the_events_queue_takes_a_notice_and_never_a_request(worker, app, rig, broker):
    rig.azure.advance_to(wall_clock())
    web = rig.add(4, spot="Delete", policy={"signals": []})
    settings = {
        "FLEETWARDEN_ENDPOINT": rig.endpoint,
        "FLEETWARDEN_CONFIG": str(rig.config),
        "FLEETWARDEN_STATE": str(rig.state),
        "FLEETWARDEN_BUS": broker.connection_string,
    }
    async with worker(app, settings) as host:
        notice = json.dumps(web.preempt("2").relayed()).encode()
        assert (await host.service_bus("handle_event", notice)).ok
        assert (await host.service_bus("handle_event", SCALE, "m2")).ok
    assert rig.capacities == [5]
    assert [str(each) for each in await broker.take("fleetwarden-rejected")] == [SCALE.decode()]


async def test_event_grids_queue_has_a_trigger_once_it_is_set(worker, app, rig, broker):
    rig.azure.advance_to(wall_clock())
    web = rig.add(4, spot="Delete", event_grid=True, policy={"signals": []})
    settings = {
        "FLEETWARDEN_ENDPOINT": rig.endpoint,
        "FLEETWARDEN_CONFIG": str(rig.config),
        "FLEETWARDEN_STATE": str(rig.state),
        "FLEETWARDEN_BUS": broker.connection_string,
        "FLEETWARDEN_EVENT_GRID_QUEUE": "grid",
    }
    async with worker(app, settings) as host:
        assert host.functions["handle_event_grid"][0]["queueName"] == "grid"
        relayed = json.dumps(web.preempt("2").relayed())
        for body in relayed, json.dumps(rig.azure.event_grid.pop()):
            assert (await host.service_bus("handle_event_grid", body.encode())).ok
    assert rig.capacities == [5]
    assert [str(each) for each in await broker.take("fleetwarden-rejected")] == [relayed]


async def test_a_broken_fleet_file_in_a_blob_leaves_the_last_good_in_force_loudly(
    worker, app, rig, container_url
):
    web = rig.add(6, policy={"signals": [], "instances": {"min": 6, "max": 20}})
    good = rig.config.read_text()
    settings = {
        "FLEETWARDEN_ENDPOINT": rig.endpoint,
        "FLEETWARDEN_STATE": container_url,
        "FLEETWARDEN_CONFIG": f"{container_url}/fleet.yaml",
    }

    async def publish(text):
        async with ContainerClient.from_container_url(container_url, CREDENTIAL) as container:
            await container.upload_blob("fleet.yaml", text, overwrite=True)

    await publish(good)
    async with worker(app, settings) as host:
        assert (await host.timer("reconcile_fleet")).ok
    await publish(good.replace("min:", "minimum:"))
    web.resize(3)
    async with worker(app, settings) as restarted:
        assert "did you mean min?" in (await restarted.timer("reconcile_fleet")).error
        assert rig.capacities == [6]
        await publish(good.replace("min: 6", "min: 8"))
        assert (await restarted.timer("reconcile_fleet")).ok
    assert rig.capacities == [6, 8]


async def test_in_azure_a_local_folder_is_refused_as_the_store(worker, app, rig):
    settings = {"FLEETWARDEN_ENDPOINT": rig.endpoint, "IDENTITY_ENDPOINT": rig.endpoint}
    async with worker(app, settings) as host:
        assert "FLEETWARDEN_STATE" in (await host.timer("reconcile_fleet")).error


async def test_a_pass_is_exported_before_the_timer_returns(worker, app, rig, receiver):
    rig.add(4, policy={"signals": []})
    shutil.copy(rig.config, app)
    settings = {
        "FLEETWARDEN_ENDPOINT": rig.endpoint,
        "APPLICATIONINSIGHTS_CONNECTION_STRING": receiver.connection_string,
    }
    async with worker(app, settings) as host:
        tick = await host.timer("reconcile_fleet")
    decision, heartbeat = (each["message"] for each in receiver.telemetry("MessageData"))
    assert decision.startswith("web: no change")
    assert (tick.error, tick.logs) == ("", [f"INFO {heartbeat}"])
    assert receiver.telemetry("MetricData")


@pytest.mark.parametrize("function", ["handle_request", "handle_event"])
async def test_what_a_message_set_off_is_exported_before_its_function_returns(
    worker, app, rig, broker, receiver, function
):
    rig.azure.advance_to(wall_clock())
    web = rig.add(4, spot="Delete", policy={"signals": []})
    shutil.copy(rig.config, app)
    settings = {
        "FLEETWARDEN_ENDPOINT": rig.endpoint,
        "FLEETWARDEN_BUS": broker.connection_string,
        "APPLICATIONINSIGHTS_CONNECTION_STRING": receiver.connection_string,
    }
    body = (
        SCALE if function == "handle_request" else json.dumps(web.preempt("2").relayed()).encode()
    )
    async with worker(app, settings) as host:
        assert (await host.service_bus(function, body)).ok
    points = [point for each in receiver.telemetry("MetricData") for point in each["metrics"]]
    assert [each["value"] for each in points if each["name"] == "fleetwarden.pool.actions"] == [1]


async def test_the_local_settings_make_no_top_level_folder_which_would_restart_the_host(
    worker, app, rig, pytestconfig
):
    rig.add(4, policy={"signals": []})
    example = json.loads((pytestconfig.rootpath / "local.settings.example.json").read_text())
    state = example["Values"]["FLEETWARDEN_STATE"]
    shutil.copy(rig.config, app)
    (app / "local").mkdir()  # A checkout has it.
    async with worker(
        app, {"FLEETWARDEN_ENDPOINT": rig.endpoint, "FLEETWARDEN_STATE": state}
    ) as host:
        before = set(app.iterdir())
        assert (await host.timer("reconcile_fleet")).ok
    assert set(app.iterdir()) == before
    assert any((app / state).iterdir())

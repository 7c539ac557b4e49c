import asyncio
import json
import re
import shutil

import pytest

from fleetwarden.model.base import ConfigError
from fleetwarden.model.settings import Settings
from fleetwarden.sim import Fault
from tests.parts.launch import PATIENCE_SECONDS

SCALE = '{"pool": "web", "action": "scale", "by": 2, "reason": "[bold]launch[/x]"}'


def simulated(rig):
    return "--endpoint", rig.endpoint, "--now", rig.azure.now.isoformat()


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


async def test_run_once_acts_and_prints_one_json_document(rig, cli):
    rig.add(4, needs=6)
    result = await cli("run", "--once", "--json", *simulated(rig))
    web = json.loads(result.out)["pools"]["web"]
    assert (result.status, web["size"], web["wanted"], rig.capacities) == (0, 4, 6, [6])


async def test_plan_changes_nothing_even_with_a_message(rig, cli, tmp_path):
    rig.add(4)
    await rig.once()
    (tmp_path / "m.json").write_text(SCALE)
    before = files(tmp_path)
    result = await cli("plan", "--state", rig.state, "--message", "m.json", *simulated(rig))
    assert "would add 2" in result.out
    assert (files(tmp_path), rig.azure.writes) == (before, [])


async def test_the_same_message_file_acts_once_and_status_tells_of_it(rig, cli, tmp_path):
    rig.add(4)
    (tmp_path / "m.json").write_text(SCALE)
    for verdict in "accepted", "duplicate":
        result = await cli("run", "--once", "--message", "m.json", *simulated(rig))
        assert (result.status, rig.capacities) == (0, [6])
        assert verdict in result.out
    status = (await cli("status", "web")).out
    assert "add 2" in status
    assert "[bold]launch[/x]" in status
    assert "is the app running?" in status


async def test_a_message_file_can_be_a_vms_event(rig, cli, tmp_path):
    web = rig.add(4, spot="Delete")
    (tmp_path / "m.json").write_text(json.dumps(web.preempt("1").relayed()))
    result = await cli("run", "--once", "--message", "m.json", *simulated(rig))
    assert (result.status, rig.capacities) == (0, [5])


async def test_a_failed_pool_or_message_exits_with_1(rig, cli, tmp_path):
    rig.add(4, needs=6)
    (tmp_path / "m.json").write_text("{")
    assert (await cli("run", "--once", "--message", "m.json", *simulated(rig))).status == 1
    assert rig.capacities == [6]
    rig.azure.inject(Fault(status=403, code="AuthorizationFailed"))
    result = await cli("run", "--once", *simulated(rig))
    assert result.status == 1
    assert "AuthorizationFailed" in result.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("plan --now 2026-03-03T12:00:00Z", "only with --endpoint"),
        ("plan --endpoint http://127.0.0.1:9 --now noon", "--now takes a time"),
        ("plan --endpoint http://127.0.0.1:9", "cannot read fleet.yaml"),
        ("status", "no state folder"),
        ("status --state AccountKey=k", "not connection strings"),
        ("validate .", "cannot read ."),
        ("send scale web", "exactly one of"),
        ("send pause", "no queue to send to"),
        ("demo --trace none.csv", "cannot read none.csv"),
    ],
)
async def test_bad_usage_exits_with_2_and_names_the_cause(cli, arguments, message):
    result = await cli(*arguments.split())
    assert result.status == 2
    assert message in result.err


@pytest.mark.parametrize(
    "settings",
    [
        {"endpoint": ""},
        {"endpoint": "https://example.invalid"},
        {"endpoint": "http://127.0.0.1.example.invalid"},
        {"endpoint": "http://127.0.0.1@example.invalid"},
        {"endpoint": "127.0.0.1:8640"},
        {"state": "https://example.invalid/state"},
        {"config": "https://example.invalid/config/fleet.yaml"},
        {"bus_namespace": "example.invalid"},
        {"bus_connection": "Endpoint=sb://example.invalid/;SharedAccessKey=k"},
    ],
)
def test_with_an_endpoint_everything_must_be_on_loopback(settings):
    with pytest.raises(ConfigError, match="loopback"):
        Settings(**{"endpoint": "http://[::1]:8640"} | settings)


async def test_simulate_run_and_send_work_together(start, cli, broker, tmp_path, pytestconfig):
    shutil.copy(pytestconfig.rootpath / "fleet.example.yaml", tmp_path / "fleet.yaml")
    assert "workers: active" in (await cli("validate", "fleet.yaml")).out
    simulator = await start("simulate", "--port", 0)
    endpoint = re.search(r"http://[\d.:]+", (await simulator.stdout.readline()).decode())[0]
    env = {"FLEETWARDEN_BUS": broker.connection_string, "FLEETWARDEN_ENDPOINT": endpoint}
    daemon = await start("run", env=env)
    request = "send scale workers --instances 20 --reply-to replies"
    assert (await cli(*request.split(), env=env)).status == 0

    (reply,) = await broker.take("replies")
    assert json.loads(str(reply))["pools"][0]["wanted"] == 20
    waited = await cli("send", "protect", "workers", "--instance", 0, "--wait", env=env)
    assert (waited.status, waited.out) == (0, "done: instance 0 is protected\n")
    status = json.loads((await cli("status", "--json")).out)
    assert all(not pool["last"]["failed"] for pool in status["pools"].values())
    for process in daemon, simulator:
        process.terminate()
        assert await asyncio.wait_for(process.wait(), PATIENCE_SECONDS) == 0

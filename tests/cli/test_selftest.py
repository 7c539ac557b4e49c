"""`selftest` and `--version`, as a user runs them."""

import asyncio
import json
import signal
from importlib.metadata import version

import pytest

from fleetwarden.sim import Fault
from tests.parts.launch import PATIENCE_SECONDS
from tests.rig import MINUTE, resource, scale_set_id

SCRATCH = scale_set_id("scratch")


@pytest.fixture
def scratch(rig):
    """Half a minute goes by at each listing of its VMs."""
    tick = Fault(
        "GET", "scratch/virtualMachines$", None, before=lambda: rig.azure.advance(MINUTE / 2)
    )
    rig.azure.inject(tick)
    return rig.azure.add_scale_set(SCRATCH, 2, demand=0.3)


@pytest.fixture
def command(rig):
    return "selftest", SCRATCH, "--endpoint", rig.endpoint, "--interval", "0"


async def test_version(cli):
    done = await cli("--version")
    assert (done.status, done.out) == (0, f"fleetwarden {version('fleetwarden')}\n")


async def test_it_prints_what_held_and_saves_the_exchanges(rig, scratch, cli, command, tmp_path):
    rig.add(1, "production", policy={"instances": {"min": 4, "max": 9}})
    deployment = {"FLEETWARDEN_CONFIG": str(rig.config), "FLEETWARDEN_STATE": str(rig.state)}
    done = await cli(*command, typed="scratch\n", env=deployment)
    assert done.status == 0, done.err
    assert "held      restarts: Does a VM run again after a restart? Yes." in done.out
    assert "The size is back." in " ".join(done.out.split())
    (file,) = tmp_path.glob("selftest-*.json")
    saved = json.loads(file.read_text())
    assert saved["results"]["deletes"]["verdict"] == "held"
    assert {each["request"]["method"] for each in saved["exchanges"]} == {"GET", "PATCH", "POST"}
    assert (scratch.capacity, rig.calls("/production"), rig.state.exists()) == (2, [], False)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
async def test_a_signal_puts_the_size_back(rig, scratch, start, command, tmp_path, stop):
    before = list(scratch.vms)
    process = await start(*command, "--json", "--output", "found.json")
    rig.azure.inject(Fault("PATCH", status=None, before=lambda: process.send_signal(stop), times=1))
    out, _ = await asyncio.wait_for(process.communicate(b"scratch\n"), PATIENCE_SECONDS)
    report = json.loads(out)
    assert (process.returncode, report["finished"], report["restored"]) == (1, False, True)
    assert (rig.capacities, scratch.vms, scratch.capacity) == ([3], before, 2)
    assert json.loads((tmp_path / "found.json").read_text())["exchanges"]


@pytest.mark.parametrize(
    ("name", "typed", "why"),
    [
        (SCRATCH, "yes\n", "not confirmed, so nothing was changed"),
        (SCRATCH, "", "not confirmed, so nothing was changed"),
        ("", "", "name a scratch scale set"),
        (resource("Microsoft.Compute/availabilitySets/scratch"), "scratch\n", "not a scale set"),
    ],
)
async def test_it_refuses_before_any_write(rig, scratch, cli, tmp_path, name, typed, why):
    done = await cli("selftest", name, "--endpoint", rig.endpoint, typed=typed)
    assert (done.status, why in " ".join(done.err.split())) == (2, True)
    assert (rig.azure.writes, list(tmp_path.glob("*.json"))) == ([], [])


async def test_it_overwrites_no_file(rig, scratch, cli, command, tmp_path):
    (tmp_path / "mine.json").write_text("mine")
    done = await cli(*command, "--output", "mine.json", typed="scratch\n")
    assert (done.status, "File exists" in done.err) == (2, True)
    assert ((tmp_path / "mine.json").read_text(), len(rig.azure.calls)) == ("mine", 0)

"""The check is on wherever a simulator runs, and what it finds fails the run."""

import os
import subprocess
import sys

import pytest

from fleetwarden.cloud.pools.scale_set import parsing
from fleetwarden.sim import Fault
from tests.conformance import recorder
from tests.parts.reference import reference_folder
from tests.rig import CPU, resource

WRONG_CALL = """
from datetime import UTC, datetime
from fleetwarden.sim import Request, SimulatedAzure

def call():
    url = "http://arm/subscriptions?api-version=2022-12-01&top=1"
    SimulatedAzure(datetime.now(UTC)).handle(Request("GET", url, {"user-agent": "fleetwarden"}))
"""
SAID = "request GET /subscriptions: query parameter top is unknown"


async def test_every_call_of_the_engine_is_seen(rig, conformance):
    """The product is known by its user agent, so a client without that would go unchecked."""
    queue = resource("Microsoft.Storage/storageAccounts/shop/queueServices/default/queues/orders")
    rig.azure.set_queue(queue, lambda at: 10)
    rig.add(4, needs=6, policy={"signals": [CPU, {"queue": queue, "target": 10}]})
    await rig.run(6)
    conformance.assert_clean("VirtualMachineScaleSets.begin_update")
    assert "a storage queue's metadata" in conformance.exceptions
    undefined = rig.calls("/shop/orders") + rig.calls("/operations/") + rig.calls("/prices")
    assert conformance.requests.total() == len(rig.azure.calls) - len(undefined)


async def test_a_mistake_in_the_product_is_found_though_the_simulator_answers_it(
    rig, conformance, monkeypatch
):
    monkeypatch.setitem(parsing.API, "forceRefresh", "true")
    rig.add(4)
    assert (await rig.once()).size == 4
    with pytest.raises(AssertionError, match="query parameter forceRefresh is unknown"):
        conformance.assert_clean()


async def test_a_request_is_held_even_if_a_fault_answers_it(rig, conformance):
    rig.add(4)
    rig.azure.inject(Fault(status=500))
    await rig.once()
    assert conformance.requests
    with pytest.raises(AssertionError, match="saw no request of the product that was answered"):
        conformance.assert_clean()


async def test_a_run_without_a_named_operation_is_not_clean(rig, conformance):
    rig.add(4)
    await rig.once()
    with pytest.raises(AssertionError, match=r"saw no \['VirtualMachineScaleSets.begin_reimage'\]"):
        conformance.assert_clean("VirtualMachineScaleSets.begin_reimage")


def test_a_simulator_in_a_subprocess_is_checked_up_to_its_death(conformance, tmp_path):
    code = f"{WRONG_CALL}\ncall()\nimport os\nos._exit(0)"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert conformance.take_violations() == [SAID]


@pytest.fixture
def run_pytest(pytestconfig, tmp_path):
    """On one test, in a run of its own that has only this plugin."""

    def run(test, *options, **variables):
        (tmp_path / "test_it.py").write_text(WRONG_CALL + test)
        env = {name: value for name, value in os.environ.items() if name != recorder.FINDINGS}
        env["FLEETWARDEN_REFERENCE"] = str(reference_folder(pytestconfig))
        env["PYTHONPATH"] += os.pathsep + str(pytestconfig.rootpath)
        env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        command = [sys.executable, "-m", "pytest", "-p", "tests.conformance.plugin", *options]
        return subprocess.run(
            command, cwd=tmp_path, env=env | variables, capture_output=True, text=True, check=False
        )

    return run


@pytest.mark.usefixtures("conformance")
def test_a_violation_fails_a_test_that_never_asked_also_in_an_xdist_worker(run_pytest):
    result = run_pytest("def test_it(): call()", "-p", "xdist.plugin", "-n", "1")
    assert result.returncode == pytest.ExitCode.TESTS_FAILED
    assert SAID in result.stdout
    assert "conformance check: 1 requests" in result.stdout


@pytest.mark.parametrize(("required", "outcome"), [("1", "1 error"), ("", "1 skipped")])
def test_missing_definitions_are_told_and_fail_where_parts_are_required(
    run_pytest, tmp_path, required, outcome
):
    result = run_pytest(
        "def test_it(conformance): call()",
        FLEETWARDEN_REFERENCE=str(tmp_path),
        FLEETWARDEN_REQUIRE_PARTS=required,
    )
    assert "conformance check SKIPPED: no API definitions" in result.stdout
    assert outcome in result.stdout

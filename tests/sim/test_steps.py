import pytest

from tests.sim.client import MINUTE, SECOND, Client, refusal, status_codes

LADDER = ["restart", "redeploy", "reimage"]


@pytest.mark.parametrize("cure", [*LADDER, None])
@pytest.mark.parametrize("step", LADDER)
def test_a_step_cures_only_what_it_is_strong_enough_for(step, cure):
    client = Client(1)
    client.web.break_vm("0", cure)
    client.step(step)
    client.azure.advance(5 * MINUTE)
    assert bool(client.serving()) == (cure in LADDER[: LADDER.index(step) + 1])


@pytest.mark.parametrize(("step", "minutes"), [("restart", 2), ("redeploy", 5), ("reimage", 5)])
def test_a_vm_reads_updating_and_does_not_serve_during_a_step(step, minutes):
    client = Client(1)
    accepted = client.step(step)
    client.azure.advance(minutes * MINUTE - SECOND)
    assert status_codes(client.members()[0])[0] == "ProvisioningState/updating"
    assert (client.serving(), client.outcome(accepted)) == ([], "InProgress")
    client.azure.advance(SECOND)
    assert (client.serving(), client.outcome(accepted)) == (["0"], "Succeeded")


@pytest.mark.parametrize(
    "state", [("Succeeded", "stopped"), ("Succeeded", "deallocated"), ("Failed", None)]
)
def test_a_vm_that_is_not_running_can_be_started_but_not_restarted(state):
    client = Client(1)
    vm = client.web.vm("0")
    vm.provisioning, vm.power = state
    assert refusal(client.step("restart")) == (409, "OperationNotAllowed")
    client.step("start")
    client.azure.advance(2 * MINUTE)
    assert (vm.provisioning, vm.is_serving) == ("Succeeded", True)


def test_starting_a_running_vm_cures_nothing():
    client = Client(1)
    client.web.break_vm("0")
    accepted = client.step("start")
    client.azure.advance(5 * MINUTE)
    assert (client.outcome(accepted), client.serving()) == ("Succeeded", [])


def test_steps_are_refused_when_unsupported_or_the_vm_is_busy_leaving_or_missing():
    client = Client()
    client.web.refused_steps = {"reimage"}
    client.step("restart", "1")
    client.delete("2")
    replies = [client.step("reimage"), *(client.step("redeploy", each) for each in "123")]
    assert [reply.status for reply in replies] == [400, 409, 409, 404]


def test_a_stall_holds_a_step():
    client = Client(1)
    client.web.stall_operations = True
    accepted = client.step("restart")
    client.azure.advance(30 * MINUTE)
    assert (client.outcome(accepted), client.serving()) == ("InProgress", [])
    client.web.stall_operations = False
    client.azure.advance(MINUTE)
    assert client.outcome(accepted) == "Succeeded"


def test_a_step_does_not_bring_back_a_vm_that_was_evicted_meanwhile():
    client = Client(1, spot="Deallocate")
    accepted = client.step("restart")
    client.web.evict("0")
    client.azure.advance(2 * MINUTE)
    assert client.outcome(accepted) == "Canceled"
    codes = status_codes(client.members()[0])
    assert codes == ["ProvisioningState/succeeded", "PowerState/deallocated"]


@pytest.mark.parametrize("is_on", [False, True])
def test_quirks_decide_how_the_set_and_health_read_during_a_step(is_on):
    quirks = {"steps_update_the_set": is_on, "health_outlasts_reboot": is_on}
    client = Client(1, quirks, health_extension=True)
    client.step("restart")
    expected = ("Updating", ["healthy"]) if is_on else ("Succeeded", [None])
    assert (client.state(), client.health()) == expected

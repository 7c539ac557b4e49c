import pytest

from tests.sim.client import MINUTE, PLAIN_VMS, SECOND, WEB, Client, refusal


def published(client):
    fields = [each["data"]["resourceInfo"]["properties"] for each in client.azure.event_grid]
    return [(each["EventType"], each["EventStatus"]) for each in fields]


@pytest.mark.parametrize("reads_deleting", [False, True])
def test_a_deleted_vm_serves_until_its_notice_runs_out(reads_deleting):
    quirks = {"deleting_during_notice": reads_deleting}
    client = Client(2, quirks, terminate_notice=5 * MINUTE, event_grid=True)
    accepted = client.delete("1")
    client.azure.advance(5 * MINUTE - SECOND)
    assert client.serving() == ["0", "1"]
    assert (client.web.vm("1").provisioning == "Deleting") == reads_deleting
    assert client.delete("1").status == 400
    client.azure.advance(SECOND)
    assert (client.serving(), client.outcome(accepted)) == (["0"], "InProgress")
    client.azure.advance(MINUTE)
    assert (client.ids(), client.outcome(accepted), client.web.events) == (["0"], "Succeeded", [])
    assert [status for _, status in published(client)] == ["Scheduled", "Started", "Completed"]


def test_an_approved_delete_waits_for_the_other_pending_ones():
    client = Client(terminate_notice=15 * MINUTE)
    client.patch(1)
    first, second = client.web.events
    assert client.acknowledge(first.id.lower()).status == 200
    client.azure.advance(2 * MINUTE)
    assert (first.acknowledged, first.status, len(client.serving())) == (True, "Scheduled", 3)
    client.acknowledge(second.id)
    client.azure.advance(MINUTE)
    assert client.ids() == ["0"]
    assert [call.path.rpartition("/")[2] for call in client.azure.writes[1:]] == ["acknowledge"] * 2
    assert refusal(client.acknowledge(first.id)) == (404, "NotFound")


@pytest.mark.parametrize(("step", "minutes"), [("restart", 15), ("redeploy", 10)])
def test_an_ordered_step_waits_unless_it_is_approved(step, minutes):
    client = Client(2, approves_restarts=False)
    client.step(step, "0")
    client.step(step, "1")
    client.acknowledge(client.web.events[0].id)
    assert client.serving() == ["1"]
    client.azure.advance(minutes * MINUTE - SECOND)
    assert client.serving() == ["0", "1"]
    client.azure.advance(SECOND)
    assert client.serving() == ["0"]


def test_deleting_a_vm_cancels_the_restart_that_it_was_waiting_for():
    client = Client(approves_restarts=False, event_grid=True)
    accepted = client.step("restart")
    client.delete("0")
    client.azure.advance(MINUTE)
    assert published(client) == [("Reboot", "Scheduled"), ("Reboot", "Canceled")]
    assert client.outcome(accepted) == "Canceled"


def test_a_platform_reboot_takes_its_vms_down_for_a_while_and_a_canceled_one_does_not():
    client = Client()
    client.web.schedule("Reboot", ["0", "1"], 15 * MINUTE)
    client.web.schedule("Redeploy", ["2"], 15 * MINUTE).cancel()
    client.azure.advance(15 * MINUTE)
    assert client.serving() == ["2"]
    client.azure.advance(2 * MINUTE)
    assert (len(client.serving()), client.web.events, client.azure.event_grid) == (3, [], [])


def test_both_channels_carry_the_same_fields_and_a_started_event_has_no_deadline():
    client = Client(flexible=True)
    name = client.web.vms[0].name
    event = client.web.schedule("Freeze", [name], 15 * MINUTE)
    relayed, envelope = event.relayed(), event.envelope()
    assert (relayed["resource"], relayed["event"]["Resources"]) == (WEB, [name])
    assert relayed["event"]["NotBefore"] == "Tue, 03 Mar 2026 12:15:00 GMT"
    assert envelope["data"]["resourceInfo"]["properties"] == relayed["event"]
    assert envelope["subject"].startswith(f"{WEB.lower()}/providers/microsoft.maintenance/")
    client.acknowledge(event.id, f"{PLAIN_VMS}/{name}")
    assert (event.status, event.relayed()["event"]["NotBefore"]) == ("Started", "")


@pytest.mark.parametrize(("policy", "capacity"), [("Deallocate", 2), ("Delete", 1)])
@pytest.mark.parametrize(("timeout", "restored"), [(60, True), (15, False)])
def test_a_preempted_vm_goes_in_thirty_seconds_and_may_be_restored(
    policy, capacity, timeout, restored
):
    client = Client(2, spot=policy, spot_restore=timeout * MINUTE)
    event = client.web.preempt("0")
    client.azure.advance(29 * SECOND)
    assert len(client.serving()) == 2
    client.azure.advance(SECOND)
    assert (client.serving(), client.capacity(), event.status) == (["1"], capacity, "Completed")
    client.azure.advance(24 * MINUTE)
    assert (len(client.serving()), client.capacity()) == ((2, 2) if restored else (1, capacity))


def test_spot_restore_leaves_a_vm_that_was_deleted_since():
    client = Client(2, spot="Deallocate", spot_restore=60 * MINUTE)
    client.web.evict("0")
    client.delete("0")
    client.azure.advance(30 * MINUTE)
    assert (client.ids(), client.capacity()) == (["1"], 1)

import pytest

from tests.sim.client import MINUTE, SECOND, Client, refusal, status_codes


def error(client, accepted):
    return client.poll(accepted).body["error"]["code"]


def test_spot_past_its_room_is_refused_at_once_and_nothing_changes():
    client = Client(spot="Delete")
    client.web.room = 4
    assert refusal(client.patch(5)) == (409, "SkuNotAvailable")
    assert (client.capacity(), client.state()) == (3, "Succeeded")
    assert client.patch(4).status == 200
    assert refusal(client.patch(5)) == (409, "SkuNotAvailable")  # A booting VM takes room.
    client.web.room = None
    assert client.patch(5).status == 200


@pytest.mark.parametrize("leaves_vms", [True, False])
@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({}, "AllocationFailed"),
        ({"zones": ("1",)}, "ZonalAllocationFailed"),
        ({"zones": ("1",), "spot": "Delete"}, "ZonalAllocationFailed"),
    ],
)
def test_a_growth_past_the_room_fails_in_its_operation(options, code, leaves_vms):
    quirks = {"failed_growth_leaves_vms": leaves_vms, "spot_refused_at_once": False}
    client = Client(quirks=quirks, **options)
    client.web.room = 4
    accepted = client.patch(5)
    client.azure.advance(20 * SECOND)
    assert error(client, accepted) == code
    failed = [status_codes(vm) for vm in client.members()[3:]]
    assert failed == [[f"ProvisioningState/failed/{code}"]] * 2 * leaves_vms
    assert (client.capacity(), len(client.web.in_room())) == (5, 3)


def test_a_set_can_be_told_how_to_refuse():
    client = Client()
    client.web.room, client.web.no_room_error = 3, "SkuNotAvailable"
    assert refusal(client.patch(4)) == (409, "SkuNotAvailable")
    client.web.no_room_error = "OverconstrainedAllocationRequest"
    accepted = client.patch(4)
    client.azure.advance(MINUTE)
    assert error(client, accepted) == "OverconstrainedAllocationRequest"


@pytest.mark.parametrize("leaves_vms", [True, False])
def test_a_growth_may_get_the_vms_that_fit(leaves_vms):
    quirks = {"growth_partly_succeeds": True, "failed_growth_leaves_vms": leaves_vms}
    client = Client(quirks=quirks, spot="Delete")
    client.web.room = 5
    accepted = client.patch(6)
    client.azure.advance(MINUTE)
    states = [vm.provisioning for vm in client.web.vms[3:]]
    assert states == ["Creating", "Creating"] + ["Failed"] * leaves_vms
    assert client.outcome(accepted) == "InProgress"
    client.azure.advance(3 * MINUTE)
    assert (error(client, accepted), len(client.serving())) == ("AllocationFailed", 5)
    assert refusal(client.patch(7)) == (409, "SkuNotAvailable")


@pytest.mark.parametrize(("policy", "capacity"), [("Delete", 2), ("Deallocate", 5)])
def test_less_room_evicts_the_oldest_spot_vms(policy, capacity):
    client = Client(5, spot=policy)
    client.web.room = 2
    assert (client.serving(), client.capacity(), client.web.events) == (["3", "4"], capacity, [])


def test_a_vm_gets_one_notice_and_serves_until_it_ends():
    client = Client(5, spot="Delete")
    client.web.set_room(4, notice=True)
    client.web.set_room(3, notice=True)
    events = [(each.type, each.names) for each in client.web.events]
    assert events == [("Preempt", ["web_0"]), ("Preempt", ["web_1"])]
    assert len(client.serving()) == 5
    client.azure.advance(30 * SECOND)
    assert client.ids() == ["2", "3", "4"]


def test_regular_vms_outlast_their_room_and_can_still_be_removed():
    client = Client()
    client.web.room = 0
    assert len(client.serving()) == 3
    assert client.delete("0").status == 202


def test_spot_restore_waits_for_room():
    client = Client(1, spot="Deallocate", spot_restore=60 * MINUTE)
    client.web.room = 0
    client.azure.advance(30 * MINUTE)
    assert client.serving() == []
    client.web.room = None
    client.azure.advance(12 * MINUTE)
    assert client.serving() == ["0"]

import json

import pytest

from tests.sim.client import MINUTE, SECOND, START, Client, status_codes

NO_ROOM = "OverconstrainedAllocationRequest"


def test_starting_vms_serve_spread_evenly_and_are_older_the_lower_their_id():
    vms = Client(6, zones=("1", "2", "3"), fault_domains=2).web.serving
    times = [vm.created for vm in vms]
    assert times == sorted(set(times))
    assert times[-1] < START
    assert len({(vm.zone, vm.fault_domain) for vm in vms}) == 6


def test_new_vms_serve_once_they_have_booted():
    client = Client()
    accepted = client.patch(5)
    client.azure.advance(4 * MINUTE - SECOND)
    assert (client.capacity(), client.state(), len(client.web.serving)) == (5, "Updating", 3)
    assert client.poll(accepted).body["status"] == "InProgress"
    client.azure.advance(SECOND)
    assert (client.state(), len(client.web.serving)) == ("Succeeded", 5)
    assert client.poll(accepted).body["status"] == "Succeeded"


def test_a_write_that_changes_nothing_keeps_the_etag():
    client = Client()
    assert client.patch(3).headers["etag"] == '"1"'
    assert client.patch(4).headers["etag"] == '"2"'


@pytest.mark.parametrize(("at_once", "meanwhile"), [(True, 2), (False, 3)])
def test_a_named_delete_lowers_capacity_once_and_ignores_protection(at_once, meanwhile):
    client = Client(quirks={"capacity_drops_at_once": at_once})
    client.web.vm("1").protect_from_actions = True
    accepted = client.delete("1", "1")
    assert (client.capacity(), client.ids()) == (meanwhile, ["0", "1", "2"])
    assert client.poll(accepted, "location").status == 202
    client.azure.advance(MINUTE)
    assert (client.capacity(), client.ids()) == (2, ["0", "2"])


@pytest.mark.parametrize("changes", [True, False])
def test_a_delete_may_change_the_etag(changes):
    client = Client(quirks={"deletes_change_etag": changes})
    client.delete("1")
    client.azure.advance(MINUTE)
    assert (client.get().body["etag"] != '"1"') == changes


def test_a_vm_deleted_while_booting_never_serves():
    client = Client(delete_time=10 * MINUTE)
    client.patch(4)
    client.delete("3")
    client.azure.advance(5 * MINUTE)
    assert client.web.vm("3").provisioning == "Deleting"


def test_lowering_capacity_lets_azure_choose_among_the_unprotected():
    client = Client(4)
    client.web.vm("3").protect_from_scale_in = True
    client.patch(2)
    client.azure.advance(MINUTE)
    assert client.ids() == ["0", "3"]
    client.patch(0)
    client.azure.advance(MINUTE)
    assert (client.capacity(), client.ids()) == (1, ["3"])


def test_azures_victims_are_those_of_the_documented_tables(reference):
    cases = json.loads((reference / "azure/scale_in_examples.json").read_text())["cases"]
    tables = [case for case in cases if case["origin"] == "documented_table"]
    assert tables
    for case in tables:
        zones = {number - 1: zone for zone, ids in case["start"].items() for number in ids}
        client = Client(len(zones), scale_in_rule=case["policy"])
        for position, zone in zones.items():
            client.web.vms[position].zone = zone
        for number in case["removed"]:
            client.web.resize(client.web.capacity - 1)
            assert client.web.vm(str(number - 1)).provisioning == "Deleting"


def test_a_failed_growth_may_leave_powerless_vms_holding_capacity():
    client = Client()
    client.web.fail_growth = NO_ROOM
    accepted = client.patch(4)
    client.azure.advance(20 * SECOND)
    operation = client.poll(accepted).body
    assert (operation["status"], operation["error"]["code"]) == ("Failed", NO_ROOM)
    assert status_codes(client.members()[3]) == [f"ProvisioningState/failed/{NO_ROOM}"]
    assert client.capacity() == 4


def test_a_failed_growth_may_leave_only_capacity_which_the_next_write_fills():
    client = Client(quirks={"failed_growth_leaves_vms": False})
    client.web.fail_growth = NO_ROOM
    client.patch(5)
    client.azure.advance(MINUTE)
    assert (client.capacity(), len(client.ids()), client.state()) == (5, 3, "Failed")
    client.web.fail_growth = None
    client.patch(5)
    client.azure.advance(4 * MINUTE)
    assert (len(client.web.serving), client.state()) == (5, "Succeeded")


def test_stalled_operations_end_only_once_released():
    client = Client()
    client.web.stall_operations = True
    accepted = client.patch(4)
    client.azure.advance(60 * MINUTE)
    assert (client.poll(accepted).body["status"], len(client.web.serving)) == ("InProgress", 3)
    client.web.stall_operations = False
    client.azure.advance(MINUTE)
    assert (client.poll(accepted).body["status"], len(client.web.serving)) == ("Succeeded", 4)


def test_a_later_write_may_cancel_an_operation_whose_vms_carry_on():
    client = Client(quirks={"writes_preempt": True})
    first = client.patch(4)
    client.delete("0")
    client.azure.advance(4 * MINUTE)
    operation = client.poll(first).body
    assert (operation["status"], operation["error"]["code"]) == ("Canceled", "OperationPreempted")
    assert [vm.instance_id for vm in client.web.serving] == ["1", "2", "3"]


@pytest.mark.parametrize(("reuses", "new_id"), [(True, "0"), (False, "3")])
def test_an_instance_id_may_come_back_on_a_different_vm(reuses, new_id):
    client = Client(quirks={"reuses_instance_ids": reuses})
    old = client.web.vm("0")
    client.delete("0")
    client.azure.advance(MINUTE)
    client.patch(3)
    assert client.web.vm(new_id).vm_id != old.vm_id


def test_overprovisioned_vms_come_and_go_outside_quota():
    client = Client(overprovision=True)
    client.azure.core_quota = 18
    client.patch(8)
    assert (client.capacity(), len(client.ids())) == (8, 9)
    assert client.patch(9).status == 200
    client.azure.advance(4 * MINUTE)
    assert (client.capacity(), len(client.ids())) == (9, 9)


@pytest.mark.parametrize(("policy", "left"), [("Deallocate", 3), ("Delete", 2)])
def test_an_eviction_follows_the_sets_policy(policy, left):
    client = Client(spot=policy)
    client.web.evict("1")
    assert (client.capacity(), len(client.ids()), len(client.web.serving)) == (left, left, 2)


def test_the_seed_alone_decides_the_replies():
    def run(seed):
        client = Client(flexible=True, seed=seed)
        return client.patch(5).headers, client.ids()

    assert run(1) == run(1) != run(2)

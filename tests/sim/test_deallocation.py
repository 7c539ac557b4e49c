from datetime import timedelta

import pytest

from tests.sim.client import MINUTE, SECOND, WEB, Client, refusal

HOUR = timedelta(hours=1)
either_mode = pytest.mark.parametrize("flexible", [False, True])


def parked(**options):
    client = Client(2, **options)
    vm = client.web.vms[0]
    accepted = client.step("deallocate", vm.instance_id)
    assert (vm.power, vm.is_serving) == ("deallocating", False)
    client.azure.advance(MINUTE)
    assert (client.outcome(accepted), vm.power) == ("Succeeded", "deallocated")
    return client, vm


@either_mode
def test_a_deallocated_vm_counts_in_capacity_and_growth_does_not_start_it(flexible):
    client, vm = parked(flexible=flexible)
    assert client.capacity() == 2
    client.patch(3)
    client.azure.advance(5 * MINUTE)
    assert (vm.power, len(client.ids())) == ("deallocated", 3)


@either_mode
def test_a_start_has_its_own_time_and_then_the_app_comes_up(flexible):
    client, vm = parked(flexible=flexible, start_time=MINUTE, health_extension=True)
    client.web.healthy_after = 2 * MINUTE
    client.step("start", vm.instance_id)
    seen = []
    for _ in range(4):
        seen.append((client.web.health_of(vm), vm.is_serving))
        client.azure.advance(MINUTE)
    assert seen == [(None, False), ("unhealthy", False), ("unhealthy", False), ("healthy", True)]


@either_mode
def test_a_start_does_not_apply_the_latest_model(flexible):
    client, vm = parked(flexible=flexible)
    client.web.update_model()
    client.step("start", vm.instance_id)
    client.azure.advance(5 * MINUTE)
    member = client.get(f"{WEB}/virtualMachines/{vm.instance_id}").body
    assert (vm.is_serving, member["properties"]["latestModelApplied"]) == (True, False)


@either_mode
def test_an_ephemeral_disk_cannot_be_deallocated(flexible):
    client = Client(1, flexible=flexible, ephemeral_disk=True)
    reply = client.step("deallocate", client.web.vms[0].instance_id)
    assert (refusal(reply), len(client.serving())) == ((409, "OperationNotAllowed"), 1)


@either_mode
def test_deallocating_reserves_no_room(flexible):
    client, vm = parked(flexible=flexible, zones=("1",))
    client.web.room = 1
    accepted = client.step("start", vm.instance_id)
    client.azure.advance(20 * SECOND)
    assert client.poll(accepted).body["error"]["code"] == "ZonalAllocationFailed"
    assert (vm.provisioning, vm.power) == ("Failed", "deallocated")
    client.web.room = 2
    client.step("start", vm.instance_id)
    client.azure.advance(2 * MINUTE)
    assert (vm.is_serving, vm.is_allocated) == (True, True)


def test_an_evicted_vm_is_refused_a_start_at_once():
    client = Client(2, spot="Deallocate")
    client.web.room = 1
    assert refusal(client.step("start", "0")) == (409, "SkuNotAvailable")
    assert client.step("restart", "1").status == 202


def test_a_delete_supersedes_a_deallocation():
    client = Client()
    accepted = client.step("deallocate")
    assert refusal(client.step("start")) == (409, "Conflict")
    client.delete("0")
    assert refusal(client.step("deallocate")) == (409, "OperationNotAllowed")
    client.azure.advance(MINUTE)
    assert (client.outcome(accepted), client.ids()) == ("Canceled", ["1", "2"])


def test_a_deallocated_vm_is_billed_only_for_its_disk():
    client = Client(2)
    meter = client.web.start_meter()
    client.azure.advance(HOUR / 2)
    client.step("deallocate")
    client.azure.advance(HOUR)
    assert (meter.vm_hours, meter.spot_hours, meter.disk_hours) == pytest.approx((2, 0, 3))


def test_booting_is_billed_but_not_a_refused_vm_or_an_ephemeral_disk():
    client = Client(0, {"growth_partly_succeeds": True}, spot="Delete", ephemeral_disk=True)
    meter, client.web.room = client.web.start_meter(), 2
    client.patch(5)
    client.azure.advance(HOUR)
    assert (meter.vm_hours, meter.spot_hours, meter.disk_hours) == pytest.approx((2, 2, 0))

"""Warm VMs, and scale-in under Azure's own priority mix."""

import pytest

from fleetwarden.sim import Fault
from tests.rig import MINUTE, codes, load
from tests.service_rig import SPOT, Shop

WARM = {"instances": {"min": 2, "max": 20, "warm": 3}, "scale_in": {"after": "1m"}}


def off(scale_set):
    return sum(vm.power == "deallocated" for vm in scale_set.vms)


async def shrunk(rig, **options):
    web = rig.add(8, needs=2, policy=WARM, health_extension=True, **options)
    await rig.run(20)
    return web


@pytest.mark.parametrize("flexible", [False, True], ids=["uniform", "flexible"])
async def test_scale_in_keeps_some_warm_and_growth_starts_those_first(rig, flexible):
    web = await shrunk(rig, flexible=flexible)
    assert (len(web.serving), off(web), len(web.vms)) == (2, 3, 5)
    web.healthy_after = 3 * MINUTE
    await rig.ask("scale", at_least=6)
    reports = await rig.run(15)
    assert [step for step, _ in rig.repairs] == ["start"] * 3
    assert (len(web.serving), len(web.vms), rig.capacities) == (6, 6, [6])
    assert not any(codes(each) & {"mass_failure", "mismatch"} for each in reports)


async def test_a_refused_start_is_made_up_with_a_new_vm_in_the_same_pass(rig):
    web = await shrunk(rig)
    rig.azure.faults.append(Fault("POST", "/start$", 409, "AllocationFailed"))
    await rig.ask("scale", at_least=4)
    assert len(web.vms) - off(web) == 4


@pytest.mark.parametrize("flexible", [False, True], ids=["uniform", "flexible"])
async def test_an_outdated_vm_is_not_kept(rig, flexible):
    web = await shrunk(rig, flexible=flexible)
    web.update_model()
    await rig.run(12)
    assert (len(web.vms), off(web)) == (2, 0)


async def test_a_lower_warm_deletes_only_those_that_we_deallocated(rig):
    web = await shrunk(rig)
    web.deallocate(theirs := web.serving[0])
    rig.configure(instances={"min": 2, "max": 20})
    await rig.run(15)
    assert [vm for vm in web.vms if vm.power == "deallocated"] == [theirs]


async def test_an_ephemeral_disk_is_not_kept_and_the_report_says_so(rig):
    web = await shrunk(rig, ephemeral_disk=True)
    assert (len(web.vms), "not_warm" in codes(await rig.once())) == (2, True)


async def test_a_refused_deallocation_does_not_hold_up_scale_in(rig):
    rig.azure.faults.append(Fault("POST", "/deallocate$", 403, "AuthorizationFailed"))
    web = await shrunk(rig)
    await rig.run(15)
    assert len(web.vms) == 2


async def test_a_regular_member_falls_back_on_its_warm_vms(rig):
    keys = {"regular": {"instances": {"warm": 4}}}
    shop = Shop(rig, {"spot": (0, SPOT), "regular": (4, {})}, keys=keys)
    await shop.until(lambda: off(shop["regular"]) == 4, within=45)
    await shop.run(5)
    shop["spot"].set_room(0)
    assert await shop.until(lambda: shop.load.serving == 4, within=6) <= 2
    assert len(shop["regular"].vms) == 4


@pytest.mark.parametrize(("needs", "regular"), [(14, 9), (11, 7), (5, 4), (3, 3)])
async def test_scale_in_keeps_the_base_and_ratio_of_a_priority_mix(rig, needs, regular):
    options = {"flexible": True, "spot": "Delete", "priority_mix": (4, 50)}
    web = rig.add(20, policy={"scale_in": {"after": "1m", "rule": "OldestVM"}}, **options)
    web.demand = load(needs - 0.5)
    await rig.ask("scale", instances=needs, ttl="2h")
    await rig.run(25)
    assert (len(web.vms), sum(not web.is_spot(vm) for vm in web.vms)) == (needs, regular)

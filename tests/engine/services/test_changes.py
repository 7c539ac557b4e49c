"""A service stays right when people change it, or change its scale sets."""

import pytest

from fleetwarden.sim import Quirks
from tests.rig import alerts, codes, says
from tests.service_rig import SPOT, Shop

HEALTH = {"health_extension": True}


async def test_a_new_member_keeps_the_vms_that_carry_load(rig):
    shop = Shop(rig, {"spot": (5, SPOT), "regular": (0, {}), "added": (5, SPOT)})
    members = rig.pools["shop"]["members"]
    rig.configure("shop", members={name: members[name] for name in ("spot", "regular")})
    await shop.run(8)
    rig.configure("shop", members=members)
    await shop.run(15)
    assert (shop.lowest, rig.deletes) == (10, [])


async def test_a_new_weight_removes_nothing_that_is_needed(rig):
    shop = Shop(rig, {"spot": (10, SPOT), "regular": (0, {})})
    await shop.run(8)
    rig.configure("shop", members={n: {"resource": shop[n].id, "weight": 2} for n in shop.sets})
    await shop.run(15)
    assert shop.sizes == {"spot": 10, "regular": 0}
    assert not rig.deletes


async def test_a_spot_vm_that_a_person_deallocates_is_no_eviction(rig):
    shop = Shop(rig, {"spot": (4, SPOT), "regular": (0, {})})
    await shop.run(3)
    shop["spot"].deallocate(shop["spot"].vm("1"))
    reports = await shop.run(8)
    assert not any("evicted" in codes(each) for each in reports)
    assert (shop.serving, rig.deletes) == ({"spot": 4, "regular": 0}, [])


@pytest.mark.parametrize("obstacle", ["quota", "pause"])
async def test_a_size_that_was_never_reached_is_not_bought_later(rig, obstacle):
    shop = Shop(rig, {"spot": (4, SPOT), "regular": (0, {})})
    await shop.run(6)
    if obstacle == "quota":
        rig.azure.quotas.spot, rig.azure.quotas.cores = 8, 0
    else:
        await shop.ask("pause", ttl="4h")
    await shop.ask("scale", at_least=40, ttl="5m")
    assert (await shop.run(7))[-1].wanted == 4
    rig.azure.quotas.spot = rig.azure.quotas.cores = None
    await shop.ask("resume")
    await shop.run(20)
    assert sum(len(each.vms) for each in shop.sets.values()) == 4


async def test_protected_vms_of_a_flexible_member_stay_until_that_is_lifted(rig):
    flexible = {"flexible": True, **HEALTH}
    shop = Shop(rig, {"spot": (0, SPOT | flexible), "regular": (4, flexible)})
    for vm in shop["regular"].vms:
        vm.protect_from_scale_in = True
    reports = await shop.run(70)
    assert sum(action.kind == "grow" for each in reports for action in each.actions) == 1
    assert shop.sizes == {"spot": 0, "regular": 4}
    for vm in shop["regular"].vms:
        vm.protect_from_scale_in = False
    await shop.until(lambda: shop.sizes == {"spot": 4, "regular": 0}, within=80)


@pytest.mark.parametrize("quirks", [Quirks(failed_growth_leaves_vms=False)])
async def test_clearing_unfilled_capacity_does_not_shrink_the_service(rig):
    keys = {"a": {"price": 0.1}, "b": {"price": 0.2}}
    policy = {"instances": {"min": 2, "max": 10}, "signals": []}
    shop = Shop(rig, {"a": (2, {}), "b": (0, {})}, keys=keys, policy=policy)
    await shop.run(2)
    shop["a"].room = 2
    await shop.ask("scale", at_least=8, ttl="15m")
    await shop.run(20)
    shop["a"].write_capacity(2)
    await shop.run(8)
    assert shop.serving == {"a": 2, "b": 6}


async def test_a_size_that_whole_vms_cannot_meet_says_so(rig):
    keys = {"spot": {"weight": 2}, "regular": {"weight": 2}}
    shop = Shop(rig, {"spot": (2, SPOT), "regular": (0, {})}, keys=keys)
    await shop.run(2)
    await shop.ask("scale", instances=5, ttl="2h")
    last = (await shop.run(18))[-1]
    assert says(last, "Cause: 1 short: the lightest VM weighs 2, and the size may not pass 5")


async def test_observe_mode_reports_no_fallback(rig):
    shop = Shop(rig, {"spot": (4, SPOT), "regular": (6, {})}, policy={"mode": "observe"})
    await shop.run(6)
    shop["spot"].evict_oldest(1)
    assert not any("fallback" in alerts(each) for each in await shop.run(34))


async def test_with_no_disruption_allowed_no_copy_is_bought(rig):
    shop = Shop(rig, {"spot": (0, SPOT), "regular": (6, {})}, policy={"disruption": 0})
    await shop.run(10)
    assert shop.sizes == {"spot": 0, "regular": 6}

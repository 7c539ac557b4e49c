"""A service buys the cheapest capacity, falls back when that is lost, and goes back."""

import pytest

from fleetwarden.sim import Fault, Quirks
from tests.rig import alerts, codes, says
from tests.service_rig import SPOT, Shop


async def test_growth_goes_to_spot_above_the_regular_floor(rig):
    limits = {"instances": {"min": 2, "max": 80, "regular": 2}}
    shop = Shop(rig, {"spot": (4, SPOT), "regular": (0, {})}, needs=6, policy=limits)
    await shop.run(15)
    assert shop.serving == {"spot": 4, "regular": 2}
    shop.need(9)
    await shop.run(12)
    assert shop.serving == {"spot": 7, "regular": 2}


async def test_the_cheapest_is_by_price_for_its_weight(rig):
    keys = {"small": {"price": 0.1}, "large": {"price": 0.3, "weight": 4}}
    shop = Shop(rig, {"small": (4, {}), "large": (1, {})}, keys=keys)
    last = (await shop.run(25))[-1]
    assert (shop.serving, shop.lowest) == ({"small": 0, "large": 2}, 8)
    assert (last.size, last.wanted, last.members["large"].size) == (8, 8, 2)
    assert says(last, "58.5% on 8 instances, which needs 8")


@pytest.mark.parametrize("flexible", [False, True], ids=["uniform", "flexible"])
@pytest.mark.parametrize("policy", ["Delete", "Deallocate"])
async def test_a_wave_falls_back_at_once_and_goes_back_with_no_dip(rig, policy, flexible):
    both = {"flexible": flexible, "health_extension": True}
    shop = Shop(rig, {"spot": (10, {"spot": policy, **both}), "regular": (0, both)})
    await shop.run(6)
    shop["spot"].set_room(0)
    [first] = await shop.run()
    assert [str(each) for each in first.actions if each.kind == "grow"] == ["add 10 to regular"]
    assert "evicted" in codes(first)
    reports = await shop.run(40)
    assert shop.serving == {"spot": 0, "regular": 10}
    assert not any("mass_failure" in codes(each) for each in reports)
    assert set().union(*map(alerts, reports)) == {"fallback"}

    shop["spot"].set_room(None)
    shop.lowest = shop.load.serving
    await shop.until(lambda: shop.sizes == {"spot": 10, "regular": 0}, within=60)
    last = (await shop.run(5))[-1]
    assert (shop.lowest, len(shop["spot"].vms), alerts(last)) == (10, 10, set())


async def test_a_cheaper_member_is_tried_with_one_vm(rig):
    shop = Shop(rig, {"spot": (6, SPOT), "regular": (0, {})})
    await shop.run(2)
    shop["spot"].set_room(0)
    await shop.run(60)
    asked = [
        call.body["sku"]["capacity"] for call in rig.azure.writes if call.path.endswith("spot")
    ]
    assert set(asked) == {1}


@pytest.mark.parametrize("refusal", ["capacity", "spot quota", "family quota"])
async def test_a_refusal_tries_the_next_member_in_the_same_pass(rig, refusal):
    first = SPOT if refusal != "family quota" else {"family": "E"}
    keys = {"first": {"price": 0.1}, "second": {"price": 0.2}}
    shop = Shop(rig, {"first": (4, first), "second": (0, {})}, keys=keys)
    await shop.run(2)
    if refusal == "capacity":
        shop["first"].room = 4
    elif refusal == "spot quota":
        rig.azure.quotas.spot = 8
    else:
        rig.azure.quotas.families["standardESv5Family"] = 8
    await shop.ask("scale", at_least=10)
    assert shop.sizes == {"first": 4, "second": 6}


async def test_what_quota_is_left_is_taken_first(rig):
    shop = Shop(rig, {"spot": (4, SPOT), "regular": (0, {})})
    await shop.run(2)
    rig.azure.quotas.spot = 14
    await shop.ask("scale", at_least=10)
    assert shop.sizes == {"spot": 7, "regular": 3}


async def test_an_allocation_that_fails_later_is_made_up_elsewhere(rig):
    shop = Shop(rig, {"spot": (4, SPOT), "regular": (0, {})})
    await shop.run(2)
    shop["spot"].room, shop["spot"].no_room_error = 4, "ZonalAllocationFailed"
    await shop.ask("scale", at_least=10, ttl="2h")
    assert await shop.until(lambda: shop.load.serving == 10, within=10) <= 7
    await shop.run(30)
    assert shop.serving == {"spot": 4, "regular": 6}


async def test_when_every_member_refuses_the_shortage_says_why(rig):
    shop = Shop(
        rig, {"spot": (2, SPOT), "regular": (2, {})}, policy={"instances": {"min": 8, "max": 9}}
    )
    shop["spot"].room, rig.azure.quotas.cores = 2, 4
    last = (await shop.run(18))[-1]
    [shortage] = [each.text for each in last.reasons if each.code == "shortage"]
    assert "quota" in shortage
    rig.azure.quotas.cores = None
    await shop.until(lambda: shop.load.serving >= 8, within=15)


async def test_a_member_that_cannot_be_read_holds_up_scale_in_and_not_growth(rig):
    shop = Shop(rig, {"spot": (4, SPOT), "other": (4, SPOT), "regular": (0, {})})
    await shop.run(6)
    rig.azure.faults.append(fault := Fault("GET", "ScaleSets/other$", 503))
    last = (await shop.run(10))[-1]
    assert (shop.sizes, alerts(last)) == ({"spot": 4, "other": 4, "regular": 0}, {"unreadable"})
    shop.need(12)
    await shop.run(10)
    assert shop.serving == {"spot": 8, "other": 4, "regular": 0}
    shop.need(3)
    await shop.run(25)
    assert rig.deletes == []
    rig.azure.faults.remove(fault)
    await shop.until(lambda: sum(shop.sizes.values()) <= 4, within=45)


async def test_spare_is_held_in_another_market_and_says_why(rig):
    members = {f"spot-{zone}": (4, {"zones": [zone], **SPOT}) for zone in "123"}
    shop = Shop(rig, {**members, "regular": (0, {})}, policy={"shortfall": "1%"})
    hedged = []
    for zone in "123":
        shop[f"spot-{zone}"].evict_oldest()
        hedged += [each for each in await shop.run(30) if "hedge" in codes(each)]
    assert any(each.size > each.wanted and says(each, "to outlive the loss of") for each in hedged)


@pytest.mark.parametrize(
    "quirks", [Quirks(spot_refused_at_once=False, failed_growth_leaves_vms=False)]
)
async def test_capacity_that_a_member_was_refused_leaves_room_for_the_others(rig):
    limits = {"instances": {"min": 2, "max": 9}}
    shop = Shop(rig, {"spot": (2, SPOT), "regular": (0, {})}, policy=limits)
    await shop.run(2)
    shop["spot"].room = 2
    await shop.ask("scale", at_least=6, ttl="2h")
    await shop.run(10)
    await shop.ask("scale", at_least=9, ttl="2h")
    await shop.run(10)
    assert shop.serving == {"spot": 2, "regular": 7}
    shop["spot"].room = None
    for _ in range(30):
        await shop.run()
        assert sum(shop.sizes.values()) <= 9


async def test_our_own_scale_in_is_no_eviction(rig):
    quick = {"scale_in": {"after": "1m"}}
    shop = Shop(rig, {"spot": (10, SPOT), "regular": (0, {})}, needs=6, policy=quick)
    reports = await shop.run(25)
    assert shop.sizes == {"spot": 6, "regular": 0}
    assert not any({"evicted", "market_avoided"} & codes(each) for each in reports)


@pytest.mark.parametrize("quirks", [Quirks(failed_growth_leaves_vms=False)])
async def test_capacity_that_a_failed_growth_left_behind_asks_for_a_person(rig):
    limits = {"instances": {"min": 2, "max": 10}}
    shop = Shop(rig, {"spot": (2, SPOT), "regular": (0, {})}, policy=limits)
    await shop.run(2)
    shop["spot"].room, shop["spot"].no_room_error = 2, "ZonalAllocationFailed"
    await shop.ask("scale", at_least=8, ttl="3h")
    last = (await shop.run(25))[-1]
    assert (shop.serving, shop["spot"].capacity) == ({"spot": 2, "regular": 6}, 8)
    assert "unfilled_capacity" in alerts(last)
    assert says(last, "it has 2 VMs, but its capacity counts")


async def test_vms_that_were_never_allocated_leave_room_for_the_fallback(rig):
    members = {"lost": (10, SPOT), "full": (0, SPOT), "regular": (0, {})}
    keys = {"lost": {"price": 0.03}, "full": {"price": 0.04}, "regular": {"price": 0.1}}
    shop = Shop(rig, members, keys=keys, policy={"instances": {"min": 2, "max": 12}})
    await shop.run(6)
    shop["full"].room, shop["full"].no_room_error = 0, "ZonalAllocationFailed"
    shop["lost"].set_room(0)
    await shop.until(lambda: shop.serving["regular"] == 10, within=8)
    await shop.until(lambda: not shop["full"].vms, within=30)


async def test_an_empty_member_in_a_zone_that_is_down_gets_nothing(rig):
    in_zone = {"zones": ["1"], "health_extension": True, **SPOT}
    elsewhere = {"zones": ["2", "3"], "health_extension": True}
    members = {"used": (4, in_zone), "empty": (0, in_zone), "regular": (8, elsewhere)}
    keys = {"used": {"price": 0.03}, "empty": {"price": 0.04}, "regular": {"price": 0.1}}
    limits = {"instances": {"min": 2, "max": 20, "regular": 8}}
    shop = Shop(rig, members, keys=keys, policy=limits)
    await shop.run(6)
    shop["used"].fail_zone("1")
    shop["empty"].fail_zone("1")
    await shop.run(25)
    assert (shop.serving["regular"], shop["empty"].capacity) == (12, 0)


async def test_a_fallback_is_priced_by_the_member_that_carries_it(rig):
    keys = {"spot": {"price": 0.03}, "a": {"price": 0.1}, "b": {"price": 0.3}}
    shop = Shop(rig, {"spot": (6, SPOT), "a": (0, {}), "b": (0, {"family": "E"})}, keys=keys)
    await shop.run(3)
    rig.azure.quotas.families["standardDSv5Family"] = 0
    shop["spot"].set_room(0)
    assert says((await shop.run(8))[-1], "costs about 1.62 USD an hour more")

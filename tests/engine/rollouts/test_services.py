"""A new model across a service's members."""

import pytest

from tests.rig import MINUTE, alerts, says
from tests.service_rig import SPOT, Shop

WELL = {"health_extension": True}
MEMBERS = {"a": (4, SPOT | WELL), "b": (4, SPOT | WELL | {"flexible": True}), "regular": (2, WELL)}
POLICY = {"recycle_outdated": True, "instances": {"min": 2, "max": 20, "regular": 2}}


def vms(shop, version):
    return [vm for s in shop.sets.values() for vm in s.vms if vm.image_version == version]


async def published(rig, image, members=MEMBERS, policy=POLICY, **how):
    shop = Shop(rig, members, policy=policy)
    await shop.run(2)
    for each in shop.sets.values():
        each.publish_image(image, **how)
    return shop


async def test_one_canary_bakes_before_any_other_member_moves(rig):
    shop = await published(rig, "good")
    await shop.run(14)
    assert (len(vms(shop, 0)), len(vms(shop, 1))) == (10, 1)
    await shop.until(lambda: not vms(shop, 0), 75)
    await shop.run(3)
    assert (shop.lowest, shop.serving["regular"], len(vms(shop, 1))) == (10, 2, 10)


@pytest.mark.parametrize("image", ["dead", "dying"])
async def test_a_stop_in_one_member_holds_them_all(rig, image):
    shop = await published(rig, image, dies_after=5 * MINUTE)
    assert "rollout_stopped" in alerts((await shop.run(40))[-1])
    assert (len(vms(shop, 0)), shop.lowest) == (10, 10)
    assert len(vms(shop, 1)) <= 2
    for name in "ab":
        shop[name].publish_image("good")
    assert says((await shop.run(3))[-1], "the model of regular until")
    shop["regular"].publish_image("good")
    await shop.until(lambda: not (vms(shop, 0) or vms(shop, 1)), 100)
    assert shop.lowest == 10


async def test_one_members_canary_does_not_vouch_for_anothers_image(rig):
    shop = await published(rig, "good")
    shop["b"].publish_image("dying", dies_after=8 * MINUTE)
    assert says((await shop.run(55))[-1], "the model of b until")
    assert sum(vm.image_version == 0 for vm in shop["b"].vms) == 4
    shop["b"].publish_image("good")
    await shop.until(lambda: not vms(shop, 0), 100)


async def test_old_regular_vms_do_not_move_to_spot_on_an_unproved_model(rig):
    shop = Shop(rig, {"spot": (0, SPOT | WELL), "regular": (6, WELL)}, policy=POLICY)
    for each in shop.sets.values():
        each.publish_image("dying", dies_after=5 * MINUTE)
    assert "rollout_stopped" in alerts((await shop.run(40))[-1])
    assert len(vms(shop, 0)) == 6

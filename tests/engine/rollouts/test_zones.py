"""Recycling leaves the zones even, and wastes few VMs on it."""

from collections import Counter

from fleetwarden.model.units import DAY
from fleetwarden.sim.compute.placement import Builder
from tests.rig import START
from tests.rollout_rig import ZONES, Rolling


def by_zone(web):
    counts = Counter(vm.zone for vm in web.serving if not vm.is_leaving)
    return [counts[zone] for zone in ZONES]


def with_one_too_old(rig, zones):
    policy = {"max_age": "30d", "scale_in": {"after": "1m"}}
    web = rig.add(len(zones), needs=len(zones) - 0.2, zones=ZONES, policy=policy)
    for vm, zone in zip(web.vms, zones, strict=True):
        vm.zone, vm.created = zone, START - DAY
    web.vms[0].created = START - 31 * DAY
    return web


async def test_a_rollout_empties_no_zone_and_ends_even(rig):
    policy = {"disruption": "40%", "rollout": {"bake": "1m"}}
    pool, fewest = Rolling(rig, size=6, zones=ZONES, policy=policy), []
    await pool.publish("good")

    def is_done():
        fewest.append(min(by_zone(pool.web)))
        return pool.is_through and by_zone(pool.web) == [2, 2, 2]

    await pool.until(is_done, within=70)
    assert min(fewest) >= 1
    assert len(pool.made) <= 7


async def test_as_many_canaries_as_instances_cost_no_old_one_in_the_bake(rig):
    policy = {"rollout": {"canary": 4, "bake": "40m"}, "instances": {"min": 2, "max": 12}}
    pool = Rolling(rig, size=4, zones=ZONES, policy=policy)
    await pool.publish("good")
    await pool.run(20)
    assert (pool.stage, pool.lost) == ("bake", 0)


async def test_nothing_is_moved_if_only_protected_instances_could_even_them_out(rig):
    web = with_one_too_old(rig, "2111122")
    for vm in web.vms[1:5]:
        vm.protect_from_scale_in = True
    await rig.run(50)
    assert (by_zone(web), len(rig.deletes)) == ([4, 2, 1], 1)


async def test_one_instance_is_spent_on_a_zone_in_which_azure_places_nothing(rig, monkeypatch):
    places = Builder._emptiest_places
    monkeypatch.setattr(Builder, "_emptiest_places", lambda self, vms, _: places(self, vms, ["3"]))
    web = with_one_too_old(rig, "12" * 10)
    await rig.run(50)
    assert (by_zone(web)[2], list(map(len, rig.deletes))) == (0, [1, 1])

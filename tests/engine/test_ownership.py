"""Whose a scale set is, and what happens when something else keeps writing its size."""

import pytest

from fleetwarden.cloud.owners import managing_service
from tests.rig import MINUTE, alerts, codes, load, says

QUICK = {"boot": MINUTE, "delete_time": MINUTE / 2}


@pytest.mark.parametrize(
    ("sample", "advice"),
    [("vmss-list-owned-by-aks", "agentPools/<pool>"), ("vmss-list-owned-by-sf-classic", "classic")],
)
def test_a_recorded_sets_owner_is_named_with_what_to_configure(recorded, sample, advice):
    assert advice in managing_service(recorded(sample)[0]["body"]["value"][0])


async def test_the_scale_set_behind_a_service_is_never_written_to(rig):
    node_type = rig.azure.fabric.add_node_type(
        "/subscriptions/s/resourceGroups/g/providers/Microsoft.ServiceFabric"
        "/managedClusters/c/nodeTypes/n",
        3,
        health_extension=True,
    )
    agents = rig.add(3, "agents", tags={"__AzureDevOpsElasticPool": "ci"}, health_extension=True)
    eager = {"instances": {"min": 5, "max": 9}, "repair": {"grace": "0s", "unhealthy_for": "0s"}}
    rig.configure(resource=node_type.scale_set.id, mode="active", **eager)
    rig.configure("agents", **eager)
    for scale_set in agents, node_type.scale_set:
        scale_set.break_vm("0")
    reports = await rig.tick()
    assert says(reports["web"], "set resource to its node type")
    assert says(reports["agents"], "agentpools?poolId=")
    assert not rig.azure.writes


async def redeploy(rig, web, size):
    web.resize(size)
    return await rig.run(8)


async def test_a_size_that_keeps_being_reset_alerts_and_demand_is_still_served(rig):
    web = rig.add(6, **QUICK)
    await rig.once()
    for _ in range(2):
        assert "outside_change" in codes((await redeploy(rig, web, 4))[0])
        assert web.capacity == 6
    last = (await redeploy(rig, web, 4))[-1]
    assert web.capacity == 6
    assert "contested" in alerts(last)
    assert says(last, "demand needs 6")

    web.demand = load(18)
    assert "contested" in alerts((await rig.run(15))[-1])
    assert len(web.serving) >= 18
    rig.azure.advance(60 * MINUTE)
    assert "contested" not in codes(await rig.once())


async def test_a_size_that_keeps_being_raised_is_left_but_demand_still_grows_it(rig):
    web = rig.add(4, policy={"scale_in": {"after": "0s"}, "disruption": "100%"}, **QUICK)
    await rig.once()
    for _ in range(3):
        web.resize(6)
        last = (await rig.run(12))[-1]
    assert (web.capacity, len(rig.deletes) >= 2) == (6, True)
    assert "contested" in alerts(last)
    web.demand = load(8)
    await rig.run(5)
    assert web.capacity == 8


async def test_deleting_single_vms_by_hand_is_no_contest(rig):
    web = rig.add(6, **QUICK)
    await rig.once()
    for _ in range(3):
        last = (await redeploy(rig, web, 5))[-1]
    assert web.capacity == 6
    assert not alerts(last)

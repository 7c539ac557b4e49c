"""Sizing an AKS agent pool, with and without its Kubernetes API."""

import itertools

import pytest

from fleetwarden.cloud.pools.agent_pool.document import AgentPool
from fleetwarden.sim import Fault, Quirks
from tests.aks_rig import (
    PODS,
    SOON,
    add_agent_pool,
    cluster_of,
    counts,
    deleted,
    either_way,
    withhold_kubeconfig,
)
from tests.rig import CPU, MINUTE, QUIRKS, alerts, codes, load, says


async def test_a_write_returns_unknown_fields_under_the_etag(rig, conformance):
    pool = add_agent_pool(rig, 3, needs=5, policy={"signals": [CPU]})
    rig.azure.add_agent_pool(pool.id.replace("/web", "/idle"), 9)
    pool.settings = {"nextYearsProfile": {"on": [1, None]}}
    etag = pool.etag
    await rig.once()
    [put] = rig.azure.writes
    assert (put.path, put.headers["if-match"], counts(rig)) == (pool.id, etag, [5])
    assert pool.settings == {"nextYearsProfile": {"on": [1, None]}}
    assert all("nextYearsProfile" in str(each) for each in conformance.take_violations())


async def test_a_write_that_lands_between_our_read_and_ours_is_not_undone(rig):
    pool = add_agent_pool(rig, 3, needs=5)
    rig.azure.inject(Fault("PUT", status=None, before=lambda: pool.resize(9), times=1))
    await rig.run(2)
    assert ([call.status for call in rig.azure.writes], pool.count) == ([412], 9)


async def test_a_pool_of_type_virtual_machines_is_sized_in_its_profile(rig):
    pool = add_agent_pool(rig, 3, needs=4, type="VirtualMachines")
    assert (await rig.run(2))[-1].size == pool.count == 4


@pytest.mark.parametrize("sample", ["get", "get-spot", "get-vms-type"])
def test_a_recorded_pool_goes_back_whole_with_only_its_count_changed(recorded, sample):
    [response] = recorded(f"aks-agentpool-{sample}")
    pool = AgentPool("web", response["body"]["properties"])
    assert (pool.busy, pool.rival, pool.is_spot) == (None, None, "spot" in sample)
    larger = AgentPool("web", pool.resized(7)["properties"])
    assert larger.count == 7
    read_only = "eTag", "provisioningState", "currentOrchestratorVersion"
    writable = {key: value for key, value in pool.properties.items() if key not in read_only}
    assert larger.resized(pool.count) == {"properties": writable}


@either_way
async def test_a_pool_with_a_cluster_autoscaler_is_not_sized(rig):
    add_agent_pool(rig, 3, needs=5, autoscaling=True)
    report = await rig.once()
    assert alerts(report) == {"other_owner"}
    assert says(report, "--disable-cluster-autoscaler")
    assert not rig.azure.writes


async def test_a_stopped_pool_is_not_below_its_minimum(rig):
    pool = add_agent_pool(rig, 3, policy={"instances": {"min": 3, "max": 9}})
    await rig.once()
    pool.stop()
    assert all("halted" in codes(report) and not alerts(report) for report in await rig.run(3))
    pool.start()
    await rig.run(6)
    assert (len(pool.ready), rig.azure.writes) == (3, [])


async def test_a_system_pool_keeps_two_nodes(rig):
    policy = SOON | {"instances": {"min": 0, "max": 9}}
    pool = add_agent_pool(rig, 3, needs=0, policy=policy, mode="System")
    assert "pool_floor" in codes((await rig.run(7))[-1])
    assert len(pool.active) == 2


async def test_a_pool_stuck_scaling_is_not_written_again_and_others_go_on(rig):
    stuck, other = add_agent_pool(rig, 3, needs=5), add_agent_pool(rig, 2, "other")
    stuck.unavailable = 1
    await rig.run(2)
    stuck.scale_set.demand, other.scale_set.demand = load(9), load(3)
    for _ in range(7):
        rig.azure.advance(4 * MINUTE)
        report = await rig.once()
    assert {"pool_stuck", "operation_stuck"} <= alerts(report)
    assert (counts(rig), len(other.ready)) == ([5, 3], 3)


async def test_an_upgrade_is_waited_for(rig):
    pool = add_agent_pool(rig, 3, needs=5)
    pool.occupy("Upgrading", MINUTE / 2)
    assert "pool_busy" in codes(await rig.once())
    assert not rig.azure.writes


async def test_writes_keep_a_minute_apart(rig):
    add_agent_pool(rig, 2, policy={"signals": []}, boot=MINUTE / 10)
    for size in 3, 4, 5:
        await rig.ask("scale", at_least=size)
        rig.azure.advance(MINUTE / 2)
    assert counts(rig) == [3, 5]


async def test_it_adds_what_the_quota_has_room_for(rig):
    pool = add_agent_pool(rig, 2, needs=3, policy={"instances": {"min": 6, "max": 9}})
    rig.azure.core_quota = 8
    assert "backoff_quota" in alerts((await rig.run(2))[-1])
    assert pool.count == 4


@either_way
async def test_it_grows_again_after_deleting_machines(rig):
    pool = add_agent_pool(rig, 5, needs=3, policy=SOON | {"disruption": 2})
    reports = await rig.run(9)
    assert len(deleted(rig)) == 2
    pool.occupy("Updating", 2 * MINUTE)
    pool.scale_set.demand = load(4)
    reports += await rig.run(9)
    assert (counts(rig), len(pool.ready)) == ([4], 4)
    assert not any(alerts(each) or "outside_change" in codes(each) for each in reports)


async def test_a_partial_list_of_machines_never_lowers_the_count(rig):
    pool = add_agent_pool(rig, 6, policy={"instances": {"min": 4, "max": 9}})
    pool.scale_set.hidden = {"0", "1", "2", "3"}
    assert "mismatch" in codes(await rig.once())
    assert not rig.azure.writes


PARKING = [
    Quirks(aks_lists_parked_machines=listed, aks_taints_parked_nodes=tainted)
    for listed, tainted in itertools.product([True, False], repeat=2)
]


@pytest.mark.parametrize("quirks", PARKING)
async def test_parked_nodes_are_neither_capacity_nor_sick_and_start_with_demand(rig):
    policy = SOON | {"disruption": "100%", "repair": {"grace": "0s", "steps": ["replace"]}}
    pool = add_agent_pool(rig, 10, needs=1, policy=policy, scale_down_mode="Deallocate")
    reports = await rig.run(8)
    assert (len(pool.parked), reports[-1].size) == (9, 1)
    await rig.ask("scale", at_least=4)
    reports += await rig.run(5)
    assert (counts(rig), len(pool.ready), len(pool.scale_set.vms)) == ([1, 4], 4, 10)
    assert not deleted(rig)
    assert not any(alerts(report) or "unhealthy" in codes(report) for report in reports)


async def test_pending_pods_wake_the_pool_that_can_run_them_and_no_other(rig):
    policy = SOON | {"signals": [PODS], "instances": {"min": 0, "max": 9}, "disruption": "100%"}
    pool = add_agent_pool(rig, 0, policy=policy)
    tainted = add_agent_pool(rig, 0, "gpu", policy=policy, taints=["gpu=yes:NoSchedule"])
    jobs = cluster_of(rig).deploy("jobs", 8, millicores=800)
    cluster_of(rig).deploy("too-large", 1, millicores=9000, selector={"disk": "none"})
    await rig.run(11)
    assert (counts(rig), tainted.count) == ([1, 4], 0)
    jobs.replicas = 0
    await rig.run(7)
    assert not pool.active


@either_way
async def test_without_the_kubernetes_api_it_scales_by_count_and_says_what_is_lost(rig):
    pool = add_agent_pool(rig, 4, needs=3, policy=SOON)
    cluster_of(rig).deploy("shop", 4, min_available=3)
    withhold_kubeconfig(rig)
    reports = await rig.run(7)
    pool.scale_set.demand = load(5)
    reports += await rig.run(14)
    assert (counts(rig), deleted(rig), cluster_of(rig).workloads.killed) == ([3, 5], [], [])
    assert all(says(report, "loses node health") and not alerts(report) for report in reports)


async def test_an_api_that_was_never_reached_allows_a_lower_count(rig):
    add_agent_pool(rig, 4, needs=3, policy=SOON)
    rig.azure.inject(Fault(path="^/kubernetes", status=403))
    assert "no_kubernetes" in alerts((await rig.run(4))[-1])
    assert not counts(rig)
    await rig.run(5)
    assert counts(rig) == [3]


async def test_an_outage_of_the_api_holds_scale_in_and_repair_but_not_growth(rig):
    add_agent_pool(rig, 4, needs=2, policy=SOON)
    await rig.once()
    rig.azure.inject(Fault(path="^/kubernetes", status=503))
    assert "no_kubernetes" in alerts((await rig.run(4))[-1])
    assert not rig.azure.writes
    await rig.ask("scale", at_least=5)
    assert counts(rig) == [5]


async def test_with_an_endpoint_a_kubeconfig_cannot_lead_off_loopback(rig):
    add_agent_pool(rig, 2)
    cluster = {"server": "http://cluster.invalid"}
    user = {"token": "a-secret"}
    cluster_of(rig).kubeconfig = {"clusters": [{"cluster": cluster}], "users": [{"user": user}]}
    assert says(await rig.once(), "only loopback addresses are called")


async def test_the_kubernetes_apis_retry_after_outlasts_a_restart(rig):
    add_agent_pool(rig, 2)
    rig.azure.inject(
        Fault(path="^/kubernetes", status=429, headers={"Retry-After": "150"}, times=1)
    )
    await rig.once()
    await rig.restart()
    await rig.run(2)
    assert len(rig.calls("/kubernetes/")) == 1
    assert "no_kubernetes" not in codes(await rig.once())


@either_way
async def test_a_growth_that_fails_to_allocate_is_tried_again_and_cleared_up(rig):
    pool = add_agent_pool(rig, 2, needs=3, policy={"repair": {"grace": "2m"}})
    pool.scale_set.fail_growth = "AllocationFailed"
    assert "backoff_allocation" in alerts((await rig.run(2))[-1])
    pool.scale_set.fail_growth = None
    await rig.run(12)
    assert len(pool.ready) == len(pool.scale_set.vms) == 3


@pytest.mark.parametrize(("needs", "size"), [(0, 2), (9, 4)])
async def test_a_gateway_pool_keeps_two_nodes_and_fits_its_prefix(rig, needs, size):
    pool = add_agent_pool(rig, 3, needs=needs, policy=SOON, mode="Gateway", gateway_prefix=30)
    await rig.run(12)
    assert len(pool.ready) == size
    assert max(call.status for call in rig.azure.writes) < 300


@pytest.mark.parametrize(
    ("policy", "grows"),
    [({"signals": [PODS]}, False), ({"signals": [PODS], "sole_scaler": True}, True), ({}, True)],
)
async def test_node_auto_provisioning_is_a_rival_for_pending_pods(rig, policy, grows):
    add_agent_pool(rig, 2, needs=4, policy=policy)
    cluster_of(rig).provisions_nodes = True
    cluster_of(rig).deploy("shop", 4, millicores=1500)
    report = await rig.once()
    assert (bool(counts(rig)), says(report, "node auto-provisioning")) == (grows, not grows)


async def test_one_failed_read_of_the_cluster_does_not_forget_its_rival(rig):
    add_agent_pool(rig, 2, policy={"signals": [PODS]})
    cluster_of(rig).provisions_nodes = True
    cluster_of(rig).deploy("shop", 4, millicores=1500)
    await rig.once()
    rig.azure.inject(Fault("GET", "managedClusters/prod$"))
    assert (alerts(await rig.once()), counts(rig)) == ({"other_owner"}, [])


async def test_a_cluster_that_cannot_be_read_holds_no_growth(rig):
    add_agent_pool(rig, 2, policy={"signals": [PODS]})
    cluster_of(rig).deploy("shop", 4, millicores=1500)
    rig.azure.inject(Fault("GET", "managedClusters/prod$", 403, "AuthorizationFailed"))
    assert "cluster_unread" in codes(await rig.once())
    assert counts(rig) == [4]


@pytest.mark.parametrize(("architecture", "size"), [("arm64", 1), ("amd64", 0)])
async def test_an_empty_pool_of_arm_vms_wakes_only_for_arm_pods(rig, architecture, size):
    policy = {"signals": [PODS], "instances": {"min": 0, "max": 5}}
    pool = add_agent_pool(rig, 0, policy=policy, type="VirtualMachines", arm=True)
    cluster_of(rig).deploy("shop", 1, selector={"kubernetes.io/arch": architecture})
    await rig.once()
    assert pool.count == size


@pytest.mark.parametrize("quirks", [*QUIRKS.values(), Quirks(aks_delete_parks=True)])
async def test_a_spot_pool_in_deallocate_mode_shrinks_and_grows_again(rig):
    options = {"spot": "Delete", "scale_down_mode": "Deallocate"}
    pool = add_agent_pool(rig, 4, needs=2, policy=SOON, **options)
    await rig.run(20)
    assert (len(pool.ready), len(deleted(rig))) == (2, 2)
    pool.scale_set.demand = load(5)
    assert not alerts((await rig.run(20))[-1])
    assert len(pool.ready) == 5

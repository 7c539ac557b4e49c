"""More pools and requests than Azure's limits have room for."""

import asyncio

import pytest

from fleetwarden.cloud.throttling import limits
from fleetwarden.engine import engine, scheduler
from fleetwarden.engine.scheduler import why_postponed
from fleetwarden.sim import limits as azures
from tests.aks_rig import add_agent_pool
from tests.contract.node_type import NODE_TYPE
from tests.rig import MINUTE, alerts, codes

LISTS_A_MINUTE = 4


@pytest.fixture
def crowded(rig, monkeypatch):
    """Twelve pools, in a subscription whose limit on lists is cut down to suit."""
    rows = [
        row._replace(per_subscription=LISTS_A_MINUTE) if row.calls == "scale set lists" else row
        for row in limits._COMPUTE
    ]
    monkeypatch.setattr(limits, "_COMPUTE", rows)
    monkeypatch.setitem(vars(azures.INSPECT_SET), "per_subscription", LISTS_A_MINUTE)
    monkeypatch.setattr(scheduler, "BATCH_SIZE", 3)
    limits.limits_of.cache_clear()
    yield {f"p{n:02}": rig.add(3, f"p{n:02}", health_extension=True) for n in range(12)}
    limits.limits_of.cache_clear()


def read(reports):
    return {name for name, report in reports.items() if "read_later" not in codes(report)}


async def test_quiet_pools_take_turns_and_azure_never_refuses(rig, crowded):
    rig.add(3, "elsewhere", subscription="sub-2")
    passes = [await rig.tick() for _ in range(12)]
    assert all("elsewhere" in read(each) and len(read(each)) < 13 for each in passes)
    for first in range(8):
        assert len(set().union(*map(read, passes[first : first + 5]))) == 13
    assert not any(each.failed or alerts(each) for late in passes[5:] for each in late.values())
    assert 429 not in {call.status for call in rig.azure.calls}


async def test_a_pool_under_repair_is_read_on_every_pass(rig, crowded):
    crowded["p11"].break_vm("0", cure=None)
    passes = [await rig.tick() for _ in range(12)]
    first = next(n for n, each in enumerate(passes) if "unhealthy" in codes(each["p11"]))
    assert first < 5
    assert all("p11" in read(each) for each in passes[first:])
    assert rig.repairs == [("restart", "0")]


async def test_busy_pools_starve_no_quiet_one(rig, crowded):
    for scale_set in list(crowded.values())[:9]:
        scale_set.break_vm("0", cure=None)
    passes = [await rig.tick() for _ in range(16)]
    assert set().union(*map(read, passes[8:])) == crowded.keys()


async def test_a_pool_that_is_put_off_keeps_its_alerts_and_gains_one_in_time(rig, crowded):
    for name in crowded:
        rig.configure(name, instances={"min": 2, "max": 2})
        crowded[name].demand = 9
    await rig.run(2, "p00")
    rig.azure.advance(15 * MINUTE)
    put_off = [each for each in (await rig.tick()).values() if "read_later" in codes(each)]
    assert put_off
    assert all(alerts(each) >= {"read_later", "at_maximum"} and each.failed for each in put_off)
    assert not any(each.actions for each in put_off)


@pytest.mark.parametrize("at_once", [1, 8, 60])
async def test_a_burst_loses_no_request_and_keeps_within_the_sets_buckets(rig, at_once):
    web = rig.add(4, policy={"signals": []})
    await rig.once()
    turns = asyncio.Semaphore(at_once)

    async def ask():
        async with turns:
            return await rig.ask("scale", by=1)

    outcomes = await asyncio.gather(*(ask() for _ in range(60)))
    assert {each.status for each in outcomes} == {"accepted"}
    assert len(rig.capacities) <= {1: 9, 8: 9, 60: 2}[at_once]
    await rig.run(2)
    assert web.capacity == 64
    assert 429 not in {call.status for call in rig.azure.calls}


async def test_a_plan_that_leaves_a_pool_unread_has_failed(rig, crowded):
    await rig.run(3, "p00")
    report = await (await rig.worker(acts=False)).run_pass()
    assert {name for name, each in report.pools.items() if not each.failed} == read(report.pools)
    assert report.failed


async def test_a_limit_puts_off_only_the_kinds_that_draw_on_it(rig, crowded):
    add_agent_pool(rig, 2, "nodes")
    rig.azure.fabric.add_node_type(NODE_TYPE, 5)
    rig.configure("back", resource=NODE_TYPE, instances={"min": 3, "max": 9})
    passes = [await rig.tick() for _ in range(6)]
    assert all("nodes" in read(each) for each in passes)
    assert {"back" in read(each) for each in passes} == {True, False}
    assert not any("unreadable" in codes(each["back"]) for each in passes)


async def test_a_wave_of_evictions_is_drained_although_it_uses_up_the_reads(rig, hook, monkeypatch):
    policy = {"signals": [], "drain": {"url": hook.url}, "disruption": "100%"}
    web = rig.add(13, spot="Delete", policy=policy)
    waits = []

    def wait_on_azures_clock(report):
        if reason := why_postponed(report):
            waits.append(reason)
            rig.azure.advance(MINUTE / 10)
        return reason

    monkeypatch.setattr(engine, "NEXT_READ_SECONDS", 0)
    monkeypatch.setattr(engine, "why_postponed", wait_on_azures_clock)
    for notice in [web.preempt(vm.instance_id).relayed() for vm in web.vms]:
        await rig.deliver(notice)
    assert (bool(waits), len(hook.told("drain"))) == (True, 13)


async def test_a_list_of_many_pages_starts_only_when_there_is_room_for_them_all(rig):
    rig.azure.page_size = 1
    rig.add(16)
    reports = await rig.run(12)
    assert 4 <= sum("read_later" not in codes(report) for report in reports) < 12
    assert 429 not in {call.status for call in rig.azure.calls}


async def test_a_long_list_leaves_room_to_see_that_azures_repairs_are_suspended(rig):
    rig.azure.page_size = 1
    web = rig.add(14, health_extension=True, automatic_repairs="Replace")
    web.repairs.suspended = True
    assert "azure_repairs_suspended" in alerts(await rig.once())

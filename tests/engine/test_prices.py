"""When list prices are read, and that no pass depends on it."""

import asyncio
from datetime import timedelta

import pytest

from fleetwarden.cloud.prices import RetailPrices
from fleetwarden.engine.queries.status import read_status
from fleetwarden.sim import Fault
from tests.aks_rig import add_agent_pool
from tests.rig import GROUP, MINUTE, load

D2 = "Standard_D2s_v5"
HOUR, DAY = timedelta(hours=1), timedelta(days=1)


def reads(rig):
    return len(rig.calls("/retail/prices"))


async def hourly(rig, pool="web"):
    """After a pass that may read prices."""
    cost = (await rig.run(2, pool))[-1].cost
    return cost and pytest.approx(cost.monthly.cost / 730)


async def test_one_read_a_day_serves_every_pool_worker_and_restart(rig):
    rig.add(4)
    rig.add(2, "big", cores=4, windows=True)
    other = await rig.worker()
    await asyncio.gather(other.run_pass(), (await rig.worker()).run_pass())
    assert (await other.run_pass()).pools["big"].cost.monthly.cost == pytest.approx(0.72 * 730)
    rig.azure.prices.set(D2, regular=0.25)
    rig.azure.advance(23 * HOUR)
    await rig.restart()
    assert (await hourly(rig), reads(rig)) == (0.4, 1)
    rig.azure.advance(HOUR)
    assert (await hourly(rig), reads(rig)) == (1.0, 2)
    await other.run_pass()
    assert (await other.run_pass()).pools["web"].cost.monthly.cost == pytest.approx(730)
    assert reads(rig) == 2


async def test_a_failure_keeps_old_prices_holds_back_nothing_and_is_retried_hourly(rig):
    web = rig.add(4)
    await rig.run(1)
    rig.azure.advance(DAY)
    rig.azure.inject(Fault(path="retail", status=429, headers={"retry-after": "600"}))
    assert (await hourly(rig), reads(rig)) == (0.4, 2)
    status = await read_status(rig.engine, None, 0)
    assert "answered 429" in status.cost.price_problem

    await rig.restart()
    await rig.ask("scale", at_least=6)
    assert (web.capacity, (await rig.once()).failed, reads(rig)) == (6, False, 2)
    rig.azure.faults.clear()
    rig.azure.advance(HOUR)
    await rig.run(2)
    assert (reads(rig), (await read_status(rig.engine, None, 0)).cost.price_problem) == (3, None)


async def test_a_read_that_hangs_comes_after_the_actions_and_is_given_up(rig, monkeypatch):
    web, capacity_then = rig.add(4, needs=6), []

    async def hang(*_):
        capacity_then.append(web.capacity)
        await asyncio.Event().wait()

    monkeypatch.setattr(RetailPrices, "_pages", hang)
    monkeypatch.setattr("fleetwarden.cloud.prices.TIMEOUT_SECONDS", 0.01)
    reports = await rig.run(3)
    assert (capacity_then, [(r.failed, r.cost) for r in reports]) == ([6], [(False, None)] * 3)


async def test_a_price_that_goes_missing_stays(rig):
    rig.add(4, spot="Delete")
    await rig.run(1)
    for only_spot in True, False:
        rig.azure.prices.remove(D2, only_spot=only_spot)
        rig.azure.advance(DAY)
        assert await hourly(rig) == 0.12
    await rig.run(3)
    assert reads(rig) == 3


async def test_a_damaged_document_is_read_again(rig):
    rig.add(4)
    await rig.run(1)
    (rig.state / "prices.json").write_text("{")
    await rig.restart()
    assert (await hourly(rig), reads(rig)) == (0.4, 2)


async def test_many_regions_are_read_a_few_each_pass(rig):
    for n in range(6):
        rig.add(2, f"p{n}", location=f"region{n}")
    await rig.tick()
    assert reads(rig) == 4
    await rig.tick()
    assert all(each.cost for each in (await rig.tick()).values())
    assert reads(rig) == 6


@pytest.mark.parametrize("options", [{"list_prices": "off"}, {"acts": False}], ids=str)
async def test_nothing_is_read_when_that_is_off_or_for_a_plan(rig, options):
    rig.add(4)
    rig.add(4, "own", policy={"price": 0.5})
    await rig.restart(**options)
    assert (await hourly(rig), await hourly(rig, "own"), reads(rig)) == (None, 2.0, 0)


async def test_agent_pools_and_plain_vms_have_list_prices(rig):
    add_agent_pool(rig, 3, "nodes", spot="Delete")
    vms = rig.azure.add_vms(GROUP, ["a", "b"], demand=load(2), windows=True)
    ids = [vms.id_of(vm) for vm in vms.vms]
    rig.configure("vms", resource=ids, mode="active", instances={"min": 2, "max": 2})
    rig.azure.advance(MINUTE)
    assert (await hourly(rig, "nodes"), await hourly(rig, "vms")) == (0.09, 0.36)

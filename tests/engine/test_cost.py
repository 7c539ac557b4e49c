"""What pools cost and save, against the simulator's own meter."""

from datetime import timedelta

import pytest

from fleetwarden.engine.queries.replay import replay
from fleetwarden.engine.queries.status import read_status
from fleetwarden.model import estimate
from fleetwarden.model.cost import Amounts
from fleetwarden.model.resource import ResourceId
from fleetwarden.report import terminal
from fleetwarden.sim import Fault
from fleetwarden.web.site import respond
from tests.rig import MINUTE, START, load
from tests.service_rig import SPOT, Shop

REGULAR, ON_SPOT = 0.1, 0.03
HOUR = timedelta(hours=1)
STEADY = {"price": 6, "signals": []}
"""Each VM costs 0.10 a minute."""


def billed(*meters):
    return sum(m.spot_hours * ON_SPOT + (m.vm_hours - m.spot_hours) * REGULAR for m in meters)


async def last_cost(rig, pool="web"):
    """With no time after the pass, so that a meter stands where the pass saw it."""
    return (await rig.engine.run_pass()).pools[pool].cost


def hourly(cost):
    return pytest.approx({name: amount / 730 for name, amount in cost.monthly.known.items()})


async def test_a_pool_that_grows_and_shrinks_costs_what_the_meter_says(rig):
    web = rig.add(4, policy={"scale_in": {"after": "1m"}, "disruption": "100%"})
    await rig.run(1)
    meter = web.start_meter()
    web.demand = load(6)
    await rig.run(12)
    web.demand = load(2)
    await rig.run(30)
    cost = await last_cost(rig)
    assert web.capacity < 4
    assert (cost.since, cost.currency) == (START + MINUTE, "USD")
    assert cost.so_far.cost == pytest.approx(billed(meter), rel=0.02)
    paid = web.capacity * REGULAR
    assert hourly(cost) == {"cost": paid, "scaling_saving": max(rig.capacities) * REGULAR - paid}


async def test_a_service_through_an_eviction_costs_what_the_meters_say(rig):
    shop = Shop(rig, {"spot": (10, SPOT), "regular": (0, {})})
    await shop.run(1)
    meters = [each.start_meter() for each in shop.sets.values()]
    calm = (await shop.run(5))[-1]
    assert hourly(calm.cost) == {"cost": 0.3, "spot_saving": 0.7, "scaling_saving": 0}
    assert [each.price for each in calm.members.values()] == [ON_SPOT, REGULAR]

    shop["spot"].set_room(0)
    await shop.run(25)
    cost = await last_cost(rig, "shop")
    assert shop.sizes["spot"] == 0
    assert cost.so_far.cost == pytest.approx(billed(*meters), rel=0.04)
    assert cost.monthly.spot_saving <= 0
    resource = (await rig.engine.source.current()).pools["shop"].resource
    assert not (await replay(rig.engine.context.store.journal, "shop", resource, None, None)).failed


async def test_stopped_vms_are_billed_and_deallocated_ones_are_not(rig):
    web = rig.add(4, policy={"mode": "observe"})
    web.vms[0].power, web.vms[1].power = "stopped", "deallocated"
    assert (await rig.run(2))[-1].cost.monthly.cost == pytest.approx(3 * REGULAR * 730)


async def test_a_priority_mix_is_billed_by_each_vm(rig):
    rig.add(6, flexible=True, spot="Delete", priority_mix=(2, 0), policy={"signals": []})
    cost = (await rig.run(2))[-1].cost
    assert hourly(cost) == {"cost": 0.32, "spot_saving": 0.28, "scaling_saving": 0}


async def test_weights_and_a_members_own_price_set_the_baseline(rig):
    members = {"spot": (4, SPOT | {"cores": 4}), "regular": (0, {})}
    shop = Shop(rig, members, keys={"spot": {"weight": 2}, "regular": {"price": 0.05}})
    cost = (await shop.run(2))[-1].cost
    assert hourly(cost) == {"cost": 0.24, "spot_saving": 8 * 0.05 - 0.24, "scaling_saving": 0}


async def test_vms_that_azure_refuses_are_no_saving(rig):
    web = rig.add(4, spot="Delete", policy={"instances": {"min": 10, "max": 20}})
    web.set_room(4)
    cost = (await rig.run(8))[-1].cost
    assert hourly(cost) == {"cost": 0.12, "spot_saving": 0.28, "scaling_saving": 0}


async def test_the_peak_is_forgotten_after_a_week(rig):
    rig.add(6, policy=STEADY | {"disruption": "100%"})
    await rig.run(1)
    await rig.ask("scale", instances=2, ttl="30d")
    assert hourly((await rig.run(6))[-1].cost) == {"cost": 12, "scaling_saving": 24}
    rig.azure.advance(8 * 24 * HOUR)
    assert hourly((await rig.once()).cost) == {"cost": 12, "scaling_saving": 0}


async def test_observe_mode_claims_no_saving_but_says_what_following_would_save(rig):
    rig.add(10, needs=4, policy={"mode": "observe", "scale_in": {"after": "1m"}})
    cost = (await rig.run(20))[-1].cost
    would_run = (await read_status(rig.engine, "web", 0)).pools["web"].would_run
    assert would_run < 10
    assert hourly(cost) == {"cost": 1, "would_save": (10 - would_run) * REGULAR}
    assert 0 < cost.so_far.would_save < cost.so_far.cost


async def test_an_earlier_releases_would_save_is_counted_again(rig):
    web = rig.add(4, policy={"mode": "observe", "price": 6})
    await rig.run(2)

    def as_it_was(state):
        total = state.spending.total.but(would_save=900)
        return state.but(spending=state.spending.but(total=total, estimate=None))

    await rig.engine.context.store.pool(ResourceId.parse(web.id)).update(as_it_was)
    cost = (await rig.run(2))[-1].cost
    assert (cost.so_far.would_save, cost.so_far.cost) == (0, 1.2)


async def test_metrics_give_a_saving_only_with_a_verdict_and_its_shortfall(
    rig, receiver, monkeypatch
):
    rig.add(4, needs=6, policy={"mode": "observe", "price": 6})
    await rig.restart(insights=receiver.connection_string)

    async def published():
        await rig.engine.telemetry.flush()
        return {p["name"] for each in receiver.telemetry("MetricData") for p in each["metrics"]}

    await rig.run(5)
    assert not [name for name in await published() if "would_save" in name]
    monkeypatch.setattr(estimate, "VERDICT_AFTER", MINUTE)
    await rig.run(1)
    assert await published() >= {
        f"fleetwarden.{of}.{name}"
        for of in ("pool", "fleet")
        for name in ("would_save.so_far", "estimate.would_be_above_target")
    }


async def test_how_often_passes_come_does_not_matter_and_a_long_gap_is_left_out(rig):
    rig.add(2, policy=STEADY)
    await rig.restart()
    for seconds in 0, 0, 20, 40, 9 * 60:
        rig.azure.advance(timedelta(seconds=seconds))
        cost = await last_cost(rig)
    assert (cost.so_far.cost, cost.uncounted_hours, cost.currency) == (2, 0, None)
    rig.azure.advance(3 * HOUR)
    cost = await last_cost(rig)
    assert (cost.so_far.cost, cost.uncounted_hours) == (2, 3)


@pytest.mark.parametrize(("ahead", "at_most"), [(MINUTE, 1), (24 * HOUR, 1.2)])
async def test_a_clock_that_goes_back_adds_a_minute_at_most(rig, ahead, at_most):
    rig.add(2, policy=STEADY)
    fast = await rig.worker(clock=lambda: rig.azure.now + ahead)
    await rig.run(3)
    await fast.run_pass()
    await rig.run(2)
    cost = await last_cost(rig)
    assert 0.6 <= cost.so_far.cost <= at_most
    assert (cost.since, cost.uncounted_hours < 0.05) == (START, True)


async def test_an_unreadable_member_makes_the_rate_unknown_and_a_short_gap_is_bridged(rig):
    keys = {"one": {"price": 6}, "two": {"price": 6}}
    shop = Shop(rig, {"one": (2, {}), "two": (2, {})}, keys=keys, policy={"signals": []})
    await shop.run(2)
    rig.azure.inject(Fault("GET", "/two", until=rig.azure.now + MINUTE))
    (unread,) = await shop.run(1)
    assert (unread.cost.so_far.cost, unread.cost.monthly) == (0.4, Amounts())
    assert (await read_status(rig.engine, None, 0)).cost.unknown == ("shop",)
    assert (await last_cost(rig, "shop")).so_far.cost == 1.2


@pytest.fixture
async def fleet(rig):
    Shop(rig, {"spot": (10, SPOT), "regular": (0, {})})
    rig.add(2, policy=STEADY)
    rig.add(2, "odd", cores=8)
    rig.azure.prices.remove("Standard_D8s_v5")
    return rig


async def test_status_shows_members_costs_and_what_is_left_out(fleet):
    await fleet.run(3)
    status = await read_status(fleet.engine, None, 0)
    text = "\n".join(line.plain for line in terminal.status(status))
    for said in (
        "member spot: Spot, weight 1, 0.03 a VM-hour; has 10, wants 10",
        "saved by Spot: $0.01 so far; $511.00 a month at this rate",
        "Fleet\n  cost: $0.41 since 2026-03-03 12:00 UTC; $8,979.00 a month at this rate",
        "disks, addresses, traffic",
        "no price or no read: odd.",
    ):
        assert said in text
    assert (status.pools["odd"].last.cost, status.cost.unknown) == (None, ("odd",))


async def test_the_pages_show_them_too(fleet):
    await fleet.run(3)

    async def page(**query):
        return (await respond(fleet.engine, query)).body.decode()

    assert "<td>$8,979.00</td>" in await page()
    assert "$219.00 a month; saved by Spot $511.00" in await page()
    assert '<th scope="row">spot</th><td>Spot</td><td>1</td>' in await page(pool="shop")
    assert "<td>$511.00</td>" in await page(pool="shop")
    assert "no price for this pool" in await page(pool="odd")


async def test_metrics_have_a_point_only_for_what_is_known(fleet, receiver):
    await fleet.run(1)
    await fleet.restart(insights=receiver.connection_string)
    await fleet.run(1)
    await fleet.engine.telemetry.flush()
    points = {
        (point["name"], each.get("properties", {}).get("pool")): point["value"]
        for each in receiver.telemetry("MetricData")
        for point in each["metrics"]
    }
    assert points["fleetwarden.pool.spot_saving.monthly", "shop"] == 511
    assert points["fleetwarden.pool.cost.so_far", "web"] == 0.2
    assert points["fleetwarden.fleet.cost.monthly", None] == 8979
    assert ("fleetwarden.pool.cost.monthly", "odd") not in points
    assert ("fleetwarden.pool.spot_saving.monthly", "web") not in points

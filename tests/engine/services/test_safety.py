"""One minimum, maximum, budget and breaker cover all of a service's members."""

import asyncio

from fleetwarden.engine.queries.explain import explain
from fleetwarden.engine.queries.replay import replay
from tests.rig import MINUTE, alerts, codes, says
from tests.service_rig import SPOT, Shop

HEALTH = {"health_extension": True}
QUICK = {"repair": {"grace": "3m", "unhealthy_for": "1m"}}


def three(size, **options):
    return dict.fromkeys("abc", (size, HEALTH | options))


def leaving(shop):
    return sum(vm.is_leaving for each in shop.sets.values() for vm in each.vms)


async def test_scale_in_has_one_budget_and_one_minimum_even_with_two_workers(rig):
    limits = {"instances": {"min": 5, "max": 80}, "scale_in": {"after": "1m"}}
    shop = Shop(rig, three(5, delete_time=3 * MINUTE), needs=1, policy=limits)
    workers = [await rig.worker(), await rig.worker()]
    for _ in range(45):
        size = sum(len(each.vms) for each in shop.sets.values())
        await asyncio.gather(*(each.run_pass() for each in workers))
        assert leaving(shop) <= -(-size // 5)
        rig.azure.advance(MINUTE)
    assert sum(shop.sizes.values()) == 5


async def test_the_maximum_is_in_weights_over_all_members(rig):
    keys = {"large": {"weight": 4}}
    limits = {"instances": {"min": 2, "max": 14}}
    shop = Shop(rig, {"large": (1, SPOT), "small": (2, {})}, needs=40, policy=limits, keys=keys)
    for _ in range(30):
        [last] = await shop.run()
        assert 4 * len(shop["large"].vms) + len(shop["small"].vms) <= 14
    assert (shop.load.serving, "at_maximum" in alerts(last)) == (14, True)


async def test_repair_has_one_budget(rig):
    shop = Shop(rig, three(5), policy=QUICK | {"disruption": 2})
    await shop.run(2)
    for each in shop.sets.values():
        each.break_vm("0")
    await shop.run(2)
    assert len(rig.repairs) == 2
    await shop.run(8)
    assert len(rig.repairs) == 3


async def test_a_vm_heavier_than_the_budget_is_still_repaired(rig):
    keys = {"large": {"weight": 8}}
    shop = Shop(rig, {"large": (2, HEALTH)}, needs=4, policy=QUICK, keys=keys)
    await shop.run(2)
    shop["large"].break_vm("0")
    await shop.run(3)
    assert rig.repairs == [("restart", "0")]


async def test_a_false_alarm_on_every_member_buys_one_budgets_worth(rig):
    shop = Shop(rig, three(5))
    await shop.run(6)
    for each in shop.sets.values():
        each.false_alarm = True
    last = (await shop.run(25))[-1]
    assert (sum(shop.sizes.values()), rig.repairs, rig.deletes) == (18, [], [])
    assert "mass_failure" in alerts(last)


async def test_one_small_member_that_is_wholly_sick_is_no_mass_failure(rig):
    shop = Shop(rig, {"a": (2, HEALTH), "b": (10, HEALTH)}, policy=QUICK)
    await shop.run(2)
    for vm in "01":
        shop["a"].break_vm(vm)
    reports = await shop.run(3)
    assert len(rig.repairs) == 2
    assert not any("mass_failure" in codes(each) for each in reports)


async def test_a_member_in_a_zone_that_is_down_is_made_up_for_and_left_alone(rig):
    members = {f"zone-{zone}": (4, {"zones": [zone], **HEALTH}) for zone in "123"}
    shop = Shop(rig, members, policy=QUICK)
    await shop.run(6)
    shop["zone-2"].fail_zone("2")
    last = (await shop.run(15))[-1]
    assert (shop.load.serving, len(shop["zone-2"].vms)) == (12, 4)
    assert (rig.repairs, rig.deletes, alerts(last)) == ([], [], {"zone_outage"})


async def test_forged_notices_drain_one_budgets_worth_between_the_members(rig, hook):
    members = {"a": (5, SPOT), "b": (5, SPOT), "regular": (0, {})}
    shop = Shop(rig, members, policy={"drain": {"url": hook.url}})
    await shop.run(2)
    for name in "ab":
        names = [vm.name for vm in shop[name].vms]
        event = {"EventId": "x", "EventType": "Preempt", "EventStatus": "Scheduled"}
        await rig.deliver({"resource": shop[name].id, "event": event | {"Resources": names}})
    last = (await shop.run(2))[-1]
    assert len({call["name"] for call in hook.calls if call["action"] == "drain"}) == 2
    assert (sum(shop.sizes.values()), "notice_doubted" in alerts(last)) == (12, True)


async def test_requests_name_a_services_vms(rig):
    shop = Shop(rig, three(3), needs=1, policy={"instances": {"min": 1, "max": 20}})
    assert "such as a_2" in (await shop.ask("protect", instance="2")).detail
    await shop.ask("protect", instance="b_2")
    await shop.ask("protect", instance=f"{shop['c'].id}/virtualMachines/1")
    await shop.ask("restart", instance="a_0")
    assert [call.path.split("/")[-4:] for call in rig.azure.writes] == [
        ["a", "virtualMachines", "0", "restart"]
    ]
    await shop.run(50)
    assert [vm.name for each in shop.sets.values() for vm in each.vms] == ["b_2", "c_1"]


async def test_a_pause_and_observe_mode_stop_every_member(rig):
    shop = Shop(rig, {"spot": (0, SPOT), "regular": (4, {})}, needs=8, policy={"mode": "observe"})
    last = (await shop.run(6))[-1]
    assert any(each.kind == "grow" for each in last.actions)
    await shop.ask("pause")
    rig.configure("shop", mode="active")
    last = (await shop.run(3))[-1]
    assert rig.azure.writes == []
    assert [each.code for each in last.reasons].count("paused") == 1


async def test_a_schedule_raises_the_services_minimum(rig):
    schedule = {"start": "2026-03-03 12:15", "end": "2026-03-03 13:00", "instances": {"min": 9}}
    shop = Shop(rig, {"spot": (3, SPOT), "regular": (0, {})}, policy={"schedules": [schedule]})
    await shop.run(15)
    assert shop.serving == {"spot": 9, "regular": 0}


async def test_members_are_recycled_new_before_old(rig):
    shop = Shop(rig, three(3), policy={"recycle_outdated": True})
    await shop.run(2)
    for each in shop.sets.values():
        each.update_model()
    await shop.until(lambda: all(vm.latest_model for s in shop.sets.values() for vm in s.vms), 120)
    assert shop.lowest == 9


async def test_explain_and_replay_work_on_a_service(rig):
    shop = Shop(rig, {"spot": (4, SPOT), "regular": (0, {})})
    await shop.run(3)
    shop["spot"].set_room(0)
    [report] = await shop.run()
    store, policy = rig.engine.context.store, (await rig.engine.source.current()).pools["shop"]
    state = await store.pool(policy.resource).read()
    told = await explain(store.journal, "shop", policy.resource, state, rig.azure.now)
    assert says(told.change.decision, "Azure took back 4")
    for changed in None, policy:
        [again] = (
            await replay(store.journal, "shop", policy.resource, report.at, changed)
        ).decisions
        assert (again.replayed, again.changed_keys) == (again.journaled, ())


async def test_a_pool_that_joins_a_service_keeps_its_protections_and_its_pause(rig):
    shop = Shop(rig, three(3), needs=1, policy={"instances": {"min": 1, "max": 20}})
    service = rig.pools.pop("shop")
    rig.configure("b", resource=shop["b"].id, instances={"min": 1, "max": 9})
    await rig.ask("protect", "b", instance="2")
    await rig.ask("pause", "b")
    del rig.pools["b"]
    rig.configure("shop", **service)
    await shop.run(15)
    assert rig.azure.writes == []
    await shop.ask("resume")
    await shop.run(40)
    assert [vm.name for each in shop.sets.values() for vm in each.vms] == ["b_2"]

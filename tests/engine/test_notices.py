import pytest

from fleetwarden.decide.pool import scheduled_events
from fleetwarden.model.event import VmEvent
from fleetwarden.model.units import DAY
from fleetwarden.sim import Fault, Quirks
from fleetwarden.store.format import encode
from tests.rig import MINUTE, alerts, load, says, scale_set_id

NO_SIGNALS = {"signals": []}
EITHER = pytest.mark.parametrize("policy", [{}, NO_SIGNALS])
NOTICE = {"terminate_notice": 10 * MINUTE}


@EITHER
@pytest.mark.parametrize("spot", ["Delete", "Deallocate"])
async def test_a_spot_notice_drains_and_replaces_at_once_and_only_once(rig, hook, spot, policy):
    web = rig.add(5, spot=spot, policy=policy | {"drain": {"url": hook.url}})
    await rig.run(5)
    notice = web.preempt("2").relayed()
    await rig.deliver(notice)
    assert (hook.told("drain"), rig.capacities) == (["2"], [6])
    assert (await rig.deliver(notice)).status == "duplicate"
    for _ in range(2):
        await rig.run(6)
        await rig.deliver(notice)
    await rig.run(15)
    assert (rig.capacities, rig.deletes, len(web.serving)) == ([6], [], 5)


@EITHER
@pytest.mark.parametrize("spot", ["Delete", "Deallocate"])
@pytest.mark.parametrize("evicted", [2, 5])
async def test_evictions_are_made_up_for_with_no_notice_and_a_late_one_adds_nothing(
    rig, spot, policy, evicted
):
    web = rig.add(5, spot=spot, policy=policy | {"instances": {"min": 0, "max": 9}})
    await rig.run(5)
    notices = [web.preempt(str(number)).relayed() for number in range(evicted)]
    await rig.run(2)
    assert len(rig.capacities) == 1
    for notice in notices:
        await rig.deliver(notice)
    await rig.run(20)
    assert (len(rig.azure.writes), len(web.serving)) == (1, 5)


@EITHER
@pytest.mark.parametrize("spot", ["Delete", "Deallocate"])
async def test_spot_restore_is_not_fought(rig, spot, policy):
    ladder = {"repair": {"steps": ["replace"]}}
    web = rig.add(5, spot=spot, spot_restore=60 * MINUTE, policy=policy | ladder)
    await rig.run(5)
    web.evict("2")
    await rig.run(20)
    assert (len(web.serving), rig.deletes) == (5, [])
    await rig.run(60)
    assert (len(web.vms), len(rig.capacities), len(rig.deletes)) == (5, 1, 1)


@pytest.mark.parametrize(
    ("steps", "quota", "deletes"),
    [(["restart"], 10, []), (["replace"], None, []), (["replace"], 10, [["2"]])],
)
async def test_an_evicted_disk_goes_only_if_allowed_and_in_the_way(rig, steps, quota, deletes):
    web = rig.add(5, spot="Deallocate", policy={"repair": {"steps": steps}})
    rig.azure.core_quota = quota
    web.evict("2")
    await rig.run(15)
    assert rig.deletes == deletes


@pytest.mark.parametrize(
    "quirks",
    [Quirks(capacity_drops_at_once=False, deleting_during_notice=on) for on in (True, False)],
)
async def test_a_terminate_notice_starts_a_replacement(rig):
    web = rig.add(5, policy=NO_SIGNALS, **NOTICE)
    await rig.once()
    web.delete([web.vm("2")])
    await rig.deliver(web.events[0].relayed())
    assert len(rig.capacities) == 1
    await rig.run(40)
    assert len(web.serving) == 5


@pytest.mark.parametrize("quirks", [Quirks(deleting_during_notice=on) for on in (True, False)])
@pytest.mark.parametrize("seen_first", [True, False])
async def test_no_replacement_when_someone_lowered_the_capacity(rig, seen_first):
    web = rig.add(5, policy=NO_SIGNALS, **NOTICE)
    await rig.once()
    web.resize(4)
    await rig.run(seen_first)
    await rig.deliver(web.events[0].relayed())
    await rig.run(20)
    assert not rig.azure.writes


@EITHER
async def test_our_own_scale_in_drains_without_a_notice_and_is_not_replaced(rig, hook, policy):
    web = rig.add(5, event_grid=True, policy=policy | {"drain": {"url": hook.url}}, **NOTICE)
    await rig.ask("scale", instances=4)
    assert hook.told("drain") == ["4"]
    await rig.run(3)
    assert (len(rig.acknowledged), len(web.vms), rig.capacities) == (1, 4, [])


async def test_a_forged_or_cancelled_notice_destroys_nothing_and_is_undone(rig, hook):
    web = rig.add(5, policy=NO_SIGNALS | {"drain": {"url": hook.url}})
    await rig.once()
    event = {
        "EventId": "A1",
        "EventType": "Terminate",
        "EventStatus": "Scheduled",
        "Resources": ["web_0"],
    }
    await rig.deliver(
        {"resource": web.id, "event": event | {"NotBefore": "Tue, 03 Mar 2027 12:00:00 GMT"}}
    )
    await rig.run(50)
    assert (hook.told("cancel"), rig.deletes, rig.acknowledged) == (["0"], [["5"]], [])
    for status in "Canceled", "Scheduled":
        await rig.deliver(
            {"resource": web.id, "event": event | {"EventId": "B2", "EventStatus": status}}
        )
    assert rig.capacities == [6]


@pytest.mark.parametrize("kind", ["Reboot", "Redeploy", "Freeze"])
async def test_event_grid_drains_then_acknowledges_and_the_instance_returns(rig, hook, kind):
    policy = {"drain": {"url": hook.url}, "signals": []}
    web = rig.add(5, event_grid=True, health_extension=True, policy=policy)
    hook.status = 202
    event = web.schedule(kind, ["1", "2"], 15 * MINUTE)
    rig.configure(disruption=2)
    await rig.run(2)
    hook.statuses["1"] = 200
    await rig.run(1)
    assert not rig.acknowledged
    hook.status = 200
    await rig.run(12)
    assert rig.acknowledged == [event.id]
    assert (sorted(hook.told("cancel")), len(rig.azure.writes)) == (["1", "2"], 1)


async def test_early_maintenance_waits_for_the_budget(rig, hook):
    web = rig.add(5, event_grid=True, policy={"drain": {"url": hook.url}})
    for instance in "012":
        web.schedule("Redeploy", [instance], 600 * MINUTE)
    for _ in range(30):
        await rig.once()
        assert len(web.serving) >= 4
    assert len(rig.acknowledged) == 3


async def test_with_no_hook_someone_elses_event_is_never_released_early(rig):
    rig.add(5, event_grid=True).schedule("Reboot", ["1"], 15 * MINUTE)
    await rig.run(5)
    assert not rig.azure.writes


@pytest.mark.parametrize("route", ["event grid", "agent"])
async def test_our_own_restart_is_approved_rather_than_left_to_wait(rig, route):
    web = rig.add(5, health_extension=True, approves_restarts=False, event_grid=route != "agent")
    web.break_vm("2", "restart")
    await rig.run(3)
    if route == "agent":
        await rig.deliver(web.events[0].relayed())
    await rig.run(3)
    assert web.vm("2") in web.serving


async def test_events_for_other_resources_are_ignored_or_parked(rig):
    rig.add(5)
    other = rig.azure.add_scale_set(scale_set_id("other"), 2, spot="Delete")
    event = other.preempt("0")
    outcomes = [await rig.deliver(body) for body in (event.envelope(), event.relayed(), {"a": 1})]
    assert [each.status for each in outcomes] == ["ignored", "rejected", "rejected"]
    assert not rig.azure.calls


@pytest.mark.parametrize("kind", ["Redeploy", "Freeze"])
async def test_maintenance_of_a_whole_pool_is_never_brought_forward_all_at_once(rig, hook, kind):
    web = rig.add(
        10, event_grid=True, policy=NO_SIGNALS | {"drain": {"url": hook.url, "timeout": "15m"}}
    )
    for vm in web.vms:
        web.schedule(kind, [vm.instance_id], 10 * MINUTE)
    await rig.run(1)
    assert len(hook.told("drain")) == len(rig.acknowledged) == 2


async def test_a_notice_that_azure_does_not_bear_out_is_believed_for_one_budget(rig, hook):
    web = rig.add(10, policy=NO_SIGNALS | {"drain": {"url": hook.url}})
    event = {"EventId": "A1", "EventType": "Preempt", "EventStatus": "Scheduled"}
    names = [vm.name for vm in web.vms]
    outcome = await rig.deliver({"resource": web.id, "event": event | {"Resources": names}})
    assert (len(hook.told("drain")), rig.capacities) == (2, [12])
    assert "notice_doubted" in alerts(outcome.pools[0])


async def test_a_distant_notices_drain_keeps_no_dead_instance_from_repair(rig, hook):
    drain = {"url": hook.url, "on_timeout": "hold"}
    web = rig.add(5, event_grid=True, health_extension=True, policy={"drain": drain})
    hook.status = 202
    web.schedule("Redeploy", ["1"], 9000 * MINUTE)
    await rig.run(2)
    web.break_vm("1", "restart")
    await rig.run(12)
    assert rig.repairs == [("restart", "1")]


async def test_a_restored_spot_instance_is_told_to_serve_again(rig, hook):
    web = rig.add(
        5, spot="Deallocate", spot_restore=60 * MINUTE, policy={"drain": {"url": hook.url}}
    )
    await rig.deliver(web.preempt("2").relayed())
    await rig.run(27)
    assert hook.told("cancel") == ["2"]


async def test_a_relayed_reboot_is_drained_and_left_for_the_agent_to_approve(rig, hook):
    web = rig.add(5, policy=NO_SIGNALS | {"drain": {"url": hook.url}})
    await rig.deliver(web.schedule("Reboot", ["1"], 15 * MINUTE).relayed())
    await rig.run(27)
    assert (hook.told("drain"), hook.told("cancel"), rig.azure.writes) == (["1"], ["1"], [])


@pytest.mark.parametrize("status", [403, 404])
async def test_a_refused_acknowledgement_alerts_and_the_instance_serves_until_its_time(
    rig, hook, status
):
    web = rig.add(5, event_grid=True, policy={"drain": {"url": hook.url}})
    rig.azure.inject(Fault(path="acknowledge", status=status))
    web.schedule("Reboot", ["1"], 60 * MINUTE)
    assert "not_acknowledged" in alerts((await rig.run(30))[-1])
    assert (len(rig.acknowledged), hook.told("cancel")) == (1, ["1"])
    await rig.run(29)
    assert hook.told("drain") == ["1", "1"]


async def test_a_held_instances_maintenance_is_not_brought_forward(rig, hook):
    web = rig.add(5, event_grid=True, policy={"drain": {"url": hook.url}})
    await rig.ask("hold", instance="1")
    web.schedule("Redeploy", ["1"], 600 * MINUTE)
    await rig.run(3)
    assert (hook.calls, rig.azure.writes) == ([], [])


async def test_event_grids_own_time_tells_a_late_event(rig):
    web = rig.add(5, event_grid=True, spot="Delete")
    web.preempt("2")
    rig.azure.advance(30 * MINUTE)
    assert (await rig.deliver(rig.azure.event_grid[1])).status == "expired"


async def test_a_notice_that_names_every_instance_does_not_shrink_the_pool(rig):
    web = rig.add(6, policy={"scale_in": {"after": "1m"}})
    event = {"EventId": "A1", "EventType": "Redeploy", "EventStatus": "Started"}
    names = [vm.name for vm in web.vms]
    await rig.deliver({"resource": web.id, "event": event | {"Resources": names}})
    await rig.run(15)
    assert not rig.azure.writes


async def test_a_notice_does_not_hide_a_mass_failure_from_repair(rig):
    web = rig.add(5, policy=NO_SIGNALS, health_extension=True)
    event = {"EventId": "A1", "EventType": "Redeploy", "EventStatus": "Started"}
    names = [vm.name for vm in web.vms[1:]]
    await rig.deliver({"resource": web.id, "event": event | {"Resources": names}})
    web.false_alarm = True
    await rig.run(14)
    assert not rig.repairs


@pytest.mark.parametrize("minutes_ill", [0, 5])
async def test_maintenance_is_not_brought_forward_in_a_mass_failure(rig, hook, minutes_ill):
    web = rig.add(10, event_grid=True, health_extension=True, policy={"drain": {"url": hook.url}})
    await rig.once()
    for instance in "012345":
        web.break_vm(instance, None)
    await rig.run(minutes_ill)
    event = web.schedule("Reboot", ["9"], 5 * 1440 * MINUTE)
    last = (await rig.run(10))[-1]
    assert (hook.told("drain"), rig.acknowledged) == ([], [])
    assert says(last, "web_9: not drained yet for Azure's reboot: too many instances are unhealthy")
    for instance in "012345":
        web.heal_vm(instance)
    await rig.run(5)
    assert rig.acknowledged == [event.id]


async def test_maintenance_that_is_due_is_drained_for_in_a_mass_failure(rig, hook):
    web = rig.add(10, event_grid=True, health_extension=True, policy={"drain": {"url": hook.url}})
    for instance in "012345":
        web.break_vm(instance, None)
    web.schedule("Reboot", ["9"], 15 * MINUTE)
    await rig.run(15)
    assert (hook.told("drain"), rig.acknowledged) == (["9"], [])


async def test_a_flexible_member_is_checked_for_protection_before_early_maintenance(rig, hook):
    web = rig.add(5, flexible=True, event_grid=True, policy={"drain": {"url": hook.url}})
    web.vms[0].protect_from_scale_in = True
    for vm in web.vms[:2]:
        event = web.schedule("Reboot", [vm.instance_id], 600 * MINUTE)
    await rig.run(5)
    assert (set(hook.told("drain")), rig.acknowledged) == ({web.vms[1].name}, [event.id])


async def test_early_maintenance_waits_for_the_drain_that_it_displaces(rig, hook):
    policy = {"drain": {"url": hook.url}, "scale_in": {"after": "0s"}, "disruption": 1}
    web = rig.add(5, needs=4, event_grid=True, policy=policy)
    hook.status, hook.statuses["cancel"] = 202, 500
    await rig.once()
    web.schedule("Reboot", ["0"], 600 * MINUTE)
    await rig.run(5)
    assert set(hook.told("drain")) == {"4"}


async def test_an_unhealthy_instance_under_notice_does_not_count_towards_the_minimum(rig):
    policy = {"instances": {"min": 4, "max": 5}}
    web = rig.add(5, event_grid=True, health_extension=True, policy=policy)
    web.schedule("Reboot", ["0"], 15 * MINUTE)
    await rig.once()
    web.break_vm("0", None)
    await rig.ask("restart", instance="4")
    assert not rig.repairs


async def test_an_agents_reboot_is_drained_for_only_when_due_in_a_mass_failure(rig, hook):
    web = rig.add(10, health_extension=True, policy={"drain": {"url": hook.url}})
    for instance in "012345":
        web.break_vm(instance, None)
    await rig.deliver(web.schedule("Reboot", ["9"], 15 * MINUTE).relayed())
    await rig.run(12)
    assert not hook.calls
    await rig.run(3)
    assert hook.told("drain") == ["9"]


async def test_maintenance_is_not_brought_forward_if_its_drain_could_open_the_breaker(rig, hook):
    policy = {"drain": {"url": hook.url}, "repair": False}
    web = rig.add(6, needs=4, event_grid=True, health_extension=True, policy=policy)
    for instance in "01":
        web.break_vm(instance, None)
    web.schedule("Reboot", ["5"], 600 * MINUTE)
    await rig.run(5)
    assert not hook.calls


async def test_maintenance_is_not_brought_forward_while_the_pool_is_short(rig, hook):
    policy = {"drain": {"url": hook.url}, "instances": {"min": 2, "max": 5}}
    web = rig.add(5, needs=7, event_grid=True, policy=policy)
    web.schedule("Reboot", ["0"], 600 * MINUTE)
    assert says((await rig.run(3))[-1], "Azure's reboot: the pool is short of instances")
    assert not hook.calls
    web.demand /= 2
    await rig.run(8)
    assert rig.acknowledged


async def test_recycling_waits_for_a_mass_failure_that_a_notice_hides(rig):
    web = rig.add(10, health_extension=True, policy={"recycle_outdated": True})
    await rig.deliver(web.schedule("Reboot", list("456789"), 15 * MINUTE).relayed())
    for instance in "456789":
        web.break_vm(instance, None)
    web.update_model()
    await rig.run(12)
    assert not rig.deletes


async def test_a_protected_flexible_member_is_not_inspected_on_every_pass(rig, hook):
    web = rig.add(5, flexible=True, event_grid=True, policy={"drain": {"url": hook.url}})
    web.vms[0].protect_from_scale_in = True
    web.schedule("Reboot", [web.vms[0].name], 600 * MINUTE)
    await rig.run(2)
    reads = len(rig.calls(web.vms[0].name))
    assert says((await rig.run(5))[-1], "not drained yet for Azure's reboot: it is protected")
    assert len(rig.calls(web.vms[0].name)) == reads > 0


async def test_an_event_that_cannot_be_acknowledged_is_not_drained_for_early(rig, hook):
    web = rig.add(10, event_grid=True, policy={"drain": {"url": hook.url}})
    web.schedule("Reboot", ["1", "2"], 600 * MINUTE)
    web.vms.remove(web.vm("2"))
    web.capacity = 9
    await rig.run(3)
    assert not hook.calls


async def test_with_no_hook_scale_in_releases_no_event_early(rig):
    web = rig.add(10, event_grid=True)
    web.schedule("Reboot", ["9"], 600 * MINUTE)
    await rig.once()
    await rig.ask("scale", instances=9)
    assert (rig.deletes, rig.acknowledged) == ([["9"]], [])


async def test_with_no_hook_maintenance_that_is_due_still_counts_against_the_minimum(rig):
    web = rig.add(5, event_grid=True, policy={"instances": {"min": 4, "max": 5}, "disruption": 2})
    web.schedule("Reboot", ["0"], 3 * MINUTE)
    await rig.run(2)
    await rig.ask("restart", instance="4")
    assert not rig.repairs
    await rig.run(15)
    assert rig.repairs == [("restart", "4")]


@pytest.mark.parametrize(
    ("due", "asked"),
    [(600, {"action": "restart", "instance": "4"}), (10, {"action": "scale", "instances": 4})],
)
async def test_another_event_is_not_taken_for_that_of_our_own_operation(rig, due, asked):
    web = rig.add(5, event_grid=True)
    web.schedule("Redeploy", ["4"], due * MINUTE)
    await rig.once()
    web.stall_operations = True
    await rig.ask(**asked)
    await rig.run(3)
    assert (len(rig.azure.writes), rig.acknowledged) == (1, [])


def naming(web, vms, kind, status="Scheduled", event_id="forged"):
    event = {"EventId": event_id, "EventType": kind, "EventStatus": status}
    return {"resource": web.id, "event": event | {"Resources": [vm.name for vm in vms]}}


class TestAnyVmCanSendANotice:
    @pytest.mark.parametrize(("trusted", "drained"), [(False, 2), (True, 10)])
    async def test_event_grids_shape_is_believed_only_on_its_own_queue(
        self, rig, hook, trusted, drained
    ):
        policy = {"drain": {"url": hook.url}, "instances": {"min": 8, "max": 20}}
        web = rig.add(10, event_grid=True, policy=policy)
        await rig.once()
        web.schedule("Reboot", [vm.instance_id for vm in web.vms], MINUTE)
        [envelope], rig.azure.event_grid = rig.azure.event_grid, []
        envelope["data"]["resourceInfo"]["properties"]["EventStatus"] = "Started"
        report = await rig.deliver(envelope, trusted=trusted)
        assert len(set(hook.told("drain"))) == drained
        assert ("notice_doubted" in alerts(report.pools[0])) is not trusted

    async def test_preempts_together_drain_one_budgets_worth(self, rig, hook):
        web = rig.add(10, spot="Delete", policy={"drain": {"url": hook.url}})
        for vm in list(web.vms):
            await rig.deliver(naming(web, [vm], "Preempt", event_id=vm.name))
        last = (await rig.run(5))[-1]
        assert (len(set(hook.told("drain"))), web.capacity) == (2, 12)
        assert "notice_doubted" in alerts(last)

    async def test_a_long_drain_for_maintenance_is_made_up_for(self, rig, hook):
        web = rig.add(10, event_grid=True, policy={"drain": {"url": hook.url, "timeout": "1h"}})
        hook.status = 202
        web.schedule("Reboot", ["1", "2"], 600 * MINUTE)
        await rig.run(8)
        assert not rig.capacities
        await rig.run(12)
        assert (rig.capacities, rig.deletes) == ([12], [])

    async def test_an_acknowledgement_with_no_reply_still_holds_the_budget(self, rig, hook):
        web = rig.add(5, event_grid=True, policy={"drain": {"url": hook.url}, "signals": []})
        rig.azure.inject(Fault("POST", "acknowledge", applied=True))
        for instance in "01":
            web.schedule("Redeploy", [instance], 600 * MINUTE)
        for envelope in list(rig.azure.event_grid):
            await rig.deliver(envelope, trusted=True)
        rig.azure.event_grid.clear()  # Word that it has started is late.
        await rig.once()
        assert (hook.told("drain"), hook.told("cancel")) == (["0"], [])

    async def test_a_drain_counts_until_its_cancel_is_confirmed(self, rig, hook):
        web = rig.add(10, policy={"drain": {"url": hook.url}})
        hook.statuses["cancel"] = 500
        await rig.deliver(naming(web, web.vms[:2], "Terminate"))
        await rig.run(12)
        await rig.deliver(naming(web, web.vms[2:4], "Terminate", event_id="next"))
        assert set(hook.told("drain")) == {"0", "1"}

    @pytest.mark.parametrize("trusted", [False, True])
    async def test_a_freeze_of_every_vm_stops_neither_growth_nor_repair(self, rig, trusted):
        web = rig.add(10, health_extension=True, event_grid=True)
        await rig.run(2)
        web.schedule("Freeze", [vm.instance_id for vm in web.vms], 10 * MINUTE)
        await rig.deliver(rig.azure.event_grid.pop(), trusted=trusted)
        web.demand = load(14)
        web.break_vm("9")
        last = (await rig.run(4))[-1]
        assert (rig.repairs, web.capacity >= 14) == ([("restart", "9")], True)
        assert ("notice_doubted" in alerts(last)) is not trusted

    async def test_a_vm_cannot_call_off_what_event_grid_has_said(self, rig, hook):
        web = rig.add(10, event_grid=True, policy={"drain": {"url": hook.url}})
        hook.status = 202
        first, second = (web.schedule("Reboot", [each], 10 * MINUTE) for each in "01")
        await rig.deliver(naming(web, web.vms[5:6], "Reboot", "Completed", first.id))
        await rig.once()
        await rig.deliver(naming(web, web.vms[1:2], "Reboot", "Completed", second.id))
        await rig.once()
        assert (set(hook.told("drain")), hook.told("cancel")) == ({"0", "1"}, [])

    async def test_junk_neither_shuts_out_a_real_notice_nor_stays(self, rig, hook):
        web = rig.add(10, spot="Delete", policy={"drain": {"url": hook.url}})
        await rig.once()
        policy = (await rig.engine.source.current()).pools["web"]
        document, now = rig.engine.context.store.pool(policy.resource), rig.azure.now

        def flood(state):
            for number in range(2100):
                names = [f"junk_{each}" for each in range(1000 if number % 100 == 0 else 1)]
                fields = {"type": "reboot", "status": "scheduled", "not_before": now + 7 * DAY}
                event = VmEvent(resource=web.id, id=f"junk{number}", names=names, **fields)
                state, _, _ = scheduled_events.admit(state, event, now, now)
            return state

        assert len(encode(await document.update(flood))) < 300_000
        await rig.deliver(web.preempt("3").relayed())
        assert hook.told("drain") == ["3"]
        assert len((await document.read()).notices) == 1

    async def test_a_platform_reboot_is_not_taken_for_our_own_restarts(self, rig):
        web = rig.add(10, health_extension=True, event_grid=True, restart_time=6 * MINUTE)
        web.break_vm("3")
        await rig.run(4)
        assert rig.repairs == [("restart", "3")]
        event = web.schedule("Reboot", ["3"], 14 * MINUTE)
        await rig.run(3)
        assert event.id not in rig.acknowledged

"""Demand is served through an outage, and a zone's outage is not its instances' fault."""

import pytest

from fleetwarden.sim import Fault, Quirks
from tests.rig import CPU, MINUTE, START, alerts, codes, load, says

LADDER = {"repair": {"steps": ["restart", "reimage", "replace"]}}
RULE = {"metric": "Percentage CPU", "above": 70, "window": "5m", "add": "25%", "cooldown": "5m"}
BY_RULE = {"signals": [], "rules": [RULE]}
BOTH_RULES = BY_RULE | {"rules": [RULE, {"metric": "Percentage CPU", "below": 30, "remove": 1}]}
NO_COUNT = Quirks(metric_count="omitted")


async def watched(rig, size, *, idle=False, **options):
    web = rig.add(size, health_extension=True, **options)
    web.idle_vms_report = idle
    await rig.run(5)
    return web


def kill(web, count):
    for vm in web.vms[:count]:
        web.break_vm(vm.instance_id, None)


def in_zones(web):
    return [sum(vm.zone == zone for vm in web.serving) for zone in web.options.zones]


class TestMeasuringDemand:
    @pytest.mark.parametrize("quirks", [Quirks(), NO_COUNT])
    @pytest.mark.parametrize("repair", [{}, {"repair": False}])
    async def test_idle_sick_vms_do_not_thin_the_average(self, rig, repair):
        web = await watched(rig, 12, needs=11.8, idle=True, policy=repair)
        kill(web, 4)
        await rig.run(15)
        assert len(web.serving) == 12
        web.demand = 9.6
        last = (await rig.run(10))[-1]
        # The sick ones' own 1% is no demand.
        assert (len(web.serving), last.counts) == (16, {"serving": 16, "sick": 4})
        await rig.run(40)
        assert (len(web.serving), rig.deletes) == (16, [])

    async def test_nor_do_they_hide_demand_from_a_rule(self, rig):
        web = await watched(rig, 12, idle=True, policy=BY_RULE)
        kill(web, 4)
        await rig.run(15)
        web.demand = 9.6  # 80% on the twelve that work, and 60% on average.
        await rig.run(15)
        assert web.demand / len(web.serving) <= 0.7

    @pytest.mark.parametrize("boot_cpu", [1, 100])
    async def test_while_vms_boot_they_neither_hide_demand_nor_add_to_it(self, rig, boot_cpu):
        web = await watched(rig, 10, boot=12 * MINUTE)
        web.boot_cpu, web.demand = boot_cpu, load(13)
        await rig.run(4)
        web.demand = load(16)
        await rig.run(4)
        assert web.capacity == 16
        await rig.run(4)
        assert rig.capacities == [13, 16]

    @pytest.mark.parametrize("quirks", [Quirks(), NO_COUNT])
    @pytest.mark.parametrize("policy", [{}, BY_RULE, {"signals": []}])
    @pytest.mark.parametrize("idle", [False, True])
    async def test_when_most_vms_die_they_are_all_made_up_for(self, rig, idle, policy):
        web = await watched(rig, 20, idle=idle, policy=policy)
        kill(web, 14)
        last = (await rig.run(10))[-1]
        assert len(web.serving) >= 20
        assert ("mass_failure" in alerts(last), rig.repairs, rig.deletes) == (True, [], [])
        await rig.run(10)
        assert len(web.serving) <= (32 if policy is BY_RULE else 20)  # Two steps of the rule.

    @pytest.mark.parametrize("quirks", [Quirks(), NO_COUNT])
    @pytest.mark.parametrize("alarmed", [14, "all"])
    async def test_a_false_alarm_buys_one_budgets_worth_even_under_a_request(self, rig, alarmed):
        web = await watched(rig, 20)
        web.false_alarm = alarmed == "all" or {str(number) for number in range(alarmed)}
        await rig.run(10)
        await rig.ask("scale", at_least=20)
        reports = await rig.run(40)
        assert rig.capacities == [24]
        assert not any("shortage" in codes(each) for each in reports)

    @pytest.mark.parametrize("quirks", [Quirks(newest_points="zero")])
    async def test_zeros_in_the_newest_minutes_do_not_hide_who_is_dead(self, rig):
        web = await watched(rig, 10, idle=True)
        kill(web, 7)
        await rig.run(15)
        assert len(web.serving) >= 10

    async def test_new_vms_set_up_makes_no_falsely_alarmed_vm_look_idle(self, rig):
        web = await watched(rig, 20, needs=13, policy={"instances": {"min": 20, "max": 60}})
        web.false_alarm, web.boot_cpu = True, 100
        await rig.run(28)
        assert rig.capacities == [24]

    @pytest.mark.parametrize("idle", [False, True])
    async def test_vms_that_hung_before_the_first_pass_do_not_outlive_the_healthy(self, rig, idle):
        web = rig.add(20, needs=5, health_extension=True)
        web.idle_vms_report = idle
        for vm in web.vms[:14]:
            web.break_vm(vm.instance_id, None, "silent")
        rig.azure.advance(30 * MINUTE)
        last = (await rig.run(28))[-1]
        assert (len(web.serving) >= 6, last.counts["sick"]) == (True, 14)

    async def test_a_request_makes_up_once_for_those_of_which_nothing_can_be_told(self, rig):
        web = await watched(rig, 20, policy={"signals": []})
        rig.azure.inject(Fault(path="metrics"))
        web.false_alarm = True
        await rig.run(5)
        assert rig.capacities == [24]
        await rig.ask("scale", instances=20, ttl="1d")
        await rig.run(28)
        assert rig.capacities == [24, 40]

    @pytest.mark.parametrize("repair", [{}, {"repair": False}])
    async def test_serving_means_healthy(self, rig, repair):
        web = await watched(rig, 6, policy=repair)
        web.break_vm("0", None)
        first = await rig.once()
        assert first.counts == first.zones[""] == {"serving": 5, "sick": 1}
        web.healthy_after = 5 * MINUTE
        for _ in range(15):
            serving = len(web.serving)
            assert (await rig.once()).counts["serving"] == serving
        assert len(web.serving) == 6

    @pytest.mark.parametrize("by_rule", [False, True])
    async def test_the_idleness_of_an_outage_is_no_reason_to_scale_in(self, rig, by_rule):
        policy = BOTH_RULES if by_rule else {"scale_in": {"after": "1m"}}
        web = await watched(rig, 5, idle=True, policy=policy | {"instances": {"min": 2, "max": 5}})
        kill(web, 5)
        await rig.run(20)
        for vm in web.vms:
            web.heal_vm(vm.instance_id)
        await rig.run(20)
        assert not rig.deletes

    @pytest.mark.parametrize("by_rule", [False, True])
    async def test_a_negative_value_is_doubt(self, rig, by_rule):
        web = rig.add(10, policy=BOTH_RULES if by_rule else {})
        web.demand = -0.1
        last = (await rig.run(40))[-1]
        assert (rig.deletes, "signal_doubt" in alerts(last)) == ([], True)
        assert says(last, "is impossible: it reads -1")

    async def test_a_rules_long_scale_in_stops_when_load_returns(self, rig):
        halve = {"metric": "Percentage CPU", "below": 30, "remove": "50%"}
        policy = {"signals": [], "rules": [RULE | {"window": "20m"}, halve], "disruption": 1}
        web = rig.add(16, needs=6, policy=policy, delete_time=2 * MINUTE)
        await rig.run(3)
        web.demand = 14
        await rig.run(4)
        removed = len(rig.deletes)
        await rig.run(8)
        assert 0 < removed == len(rig.deletes)

    async def test_failed_launches_hide_no_mass_failure_under_a_notice(self, rig):
        web = await watched(rig, 4, event_grid=True, policy={"signals": []})
        web.schedule("Reboot", ["0"], 2000 * MINUTE)
        web.bad_image = "unhealthy"
        await rig.ask("scale", instances=8)
        await rig.run(12)
        await rig.ask("scale", instances=4)
        await rig.run(30)
        assert len(web.vms) == 4

    async def test_a_set_that_halved_just_before_the_first_pass_soon_scales_in(self, rig):
        web = rig.add(20, needs=4)
        rig.azure.advance(20 * MINUTE)
        web.resize(10)
        rig.azure.advance(3 * MINUTE)
        await rig.run(60)
        assert len(web.vms) == 4


class TestNothingFreezesGrowth:
    async def test_more_vms_than_the_capacity_for_good(self, rig):
        web = rig.add(10, health_extension=True, policy=LADDER)
        web.add_stray_vm()
        web.demand = 11 * 0.98
        await rig.run(5)
        assert not rig.azure.writes
        last = (await rig.run(10))[-1]
        assert (rig.capacities, "mismatch" in alerts(last)) == ([18], True)

        web.demand = load(4)
        web.break_vm("3", None)
        last = (await rig.run(60))[-1]
        assert ([step for step, _ in rig.repairs], rig.deletes) == (["restart", "reimage"], [])
        assert says(last, "repair is held while the capacity and the list disagree")

    async def test_growth_beside_a_stray_vm_keeps_the_maximum(self, rig):
        web = rig.add(7, needs=12, policy={"instances": {"min": 2, "max": 11}})
        web.add_stray_vm()
        await rig.run(30)
        assert len(web.vms) == 11

    @pytest.mark.parametrize("quirks", [Quirks(failed_growth_leaves_vms=False)])
    async def test_someone_elses_failed_growth_is_no_lasting_mismatch(self, rig):
        web = await watched(rig, 4)
        web.fail_growth = "AllocationFailed"
        web.resize(8)
        web.fail_growth, web.demand = None, load(3)
        last = (await rig.run(30))[-1]
        assert (len(web.vms), alerts(last)) == (3, set())

    async def test_in_a_mismatch_no_write_is_under_the_last_capacity_that_agreed(self, rig):
        web = await watched(rig, 20, needs=10)
        web.hidden, web.capacity = {vm.instance_id for vm in web.vms[6:]}, 5
        await rig.ask("scale", at_least=8)
        await rig.run(7)
        assert rig.capacities == [21]

    async def test_a_full_subnet_gives_what_fits_and_is_named(self, rig):
        web = rig.add(20, needs=30)
        web.subnet_room = 27
        await rig.run(10)
        assert len(web.serving) == 27
        last = (await rig.run(20))[-1]
        [shortage] = [each.text for each in last.alerts if each.code == "shortage"]
        assert "27 instances carry load, and 30 are needed" in shortage
        assert "SubnetIsFull" in shortage
        web.subnet_room = None
        await rig.run(9)
        assert web.capacity == 30

    @pytest.mark.parametrize("most", [10, 100])
    @pytest.mark.parametrize("mended_by", ["model", "resume", "scale"])
    async def test_a_rollback_or_a_request_ends_the_launch_back_off(self, rig, mended_by, most):
        web = await watched(rig, 4, policy={"signals": [], "instances": {"min": 2, "max": most}})
        web.bad_image = "unhealthy"
        await rig.ask("scale", instances=10, ttl="1d")
        await rig.run(30)
        while not says(await rig.once(), "trying one at"):
            assert rig.azure.now < START + 90 * MINUTE
        web.bad_image = None
        if mended_by == "model":
            web.update_model()
        else:
            await rig.ask(mended_by, **{"instances": 10} if mended_by == "scale" else {})
        await rig.run(5 if most > 10 else 10)
        assert len(web.serving) == 10

    @pytest.mark.parametrize(("image", "warm_up"), [("stuck", "0s"), ("unhealthy", "1h")])
    async def test_after_a_rollback_overdue_vms_are_not_waited_for(self, rig, image, warm_up):
        web = await watched(rig, 4, policy={"warm_up": warm_up})
        web.bad_image, web.demand = image, load(6)
        await rig.run(15)
        web.bad_image = None
        web.update_model()
        await rig.run(6)
        assert len(web.serving) == 6

    async def test_warm_up_outlasts_the_repair_grace(self, rig):
        web = await watched(rig, 4, policy=LADDER | {"warm_up": "1h"})
        web.healthy_after, web.demand = 50 * MINUTE, load(6)
        last = (await rig.run(70))[-1]
        assert (rig.capacities, rig.deletes, rig.repairs) == ([6], [], [])
        assert last.counts == {"serving": 6}

    async def test_a_saturated_pool_with_slow_boots_does_not_wait_for_a_second_round(self, rig):
        web = await watched(rig, 10, boot=25 * MINUTE, policy={"warm_up": "25m"})
        web.demand = 25
        await rig.run(26)
        assert rig.capacities == [17, 21, 27]


class TestZones:
    @pytest.mark.parametrize("quirks", [Quirks(), NO_COUNT])
    @pytest.mark.parametrize("idle", [False, True])
    @pytest.mark.parametrize("zones", ["12", "123"])
    async def test_a_zone_goes_dark(self, rig, zones, idle):
        web = await watched(rig, 12, idle=idle, zones=tuple(zones), policy=LADDER)
        theirs = [vm for vm in web.vms if vm.zone == "1"]
        web.fail_zone("1")
        reports = await rig.run(12)
        assert len(web.serving) >= 12
        reports += await rig.run(50)
        assert {code for each in reports for code in alerts(each)} == {"zone_outage"}
        assert (rig.repairs, all(vm in web.vms for vm in theirs)) == ([], True)

        web.restore_zone("1")
        for _ in range(60):
            last = await rig.once()
            assert len(web.serving) >= 12
        assert (set(in_zones(web)), rig.repairs, alerts(last)) == ({12 // len(zones)}, [], set())

    async def test_a_new_vm_that_lands_there_is_replaced_and_the_image_is_not_blamed(self, rig):
        web = await watched(rig, 12, zones=("1", "2", "3"))
        web.fail_zone("1")
        reports = await rig.run(40)
        assert (sum(vm.zone == "1" for vm in web.vms), len(web.serving)) == (4, 12)
        assert rig.deletes
        assert not any("launch_failing" in codes(each) for each in reports)

    async def test_a_pool_that_grew_meanwhile_is_rebalanced_new_before_old(self, rig):
        web = await watched(rig, 12, zones=("1", "2", "3"))
        web.avoids_failed_zones = True
        web.fail_zone("1")
        web.demand = load(24)
        await rig.run(40)
        web.restore_zone("1")
        for _ in range(70):
            await rig.once()
            assert len(web.serving) >= 24
        assert in_zones(web) == [8, 8, 8]

    async def test_what_stays_sick_after_the_zone_is_back_is_repaired(self, rig):
        web = await watched(rig, 12, zones=("1", "2", "3"))
        web.fail_zone("1")
        await rig.run(20)
        web.restore_zone("1")
        web.break_vm("0")
        await rig.run(15)
        assert not rig.repairs
        await rig.run(2)
        assert rig.repairs == [("restart", "0")]

    async def test_one_healthy_reading_does_not_end_it(self, rig):
        web = await watched(rig, 12, zones=("1", "2", "3"))
        web.fail_zone("1")
        await rig.run(15)
        web.vm("0").health = "healthy"
        await rig.once()
        web.vm("0").health = None
        last = (await rig.run(25))[-1]
        assert (rig.repairs, alerts(last)) == ([], {"zone_outage"})

    @pytest.mark.parametrize("quirks", [Quirks(flexible_list_has_health=False)])
    async def test_health_that_cannot_be_read_does_not_end_it(self, rig):
        web = await watched(rig, 6, zones=("1", "2", "3"), flexible=True)
        web.fail_zone("2")
        await rig.run(1)
        rig.azure.faults.append(Fault("GET", "/instanceView$", 503))
        assert not any("zone_outage_ended" in codes(each) for each in await rig.run(2))

    async def test_it_is_recognised_after_it_took_the_whole_pool_down(self, rig):
        web = await watched(
            rig, 12, zones=("1", "2", "3"), policy={"instances": {"min": 2, "max": 12}}
        )
        await rig.ask("pause", only="repair", ttl="40m")
        web.fail_zone("1")
        web.false_alarm = True
        await rig.run(35)
        web.false_alarm = False
        assert ("zone_outage" in alerts((await rig.run(15))[-1]), rig.repairs) == (True, [])

    async def test_two_that_fail_together_may_be_chance_and_are_repaired_in_the_end(self, rig):
        web = await watched(
            rig, 6, zones=("1", "2", "3"), policy={"instances": {"min": 6, "max": 6}}
        )
        for vm in web.vms:
            if vm.zone == "1":
                web.break_vm(vm.instance_id)
        for _ in range(12):
            assert "zone_outage" in alerts(await rig.once())
            rig.azure.advance(9 * MINUTE)
        assert not rig.repairs
        await rig.run(22)
        assert len(web.serving) == 6

    async def test_one_survivor_does_not_make_two_zones_outages_of_a_mass_failure(self, rig):
        web = await watched(rig, 9, zones=("1", "2", "3"))
        kill(web, 8)
        assert alerts((await rig.run(3))[-1]) == {"mass_failure"}

    async def test_a_probe_that_fails_everywhere_is_no_zones_outage(self, rig):
        web = await watched(rig, 12, zones=("1", "2", "3"), policy={"signals": [CPU]})
        web.false_alarm = True
        assert alerts((await rig.run(5))[-1]) == {"mass_failure"}

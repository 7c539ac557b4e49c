import pytest

from fleetwarden.sim import Fault, Quirks
from tests.rig import MINUTE, START, alerts, codes, load, says

LADDER = {"repair": {"steps": ["restart", "redeploy", "reimage", "replace"]}}
NO_SIGNALS = {"signals": []}
FIXED = NO_SIGNALS | {"instances": {"min": 4, "max": 4}}


def watched(rig, size=10, **options):
    return rig.add(size, health_extension=True, **options)


def steps(rig):
    return [step for step, _ in rig.repairs]


@pytest.mark.parametrize("policy", [{}, NO_SIGNALS])
@pytest.mark.parametrize("shows", ["unhealthy", "unknown", "silent"])
@pytest.mark.parametrize("flexible", [False, True])
@pytest.mark.parametrize("quirks", [Quirks(flexible_list_has_health=False)])
async def test_a_sick_vm_is_restarted_and_made_up_for_and_the_extra_goes(
    rig, flexible, shows, policy
):
    web = watched(rig, flexible=flexible, policy=policy)
    await rig.run(5)
    sick = web.vms[3].instance_id
    web.break_vm(sick, "restart", shows)
    await rig.run(2)
    assert not rig.azure.writes
    await rig.once()
    assert (rig.repairs, rig.capacities) == ([("restart", sick)], [11])
    last = (await rig.run(30))[-1]
    assert (len(rig.repairs), rig.capacities, last.counts) == (1, [11], {"serving": 10})


async def test_the_ladder_climbs_one_grace_at_a_time_across_restarts(rig):
    web = watched(rig, policy=LADDER)
    web.break_vm("3", None)
    for _ in range(70):
        await rig.restart()
        await rig.once()
    assert (steps(rig), rig.deletes) == (["restart", "redeploy", "reimage"], [["3"]])
    minutes = [(call.at - START) // MINUTE for call in rig.azure.writes if call.method == "POST"]
    assert minutes == [2, 14, 29, 44]
    assert (rig.capacities, len(web.serving)) == ([11], 10)


async def test_by_default_no_disk_is_destroyed_and_giving_up_alerts(rig):
    web = watched(rig)
    web.break_vm("3", "reimage")
    last = (await rig.run(90))[-1]
    assert (steps(rig), rig.deletes, len(web.serving)) == (["restart"], [], 10)
    assert "repair_given_up" in alerts(last)


@pytest.mark.parametrize(("after", "second"), [(20, "redeploy"), (80, "restart")])
async def test_an_instance_that_relapses_soon_starts_higher(rig, after, second):
    web = watched(rig, policy=LADDER)
    web.break_vm("3", "restart")
    await rig.run(after)
    web.break_vm("3", "restart")
    await rig.run(4)
    assert steps(rig) == ["restart", second]


async def test_a_blip_and_a_new_instances_grace_bring_no_repair(rig):
    web = watched(rig, 4, policy=NO_SIGNALS)
    await rig.ask("scale", instances=5)
    await rig.run(5)
    web.false_alarm = {"0", "4"}
    await rig.run(2)
    web.false_alarm = {"4"}
    await rig.run(3)
    assert len(rig.azure.writes) == 1


async def test_a_stand_in_can_be_started_before_the_instance_is_found_sick(rig):
    watched(rig, policy={"repair": {"make_up_after": "0s"}}).break_vm("3", "restart")
    await rig.run(2)
    assert (rig.capacities, rig.repairs) == ([11], [])


async def test_never_having_had_a_health_source_is_not_ill_health(rig):
    rig.add(4, policy=LADDER)
    await rig.run(30)
    assert not rig.azure.writes


async def test_a_failed_health_read_is_not_silence(rig, quirks):
    web = watched(rig, 4, flexible=True)
    await rig.once()
    web.break_vm(web.vms[0].instance_id, "restart", "silent")
    rig.azure.inject(Fault(path="virtualMachines/.*/instanceView", status=500))
    await rig.run(5)
    assert not rig.repairs


@pytest.mark.parametrize(("surge", "order"), [(0, ["POST", "PATCH"]), (1, ["PATCH", "POST"])])
async def test_replacement_creates_first_where_the_limits_allow(rig, surge, order):
    limits = {"instances": {"min": 4, "max": 4, "surge": surge}}
    web = watched(rig, 4, policy=FIXED | limits | {"repair": {"steps": ["replace"]}})
    web.break_vm("0", None)
    await rig.run(15)
    assert [call.method for call in rig.azure.writes] == order
    assert len(web.serving) == len(web.vms) == 4


async def test_repair_shares_the_budget_and_goes_before_scale_in(rig):
    policy = {"scale_in": {"after": "2m"}, "disruption": 2}
    web = watched(rig, 20, needs=10, policy=policy)
    for sick in "012":
        web.break_vm(sick, "restart")
    await rig.run(4)
    assert (len(rig.repairs), rig.deletes) == (2, [])
    await rig.run(1)
    assert (len(rig.repairs), [len(ids) for ids in rig.deletes]) == (3, [1])


async def test_a_stuck_operation_alerts_and_keeps_no_dead_instance_from_repair(rig):
    web = watched(rig, policy=LADDER | {"disruption": 1})
    web.stall_operations = True
    await rig.ask("scale", instances=9)
    web.break_vm("0", "restart")
    reports = await rig.run(34)
    assert rig.repairs == [("restart", "0")]
    assert "operation_stuck" in alerts(reports[-1])


async def test_a_step_that_azure_keeps_refusing_is_passed_over(rig):
    web = watched(rig, policy={"repair": {"steps": ["redeploy", "reimage"]}})
    web.refused_steps = {"redeploy"}
    web.break_vm("3", "reimage")
    await rig.run(25)
    assert steps(rig) == ["redeploy", "redeploy", "reimage"]


async def test_a_restart_whose_reply_is_lost_is_not_doubled(rig):
    web = watched(rig)
    web.break_vm("3", "restart")
    rig.azure.inject(Fault("POST", "/restart", drop=True, applied=True))
    await rig.run(20)
    assert steps(rig) == ["restart"]


@pytest.mark.parametrize("flexible", [False, True])
async def test_a_protected_instance_is_made_up_for_but_never_repaired(rig, flexible):
    web = watched(rig, flexible=flexible, policy=LADDER)
    web.vms[0].protect_from_scale_in = True
    web.break_vm(web.vms[0].instance_id, "restart")
    await rig.run(20)
    assert (rig.repairs, rig.deletes, len(web.serving)) == ([], [], 10)


@pytest.mark.parametrize("policy", [{"repair": False}, {"mode": "observe"}])
async def test_repair_can_be_off(rig, policy):
    watched(rig, policy=NO_SIGNALS | policy).break_vm("3", "restart")
    assert says((await rig.run(15))[-1], "web_3")
    assert not rig.azure.writes


async def test_beside_azures_autoscale_repair_is_in_place_only(rig):
    web = watched(rig, policy={"repair": {"steps": ["restart", "replace"]}})
    rig.azure.add_autoscale_setting("auto", web.id)
    web.break_vm("3", None)
    await rig.run(40)
    assert (steps(rig), rig.deletes, rig.capacities) == (["restart"], [], [])


async def test_another_services_instances_are_not_even_repaired(rig):
    watched(rig, tags={"aks-managed-poolName": "a"}).break_vm("3", "restart")
    await rig.run(5)
    assert not rig.azure.writes


async def test_azures_own_repair_keeps_what_it_covers_and_we_take_the_rest(rig):
    web = watched(rig, automatic_repairs="Restart", policy=NO_SIGNALS)
    await rig.once()
    web.break_vm("1", "restart")
    web.break_vm("2", "restart", "silent")
    await rig.run(10)
    assert rig.repairs == [("restart", "2")]
    web.repairs.suspended = True
    assert "azure_repairs_suspended" in alerts(await rig.once())


class TestEndlessCreateAndDestroy:
    @pytest.mark.parametrize("image", ["unhealthy", "stuck", "failed"])
    async def test_it_backs_off_to_one_canary_keeps_the_healthy_and_recovers(
        self, rig, image, caplog
    ):
        web = watched(rig, 4, policy=NO_SIGNALS)
        old, web.bad_image = list(web.vms), image
        await rig.once()
        await rig.ask("scale", instances=8, ttl="1d")
        reports = await rig.run(200)
        counts = [
            action.count for each in reports for action in each.actions if action.kind == "grow"
        ]
        assert sum(count for count in counts if count > 1) <= 4
        assert set(counts[2:]) == {1}
        assert len(counts) <= 2 + 200 / 12  # A boot, and the longest wait.
        assert (web.serving, rig.repairs) == (old, [])
        warned = [each.code for each in caplog.records if each.levelname == "WARNING"]
        assert (warned.count("launch_failing"), warned.count("mass_failure")) == (1, 0)
        web.bad_image = None
        last = (await rig.run(110))[-1]
        assert (last.counts, alerts(last)) == ({"serving": 8}, set())


class TestMassFailure:
    @pytest.mark.parametrize("policy", [{}, NO_SIGNALS])
    async def test_a_broken_probe_opens_the_breaker_which_closes_by_itself(self, rig, policy):
        web = watched(rig, policy=LADDER | policy)
        await rig.run(5)
        web.false_alarm = True
        reports = await rig.run(30)
        assert all("mass_failure" in alerts(each) for each in reports)
        assert (rig.repairs, rig.capacities) == ([], [12])
        await rig.run(90)
        assert (steps(rig), rig.deletes, rig.capacities) == (["restart"], [], [12])
        web.false_alarm = False
        last = (await rig.run(30))[-1]
        assert (last.counts, alerts(last)) == ({"serving": 10}, set())

    async def test_real_demand_still_grows_a_pool_whose_probe_is_broken(self, rig):
        web = watched(rig)
        web.false_alarm = True
        await rig.run(10)
        web.demand = load(16)
        await rig.run(12)
        assert 16 <= len(web.serving) <= 18

    @pytest.mark.parametrize("policy", [{}, NO_SIGNALS])
    async def test_if_the_trial_restart_heals_repair_goes_on(self, rig, policy):
        web = watched(rig, policy=policy)
        await rig.run(5)
        for vm in web.vms:
            web.break_vm(vm.instance_id, "restart", "silent")
        await rig.run(30)
        assert (rig.repairs, rig.capacities[0]) == ([], 12)
        await rig.run(20)
        assert len({instance for _, instance in rig.repairs}) == len(rig.repairs) == 10

    @pytest.mark.parametrize(
        ("size", "sick", "opens"),
        [(10, 4, False), (10, 5, True), (2, 2, True), (4, 2, False), (1, 1, False)],
    )
    async def test_the_threshold(self, rig, size, sick, opens):
        web = watched(rig, size, policy={"instances": {"min": size, "max": size}})
        web.false_alarm = {str(number) for number in range(sick)}
        last = (await rig.run(3))[-1]
        assert ("mass_failure" in codes(last), bool(rig.repairs)) == (opens, not opens)


class TestEvidence:
    async def test_a_held_vm_is_untouched_until_the_hold_ends(self, rig):
        watched(rig).break_vm("3", "restart")
        await rig.ask("hold", instance="web_3", ttl="20m")
        await rig.run(20)
        assert not rig.repairs
        await rig.once()
        assert rig.repairs == [("restart", "3")]

    @pytest.mark.parametrize("pool", ["web", None])
    async def test_pausing_repair_leaves_scaling_on(self, rig, pool):
        watched(rig, 4, needs=6).break_vm("3", "restart")
        await rig.ask("pause", pool, only="repair")
        await rig.run(10)
        assert (rig.repairs, bool(rig.capacities)) == ([], True)
        await rig.ask("resume", pool, only="repair")
        assert rig.repairs == [("restart", "3")]

    async def test_keep_sets_one_sick_vm_aside_for_a_time(self, rig):
        web = watched(rig, policy={"repair": {"keep": "30m"}})
        web.break_vm("1", "restart")
        web.break_vm("2", "restart")
        await rig.run(31)
        assert (rig.repairs, len(web.serving)) == ([("restart", "2")], 10)
        await rig.run(2)
        assert rig.repairs[1:] == [("restart", "1")]

    async def test_keep_gives_way_when_the_pool_has_no_room_to_do_without_it(self, rig):
        watched(rig, 4, policy=FIXED | {"repair": {"keep": "1d"}}).break_vm("1", "restart")
        await rig.run(4)
        assert rig.repairs == [("restart", "1")]


class TestRequests:
    @pytest.mark.parametrize(
        ("action", "step"), [("repair", "restart"), ("restart", "restart"), ("reimage", "reimage")]
    )
    async def test_a_step_is_taken_at_once_and_once(self, rig, action, step):
        watched(rig)
        await rig.ask(action, instance="web_3")
        assert rig.repairs == [(step, "3")]
        await rig.run(20)
        assert len(rig.azure.writes) == 1

    @pytest.mark.parametrize("policy", [{}, NO_SIGNALS])
    async def test_replace_makes_the_new_one_first(self, rig, policy):
        web = watched(rig, 4, policy=policy)
        await rig.once()
        await rig.ask("replace", instance="0")
        assert (rig.capacities, rig.deletes) == ([5], [])
        await rig.run(20)
        assert [vm.instance_id for vm in web.serving] == ["1", "2", "3", "4"]

    @pytest.mark.parametrize(("most", "taken"), [(4, []), (5, [("restart", "0")])])
    async def test_a_restart_never_takes_the_pool_below_its_minimum(self, rig, most, taken):
        web = watched(rig, 4, policy=NO_SIGNALS | {"instances": {"min": 4, "max": most}})
        await rig.ask("restart", instance="0")
        for _ in range(25):
            await rig.once()
            assert len(web.serving) >= 4
        assert (rig.repairs, len(web.vms)) == (taken, 4)

    async def test_a_protected_or_absent_instance_is_refused_with_the_reason(self, rig):
        watched(rig).vm("0").protect_from_actions = True
        assert says((await rig.ask("reimage", instance="0")).pools[0], "it is protected")
        assert says((await rig.ask("reimage", instance="77")).pools[0], "no such instance")
        assert not rig.azure.writes


class TestRecycling:
    @pytest.mark.parametrize("signals", [{}, NO_SIGNALS])
    @pytest.mark.parametrize("why", [{"max_age": "12h"}, {"recycle_outdated": True}])
    async def test_new_comes_before_old_within_the_budget(self, rig, why, signals):
        web = watched(rig, policy=why | signals)
        web.update_model()
        web.vm("0").protect_from_scale_in = True
        for _ in range(60):
            await rig.once()
            assert 10 <= len(web.serving) <= len(web.vms) <= 12
        assert [vm.instance_id for vm in web.vms] == ["0", *map(str, range(10, 19))]

    async def test_with_no_room_it_asks_for_a_surge(self, rig):
        watched(rig, 4, policy=FIXED | {"max_age": "12h"})
        assert "recycling_blocked" in alerts((await rig.run(3))[-1])
        assert not rig.azure.writes

    async def test_a_bad_image_costs_no_old_instance(self, rig):
        web = watched(rig, policy={"max_age": "12h"})
        old, web.bad_image = list(web.vms), "unhealthy"
        await rig.run(90)
        assert web.serving == old

    async def test_a_protected_flexible_instance_is_not_replaced_again_and_again(self, rig):
        web = watched(rig, 2, flexible=True, policy=NO_SIGNALS | {"max_age": "12h"})
        for vm in web.vms:
            vm.protect_from_scale_in = True
        await rig.run(50)
        assert not rig.azure.writes

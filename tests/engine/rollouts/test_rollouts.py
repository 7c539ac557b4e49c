"""A new model on one scale set."""

import pytest

from fleetwarden.report import terminal
from fleetwarden.web.site import respond
from tests.rig import MINUTE, alerts, codes, load, says
from tests.rollout_rig import ZONES, Rolling

NO_REPAIR, REPLACE = {"repair": False}, {"repair": {"steps": ["restart", "replace"]}}
SETUPS = {
    "uniform": ({}, {}),
    "flexible": ({}, {"flexible": True}),
    "repair off": (NO_REPAIR, {}),
    "repair replaces": (REPLACE, {}),
    "no signals": ({"signals": []}, {}),
}
each_setup = pytest.mark.parametrize(("policy", "options"), SETUPS.values(), ids=SETUPS)


async def stopped(rig, image="dead", policy=(), **options):
    pool = Rolling(rig, policy=policy, **options)
    await pool.publish(image)
    await pool.reach("stopped", within=90)
    return pool


@each_setup
async def test_a_bad_image_stops_and_the_rollout_goes_on_once_it_is_fixed(rig, policy, options):
    pool = await stopped(rig, policy=policy, **options)
    report = await pool.run(25)
    assert (pool.lost, len(pool.made)) == (0, 2)
    assert "rollout_stopped" in alerts(report)
    assert says(report, "the model of web until it is rolled back")
    await pool.publish("good")
    await pool.until(lambda: pool.is_through, 70)
    assert (pool.fewest, len(pool.web.serving)) == (10, 10)


async def test_a_vm_that_never_finishes_its_creation_stops_it(rig):
    assert (await stopped(rig, "stuck")).lost == 0


async def test_no_old_one_goes_until_all_the_canaries_have_baked(rig):
    pool = Rolling(rig, policy={"rollout": {"canary": 3, "bake": "30m"}})
    await pool.publish("good")
    await pool.until(lambda: len(pool.web.serving) == 13, 6)
    assert await pool.until(lambda: pool.lost, 35) >= 30
    assert len(pool.made) == 3


async def test_a_pool_with_a_surplus_still_tries_a_canary_first(rig):
    pool = Rolling(rig, needs=6, policy={"scale_in": {"after": "2h"}})
    await pool.publish("dead")
    await pool.reach("stopped")
    assert (pool.lost, len(pool.made)) == (0, 2)


async def test_scale_in_spares_the_canary(rig):
    pool = Rolling(rig, policy={"rollout": {"bake": "1h"}, "scale_in": {"after": "1m"}})
    await pool.publish("good")
    await pool.reach("bake")
    pool.web.demand = load(6)
    await pool.until(lambda: len(pool.web.vms) == 7, 20)
    assert (len(pool.new), len(pool.made), pool.stage) == (1, 1, "bake")


async def test_after_a_stop_demand_still_grows_the_pool_and_scale_in_takes_new_ones_first(rig):
    policy = {"scale_in": {"after": "1m", "rule": "OldestVM"}, "instances": {"min": 2, "max": 30}}
    pool = Rolling(rig, policy=policy | NO_REPAIR)
    await pool.publish("dying", dies_after=8 * MINUTE)
    await pool.reach("stopped")
    pool.web.image_dies_after, pool.web.demand = None, load(13.8)
    await pool.until(lambda: len(pool.web.serving) == 14, 12)
    pool.web.demand = load(9.8)
    await pool.until(lambda: len(pool.web.serving) == 10, 30)
    assert (pool.lost, pool.stage) == (0, "stopped")


async def test_after_a_stop_the_dead_do_not_fill_the_pool(rig):
    pool = await stopped(rig, "dying", policy=NO_REPAIR, size=20)
    evidence = [vm for vm in pool.new if vm.defect]
    await pool.run(80)
    assert not any("mass_failure" in codes(each) for each in pool.reports)
    assert all(vm in pool.new for vm in evidence)


async def test_the_dead_of_a_model_that_has_been_replaced_are_no_mass_failure(rig):
    pool = await stopped(rig, "dying", policy=NO_REPAIR)
    await pool.until(lambda: "mass_failure" in codes(pool.reports[-1]), 60)
    await pool.publish("good")
    await pool.until(lambda: pool.is_through, 70)


async def test_in_a_mass_failure_the_failed_launches_of_an_earlier_model_make_way(rig):
    pool = Rolling(rig, 4, policy={"instances": {"min": 4, "max": 8}})
    await pool.publish("failed")
    for vm in list(pool.web.vms):
        pool.web.break_vm(vm.instance_id, None)
    await pool.until(lambda: len(pool.web.vms) == 8, 40)
    await pool.run(40)
    await pool.publish("good")
    await pool.until(lambda: len(pool.web.serving) >= 3, 40)


async def test_with_no_room_for_a_second_canary_one_failure_stops_it(rig):
    pool = await stopped(rig, policy=NO_REPAIR | {"instances": {"min": 10, "max": 10, "surge": 1}})
    assert says(pool.reports[-1], "no room for another")
    await pool.publish("good")
    await pool.until(lambda: pool.lost, 30)
    assert pool.fewest == 10


async def test_a_flexible_set_that_is_rolled_back_keeps_its_old_vms_and_loses_the_bad(rig):
    pool = await stopped(rig, "dying", flexible=True)
    pool.web.publish_image("good")
    pool.web.image_version, lost = 0, pool.lost
    await pool.until(lambda: pool.is_through, 60)
    assert pool.lost == lost


async def test_only_a_request_for_the_rollout_overrules_the_stop(rig):
    pool = await stopped(rig, policy=NO_REPAIR)
    pool.web.bad_image = None
    await rig.ask("resume")
    assert "rollout_stopped" in alerts(await pool.run(2))
    assert (await rig.ask("resume", None, only="rollout")).status == "rejected"
    assert says((await rig.ask("resume", only="rollout")).pools[0], "overruled")
    await pool.until(lambda: pool.lost == 10, 70)


async def test_a_request_from_before_the_stop_does_not_overrule_it(rig):
    pool = Rolling(rig)
    await pool.publish("dead")
    await rig.ask("resume", only="rollout")
    await pool.reach("stopped")
    assert "rollout_stopped" in alerts(await pool.run(3))


async def test_one_failure_among_good_ones_only_delays_it(rig):
    pool = Rolling(rig)
    await pool.publish("good")
    await pool.until(lambda: pool.lost >= 3, 40)
    pool.web.break_vm(pool.new[-1].instance_id)
    await pool.reach("bake", within=15)
    await pool.until(lambda: pool.is_through, 70)


async def test_evicted_canaries_are_not_the_images_fault(rig):
    pool = Rolling(rig, spot="Delete")
    await pool.publish("good")
    for _ in range(3):
        await pool.reach("bake")
        pool.web.evict(pool.new[-1].instance_id)
        await pool.reach("canary")
    assert pool.lost == 0
    await pool.until(lambda: pool.is_through, 70)


async def test_a_zones_outage_is_not_the_images_fault(rig):
    pool = Rolling(rig, 18, zones=ZONES, policy={"instances": {"min": 2, "max": 40}})
    await pool.publish("good")
    await pool.until(lambda: pool.lost >= 7, 45)
    pool.web.fail_zone("1")
    await pool.run(25)
    pool.web.restore_zone("1")
    await pool.until(lambda: pool.is_through, 120)
    assert not any("rollout_stopped" in codes(each) for each in pool.reports)


async def test_what_makes_the_old_ones_unhealthy_too_is_not_the_images_fault(rig):
    pool = Rolling(rig)
    await pool.publish("good")
    await pool.until(lambda: pool.lost >= 3, 40)
    pool.web.false_alarm = True
    await pool.run(20)
    pool.web.false_alarm = False
    await pool.until(lambda: pool.is_through, 70)


async def test_an_old_one_that_has_healed_excuses_no_later_failure(rig):
    pool = Rolling(rig, 4, zones=ZONES, policy={"instances": {"min": 4, "max": 12}})
    await pool.publish("dead")
    await pool.run()
    neighbour = next(vm for vm in pool.web.vms if vm.zone == pool.new[0].zone)
    pool.web.break_vm(neighbour.instance_id, cure="restart")
    await pool.reach("stopped", within=45)
    assert pool.lost == 0


async def test_a_request_before_a_stop_excuses_the_failure_so_far(rig):
    pool = Rolling(rig)
    await pool.publish("good")
    await pool.until(lambda: pool.lost >= 3, 40)
    pool.web.break_vm(pool.new[-1].instance_id)
    await pool.reach("bake", within=15)
    await rig.ask("resume", only="rollout")
    pool.web.break_vm(pool.new[0].instance_id)
    await pool.run(8)
    assert pool.stage == "bake"


async def test_old_ones_that_were_sick_before_excuse_nothing(rig):
    pool = Rolling(rig, 20, policy=NO_REPAIR | {"disruption": 2})
    for instance in "01":
        pool.web.break_vm(instance, None)
    await pool.run(12)
    await pool.publish("dying", dies_after=30 * MINUTE)
    await pool.until(lambda: any(vm.defect for vm in pool.new), 45)
    lost = pool.lost
    await pool.reach("stopped", within=20)
    assert pool.lost == lost


async def test_warm_vms_are_kept_until_the_model_is_proved_and_started_after_a_stop(rig):
    policy = {"instances": {"min": 2, "max": 20, "warm": 3}, "scale_in": {"after": "1m"}}
    pool = Rolling(rig, 13, needs=9.8, policy=policy)
    await pool.run(8)
    await pool.publish("dead")
    await pool.reach("stopped")
    pool.web.demand = load(12.8)
    await pool.until(lambda: len(pool.web.serving) == 13, 10)


async def test_canaries_that_have_no_room_alert_at_once(rig):
    policy = {"instances": {"min": 10, "max": 11}, "rollout": {"canary": 3}}
    pool = Rolling(rig, policy=policy)
    await pool.publish("good")
    assert says(report := await pool.run(7), "no room for 2 of the canaries")
    assert (alerts(report), report.rollout.expected_end) == ({"recycling_blocked"}, None)


async def test_the_expected_end_learns_how_long_a_wave_takes(rig):
    pool = Rolling(rig, terminate_notice=10 * MINUTE)
    await pool.publish("good")
    await pool.until(lambda: pool.lost >= 3, 60)
    expected = (await pool.run()).rollout.expected_end
    await pool.until(lambda: pool.lost == 10, 90)
    assert abs(expected - rig.azure.now) <= 5 * MINUTE


async def test_with_max_age_it_judges_while_none_is_due(rig):
    pool = Rolling(rig, policy=REPLACE | {"recycle_outdated": False, "max_age": "30h"})
    await pool.publish("dying")
    pool.web.vms[0].created -= 12 * 60 * MINUTE
    await pool.reach("stopped", within=90)
    assert pool.lost == 1


async def test_max_age_is_held_to_the_same_trial(rig):
    pool = await stopped(
        rig, "dying", policy={"recycle_outdated": False, "max_age": "12h", "disruption": "100%"}
    )
    assert pool.lost <= 3


async def test_a_limit_on_the_pools_own_metric_is_judged_on_the_new_instances(rig):
    limits = [{"metric": "Percentage CPU", "target": 80}]
    pool = Rolling(rig, policy={"rollout": {"limits": limits}})
    await pool.publish("good")
    await pool.reach("bake")
    pool.web.demand = 10  # Old and new are alike, so it is no fault of the image.
    rig.configure(instances={"min": 2, "max": 11})
    assert says(await pool.run(15), "on the new instances, past its limit of 80")
    assert (pool.lost, pool.stage) == (0, "bake")


async def test_it_stops_when_a_signal_passes_its_limit_and_waits_while_it_cannot_be_read(
    rig, json_server
):
    limits = [{"url": f"{json_server.url}/stats?key=secret", "field": "errors", "target": 0.02}]
    pool = Rolling(rig, policy={"rollout": {"limits": limits}})
    await pool.publish("good")
    assert says(await pool.run(3), "the rollout waits: errors")
    assert not pool.made
    json_server.reply({"errors": 0.001})
    await pool.reach("bake")
    json_server.reply({"errors": 0.3})
    await pool.reach("stopped", within=4)
    assert says(pool.reports[-1], "errors is 0.3, past its limit of 0.02")
    assert pool.lost == 0
    assert not any(b"secret" in path.read_bytes() for path in rig.state.rglob("*.json*"))


async def test_with_no_health_source_it_says_that_the_bake_proves_little(rig):
    pool = Rolling(rig, health_extension=False)
    await pool.publish("good")
    assert says(await pool.run(), "the bake proves little")


async def test_a_canary_that_keeps_flickering_is_notified(rig):
    pool = Rolling(rig)
    await pool.publish("good")
    await pool.reach("bake")
    for _ in range(10):
        pool.web.false_alarm = {pool.new[0].instance_id}
        await pool.run()
        pool.web.false_alarm = False
        report = await pool.run(7)
    assert "rollout_stalled" in alerts(report)
    assert pool.lost == 0


@pytest.mark.parametrize("mode", ["Rolling", "Automatic"])
async def test_a_set_that_azure_upgrades_is_left_alone(rig, mode):
    pool = Rolling(rig, upgrade_mode=mode)
    await pool.publish("good")
    assert "rollout_left_to_azure" in codes(await pool.run(3))
    assert not rig.azure.writes


async def test_new_instances_that_read_as_outdated_stop_it(rig):
    pool = Rolling(rig, policy={"scale_in": {"after": "2h"}})
    await pool.publish("good")
    for _ in range(12):
        await pool.run()
        for vm in pool.new:
            vm.latest_model = False
    assert says(pool.reports[-1], "reads as behind the model")
    assert pool.lost == 0
    assert len(pool.made) <= 3


async def test_a_change_that_no_read_of_the_model_shows_starts_it_again(rig):
    pool = Rolling(rig)
    await pool.publish("good")
    await pool.reach("waves")
    for vm in pool.web.vms:
        vm.latest_model = False
    await pool.reach("canary", within=2)


async def test_the_terminal_and_the_page_show_its_stage_progress_and_expected_end(rig):
    pool = Rolling(rig)
    await pool.publish("good")
    await pool.reach("bake")
    shown = "\n".join(line.plain for line in terminal.decision(pool.reports[-1]))
    assert "rollout: bake, with 1 new and 10 to replace; expected to end at 2026-03-03 1" in shown
    page = await respond(await rig.worker(acts=False), {"pool": "web"})
    assert b"bake, with 1 new and 10 to replace; expected to end at" in page.body

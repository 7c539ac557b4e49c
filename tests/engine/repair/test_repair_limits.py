"""What repair must not do when reads, replies and health reports mislead it."""

import pytest

from fleetwarden.sim import Fault, Quirks
from tests.rig import MINUTE, alerts, says

NO_SIGNALS = {"signals": []}
LADDER = NO_SIGNALS | {"repair": {"steps": ["restart", "reimage"]}}


async def test_recycling_onto_an_image_that_never_reports_costs_no_old_instance(rig):
    web = rig.add(5, health_extension=True, policy=NO_SIGNALS | {"max_age": "12h"})
    old = list(web.vms)
    for _ in range(60):
        await rig.once()
        for vm in web.vms[5:]:
            web.break_vm(vm.instance_id, None, "silent")
    assert web.serving == old


async def test_an_instance_made_while_we_were_away_is_not_taken_for_stillborn(rig):
    web = rig.add(4, health_extension=True, policy=NO_SIGNALS)
    await rig.once()
    web.resize(5)
    rig.azure.advance(600 * MINUTE)
    web.break_vm("4", "restart")
    await rig.run(8)
    assert (rig.repairs, rig.deletes) == ([("restart", "4")], [])


async def test_an_instance_that_has_served_is_never_stillborn_again(rig):
    web = rig.add(4, policy=NO_SIGNALS)
    await rig.once()
    vm = web.vm("0")
    vm.provisioning, vm.power, vm.error_code = "Failed", None, "OSProvisioningTimedOut"
    await rig.run(20)
    assert vm in web.vms


@pytest.mark.parametrize("status", [403, 500])
async def test_a_failed_poll_does_not_free_the_budget(rig, status):
    web = rig.add(5, policy=NO_SIGNALS | {"disruption": 1})
    rig.azure.inject(Fault(path="/operations/", status=status))
    for instance in "012":
        await rig.ask("reimage", instance=instance)
    for _ in range(18):
        await rig.once()
        assert len(web.serving) >= 4
    assert len(rig.repairs) == 3


@pytest.mark.parametrize("gap", [0, 40])
async def test_a_reimage_is_not_doubled_by_a_lost_reply_or_a_gap(rig, gap):
    rig.add(5, policy=NO_SIGNALS)
    rig.azure.inject(Fault("POST", "/reimage", drop=True, applied=True))
    await rig.ask("reimage", instance="0")
    rig.azure.advance(gap * MINUTE)
    await rig.run(15)
    assert rig.repairs == [("reimage", "0")]


async def test_a_passing_conflict_does_not_skip_to_a_harsher_step(rig):
    web = rig.add(5, health_extension=True, policy=LADDER)
    rig.azure.inject(Fault("POST", "/restart", status=409, times=2))
    web.break_vm("0", "restart")
    await rig.run(25)
    assert rig.repairs == [("restart", "0")] * 3


async def test_a_false_alarm_on_many_new_instances_is_a_mass_failure_too(rig):
    web = rig.add(2, health_extension=True, policy=NO_SIGNALS)
    web.false_alarm = {str(number) for number in range(2, 99)}
    await rig.ask("scale", instances=10, ttl="1d")
    await rig.run(5)
    for _ in range(100):
        last = await rig.once()
        assert 10 <= len(web.serving) <= 12
    assert "mass_failure" in alerts(last)


async def test_our_own_stand_ins_do_not_close_the_breaker(rig):
    web = rig.add(7, health_extension=True, policy=LADDER)
    web.false_alarm = {"0", "1", "2"}
    await rig.run(29)
    assert not rig.repairs


async def test_the_breaker_holds_again_when_repairs_stop_working(rig):
    web = rig.add(10, health_extension=True, policy=LADDER)
    for vm in web.vms:
        web.break_vm(vm.instance_id, "restart" if vm.instance_id == "0" else None)
    await rig.run(80)
    assert {step for step, _ in rig.repairs} == {"restart"}
    assert len(rig.repairs) > 1


@pytest.mark.parametrize("quirks", [Quirks(health_outlasts_reboot=False)])
async def test_azures_own_step_is_not_mistaken_for_silence(rig):
    policy = NO_SIGNALS | {"repair": {"steps": ["replace"]}}
    web = rig.add(5, health_extension=True, automatic_repairs="Reimage", policy=policy)
    await rig.once()
    web.break_vm("0", "reimage")
    await rig.run(15)
    assert (rig.repairs, rig.deletes) == ([], [])


async def test_what_azure_fails_to_cure_is_made_up_for_with_an_alert(rig):
    web = rig.add(5, health_extension=True, automatic_repairs="Restart", policy=NO_SIGNALS)
    web.break_vm("0", None)
    last = (await rig.run(25))[-1]
    assert (len(web.serving), rig.repairs, alerts(last)) == (5, [], {"left_to_azure"})


async def test_a_request_does_not_start_a_deallocated_instance(rig):
    rig.add(4, policy=NO_SIGNALS).vm("0").power = "deallocated"
    await rig.ask("restart", instance="0")
    assert not rig.azure.writes


@pytest.mark.parametrize("quirks", [Quirks(writes_preempt=True, steps_update_the_set=True)])
async def test_a_preempted_step_holds_the_budget_until_its_instance_is_back(rig):
    rig.add(5, policy=NO_SIGNALS | {"disruption": 1})
    for instance in "01":
        await rig.ask("reimage", instance=instance)
    await rig.ask("scale", instances=6)
    assert says(await rig.once(), "disruption budget")
    await rig.run(3)
    assert rig.repairs == [("reimage", "0")]

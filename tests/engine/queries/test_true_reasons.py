"""Reasons that an operator once read, and that were false or hid something."""

from fleetwarden.engine.queries.explain import explain
from fleetwarden.model.state import PoolState
from tests.rig import MINUTE, load, says


def reason(report, code):
    (found,) = (each for each in report.reasons if each.code == code)
    return found


async def explained(rig, at):
    resource = (await rig.engine.source.current()).pools["web"].resource
    return await explain(rig.engine.context.store.journal, "web", resource, PoolState(), at)


async def test_a_trial_that_cannot_be_made_is_not_said_to_lie_ahead(rig):
    web = rig.add(10, health_extension=True, policy={"repair": {"enabled": False}})
    await rig.run(3)
    web.false_alarm = True
    reports = await rig.run(60)
    assert says(reports[5], "no trial before 2026-03-03 12:33 UTC")
    assert not says(reports[-1], "no trial before")
    assert not says((await explained(rig, reports[-1].at)).decision, "no trial before")


async def test_a_wait_is_journaled_whenever_its_sizes_or_times_change(rig):
    web = rig.add(30, policy={"scale_in": {"after": "20m"}})
    await rig.run(5)
    reports = []
    for needs in range(29, 9, -1):
        web.demand = load(needs)
        reports += await rig.run(2)
    waiting = [each for each in reports if says(each, "are kept")]
    assert waiting
    for report in waiting:
        journaled = (await explained(rig, report.at)).decision
        assert reason(journaled, "recent_peak") == reason(report, "recent_peak")
    assert says(waiting[-1], "within the last 20m")


async def test_unhealthy_instances_are_not_said_to_be_serving(rig):
    web = rig.add(20, health_extension=True)
    await rig.run(5)
    web.false_alarm, web.demand = True, load(30)
    growing = [each for each in await rig.run(4) if each.actions]
    assert growing[0].counts == {"sick": 20}
    assert says(growing[0], "has 0 serving or on the way, and counts")


async def test_instances_with_the_same_trouble_are_one_reason_with_its_deadline(rig):
    web = rig.add(40, health_extension=True)
    await rig.run(15)
    for vm in web.vms[:14]:
        web.break_vm(vm.instance_id)
    report = await rig.once()
    sick, due = reason(report, "unhealthy"), report.at + 2 * MINUTE
    assert sick.text == (
        "14 instances (web_0, web_1, web_2, web_3, web_4 and 9 more): Azure reports it unhealthy; "
        f"repair is due at {due:%Y-%m-%d %H:%M} UTC if it is still unhealthy"
    )
    assert len(sick.instances) == 14
    assert next(each for each in await rig.run(6) if says(each, "restart web_0")).at >= due

import pytest

from tests.rig import alerts, codes, load, says


def pool(rig, hook, size=5, needs=4, drain=(), policy=(), **options):
    drained = {"scale_in": {"after": "0s"}, "drain": {"url": hook.url, **dict(drain)}}
    return rig.add(size, needs=needs, policy=drained | dict(policy), **options)


async def test_it_asks_on_each_pass_until_done_and_then_deletes(rig, hook):
    pool(rig, hook)
    for hook.status in 202, 500, 302:
        assert "draining" in codes(await rig.once())
        await rig.restart()
    assert not rig.azure.writes
    hook.status = 204
    await rig.once()
    assert (rig.deletes, hook.told("drain")) == ([["4"]], ["4"] * 4)
    assert hook.calls[0] | {"reason": ""} == {
        "pool": "web",
        "instance": "4",
        "name": "web_4",
        "action": "drain",
        "reason": "",
        "deadline": "2026-03-03T12:10:00Z",
    }
    await rig.run(5)
    assert not hook.told("cancel")


async def test_the_hook_can_be_on_each_instances_own_address(rig, hook):
    web = pool(rig, hook, drain={"url": f"http://{{ip}}:{hook.port}/drain"})
    await hook.listen_on_each([web.vm("4")])
    await rig.once()
    assert rig.deletes == [["4"]]


async def test_a_busy_instance_refuses_and_another_is_chosen(rig, hook):
    pool(rig, hook)
    hook.statuses["4"] = 409
    await rig.run(3)
    assert (rig.deletes, hook.told("drain")) == ([["3"]], ["4", "3"])


async def test_if_all_are_busy_none_is_removed(rig, hook):
    pool(rig, hook)
    hook.status = 409
    await rig.run(25)
    assert not rig.azure.writes


async def test_when_demand_returns_the_drain_is_cancelled_until_the_hook_confirms(rig, hook):
    web = pool(rig, hook)
    hook.status, hook.statuses["cancel"] = 202, 503
    await rig.once()
    web.demand = load(5)
    await rig.run(5)
    hook.statuses.clear()
    await rig.once()
    told = len(hook.told("cancel"))
    await rig.run(10)
    assert (rig.deletes, hook.told("cancel")) == ([], ["4"] * told)
    assert (told > 1, rig.capacities) == (True, [6])  # It was made up for meanwhile.


async def test_the_choice_is_checked_once_more_after_the_drain(rig, hook):
    web = pool(rig, hook, flexible=True)
    hook.status = 202
    await rig.once()
    (first,) = hook.told("drain")
    web.vm(first).protect_from_scale_in, hook.status = True, 200
    await rig.once()
    assert (hook.told("drain"), hook.told("cancel")) == ([first], [first])
    await rig.once()
    assert first not in rig.deletes[0]


@pytest.mark.parametrize(("choice", "deletes"), [("proceed", [["4"]]), ("hold", [])])
async def test_what_a_timeout_means_is_the_users_choice(rig, hook, choice, deletes):
    pool(rig, hook, drain={"timeout": "5m", "on_timeout": choice})
    hook.status = 202
    await rig.run(5)
    assert not rig.deletes
    assert alerts(await rig.once()) & {"drain_stuck", "drain_timed_out"}
    await rig.run(5)
    assert rig.deletes == deletes


async def test_a_held_drain_keeps_no_dead_instance_from_repair(rig, hook):
    drain = {"timeout": "3m", "on_timeout": "hold"}
    web = pool(rig, hook, 6, drain=drain, policy={"disruption": 1}, health_extension=True)
    hook.status = 202
    await rig.run(5)
    web.break_vm("0", "restart")
    await rig.run(7)
    assert rig.repairs == [("restart", "0")]


async def test_a_dead_instance_that_does_not_answer_is_not_waited_for(rig, hook):
    drain = {"url": f"http://{{ip}}:{hook.port}/drain"}
    pool(rig, hook, needs=5, drain=drain, health_extension=True).break_vm("0", "restart")
    await rig.run(3)
    assert rig.repairs == [("restart", "0")]


async def test_a_repaired_instance_is_drained_first_and_told_to_serve_again(rig, hook):
    pool(rig, hook, needs=5)
    await rig.ask("restart", instance="2")
    assert (hook.told("drain"), hook.told("cancel"), rig.repairs) == (["2"], [], [("restart", "2")])
    await rig.run(5)
    assert hook.told("cancel") == ["2"]


async def test_recycling_drains_too(rig, hook):
    pool(rig, hook, 2, 2, policy={"max_age": "12h"})
    await rig.run(20)
    assert (hook.told("drain"), rig.deletes) == (["0", "1"], [["0"], ["1"]])


async def test_neither_observe_mode_nor_a_plan_calls_the_hook(rig, hook):
    pool(rig, hook)
    await (await rig.worker(acts=False)).run_pass()
    rig.configure(mode="observe")
    assert (await rig.once()).actions
    assert not hook.calls


async def test_one_that_began_to_drain_and_then_refuses_is_told_to_cancel(rig, hook):
    pool(rig, hook)
    for hook.statuses["4"] in 202, 409, 409:
        await rig.once()
    assert (hook.told("cancel"), rig.deletes) == (["4"], [["3"]])


async def test_an_unconfirmed_cancel_alerts_and_holds_its_share_of_the_budget(rig, hook):
    pool(rig, hook, drain={"timeout": "30m"})
    hook.statuses["cancel"] = 503
    for hook.status in 202, 409, 202, 202:
        last = await rig.once()
    assert (set(hook.told("drain")), alerts(last)) == ({"4"}, {"cancelling"})


async def test_a_held_request_keeps_no_dead_instance_from_repair(rig, hook):
    drain, policy = {"timeout": "1m", "on_timeout": "hold"}, {"disruption": 1}
    web = pool(rig, hook, needs=5, drain=drain, policy=policy, health_extension=True)
    hook.statuses["1"] = 202
    await rig.ask("restart", instance="1")
    web.break_vm("0", "restart")
    await rig.run(4)
    assert rig.repairs == [("restart", "0")]


@pytest.mark.parametrize(("least", "needs"), [(9, 4), (2, 9)])
@pytest.mark.parametrize("disruption", ["20%", "100%"])
async def test_scale_in_waits_for_a_cancel_that_it_depends_on(rig, hook, disruption, least, needs):
    policy = {"instances": {"min": least, "max": 10}, "disruption": disruption}
    web = pool(rig, hook, 10, needs, policy=policy)
    hook.statuses |= {"9": 202, "cancel": 500}
    await rig.once()
    web.vm("9").protect_from_scale_in = True
    last = (await rig.run(20))[-1]
    assert (set(hook.told("drain")), rig.deletes) == ({"9"}, [])
    assert says(last, "1 of 1 stay for now: fewer than 9 would be known to serve")
    del hook.statuses["cancel"]
    await rig.run(2)
    assert rig.deletes == [["8"]]


async def test_a_drain_that_is_called_off_does_not_count_towards_the_minimum(rig, hook):
    web = pool(rig, hook, 11, policy={"instances": {"min": 9, "max": 11}}, health_extension=True)
    hook.status, hook.statuses["cancel"] = 202, 500
    await rig.once()
    web.vm("10").protect_from_scale_in = web.vm("0").protect_from_scale_in = True
    web.break_vm("0", None)
    hook.status = 200
    await rig.run(5)
    assert not rig.deletes


async def test_a_cancel_is_still_owed_after_the_instance_is_chosen_again_and_refuses(rig, hook):
    pool(rig, hook, policy={"instances": {"min": 4, "max": 5}, "disruption": 2})
    hook.status, hook.statuses["cancel"] = 202, 500
    await rig.once()
    await rig.ask("scale", instances=5)
    hook.status, hook.statuses["4"] = 200, 409
    await rig.ask("scale", instances=4)
    assert "cancelling" in alerts((await rig.run(3))[-1])
    assert not rig.deletes


async def test_an_unconfirmed_cancel_holds_the_budget_while_its_instance_is_being_replaced(
    rig, hook
):
    pool(rig, hook, needs=5, policy={"disruption": 1})
    hook.status, hook.statuses["cancel"] = 202, 500
    await rig.ask("replace", instance="4")
    await rig.run(8)
    await rig.ask("pause")
    await rig.ask("restart", instance="0")
    await rig.ask("resume")
    await rig.run(3)
    assert set(hook.told("drain")) == {"4"}


async def test_one_bad_health_reading_cancels_only_one_of_the_drains(rig, hook):
    web = pool(rig, hook, 20, policy={"instances": {"min": 16, "max": 20}}, health_extension=True)
    web.vm("0").protect_from_scale_in, hook.status = True, 202
    await rig.run(2)
    web.break_vm("0", None)
    await rig.once()
    assert (len(set(hook.told("drain"))), len(hook.told("cancel"))) == (4, 1)


async def test_a_request_takes_the_place_of_a_held_scale_in_near_the_minimum(rig, hook):
    policy = {"instances": {"min": 4, "max": 8}, "disruption": 2}
    pool(rig, hook, needs=2, drain={"on_timeout": "hold"}, policy=policy)
    hook.statuses["4"] = 202
    await rig.once()
    await rig.ask("restart", instance="0")
    await rig.run(2)
    assert (hook.told("cancel")[0], rig.repairs) == ("4", [("restart", "0")])


async def test_a_cancel_is_given_up_after_30_minutes_with_an_alert(rig, hook):
    pool(rig, hook, 10, policy={"instances": {"min": 9, "max": 10}})
    hook.statuses |= {"9": 202, "cancel": 500}
    await rig.once()
    hook.statuses["9"] = 409
    reports = await rig.run(30)
    assert not rig.deletes
    reports += await rig.run(3)
    assert any("cancel_unanswered" in codes(each) for each in reports)


async def test_a_drain_outlasts_a_list_that_skips_its_instance_while_the_pool_grows(rig, hook):
    web = pool(rig, hook)
    hook.status, hook.statuses["cancel"] = 202, 500
    await rig.once()
    await rig.ask("scale", instances=8)
    web.hidden = {"4"}
    await rig.once()
    web.hidden, asked = set(), len(hook.told("cancel"))
    await rig.run(2)
    assert len(hook.told("cancel")) > asked

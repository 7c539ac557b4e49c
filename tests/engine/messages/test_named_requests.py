import pytest

from fleetwarden.decide.pool.admission import MAX_NAMES
from tests.rig import MINUTE, START, codes, load, says


async def test_a_short_floor_does_not_erase_a_launchs(rig):
    web = rig.add(4)
    await rig.ask("scale", at_least=30, ttl="8h", name="launch")
    outcome = await rig.ask("scale", at_least=5, ttl="10m")
    assert "still in force: at least 30 until 2026-03-03 20:00 UTC (named launch)" in outcome.detail
    await rig.run(40)
    assert web.capacity == 30


async def test_the_next_floor_holds_once_the_highest_ends(rig):
    web = rig.add(4, policy={"scale_in": {"after": "0s"}, "disruption": "100%"})
    await rig.ask("scale", at_least=12, ttl="10m", name="test")
    await rig.ask("scale", at_least=8, ttl="8h", name="launch")
    reports = await rig.run(25)
    assert web.capacity == 8
    assert [e.text for r in reports for e in r.events] == ["the size request test has ended"]


async def test_a_floor_outranks_another_names_ceiling_which_still_caps_the_signals(rig):
    web = rig.add(4)
    await rig.ask("scale", instances=5, name="protect the database")
    await rig.ask("scale", at_least=9, name="launch")
    web.demand = load(20)
    await rig.run(15)
    assert web.capacity == 9


async def test_an_outcome_names_what_it_replaced_or_lifted(rig):
    rig.add(4)
    await rig.ask("scale", at_least=9, name="Launch", reason="sale")
    was = "at least 9 until 2026-03-03 13:00 UTC (named launch: sale)"
    assert (await rig.ask("scale", at_least=6, name="launch")).detail.endswith(f"replaces {was}")
    unnamed = await rig.ask("release")
    assert unnamed.detail.startswith("no size request without a name was in force; still in force")
    lifted = await rig.ask("release", name=" LAUNCH ")
    assert lifted.detail.startswith("lifted: at least 6")
    assert lifted.detail.endswith("the size follows the policy again")


@pytest.mark.parametrize(
    ("first", "second", "said"),
    [
        ({"action": "scale", "instances": 5}, {"action": "scale", "at_least": 6}, "exactly 5"),
        ({"action": "pause", "reason": "audit"}, {"action": "pause", "ttl": "1h"}, "(audit)"),
        ({"action": "hold", "instance": "1"}, {"action": "unprotect", "instance": "1"}, "lifts"),
        ({"action": "protect", "instance": "1"}, {"action": "hold", "instance": "1"}, "replaces"),
    ],
)
async def test_so_does_that_of_a_request_with_no_name(rig, first, second, said):
    rig.add(4)
    await rig.ask(**first)
    assert said in (await rig.ask(**second)).detail


@pytest.mark.parametrize("pool", ["web", None])
async def test_an_incidents_resume_does_not_end_a_holiday_pause(rig, pool):
    web = rig.add(4, needs=8)
    await rig.ask("pause", pool, name="holidays")
    await rig.ask("pause", pool, name="incident")
    await rig.ask("resume", pool)
    outcome = await rig.ask("resume", pool, name="incident")
    assert "lifted: " in outcome.detail
    assert "is paused (named holidays); " in outcome.detail.partition("still in force")[2]
    *_, report = await rig.run(5)
    assert (web.capacity, says(report, "holidays"), says(report, "incident")) == (4, True, False)
    await rig.ask("resume", pool, name="holidays")
    assert "paused" not in codes((await rig.run(5))[-1])
    assert web.capacity > 4


async def test_only_a_newer_request_of_its_own_name_supersedes_one(rig):
    rig.add(4)
    await rig.ask("scale", at_least=5, name="a")
    earlier = {"at_least": 6, "time": START - MINUTE}
    assert (await rig.ask("scale", **earlier, name="b")).status == "accepted"
    assert (await rig.ask("scale", **earlier, name="a")).status == "superseded"


async def test_a_named_step_is_measured_from_the_pools_size(rig):
    web = rig.add(4)
    await rig.ask("scale", by=3, name="a")
    await rig.run(10)
    assert web.capacity == 7


async def test_names_are_limited_and_one_that_stands_can_still_be_changed(rig):
    rig.add(2)
    for number in range(MAX_NAMES):
        await rig.ask("pause", None, name=number)
    assert (await rig.ask("pause", None, name="another")).status == "rejected"
    assert (await rig.ask("pause", None, name=7)).status == "accepted"


async def test_pauses_of_every_pool_that_have_ended_take_no_room(rig):
    rig.add(2)
    for number in range(MAX_NAMES):
        await rig.ask("pause", None, name=number, ttl="1m")
    await rig.run(2)
    assert (await rig.ask("pause", None, name="incident")).status == "accepted"


@pytest.mark.parametrize(
    "fields",
    [
        {"action": "pause", "name": " "},
        {"action": "pause", "name": "n" * 65},
        {"action": "protect", "instance": "1", "name": "a"},
        {"action": "resume", "only": "rollout", "name": "a"},
    ],
)
async def test_a_name_that_cannot_work_is_rejected(rig, fields):
    rig.add(2)
    outcome = await rig.ask(**fields)
    assert (outcome.status, "name" in outcome.detail) == ("rejected", True)

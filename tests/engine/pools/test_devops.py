"""Azure DevOps elastic pools, beside DevOps's own sizing."""

from dataclasses import replace
from random import Random

import pytest
from azure.core.pipeline.transport import AioHttpTransport

from fleetwarden.cloud.access import Azure
from fleetwarden.cloud.errors import CloudError
from fleetwarden.cloud.pools import driver_for
from fleetwarden.cloud.pools.elastic_pool.parsing import count_jobs
from fleetwarden.cloud.throttling.retry_after import RetryDeadlines
from fleetwarden.model.policy import Policy
from fleetwarden.model.settings import Settings
from fleetwarden.sim import Fault, Quirks
from tests.cloud.test_access import RecordingIdentity
from tests.rig import CPU, MINUTE, QUIRKS, START, alerts, codes, says

LONG, WEEK = 600 * MINUTE, 7 * 1440
AT_ONCE = {"scale_in": {"after": "0s"}, "disruption": "100%"}
# The opposite of every switch but the two without which no agent can leave.
OTHERWISE = replace(
    QUIRKS["opposite"], devops_patch_disables_agents=True, devops_takes_node_states=True
)
CAPPED = {"devops_caps_unfinished_jobs": True}
either_way = pytest.mark.parametrize("quirks", [Quirks(), OTHERWISE], ids=["usual", "otherwise"])
every_way = pytest.mark.parametrize(
    "quirks", [*QUIRKS.values(), OTHERWISE], ids=[*QUIRKS, "otherwise"]
)


def add(rig, size, jobs=0, least=0, policy=(), name="web", organization="contoso", **settings):
    pool = rig.azure.devops.add_pool(organization, 7, size, **settings)
    for _ in range(jobs):
        pool.queue(LONG)
    limits = {"min": least, "max": pool.settings.max_capacity}
    rig.configure(name, resource=pool.url, **{"mode": "active", "instances": limits} | dict(policy))
    return pool


def steers(rig):
    return [call.body for call in rig.azure.writes if call.path.endswith("/elasticpools/7")]


async def run_sparsely(rig, minutes):
    """A pass every five minutes, which also misses what DevOps does in between."""
    reports = []
    for _ in range(minutes // 5):
        reports.append(await rig.once())
        rig.azure.advance(4 * MINUTE)
    return reports


def touched(rig, node):
    ends = (f"/agents/{node.agent_id}", f"/nodes/{node.id}")
    return [
        c.body.get("state", c.body.get("enabled"))
        for c in rig.azure.writes
        if c.path.endswith(ends)
    ]


@every_way
async def test_busy_agents_count_as_demand_and_are_never_removed(rig):
    pool = add(rig, 10, jobs=12, policy=AT_ONCE, max_capacity=20)
    busy = pool.busy
    reports = await rig.run(18)
    assert all(says(report, "Jobs is 12,") and report.wanted == 12 for report in reports)
    assert len(pool.busy) == 12
    assert not pool.completed
    assert not any(touched(rig, node) for node in busy)


@either_way
async def test_a_job_that_races_the_idle_check_finishes(rig):
    pool = add(rig, 1, policy=AT_ONCE | {"signals": [{"metric": "jobs", "target": 20}]})
    [node] = pool.nodes
    rig.azure.inject(Fault("PATCH", "agents", None, times=1, before=lambda: pool.queue(3 * MINUTE)))
    await rig.ask("scale", instances=0)
    assert says((await rig.run(3))[-1], "it is running a job")
    assert touched(rig, node) == [False]
    await rig.run(5)
    assert touched(rig, node) == [False, "pendingDelete"]
    assert [job.result for job in pool.completed] == ["succeeded"]
    assert not pool.nodes


async def test_an_agent_is_read_once_more_just_before_it_goes(rig):
    pool = add(rig, 1, policy=AT_ONCE)
    [node] = pool.nodes
    await rig.once()

    def enable_and_assign():
        node.enabled = True
        pool.queue(LONG)

    reads = iter([None, None, enable_and_assign])
    rig.azure.inject(Fault("GET", "agents", None, times=3, before=lambda: (next(reads) or int)()))
    assert says(await rig.once(), "AgentInUse")
    await rig.run(8)
    assert "pendingDelete" not in touched(rig, node)
    assert pool.busy == [node]


async def test_an_agent_that_is_wanted_after_all_is_enabled_again(rig):
    pool = add(rig, 2, policy=AT_ONCE, max_capacity=2)
    await rig.once()
    assert not pool.idle
    pool.queue(LONG)
    await rig.restart()
    await rig.once()
    assert [touched(rig, node) for node in pool.nodes] == [[False, True]] * 2
    assert len(pool.busy) == 1


@every_way
async def test_an_agent_that_someone_else_disabled_is_left_alone_and_made_up_for(rig):
    pool = add(rig, 2, jobs=1, least=2, policy=AT_ONCE, max_capacity=4)
    [theirs] = pool.busy
    theirs.enabled = False
    await rig.ask("replace", instance=theirs.name)
    reports = await rig.run(12)
    assert "disabled_by_others" in codes(reports[-1])
    assert not touched(rig, theirs)
    assert len(pool.idle) == 2


@pytest.mark.parametrize("quirks", [QUIRKS["opposite"]])
async def test_an_agent_that_cannot_be_disabled_is_never_deleted(rig):
    pool = add(rig, 5, policy={"scale_in": {"after": "0s"}, "drain": {"timeout": "3m"}})
    assert alerts((await rig.run(5))[-1]) == {"drain_stuck"}
    rig.configure(drain={"timeout": "3m", "on_timeout": "proceed"})
    assert says(await rig.once(), "AgentInUse")
    assert not rig.calls("/nodes/")
    assert len(pool.idle) == 5


@pytest.mark.parametrize("quirks", [Quirks(devops_takes_node_states=False)])
async def test_a_disabled_agent_goes_even_if_its_node_cannot_be_written(rig):
    pool = add(rig, 2, policy=AT_ONCE)
    assert not any(map(alerts, await rig.run(7)))
    assert not pool.nodes


@pytest.mark.parametrize(
    ("quirks", "steps"), [(Quirks(), 4), (Quirks(devops_step_covers_standby=True), 1)]
)
async def test_a_burst_is_asked_for_in_one_step(rig, steps):
    pool = add(rig, 0, jobs=40)
    await rig.run(10 * steps + 1)
    assert steers(rig)[0]["desiredIdle"] == 40
    assert sum(entry.operation == "increaseCapacity" for entry in pool.logs) == steps
    assert len(pool.busy) == 40


@pytest.mark.parametrize(
    "quirks", [replace(each, **CAPPED) for each in (*QUIRKS.values(), OTHERWISE)]
)
async def test_a_truncated_queue_is_a_lower_bound_that_never_shrinks_the_pool(rig):
    pool = add(rig, 6, policy=AT_ONCE, time_to_live_minutes=5)
    for _ in range(250):
        pool.queue(LONG, runnable=False)
    rig.azure.advance(3 * MINUTE)
    last = (await rig.run(12))[-1]
    assert says(last, "lists only 200")
    assert len(pool.idle) == 6


@pytest.mark.parametrize("quirks", [Quirks(devops_caps_unfinished_jobs=False)])
async def test_a_queue_that_is_listed_past_the_cap_is_whole_and_does_not_hold_scale_in(rig):
    pool = add(rig, 6, policy=AT_ONCE)
    for _ in range(250):
        pool.queue(LONG, runnable=False)
    rig.azure.advance(3 * MINUTE)
    assert not says((await rig.run(12))[-1], "lists only 200")
    assert len(pool.nodes) == 1


@pytest.mark.parametrize("quirks", [Quirks(devops_longest_time_to_live=1440)])
async def test_a_pool_that_refuses_a_week_to_live_is_steered_with_a_shorter_time(rig):
    pool = add(rig, 1, least=3, policy=AT_ONCE, max_capacity=8, time_to_live_minutes=5)
    await rig.ask("protect", instance=pool.nodes[0].name)
    reports = await rig.run(12)
    assert (len(pool.idle), pool.settings.time_to_live_minutes) == (3, 1439)
    first, *later = (call.status for call in rig.azure.writes)
    assert (first, set(later)) == (400, {200})
    assert "short_time_to_live" in codes(reports[-1])
    assert not any(alerts(report) or "outside_change" in codes(report) for report in reports)


async def test_a_pool_that_refuses_every_time_to_live_alerts(rig):
    add(rig, 1, least=3)
    rig.azure.inject(Fault("PATCH", "elasticpools", status=400))
    assert alerts((await rig.run(2))[-1]) == {"backoff_refused"}


@pytest.mark.parametrize("quirks", [Quirks(devops_next_agent="disabled")])
async def test_a_new_agent_that_comes_up_disabled_is_made_up_for(rig):
    pool = add(rig, 1, policy=AT_ONCE, max_capacity=4)
    await rig.run(8)
    assert not pool.nodes
    job = pool.queue(LONG)
    reports = await rig.run(25)
    assert any("disabled_by_others" in codes(report) for report in reports)
    assert job.started


@pytest.mark.parametrize(("room", "alerted"), [(2, set()), (1, {"agents_disabled", "shortage"})])
async def test_a_disabled_agent_that_stays_is_made_up_for_or_named_as_what_jobs_wait_on(
    rig, room, alerted
):
    pool = add(rig, 1, max_capacity=room)
    [node] = pool.nodes
    node.enabled, node.stuck = False, True
    job = pool.queue(LONG)
    reports = await run_sparsely(rig, 25)
    assert {code for report in reports for code in alerts(report)} == alerted
    assert bool(job.started) == (not alerted)
    assert not touched(rig, node)


@either_way
async def test_the_latest_complaint_is_quoted_whichever_end_the_log_begins_with(rig):
    pool = add(rig, 1)
    for message in ["the quota was reached long ago"] * 30 + ["the image is gone"]:
        pool.log("error", "increaseCapacity", message)
    pool.failed_attempts = 1
    report = await rig.once()
    assert says(report, "the image is gone")
    assert "quota_reached" not in codes(report)


async def test_jobs_that_more_agents_would_not_start_do_not_grow_the_pool(rig):
    pool = add(rig, 3, max_capacity=20)
    pool.parallel_jobs = 2
    for _ in range(15):
        pool.queue(LONG)
    rig.azure.advance(3 * MINUTE)
    last = (await rig.run(8))[-1]
    assert says(last, "13 jobs wait beside an idle agent")
    assert (last.wanted, len(pool.nodes)) == (3, 3)


@either_way
async def test_agents_that_never_register_are_reported_and_stop_being_asked_for(rig):
    pool = add(rig, 2, least=3, max_capacity=4)
    pool.agents_register, healthy = False, pool.idle
    reports = await run_sparsely(rig, 110)
    first = next(n for n, report in enumerate(reports) if "launch_failing" in alerts(report))
    assert all("never_joined" in alerts(report) for report in reports[first:])
    assert says(reports[-1], "is not online")
    assert any(says(report, "trying one at") and report.size == 2 for report in reports)
    assert pool.idle == healthy
    assert not any(touched(rig, node) for node in healthy)
    pool.agents_register = True
    last = (await run_sparsely(rig, 45))[-1]
    assert len(pool.idle) >= 3
    assert not alerts(last)


@either_way
@pytest.mark.parametrize("step", ["reimage", "replace"])
async def test_a_stuck_agent_is_made_up_for_at_once_and_cleared_once_devops_has_not(rig, step):
    policy = {"repair": {"steps": [step]}, "scale_in": {"after": "2h"}}
    pool = add(rig, 3, least=3, policy=policy, max_capacity=4)
    node = pool.nodes[0]
    pool.lose_agent(node, stuck=True)
    await rig.run(11)
    assert len(pool.idle) == 3
    await run_sparsely(rig, 15)
    assert not touched(rig, node)
    await rig.run(22)
    assert all(each.is_idle for each in pool.nodes)
    assert rig.calls(f"/nodes/{node.id}")[0].body["state"][7:] == {"replace": "Delete"}.get(
        step, "Reimage"
    )


@pytest.mark.parametrize(("step", "writes"), [("reimage", 3), ("replace", 2)])
async def test_a_requested_step_waits_for_the_agents_job(rig, step, writes):
    pool = add(rig, 3, policy={"scale_in": {"after": "2h"}})
    job = pool.queue(2.5 * MINUTE)
    assert (await rig.ask("restart", instance=job.node.name)).status == "rejected"
    await rig.ask(step, instance=job.node.name)
    await rig.run(3)
    assert (touched(rig, job.node), job.result) == ([False], "succeeded")
    await rig.run(10)
    assert len(touched(rig, job.node)) == writes
    assert len(pool.idle) == len(pool.nodes) == writes


async def test_a_saved_node_is_neither_capacity_nor_sick(rig):
    policy = AT_ONCE | {"repair": {"steps": ["replace"]}}
    pool = add(rig, 2, least=2, policy=policy, max_capacity=3, max_saved_node_count=1)
    node = pool.nodes[0]
    pool.lose_agent(node)
    last = (await run_sparsely(rig, 35))[-1]
    assert (node.state, last.counts, alerts(last)) == ("saved", {"serving": 2}, set())
    assert says(last, node.name)
    assert not touched(rig, node)


@either_way
async def test_agents_being_recycled_are_not_sick_and_need_no_stand_ins(rig):
    policy = {"repair": {"steps": ["replace"], "grace": "0s", "unhealthy_for": "0s"}}
    pool = add(rig, 4, least=4, policy=policy, recycle_after_each_use=True)
    for _ in range(3):
        pool.queue(2 * MINUTE)
    reports = await rig.run(14)
    assert {phase for report in reports for phase in report.counts} == {"serving", "booting"}
    assert len(pool.idle) == len(pool.nodes) == 4
    assert len(steers(rig)) == len(rig.azure.writes)


@either_way
async def test_agents_are_warm_before_the_rush_and_gone_after_it(rig):
    rush = {"start": "12:25", "end": "12:30", "instances": {"min": 4}}
    pool = add(rig, 0, policy=AT_ONCE | {"schedules": [rush]}, max_capacity=8)
    await rig.run(25)
    assert len(pool.idle) == 4
    await rig.run(13)
    assert not pool.nodes
    assert (pool.settings.desired_idle, pool.settings.time_to_live_minutes) == (0, 15)
    assert {name for body in steers(rig) for name in body} == {"desiredIdle", "timeToLiveMinutes"}


@every_way
async def test_devops_is_not_left_to_remove_a_protected_agent(rig):
    pool = add(rig, 1, policy=AT_ONCE, time_to_live_minutes=5)
    await rig.ask("protect", instance=pool.nodes[0].name)
    await rig.once()
    rig.azure.advance(1500 * MINUTE)
    assert len(pool.idle) == 1


@every_way
@pytest.mark.parametrize("seed", range(2))
async def test_under_random_jobs_none_is_lost_and_the_minimum_and_budget_hold(rig, seed):
    random = Random(seed)
    policy = {"scale_in": {"after": "1m"}, "disruption": 2}
    pool = add(rig, 12, least=3, policy=policy, max_capacity=12, time_to_live_minutes=5)

    def arrive():
        if random.random() < 0.15 and pool.idle:
            pool.queue(random.uniform(0.2, 6) * MINUTE, on=random.choice(pool.idle))

    rig.azure.inject(Fault(status=None, before=arrive))
    for _ in range(40):
        assert "outside_change" not in codes(await rig.once())
        serving = [node for node in (*pool.idle, *pool.busy) if node.enabled]
        assert len(serving) >= 3
        assert sum(not node.enabled or "elet" in node.state for node in pool.nodes) <= 2
    assert {job.result for job in pool.completed} == {"succeeded"}


async def test_settings_that_can_wait_are_written_every_five_minutes_at_most(rig):
    pool = add(
        rig,
        20,
        policy={"scale_in": {"after": "2h"}, "signals": [{"metric": "Jobs", "target": 0.5}]},
    )
    for _ in range(9):
        pool.queue(LONG)
        await rig.once()
    assert steers(rig) == [{"desiredIdle": 1, "timeToLiveMinutes": WEEK}, {"desiredIdle": 6}]


async def test_it_asks_for_no_more_than_either_maximum_and_says_so(rig):
    add(rig, 3, jobs=9, policy={"instances": {"min": 0, "max": 8}}, max_capacity=4)
    assert {"azure_limit", "at_maximum"} <= alerts(await rig.once())
    rig.configure(instances={"min": 0, "max": 2})
    assert "own_maximum" in alerts(await rig.once())
    assert [body["desiredIdle"] for body in steers(rig)] == [4, 0]


async def test_a_standby_count_that_is_reset_is_restored_until_that_keeps_happening(rig):
    pool = add(rig, 4, least=4, desired_idle=4)
    await rig.once()
    for restored in (4, 4, 9):
        pool.settings.desired_idle = 9
        report = await rig.once()
        assert says(report, "someone else set the standby count from 4 to 9")
        assert pool.settings.desired_idle == restored
    assert alerts(report) == {"contested"}


async def test_a_wait_asked_for_on_a_success_holds_that_organization_alone(rig):
    add(rig, 1, least=1, desired_idle=1, time_to_live_minutes=15)
    rig.azure.devops.asks_to_wait = 150
    assert (await rig.once()).size == 1
    rig.azure.devops.asks_to_wait, calls = None, len(rig.calls("contoso"))
    add(rig, 1, name="other", organization="fabrikam")
    await rig.restart()
    assert [report.size for report in await rig.run(2, "other")] == [1, 1]
    assert len(rig.calls("contoso")) == calls
    assert (await rig.once()).size == 1


@pytest.mark.parametrize(
    "quirks",
    [Quirks(devops_refuses_strangers=True), Quirks(), Quirks(devops_redirects_strangers=True)],
    ids=["401", "203", "302"],
)
async def test_an_identity_outside_the_organization_is_told_to_join_it(rig):
    add(rig, 1)
    rig.azure.devops.knows_identity = False
    report = await rig.once()
    assert says(report, "add the app's identity to the organization")
    assert not says(report, "browser")
    assert not rig.calls("signin")


async def test_a_reader_can_observe_and_is_told_what_writing_takes(rig):
    add(rig, 0, least=1)
    rig.azure.devops.may_manage = False
    last = (await rig.run(2))[-1]
    assert alerts(last) == {"backoff_denied"}
    assert len(rig.azure.writes) == 1


async def test_the_scale_sets_metrics_and_the_forecast_can_be_used_too(rig):
    pool = add(rig, 4, jobs=2, policy={"signals": [CPU]}, demand=3.6)
    assert (await rig.once()).wanted == 6
    rig.configure(signals=[], shortfall="1%")
    reports = await rig.run(3)
    assert says(reports[-1], "has no history")
    assert len(rig.calls(f"{pool.scale_set.id}/providers")) == 1


async def test_the_token_goes_only_to_azure_devops(monkeypatch):
    hosts, identity = set(), RecordingIdentity()

    async def go_nowhere(transport, request, **options):
        hosts.add(request.url.partition("/_apis")[0])
        raise OSError

    monkeypatch.setattr(AioHttpTransport, "send", go_nowhere)
    url = "https://Contoso.visualstudio.com/_settings/agentpools?poolId=7"
    policy = Policy(resource=url, instances={"min": 0, "max": 2})
    azure = Azure(Settings(), identity, RetryDeadlines(None), lambda: START)
    with pytest.raises(CloudError):
        await driver_for(policy, azure, None, {}).observe()
    assert hosts == {"https://dev.azure.com/contoso"}
    assert identity.scopes == {"499b84ac-1321-427f-aa17-267ca6975798/.default"}


def test_the_recorded_queue_counts_two_waiting_jobs(recorded):
    [reply] = recorded("ado-jobrequests")
    assert count_jobs([], reply["body"]["value"], START) == (2, 0)


async def test_a_node_whose_agent_is_missing_from_the_list_is_not_taken_for_idle(rig):
    pool = add(rig, 2, policy={"scale_in": {"after": "2h"}})
    rig.azure.inject(Fault("GET", "agents", status=200, body={"count": 0, "value": []}))
    await rig.ask("reimage", instance=pool.nodes[0].name)
    assert says((await rig.run(2))[-1], "its agent is not listed")
    assert not rig.calls("/nodes/")


@pytest.mark.parametrize("quirks", [Quirks(devops_takes_node_states=False)])
async def test_no_agent_is_disabled_on_the_pass_that_enables_an_offline_one(rig):
    policy = {"disruption": 1, "signals": []}
    pool = add(rig, 4, jobs=2, policy=policy, time_to_live_minutes=WEEK)
    await rig.run(2)
    await rig.ask("scale", instances=1)
    (leaving,) = (node for node in pool.nodes if not node.enabled)
    pool.lose_agent(leaving, stuck=True)
    await rig.once()
    (report,) = (await rig.ask("hold", instance=leaving.name)).pools
    assert (leaving.enabled, "draining" in codes(report)) == (True, False)
    assert all(node.enabled for node in pool.nodes)

"""What `send --wait` makes of each request, pass by pass."""

from datetime import timedelta

import pytest

from fleetwarden.config.request_body import parse_request
from fleetwarden.engine.queries.waiting.request import RequestWatch
from fleetwarden.sim import Fault
from tests.rollout_rig import Rolling
from tests.service_rig import Shop

STEADY = {"signals": []}


class Sent:
    def __init__(self, rig, watch):
        self.rig, self.look = rig, watch.look

    async def answer(self, within=0):
        """The status and the code, once there is an answer or the minutes are up."""
        self.found = await self.look()
        while self.found.status == "not_yet" and (within := within - 1) >= 0:
            await self.rig.tick()
            self.found = await self.look()
        return f"{self.found.status} {self.found.code}"


@pytest.fixture
def send(rig):
    async def sending(action, pool="web", delivered=True, **fields):
        rig.azure.advance(timedelta(seconds=1))
        fields = {"id": f"r{rig.azure.now:%M%S}"} | fields
        request = parse_request({"action": action, "pool": pool, **fields})
        reader = await rig.worker(acts=False)
        watch = RequestWatch(reader, await reader.source.current(), request, "the state")
        await watch.before_sending()
        if delivered:
            await rig.ask(action, pool, **fields)
        return Sent(rig, watch)

    return sending


@pytest.mark.parametrize(
    ("asked", "size"),
    [({"at_least": 8}, 8), ({"instances": 3}, 3), ({"by": 2}, 8), ({"by": -3}, 3)],
)
async def test_a_size_is_reached_when_azure_has_it(rig, send, asked, size):
    web = rig.add(6, policy=STEADY, health_extension=True)
    sent = await send("scale", **asked)
    assert (await sent.answer()).startswith("not_yet")
    assert await sent.answer(within=15) == "done serving"
    assert (len(web.serving), len(web.vms), sent.found.outcome.status) == (size, size, "accepted")


async def test_a_service_is_waited_for_in_weights_and_by_its_vms_names(rig, send):
    members = {"small": (2, {}), "large": (1, {})}
    shop = Shop(rig, members, policy=STEADY, keys={"large": {"weight": 2}})
    assert await (await send("scale", "shop", instances=7)).answer(within=15) == "done serving"
    assert shop.load.serving == 7
    assert await (await send("hold", "shop", instance="large_0")).answer() == "done protected"
    assert await (await send("restart", "shop", instance="small_0")).answer(9) == "done repaired"


@pytest.mark.parametrize(
    ("asked", "answer"),
    [
        ({"at_least": 9}, "failed clamped"),
        ({"instances": 1}, "failed clamped"),
        ({"by": 5}, "failed clamped"),
        ({"by": -3}, "failed clamped"),
        ({"at_least": 1}, "done serving"),
        ({"at_least": 4, "reason": "once clamped to 3 by instances.max"}, "done serving"),
        ({"at_least": 5, "ttl": "1m", "time": "2026-03-03T11:00:00Z"}, "failed expired"),
    ],
)
async def test_what_the_limits_or_the_ttl_rule_out_fails_at_once(rig, send, asked, answer):
    rig.add(4, policy=STEADY | {"instances": {"min": 2, "max": 8}})
    assert await (await send("scale", **asked)).answer() == answer


async def test_an_observed_pool_takes_no_size_and_no_step(rig, send):
    rig.add(4, policy={"mode": "observe"})
    assert await (await send("scale", at_least=4)).answer() == "failed observe_mode"
    assert await (await send("restart", instance="0")).answer() == "failed observe_mode"
    assert await (await send("protect", instance="0")).answer() == "done protected"
    assert await (await send("release")).answer() == "done lifted"


@pytest.mark.parametrize("whose", ["web", "*"])
async def test_a_pause_stops_sizes_and_steps_and_outlasts_another_names_resume(rig, send, whose):
    rig.add(4)
    assert await (await send("pause", whose, name="holiday")).answer() == "done paused"
    for size in 4, 6:
        assert await (await send("scale", at_least=size)).answer() == "failed paused"
    assert await (await send("restart", instance="0")).answer() == "failed paused"
    resumed = await send("resume", name="incident")
    assert (await resumed.answer(), "holiday" in resumed.found.text) == ("failed overruled", True)
    assert await (await send("resume", whose, name="holiday")).answer() == "done lifted"


async def test_another_names_floor_overrules_only_a_ceiling_below_it(rig, send):
    rig.add(4, policy=STEADY)
    launch = await send("scale", at_least=6, name="launch")
    night = await send("scale", instances=3, name="night")
    assert (await night.answer(), "named launch" in night.found.text) == ("failed overruled", True)
    assert await launch.answer(within=9) == "done serving"


@pytest.mark.parametrize(
    ("then", "answer"),
    [
        (("release", {}), "failed superseded"),
        (("scale", {"at_least": 5}), "failed superseded"),
        (("pause", {}), "failed paused"),
        (("release", {"name": "other"}), "failed expired"),
    ],
)
async def test_a_request_can_end_while_it_is_waited_for(rig, send, then, answer):
    rig.add(4, policy=STEADY)
    sent = await send("scale", at_least=6, ttl="2m")
    await send(then[0], **then[1])
    assert await sent.answer(within=3) == answer


async def test_one_that_comes_after_a_newer_one_is_superseded(rig, send):
    rig.add(4)
    await send("pause")
    assert await (await send("resume", time="2026-03-03T11:00:00Z")).answer() == "failed superseded"


@pytest.mark.parametrize("asked", [("scale", {"by": 2}), ("restart", {"instance": "web_1"})])
async def test_a_retry_waits_for_the_first_delivery_and_acts_no_more(rig, send, asked):
    rig.add(4, policy=STEADY)
    await send(asked[0], id="job-1", **asked[1])
    retry = await send(asked[0], id="job-1", **asked[1])
    assert (await retry.answer()).startswith("not_yet")
    assert (await retry.answer(within=9)).startswith("done")
    assert (await (await send(asked[0], id="job-1", **asked[1])).answer()).startswith("done")
    assert len(rig.azure.writes) == 1
    assert await (await send("scale", id="job-1", by=3)).answer() == "failed id_reused"


async def test_a_rejection_is_not_taken_for_the_outcome_of_a_retry(rig, send):
    rig.add(4)
    rejected = await send("release", "api", id="job-1")
    assert await rejected.answer() == "failed rejected"
    assert "no pool 'api'" in rejected.found.text
    rig.add(4, "api")
    retry = await send("release", "api", id="job-1", delivered=False)
    assert await retry.answer() == "not_yet not_handled"
    await rig.ask("release", "api", id="job-1")
    assert await retry.answer() == "done lifted"


async def test_a_protection_needs_its_instance(rig, send):
    rig.add(4, policy=STEADY)
    assert await (await send("protect", instance="web_9")).answer() == "failed no_such_instance"
    assert await (await send("hold", instance="web_1")).answer() == "done protected"
    assert await (await send("reimage", instance="1")).answer() == "failed protected"
    assert await (await send("restart", instance="web_8")).answer() == "failed no_such_instance"
    assert await (await send("unprotect", instance="1")).answer() == "done lifted"


@pytest.mark.parametrize("step", ["repair", "redeploy", "reimage", "replace"])
async def test_a_step_is_over_when_the_pool_serves_again(rig, send, step):
    web = rig.add(4, health_extension=True)
    await rig.once()
    sent = await send(step, instance="1")
    assert (await sent.answer()).startswith("not_yet")
    assert (await sent.answer(within=20)).startswith("done")
    assert (len(web.serving), len(web.vms)) == (4, 4)
    assert ("1" in [vm.instance_id for vm in web.vms]) == (step != "replace")


async def test_a_step_that_does_not_heal_fails(rig, send):
    rig.add(4, health_extension=True).break_vm("1", cure=None)
    assert await (await send("restart", instance="1")).answer(within=20) == "failed unhealthy"


async def test_a_step_that_azure_refuses_is_still_waited_for(rig, send):
    rig.add(4)
    rig.azure.inject(Fault("POST", "/restart", status=409, code="Conflict", times=1))
    sent = await send("restart", instance="1")
    assert await sent.answer() == "not_yet not_begun"
    assert (await sent.answer(within=15), len(rig.repairs)) == ("done repaired", 2)


async def test_a_rollout_is_resumed(rig, send):
    pool = Rolling(rig, 4)
    await pool.publish("dead")
    await pool.reach("stopped", within=90)
    assert await (await send("resume", only="rollout")).answer() == "done rollout_resumed"


@pytest.mark.parametrize(("step", "path"), [("restart", "/restart"), ("replace", "/delete")])
async def test_a_step_that_azure_refused_until_its_ttl_ended_is_not_done(rig, send, step, path):
    rig.add(4, policy=STEADY)
    rig.azure.inject(Fault("POST", path, status=409, code="ScopeLocked"))
    asked = {"instance": "1", "ttl": "6m", "id": "job"}
    await send(step, **asked)
    await rig.run(8)
    assert await (await send(step, **asked)).answer() == "failed expired"


async def test_a_replacement_is_not_done_until_another_instance_serves(rig, send):
    web = rig.add(4, policy=STEADY)
    await rig.once()
    rig.azure.quotas.cores = 2
    sent = await send("replace", instance="1")
    assert (await sent.answer(within=8)).startswith("not_yet")
    assert (len(web.vms), "is gone" in sent.found.text) == (3, True)

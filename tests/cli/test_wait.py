"""`wait`, and the command line of `send --wait`."""

import asyncio
import json

import pytest

from fleetwarden.engine import wall_clock
from fleetwarden.engine.queries.waiting import poll
from fleetwarden.model.waiting import WaitResult
from fleetwarden.sim import Fault
from fleetwarden.store.backend import StoreError
from tests.parts.launch import PATIENCE_SECONDS
from tests.rig import MINUTE, START
from tests.service_rig import Shop

LONG = PATIENCE_SECONDS * MINUTE / 60


@pytest.fixture
def wait(rig, in_process):
    async def looking(serving, pool="web", now=None):
        flags = "--state", rig.state, "--now", now or rig.azure.now, "--timeout", "0s", "--json"
        result = await in_process("wait", pool, "--serving", serving, *flags)
        found = json.loads(result.out)
        assert result.status == (0 if found["status"] == "done" else 1)
        return WaitResult.model_validate(found)

    return looking


async def test_it_counts_those_that_are_up_and_healthy(rig, wait):
    web = rig.add(4, needs=6, health_extension=True)
    assert (await wait(1)).code == "no_pass"
    assert not rig.state.exists()
    await rig.run(2)
    assert (await wait(4)).status == "done"
    assert "has 4 serving (and 2 booting)" in (await wait(6)).text
    await rig.run(6)
    assert (await wait(5)).serving == 6
    assert "it wants only 6 (instances.max is 100)" in (await wait(101)).text
    web.break_vm("0", cure=None)
    await rig.run(2)
    assert "5 serving (and 1 sick)" in (await wait(6)).text


async def test_it_leaves_out_those_that_the_pass_has_just_removed(rig, wait):
    rig.add(6, policy={"signals": []})
    await rig.ask("scale", instances=4)
    assert "has 4 serving (and 2 being taken out of service)" in (await wait(6)).text


async def test_a_service_is_counted_in_weights(rig, wait):
    await Shop(rig, {"small": (2, {}), "large": (3, {})}, keys={"large": {"weight": 2}}).run()
    assert [(await wait(n, "shop")).status for n in (8, 9)] == ["done", "not_yet"]


async def test_only_a_recent_pass_that_read_the_pool_counts(rig, wait):
    rig.add(4)
    await rig.once()
    assert (await wait(4, now=START + 2.99 * MINUTE)).status == "done"
    assert "is the app running" in (await wait(4, now=START + 3 * MINUTE)).text
    assert (await wait(4, now=START - 5 * MINUTE)).code == "clock_ahead"
    rig.azure.inject(Fault(status=403, code="AuthorizationFailed"))
    await rig.once()
    found = await wait(0)
    assert (found.code, "AuthorizationFailed" in found.text) == ("unreadable", True)


async def test_a_pool_with_no_pass_is_told_from_an_app_that_has_stopped(rig, wait):
    rig.add(4), rig.add(4, "api")
    await rig.once()
    rig.azure.advance(5 * MINUTE)
    await rig.ask("release", "api")
    assert "other pools have had one" in (await wait(4)).text


async def test_it_waits_for_a_pass_even_if_that_is_dated_after_now(rig, in_process, monkeypatch):
    rig.add(4, needs=6)
    loop, real = asyncio.get_running_loop(), poll._once

    async def look_then_pass(look):
        found = await real(look)
        await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(rig.run(3), loop))
        return found

    monkeypatch.setattr(poll, "_once", look_then_pass)
    monkeypatch.setattr(poll, "POLL_SECONDS", 0)
    result = await in_process("wait", "web", "--serving", 6, "--state", rig.state, "--now", START)
    assert (result.status, result.out.startswith("done: web has 6 serving")) == (0, True)
    assert "waiting: web has 4 serving (and 2 booting)" in result.err


async def test_it_outlasts_a_store_error_and_tells_each_reason_once(monkeypatch):
    monkeypatch.setattr(poll, "POLL_SECONDS", 0)
    answers, told = [WaitResult.done("serving", ""), None, None], []

    async def look():
        if (found := answers.pop()) is None:
            raise StoreError("it is down")
        return found

    assert (await poll.poll(look, LONG, told.append)).status == "done"
    assert told == ["the store cannot be read: it is down"]


async def test_the_time_runs_out(rig, in_process):
    rig.add(4)
    result = await in_process("wait", "web", "--serving", 4, "--timeout", "0.01s")
    assert (result.status, result.out.startswith("timed out after")) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("wait wbe --serving 1", "did you mean web?"),
        ("wait web --serving 1 --timeout 15", "--timeout: expected a duration with a unit"),
        ("wait web --serving 1 --now noon", "--now takes a time"),
        ("wait web --serving 1 --state fleet.yaml", "is a file"),
        ("wait web --serving 1 --config none.yaml", "cannot read none.yaml"),
        ("send pause --timeout 1m", "go with --wait"),
        ("send pause --wait --print", "not both"),
        ("send pause --wait", "no queue to send to"),
        ("send pause --wait --config none.yaml", "not sent"),
    ],
)
async def test_bad_input_exits_with_2(rig, in_process, arguments, message):
    rig.add(4)
    result = await in_process(*arguments.split())
    assert (result.status, message in result.err) == (2, True)


async def test_a_pipeline_can_be_tried_on_the_simulator_with_no_queue(rig, in_process):
    rig.azure.advance_to(wall_clock())
    rig.add(4, policy={"signals": []})

    async def send(request):
        return await in_process("send", *request.split(), "--endpoint", rig.endpoint)

    met = await send("scale web --at-least 4 --name launch --wait")
    assert (met.status, "accepted" in met.err, met.out.startswith("done")) == (0, True, True)
    clamped = await send("scale web --at-least 101 --name launch --wait --json")
    assert (clamped.status, json.loads(clamped.out)["code"]) == (1, "clamped")
    released = await send("release web --name launch")
    assert (released.status, "lifted: at least 101" in released.out) == (0, True)
    assert (await send("release wbe")).status == 1

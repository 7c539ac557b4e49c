"""A clock that jumps forward and comes back. Azure's own stays right throughout."""

import json
from datetime import timedelta

import pytest

from fleetwarden.engine.queries.explain import explain
from fleetwarden.engine.queries.replay import replay
from fleetwarden.engine.queries.status import read_status
from fleetwarden.model.envelope import Envelope
from fleetwarden.model.event import VmEvent
from fleetwarden.model.forecast import Forecast
from fleetwarden.model.instance_state import Notice
from fleetwarden.model.resource import ResourceId
from fleetwarden.model.series import Moment, minute_of
from fleetwarden.model.sizing_state import ForecastState
from fleetwarden.model.state import PoolState
from fleetwarden.model.units import DAY, HOUR, SECOND
from fleetwarden.sim import Fault
from fleetwarden.store.rewind import rewind
from tests.engine.messages.test_heartbeats import beat
from tests.rig import MINUTE, START, codes, load, scale_set_id

WEB = ResourceId.parse(scale_set_id())
any_jump = pytest.mark.parametrize("jump", [3 * HOUR, 40 * DAY], ids=["3h", "40d"])


class Clock:
    def __init__(self, rig):
        self._rig, self.ahead = rig, timedelta()

    def __call__(self):
        return self._rig.azure.now + self.ahead

    async def jump(self, by, passes=1):
        self.ahead = by
        await self._rig.run(passes)
        await self._rig.engine.telemetry.flush()
        self.ahead = timedelta()


@pytest.fixture
async def clock(rig, receiver):
    clock = Clock(rig)
    await rig.restart(clock=clock, notify_url=receiver.url)
    return clock


def days(rig):
    return {(path.parts[-3], path.stem) for path in rig.state.rglob("*.jsonl")}


async def stored(rig):
    return await rig.engine.context.store.pool(WEB).read()


@any_jump
@pytest.mark.parametrize("status", [None, 409, 429])
async def test_growth_goes_on_whatever_came_of_a_write_in_the_jump(rig, clock, jump, status):
    web = rig.add(4)
    await rig.run(3)
    if status:
        until = rig.azure.now + MINUTE
        rig.azure.inject(Fault("PATCH", until=until, status=status, code="No"))
    rig.configure(instances={"min": 5, "max": 100})
    await clock.jump(jump)
    web.demand = load(7)
    reports = await rig.run(10)
    assert web.capacity >= 7
    assert ["clock_went_back" in codes(each) for each in reports] == [True] + [False] * 9


@any_jump
async def test_repair_goes_on(rig, clock, jump):
    web = rig.add(5, health_extension=True)
    await rig.once()
    web.break_vm("0", "restart")
    await clock.jump(jump)
    await rig.run(3)
    assert rig.repairs == [("restart", "0")]


@any_jump
async def test_notifications_go_on(rig, clock, receiver, jump):
    rig.add(4, needs=6, policy={"instances": {"min": 2, "max": 4}})
    receiver.status = 503
    await rig.once()
    await rig.engine.telemetry.flush()
    rig.add(2, "other", policy={"signals": [], "instances": {"min": 3, "max": 4}})
    rig.azure.core_quota = 1
    await clock.jump(jump, passes=2)
    receiver.status = 200
    for _ in range(6):
        await rig.once()
        await rig.engine.telemetry.flush()
    assert ("other", "quota") in {(each["pool"], each["alert"]) for each in receiver.taken}


@any_jump
async def test_a_pause_and_a_protection_last_as_long_as_was_asked(rig, clock, jump):
    rig.add(4)
    await rig.ask("pause", ttl="1h")
    await rig.ask("hold", instance="3", ttl="5h")
    await rig.ask("hold", instance="2", ttl="1h")
    await clock.jump(jump, passes=2)
    await rig.ask("unprotect", instance="2")
    assert "paused" in codes(await rig.once())
    overrides = (await stored(rig)).overrides
    assert overrides.pause.until == START + HOUR
    assert {key: each.until for key, each in overrides.protected.items()} == {"3": START + 5 * HOUR}


async def test_a_pause_that_was_lifted_in_the_jump_stays_lifted(rig, clock):
    rig.add(4)
    await rig.once()
    await rig.ask("pause", ttl="1h")
    await clock.jump(3 * HOUR)
    clock.ahead = 3 * HOUR
    await rig.ask("resume")
    clock.ahead = timedelta()
    assert "paused" not in codes(await rig.once())


async def test_a_clock_that_falls_behind_shortens_no_pause(rig, clock):
    rig.add(4)
    await rig.ask("pause", ttl="1h")
    await clock.jump(-3 * HOUR)
    assert "paused" in codes(await rig.once())


async def test_a_request_dated_by_the_wrong_clock_keeps_its_ttl_and_outranks_none(rig, clock):
    web = rig.add(4)
    clock.ahead = 40 * DAY
    body = {"pool": "web", "action": "scale", "instances": 4, "ttl": "5m"}
    await rig.engine.run_pass(Envelope(json.dumps(body).encode()))
    clock.ahead = timedelta()
    await rig.once()
    assert (await stored(rig)).overrides.size.until <= START + 5 * MINUTE
    assert (await rig.ask("scale", instances=6)).status == "accepted"
    assert web.capacity == 6


async def test_a_real_retry_after_outlasts_the_jump(rig, clock):
    rig.add(4)
    await rig.once()
    await rig.engine.context.azure.retry_after.impose("arm/subscriptions/sub-1/reads", START + HOUR)
    await clock.jump(40 * DAY)
    calls = len(rig.azure.calls)
    assert "unreadable" in codes(await rig.once())
    assert len(rig.azure.calls) == calls


async def test_a_heartbeat_from_the_jump_keeps_out_no_later_one(rig, clock):
    rig.add(2)
    clock.ahead = 40 * DAY
    await rig.engine.run_pass(Envelope(json.dumps(beat("web_0")).encode()))
    clock.ahead = timedelta()
    await rig.deliver(beat("web_0"))
    assert (await rig.engine.context.store.heartbeats(WEB).read()).heard["web_0"] <= START


async def test_workers_some_seconds_apart_correct_nothing(rig, clock, caplog):
    rig.add(4)
    for clock.ahead in 80 * SECOND, -80 * SECOND, 80 * SECOND:
        await rig.once()
    assert "clock" not in caplog.text


async def test_state_that_an_older_release_left_in_the_future_is_corrected(rig, clock):
    rig.add(4)
    await clock.jump(40 * DAY)
    for path in rig.state.rglob("*.json"):
        fields = json.loads(path.read_text())
        del fields["saved_at"]
        path.write_text(json.dumps(fields))
    await rig.once()
    assert (await rig.engine.context.store.fleet.read()).pruned <= rig.azure.now
    assert all(each.since <= rig.azure.now for each in (await stored(rig)).instance_counts)


def test_times_keep_their_order_and_azures_own_stay():
    ahead, due = START + 40 * DAY, START + 2 * DAY
    event = VmEvent(
        resource=WEB, id="e", type="reboot", status="scheduled", names=("web_0",), not_before=due
    )
    state = PoolState(
        shrunk=START - HOUR,
        written=ahead - 5 * MINUTE,
        loads={START - HOUR: 1, ahead: 2},
        notices={"e": Notice(event=event, received=START - HOUR, until=due)},
        series=(Moment(minute_of(ahead), size=4),),
        forecast=ForecastState(targets={}, learned=Forecast(minute=minute_of(ahead))),
    )
    before = START - MINUTE
    assert rewind(state, ahead, START) == state.but(
        written=before - 5 * MINUTE,
        loads={START - HOUR: 1, before: 2},
        series=(Moment(minute_of(before), size=4),),
        forecast=ForecastState(targets={}, learned=Forecast(minute=minute_of(before))),
    )


async def test_a_jump_of_hours_erases_nothing_and_pruning_goes_on(rig, clock):
    rig.add(4)
    await rig.once()
    rig.azure.advance(HOUR)
    await rig.once()
    before = days(rig)
    assert {root for root, _ in before} == {"journal", "inputs", "series"}
    for _ in range(2):
        for hours in 0, 7, 14:
            await clock.jump(40 * DAY + hours * HOUR)
        await rig.once()
        assert before <= days(rig)
    rig.config.write_text(rig.config.read_text() + "journal_retention: 1d\n")
    for _ in range(6):
        clock.ahead += 7 * HOUR
        await rig.once()
    assert not before & days(rig)


@pytest.mark.parametrize("every", [8 * HOUR, 7 * DAY])
async def test_retention_goes_on_after_40_days_off(rig, clock, every):
    rig.add(4)
    await rig.once()
    before, clock.ahead = days(rig), 40 * DAY
    for _ in range(4):
        await rig.once()
        clock.ahead += every
    assert not before & days(rig)


@any_jump
async def test_status_explain_and_replay_give_the_present(rig, clock, jump):
    rig.add(4)
    await rig.once()
    await clock.jump(jump)
    notes = (await read_status(rig.engine, "web", 9)).pools["web"].notes
    assert [each.code for each in notes] == ["clock_ahead"]
    report = await rig.once()
    status, journal = await read_status(rig.engine, "web", 9), rig.engine.context.store.journal
    assert (status.pools["web"].notes, max(each.at for each in status.journal)) == ((), report.at)
    replayed = await replay(journal, "web", WEB, report.at, None)
    assert ([each.journaled.at for each in replayed.decisions], replayed.failed) == (
        [report.at],
        False,
    )
    later = await explain(journal, "web", WEB, await stored(rig), START + 4 * HOUR)
    assert later.decision.at == report.at

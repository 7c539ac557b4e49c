"""Which queue's notices are trusted, and what a flood on the other can cost."""

import json
from datetime import timedelta

import pytest

from fleetwarden.engine.messages.flood import Allowance
from fleetwarden.model.base import ConfigError
from fleetwarden.model.envelope import Envelope
from fleetwarden.model.settings import Settings
from tests.rig import MINUTE, START, scale_set_id


class Bus:
    def __init__(self):
        self.sent_to = []

    async def send(self, queue, *bodies, **options):
        self.sent_to.append(queue)


@pytest.fixture
async def bus(rig):
    await rig.restart(event_grid_queue="grid")
    rig.engine.queues._bus = bus = Bus()
    return bus


@pytest.fixture
def web(rig):
    return rig.add(5, spot="Delete", event_grid=True)


def junk(number, names=("nobody",), resource=None):
    event = {"EventId": f"junk-{number}", "EventType": "Reboot", "EventStatus": "Started"}
    return {"resource": resource or scale_set_id(), "event": event | {"Resources": list(names)}}


def journal_bytes(rig):
    return sum(path.stat().st_size for path in rig.state.glob("journal/*/*"))


@pytest.mark.parametrize("trusted", [True, False])
async def test_trust_comes_from_the_queue_and_never_from_the_body(rig, web, trusted):
    web.preempt("2")
    body = rig.azure.event_grid.pop() | {"trusted": True}
    body["data"]["resourceInfo"]["properties"]["trusted"] = True
    report = await rig.deliver(body, trusted=trusted)
    assert (report.event.trusted, report.event.from_event_grid) == (trusted, True)
    assert rig.capacities == [6]


async def test_a_message_on_the_command_line_is_not_trusted(rig, web, bus):
    web.preempt("2")
    report = await rig.engine.run_pass(Envelope(json.dumps(rig.azure.event_grid.pop()).encode()))
    assert (report.message.status, report.message.event.trusted) == ("accepted", False)


async def test_event_grids_queue_takes_nothing_else(rig, web, bus):
    heartbeat = {"resource": web.id, "heartbeat": {"name": "web_1"}}
    for body in web.preempt("2").relayed(), heartbeat, {"action": "pause", "pool": "web"}:
        assert (await rig.deliver(body, trusted=True)).status == "rejected"
    assert (bus.sent_to, rig.azure.writes) == (["fleetwarden-rejected"] * 3, [])


async def test_a_notice_that_is_put_off_goes_back_to_its_own_queue(rig, web, bus):
    web.preempt("2")
    rig.config.write_text("pools: [")
    for trusted in True, False:
        assert await rig.deliver(rig.azure.event_grid[0], trusted=trusted) is None
    assert bus.sent_to == ["grid", "fleetwarden-events"]


async def test_no_reply_goes_to_event_grids_queue(rig, web, bus):
    await rig.ask("pause", reply_to="Grid")
    assert bus.sent_to == []


def test_the_queue_that_vms_send_to_cannot_be_set_as_event_grids():
    with pytest.raises(ConfigError, match="must differ"):
        Settings(event_grid_queue="Fleetwarden-Events")


def test_a_sender_cannot_date_its_message_in_the_future():
    claim = Envelope(b"", enqueued=START + timedelta(days=400)).origin()
    assert Envelope.delivered(b"", None, START, None, claim).enqueued == START


@pytest.mark.parametrize(
    "body",
    [
        junk(1, [f"{number:060}" for number in range(950)]),
        junk(1, ["w" * 60_000]),
        junk(1, resource=scale_set_id("w" * 60_000)),
        junk("1" * 60_000),
        {"resource": scale_set_id("w" * 60_000), "heartbeat": {"name": "web_1"}},
    ],
    ids=["many names", "long name", "long resource", "long id", "heartbeat"],
)
async def test_a_large_junk_notice_leaves_little_in_the_journal_and_the_log(rig, web, caplog, body):
    with caplog.at_level("INFO", "fleetwarden"):
        await rig.deliver(body)
    assert 0 < journal_bytes(rig) < 4000
    assert len("".join(caplog.messages)) < 2000


async def test_a_flood_spends_few_reads_and_leaves_the_journal_to_decisions(rig, web, caplog):
    api = rig.add(5, "api", spot="Delete")
    with caplog.at_level("INFO", "fleetwarden"):
        for number in range(300):
            await rig.deliver(junk(number))
    assert len(rig.calls("/web/virtualMachines")) <= 15
    assert sum(entry.kind == "request" for entry in await rig.journal()) <= 200
    assert sum("is flooded" in line for line in caplog.messages) == 1

    await rig.deliver(api.preempt("1").relayed())
    assert rig.capacities == [6], "another pool's notice is acted on at once"
    await rig.deliver(web.preempt("2").relayed())
    assert (await rig.once()).actions, "and this pool's on the next pass"
    assert any(entry.kind == "decision" and entry.actions for entry in await rig.journal())


async def test_a_flood_does_not_delay_event_grids_notice(rig, web):
    for number in range(30):
        await rig.deliver(junk(number))
    web.preempt("2")
    await rig.forward_event_grid()
    assert rig.capacities == [6]


async def test_a_flood_of_unreadable_messages_does_not_fill_the_rejected_queue(rig, web, bus):
    for number in range(300):
        await rig.deliver({"junk": number})
    assert len(bus.sent_to) == len(await rig.journal(None)) == 200
    await rig.ask("nonsense")
    assert len(bus.sent_to) == len(await rig.journal(None)) == 201


def test_an_allowance_refills_also_after_the_clock_goes_back():
    allowance, earlier = Allowance(2, MINUTE), START - timedelta(days=40)
    times = START, START, START, earlier, earlier + MINUTE, earlier + MINUTE
    assert [allowance.take("web", at) for at in times] == [True, True, False, False, True, False]

from fleetwarden.engine.queries.replay import replay
from fleetwarden.model.resource import ResourceId
from fleetwarden.model.units import DAY, HOUR
from fleetwarden.store.folder import Folder
from tests.engine.messages.test_heartbeats import beat
from tests.rig import MINUTE, alerts, says


async def hear(rig, *numbers):
    for number in numbers:
        await rig.deliver(beat(f"web_{number}"))


async def test_an_agent_that_goes_quiet_alerts_on_every_pass_until_it_is_heard(rig):
    web = rig.add(3)
    for _ in range(3):
        await hear(rig, 0, 1, *([] if rig.azure.calls else [2]))
        assert not alerts(await rig.once())
        rig.azure.advance(HOUR)
    reports = await rig.run(7)
    await rig.restart()
    reports += await rig.run(2)
    assert all(alerts(each) == {"agent_quiet"} for each in reports)
    assert says(reports[0], "gone quiet on web_2 (3h3m), so")
    journal = rig.engine.context.store.journal
    assert not (await replay(journal, "web", ResourceId.parse(web.id), None, None)).failed
    await hear(rig, 2)
    assert not alerts((await rig.run(5))[-1])


async def test_one_never_heard_alerts_once_others_have_been_for_a_while(rig):
    rig.add(3)
    await hear(rig, 0, 1)
    assert not any(map(alerts, await rig.run(5)))
    reports = await rig.run(6)
    await hear(rig, 0, 1)
    reports += await rig.run(6)
    assert all(says(each, "no agent has been heard on web_2,") for each in reports)


async def test_an_old_read_raises_no_alert_for_a_new_instance(rig):
    rig.add(2, policy={"signals": []})
    await hear(rig, 0, 1)
    await rig.ask("scale", instances=3)
    reports = await rig.run(14)
    await hear(rig, 2)
    assert not any(map(alerts, reports + await rig.run(4)))


async def test_a_pool_with_no_agent_or_none_any_longer_is_silent(rig):
    rig.add(2, policy={"signals": []})
    await hear(rig, 99)
    assert not any(map(alerts, await rig.run(7)))
    await hear(rig, 0, 1)
    await rig.restart(clock=lambda: rig.azure.now + 7 * DAY)
    assert not alerts(await rig.once())


async def test_pools_whose_agents_are_heard_or_absent_cost_no_read_a_pass(rig, monkeypatch):
    rig.add(2)
    rig.add(2, "other")
    await hear(rig, 0, 1)
    read, keys = Folder.read, []
    monkeypatch.setattr(Folder, "read", lambda self, key: keys.append(key) or read(self, key))
    for _ in range(6):
        await rig.once()
        rig.azure.advance(10 * MINUTE)
    assert sum(key.startswith("heartbeats/") for key in keys) == 1


async def test_a_silent_agent_notifies_once_and_again_when_it_is_heard(rig, receiver):
    rig.add(2)
    await rig.restart(notify_url=receiver.url)
    for heard in [[0]] * 5 + [[0, 1]] * 4:
        await hear(rig, *heard)
        await rig.once()
        await rig.engine.telemetry.flush()
        rig.azure.advance(5 * MINUTE)
    told = [(each["alert"], each["status"]) for each in receiver.taken]
    assert told == [("agent_quiet", "started"), ("agent_quiet", "ended")]
    assert "web_1" in receiver.taken[0]["detail"]

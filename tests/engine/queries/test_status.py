from fleetwarden.engine.queries.status import read_status
from fleetwarden.report import terminal
from tests.rig import MINUTE, START


async def shown(rig):
    status = await read_status(rig.engine, None, 0)
    return status, "\n".join(line.plain for line in terminal.status(status))


async def test_each_request_that_stands_is_listed_once(rig):
    rig.add(4)
    rig.add(4, "api")
    await rig.ask("pause", None, name="holiday", reason="year end")
    await rig.ask("scale", at_least=300, ttl="8h", name="Launch", reason="on TV")
    await rig.ask("scale", at_least=5, ttl="1m")
    await rig.ask("protect", instance="web_2", reason="debugging")
    await rig.ask("restart", instance="3")
    await rig.run(1)
    status, text = await shown(rig)
    for said in (
        "request holiday: every pool is paused until it is lifted (year end)",
        "  request launch: at least 300, clamped to 100 by instances.max, until 2026-03-03 20:00 "
        "UTC (on TV)",
        "  request: restart instance 3 until 2026-03-03 13:00 UTC",
        "  request: instance 2 is protected until it is lifted (debugging)",
    ):
        assert said in text.splitlines()
    assert [text.count(each) for each in ("year end", "on TV", "debugging")] == [1, 1, 1]
    assert ("at least 5" in text, text.count("(paused)")) == (False, 2)
    launch = status.pools["web"].requests[0]
    assert (launch.name, launch.action, launch.until) == ("launch", "scale", START + 480 * MINUTE)
    assert ([each.code for each in status.notes], status.pools["api"].requests) == (["paused"], ())


async def test_an_app_that_is_not_running_is_one_alert(rig):
    for name in "web", "api", "jobs":
        rig.add(2, name)
    await rig.restart()
    _, text = await shown(rig)
    assert text.startswith("ALERT no pass has been recorded: the app has never run")
    assert text.count("no pass") == 1

    await rig.run(1)
    assert (await shown(rig))[0].stopped is None
    rig.azure.advance(9 * MINUTE)
    status, text = await shown(rig)
    assert text.startswith("ALERT no pool has had a pass for 10m, since 2026-03-03 12:00 UTC")
    assert (text.count("ALERT"), status.last_pass) == (1, START)
    assert [each.notes[0].code for each in status.pools.values()] == ["overdue"] * 3


async def test_one_pool_that_is_overdue_is_not_taken_for_a_stopped_app(rig):
    rig.add(2)
    await rig.run(1)
    late = rig.pools.pop("web")
    rig.add(2, "api")
    rig.azure.advance(9 * MINUTE)
    await rig.run(1, "api")
    rig.configure(**late)
    status, text = await shown(rig)
    assert (status.stopped, text.count("ALERT no pass for 11m")) == (None, 1)

import json

import aiohttp


async def test_explain_replay_and_serve_work_from_the_store(rig, cli, start):
    rig.add(4, needs=5.9)
    await rig.run(2)
    state = "--state", rig.state
    told = await cli("explain", "web", "--at", "2026-03-03 12:01 UTC", *state)
    assert told.status == 0
    assert "2026-03-03 12:00 UTC, at 4: add 2" in told.out
    assert "is still running\n    since 2026-03-03 12:01 UTC" in told.out

    life = await cli("explain", "web", "--instance", "WEB_4", *state)
    assert life.out.startswith("web_4: booting")
    assert "2026-03-03 12:00 UTC  we asked Azure to add 2, shortly before it appeared" in life.out
    early = await cli(
        "explain", "web", "--instance", 4, "--at", "2026-03-03T12:00", "--json", *state
    )
    assert (early.status, "has no instance '4'" in early.err) == (2, True)

    rig.configure(instances={"min": 2, "max": 5})
    then = "replay", "web", "--at", "2026-03-03T12:00", *state
    same = await cli(*then, "--json")
    assert (same.status, json.loads(same.out)["decisions"][0]["same"]) == (0, True)
    changed = await cli(*then, "--config", "fleet.yaml")
    assert "- web: 4 serving; wants 6 -> add 2" in changed.out
    assert "+ web: 4 serving; wants 5 -> add 1" in changed.out

    server = await start("serve", "--port", 0, *state)
    url = (await server.stdout.readline()).decode().split()[-1]
    async with aiohttp.ClientSession() as session, session.get(f"{url}?pool=web") as reply:
        assert "add 2" in await reply.text()

import json
import re
from datetime import timedelta
from urllib.parse import parse_qs, urlsplit

import aiohttp
import pytest

from fleetwarden.web.local import serve_status
from fleetwarden.web.site import respond
from tests.parts.launch import PATIENCE_SECONDS
from tests.rig import MINUTE, load

HOSTILE = "<img src=//x onerror=alert(1)></li>" + "W" * 80
KEY = 'k+y/="><b>'


@pytest.fixture
async def fleet(rig):
    rig.add(9, needs=4, zones=("1", "2", "3"), policy={"mode": "observe"})
    rig.add(4, "broken")
    await rig.run(2)
    await rig.ask("pause", reason=HOSTILE)
    await rig.ask("protect", instance="3", reason=HOSTILE)
    await rig.run(1)
    next(rig.state.glob("pools/broken-*")).write_text("{")
    return await rig.worker(keeps_last_good=True)


def files(rig):
    return {path: path.read_bytes() for path in rig.state.rglob("*") if path.is_file()}


async def test_in_chromium_on_a_phone(fleet, browser):
    page = await browser.new_page(viewport={"width": 360, "height": 740})
    page.set_default_timeout(1000 * PATIENCE_SECONDS)
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))

    async def assert_sound():
        assert HOSTILE in await page.inner_text("body")
        assert await page.locator("img, script").count() == 0
        assert await page.evaluate("document.documentElement.scrollWidth") == 360
        assert await page.evaluate("getComputedStyle(document.body).margin") == "0px"
        links = await page.evaluate("[...document.links].map(link => link.href)")
        assert all(link.startswith(f"{url}?") for link in links)
        assert all(parse_qs(urlsplit(link).query)["code"] == [KEY] for link in links)

    async def refreshes():
        return await page.locator("meta[http-equiv=refresh]").count()

    async with serve_status(fleet) as url:
        await page.goto(f"{url}?code=k%2By%2F%3D%22%3E%3Cb%3E")
        await assert_sound()
        first, second = await page.locator(".pools > li").all_inner_texts()
        assert "is damaged" in first
        assert "9 serving; we would run 9" in second

        await page.get_by_role("link", name="web").click()
        await assert_sound()
        assert (await page.locator("#zones td").all_inner_texts())[1:] == ["3", "3", "3"]
        assert "Would have run" in await page.inner_text("#comparison")
        assert (await page.locator("path.would_run").bounding_box())["width"] > 10
        assert await refreshes()
        await page.locator("#journal a").last.click()
        assert "As of 2026-03-03 12:00 UTC" in await page.inner_text("body")
        assert not await refreshes()

        await page.get_by_label("Time (UTC)").fill("12:02")
        await page.get_by_role("button").click()
        await page.get_by_text("As of 2026-03-03 12:02 UTC").wait_for()
        await assert_sound()
        await page.locator("#instances").get_by_role("link", name="web_3").click()
        await page.locator("#history").wait_for()
        await assert_sound()
        assert (len(requests), complaints) == (5, [])

        # Were escaping ever to fail, the policy would still stop what got in.
        with pytest.raises(Exception, match="Content Security Policy"):
            await page.add_script_tag(content="document.title = 'ran'")


async def test_the_json_reads_only_the_store_and_survives_a_damaged_pool(rig, fleet):
    before, calls = files(rig), len(rig.azure.calls)

    async def get(**query):
        reply = await respond(fleet, query | {"format": "json", "code": "KEY"})
        assert b"KEY" not in reply.body
        return reply.status, json.loads(reply.body)

    status, everything = await get()
    assert (status, everything["pools"]["web"]["would_run"]) == (200, 9)
    assert everything["pools"]["broken"]["notes"][0]["code"] == "error"
    _, web = await get(pool="web", span="2h")
    assert web["timeline"]["size"][-4:] == [9, 9, 9, None]
    assert web["explanation"]["waits"][0]["reason"]["code"] == "paused"
    status, broken = await get(pool="broken")
    assert (status, broken["notes"][0]["code"], len(broken["journal"])) == (200, "error", 1)
    assert await get(pool="wbe") == (
        404,
        {"error": "fleet.yaml has no pool 'wbe'; did you mean web?"},
    )
    assert (await get(pool="web", instance="3"))[1]["name"] == "web_3"
    assert [(await get(instance="99", **pool))[0] for pool in ({"pool": "web"}, {})] == [404, 400]
    for bad in {"span": "400d"}, {"span": "x"}, {"at": "noon"}:
        status, problem = await get(pool="web", **bad)
        assert (status, problem["error"].split()[:1]) == (400, list(bad))
    assert (files(rig), len(rig.azure.calls)) == (before, calls)

    rig.azure.advance(10 * MINUTE)
    for query in {"pool": "broken"}, {"pool": "web", "at": "1970-01-01T00:00Z"}, {"pool": "web"}:
        assert (reply := await respond(fleet, query)).status == 200
    assert b"is the app running? If it is, Azure&#39;s limits may" in reply.body
    rig.config.unlink()
    assert (await respond(fleet, {})).status == 503


async def test_the_local_server_only_reads_and_only_under_a_loopback_name(fleet):
    async with serve_status(fleet) as url, aiohttp.ClientSession() as session:
        assert url.startswith("http://127.0.0.1:")
        for method, host, status in [
            ("GET", "localhost:8641", 200),
            ("GET", "rebound.example", 403),
            ("GET", "127.0.0.1.example", 403),
            ("POST", "localhost", 405),
        ]:
            async with session.request(method, url, headers={"Host": host}) as reply:
                assert reply.status == status


async def test_beside_another_scaler_the_page_says_what_is_wanted(rig):
    web = rig.add(4, needs=6, policy={"mode": "observe"})
    rig.azure.add_autoscale_setting("theirs", web.id)
    await rig.once()
    page = (await respond(rig.engine, {"pool": "web"})).body.decode()
    assert "<b>go to 6</b>, but for what it waits on" in page
    assert "4 serving; wants 6" in page.partition("<h2>Decisions</h2>")[2]


async def html(rig, **query):
    return (await respond(rig.engine, query)).body.decode()


async def test_a_time_is_read_as_explain_reads_it(rig):
    web = rig.add(4, policy={"signals": []})
    rig.azure.advance(timedelta(seconds=4))
    await rig.run(2)
    web.resize(6)
    await rig.run(2)

    async def told(at):
        found = json.loads(await html(rig, pool="web", at=at, format="json"))["explanation"]
        return found["decision"]["size"], found["last_pass"][11:19], found["notes"]

    assert await told("2026-03-03T12:02:00Z") == (6, "12:02:04", [])
    assert await told("2026-03-03T12:02:02Z") == (4, "12:01:00", [])


async def test_pools_are_ranked_by_trouble_before_any_alert(rig):
    rig.add(2, "calm")
    rig.add(2, "idle")
    hot = rig.add(4, "hot")
    sick = rig.add(40, "sick", needs=20, health_extension=True)
    await rig.ask("pause", "idle")
    await rig.ask("pause", "hot")
    await rig.run(1, "hot")
    hot.demand = load(12)
    for number in range(14):
        sick.break_vm(str(number))
    await rig.run(4, "hot")
    page = await html(rig)
    assert re.findall(r'href="\?pool=(\w+)"', page) == ["hot", "sick", "idle", "calm"]
    assert 'serious-level">saturated<' in page
    assert 'serious-level">14 of 40 unhealthy<' in page


@pytest.mark.parametrize(
    ("runbook", "shown"),
    [
        ("", "docs/runbook.md#no-heartbeat"),
        ("javascript:alert(1)", "javascript:alert(1)#no-heartbeat"),
        ("https://wiki/r", '<a href="https://wiki/r#no-heartbeat" rel="noreferrer">Runbook</a>'),
    ],
)
async def test_a_stopped_app_is_one_banner_that_says_what_to_do(rig, monkeypatch, runbook, shown):
    monkeypatch.setenv("FLEETWARDEN_RUNBOOK_URL", runbook)
    rig.add(2)
    rig.add(2, "api")
    await rig.restart()
    page = await html(rig)
    assert ("the app has never run" in page, "with alerts" in page) == (True, False)
    await rig.run(1)
    rig.azure.advance(60 * MINUTE)
    for page in await html(rig), await html(rig, pool="web"):
        assert (page.count("Alert:"), page.count('role="alert"')) == (1, 1)
        assert "As of 2026-03-03 12:00 UTC" in page
        assert "Check that the app is running." in page
        assert f"<code>overdue</code> ·\n{shown}</span>" in page

import json


async def test_the_worker_serves_the_page_behind_a_key_that_is_never_logged(
    worker, rig, app, container_url
):
    rig.add(4, policy={"signals": [], "instances": {"min": 6, "max": 20}})
    settings = {
        "FLEETWARDEN_ENDPOINT": rig.endpoint,
        "FLEETWARDEN_CONFIG": str(rig.config),
        "FLEETWARDEN_STATE": container_url,
    }
    async with worker(app, settings) as host:
        (trigger,) = (each for each in host.functions["show_status"] if each["direction"] == "IN")
        unstarted = await host.get("show_status", code="KEY")
        assert (await host.timer("reconcile_fleet")).ok
        page, fleet, lost, life = [
            await host.get("show_status", code="KEY", **query)
            for query in (
                {"pool": "web", "at": ""},
                {"format": "json"},
                {"pool": "nope"},
                {"pool": "web", "instance": "WEB_1"},
            )
        ]
    assert 'role="alert"' in unstarted.http["body"]
    assert "<b>add 2</b>" in page.http["body"].partition('id="changes"')[2]
    assert "instance=web_1" in page.http["body"]
    assert "listed as running" in life.http["body"]
    assert [trigger[key] for key in ("authLevel", "methods", "route")] == [
        "FUNCTION",
        ["GET"],
        "status",
    ]
    assert [each.http["status"] for each in (page, fleet, lost)] == ["200", "200", "404"]
    headers = {name.lower(): value for name, value in page.http["headers"].items()}
    assert (headers["content-type"], headers["referrer-policy"]) == (
        "text/html; charset=utf-8",
        "no-referrer",
    )
    assert 'href="?code=KEY"' in page.http["body"]
    assert json.loads(fleet.http["body"])["pools"]["web"]["last"]["wanted"] == 6
    assert "KEY" not in str([each.logs for each in (page, fleet, lost, life)])

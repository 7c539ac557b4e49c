"""JSON endpoints, and what they share with Prometheus: limits, redirects and secrets."""

import asyncio
import base64
import gzip
import json
import logging
import tracemalloc
import zlib

import pytest
from aiohttp import web

from fleetwarden.cloud.errors import CloudError
from fleetwarden.cloud.signals import http
from fleetwarden.model.settings import Settings
from tests.engine.test_doctor import check
from tests.parts.launch import free_ports
from tests.rig import MINUTE, START, alerts, codes, says
from tests.service_rig import Shop

EAGER = {"scale_in": {"after": "1m"}, "disruption": "100%"}
SETTING, SECRET = "FLEETWARDEN_HEADER_TOKEN", "s3cret-t0ken"
AUTHORIZED = {"header_settings": {"Authorization": SETTING}}
GZIP = {"Content-Encoding": "gzip"}


def as_json(url, **keys):
    return {"url": f"{url}/stats", "field": "queue.depth", "target": 100} | keys


def as_prometheus(url, **keys):
    return {"prometheus": url, "query": "sum(depth)", "target": 100} | keys


def depth(value, **more):
    return {"queue": {"depth": value}, **more}


def vector(value="800", at=START, **more):
    result = [{"metric": {}, "value": [at.timestamp(), value]}]
    return {"status": "success", "data": {"resultType": "vector", "result": result}, **more}


BOTH = pytest.mark.parametrize("kind", [as_json, as_prometheus])


async def doubt(rig, signal):
    rig.add(12, policy={"signals": [signal], **EAGER})
    first, *_ = await rig.run(3)
    assert not rig.azure.writes
    (reason,) = (each for each in first.reasons if each.code == "signal_doubt")
    return reason


async def with_setting(rig, value):
    await rig.restart(header_values=Settings.load({SETTING: value}).header_values)


async def test_a_field_is_a_total_that_sizes_the_pool_both_ways(rig, json_server):
    web = rig.add(4, policy={"signals": [as_json(json_server.url)], **EAGER})
    json_server.reply(depth(750))
    assert says(await rig.once(), "queue.depth is 750, which needs 8 at the target of 100 each")
    assert rig.capacities == [8]
    json_server.reply(depth(0))
    await rig.run(15)
    assert len(web.vms) == 2


@pytest.mark.parametrize(
    ("body", "keys"),
    [
        (depth("800"), {}),
        (depth(200), {"total": False}),
        ({"queue.depth": 800}, {}),
        ([{"a.b": {"n": 1}}, {"a.b": {"n": 800}}], {"field": "1.a.b.n"}),
        (b'\xef\xbb\xbf{"queue": {"depth": 8e2}}', {}),
        (depth(800, at="2026-03-03T13:59:00+02:00"), {"time_field": "at"}),
        (depth(800, at=START.timestamp() * 1000), {"time_field": "at"}),
    ],
)
async def test_ways_to_give_a_number(rig, json_server, body, keys):
    rig.add(4, policy={"signals": [as_json(json_server.url, **keys)]})
    json_server.reply(body)
    assert "signal_doubt" not in codes(await rig.once())
    assert rig.capacities == [8]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "the reply is empty"),
        (b"<html>", "the reply is not JSON"),
        pytest.param(b"[" * 100_000, "the reply is not JSON", id="deep"),
        ({"queue": 5}, "the reply has no such field"),
        (depth(None), "null or empty"),
        (depth([]), "null or empty"),
        (depth(float("nan")), "it reads NaN"),
        (depth("-inf"), "it reads -Infinity"),
        (depth(10**400), "it reads Infinity"),
        (depth(-1), "is impossible"),
        (depth(False), "is not a number"),
        (depth(""), "is not a number"),
        (depth({"a": 1}), "is not a number"),
        (depth([1, 2, 3]), "gives 3 values"),
        (depth(1) | {"queue.depth": 2}, "gives 2 values"),
    ],
)
async def test_a_json_reply_in_doubt(rig, json_server, body, cause):
    json_server.reply(body)
    assert cause in (await doubt(rig, as_json(json_server.url))).text


@pytest.mark.parametrize(
    ("at", "cause"),
    [
        ((START - 9 * MINUTE).timestamp(), "is stale: its newest point is 9m old"),
        ("0001-01-01T00:00:00Z", "is stale"),
        ("2026-03-03T12:00:00", "at gives no time with a zone"),
        (None, "at gives no time with a zone"),
    ],
)
async def test_a_time_field_shows_a_stale_number(rig, json_server, at, cause):
    json_server.reply(depth(1, at=at))
    assert cause in (await doubt(rig, as_json(json_server.url, time_field="at"))).text


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (vector(at=START - 9 * MINUTE), "is stale: its newest point is 9m old"),
        (vector(isPartial=True), "is partial"),
        (vector(warnings=["PromQL info: a hint", "a store is down"]), "warns: a store is down"),
        (vector(None), "not in Prometheus's format"),
        ({"status": "error", "error": "too many samples"}, "too many samples"),
        ([], "not in Prometheus's format"),
        (
            {"status": "success", "data": {"resultType": "vector", "result": [{"histogram": []}]}},
            "gives a histogram",
        ),
    ],
)
async def test_replies_in_doubt_from_other_servers_of_promql(rig, json_server, body, cause):
    json_server.reply(body)
    assert cause in (await doubt(rig, as_prometheus(json_server.url))).text


async def test_a_hint_on_style_is_no_doubt(rig, json_server):
    rig.add(4, policy={"signals": [as_prometheus(f"{json_server.url}/tenant/")]})
    json_server.reply(vector(warnings=["PromQL info: might not be a counter"], infos=["more"]))
    assert "signal_doubt" not in codes(await rig.once())
    assert json_server.requests[0].path == "/tenant/api/v1/query"


@BOTH
@pytest.mark.parametrize(
    ("status", "headers", "cause", "alert"),
    [
        (200, {"Age": "600"}, "is stale: its newest point is 10m old", False),
        (200, GZIP, "cut short or damaged", False),
        (206, {}, "HTTP206", False),
        (302, {"Location": "/elsewhere"}, "a redirect, which is never followed", True),
        (307, {"Location": "/elsewhere"}, "a redirect, which is never followed", True),
        (401, {}, "the server denies access", True),
        (503, {}, "HTTP503", False),
    ],
)
async def test_a_status_or_a_header_in_doubt(rig, json_server, kind, status, headers, cause, alert):
    json_server.reply(vector() | depth(1), status, headers)
    reason = await doubt(rig, kind(json_server.url))
    assert (cause in reason.text, reason.alert) == (True, alert), reason
    assert "/elsewhere" not in [each.path for each in json_server.requests]


@BOTH
async def test_a_server_that_is_down(rig, kind):
    (port,) = free_ports(1)
    assert "Connection refused" in (await doubt(rig, kind(f"http://127.0.0.1:{port}"))).text


@BOTH
async def test_with_an_endpoint_only_loopback_is_called(rig, kind):
    reason = await doubt(rig, kind("https://app.invalid"))
    assert "must be on loopback" in reason.text
    assert (await check(rig))["web"]["no_data"].severity == "error"


async def test_a_compressed_reply_is_read(rig, json_server):
    rig.add(4, policy={"signals": [as_json(json_server.url)]})
    json_server.reply(gzip.compress(json.dumps(depth(800)).encode()), headers=GZIP)
    await rig.once()
    assert rig.capacities == [8]


async def fetch(rig, server, **options):
    azure = (await rig.worker()).context.azure
    return await http.fetch(azure, http.address(azure, server.url), {}, **options)


async def test_a_reply_that_expands_is_never_held_whole(rig, json_server):
    json_server.reply(gzip.compress(b" " * 64 * 1024**2), headers=GZIP)
    tracemalloc.start()
    try:
        with pytest.raises(CloudError, match="over the limit of 1 MB"):
            await fetch(rig, json_server)
        assert tracemalloc.get_traced_memory()[1] < 16 * 1024**2
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("chunk", "seconds", "cause"),
    [(b" ", 0.2, "no whole answer within 0.2 seconds"), (b" " * 200_000, 600, "over the limit")],
    ids=["slow", "large"],
)
async def test_a_reply_with_no_end_is_cut_off(rig, json_server, chunk, seconds, cause):
    async def endless(request):
        reply = web.StreamResponse()
        await reply.prepare(request)
        while True:
            await reply.write(chunk)
            await asyncio.sleep(0.01)

    json_server.answer = endless
    with pytest.raises(CloudError, match=cause):
        await fetch(rig, json_server, seconds=seconds)


def all_that_is_stored(rig):
    files = [each for each in rig.state.rglob("*") if each.is_file()]
    lines = [line for f in files if "inputs" in f.parts for line in f.read_text().splitlines()]
    assert lines
    inputs = [zlib.decompress(base64.b64decode(json.loads(line)["data"])) for line in lines]
    return b"\n".join([*inputs, *(each.read_bytes() for each in files)]).decode()


@BOTH
async def test_a_secret_is_sent_and_is_kept_nowhere_even_if_echoed(rig, json_server, kind, caplog):
    caplog.set_level(logging.DEBUG)
    signal = kind(f"{json_server.url}/k3y", headers={"X-Scope-OrgID": "t3nant {x}"}, **AUTHORIZED)
    rig.add(4, policy={"signals": [signal], "shortfall": "1%"})
    await with_setting(rig, f"Bearer {SECRET}\n")

    async def broken(request):
        request.transport.write(f"HTTP/1.1 {SECRET}\r\n\r\n".encode())
        request.transport.close()
        return web.Response()

    reports = []
    for body, status in [
        (vector() | depth(800), 200),
        (vector(warnings=[f"token {SECRET} expires"]) | depth(SECRET), 200),
        (vector(SECRET), 200),
        ({"status": "error", "error": f"{'.' * 195}{SECRET}"}, 400),
        ({"error": {"message": f"bad: Bearer {SECRET}"}}, 500),
        ({"error": SECRET[:8]}, 403),
    ]:
        json_server.reply(body, status)
        reports.append(await rig.once())
    json_server.answer = broken
    reports.append(await rig.once())

    sent = json_server.requests[0].headers
    assert (sent["Authorization"], sent["X-Scope-OrgID"]) == (f"Bearer {SECRET}", "t3nant {x}")
    assert rig.capacities == [8]
    seen = all_that_is_stored(rig) + caplog.text + repr(reports)
    assert [each for each in (SECRET[:5], "/k3y", "t3nant", "sum(depth)") if each in seen] == []
    assert SECRET not in repr(Settings.load({SETTING: SECRET}))


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (" ", "is not set"),
        (f"{SECRET}\r\nX-Other: 1", "holds a line break"),
        ("@Microsoft.KeyVault(VaultName=a;SecretName=b)", "is a Key Vault reference"),
    ],
)
async def test_a_setting_that_is_unusable_is_named(rig, json_server, value, cause):
    rig.add(4, policy={"signals": [as_json(json_server.url, **AUTHORIZED)]})
    await with_setting(rig, value)
    report = await rig.once()
    assert says(report, f"{SETTING} {cause}")
    assert "signal_doubt" in alerts(report)
    assert not json_server.requests


async def test_a_service_reads_it_once_for_all_members(rig, json_server):
    json_server.reply(depth(800))
    shop = Shop(rig, {"a": (2, {}), "b": (2, {})}, policy={"signals": [as_json(json_server.url)]})
    await shop.run()
    assert (sum(shop.sizes.values()), len(json_server.requests)) == (8, 1)


async def test_doctor_tries_it_and_a_url_is_sent_as_written(rig, json_server):
    path = "/stats?sig=a%2Fb%3D&q=a+b"
    rig.add(4, policy={"signals": [as_json("") | {"url": json_server.url + path}]})
    assert "no such field" in (await check(rig))["web"]["no_data"].text
    json_server.reply(depth(1))
    assert "no_data" not in (await check(rig))["web"]
    assert json_server.requests[0].path == path
    assert "Authorization" not in json_server.requests[0].headers

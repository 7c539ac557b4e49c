import re

import aiohttp
import pytest

SETS = "/subscriptions/sub/resourceGroups/shop/providers/Microsoft.Compute/virtualMachineScaleSets"
FLEET = f"""
services:
  shop:
    instances: {{min: 5, max: 20}}
    signals:
      - {{metric: Percentage CPU, target: 60}}
      - {{metric: Network In Total, aggregation: total, target: 1000}}
    members:
      spot-1: {{resource: {SETS}/a}}
      cheap: {{resource: {SETS}/b-spot, weight: 2}}
      regular: {{resource: {SETS}/c, weight: 2}}
"""
NAMES = "a", "b-spot", "c"


@pytest.fixture
async def call(start, tmp_path):
    (tmp_path / "fleet.yaml").write_text(FLEET)
    simulator = await start("simulate", "--port", 0, "--now", "2026-03-03T12:00:00Z")
    line = (await simulator.stdout.readline()).decode()
    assert line.endswith(": shop\n"), line or await simulator.stderr.read()
    url = re.search(r"http://[\d.:]+", line)[0]
    async with aiohttp.ClientSession(url, headers={"Authorization": "Bearer x"}) as session:

        async def calling(method, path, body=None, version="2026-04-01", **query):
            query["api-version"] = version
            async with session.request(method, path, json=body, params=query) as reply:
                assert reply.status == 200, await reply.text()
                return await reply.json()

        yield calling


async def metric(call, name):
    """Of each member, in the newest settled minute."""
    values = []
    for each in NAMES:
        path = f"{SETS}/{each}/providers/Microsoft.Insights/metrics"
        body = await call("GET", path, version="2024-02-01", metricnames=name)
        values.append(body["value"][0]["timeseries"][0]["data"][-3].get("average"))
    return values


async def test_a_services_members_are_scale_sets_on_one_load(call):
    sets = [await call("GET", f"{SETS}/{name}") for name in NAMES]
    profiles = [each["properties"]["virtualMachineProfile"] for each in sets]
    assert [each.get("priority") for each in profiles] == ["Spot", "Spot", None]
    assert [(each["zones"], each["sku"]["name"], each["sku"]["capacity"]) for each in sets] == [
        (["1"], "Standard_D2s_v5", 0),
        (["2"], "Standard_D4s_v5", 0),
        (["1", "2", "3"], "Standard_D4s_v5", 3),
    ]
    assert all("shop/backendAddressPools" in str(each["networkProfile"]) for each in profiles)
    *spot, regular = await metric(call, "Percentage CPU")
    assert spot == [None, None]
    assert 30 < regular <= 60

    await call("POST", "/simulator/boot", {"seconds": 30})
    await call("POST", "/simulator/demand", {"resource": f"{SETS}/a", "demand": 4})
    await call("PATCH", f"{SETS}/a", {"sku": {"capacity": 2}})
    await call("POST", "/simulator/clock", {"now": "2026-03-03T12:04:00Z"})
    assert await metric(call, "Percentage CPU") == [50, None, 50]
    small, empty, large = await metric(call, "Network In Total")
    assert (empty, large) == (0, pytest.approx(3 * small))

    await call("POST", "/simulator/evict", {"resource": f"{SETS}/a"})
    await call("POST", "/simulator/clock", {"now": "2026-03-03T12:08:00Z"})
    assert await metric(call, "Percentage CPU") == [None, None, pytest.approx(400 / 6)]

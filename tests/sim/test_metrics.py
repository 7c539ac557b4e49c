import pytest

from tests.sim.client import GROUP, MINUTE, START, WEB, Client, refusal

BUS = f"{GROUP}/providers/Microsoft.ServiceBus/namespaces/bus"


def series(reply):
    return reply.body["value"][0]["timeseries"]


def values(reply, aggregation="average"):
    return [point.get(aggregation) for point in series(reply)[0]["data"]]


def test_cpu_has_a_past_that_later_demand_does_not_rewrite():
    client = Client(4, demand=1.0)
    client.web.demand = 2.0
    client.azure.advance(MINUTE)
    client.web.demand = lambda now: 9.0
    client.azure.advance(3 * MINUTE)
    assert values(client.metrics()) == [25, 50, 100, None, None]


def test_cpu_falls_from_the_minute_that_new_vms_serve():
    client = Client(2, demand=1.0, boot=2 * MINUTE)
    client.patch(4)
    client.azure.advance(5 * MINUTE)
    assert values(client.metrics())[:3] == [50, 50, 25]


def test_silent_vms_drop_out_of_the_count_until_there_is_no_value():
    client = Client(2, demand=1.0)
    for vm in client.web.vms:
        vm.silent = True
        client.azure.advance(MINUTE)
    client.azure.advance(2 * MINUTE)
    reply = client.metrics(aggregation="Average,Count")
    assert (values(reply)[:3], values(reply, "count")[:3]) == ([50, 50, None], [8, 4, None])


@pytest.mark.parametrize(
    ("newest", "average", "count"), [("empty", None, None), ("zero", 0, 8), ("partial", 25, 4)]
)
def test_the_newest_two_minutes_are_wrong_until_revised(newest, average, count):
    client = Client(2, {"newest_points": newest}, demand=1.0)
    reply = client.metrics(minutes=3, aggregation="average,count")
    assert (values(reply), values(reply, "count")) == ([50, average, average], [8, count, count])
    client.azure.advance(2 * MINUTE)
    assert values(client.metrics())[:3] == [50, 50, 50]


def test_an_outage_empties_points_and_then_a_batchs_whole_series():
    client = Client(2, demand=1.0)
    client.web.metrics_until = START - 4 * MINUTE
    assert values(client.metrics()) == [50, 50, None, None, None]
    client.azure.advance(60 * MINUTE)
    assert client.batch().body["values"][0]["value"][0]["timeseries"] == []


def test_splitting_by_vm_gives_ten_series_unless_top_is_raised():
    client, by_vm = Client(12), {"$filter": "VMName eq '*'"}
    assert len(series(client.metrics(**by_vm))) == 10
    assert len(series(client.metrics(**by_vm, top=50))) == 12


@pytest.fixture
def bus():
    client = Client()
    for value, entity, tier in [(1, "a", "x"), (2, "it's", "x"), (4, "it's", "y"), (8, "c", "x")]:
        client.azure.set_metric(BUS, "Messages", value, {"EntityName": entity, "Tier": tier})
    return client


@pytest.mark.parametrize(
    ("text", "totals"),
    [
        ("", [15]),
        ("EntityName eq 'it''s'", [6]),
        ("entityname eq 'A' or EntityName eq 'it''s' and Tier eq '*'", [1, 2, 4]),
        ("EntityName ne 'a' and EntityName ne 'c'", [6]),
        ("EntityName eq 'nobody'", []),
    ],
)
def test_a_filter_splits_by_its_dimensions_and_merges_the_rest(bus, text, totals):
    reply = bus.metrics("Messages", BUS, aggregation="total", **{"$filter": text})
    assert [each["data"][0]["total"] for each in series(reply)] == totals


@pytest.mark.parametrize(
    "query",
    [
        {"metricnames": "Letters"},
        {"metricnamespace": "custom"},
        {"$filter": "Colour eq 'red'"},
        {"$filter": "EntityName eq 'it's'"},
        {"$filter": "EntityName eq 'a' or Tier eq 'x'"},
        {"interval": "PT2M"},
        {"aggregation": "median"},
        {"timespan": "yesterday/today"},
        {"top": "0"},
    ],
)
def test_a_bad_query_gets_a_400_with_no_error_wrapper(bus, query):
    reply = bus.metrics("Messages", BUS, **query)
    assert (reply.status, reply.body["code"]) == (400, "BadRequest")


def test_an_interval_aggregates_the_minutes_that_have_a_value():
    client = Client()
    client.azure.set_metric(BUS, "Messages", lambda at: None if at.minute == 50 else at.minute)
    expected = {"average": 52.5, "minimum": 51, "maximum": 54, "total": 210, "count": 4}
    reply = client.metrics("Messages", BUS, 10, interval="PT5M", aggregation=",".join(expected))
    assert series(reply)[0]["data"][0] == {"timeStamp": "2026-03-03T11:50:00Z", **expected}


@pytest.mark.parametrize(
    ("others", "cause"),
    [
        ([f"{WEB}{number}" for number in range(50)], "at most 50"),
        ([WEB.replace("/sub/", "/sub2/")], "subscription"),
        ([f"{WEB}-far"], "one region"),
        ([BUS], "one type"),
        (["web"], "not a resource id"),
    ],
)
def test_a_batch_takes_fifty_resources_of_one_subscription_region_and_type(others, cause):
    client = Client()
    client.azure.add_scale_set(f"{WEB}-far", 1, location="westus")
    reply = client.batch([WEB, *others])
    assert refusal(reply) == (400, "BadRequest")
    assert cause in reply.body["error"]["message"]


def test_a_custom_metric_is_only_on_the_arm_route():
    client = Client()
    client.azure.set_metric(WEB, "Sessions", 7, namespace="shop")
    assert client.batch(metricnames="Sessions", metricnamespace="shop").status == 400
    assert values(client.metrics("Sessions", metricnamespace="shop"))[0] == 7


def test_the_arm_route_works_where_batches_are_not_allowed():
    client = Client()
    client.azure.batch_allowed = False
    assert (client.batch().status, client.metrics().status) == (401, 200)

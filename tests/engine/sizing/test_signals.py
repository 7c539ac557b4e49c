import pytest

from fleetwarden.sim import Fault, Quirks
from tests.rig import CPU, MINUTE, NO_COUNT, START, alerts, codes, load, resource, says

AT_ONCE = {"scale_in": {"after": "0s"}}
NAMESPACE = resource("Microsoft.ServiceBus/namespaces/shop")
WORKSPACE = "11111111-2222-3333-4444-555555555555"
QUERY = {"workspace": WORKSPACE, "query": "Jobs | where Name == 'a&b' | count", "target": 10}


async def wanted(rig, *signals, size=4):
    rig.add(size, policy={"signals": list(signals), "mode": "observe"})
    return (await rig.once()).wanted


@pytest.mark.parametrize(
    "queue",
    [
        f"{NAMESPACE}/queues/orders",
        f"{NAMESPACE}/topics/events/subscriptions/billing",
        resource("Microsoft.Storage/storageAccounts/shop/queueServices/default/queues/orders"),
    ],
)
async def test_queue_depth_is_read_live(rig, queue):
    rig.azure.set_queue(queue, lambda at: 701 if at >= START else 0)
    assert await wanted(rig, {"queue": queue, "target": 100}) == 8


@pytest.mark.parametrize(
    "quirks",
    [
        Quirks(metric_count=count, newest_points=newest)
        for count in NO_COUNT
        for newest in ("empty", "zero", "partial")
    ],
)
@pytest.mark.parametrize("batches", [True, False])
async def test_a_metric_with_no_count_still_sizes_the_pool(rig, batches):
    if not batches:
        rig.azure.inject(Fault(path="getBatch", status=403))
    web = rig.add(4, needs=6, policy=AT_ONCE)
    reports = await rig.run(15)
    assert (rig.capacities, rig.deletes) == ([6], [])
    web.demand = load(5)
    reports += await rig.run(10)
    assert len(web.vms) == 5
    assert not any(map(alerts, reports))


@pytest.mark.parametrize(
    ("quirks", "status"),
    [(Quirks(metric_count="refused"), 400), (Quirks(metric_count="error"), 200)],
)
async def test_a_batch_that_is_refused_with_the_count_is_sent_again_as_a_batch(rig, status):
    for name in "abc":
        rig.add(4, name)
    await rig.tick()
    assert [call.status for call in rig.calls("metrics")] == [status, 200]


async def test_a_failure_that_is_no_refusal_does_not_give_up_the_count(rig):
    rig.add(4)
    rig.azure.inject(Fault(path="metrics", status=500))
    await rig.tick()
    assert {call.query["aggregation"] for call in rig.calls("metrics")} == {"average,count"}


async def test_the_largest_answer_wins(rig):
    rig.azure.set_queue(f"{NAMESPACE}/queues/orders", 300)
    rig.azure.set_query_result(WORKSPACE, [("Count", "long")], [[90]])
    assert (
        await wanted(rig, CPU, {"queue": f"{NAMESPACE}/queues/orders", "target": 100}, QUERY) == 9
    )
    assert rig.calls("/query")[0].body["query"] == QUERY["query"]


async def test_another_resources_metric_is_a_total_over_the_chosen_dimensions(rig):
    for entity, depth in ("o'brien", 300), ("b", 400), ("other", 9000):
        rig.azure.set_metric(NAMESPACE, "ActiveMessages", depth, {"EntityName": entity})
    signal = {"metric": "ActiveMessages", "resource": NAMESPACE, "target": 100}
    assert await wanted(rig, signal | {"dimensions": {"EntityName": ["o'brien", "b"]}}) == 7


async def test_more_than_ten_series_are_all_counted(rig):
    for entity in range(25):
        rig.azure.set_metric(NAMESPACE, "ActiveMessages", 100, {"EntityName": f"q{entity}"})
    signal = {"metric": "ActiveMessages", "resource": NAMESPACE, "target": 100}
    assert await wanted(rig, signal | {"dimensions": {"EntityName": "*"}}) == 25


async def test_another_resources_metric_can_be_per_instance(rig):
    rig.azure.set_metric(NAMESPACE, "Busy", 90)
    signal = {"metric": "Busy", "resource": NAMESPACE, "target": 60, "total": False, "grain": "5m"}
    assert await wanted(rig, signal) == 6


async def test_a_metric_that_falls_under_load_grows_the_pool_when_low(rig):
    signal = {"metric": "Available Memory Percentage", "target": 40, "remaining_of": 100}
    web = rig.add(4, policy={"signals": [signal]})
    rig.azure.set_metric(web.id, signal["metric"], 10)
    assert (await rig.once()).wanted == 6


async def test_a_guest_metric_is_not_asked_of_the_batch_api(rig):
    signal = {"metric": "cpu", "namespace": "azure.vm.linux.guestmetrics", "target": 50}
    web = rig.add(4, policy={"signals": [signal]})
    rig.azure.set_metric(web.id, "cpu", 75, namespace=signal["namespace"])
    assert (await rig.once()).wanted == 6
    assert not rig.calls("getBatch")


async def test_pools_share_batches_of_fifty_for_each_subscription_and_region(rig):
    for number in range(60):
        rig.add(2, f"pool{number:02}")
    rig.add(2, "west", location="westus")
    rig.add(2, "other", subscription="sub-2")
    reports = await rig.tick()
    assert sorted(len(call.body["resourceids"]) for call in rig.calls("getBatch")) == [1, 1, 10, 50]
    assert not rig.calls("Insights/metrics")
    assert len(rig.calls("autoscalesettings")) == 2
    assert all("signal" in codes(report) for report in reports.values())


async def test_a_refused_batch_falls_back_and_is_not_asked_for_again_each_minute(rig):
    rig.azure.batch_allowed = False
    rig.add(4, needs=6)
    await rig.run(3)
    assert rig.capacities == [6]
    averages = [call for call in rig.calls("Insights/metrics") if "$filter" not in call.query]
    assert (len(rig.calls("getBatch")), len(averages)) == (1, 3)


@pytest.mark.parametrize("quirks", [Quirks(newest_points=p) for p in ("empty", "zero", "partial")])
async def test_unsettled_newest_points_are_not_low_load(rig):
    rig.add(10, policy=AT_ONCE)
    reports = await rig.run(8)
    assert {report.wanted for report in reports} == {10}
    assert not rig.azure.writes


def stop_metrics(rig, web):
    web.metrics_until = START - 8 * MINUTE


def lose_metrics(rig, web):
    web.metrics_until = START - 60 * MINUTE


def break_metrics(rig, web):
    rig.azure.inject(Fault(path="metrics", status=500))


def garble_metrics(rig, web):
    rig.azure.inject(Fault(path="metrics", status=200, body={"value": 7, "values": 7}))


@pytest.mark.parametrize(
    ("trouble", "word"),
    [
        (stop_metrics, "stale"),
        (lose_metrics, "missing"),
        (break_metrics, "cannot be read"),
        (garble_metrics, "could not be understood"),
    ],
)
async def test_doubt_blocks_scale_in_and_says_so_while_a_good_signal_still_grows(
    rig, trouble, word
):
    queue = f"{NAMESPACE}/queues/orders"
    rig.azure.set_queue(queue, 0)
    web = rig.add(10, needs=2, policy=AT_ONCE | {"signals": [CPU, {"queue": queue, "target": 1}]})
    trouble(rig, web)
    assert all(says(report, word) for report in await rig.run(3))
    await rig.ask("scale", instances=3)
    assert not rig.azure.writes
    await rig.ask("release")
    rig.azure.set_queue(queue, 12)
    await rig.once()
    assert rig.capacities == [12]


async def test_most_instances_going_silent_is_a_partial_signal(rig):
    web = rig.add(10, policy=AT_ONCE)
    await rig.run(2)
    for vm in web.vms[2:]:
        vm.silent = True
    web.demand = load(3)
    last = (await rig.run(40))[-1]
    assert not rig.azure.writes
    assert says(last, "partial")


@pytest.mark.parametrize(
    ("rows", "partial", "size", "word"),
    [
        ([], False, 4, "no number"),
        ([[None]], False, 4, "no number"),
        ([[1], [2]], False, 4, "2 numbers"),
        ([[10]], True, 4, "partial"),
        ([[70]], True, 7, "partial"),
    ],
)
async def test_a_query_without_one_whole_number_never_shrinks(rig, rows, partial, size, word):
    rig.azure.set_query_result(WORKSPACE, [("Count", "long")], rows, partial)
    rig.add(4, policy=AT_ONCE | {"signals": [QUERY]})
    report = await rig.once()
    assert (report.wanted, rig.deletes) == (size, [])
    assert says(report, word)


async def test_a_mistyped_metric_alerts_at_once_and_a_long_gap_in_time(rig):
    rig.add(4, "typo", policy={"signals": [{"metric": "Percent CPU", "target": 60}]})
    rig.add(4).metrics_until = START - 60 * MINUTE
    assert {name: alerts(each) for name, each in (await rig.tick()).items()} == {
        "typo": {"signal_doubt"},
        "web": set(),
    }
    assert alerts((await rig.run(15))[-1]) == {"signal_doubt"}


async def test_a_first_pass_does_not_spread_old_load_over_instances_that_just_arrived(rig):
    web = rig.add(4, needs=6)
    web.resize(6)
    rig.azure.advance(5 * MINUTE)
    await rig.run(8)
    assert not rig.azure.writes


async def test_a_change_between_missed_passes_is_not_taken_for_more_load(rig):
    web = rig.add(10, needs=5.9)
    await rig.once()
    web.delete(web.serving[:4])
    rig.azure.advance(6 * MINUTE)
    await rig.once()
    assert rig.capacities == []


async def test_a_saturated_signal_from_a_few_instances_removes_none_of_the_rest(rig):
    web = rig.add(8, needs=8, policy={"scale_in": {"after": "0s"}, "repair": False})
    await rig.once()
    event = {"EventId": "A1", "EventType": "Reboot", "EventStatus": "Started"}
    away = web.vms[2:]
    notice = event | {"Resources": [vm.name for vm in away]}
    await rig.deliver({"resource": web.id, "event": notice})
    for vm in away:
        vm.outages += 1
    await rig.run(9)
    for vm in away:
        vm.outages -= 1
    for _ in range(6):
        await rig.once()
        assert len(web.serving) >= 8

"""Prometheus signals, against a real Prometheus."""

from datetime import timedelta

import pytest

from fleetwarden.cloud.errors import CloudError
from fleetwarden.cloud.signals.history import read_history
from fleetwarden.engine import warm_start
from fleetwarden.engine.queries.replay import replay
from fleetwarden.model.pool_resource import parse_pool
from fleetwarden.model.signal import PrometheusSignal
from tests.engine.test_doctor import check
from tests.parts.prometheus import DAY, WARNS, sessions
from tests.rig import CPU, MINUTE, START, alerts, codes, says, scale_set_id
from tests.service_rig import Shop

RATE = "sum(rate(http_requests_total[2m]))"
EAGER = {"scale_in": {"after": "1m"}, "disruption": "100%"}
BUDGET = {"shortfall": "0.1%"}


@pytest.fixture(autouse=True)
def _short_history(monkeypatch):
    monkeypatch.setattr(warm_start, "HISTORY_SPAN", timedelta(days=4))


@pytest.fixture
def signal(prometheus):
    return lambda query, **keys: {"prometheus": prometheus, "query": query, "target": 50} | keys


@pytest.mark.parametrize("size", [4, 12])
async def test_a_total_sizes_the_pool_both_ways(rig, signal, size):
    web = rig.add(size, policy={"signals": [signal(RATE, total=True)], **EAGER})
    first, *_ = await rig.run(5)
    assert says(first, "Prometheus query is 400, which needs 8 at the target of 50 each")
    assert len(web.vms) == 8


@pytest.mark.parametrize("query", [f"scalar({RATE})", r'odd{path="a&b=c+d %20#é\""}'])
async def test_a_scalar_and_any_text_in_a_query_work(rig, signal, query):
    rig.add(4, policy={"signals": [signal(query)]})
    await rig.once()
    assert rig.capacities == [8]


async def test_an_average_is_multiplied_by_the_instances(rig, signal):
    rig.add(4, policy={"signals": [signal("vector(75)", total=False)]})
    await rig.once()
    assert rig.capacities == [6]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("sum(no_such_metric)", "is missing: it gives no series"),
        ("sum(stopped)", "is missing: it gives no series"),
        ("vector(0) / 0", "is not a number: it reads NaN"),
        ("scalar(http_requests_total)", "is not a number: it reads NaN"),
        ("vector(1) / 0", "is not a number: it reads Infinity"),
        ("vector(-1)", "is impossible: it reads -1"),
        ("rate(http_requests_total[2m])", "gives 2 series, where one is expected"),
        ("sessions[5m]", "gives a range or text"),
        ('"5"', "gives a range or text"),
        (f"half{WARNS}", "is partial: the server warns: remote_read"),
        ("sum(sessions", "unclosed left parenthesis"),
    ],
)
async def test_doubt_has_its_cause_in_a_pass_and_in_doctor(rig, signal, query, cause):
    rig.add(12, policy={"signals": [signal(query)], **EAGER})
    first = await rig.once()
    assert "signal_doubt" in codes(first)
    assert says(first, cause)
    assert cause in (await check(rig))["web"]["no_data"].text


async def test_a_partial_answer_grows_a_pool_and_never_shrinks_one(rig, signal):
    policy = {"signals": [signal(f"half{WARNS}")], **EAGER}
    small, large = rig.add(4, policy=policy), rig.add(12, "large", policy=policy)
    await rig.run(5)
    assert (len(small.vms), len(large.vms)) == (8, 12)


async def test_a_refused_query_alerts_at_once_and_another_signal_still_grows(rig, signal):
    rig.add(4, needs=7, policy={"signals": [signal("sum("), CPU]})
    assert "signal_doubt" in alerts(await rig.once())
    assert rig.capacities == [7]


async def test_a_schedule_retargets_it_by_name_and_the_decision_replays(rig, signal):
    schedule = {"days": "Tue", "start": "11:00", "end": "13:00", "targets": {"requests": 40}}
    rig.add(4, policy={"signals": [signal(RATE, name="requests")], "schedules": [schedule]})
    await rig.once()
    assert rig.capacities == [10]
    policy = (await rig.engine.source.current()).pools["web"]
    result = await replay(rig.engine.context.store.journal, "web", policy.resource, None, policy)
    (decision,) = result.decisions
    assert (decision.replayed, decision.unrecorded) == (decision.journaled, ())


async def test_the_forecast_starts_from_its_history_and_is_ready_for_the_rush(rig, signal):
    web = rig.add(6, policy={"signals": [signal("sessions")], **BUDGET})
    assert says(await rig.once(), "expect 5.5 at 12:05 UTC")
    await rig.run(5)
    assert len(web.vms) < 12
    await rig.run(23)
    assert sessions(rig.azure.now) == 275
    assert len(web.vms) >= 18


@pytest.mark.parametrize(
    ("query", "keys"), [("sessions", {}), ("vector(55)", {"total": False})], ids=["total", "each"]
)
async def test_a_services_forecast_starts_from_it_too(rig, signal, query, keys):
    policy = {"signals": [signal(query, **keys)], **BUDGET}
    shop = Shop(rig, {"a": (1, {}), "b": (2, {})}, policy=policy, keys={"b": {"weight": 2}})
    shop["a"].cpu.past_size, shop["b"].cpu.past_size = lambda at: 1, lambda at: 2
    (first,) = await shop.run()
    assert says(first, "expect 5.5 at 12:05 UTC")


async def test_a_gap_in_its_history_is_not_filled_in_beside_a_metric(rig, signal):
    lately = f"vector(time()) > {(START - 300 * MINUTE).timestamp()}"
    web = rig.add(6, policy={"signals": [CPU, signal(f"sessions and on() {lately}")], **BUDGET})
    web.cpu.past_size = lambda at: 6
    assert says(await rig.once(), "the forecast has 5h of history")


async def history(rig, signal, span):
    azure, pool = (await rig.worker()).context.azure, parse_pool(scale_set_id())
    return await read_history(azure, PrometheusSignal(**signal), pool, START, span)


async def test_four_weeks_are_read_with_no_minute_lost_or_moved(rig, signal):
    past = await history(rig, signal("sessions"), 28 * DAY)
    assert past.values == [sessions(past.start + each * MINUTE) for each in range(28 * 1440)]


async def test_minutes_that_are_not_a_number_are_gaps(rig, signal):
    past = await history(rig, signal("sessions / (sessions - 275)"), DAY)
    assert past.values.count(None) == 1440 - 120


async def test_the_history_of_an_average_takes_the_pools_size_at_the_time(rig, signal):
    web = rig.add(4)
    web.cpu.past_size = lambda at: 4 if START - at < 60 * MINUTE else 10
    past = await history(rig, signal("vector(25)", total=False), DAY)
    assert (past.loads[0], past.loads[-1]) == (5, 2)


@pytest.mark.parametrize(
    ("query", "cause"),
    [("http_requests_total", "gives 2 series"), (f"half{WARNS}", "is partial")],
)
async def test_a_history_in_doubt_is_not_used(rig, signal, query, cause):
    with pytest.raises(CloudError, match=f"in the history of Prometheus query, .* {cause}"):
        await history(rig, signal(query), DAY)

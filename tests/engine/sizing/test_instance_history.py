"""History where Azure Monitor has a series for each node or VM."""

import asyncio
from datetime import timedelta

import pytest

from fleetwarden.cli.backtest.sources import read_live
from fleetwarden.cli.live import AzureReader
from fleetwarden.cloud.signals import history
from fleetwarden.engine import warm_start
from fleetwarden.model.settings import Settings
from fleetwarden.sim import Fault
from tests.aks_rig import NODE_CPU, PODS, add_agent_pool
from tests.contract.node_type import NodeType
from tests.engine.pools import test_plain_vms
from tests.rig import CPU, MINUTE, START, codes, load, says

BUDGET = {"shortfall": "0.1%"}


@pytest.fixture(autouse=True)
def _short_history(monkeypatch):
    monkeypatch.setattr(warm_start, "HISTORY_SPAN", timedelta(hours=25))
    monkeypatch.setattr(history, "LONGEST", timedelta(hours=25))
    monkeypatch.setattr("fleetwarden.cli.common.start_logging", lambda level: None)


def add_nodes(rig):
    add_agent_pool(rig, 2, "other", needs=1, policy={"signals": []})
    return add_agent_pool(rig, 3, needs=2.5, policy=BUDGET)


def add_vms(rig):
    return test_plain_vms.add(rig, 4, 3, 2.5, BUDGET)


async def trace_of(rig):
    await rig.restart()
    policy = (await rig.engine.source.current()).pools["web"]
    reader = AzureReader(Settings(state=str(rig.state), endpoint=rig.endpoint), START)
    return await asyncio.to_thread(read_live, reader, policy.resource, policy)


@pytest.mark.parametrize("add", [add_nodes, add_vms])
async def test_a_forecast_starts_from_the_sum_of_the_instances(rig, add):
    add(rig)
    assert says(await rig.once(), "expect 2.5 at ")


async def test_pods_have_no_history(rig):
    add_agent_pool(rig, 3, policy=BUDGET | {"signals": [NODE_CPU, PODS]})
    assert says(await rig.once(), "Azure Monitor has no history that fits")


async def test_one_unreadable_vm_is_not_taken_for_less_load(rig):
    add_vms(rig)
    rig.azure.batch_allowed = False
    rig.azure.inject(Fault("GET", "vm1/providers/Microsoft.Insights", status=403))
    report = await rig.once()
    resource = (await rig.engine.source.current()).pools["web"].resource
    forecast = (await rig.engine.context.store.pool(resource).read()).forecast
    assert forecast.history_problem
    assert (forecast.learned.minutes, "forecast" in codes(report)) == (0, False)


async def test_a_backtest_misses_no_node_of_a_pool_that_was_larger(rig, monkeypatch):
    monkeypatch.setattr(history, "LONGEST", 120 * MINUTE)
    monkeypatch.setattr(history, "POINTS_A_CALL", 1000)
    cpu = add_nodes(rig).scale_set.cpu
    cpu.past_size = lambda at: 20 if START - at > 63 * MINUTE else 3
    trace = await trace_of(rig)
    assert (trace.is_cpu, trace.sizes) == (True, [20] * 60 + [3] * 60)
    assert trace.amounts == pytest.approx([100 * load(2.5)] * 120)


@pytest.mark.parametrize("batches", [True, False])
async def test_many_vms_get_a_shorter_history_in_small_replies(rig, monkeypatch, batches):
    monkeypatch.setattr(history, "LONGEST", 120 * MINUTE)
    monkeypatch.setattr(history, "POINTS_A_CALL", 600)
    test_plain_vms.add(rig, 50, 40, 30)
    rig.azure.batch_allowed = batches
    trace = await trace_of(rig)
    assert trace.amounts == pytest.approx([100 * load(30)] * 60)
    assert (trace.sizes, "The history covers 1h" in trace.notes[0]) == ([40] * 60, True)
    calls = len(rig.calls("getBatch")), len(rig.calls("Insights/metrics"))
    assert calls == ((5, 0) if batches else (1, 50))


async def test_a_backtest_finds_a_node_types_scale_set(rig, monkeypatch):
    monkeypatch.setattr(history, "LONGEST", 10 * MINUTE)
    nodes = NodeType(rig, 5, 4)
    rig.configure(resource=nodes.resource, instances={"min": 3, "max": 8}, signals=[CPU])
    assert (await trace_of(rig)).sizes == [5] * 10

"""What `decide` is given when it wants each instance's metrics, and the pool's model."""

from dataclasses import replace

import pytest

from fleetwarden.engine import observe
from fleetwarden.engine.queries.replay import replay
from fleetwarden.sim import Fault, Quirks
from tests.contract.agent_pool import AgentPool
from tests.contract.elastic_pool import ElasticPool
from tests.contract.node_type import NodeType
from tests.contract.scale_set import ScaleSet
from tests.contract.vms import PlainVms
from tests.rig import CPU, MINUTE, resource

RULE = {"metric": "Percentage CPU", "above": 90, "add": 1, "window": "20m"}
MEMORY = {"metric": "Available Memory Percentage", "target": 20, "remaining_of": 100}


@pytest.fixture
def look(rig, monkeypatch):
    """Runs a pass. Returns its snapshot, and how many calls it made for metrics."""
    given, decide = [], observe.decide

    def spy(policy, snapshot, *rest):
        given.append(snapshot)
        return decide(policy, snapshot, *rest)

    async def once(wanted=True):
        monkeypatch.setattr(observe, "wants_each_instance", lambda *_: wanted)
        before = len(rig.calls("metrics"))
        await rig.once()
        return given[-1], len(rig.calls("metrics")) - before

    monkeypatch.setattr(observe, "decide", spy)
    return once


def pool_of(rig, adapter, **policy):
    kind = adapter(rig, 5, 5)
    usual = {"instances": {"min": 3, "max": 8}, "signals": list(kind.signals)}
    rig.configure(resource=kind.resource, **usual | policy)
    rig.azure.advance(30 * MINUTE)
    return kind


def newest(reading):
    return {key: round(points[-1].value) for key, points in reading.by_instance.items()}


@pytest.mark.parametrize("flexible", [False, True])
async def test_one_call_serves_the_cpu_its_signal_and_its_rule(rig, look, flexible):
    web = rig.add(12, needs=11, flexible=flexible, policy={"mode": "observe", "rules": [RULE]})
    web.idle_vms_report = True
    web.break_vm(web.vms[0].instance_id)
    rig.azure.advance(5 * MINUTE)
    plain, usual_calls = await look(wanted=False)
    snapshot, calls = await look()
    [signal], [rule] = snapshot.readings, snapshot.rule_readings.values()
    each = {vm.vm_id: 60 if vm.is_serving else 1 for vm in web.vms}
    assert (plain.cpu, plain.readings[0].by_instance, calls) == (None, None, usual_calls + 1)
    assert newest(snapshot.cpu) == newest(signal) == newest(rule) == each
    lengths = [len(r.by_instance[web.vms[0].vm_id]) for r in (snapshot.cpu, signal, rule)]
    assert lengths == [6, 6, 23]


@pytest.mark.parametrize(
    ("adapter", "extra"), [(AgentPool, 0), (PlainVms, 0), (NodeType, 1), (ElasticPool, 1)]
)
async def test_every_kind_gives_each_instances_cpu(rig, look, adapter, extra):
    pool_of(rig, adapter)
    _, usual_calls = await look(wanted=False)
    snapshot, calls = await look()
    assert set(snapshot.cpu.by_instance) == {i.uid for i in snapshot.instances if not i.is_off}
    assert calls == usual_calls + extra
    expected = None if adapter is ElasticPool else snapshot.cpu.by_instance
    assert snapshot.readings[0].by_instance == expected


@pytest.mark.parametrize("adapter", [ScaleSet, AgentPool, PlainVms, NodeType])
async def test_the_cpu_is_read_whatever_the_signals_are(rig, look, adapter):
    pool_of(rig, adapter, signals=[])
    snapshot, calls = await look()
    assert (list(newest(snapshot.cpu).values()), calls) == ([60] * 5, 1)


async def test_only_averages_over_the_pools_own_instances_are_split(rig, look):
    gateway = resource("Microsoft.Network/applicationGateways/front")
    others = [
        CPU | {"aggregation": "Maximum"},
        {"metric": "Requests", "target": 9, "resource": gateway, "total": False},
        {"metric": "Threads", "target": 9, "namespace": "guest"},
    ]
    web = rig.add(2, policy={"signals": [MEMORY, *others]})
    rig.azure.set_metric(gateway, "Requests", 5)
    for vm, free in zip(web.vms, (30, 90), strict=True):
        rig.azure.set_metric(web.id, MEMORY["metric"], free, {"VMName": vm.name.upper()})
        rig.azure.set_metric(web.id, "Threads", 5, {"VMName": vm.name}, "guest")
    snapshot, _ = await look()
    assert newest(snapshot.readings[0]) == {web.vms[0].vm_id: 30, web.vms[1].vm_id: 90}
    assert [each.by_instance for each in snapshot.readings[1:]] == [None] * 3


@pytest.mark.parametrize("quirks", [Quirks(reuses_instance_ids=True)])
async def test_a_new_vm_is_not_given_the_points_of_one_that_had_its_name(rig, look):
    web = rig.add(3, boot=MINUTE, policy={"mode": "observe"})
    web.remove(web.vms[1:])
    rig.azure.advance(MINUTE)
    web.resize(2)
    rig.azure.advance(4 * MINUTE)
    each = (await look())[0].cpu.by_instance
    kept, new = web.vms
    assert (new.name, set(each)) == ("web_1", {kept.vm_id, new.vm_id, "web_1", "web_2"})
    assert each["web_1"][-1].start < new.created <= each[new.vm_id][0].start


def reply(*labels):
    data = [{"timeStamp": "2026-03-03T11:56:00Z", "average": 5}]
    series = [{"metadatavalues": each, "data": data} for each in labels]
    return {"status": 200, "body": {"value": [{"timeseries": series}]}}


def named(name):
    return [{"name": {"value": "vmname"}, "value": name}]


USELESS = {
    "refused": {"status": 400},
    "denied": {"status": 403},
    "garbled": reply([{"name": 1}]),
    "empty": reply(),
    "not split": reply([]),
    "other names": reply(named("unheard-of")),
    "cut short": reply(*(named(f"web_{number}") for number in range(2000))),
}


@pytest.mark.parametrize("answer", USELESS.values(), ids=USELESS)
async def test_a_useless_reply_leaves_none_and_the_pool_still_grows(rig, look, answer):
    rig.add(4, needs=6)
    rig.azure.faults.append(Fault(method="GET", path="Insights/metrics", **answer))
    snapshot, _ = await look()
    assert (snapshot.cpu, snapshot.readings[0].by_instance, rig.capacities) == (None, None, [6])


async def test_a_vm_that_cannot_be_read_is_not_taken_for_silent(rig, look):
    pool_of(rig, PlainVms)
    rig.azure.batch_allowed = False
    rig.azure.faults.append(Fault(path="vm-1/providers/Microsoft.Insights", status=403))
    assert (await look())[0].cpu is None


async def test_such_a_decision_can_be_replayed(rig, look):
    rig.add(4, needs=6)
    await look()
    policy = (await rig.engine.source.current()).pools["web"]
    found = await replay(rig.engine.context.store.journal, "web", policy.resource, None, None)
    assert [each.same for each in found.decisions] == [True]


@pytest.mark.parametrize("flexible", [False, True])
async def test_a_sets_model_changes_with_its_image_and_not_its_size_or_tags(rig, look, flexible):
    web = rig.add(4, flexible=flexible)
    first, _ = await look()
    web.resize(6)
    web.options.tags = {"team": "shop"}
    second, _ = await look()
    web.update_model()
    assert first.model == second.model != (await look())[0].model


async def test_a_node_types_model_is_its_scale_sets(rig, look):
    kind = pool_of(rig, NodeType)
    first, _ = await look()
    kind.pool.update_model()
    assert first.model != (await look())[0].model


async def test_an_agent_pools_model_changes_with_its_image_and_not_its_count(rig, look):
    pool = pool_of(rig, AgentPool).pool
    first, _ = await look()
    pool.resize(6)
    second, _ = await look()
    pool.release = replace(pool.release, image="AKSUbuntu-2204gen2containerd-202508.06.0")
    assert first.model == second.model != (await look())[0].model

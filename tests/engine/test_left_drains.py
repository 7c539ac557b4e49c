"""fleet.yaml is edited while a drain is under way."""

import pytest

from fleetwarden.engine.queries.replay import replay
from fleetwarden.engine.queries.status import read_status
from fleetwarden.model.envelope import Envelope
from fleetwarden.model.resource import ResourceId
from fleetwarden.sim import Fault
from fleetwarden.store.folder import Folder
from tests.aks_rig import SOON, add_agent_pool, cordoned, deleted
from tests.engine.conftest import Hook
from tests.engine.pools import test_devops as devops
from tests.engine.pools import test_plain_vms as plain_vms
from tests.rig import MINUTE, alerts, codes, load, says, scale_set_id


@pytest.fixture
async def new_hook():
    server = Hook()
    await server.runner.setup()
    server.url = f"http://127.0.0.1:{await server.listen()}/drain"
    yield server
    await server.runner.cleanup()


async def draining(rig, hook, url=None):
    """web_4 has been asked to drain, and is not done."""
    policy = {"scale_in": {"after": "0s"}, "drain": {"url": url or hook.url}}
    web = rig.add(5, needs=4, policy=policy)
    rig.add(2, "other")
    hook.status = 202
    await rig.once()
    assert hook.told("drain") == ["4"]
    return web


def remove(rig, name="web"):
    policy = rig.pools.pop(name)
    rig.configure("other")
    return policy


def repoint(rig):
    rig.configure(resource=rig.azure.add_scale_set(scale_set_id("next"), 4, demand=load(4)).id)


def stored(rig):
    return "".join(path.read_text() for path in rig.state.rglob("*.json*"))


@pytest.mark.parametrize("edit", [remove, repoint])
@pytest.mark.parametrize("keeps_last_good", [False, True], ids=["run --once", "the app"])
async def test_a_former_pools_drain_is_called_off_and_nothing_else(
    rig, hook, edit, keeps_last_good
):
    await rig.restart(keeps_last_good=keeps_last_good)
    web = await draining(rig, hook)
    edit(rig)
    web.demand = load(20)
    await rig.restart(keeps_last_good=keeps_last_good)
    reports = await rig.tick()
    assert [each for each in reports.values() if says(each, "called off the drain of web_4")]
    assert (await rig.tick()).keys() == rig.pools.keys()
    assert (hook.told("cancel"), hook.calls[-1]["pool"], rig.azure.writes) == (["4"], "web", [])
    assert not list(rig.state.glob("drains/*.json"))


async def test_a_renamed_pool_goes_on_draining(rig, hook):
    await draining(rig, hook)
    rig.configure("shop", **remove(rig))
    assert (await rig.tick()).keys() == {"shop", "other"}
    hook.status = 200
    await rig.tick()
    assert (hook.told("cancel"), rig.deletes) == ([], [["4"]])


async def test_an_instance_that_is_being_deleted_is_not_told_to_serve(rig, hook):
    await draining(rig, hook)
    hook.status = 200
    await rig.once()
    remove(rig)
    for _ in range(8):
        assert not any(each.alerts for each in (await rig.tick()).values())
    assert (hook.told("cancel"), rig.deletes) == ([], [["4"]])


async def test_a_hook_is_told_even_if_the_pool_can_no_longer_be_read(rig, hook):
    web = await draining(rig, hook)
    remove(rig)
    rig.azure.inject(Fault(path=web.id, status=403, code="AuthorizationFailed"))
    await rig.tick()
    assert hook.told("cancel") == ["4"]


async def test_an_unanswered_cancel_alerts_for_30_minutes(rig, hook):
    await draining(rig, hook)
    remove(rig)
    hook.statuses["cancel"] = 503
    report = await rig.once()
    assert (alerts(report), says(report, "web_4 may still be drained")) == ({"drain_left"}, True)
    assert [each.code for each in (await read_status(rig.engine, None, 0)).notes] == ["drain_left"]
    rig.azure.advance(29 * MINUTE)
    assert codes(await rig.once()) == {"drain_left", "cancel_unanswered"}
    assert ((await rig.tick()).keys(), hook.told("cancel")) == ({"other"}, ["4", "4"])


@pytest.mark.parametrize("key", ["?code=S3CRET", "/S3CRET"])
@pytest.mark.parametrize("keeps_last_good", [False, True], ids=["run --once", "the app"])
async def test_a_key_is_stored_only_beside_fleet_yaml(rig, hook, caplog, key, keeps_last_good):
    caplog.set_level("INFO", "fleetwarden")
    await rig.restart(keeps_last_good=keeps_last_good)
    await draining(rig, hook, hook.url + key)
    assert ("S3CRET" in stored(rig)) == keeps_last_good
    remove(rig)
    await rig.restart(keeps_last_good=keeps_last_good)
    told = alerts(await rig.once()), hook.told("cancel")
    assert told == ((set(), ["4"]) if keeps_last_good else ({"drain_left"}, []))
    assert "S3CRET" not in stored(rig) + caplog.text


@pytest.mark.parametrize("request_first", [False, True])
async def test_a_hook_that_is_removed_is_told_to_cancel(rig, hook, request_first):
    await draining(rig, hook)
    del rig.pools["web"]["drain"]
    rig.configure(instances={"min": 5, "max": 9})
    if request_first:
        await rig.ask("release")
    report, *_ = await rig.run(3)
    assert (hook.told("cancel"), rig.azure.writes) == (["4"], [])
    assert "drain_called_off" in codes(report)
    resource = ResourceId.parse(scale_set_id())
    assert not (await replay(rig.engine.context.store.journal, "web", resource, None, None)).failed


async def test_the_old_hook_cancels_and_the_new_one_drains_afresh(rig, hook, new_hook):
    await draining(rig, hook)
    rig.configure(drain={"url": new_hook.url})
    new_hook.status = 202
    await rig.run(2)
    assert (hook.told("cancel"), new_hook.calls[-1]["action"]) == (["4"], "drain")
    new_hook.status = 200
    await rig.once()
    assert rig.deletes == [["4"]]


async def test_a_dead_old_hook_alerts_and_neither_stops_growth_nor_undoes_a_drain(
    rig, hook, new_hook
):
    await draining(rig, hook)
    rig.configure(drain={"url": new_hook.url})
    hook.statuses["cancel"], new_hook.status = 503, 202
    await rig.run(2)
    told = hook.told("cancel")
    await rig.run(2)
    assert (hook.told("cancel"), new_hook.calls[-1]["action"]) == (told, "drain")
    rig.configure(instances={"min": 7, "max": 9})
    assert "drain_left" in alerts((await rig.run(2))[-1])
    assert rig.capacities == [7]


async def test_neither_observe_mode_nor_a_plan_cancels(rig, hook):
    await draining(rig, hook)
    del rig.pools["web"]["drain"]
    rig.configure()
    await (await rig.worker(acts=False)).run_pass()
    rig.configure(mode="observe")
    assert (alerts(await rig.once()), hook.told("cancel")) == ({"drain_left"}, [])


async def test_a_former_agent_pools_node_is_uncordoned(rig):
    pool = add_agent_pool(rig, 3, needs=2, policy=SOON)
    rig.add(2, "other")
    await rig.run(2)
    assert cordoned(pool)
    remove(rig)
    await rig.restart()
    await rig.tick()
    assert (cordoned(pool), deleted(rig)) == ([], [])
    assert not any(node.taints or node.annotations for node in pool.nodes.values())


async def test_a_former_devops_pools_agent_is_enabled(rig):
    pool = devops.add(rig, 2, jobs=2)
    rig.add(2, "other")
    await rig.run(2)
    node = pool.nodes[0]
    await rig.ask("reimage", instance=node.name)
    assert devops.touched(rig, node) == [False]
    remove(rig)
    await rig.tick()
    assert devops.touched(rig, node) == [False, True]


@pytest.mark.parametrize("edit", [remove, repoint, lambda rig: rig.configure(drain=None)])
async def test_a_fleet_in_batches(rig, hook, monkeypatch, edit):
    await draining(rig, hook)
    edit(rig)
    engine, sent = rig.engine, []

    async def send(batches):
        sent.extend(batches)

    monkeypatch.setattr(engine.queues, "fans_out", lambda _: True)
    monkeypatch.setattr(engine.queues, "send_batches", send)
    await engine.tick()
    for batch in sent:
        await engine.handle_batch(Envelope(batch.model_dump_json().encode()))
    assert hook.told("cancel") == ["4"]


async def test_a_pool_that_has_finished_draining_costs_no_further_read(rig, hook, monkeypatch):
    await draining(rig, hook)
    hook.status = 200
    await rig.run(8)
    read, keys = Folder.read, []
    monkeypatch.setattr(Folder, "read", lambda self, key: keys.append(key) or read(self, key))
    await rig.once()
    assert [key.partition("/")[0] for key in keys if "/" in key] == ["pools", "pools"]


async def test_a_vm_that_is_taken_off_a_list_is_told_to_serve(rig, hook):
    plain_vms.add(rig, 3, 3, 2, {"drain": {"url": hook.url}})
    hook.status = 202
    await rig.once()
    (name,) = hook.told("drain")
    rig.configure(resource=[vm for vm in rig.pools["web"]["resource"] if not vm.endswith(name)])
    await rig.run(2)
    assert (hook.told("cancel"), rig.azure.writes) == ([name], [])


async def test_a_deallocated_vms_drain_is_not_watched_for_good(rig, hook):
    plain_vms.add(rig, 3, 3, 2, {"drain": {"url": hook.url}})
    await rig.run(4)
    rig.azure.advance(60 * MINUTE)
    await rig.once()
    assert (len(rig.azure.writes), list(rig.state.glob("drains/*.json"))) == (1, [])


@pytest.mark.parametrize("edit", [remove, repoint])
async def test_an_unanswered_cancel_notifies(rig, hook, receiver, edit):
    await rig.restart(notify_url=receiver.url)
    web = await draining(rig, hook)
    edit(rig)
    for hook.statuses["cancel"] in 503, 503, 200, 200, 200, 200:
        await rig.tick()
        await rig.engine.telemetry.flush()
        rig.azure.advance(5 * MINUTE)
    told = [(each["alert"], each["status"], each["resource"]) for each in receiver.taken]
    assert told == [("drain_left", "started", web.id), ("drain_left", "ended", web.id)]
    assert "web_4 may still be drained" in receiver.taken[0]["detail"]

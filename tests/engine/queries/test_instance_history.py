import shutil
from pathlib import Path

import pytest

from fleetwarden.engine.queries import instance_records
from fleetwarden.engine.queries.history import read_history
from fleetwarden.engine.queries.instance_history import NoSuchInstance, read_instance
from fleetwarden.model.units import DAY
from fleetwarden.sim import Fault, Quirks
from fleetwarden.store.format import pool_key
from tests.rig import MINUTE, START
from tests.service_rig import SPOT, Shop

FORMATS = Path(__file__).parents[2] / "store/formats"
AT_ONCE = {"signals": [], "disruption": "100%"}


async def life(rig, name, at=None, pool="web", uid=None):
    policy = (await rig.engine.source.current()).pools[pool]
    journal = rig.engine.context.store.journal
    return await read_instance(journal, pool, policy, name, at or rig.azure.now, uid)


def told(found, kind=None):
    return [each.text for each in found.events if kind in (None, each.kind)]


def notes(found):
    return [each.code for each in found.notes]


async def test_a_repair_is_told_with_what_led_to_it(rig):
    repair = {"grace": "0s", "unhealthy_for": "2m"}
    web = rig.add(6, health_extension=True, policy={"repair": repair, "signals": []})
    await rig.run(1)
    web.break_vm("1")
    await rig.ask("hold", instance="2", ttl="1m", reason="debugging")
    await rig.run(9)
    found = await life(rig, "WEB_1")
    assert told(found)[:4] == [
        "listed as running, healthy",
        "now running, unhealthy",
        "Azure reports it unhealthy; repair is due at 2026-03-03 12:03 UTC if it is still "
        "unhealthy",
        "we asked Azure to restart it",
    ]
    assert found.events[3].why == ("Azure reports it unhealthy",)
    assert (found.state, found.gone, notes(found)) == ("running, healthy", None, ["journal_begins"])
    assert found == await life(rig, "1") == await life(rig, f"{web.id}/virtualMachines/1")
    assert not told(await life(rig, "1", START + 2 * MINUTE), "action")

    _, asked, ended = told(await life(rig, "web_2"))
    assert ("debugging" in asked, ended) == (True, "the protection of instance 2 has ended")
    (change,) = (await read_history(rig.engine, "web", None, None)).changes.entries
    assert list(map(str, change.actions)) == ["add 1", "restart web_1"]
    assert [each.code for each in change.reasons] == ["grow", "repair"]
    listed = (await read_history(rig.engine, "web", None, START + 2 * MINUTE)).listed
    assert [each.name for each in listed.instances if each.phase == "sick"] == ["web_1"]


async def test_one_of_forty_removed_at_once(rig):
    rig.add(42, policy=AT_ONCE)
    rig.azure.inject(Fault("POST", "/delete", status=409, code="Conflict", times=1))
    await rig.ask("scale", instances=2)
    await rig.run(9)
    found = await life(rig, "web_17")
    first, refused, again = [each for each in found.events if each.kind != "state"]
    assert first.text == again.text == "we asked Azure to delete it, as one of 40"
    assert (refused.code, "web_17" in refused.text) == ("refused", False)
    assert first.why[0].startswith("the pool needs only 2 of 42")
    assert (found.events[-1].at, found.events[-1].why) == (found.gone, ())
    assert not told(await life(rig, "web_0"), "action")
    with pytest.raises(NoSuchInstance, match="has no instance 'web_170' from 2026-03-03 12:00"):
        await life(rig, "web_170")


@pytest.mark.parametrize("quirks", [Quirks(reuses_instance_ids=True)])
async def test_vms_of_one_name_are_kept_apart(rig):
    web = rig.add(3, policy={"signals": [], "instances": {"min": 3, "max": 9}})
    await rig.ask("protect", instance="2")
    await rig.run(1)
    web.delete([web.vm("2")])
    await rig.ask("pause", ttl="5m")
    await rig.run(8)
    old, new = await life(rig, "2", START + 4 * MINUTE), await life(rig, "2")
    assert (old.uid != new.uid, notes(new)) == (True, ["name_reused"])
    assert old.events[-1].why[0] == "the journal has no call of ours to delete it"
    assert told(new)[0] == "we asked Azure to add 1, shortly before it appeared"
    assert (len(told(old, "request")), told(new, "request"), new.gone) == (1, [], None)
    assert (await life(rig, "2", uid=old.uid)).gone == old.gone


async def test_a_services_vm_goes_by_its_name(rig):
    shop = Shop(rig, {"spot": (4, SPOT), "regular": (1, {})}, policy={"signals": []})
    await shop.run(1)
    await rig.deliver(shop["spot"].preempt("0").relayed())
    await shop.run(3)
    found = await life(rig, "Spot_0", pool="shop")
    assert (found.member, bool(found.gone)) == ("spot", True)
    assert told(found, "notice")[0].startswith("a scheduled event says that its preempt is sched")
    assert not told(await life(rig, "regular_0", pool="shop"), "notice")
    with pytest.raises(NoSuchInstance, match="give the name, such as spot_0"):
        await life(rig, "0", pool="shop")


async def test_observe_mode_does_nothing_to_it(rig):
    rig.add(4, policy=AT_ONCE | {"mode": "observe"})
    await rig.ask("scale", instances=3)
    await rig.run(2)
    assert told(await life(rig, "3"), "action") == ["but for observe mode, we would delete it"]
    assert not (await read_history(rig.engine, "web", None, None)).changes.entries


async def test_what_is_damaged_or_not_read_is_owned_up_to(rig, monkeypatch):
    rig.add(4, policy={"signals": []})
    for _ in range(3):
        await rig.run(1)
        rig.azure.advance(DAY)
    monkeypatch.setattr(instance_records, "INPUT_BYTES_READ", 1)
    monkeypatch.setattr(instance_records, "ENTRIES_READ", 2)
    with max(rig.state.glob("journal/web*/*.jsonl")).open("a") as file:
        file.write("{\n")
    found = await life(rig, "1")
    assert notes(found) == ["journal_begins", "lists_missing", "journal_damaged"]
    assert found.notes[0].text.startswith("the journal was read back only to 2026-03-04")


async def test_a_journal_of_the_first_format_tells_what_it_can(rig):
    rig.add(1)
    await rig.restart()
    resource = (await rig.engine.source.current()).pools["web"].resource
    folder = rig.state / "journal" / pool_key(resource)
    folder.mkdir(parents=True)
    shutil.copy(FORMATS / "1/journal.jsonl", folder / "2026-03-03.jsonl")
    found = await life(rig, "8", START + DAY)
    assert told(found) == ["we asked Azure to delete it, as one of 2"]
    assert found.events[0].why[0] == "it needs only 7 of 10; chosen by the Default rule"
    assert (found.state, found.gone) == (None, None)
    assert notes(found) == ["journal_begins", "lists_missing"]
    protected = await life(rig, "web_0", START + DAY)
    assert (notes(protected), protected.events[0].kind) == (["only_named"], "request")

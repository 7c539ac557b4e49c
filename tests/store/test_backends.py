"""One contract for the local folder and for Blob Storage, the latter on Azurite."""

import asyncio

import pytest

from fleetwarden.model.report import RequestReport
from fleetwarden.model.state import FleetState
from fleetwarden.model.units import DAY
from fleetwarden.store import journal
from fleetwarden.store.backend import Conflict, Damaged, StoreError
from fleetwarden.store.blob import Container
from fleetwarden.store.documents import Store, _keep_copy
from fleetwarden.store.folder import Folder
from tests.rig import START


@pytest.fixture(params=["folder", "blob"])
def place(request, tmp_path):
    return tmp_path if request.param == "folder" else request.getfixturevalue("container_url")


@pytest.fixture
async def backend(place):
    opened = Container(place, None) if isinstance(place, str) else Folder(place)
    yield opened
    await opened.close()


def entry(name, at=START):
    return RequestReport(at=at, id=name, status="rejected", detail="é")


async def written(backend, key, data, version):
    await backend.write(key, data, version)
    return (await backend.read(key)).version


async def test_a_write_needs_the_version_it_replaces(backend):
    assert await backend.read("a/b.json") is None
    first = await written(backend, "a/b.json", b"1", None)
    second = await written(backend, "a/b.json", b"2", first)
    for stale in None, first:
        with pytest.raises(Conflict):
            await backend.write("a/b.json", b"3", stale)
    assert await backend.read("a/b.json") == (b"2", second)


async def test_a_write_over_a_deleted_key_is_a_conflict(backend):
    version = await written(backend, "a.json", b"1", None)
    await backend.delete("a.json")
    with pytest.raises(Conflict):
        await backend.write("a.json", b"2", version)


async def test_racing_updates_all_land(backend):
    def adding(scope):
        return lambda state: state.but(retry_after=state.retry_after | {scope: START})

    await asyncio.gather(*(Store(backend).fleet.update(adding(str(n))) for n in range(10)))
    assert len((await Store(backend).fleet.read()).retry_after) == 10


async def test_racing_journal_entries_all_land(backend):
    await asyncio.gather(*(Store(backend).journal.add(None, entry(str(n))) for n in range(10)))
    assert len(await Store(backend).journal.recent(None, 99)) == 10


async def test_the_journal_keeps_order_across_days_and_drops_old_ones(backend):
    days = Store(backend).journal
    for number in range(5):
        await days.add(None, entry(str(number), START + number * DAY))
    assert [each.id for each in await days.recent(None, 2)] == ["3", "4"]
    await days.prune(before=START + 2 * DAY)
    assert [each.id for each in await days.recent(None, 99)] == ["2", "3", "4"]


async def test_a_full_day_logs_instead_of_growing(backend, monkeypatch, caplog):
    monkeypatch.setattr(journal, "DAY_LIMIT", 400)
    for number in range(9):
        await Store(backend).journal.add(None, entry(str(number)))
    (key,) = await backend.keys("journal/")
    assert 200 < len((await backend.read(key)).data) <= 400
    assert '"id":"8"' in caplog.text


async def test_a_document_from_a_newer_release_is_left_alone(backend):
    await backend.write("fleet.json", b'{"format": 999}', None)
    with pytest.raises(StoreError, match="newer release"):
        await Store(backend).fleet.update(lambda _: FleetState(pruned=START))
    assert (await backend.read("fleet.json")).data == b'{"format": 999}'
    assert await Store(backend).set_aside() == []


async def test_racing_workers_set_each_damaged_document_aside_whole_and_once(backend):
    def adding(scope):
        return lambda state: state.but(retry_after=state.retry_after | {scope: START})

    contents = {b'{"format": 1, "orders": 3}', b'{"format": 1e9}', b"[]", b"", b"\xff\0"}
    version = None
    for content in contents:
        await backend.write("fleet.json", content, version)
        with pytest.raises(Damaged):
            await Store(backend).fleet.read()
        await asyncio.gather(*(Store(backend).fleet.update(adding(scope)) for scope in "abc"))
        state, version = await Store(backend).fleet.load()
        assert state.retry_after.keys() == set("abc")
        assert (await backend.read(state.overrides.lost.kept_as)).data == content
    copies = [(await backend.read(key)).data for key in await Store(backend).set_aside()]
    assert sorted(copies) == sorted(contents)


async def test_a_damaged_document_stays_unless_its_copy_is_whole(backend):
    await backend.write("fleet.json", b"{", None)
    kept_as = await _keep_copy(backend, "fleet.json", b"{")
    await backend.write(kept_as, b"edited", (await backend.read(kept_as)).version)
    with pytest.raises(StoreError, match="in the way"):
        await Store(backend).fleet.load()
    assert (await backend.read("fleet.json")).data == b"{"


async def test_a_line_torn_by_a_crash_costs_only_itself(tmp_path):
    days = Store(Folder(tmp_path)).journal
    await days.add(None, entry("before"))
    with next(tmp_path.rglob("*.jsonl")).open("a") as file:
        file.write('{"format":1,"ki')
    await days.add(None, entry("after"))
    assert [each.id for each in await days.recent(None, 9)] == ["before", "after"]


@pytest.mark.parametrize(("suffix", "cause"), [("x", "ContainerNotFound"), ("?sig=SECRET", "Auth")])
async def test_a_wrong_container_is_an_error_that_keeps_its_signature(container_url, suffix, cause):
    container = Container(container_url + suffix, None)
    with pytest.raises(StoreError, match=cause) as raised:
        await container.read("fleet.json")
    await container.close()
    assert "SECRET" not in str(raised.value)


async def test_a_pass_applies_the_retention(rig):
    rig.add(4)
    await rig.once()
    rig.config.write_text(rig.config.read_text() + "journal_retention: 2d\n")
    for days in 4, 1:  # After a gap, the clock is trusted once it has held for a day.
        rig.azure.advance(days * DAY)
        await rig.once()
    assert {each.at.day for each in await rig.journal()} == {7, 8}

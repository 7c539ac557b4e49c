"""Every stored format that was ever released opens whole. Never edit or regenerate a fixture."""

import base64
import json
import zlib
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from fleetwarden.engine.queries.replay import rerun
from fleetwarden.model.cost import PriceList
from fleetwarden.model.decision_input import DecisionInput
from fleetwarden.model.heartbeat import Heartbeats
from fleetwarden.model.notification import NotifierState
from fleetwarden.model.open_drains import OpenDrains
from fleetwarden.model.report import Entry
from fleetwarden.model.series import SeriesChunk
from fleetwarden.model.state import FORMAT, ConfigState, FleetState, Overrides, PoolState
from fleetwarden.store.format import decode_dated, encode
from fleetwarden.store.inputs import Packed

FIXTURES = Path(__file__).parent / "formats"
SHAPES = {  # Each with the first format that had it. A fixture holds one sample on each line.
    "pool.json": (PoolState, 1),
    "fleet.json": (FleetState, 1),
    "config.json": (ConfigState, 1),
    "journal.jsonl": (Entry, 1),
    "notifications.json": (NotifierState, 3),
    "heartbeats.json": (Heartbeats, 3),
    "inputs.jsonl": (Packed, 3),
    "series.jsonl": (SeriesChunk, 3),
    "drains.json": (OpenDrains, 4),
    "expired.json": (Overrides, 4),
    "prices.json": (PriceList, 5),
}


def holds(new, old):
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def samples(version, name):
    lines = (FIXTURES / str(version) / name).read_bytes().splitlines()
    assert lines
    return lines


@pytest.mark.parametrize(
    ("name", "version"),
    [(name, each) for name, (_, first) in SHAPES.items() for each in range(first, FORMAT + 1)],
)
def test_nothing_stored_is_lost(name, version):
    shape = TypeAdapter(SHAPES[name][0])
    for line in samples(version, name):
        rewritten = json.loads(encode(*decode_dated(line, shape, name)))
        assert holds(rewritten, json.loads(line) | {"format": FORMAT})


@pytest.mark.parametrize("version", range(SHAPES["inputs.jsonl"][1], FORMAT + 1))
def test_nothing_inside_a_stored_input_is_lost(version):
    for line in samples(version, "inputs.jsonl"):
        stored = zlib.decompress(base64.b64decode(json.loads(line)["data"]))
        rewritten = DecisionInput.model_validate_json(stored).model_dump_json()
        assert holds(json.loads(rewritten), json.loads(stored))


def as_compared(report):
    """Since these were stored, reasons are reworded, and a suspect is counted as sick."""
    reasons = {(each.code, each.alert) for each in report.reasons}
    zones = {zone: sum(counts.values()) for zone, counts in report.zones.items()}
    return report.but(reasons=reasons, counts=sum(report.counts.values()), zones=zones)


def test_the_stored_inputs_of_format_3_are_decided_as_they_were():
    for line in samples(3, "inputs.jsonl"):
        stored = zlib.decompress(base64.b64decode(json.loads(line)["data"]))
        replayed = rerun(DecisionInput.model_validate_json(stored))
        if any(each.code == "recycling" for each in replayed.journaled.reasons):
            # Since then, a new model is tried on one canary first.
            assert [each.count for each in replayed.replayed.actions] == [1]
        else:
            assert as_compared(replayed.replayed) == as_compared(replayed.journaled)

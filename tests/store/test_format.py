"""Every stored format that was ever released opens whole. Never edit or regenerate a fixture."""

import json
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from fleetwarden.model.report import Entry
from fleetwarden.model.state import FORMAT, ConfigState, FleetState, PoolState
from fleetwarden.store.format import decode, encode

FIXTURES = Path(__file__).parent / "formats"
SHAPES = {
    "pool.json": PoolState,
    "fleet.json": FleetState,
    "config.json": ConfigState,
    "journal.jsonl": Entry,
}


def holds(new, old):
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
@pytest.mark.parametrize("name", SHAPES)
def test_nothing_stored_is_lost(version, name):
    lines = (FIXTURES / str(version) / name).read_bytes().splitlines()
    assert lines
    for line in lines:
        rewritten = json.loads(encode(decode(line, TypeAdapter(SHAPES[name]), name)))
        assert holds(rewritten, json.loads(line) | {"format": FORMAT})

import base64
import json

import jsonschema
import pytest

from fleetwarden.config.request_body import MAX_BYTES, BadRequest, parse_request, read_fields
from fleetwarden.config.schemas import request_schema

SCALE = {"pool": "web", "action": "scale", "instances": 12, "ttl": "2h", "reason": "launch"}
EVENT = {"specversion": "1.0", "type": "t", "source": "s"}


def parse(body):
    return parse_request(
        read_fields(body if isinstance(body, bytes) else json.dumps(body).encode())
    )


@pytest.mark.parametrize(
    "body",
    [
        SCALE,
        EVENT | {"data": SCALE},
        EVENT | {"data": json.dumps(SCALE)},
        EVENT | {"data_base64": base64.b64encode(json.dumps(SCALE).encode()).decode()},
    ],
)
def test_each_wrapping_gives_the_same_request_and_fits_the_schema(body):
    request = parse(body)
    assert (request.pool, request.instances, request.ttl.seconds) == ("web", 12, 7200)
    jsonschema.validate(body, request_schema())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_body_saved_on_windows(encoding):
    assert parse(json.dumps(SCALE, indent=2).replace("\n", "\r\n").encode(encoding)) == parse(SCALE)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"action": "scael"}, "did you mean scale?"),
        ({"instaces": 3}, "did you mean instances?"),
        ({"by": 2}, "exactly one of"),
        ({"instances": None}, "exactly one of"),
        ({"instances": -1}, "greater than or equal to 0"),
        ({"instances": True}, "expected a number"),
        ({"instances": 1.5}, "whole number"),
        ({"ttl": 60}, "with a unit"),
        ({"pool": None}, "pool"),
        ({"reply_to": "a b"}, "reply_to"),
        ({"action": "protect"}, "instance: is required"),
    ],
)
def test_a_bad_request_names_its_cause_and_fails_the_schema(change, message):
    with pytest.raises(BadRequest, match=message):
        parse(SCALE | change)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(SCALE | change, request_schema())


@pytest.mark.parametrize(
    ("body", "message"),
    [
        pytest.param(b"scale web", "not valid JSON", id="text"),
        pytest.param(b"[]", "one JSON object", id="list"),
        pytest.param(b"[" * 60_000, "not valid JSON", id="deep"),
        pytest.param(b" " * MAX_BYTES + b"{}", "64 KB", id="large"),
        pytest.param(b'{"pool": "a", "pool": "b"}', "twice", id="repeated key"),
        pytest.param(b'{"id": "\\ud800"}', "not valid JSON", id="half a character"),
        pytest.param(EVENT, "data must be", id="empty event"),
        pytest.param(SCALE | {"ttl": "91d"}, "to 90d", id="long ttl"),
        pytest.param(SCALE | {"time": "2026-03-03T12:00:00"}, "with its zone", id="no zone"),
        pytest.param(SCALE | {"time": "0001-01-01T00:00:00+09:00"}, "out of range", id="ancient"),
    ],
)
def test_an_unusable_body_names_its_cause(body, message):
    with pytest.raises(BadRequest, match=message):
        parse(body)


def test_a_reason_cannot_forge_a_log_line_or_steer_a_terminal():
    assert parse(SCALE | {"reason": "a\nERROR b\x1b[2J"}).reason == "a ERROR b [2J"

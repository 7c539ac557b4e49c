"""Sound inputs, damaged at random: only a clear error may come out of a parser.

FUZZ_TIMES multiplies the number of examples.
"""

import json
import os
from contextlib import suppress
from copy import deepcopy
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from fleetwarden.config.fleet_file import parse_fleet
from fleetwarden.config.importers.autoscale.documents import read_settings
from fleetwarden.config.importers.autoscale.expression import FUNCTIONS
from fleetwarden.config.importers.autoscale.fleet_text import write_fleet
from fleetwarden.config.importers.trace.reader import Layout, read_demand, read_trace
from fleetwarden.decide.sizing.schedules import in_force
from fleetwarden.engine.messages.parse import decode_event, decode_request
from fleetwarden.model.base import ConfigError
from fleetwarden.model.envelope import Envelope
from fleetwarden.model.state import FORMAT
from fleetwarden.model.wall_time import find_zone
from fleetwarden.store.backend import StoreError
from fleetwarden.store.format import decode, encode
from tests.config.importers.test_autoscale import (
    FILTER,
    declared,
    profile,
    rule,
    setting,
    template,
    weekly,
)
from tests.rig import CPU, GROUP, MINUTE, START, resource, scale_set_id
from tests.store.test_format import SHAPES, samples

fuzz = settings(
    max_examples=30 * int(os.environ.get("FUZZ_TIMES", "1")),
    suppress_health_check=list(HealthCheck),
)

WORDS = [
    *("", " ", "x", "0", "-1", "1e999", "nan", "9" * 30, "9" * 5000, "²", "٣", "\0", "\ud800"),
    *("/", "..", "*", "[", "{", '"', "\n", "%", "200%", "0s", "9999999d", "P9999999999D", "PT0S"),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "9999-12-31 23:59", "2026-02-30"),
    *("0001-01-01", "24:00", "25:61", "Mon-", "Europe", "../UTC", "http://[", "http://a:b/{ip}"),
    *("Mon, 01 Jan 99999999999 00:00:00 GMT", "1 Jan 2026 1:1 +99999999999999", GROUP),
]
VALUES = [*WORDS, None, True, 0, -1, 0.5, 1e308, 10**30, 10**400, float("nan")]
SCALARS = st.sampled_from(VALUES)
JUNK = SCALARS | st.lists(SCALARS, max_size=2) | st.dictionaries(st.sampled_from(WORDS), SCALARS)


def places(value):
    keys = value if isinstance(value, dict) else range(len(value))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@st.composite
def damaged(draw, documents):
    """As JSON, which is also YAML."""
    document = deepcopy(draw(st.sampled_from(documents)))
    spots = list(places(document))
    for _ in range(draw(st.integers(1, 2))):
        (parent, key), (other, its) = (spots[draw(st.integers(0, len(spots) - 1))] for _ in "ab")
        edited = spliced(parent[key]) if isinstance(parent[key], str) else JUNK
        parent[key] = draw(JUNK | edited | st.just(deepcopy(other[its])))
    return draw(
        st.sampled_from([*[st.just] * 4, spliced]).flatmap(lambda f: f(json.dumps(document)))
    )


@st.composite
def spliced(draw, text):
    start = draw(st.integers(0, len(text)))
    word = draw(st.sampled_from(WORDS) | st.text("0123456789:-,;./&*!<[]{}'\" \t\n", max_size=3))
    return text[:start] + word + text[start + draw(st.integers(0, 4)) :]


def saved(text):
    return text.encode(errors="replace")


WEB, DAY = scale_set_id(), {"start": "2026-03-03 12:00", "end": "2026-03-04 18:00"}
RULE = {"metric": "Percentage CPU", "above": 70, "add": "20%", "window": "10m"}
POOL = {
    "resource": WEB,
    "instances": {"min": 2, "max": 9},
    "time_zone": "Europe/Berlin",
    "disruption": "20%",
    "signals": [CPU],
    "health": {"probe": "http://{ip}:80/health"},
    "drain": {"url": "http://{ip}/drain", "timeout": "5m"},
    "repair": {"steps": ["restart"], "grace": "1m"},
    "rules": [RULE],
    "schedules": [
        DAY | {"instances": {"min": 6}},
        {"days": "Mon-Fri", "start": "08:00", "end": "18:00", "instances": {"min": 3}},
    ],
}
QUEUE = {"queue": resource("Microsoft.ServiceBus/namespaces/shop/queues/orders"), "target": 9}
FORMS = [
    [resource("Microsoft.Compute/virtualMachines/a")],
    resource("Microsoft.ContainerService/managedClusters/c/agentPools/p"),
    resource("Microsoft.ServiceFabric/managedClusters/c/nodeTypes/n"),
    "https://dev.azure.com/shop/_settings/agentpools?poolId=7",
]
FLEETS = [
    {"pools": {"web": POOL}},
    *(
        {"defaults": {"instances": {"min": 1, "max": 1}}, "pools": {"a": pool}}
        for pool in [*({"resource": form} for form in FORMS), {"resource": WEB, "signals": [QUEUE]}]
    ),
]
REQUEST = {"pool": "web", "action": "scale", "by": 2, "ttl": "2h", "time": "2026-03-03T12:00:00Z"}
EVENT = {"EventId": "e", "EventType": "Reboot", "EventStatus": "Scheduled", "Resources": ["web_0"]}
EVENT |= {"NotBefore": "Tue, 03 Mar 2026 12:15:00 GMT"}
MESSAGES = [
    REQUEST | {"id": "a", "reply_to": "q"},
    {"specversion": "1.0", "id": "a", "source": "s", "data": REQUEST},
    {"specversion": "1.0", "data_base64": "e30="},
    {"resource": WEB, "event": EVENT},
    {"resource": WEB, "heartbeat": {"name": "web_0"}},
    {
        "type": "Microsoft.Maintenance/scheduledEvents/write",
        "subject": WEB,
        "time": "2026-03-03T12:00:00Z",
        "data": {"resourceInfo": {"properties": EVENT}},
    },
]
DATES = {"timeZone": "Tokyo Standard Time", "start": "2026-01-01T00:00", "end": "2026-02-01T00:00"}
SETTINGS = [
    setting(profile(1, [rule(dimensions=[FILTER])]), profile(fixedDate=DATES)),
    setting(*(profile(n, **weekly("UTC", ["Monday"], [n], [0])) for n in (1, 2))),
    template(
        declared(name="[variables('v')[0]]", copy={"name": "c", "count": "[parameters('p')]"}),
        {
            "type": "Microsoft.Resources/deployments",
            "properties": {
                "expressionEvaluationOptions": {"scope": "inner"},
                "parameters": {"p": {"value": 1}},
                "template": template(declared()),
            },
        },
        parameters={"p": {"type": "int", "defaultValue": 2}},
        variables={"copy": [{"name": "v", "count": 1, "input": "[string(copyIndex('v'))]"}]},
    ),
]
NAMES = [*FUNCTIONS, "if", "parameters", "variables", "resourceId", "copyIndex", "resourceGroup"]
EXPRESSIONS = st.recursive(
    st.sampled_from(["0", "-1", "9" * 4000, "''", "'a/b'", "'{0}'", "'[1e999]'", "'inf'"]),
    lambda inner: st.builds(
        lambda name, arguments, then: f"{name}({', '.join(arguments)}){then}",
        st.sampled_from(NAMES),
        st.lists(inner, max_size=3),
        st.sampled_from(["", "", "", "[0]", ".id"]),
    ),
    max_leaves=5,
)
TRACES = [
    "time,cpu,instances\n2026-03-29T00:00:00Z,42,2\n2026-03-29T00:01:00Z,43.5,2\n",
    'Report\n\nDate;Time;Load\n25.10.2026;02:30;"1.234,5"\n25.10.2026;02:31;7\n',
    "1772539200\t1\n1772539260000\t2\n",
    '"Mar 3, 2026 1:05 PM",5%\n"Mar 3, 2026 1:15 PM",6%\n',
]


def test_the_fleets_are_sound_before_they_are_damaged():
    assert all(parse_fleet(json.dumps(each), "fleet.yaml").pools for each in FLEETS)


@fuzz
@given(damaged(FLEETS[:1]) | damaged(FLEETS) | spliced(Path("fleet.example.yaml").read_text()))
def test_fleet_yaml(text):
    lines = []
    try:
        for policy in parse_fleet(saved(text).decode(), "fleet.yaml").pools.values():
            in_force(policy, START, MINUTE)
    except ConfigError as error:
        lines = str(error).split("\n")
    assert all(each.isprintable() and each.startswith(("fleet.yaml:", "and ")) for each in lines)


@fuzz
@given(damaged(MESSAGES), st.sampled_from([decode_request, decode_event]))
def test_messages(text, parse):
    message = parse(Envelope(saved(text), None, START), START)
    assert f"{message.id} {message.content}".encode()  # It can be logged and stored.


@fuzz
@given(st.sampled_from(TRACES).flatmap(spliced).flatmap(lambda t: st.just(t) | spliced(t)))
def test_traces(tmp_path, text):
    (path := tmp_path / "trace.csv").write_bytes(saved(text))
    with suppress(ConfigError):
        assert min(read_trace(path)[1]) >= 0
    with suppress(ConfigError):
        assert len(read_demand(path, Layout(zone=find_zone("Europe/Berlin"))).amounts) > 1


def test_a_name_with_nothing_to_print_is_refused_rather_than_journaled_empty():
    body = json.dumps({"pool": "web", "action": "protect", "instance": "\0"}).encode()
    assert "must not be empty" in str(decode_request(Envelope(body, None, START), START).content)


def assert_imported_or_refused(text):
    with suppress(ConfigError):
        result = write_fleet(read_settings(text, "file.json"))
        assert result.text.isascii()


@fuzz
@given(damaged(SETTINGS))
def test_autoscale_settings(text):
    assert_imported_or_refused(saved(text).decode())


@fuzz
@given(EXPRESSIONS, st.sampled_from(["name", "condition", "target", "copy", "enabled"]))
@example(".()", "name")
@example(f"mul({'9' * 4000}, {'9' * 4000})", "name")
def test_template_expressions(expression, key):
    value = {"count": f"[{expression}]"} if key == "copy" else f"[{expression}]"
    assert_imported_or_refused(json.dumps(template(declared(**{key: value}))))


@pytest.mark.parametrize("name", SHAPES)
@settings(fuzz, max_examples=fuzz.max_examples // 4)
@given(st.data())
def test_stored_documents(name, data):
    shape = TypeAdapter(SHAPES[name][0])
    text = data.draw(damaged([json.loads(line) for line in samples(FORMAT, name)]))
    try:
        value = decode(saved(text), shape, name)
    except StoreError:
        return
    assert decode(encode(value), shape, name)  # What opens can be saved, and opens again.

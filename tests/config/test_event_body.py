import json
from datetime import UTC, datetime

import pytest

from fleetwarden.config.event_body import NotForUs, looks_like_an_event, parse_event
from fleetwarden.config.request_body import BadRequest
from fleetwarden.model.resource import ResourceId
from tests.rig import scale_set_id

EVENT = {
    "EventId": "AB-12",
    "EventType": "Preempt",
    "EventStatus": "Scheduled",
    "Resources": ["web_2"],
    "NotBefore": "Tue, 03 Mar 2026 12:01:30 GMT",
}
EMITTED = "Microsoft.ResourceNotifications.MaintenanceResources.ScheduledEventEmitted"
GRID = {
    "subject": f"{scale_set_id().lower()}/providers/microsoft.maintenance/scheduledevents/AB-12",
    "data": {"resourceInfo": {"properties": EVENT}},
}


def relayed(**changes):
    return json.dumps({"resource": scale_set_id(), "event": EVENT | changes}).encode()


@pytest.mark.parametrize(
    "envelope",
    [
        {"resource": scale_set_id(), "event": EVENT},
        GRID | {"eventType": EMITTED},
        GRID | {"eventType": "microsoft.maintenance/scheduledevents/write"},
        GRID | {"specversion": "1.0", "type": EMITTED},
        [GRID | {"eventType": EMITTED}],
    ],
)
def test_each_envelope_gives_the_same_event(envelope):
    body = json.dumps(envelope).encode()
    event = parse_event(body)
    assert looks_like_an_event(body)
    assert (event.resource, event.type) == (ResourceId.parse(scale_set_id()), "preempt")
    assert event.not_before == datetime(2026, 3, 3, 12, 1, 30, tzinfo=UTC)


@pytest.mark.parametrize("source", ["Platform", "User", None])
def test_the_source_says_whether_azure_began_it(source):
    assert parse_event(relayed(EventSource=source)).by_platform == (source == "Platform")


def test_the_longest_names_that_azure_allows_are_taken():
    name = "w" * 64
    assert parse_event(relayed(Resources=[f"{name}_999999999"])).names == (f"{name}_999999999",)
    (path,) = parse_event(relayed(Resources=[f"{scale_set_id(name)}/virtualMachines/7"])).names
    assert path.endswith(f"/{name}/virtualMachines/7")


def test_a_started_event_has_no_time():
    assert parse_event(relayed(EventStatus="Started", NotBefore="")).not_before is None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"EventId": "../../delete"}, "EventId"),
        ({"Resources": []}, "Resources"),
        ({"EventId": "a" * 101}, "EventId"),
        ({"Resources": ["w" * 81]}, "too long"),
        ({"Resources": ["w/" * 201]}, "too long"),
        ({"NotBefore": "soon"}, "NotBefore"),
        ({"EventStatus": "Maybe"}, "maybe"),
    ],
)
def test_a_bad_event_names_its_cause(change, message):
    with pytest.raises(BadRequest, match=message):
        parse_event(relayed(**change))


def test_an_unknown_type_or_shape_is_tolerated():
    aks = GRID | {"eventType": EMITTED, "data": {"resourceInfo": {"properties": {"x": 1}}}}
    for body in relayed(EventType="Rebalance"), json.dumps(aks).encode():
        with pytest.raises(NotForUs):
            parse_event(body)

import pytest

from fleetwarden.sim import Fault, throttled
from tests.sim.client import MINUTE, START, WEB, Client, refusal


def test_a_fault_hits_only_matching_calls_and_only_so_many_times():
    client = Client()
    client.azure.inject(Fault("GET", "VIRTUALMACHINES$", 503, "Busy", times=1))
    assert client.get().status == 200
    assert refusal(client.get(f"{WEB}/virtualMachines")) == (503, "Busy")
    assert len(client.ids()) == 3


def test_throttling_lasts_until_the_given_time():
    client = Client()
    client.azure.inject(throttled(600, until=START + MINUTE))
    reply = client.get()
    assert (reply.status, reply.headers["retry-after"]) == (429, "600")
    client.azure.advance(MINUTE)
    assert client.get().status == 200


@pytest.mark.parametrize(("applied", "capacity"), [(True, 5), (False, 3)])
def test_a_call_whose_reply_is_lost_may_have_taken_effect(applied, capacity):
    client = Client()
    client.azure.inject(Fault("PATCH", drop=True, applied=applied))
    with pytest.raises(ConnectionResetError):
        client.patch(5)
    assert client.capacity() == capacity
    assert [call.status for call in client.azure.writes] == [None]


def test_an_outside_write_can_land_just_before_a_call():
    client = Client()
    client.azure.inject(Fault("PATCH", status=None, before=lambda: client.web.resize(1)))
    assert client.patch(5, {"If-Match": client.get().body["etag"]}).status == 412


def test_writes_are_kept_whatever_their_status_and_a_metrics_post_is_not_one():
    client = Client()
    client.patch(-1, {"If-Match": '"1"'})
    client.batch()
    client.delete("0")
    patch, delete = client.azure.writes
    assert (patch.status, patch.headers["if-match"], patch.at) == (400, '"1"', START)
    assert (delete.path, delete.body) == (f"{WEB}/delete", {"instanceIds": ["0"]})
    assert len(client.azure.calls) == 3

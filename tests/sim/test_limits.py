import pytest

from tests.sim.client import MINUTE, SECOND, WEB, Client

REMAINING = "x-ms-ratelimit-remaining-resource"


def test_the_update_bucket_follows_the_documented_trace():
    def trace_to(minute):
        client = Client()
        for requests in [0, 8, 0, 13, 5, 0][: minute + 1]:
            client.azure.advance(MINUTE)
            throttled = sum(client.patch(3).status == 429 for _ in range(requests))
        return throttled, sum(client.patch(3).status == 200 for _ in range(13))

    throttled, tokens_left = zip(*map(trace_to, range(6)), strict=True)
    assert throttled == (0, 0, 0, 1, 1, 0)
    assert tokens_left == (12, 4, 8, 0, 0, 4)


@pytest.mark.parametrize(
    ("call", "size"),
    [
        (Client.get, 36),
        (lambda client: client.get(f"{WEB}/virtualMachines"), 30),
        (lambda client: client.delete(client.web.serving[0].instance_id), 12),
    ],
)
def test_an_empty_bucket_refuses_until_retry_after_has_passed(call, size):
    client = Client(20)
    client.azure.advance(15 * SECOND)
    assert all(call(client).status < 300 for _ in range(size))
    refused = call(client)
    assert (refused.status, refused.headers["retry-after"]) == (429, "45")
    client.azure.advance(45 * SECOND)
    assert call(client).status < 300


def test_a_reply_says_what_is_left_in_both_buckets():
    assert Client().get().headers[REMAINING] == (
        "Microsoft.Compute/GetVMScaleSetResource;35,"
        "Microsoft.Compute/GetVMScaleSetSubscriptionMaximum;2399"
    )


def test_sets_share_their_subscriptions_bucket_in_a_region():
    client = Client()
    for number in range(36):
        other = client.azure.add_scale_set(f"{WEB}{number}", 0)
        for _ in range(30):
            client.get(f"{other.id}/virtualMachines")
    refused = client.get(f"{WEB}/virtualMachines")
    assert refused.body["details"][0]["target"].endswith("SubscriptionMaximum")
    far = client.azure.add_scale_set(f"{WEB}-far", 0, location="westus")
    assert client.get(f"{far.id}/virtualMachines").status == 200


def test_limits_can_be_switched_off():
    client = Client()
    client.azure.enforce_limits = False
    assert {client.get().status for _ in range(40)} == {200}

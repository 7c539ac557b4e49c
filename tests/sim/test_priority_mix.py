import pytest

from tests.sim.client import IN_WEB, MINUTE, PLAIN_VMS, Client, refusal


def mixed(size, mix=(2, 25), **options):
    return Client(size, flexible=True, spot="Delete", priority_mix=mix, **options)


def split(client):
    """Regular and Spot, once every write has ended."""
    client.azure.advance(5 * MINUTE)
    vms = client.get(PLAIN_VMS, IN_WEB).body["value"]
    priorities = [vm["properties"]["priority"] for vm in vms]
    return priorities.count("Regular"), priorities.count("Spot")


def test_the_set_shows_its_policy():
    assert mixed(1).get().body["properties"]["priorityMixPolicy"] == {
        "baseRegularPriorityCount": 2,
        "regularPriorityPercentageAboveBase": 25,
    }


def test_capacity_writes_hold_the_base_and_the_ratio():
    client = mixed(1)
    for size, regular in (1, 1), (5, 2), (6, 3), (13, 4), (9, 3), (2, 2), (0, 0):
        client.patch(size)
        assert split(client) == (regular, size - regular)


def test_only_spot_is_evicted_and_only_spot_replaces_it():
    client = mixed(10)
    client.web.room = 0
    assert split(client) == (4, 0)
    assert refusal(client.patch(10)) == (409, "SkuNotAvailable")
    with pytest.raises(ValueError, match="regular"):
        client.web.evict(client.ids()[0])
    client.web.room = None
    client.patch(10)
    assert split(client) == (4, 6)


def test_a_named_delete_can_break_the_base_and_growth_mends_it():
    client = mixed(4)
    client.delete(*client.ids()[:2])
    assert split(client) == (0, 2)
    client.patch(3)
    assert split(client) == (1, 2)


def test_each_priority_counts_in_its_own_quota():
    client = mixed(5)
    client.azure.quotas.cores, client.azure.quotas.spot = 6, 6
    assert client.patch(6).status == 200
    assert "LowPriorityCores" in client.patch(7).body["error"]["message"]


def test_a_uniform_set_has_no_mix():
    with pytest.raises(ValueError, match="Flexible Spot"):
        Client(spot="Delete", priority_mix=(1, 50))

import pytest

from tests.sim.client import MINUTE, WEB, Client

BIG = f"{WEB}-big"


def service(**options):
    """Four VMs of weight 1 and three of weight 2, half busy."""
    client = Client(4, **options)
    big = client.azure.add_scale_set(BIG, 3, cores=4)
    return client, big, client.azure.share_load([client.web, big], demand=5.0, weights=[1, 2])


def cpu(client, resource=WEB, **query):
    """Of each series, three minutes ago: the newest settled minute."""
    series = client.metrics(resource=resource, minutes=3, **query).body["value"][0]["timeseries"]
    return [each["data"][0].get("average") for each in series]


def test_every_vm_is_as_busy_as_the_whole_service():
    client, _, load = service()
    assert (load.serving, cpu(client), cpu(client, BIG)) == (10, [50], [50])
    load.demand = lambda at: 8.0
    assert cpu(client) == [50]
    client.azure.advance(3 * MINUTE)
    assert cpu(client) == [80]
    assert cpu(client, BIG, **{"$filter": "VMName eq '*'"}) == [80] * 3


def test_the_load_of_evicted_vms_moves_to_the_other_set():
    client, big, load = service(spot="Delete")
    client.web.room = 0
    client.azure.advance(3 * MINUTE)
    assert (load.serving, cpu(client), cpu(client, BIG)) == (6, [None], [pytest.approx(500 / 6)])
    big.break_vm("0")
    client.azure.advance(3 * MINUTE)
    assert (load.serving, cpu(client, BIG)) == (4, [100])


def test_a_new_vm_takes_load_only_once_it_serves():
    client, big, load = service()
    big.resize(8)
    client.azure.advance(3 * MINUTE)
    assert (load.serving, cpu(client)) == (10, [50])
    client.azure.advance(4 * MINUTE)
    assert (load.serving, cpu(client)) == (20, [25])


def test_the_past_is_shared_by_the_past_sizes():
    client, big, _ = service()
    client.web.cpu.past_size, big.cpu.past_size = 0, 10
    assert (cpu(client), cpu(client, BIG)) == ([None], [25])


def test_a_set_is_in_one_load_with_one_weight():
    client, big, _ = service()
    other = client.azure.add_scale_set(f"{WEB}-other", 1)
    for sets, weights in ([big], None), ([other, other], None), ([other], [1, 2]), ([other], [0]):
        with pytest.raises(ValueError, match="load"):
            client.azure.share_load(sets, weights=weights)

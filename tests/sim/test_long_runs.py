import pickle
from datetime import timedelta

from tests.sim.client import Client


def test_the_cpu_log_stops_growing():
    client = Client(2, demand=1.0)
    sizes = []
    for _ in range(2):
        client.azure.advance(timedelta(days=16))
        sizes.append(len(pickle.dumps(client.web.cpu)))
    assert sizes[1] < sizes[0] * 1.01

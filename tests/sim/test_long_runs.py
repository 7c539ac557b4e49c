import pickle
import time
from datetime import timedelta

from tests.sim.client import EXPAND, GROUP, MINUTE, WEB, Client


def test_a_day_of_passes_over_forty_vms_takes_seconds():
    client = Client(40, demand=20.0)
    passes = 1440 // 10
    started = time.process_time()
    for _ in range(passes):
        client.azure.advance(MINUTE)
        client.get()
        client.get(f"{WEB}/virtualMachines", EXPAND)
        client.get(f"{WEB}/rollingUpgrades/latest")
        assert client.batch().status == 200
    assert (time.process_time() - started) / passes * 1440 < 6


def test_watching_forty_vms_for_repairs_and_probes_costs_little_in_a_day():
    client = Client(40, demand=20.0, health_extension=True, automatic_repairs="Restart")
    client.web.add_load_balancer(f"{GROUP}/providers/Microsoft.Network/loadBalancers/front")
    client.web.break_vm("0", cure=None)
    started = time.process_time()
    client.azure.advance(timedelta(days=1))
    assert time.process_time() - started < 1


def test_the_cpu_log_stops_growing():
    client = Client(2, demand=1.0)
    sizes = []
    for _ in range(2):
        client.azure.advance(timedelta(days=16))
        sizes.append(len(pickle.dumps(client.web.cpu)))
    assert sizes[1] < sizes[0] * 1.01

from urllib.parse import urlsplit

import pytest

from fleetwarden.cloud.network import Network
from tests.parts.launch import PATIENCE_SECONDS
from tests.rig import alerts, resource

PROBED = {"signals": [], "repair": {"unhealthy_for": "1m"}}


@pytest.fixture(autouse=True)
def only_a_hung_probe_times_out(hook, monkeypatch):
    """On a busy machine, a healthy one could take longer than any timeout that we would sit out."""
    probe = Network.probe

    def timed(network, url, seconds):
        assert seconds == 1
        hangs = hook.statuses.get(urlsplit(url).hostname, hook.status) == "hang"
        return probe(network, url, 0.05 if hangs else PATIENCE_SECONDS)

    monkeypatch.setattr(Network, "probe", timed)


def probing(hook, scheme="http"):
    return PROBED | {"health": {"probe": f"{scheme}://{{ip}}:{hook.port}", "timeout": "1s"}}


@pytest.mark.parametrize("flexible", [False, True])
@pytest.mark.parametrize("answer", [500, 302, "hang"])
async def test_an_instance_that_fails_its_http_probe_is_repaired(rig, hook, flexible, answer):
    web = rig.add(4, flexible=flexible, policy=probing(hook))
    await hook.listen_on_each(web.vms)
    hook.statuses[web.vms[1].ip] = answer
    await rig.run(2)
    assert rig.repairs == [("restart", web.vms[1].instance_id)]


@pytest.mark.parametrize("scheme", ["tcp", "http"])
async def test_a_closed_port_is_ill_health(rig, hook, scheme):
    web = rig.add(4, policy=probing(hook, scheme))
    await hook.listen_on_each(web.vms[1:])
    await rig.run(2)
    assert rig.repairs == [("restart", "0")]


@pytest.mark.parametrize("size", [1, 4])
async def test_reaching_no_instance_at_all_is_our_problem_not_theirs(rig, hook, size):
    web = rig.add(size, policy=probing(hook) | {"instances": {"min": 1, "max": 9}})
    await hook.listen_on_each(web.vms)
    hook.status = "hang"
    last = (await rig.run(3))[-1]
    assert (alerts(last), rig.azure.writes) == ({"health_unknown"}, [])


async def test_no_running_vm_is_repaired_while_our_probes_reach_none(rig, hook):
    web = rig.add(4, policy=probing(hook), health_extension=True)
    await hook.listen_on_each(web.vms)
    hook.status, web.false_alarm = "hang", {"1"}
    await rig.run(3)
    assert rig.repairs == []
    hook.status = 200
    await rig.run(1)
    assert rig.repairs == [("restart", "1")]


async def test_a_load_balancers_probes_count(rig):
    balancer = resource("Microsoft.Network/loadBalancers/front")
    web = rig.add(4, policy=PROBED | {"health": {"load_balancer": balancer}})
    web.add_load_balancer(balancer)
    await rig.run(5)
    web.break_vm("2", "restart", "healthy")
    await rig.run(25)
    assert rig.repairs == [("restart", "2")]

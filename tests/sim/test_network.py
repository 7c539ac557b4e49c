from ipaddress import ip_address

import pytest

from tests.sim.client import GROUP, MINUTE, PLAIN_VMS, WEB, Client

GROUP_NICS = f"{GROUP}/providers/Microsoft.Network/networkInterfaces"
SET_NICS = f"{WEB}/networkInterfaces"
FRONT = f"{GROUP}/providers/Microsoft.Network/loadBalancers/front"


def test_every_vm_of_every_set_has_a_loopback_address_of_its_own():
    client = Client(300)
    api = client.azure.add_scale_set(f"{WEB}2", 300)
    addresses = {ip_address(vm.ip) for vm in client.web.vms + api.vms}
    assert len(addresses) == 600
    assert all(address.is_loopback for address in addresses)


@pytest.mark.parametrize("flexible", [False, True])
def test_paged_interfaces_lead_from_each_vm_to_its_address(flexible):
    client = Client(flexible=flexible)
    client.azure.page_size = 2
    path, other = (GROUP_NICS, SET_NICS) if flexible else (SET_NICS, GROUP_NICS)
    first = client.get(path).body
    nics = first["value"] + client.send("GET", first["nextLink"]).body["value"]
    found = {
        each["virtualMachine"]["id"]: each["ipConfigurations"][0]["properties"]["privateIPAddress"]
        for each in (nic["properties"] for nic in nics)
    }
    members = PLAIN_VMS if flexible else f"{WEB}/virtualMachines"
    assert found == {f"{members}/{vm.instance_id}": vm.ip for vm in client.web.vms}
    assert client.get(other).body == {"value": []}


def test_a_sets_interfaces_refuse_computes_api_version():
    assert Client().get(SET_NICS, {"api-version": "2025-04-01"}).status == 400


def test_a_load_balancer_remembers_which_running_vms_served():
    client = Client()
    client.web.add_load_balancer(FRONT)
    client.web.break_vm("0", shows="healthy")
    client.web.vm("2").power = "deallocated"
    client.azure.advance(3 * MINUTE)
    reply = client.metrics("DipAvailability", FRONT, 4, **{"$filter": "BackendIPAddress eq '*'"})
    found = {
        each["metadatavalues"][0]["value"]: [point.get("average") for point in each["data"][:2]]
        for each in reply.body["value"][0]["timeseries"]
    }
    broken, well, stopped = (vm.ip for vm in client.web.vms)
    assert found == {broken: [100, 0], well: [100, 100], stopped: [100, None]}


def test_a_sets_network_profile_names_its_backend_pools():
    pool = f"{FRONT}/backendAddressPools/shop"
    profile = Client(backend_pools=[pool]).get().body["properties"]["virtualMachineProfile"]
    (interface,) = profile["networkProfile"]["networkInterfaceConfigurations"]
    (address,) = interface["properties"]["ipConfigurations"]
    assert address["properties"]["loadBalancerBackendAddressPools"] == [{"id": pool}]

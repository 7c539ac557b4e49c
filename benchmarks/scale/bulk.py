"""What Azure sends of each VM besides what we read. It takes one from 0.9 KB to a real 3.5 KB."""

from typing import Any

Json = dict[str, Any]


def with_bulk(member: Json) -> Json:
    name, properties = member["name"], member["properties"]
    group = member["id"].partition("/providers/")[0]
    disk = f"{name}_OsDisk_1_{properties['vmId'].replace('-', '')}"
    network = f"{group}/providers/Microsoft.Network"
    done = {
        "code": "ProvisioningState/succeeded",
        "level": "Info",
        "displayStatus": "Provisioning succeeded",
        "time": properties["timeCreated"],
    }
    extension = {
        "type": "Microsoft.ManagedServices.ApplicationHealthLinux",
        "typeHandlerVersion": "2.0.11",
    }
    addresses = {
        "subnet": {"id": f"{network}/virtualNetworks/production/subnets/servers"},
        "privateIPAddressVersion": "IPv4",
        "loadBalancerBackendAddressPools": [
            {"id": f"{network}/loadBalancers/front/backendAddressPools/servers"}
        ],
    }
    interface = {
        "primary": True,
        "enableAcceleratedNetworking": True,
        "dnsSettings": {"dnsServers": []},
        "enableIPForwarding": False,
        "ipConfigurations": [{"name": "primary", "properties": addresses}],
    }
    view = {
        "placementGroupId": properties["vmId"],
        "platformUpdateDomain": 0,
        "computerName": name,
        "osName": "ubuntu",
        "osVersion": "24.04",
        "hyperVGeneration": "V2",
        "vmAgent": {
            "vmAgentVersion": "2.12.0.2",
            "statuses": [done | {"message": "The agent is running."}],
            "extensionHandlers": [extension | {"status": done}],
        },
        "disks": [{"name": disk, "statuses": [done]}],
        "extensions": [extension | {"name": "health", "statuses": [done]}],
    }
    managed = {"id": f"{group}/providers/Microsoft.Compute/disks/{disk}"}
    os_disk = {"name": disk, "caching": "ReadWrite", "diskSizeGB": 30, "managedDisk": managed}
    storage = properties["storageProfile"]
    more = {
        "instanceView": view | properties["instanceView"],
        "storageProfile": storage | {"osDisk": storage["osDisk"] | os_disk, "dataDisks": []},
        "osProfile": {
            "computerName": name,
            "adminUsername": "operator",
            "linuxConfiguration": {"disablePasswordAuthentication": True, "provisionVMAgent": True},
            "secrets": [],
        },
        "networkProfile": {"networkInterfaces": [{"id": f"{member['id']}/networkInterfaces/nic"}]},
        "networkProfileConfiguration": {
            "networkInterfaceConfigurations": [{"name": "nic", "properties": interface}]
        },
    }
    return member | {"properties": properties | more}

"""Scale sets, availability sets and VMs, as Compute writes them."""

from collections import Counter
from datetime import timedelta

from fleetwarden.sim.compute.operations import Upgrade
from fleetwarden.sim.compute.options import Options
from fleetwarden.sim.compute.plain_vms import AVAILABILITY_SET_TYPE, PlainVms
from fleetwarden.sim.compute.scale_set import ScaleSet
from fleetwarden.sim.compute.vm import VM
from fleetwarden.sim.compute.vm_group import View
from fleetwarden.sim.messages import Document
from fleetwarden.sim.world import SCALE_SET_TYPE

VM_TYPE = "Microsoft.Compute/virtualMachines"


def scale_set_document(scale_set: ScaleSet, view: View) -> Document:
    options = scale_set.options
    properties: Document = {
        "singlePlacementGroup": options.single_placement_group or options.is_specialised,
        "orchestrationMode": "Flexible" if options.flexible else "Uniform",
        "upgradePolicy": {"mode": options.upgrade_mode},
        "virtualMachineProfile": _profile(scale_set),
        "provisioningState": view.provisioning,
        "uniqueId": scale_set.unique_id,
        "platformFaultDomainCount": options.fault_domains,
        "timeCreated": scale_set.created.isoformat(),
        **_policies(options, scale_set.repairs.grace),
    }
    if not options.flexible:
        properties["overprovision"] = options.overprovision
    if options.scale_in_rule or options.force_deletion:
        properties["scaleInPolicy"] = {
            "rules": [options.scale_in_rule or "Default"],
            "forceDeletion": options.force_deletion,
        }
    if options.priority_mix:
        names = "baseRegularPriorityCount", "regularPriorityPercentageAboveBase"
        properties["priorityMixPolicy"] = dict(zip(names, options.priority_mix, strict=True))
    if len(options.zones) > 1:
        properties["zoneBalance"] = False
    return {
        "name": scale_set.name,
        "id": scale_set.id,
        "type": SCALE_SET_TYPE,
        "location": options.location,
        "tags": dict(options.tags),
        "sku": {"name": options.vm_size, "tier": "Standard", "capacity": view.capacity},
        "etag": view.etag,
        "properties": properties,
        **({"zones": [str(zone) for zone in options.zones]} if options.zones else {}),
    }


def set_instance_view(scale_set: ScaleSet) -> Document:
    view = scale_set.view()
    states = Counter(f"ProvisioningState/{vm.provisioning.lower()}" for vm in view.vms)
    summary = [{"code": code, "count": count} for code, count in states.items()]
    document: Document = {
        "virtualMachine": {"statusesSummary": summary},
        "statuses": [_provisioning_status(view.provisioning)],
    }
    if scale_set.options.automatic_repairs:
        state = "Suspended" if scale_set.repairs.suspended else "Running"
        service = {"serviceName": "AutomaticRepairs", "serviceState": state}
        document["orchestrationServices"] = [service]
    return document


def upgrade_document(scale_set: ScaleSet, upgrade: Upgrade) -> Document:
    status = {
        "code": "RollingForward" if scale_set.is_upgrading else "Completed",
        "startTime": upgrade.started.isoformat(),
        "lastAction": "Start",
        "lastActionTime": upgrade.started.isoformat(),
    }
    return {
        "type": f"{SCALE_SET_TYPE}/rollingUpgrades",
        "location": scale_set.options.location,
        "properties": {"runningStatus": status},
    }


def _profile(scale_set: ScaleSet) -> Document:
    options = scale_set.options
    system = "windowsConfiguration" if options.windows else "linuxConfiguration"
    profile: Document = {
        "osProfile": {"computerNamePrefix": scale_set.name, system: {"provisionVMAgent": True}},
        "storageProfile": _storage_profile(scale_set, scale_set.image_version),
    }
    if options.spot:
        profile["priority"] = "Spot"
        profile["evictionPolicy"] = options.spot
        profile["billingProfile"] = {"maxPrice": -1.0}
    if options.backend_pools:
        profile["networkProfile"] = _network_profile(scale_set)
    extensions = [
        {"name": each.name, "properties": {"publisher": each.publisher, "type": each.type}}
        for each in options.extensions
    ]
    if options.health_extension:
        extensions.append(_health_extension(options))
    if extensions:
        profile["extensionProfile"] = {"extensions": extensions}
    if options.terminate_notice:
        notice = {"enable": True, "notBeforeTimeout": _duration(options.terminate_notice)}
        profile["scheduledEventsProfile"] = {"terminateNotificationProfile": notice}
    return profile


def _network_profile(scale_set: ScaleSet) -> Document:
    pools = [{"id": each} for each in scale_set.options.backend_pools]
    address = {"name": "ipconfig1", "properties": {"loadBalancerBackendAddressPools": pools}}
    properties = {"primary": True, "ipConfigurations": [address]}
    interface = {"name": f"{scale_set.name}-nic", "properties": properties}
    return {"networkInterfaceConfigurations": [interface]}


def _health_extension(options: Options) -> Document:
    name = "ApplicationHealthWindows" if options.windows else "ApplicationHealthLinux"
    properties = {
        "autoUpgradeMinorVersion": True,
        "publisher": "Microsoft.ManagedServices",
        "type": name,
        "typeHandlerVersion": "2.0",  # the one that can report Unknown
        "settings": {"port": 80, "protocol": "http", "requestPath": "/"},
    }
    return {"name": name, "properties": properties}


def _policies(options: Options, grace: timedelta) -> Document:
    events: Document = {
        name: {"automaticallyApprove": options.approves_restarts}
        for name in ("userInitiatedReboot", "userInitiatedRedeploy")
    }
    if options.event_grid:
        target = {"enable": True, "scheduledEventsApiVersion": "2020-07-01"}
        events["scheduledEventsAdditionalPublishingTargets"] = {"eventGridAndResourceGraph": target}
    policies: Document = {"scheduledEventsPolicy": events}
    if options.automatic_repairs:
        policies["automaticRepairsPolicy"] = {
            "enabled": True,
            "gracePeriod": _duration(grace),
            "repairAction": options.automatic_repairs,
        }
    if options.spot_restore:
        timeout = _duration(options.spot_restore)
        policies["spotRestorePolicy"] = {"enabled": True, "restoreTimeout": timeout}
    return policies


def _duration(span: timedelta) -> str:
    minutes, seconds = divmod(int(span.total_seconds()), 60)
    parts = zip((*divmod(minutes, 60), seconds), "HMS", strict=True)
    return "PT" + "".join(f"{number}{unit}" for number, unit in parts if number)


def availability_set_document(machines: PlainVms) -> Document:
    start, _, group = machines.resource.group_id.rpartition("/")
    folder = f"{start}/{group.upper()}/providers/Microsoft.Compute/virtualMachines"
    return {
        "name": machines.name,
        "id": machines.id,
        "type": AVAILABILITY_SET_TYPE,
        "location": machines.options.location,
        "properties": {
            "platformFaultDomainCount": machines.options.fault_domains,
            "virtualMachines": [{"id": f"{folder}/{vm.name.upper()}"} for vm in machines.vms],
        },
    }


def member_stub(scale_set: ScaleSet, vm: VM, protection: bool) -> Document:
    """All that a Flexible set's own list says about a member."""
    document: Document = {
        "name": vm.name,
        "id": f"{scale_set.id}/virtualMachines/{vm.instance_id}",
        "type": f"{SCALE_SET_TYPE}/virtualMachines",
        "location": scale_set.options.location,
        "instanceId": vm.instance_id,
        **_zones(vm),
    }
    if protection and vm.is_protected:
        # Protection from actions implies protection from scale-in.
        policy = {"protectFromScaleIn": True, "protectFromScaleSetActions": vm.protect_from_actions}
        document["properties"] = {"protectionPolicy": policy}
    return document


def member(scale_set: ScaleSet, vm: VM, expand: bool) -> Document:
    document = member_stub(scale_set, vm, protection=True)
    document["sku"] = {"name": scale_set.options.vm_size, "tier": "Standard"}
    properties = document.setdefault("properties", {})
    properties |= {"latestModelApplied": vm.latest_model, **_properties(scale_set, vm)}
    if expand:
        properties["instanceView"] = instance_view(scale_set, vm)
    return document


def only_instance_view(document: Document) -> Document:
    """What `$select=instanceView` leaves of a member: not its name, identity or protection."""
    kept = ("latestModelApplied", "instanceView", "provisioningState")
    properties = {name: value for name, value in document["properties"].items() if name in kept}
    return {"id": document["id"], "instanceId": document["instanceId"], "properties": properties}


def plain_vm(scale_set: ScaleSet, vm: VM, expand: bool, listed: bool = False) -> Document:
    """A VM by its own id, also a Flexible member. This resource has no field for protection."""
    properties = {
        "hardwareProfile": {"vmSize": scale_set.options.vm_size},
        **_properties(scale_set, vm),
    }
    own: Document = {}
    if not isinstance(scale_set, PlainVms):
        properties["virtualMachineScaleSet"] = {"id": scale_set.id}
    else:
        own["tags"] = scale_set.tags[vm.name]
        if scale_set.in_availability_set:
            properties["availabilitySet"] = {"id": scale_set.id}
    if scale_set.options.spot:
        properties["priority"] = "Regular" if vm.regular else "Spot"
    if expand:
        properties["instanceView"] = instance_view(scale_set, vm, listed)
    return {
        "name": vm.name,
        "id": scale_set.id_of(vm),
        "type": VM_TYPE,
        "location": scale_set.options.location,
        "properties": properties,
        **own,
        **_zones(vm),
    }


def instance_view(scale_set: ScaleSet, vm: VM, listed: bool = False) -> Document:
    """As `listed` among a resource group's VMs, it may say less."""
    quirks = scale_set.quirks
    statuses = [_provisioning_status(vm.provisioning, vm.error_code)]
    if vm.power:
        statuses.append(_status(f"PowerState/{vm.power}", "Info", f"VM {vm.power}"))
    view: Document = {"platformFaultDomain": vm.fault_domain, "statuses": statuses}
    if vm.in_standby_pool and (not listed or quirks.standby_vms_listed == "flagged"):
        view["isVMInStandbyPool"] = True
    if (not listed or quirks.flexible_list_has_health) and (state := scale_set.health_of(vm)):
        level = "Info" if state == "healthy" else "Warning"
        view["vmHealth"] = {"status": _status(f"HealthState/{state}", level, state)}
    return view


def _provisioning_status(state: str, error_code: str | None = None) -> Document:
    failed = state == "Failed"
    code = f"ProvisioningState/{state.lower()}"
    if failed and error_code:
        code += f"/{error_code}"
    return _status(code, "Error" if failed else "Info", f"Provisioning {state.lower()}")


def _storage_profile(scale_set: ScaleSet, image_version: int) -> Document:
    system = "Windows" if scale_set.options.windows else "Linux"
    if scale_set.options.managed_image:
        name = f"base-{image_version}" if image_version else "base"
        image = {"id": f"{scale_set.resource.group_id}/providers/Microsoft.Compute/images/{name}"}
    else:
        version = f"1.0.{image_version}" if image_version else "latest"
        image = {"publisher": "Simulated", "offer": system, "sku": "server", "version": version}
    disk: Document = {"osType": system, "createOption": "FromImage"}
    if scale_set.options.ephemeral_disk:
        disk["diffDiskSettings"] = {"option": "Local"}
    return {"osDisk": disk, "imageReference": image}


def _properties(scale_set: ScaleSet, vm: VM) -> Document:
    return {
        "vmId": vm.vm_id,
        "storageProfile": _storage_profile(scale_set, vm.image_version),
        "provisioningState": vm.provisioning,
        "timeCreated": vm.created.isoformat(),
    }


def _zones(vm: VM) -> Document:
    return {"zones": [vm.zone]} if vm.zone else {}


def _status(code: str, level: str, text: str) -> Document:
    return {"code": code, "level": level, "displayStatus": text}

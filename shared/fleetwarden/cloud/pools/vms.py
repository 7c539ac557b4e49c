"""The driver for plain VMs, which it starts and deallocates but never creates or deletes."""

from collections.abc import Mapping
from dataclasses import replace

from fleetwarden.cloud import polling
from fleetwarden.cloud.access import Json
from fleetwarden.cloud.errors import CloudError, make_failure, reading_reply
from fleetwarden.cloud.maintenance import acknowledge_event
from fleetwarden.cloud.pools.driver import Driver
from fleetwarden.cloud.pools.scale_set.parsing import (
    API,
    HEALTH_EXTENSIONS,
    is_spot,
    parse_member,
    parse_region,
)
from fleetwarden.cloud.pools.scale_set.reads import with_addresses
from fleetwarden.model.action import Acknowledge, Member, Remove, Repair, Start
from fleetwarden.model.capabilities import Capabilities, MetricScope, Removal
from fleetwarden.model.cost import VmSize
from fleetwarden.model.failure import Cause
from fleetwarden.model.pool_resource import MAX_VMS, TaggedVms, VmList
from fleetwarden.model.repair_policy import Step
from fleetwarden.model.resource import ResourceId
from fleetwarden.model.snapshot import Instance, Phase, Remark, Snapshot

REIMAGE_NEEDS = (
    "To reimage a managed disk, Azure may need the VM's original password and custom data, "
    "which fleetwarden does not have."
)

PROTECTED_TAG = "fleetwarden-protected"


class VmsDriver(Driver):
    _members: dict[str, ResourceId]
    """By name, in lower case."""

    async def observe(self) -> Snapshot:
        with reading_reply():
            ids = await self._ids()
        if len(ids) > MAX_VMS:
            message = f"it has {len(ids)} VMs, and a pool of plain VMs takes {MAX_VMS}"
            raise CloudError(make_failure(Cause.REFUSED, "TooManyVms", message))
        read = await self._azure.read_each(self._resource.subscription, self._read, ids)
        vms = {resource: vm for resource, vm in zip(ids, read, strict=True) if vm}
        if not vms:
            raise CloudError(
                make_failure(Cause.NOT_FOUND, "NoVms", f"{self._resource}: no VM found")
            )
        self._members = {resource.name.lower(): resource for resource in vms}
        others = {
            name: policy.resource
            for name, policy in self._fleet.items()
            if policy.mode == "active" and policy.resource != self._resource
        }
        with reading_reply():
            snapshot = parse_vms(vms, others)
        snapshot = replace(snapshot, can=Capabilities(self._kind.steps, Removal.DEALLOCATE))
        if missing := [each.name for each in ids if each not in vms]:
            remark = Remark("no_such_instance", f"Azure has no VM {', '.join(missing[:8])}", True)
            snapshot = replace(snapshot, remarks=(*snapshot.remarks, remark))
        if self._policy.needs_addresses:
            snapshot = await self._with_addresses(snapshot)
        return snapshot

    async def start(self, action: Start) -> str | None:
        return await self._post(action.instance, "start")

    async def remove(self, action: Remove) -> str | None:
        (member,) = action.instances
        return await self._post(member, "deallocate")

    async def repair(self, action: Repair) -> str | None:
        try:
            return await self._post(action.instance, action.verb)
        except CloudError as error:
            if action.verb != Step.REIMAGE or error.failure.cause is not Cause.REFUSED:
                raise
            message = f"{error.failure.message} {REIMAGE_NEEDS}"
            raise CloudError(error.failure.but(message=message)) from error

    async def acknowledge(self, call: Acknowledge) -> None:
        if call.resource not in (self._resource, *self._members.values()):
            raise self._cannot(f"acknowledge an event of {call.resource.name}")
        vms = [self._members[each.lower()].path for each in call.instance_ids]
        await acknowledge_event(self._azure, call, vms)

    async def _ids(self) -> list[ResourceId]:
        pool = self._resource
        if isinstance(pool, VmList):
            return list(pool.vms)
        if isinstance(pool, TaggedVms):
            path = f"{pool.group_path}/providers/Microsoft.Compute/virtualMachines"
            listed = [vm for vm in await self._azure.get_all(path, API) if is_member(pool, vm)]
        else:
            listed = (await self._azure.get(pool.path, API))["properties"].get("virtualMachines")
        return list(dict.fromkeys(ResourceId.parse(vm["id"]) for vm in listed or ()))

    async def _read(self, vm: ResourceId) -> Json | None:
        """A group's list gives no power states, so each VM is a call."""
        try:
            return await self._azure.get(vm.path, API | {"$expand": "instanceView"})
        except CloudError as error:
            if error.failure.cause is Cause.NOT_FOUND:
                return None
            raise

    async def _with_addresses(self, snapshot: Snapshot) -> Snapshot:
        groups: dict[str, list[Instance]] = {}
        for each in snapshot.instances:
            groups.setdefault(self._members[each.id.lower()].group_path.lower(), []).append(each)
        parts = [
            await with_addresses(
                self._azure,
                self._members[instances[0].id.lower()],
                replace(snapshot, instances=tuple(instances)),
                flexible=True,
            )
            for instances in groups.values()
        ]
        return replace(
            snapshot,
            instances=tuple(each for part in parts for each in part.instances),
            probe_problem=next((part.probe_problem for part in parts if part.probe_problem), None),
        )

    async def _post(self, member: Member, verb: str) -> str | None:
        reply = await self._azure.write("POST", f"{self._members[member.id.lower()]}/{verb}", API)
        return polling.poll_url(reply.headers)


def is_member(pool: ResourceId, vm: Json) -> bool:
    resource = ResourceId.parse(vm["id"])
    if isinstance(pool, VmList):
        return resource in pool.vms
    if isinstance(pool, TaggedVms):
        in_group = resource.group_path.lower() == pool.group_path.lower()
        return in_group and _tags(vm).get(pool.tag.lower()) == pool.value
    return str((vm["properties"].get("availabilitySet") or {}).get("id")).lower() == pool.key


def parse_vms(vms: Mapping[ResourceId, Json], other_pools: Mapping[str, ResourceId]) -> Snapshot:
    owners = {vm["name"]: _other_owner(vm, other_pools) for vm in vms.values()}
    shared = [f"{name} also belongs to {owner}" for name, owner in owners.items() if owner]
    text = f"{'; '.join(shared[:5])}. Each is left alone until one of the two lets it go"
    regions = {(each.subscription, parse_region(vm)) for each, vm in vms.items()}
    region = regions.pop()[1] if len(regions) == 1 else ""
    sizes = {_vm_size(vm) for vm in vms.values()}
    return Snapshot(
        capacity=len(vms),
        instances=tuple(_parse_vm(vm, bool(owners[vm["name"]])) for vm in vms.values()),
        region=region,
        limit=len(vms),
        remarks=(Remark("shared_instance", text, alert=True),) if shared else (),
        metric_home=MetricScope(tuple(vms), region=region),
        health_source=all(map(_reports_health, vms.values())),
        evictable=all(str(vm["properties"].get("priority")) == "Spot" for vm in vms.values()),
        vm_size=sizes.pop() if len(sizes) == 1 else None,
    )


def _vm_size(vm: Json) -> VmSize | None:
    name = (vm["properties"].get("hardwareProfile") or {}).get("vmSize")
    disk = (vm["properties"].get("storageProfile") or {}).get("osDisk") or {}
    return VmSize(str(name), str(disk.get("osType")).lower() == "windows") if name else None


def _parse_vm(vm: Json, shared: bool) -> Instance:
    instance = parse_member(vm, flexible=True)
    statuses = (vm["properties"].get("instanceView") or {}).get("statuses") or ()
    codes, phase = [str(each.get("code")).lower() for each in statuses], instance.phase
    if instance.is_off and any("allocation" in code for code in codes):
        phase = Phase.DEALLOCATED
    elif phase is Phase.FAILED and {"powerstate/stopping", "powerstate/stopped"} & {*codes}:
        phase = Phase.STOPPED  # A shutdown leaves an old failure standing, such as an extension's.
    tagged = _tags(vm).get(PROTECTED_TAG, "false").strip().lower() != "false"
    return replace(
        instance, phase=phase, protected=shared or tagged, spot=is_spot(vm["properties"])
    )


def _other_owner(vm: Json, other_pools: Mapping[str, ResourceId]) -> str | None:
    if any(tag.startswith("aks-managed-") for tag in _tags(vm)):
        return "an AKS cluster"
    if scale_set := vm["properties"].get("virtualMachineScaleSet"):
        return f"the scale set {ResourceId.parse(scale_set['id']).name}"
    return next((f"pool {name}" for name, pool in other_pools.items() if is_member(pool, vm)), None)


def _reports_health(vm: Json) -> bool:
    kinds = (str((each.get("properties") or {}).get("type")) for each in vm.get("resources") or ())
    return any(kind.lower() in HEALTH_EXTENSIONS for kind in kinds)


def _tags(vm: Json) -> dict[str, str]:
    return {name.lower(): str(value) for name, value in (vm.get("tags") or {}).items()}

"""Writing a scale set's capacity, and every action on a VM, from protecting to deleting it."""

from collections.abc import Callable
from functools import partial

from fleetwarden.sim import limits
from fleetwarden.sim.compute import steps
from fleetwarden.sim.compute.operations import MOMENT
from fleetwarden.sim.compute.plain_vms import PlainVms
from fleetwarden.sim.compute.scale_set import ScaleSet
from fleetwarden.sim.compute.vm import VM
from fleetwarden.sim.compute.vm_group import SKU_NOT_AVAILABLE
from fleetwarden.sim.messages import Refusal, Request, Response, bad_request, invalid, not_allowed
from fleetwarden.sim.routes import polling
from fleetwarden.sim.routes.compute.documents import member, scale_set_document
from fleetwarden.sim.routes.compute.quota import refuse_past_core_quota, refuse_past_quota
from fleetwarden.sim.routes.compute.reads import PLAIN_VMS, find_member, find_plain_vm
from fleetwarden.sim.routes.compute.subnet import refuse_past_subnet
from fleetwarden.sim.routes.routing import NAME, Route, member_route, metered, region_of, set_route
from fleetwarden.sim.world import World

STEP = f"({'|'.join(steps.STEPS)}|deallocate)"


def update(world: World, request: Request, scale_set: ScaleSet) -> Response:
    capacity = _requested_capacity(request, scale_set)
    expected = request.headers.get("if-match", "*")
    if expected not in ("*", scale_set.etag):
        message = f"If-Match is {expected}, but the ETag is {scale_set.etag}."
        raise Refusal(412, "PreconditionFailed", message)
    _refuse_during_upgrade(world, scale_set)
    new_vms = scale_set.missing(capacity)
    refuse_past_quota(world, scale_set, new_vms)
    refuse_past_subnet(scale_set, new_vms)
    if new_vms > 0 and scale_set.refuses_at_once and not scale_set.allocatable(new_vms):
        raise _sku_not_available(scale_set)
    headers = polling.accept(world, request, scale_set, scale_set.write_capacity(capacity))
    del headers["location"]
    body = scale_set_document(scale_set, scale_set.truth())
    return Response(200, body, headers | {"etag": scale_set.etag})


def delete_instances(world: World, request: Request, scale_set: ScaleSet) -> Response:
    ids = request.document().get("instanceIds")
    if not isinstance(ids, list) or not ids:
        raise invalid("instanceIds must name at least one instance.")
    vms = [_active_member(scale_set, str(instance_id)) for instance_id in ids]
    if scale_set.options.refuses_force and request.option("forcedeletion").lower() == "true":
        raise not_allowed(f"Force deletion is not supported for the VMs of {scale_set.name}.")
    _refuse_during_upgrade(world, scale_set)
    operation = scale_set.delete(list({vm.vm_id: vm for vm in vms}.values()))
    return Response(202, None, polling.accept(world, request, scale_set, operation))


def protect(world: World, request: Request, scale_set: ScaleSet, instance_id: str) -> Response:
    vm = _active_member(scale_set, instance_id)
    policy = (request.document().get("properties") or {}).get("protectionPolicy")
    if not isinstance(policy, dict):
        raise Refusal(501, "NotSimulated", "The simulator only updates a VM's protection.")
    vm.protect_from_scale_in = bool(policy.get("protectFromScaleIn"))
    vm.protect_from_actions = bool(policy.get("protectFromScaleSetActions"))
    operation = scale_set.operations.begin(of_the_set=False)
    scale_set.operations.finish_after(MOMENT, operation, lambda: None)
    headers = polling.accept(world, request, scale_set, operation)
    return Response(200, member(scale_set, vm, expand=False), headers)


def _requested_capacity(request: Request, scale_set: ScaleSet) -> int:
    sku = request.document().get("sku")
    capacity = sku.get("capacity") if isinstance(sku, dict) else None
    if capacity is None:
        raise Refusal(501, "NotSimulated", "The simulator only takes updates of sku.capacity.")
    limit = scale_set.options.size_limit
    if type(capacity) is not int or not 0 <= capacity <= limit:
        raise invalid(f"sku.capacity is {capacity!r}, but must be an integer from 0 to {limit}.")
    return capacity


def _active_member(scale_set: ScaleSet, instance_id: str) -> VM:
    vm = find_member(scale_set, scale_set.vms, instance_id)
    if not vm or vm.is_leaving:
        raise invalid(
            f"The provided instanceId {instance_id} is not an active "
            "Virtual Machine Scale Set VM instanceId."
        )
    return vm


def _refuse_during_upgrade(world: World, scale_set: ScaleSet) -> None:
    if world.quirks.refuses_scaling_during_upgrade and scale_set.is_upgrading:
        raise not_allowed(f"A rolling upgrade of {scale_set.name} is in progress.")


def _sku_not_available(scale_set: ScaleSet) -> Refusal:
    options = scale_set.options
    message = (
        "The requested VM size for resource 'Following SKUs have failed for Capacity Restrictions: "
        f"{options.vm_size}' is currently not available in location '{options.location}'. "
        "Please try another size or deploy to a different location or different zone."
    )
    return Refusal(409, SKU_NOT_AVAILABLE, message)


def step_member(
    world: World, request: Request, scale_set: ScaleSet, instance_id: str, step: str
) -> Response:
    if scale_set.options.flexible:
        raise bad_request(f"A VM of the Flexible scale set {scale_set.name} has its own id.")
    vm = find_member(scale_set, scale_set.vms, instance_id)
    if not vm:
        raise Refusal(404, "NotFound", f"{scale_set.name} has no instance {instance_id}.")
    return _order(world, request, scale_set, vm, step.lower())


def reimage_named(world: World, request: Request, scale_set: ScaleSet) -> Response:
    ids = request.document().get("instanceIds") if request.body else None
    if not isinstance(ids, list) or len(ids) != 1:  # With none, Azure reimages every VM.
        raise Refusal(501, "NotSimulated", "The simulator reimages one named VM at a time.")
    return _order(world, request, scale_set, _active_member(scale_set, str(ids[0])), "reimage")


def step_vm(world: World, request: Request, scale_set: ScaleSet, vm: VM, step: str) -> Response:
    if step.lower() == "reimage" and not scale_set.options.ephemeral_disk:
        _refuse_without_os_profile(scale_set, vm)
    return _order(world, request, scale_set, vm, step.lower())


def _refuse_without_os_profile(scale_set: ScaleSet, vm: VM) -> None:
    """A managed disk is made again from the password and custom data, which no client here has."""
    options = scale_set.options
    if not isinstance(scale_set, PlainVms) or options.custom_data or options.windows:
        raise invalid(f"Reimaging {vm.name} needs the osProfile that it was made with.")


def _order(world: World, request: Request, scale_set: ScaleSet, vm: VM, step: str) -> Response:
    if step in scale_set.refused_steps:
        raise bad_request(f"The operation '{step}' is not supported for {vm.name}.")
    if vm.is_leaving:
        raise not_allowed(f"The operation '{step}' is not allowed: {vm.name} is being deleted.")
    if step == "restart" and vm.power != "running":
        raise not_allowed(f"The operation 'restart' is not allowed: {vm.name} is not running.")
    if step == "deallocate" and scale_set.options.ephemeral_disk:
        raise not_allowed(
            f"The operation 'deallocate' is not supported: {vm.name} has an ephemeral OS disk."
        )
    if vm.operation or vm.provisioning == "Creating":
        raise Refusal(409, "Conflict", f"Another operation on {vm.name} is in progress.")
    if step == "deallocate":
        operation = scale_set.deallocate(vm)
        return Response(202, None, polling.accept(world, request, scale_set, operation))
    if vm.power == "deallocated" and not scale_set.options.spot:
        refuse_past_core_quota(world, scale_set, 1)  # In the other quotas it counts already.
    if scale_set.refuses_at_once and scale_set.lacks_room_for(vm):
        raise _sku_not_available(scale_set)
    return Response(202, None, polling.accept(world, request, scale_set, scale_set.order(vm, step)))


def _vm_route(action: str, handler: Callable[..., Response]) -> Route:
    """An action on a VM by its own id. The handler is given its set and the VM."""

    def handle(world: World, request: Request, group_id: str, name: str, *rest: str) -> Response:
        scale_set, vm = find_plain_vm(world, group_id, name, lagging=False)
        answer = partial(handler, world, request, scale_set, vm, *rest)
        return metered(world, limits.UPDATE_VM, vm.vm_id, region_of(scale_set), answer)

    return Route("POST", f"{PLAIN_VMS}/({NAME})/{action}", handle)


ROUTES = [
    set_route("PATCH", "", limits.UPDATE_SET, update),
    set_route("POST", "/delete", limits.DELETE_SET_VMS, delete_instances),
    set_route("POST", "/reimage", limits.STEP_SET_VMS, reimage_named),
    member_route("PUT", "", limits.UPDATE_SET_VM, protect),
    member_route("POST", f"/{STEP}", limits.UPDATE_SET_VM, step_member),
    _vm_route(STEP, step_vm),
]

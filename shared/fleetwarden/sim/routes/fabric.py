"""Service Fabric's calls for clusters, node types and operations. No write honours If-Match."""

from typing import Any

from fleetwarden.sim.compute.operations import Operation
from fleetwarden.sim.compute.vm import VM
from fleetwarden.sim.fabric import documents
from fleetwarden.sim.fabric.cluster import ACTIONS, CLUSTER_TYPE, NodeType
from fleetwarden.sim.messages import Document, Refusal, Request, Response, invalid
from fleetwarden.sim.routes.compute.quota import refuse_past_quota
from fleetwarden.sim.routes.compute.subnet import refuse_past_subnet
from fleetwarden.sim.routes.routing import GROUP, NAME, Route, find, page
from fleetwarden.sim.world import World

CLUSTER = f"{GROUP}/providers/{CLUSTER_TYPE}/{NAME}"
NODE_TYPE = f"({CLUSTER}/nodeTypes/{NAME})"
LOCATION = f"/subscriptions/{NAME}/providers/Microsoft.ServiceFabric/locations/{NAME}"


def get_cluster(world: World, request: Request, cluster_id: str) -> Response:
    cluster = find(world, world.fabric.clusters, cluster_id)
    return Response(200, documents.cluster_document(cluster))


def list_node_types(world: World, request: Request, cluster_id: str) -> Response:
    cluster = find(world, world.fabric.clusters, cluster_id)
    node_types = [each for each in world.fabric.node_types.values() if each.cluster is cluster]
    return page(world, request, node_types, documents.node_type_document)


def get_node_type(world: World, request: Request, type_id: str) -> Response:
    node_type = find(world, world.fabric.node_types, type_id)
    return Response(200, documents.node_type_document(node_type))


def list_skus(world: World, request: Request, type_id: str) -> Response:
    find(world, world.fabric.node_types, type_id)
    if world.quirks.fabric_skus == "refused":
        raise Refusal(404, "NotFound", "The node type has no skus.")
    is_empty = world.quirks.fabric_skus == "empty"
    return Response(200, {"value": []} if is_empty else documents.skus_document())


def poll(world: World, request: Request, only_result: str | None, name: str) -> Response:
    operation = world.fabric.operations.get(name.lower())
    if not operation:
        raise Refusal(404, "NotFound", f"There is no operation {name}.")
    if not only_result:
        with_error = world.quirks.fabric_success_carries_an_error
        return Response(200, documents.operation_document(operation, with_error))
    if operation.error_code:
        raise Refusal(400, operation.error_code, "The operation failed.")
    return Response(204 if operation.ended else 202)


def patch(world: World, request: Request, type_id: str) -> Response:
    node_type, body = _free_node_type(world, type_id), request.document()
    capacity = _sku_capacity(node_type, body)
    if capacity is not None:
        if node_type.primary and not world.quirks.fabric_patches_primary_types:
            raise invalid("The capacity of a primary node type cannot be patched.")
        _check_size(world, node_type, capacity)
    node_type.tags = body.get("tags", node_type.tags)
    if capacity is None:
        return Response(200, documents.node_type_document(node_type))
    operation = node_type.resize(capacity)
    if not world.quirks.fabric_patch_is_long_running:
        return Response(200, documents.node_type_document(node_type))
    return _accepted(world, request, node_type, operation, documents.node_type_document(node_type))


def put(world: World, request: Request, type_id: str) -> Response:
    """Whatever the body leaves out is lost."""
    node_type, body = _free_node_type(world, type_id), request.document()
    properties = body.get("properties")
    if not isinstance(properties, dict) or properties.get("isPrimary") != node_type.primary:
        raise invalid("properties.isPrimary is required, and cannot change.")
    count = properties.get("vmInstanceCount")
    if type(count) is not int or count == 0 or count < -1:
        raise invalid(f"vmInstanceCount is {count!r}, but must be positive or -1.")
    capacity = _sku_capacity(node_type, body)
    if capacity is None:
        capacity = node_type.capacity if count == -1 else count
    _check_size(world, node_type, capacity)
    node_type.tags, node_type.extra = body.get("tags", {}), properties
    node_type.counted = count != -1
    operation = node_type.resize(capacity)
    return _accepted(world, request, node_type, operation, documents.node_type_document(node_type))


def act(world: World, request: Request, type_id: str, verb: str) -> Response:
    node_type, body = _free_node_type(world, type_id), request.document()
    action = next(each for each in ACTIONS if each.lower() == verb.lower())
    update_type = body.get("updateType", "Default")
    if update_type not in ("Default", "ByUpgradeDomain"):
        raise invalid(f"'{update_type}' is not an updateType.")
    vms = _named(node_type, body.get("nodes"))
    if action in ("deleteNode", "deallocate"):
        if seeds := [vm.name for vm in vms if vm.instance_id in node_type.seeds]:
            raise invalid(f"{', '.join(seeds)}: a seed node cannot be removed.")
        if len(node_type.nodes) - len(vms) < node_type.bounds.minimum:
            raise invalid(f"{node_type.name} must keep {node_type.bounds.minimum} nodes.")
    operation = node_type.act(action, vms, update_type != "Default", bool(body.get("force")))
    return _accepted(world, request, node_type, operation, {})


def _free_node_type(world: World, type_id: str) -> NodeType:
    node_type = find(world, world.fabric.node_types, type_id)
    if node_type.operations.running:
        status = world.quirks.fabric_busy_status
        code = "Conflict" if status == 409 else "InvalidOperation"
        raise Refusal(status, code, f"Another operation on {node_type.name} is in progress.")
    return node_type


def _named(node_type: NodeType, names: Any) -> list[VM]:
    """With no names, every node."""
    nodes = node_type.nodes
    if unknown := [str(name) for name in names or () if name not in nodes]:
        raise invalid(f"{node_type.name} has no node {', '.join(unknown)}.")
    return [vm for name, vm in nodes.items() if not names or name in names]


def _sku_capacity(node_type: NodeType, body: Document) -> Any:
    sku = body.get("sku") or {}
    if sku.get("name", node_type.sku) != node_type.sku:
        raise invalid("sku.name is generated, and cannot change.")
    return sku.get("capacity")


def _check_size(world: World, node_type: NodeType, size: Any) -> None:
    low, high = node_type.bounds.minimum, node_type.bounds.maximum
    if type(size) is not int or not low <= size <= high:
        raise invalid(f"The size is {size!r}, but must be an integer from {low} to {high}.")
    refuse_past_quota(world, node_type.scale_set, node_type.scale_set.missing(size))
    refuse_past_subnet(node_type.scale_set, node_type.scale_set.missing(size))


def _accepted(
    world: World, request: Request, node_type: NodeType, operation: Operation, body: Document
) -> Response:
    world.fabric.operations[operation.name] = operation
    start = (
        f"{request.origin}/subscriptions/{node_type.resource.subscription}/providers"
        f"/Microsoft.ServiceFabric/locations/{node_type.cluster.location}/managedclusteroperation"
    )
    end = f"/{operation.name}?api-version={request.option('api-version')}"
    headers = {"azure-asyncoperation": f"{start}s{end}", "location": f"{start}results{end}"}
    return Response(202, body, headers)


ROUTES = [
    Route("GET", f"({CLUSTER})", get_cluster),
    Route("GET", f"({CLUSTER})/nodeTypes", list_node_types),
    Route("GET", NODE_TYPE, get_node_type),
    Route("GET", f"{NODE_TYPE}/skus", list_skus),
    Route("GET", f"{LOCATION}/managedClusterOperation(?:s|(Results))/({NAME})", poll),
    Route("PATCH", NODE_TYPE, patch),
    Route("PUT", NODE_TYPE, put),
    Route("POST", f"{NODE_TYPE}/({'|'.join(ACTIONS)})", act),
]

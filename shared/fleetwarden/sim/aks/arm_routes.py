"""The calls that Resource Manager passes on to AKS."""

from collections.abc import Callable
from dataclasses import replace

from fleetwarden.sim.aks import arm_documents
from fleetwarden.sim.aks.agent_pool import AgentPool
from fleetwarden.sim.aks.cluster import Cluster
from fleetwarden.sim.compute.operations import Operation
from fleetwarden.sim.limits import Bucket
from fleetwarden.sim.messages import Document, Refusal, Request, Response, invalid
from fleetwarden.sim.routes import polling
from fleetwarden.sim.routes.compute.subnet import refuse_past_subnet
from fleetwarden.sim.routes.routing import GROUP, NAME, Route, find, page
from fleetwarden.sim.world import World

PROVIDER = "Microsoft.ContainerService"
CLUSTER = f"({GROUP}/providers/{PROVIDER}/managedClusters/{NAME})"
POOL = f"{CLUSTER}/agentPools/({NAME})"
OPERATIONS = f"/subscriptions/{NAME}/providers/{PROVIDER}/locations/{NAME}"
PUT_BURST = 20
# Size, and refill a second. Whether each unlisted call has its own is unknown: here they share.
UNLISTED_CALLS, CLUSTER_READS, OPERATION_READS = (60, 1), (60, 1), (200, 2)


def get_cluster(world: World, request: Request, cluster_id: str) -> Response:
    return Response(200, arm_documents.cluster_document(_find(world, cluster_id)))


def list_credentials(world: World, request: Request, cluster_id: str) -> Response:
    cluster = _find(world, cluster_id)
    return Response(200, arm_documents.credentials_document(cluster, request.origin))


def list_pools(world: World, request: Request, cluster_id: str) -> Response:
    def write(pool: AgentPool) -> Document:
        document = arm_documents.pool_document(pool)
        if not world.quirks.aks_list_has_etags:
            del document["properties"]["eTag"]
        return document

    return page(world, request, list(_find(world, cluster_id).pools.values()), write)


def get_pool(world: World, request: Request, pool: AgentPool) -> Response:
    return Response(200, arm_documents.pool_document(pool))


def list_machines(world: World, request: Request, pool: AgentPool) -> Response:
    machines = list(pool.listed().items())
    return page(world, request, machines, lambda each: arm_documents.machine_document(pool, *each))


def put_pool(world: World, request: Request, pool: AgentPool) -> Response:
    bucket = Bucket("PutAgentPool", pool.resource.key, refill=1, burst=PUT_BURST)
    if world.enforce_limits and (throttled := world.limits.take([bucket], world.now)):
        refusal = Refusal(429, "Throttled", "The PutAgentPool request limit has been exceeded.")
        return Response(429, refusal.bare().body, throttled.headers)
    if request.headers.get("if-match", pool.etag).strip('"') not in ("*", pool.etag):
        raise Refusal(412, "PreconditionFailed", "The eTag does not match.")
    _refuse_clash(pool)
    count = _requested_count(request, pool)
    if pool.options.autoscaling and world.quirks.aks_refuses_count_beside_autoscaler:
        raise invalid("The count of a pool cannot be set while its cluster autoscaler is on.")
    _refuse_past_quota(world, pool, count)
    refuse_past_subnet(pool.scale_set, count - len(pool.active) - len(pool.parked))
    properties = request.document()["properties"]
    pool.settings = {name: properties[name] for name in pool.settings if name in properties}
    headers = _accept(world, request, pool, pool.resize(count))
    del headers["location"]
    return Response(200, arm_documents.pool_document(pool), headers)


def delete_machines(world: World, request: Request, pool: AgentPool) -> Response:
    names = request.document().get("machineNames")
    if not isinstance(names, list) or not names:
        raise invalid("machineNames must name at least one machine.")
    _refuse_clash(pool)
    vms = [vm for name in set(map(str, names)) if (vm := pool.machine(name))]
    if len(vms) < len(names):
        raise invalid(f"Cannot find every one of these machines in the pool: {names}.")
    if sum(vm not in vms for vm in pool.active) < pool.options.fewest:
        raise invalid("A system pool must keep at least one node.")
    return Response(202, None, _accept(world, request, pool, pool.delete_machines(vms)))


def _requested_count(request: Request, pool: AgentPool) -> int:
    try:
        sized = request.document()["properties"]
        if pool.options.type == "VirtualMachines":
            if "count" in sized:
                raise invalid("A pool of type VirtualMachines has no count.")
            [sized] = sized["virtualMachinesProfile"]["scale"]["manual"]
        count = sized["count"]
    except (LookupError, TypeError, ValueError):
        raise invalid("The body must be the whole agent pool, with its count.") from None
    if type(count) is not int or not pool.options.fewest <= count <= pool.options.most:
        raise invalid(f"The count must be from {pool.options.fewest} to {pool.options.most}.")
    return count


def _refuse_clash(pool: AgentPool) -> None:
    if pool.is_busy:
        message = f"Operation is not allowed: another operation ({pool.state}) is in progress."
        raise Refusal(409, "OperationNotAllowed", message)
    if pool.stopped:
        raise Refusal(400, "OperationNotAllowed", "The agent pool is stopped.")


def _refuse_past_quota(world: World, pool: AgentPool, count: int) -> None:
    if world.core_quota is None:
        return
    pools = world.agent_pools.values()
    left = world.core_quota - sum(len(each.active) * each.options.cores for each in pools)
    asked = (count - len(pool.active)) * pool.options.cores
    if asked > max(0, left):
        message = f"left regional vcpu quota {left}, requested quota {asked}"
        raise Refusal(400, "ErrCode_InsufficientVCPUQuota", f"Insufficient vcpu quota: {message}")


def _accept(
    world: World, request: Request, pool: AgentPool, operation: Operation
) -> dict[str, str]:
    return polling.accept(world, request, pool.scale_set, operation, PROVIDER)


def _find(world: World, cluster_id: str) -> Cluster:
    cluster = find(world, world.clusters, cluster_id)
    cluster.watch()
    return cluster


def _on_pool(method: str, path: str, handler: Callable[..., Response]) -> Route:
    def handle(world: World, request: Request, cluster_id: str, name: str) -> Response:
        if not (pool := _find(world, cluster_id).pools.get(name.lower())):
            raise Refusal(404, "NotFound", f"There is no agent pool '{name}'.")
        return handler(world, request, pool)

    return Route(method, POOL + path, handle, write_error=Refusal.bare)


def _metered(route: Route, name: str = "", bucket: tuple[int, int] = UNLISTED_CALLS) -> Route:
    def handle(world: World, request: Request, *arguments: str) -> Response:
        path = request.path.lower()
        owner = path if name == "cluster" else path.split("/")[2]
        if world.enforce_limits and not world.aks_buckets.take((owner, name), *bucket, world.now):
            refusal = Refusal(429, "Throttled", "The request limit has been exceeded.")
            return Response(429, refusal.bare().body, {"retry-after": "1"})
        return route.handler(world, request, *arguments)

    return replace(route, handler=handle)


ROUTES = [
    _metered(_on_pool("GET", "", get_pool)),
    _metered(_on_pool("GET", "/machines", list_machines)),
    _on_pool("PUT", "", put_pool),
    _metered(_on_pool("POST", "/deleteMachines", delete_machines)),
    _metered(Route("GET", f"{CLUSTER}/agentPools", list_pools)),
    _metered(Route("POST", f"{CLUSTER}/listClusterUserCredential", list_credentials)),
    _metered(Route("GET", CLUSTER, get_cluster), "cluster", CLUSTER_READS),
    _metered(
        Route("GET", f"{OPERATIONS}/operations/({NAME})", polling.poll_unmetered),
        "operations",
        OPERATION_READS,
    ),
]

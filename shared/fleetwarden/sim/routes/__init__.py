"""Every call that the simulated Azure answers."""

from collections.abc import Sequence
from functools import lru_cache

from fleetwarden.sim.aks import arm_routes, kubernetes_routes
from fleetwarden.sim.messages import Refusal, Request, Response
from fleetwarden.sim.routes import (
    authorization,
    autoscale,
    control,
    control_capacity,
    devops,
    fabric,
    inventory,
    logs,
    maintenance,
    metrics,
    network,
    polling,
    prices,
    queues,
)
from fleetwarden.sim.routes.compute import quota, reads, writes
from fleetwarden.sim.routes.routing import Route
from fleetwarden.sim.world import World

ROUTES = [
    *reads.ROUTES,
    *metrics.ROUTES,
    *polling.ROUTES,
    *writes.ROUTES,
    *quota.ROUTES,
    *prices.ROUTES,
    *devops.ROUTES,
    *fabric.ROUTES,
    *maintenance.ROUTES,
    *network.ROUTES,
    *autoscale.ROUTES,
    *logs.ROUTES,
    *control.ROUTES,
    *control_capacity.ROUTES,
    *inventory.ROUTES,
    *authorization.ROUTES,
    *arm_routes.ROUTES,
    *kubernetes_routes.ROUTES,
    *queues.ROUTES,
]


@lru_cache(maxsize=4096)
def _find_route(method: str, path: str) -> tuple[Route, Sequence[str]] | None:
    for route in ROUTES:
        if route.method == method and (match := route.pattern.fullmatch(path)):
            return route, match.groups()
    return None


def answer(world: World, request: Request) -> Response:
    if found := _find_route(request.method, request.path):
        route, arguments = found
        return route.answer(world, request, arguments)
    # Not a 404, which a client could take for Azure's word that something is gone.
    message = f"The simulator does not answer {request.method} {request.path}."
    return Refusal(501, "NotSimulated", message).wrapped()

"""The /simulator/ routes, which Azure lacks. With them a person moves the clock, changes the load,
breaks a VM, and makes the changes that they would make in Azure with `az`.
"""

import sys
from dataclasses import replace
from datetime import datetime, timedelta

from fleetwarden.sim.aks.agent_pool import AgentPool
from fleetwarden.sim.compute.options import SHORTEST_NOTICE
from fleetwarden.sim.compute.scale_set import ScaleSet
from fleetwarden.sim.compute.vm import CURES
from fleetwarden.sim.messages import Document, Request, Response, bad_request
from fleetwarden.sim.routes.routing import Route
from fleetwarden.sim.world import Grant, World

# Every minute on the way is simulated, so a mistyped year would hang the server.
LONGEST_JUMP = timedelta(days=90)

SWITCHES = ("autoscale", "automatic_repairs", "terminate_notice", "health_extension")


def set_clock(world: World, request: Request) -> Response:
    text = request.document().get("now", "")
    try:
        moment = datetime.fromisoformat(str(text))
    except ValueError:
        raise bad_request(f'"now" must be an ISO 8601 time, not {text!r}.') from None
    if moment.tzinfo and moment - world.now > LONGEST_JUMP:
        raise bad_request(
            f'"now" may be at most {LONGEST_JUMP.days} days after {world.now.isoformat()}.'
        )
    try:
        world.advance_to(moment)
    except (ValueError, OverflowError) as error:
        raise bad_request(f'"now" is refused: {error}.') from None
    return Response(200, {"now": world.now.isoformat()})


def set_demand(world: World, request: Request) -> Response:
    body = request.document()
    scale_set, demand = named_set(world, body), body.get("demand", "")
    if type(demand) not in (int, float) or not 0 <= demand <= sys.float_info.max:
        raise bad_request(f'"demand" must be a number of busy VMs, 0 or more, not {demand!r}.')
    (world.loads.get(scale_set.resource.key) or scale_set).demand = float(demand)
    return Response(200, {"resource": scale_set.id, "demand": demand})


def break_vm(world: World, request: Request) -> Response:
    body = request.document()
    scale_set = named_set(world, body)
    instance, cure = str(body.get("instance", "")), body.get("cure", "restart")
    known = [vm.instance_id for vm in scale_set.vms]
    if instance not in known:
        listed = ", ".join(known) or "none"
        raise bad_request(f'"instance" must be an instance id, not {instance!r}. Known: {listed}')
    if cure not in (*CURES, None):
        raise bad_request(f'"cure" must be {", ".join(CURES)} or null, not {cure!r}.')
    scale_set.break_vm(instance, cure)
    return Response(200, {"resource": scale_set.id, "instance": instance, "cure": cure})


def sets_by_id(world: World) -> dict[str, ScaleSet]:
    """The VMs of every kind of pool, under each id that may name them."""
    others: dict[str, ScaleSet] = {
        **{key: each.scale_set for key, each in world.fabric.node_types.items()},
        **{key: each.scale_set for key, each in world.agent_pools.items()},
        **{each.resource.key: each for each in world.machines},
        **{each.id_of(vm).lower(): each for each in world.machines for vm in each.vms},
    }
    return world.scale_sets | others


def named_set(world: World, body: Document) -> ScaleSet:
    resource = body.get("resource", "")
    scale_set = sets_by_id(world).get(str(resource).lower())
    if not scale_set:
        known = ", ".join(each.id for each in world.scale_sets.values()) or "none"
        raise bad_request(f'"resource" must be a scale set\'s id, not {resource!r}. Known: {known}')
    return scale_set


def no_token_needed(request: Request) -> None:
    """No token is needed."""


def grant(world: World, request: Request) -> Response:
    body = request.document()
    scope, actions = str(body.get("scope", "")).rstrip("/"), body.get("actions")
    if not scope.lower().startswith("/subscriptions/"):
        raise bad_request('"scope" must be the id of a subscription, a group or a resource.')
    if not (isinstance(actions, list) and all(isinstance(each, str) for each in actions)):
        raise bad_request('"actions" must be a list, such as ["Microsoft.Compute/*"].')
    principal = str(body["principal"]).lower() if body.get("principal") else None
    world.grants.append(Grant(scope, actions, principal=principal))
    return Response(200, body)


def configure(world: World, request: Request) -> Response:
    changes = dict(request.document())
    resource = str(changes.pop("resource", "")).lower()
    if not changes or not all(k in SWITCHES and type(v) is bool for k, v in changes.items()):
        raise bad_request(f"Set any of these to true or false: {', '.join(SWITCHES)}.")
    agent_pools = world.agent_pools
    autoscale = changes.pop("autoscale", None)
    if scale_set := world.scale_sets.get(resource):
        _set_up(scale_set, changes)
    elif changes or resource not in (*agent_pools, *world.fabric.node_types):
        raise bad_request(
            '"resource" must be the id of a scale set or, for "autoscale" alone, of an agent pool '
            "or a node type."
        )
    if autoscale is not None:
        _switch_autoscale(world, resource, agent_pools.get(resource), autoscale)
    return Response(200, request.document())


def _set_up(scale_set: ScaleSet, changes: dict[str, bool]) -> None:
    options = scale_set.options
    values = {
        "automatic_repairs": "Replace" if changes.get("automatic_repairs") else None,
        "terminate_notice": SHORTEST_NOTICE if changes.get("terminate_notice") else None,
        "health_extension": changes.get("health_extension"),
    }
    chosen = {key: values[key] for key in changes}
    try:
        replace(options, **chosen)  # type: ignore[arg-type]
    except ValueError as error:
        raise bad_request(f"That is refused: {error}.") from None
    vars(options).update(chosen)


def _switch_autoscale(world: World, resource: str, pool: AgentPool | None, on: bool) -> None:
    if pool:
        pool.options.autoscaling = on
    for key, setting in world.autoscale_settings.items():
        if setting.target.key == resource:
            world.autoscale_settings[key] = replace(setting, enabled=on)


ROUTES = [
    Route("POST", "/simulator/clock", set_clock, no_token_needed),
    Route("POST", "/simulator/demand", set_demand, no_token_needed),
    Route("POST", "/simulator/break", break_vm, no_token_needed),
    Route("POST", "/simulator/grant", grant, no_token_needed),
    Route("POST", "/simulator/configure", configure, no_token_needed),
]

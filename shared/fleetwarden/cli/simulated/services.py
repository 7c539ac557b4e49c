"""Builds a simulated service: a scale set for each member, behind one load balancer."""

import itertools
import math
from functools import partial

from fleetwarden.cli.simulated.pools import (
    AZURE_LIMIT,
    BUSY_AT_TARGET,
    SimulatedPool,
    daily_demand,
    first_size,
)
from fleetwarden.model.policy import Service
from fleetwarden.sim import ScaleSet, SharedLoad, SimulatedAzure

ZONES = ("1", "2", "3")
CORES_PER_WEIGHT = 2


def add_service(azure: SimulatedAzure, service: Service) -> SimulatedPool:
    """It starts, and has always run, on its first regular member, as it would before Spot."""
    members, demand = service.members, daily_demand(service)
    spot = [
        name for name, each in members.items() if "spot" in f"{name} {each.resource.name}".lower()
    ]
    zone_of = dict(zip(spot, itertools.cycle(ZONES)))
    home = next((name for name in members if name not in spot), next(iter(members)))
    group, weight = members[home].resource.group_path, members[home].weight
    balancer = f"{group}/providers/Microsoft.Network/loadBalancers/{service.resource.name}"
    sets = {
        name: azure.add_scale_set(
            member.resource.path,
            math.ceil(first_size(service) / weight) if name == home else 0,
            spot="Delete" if name in spot else None,
            zones=(zone_of[name],) if name in spot else ZONES,
            cores=CORES_PER_WEIGHT * member.weight,
            health_extension=True,
            backend_pools=[f"{balancer}/backendAddressPools/default"],
        )
        for name, member in members.items()
    }
    weights = [member.weight for member in members.values()]
    load = azure.share_load(list(sets.values()), demand=demand, weights=weights)
    sets[home].cpu.past_size = lambda at: min(
        AZURE_LIMIT, math.floor(demand(at) / BUSY_AT_TARGET / weight) + 1
    )
    shares = {each.id: partial(_share, load, each) for each in sets.values()}
    return SimulatedPool(demand, lambda: round(load.serving), list(shares), shares=shares)


def _share(load: SharedLoad, member: ScaleSet) -> float:
    return load.weights[member] * len(member.serving) / (load.serving or 1)

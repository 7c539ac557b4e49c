"""Builds a simulated pool of each kind from its policy, with synthetic demand."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from fleetwarden.model.policy import Policy
from fleetwarden.model.pool_resource import ELASTIC_POOL, MAX_VMS, ElasticPool, TaggedVms, VmList
from fleetwarden.model.resource import AGENT_POOL, AVAILABILITY_SET, NODE_TYPE, SCALE_SET, VM
from fleetwarden.sim import SimulatedAzure
from fleetwarden.sim.aks.cluster import NODE_CPU
from fleetwarden.sim.devops.workday import Workday
from fleetwarden.sim.messages import Document
from fleetwarden.sim.series import value_at
from fleetwarden.sim.traffic import synthetic_demand

AZURE_LIMIT = 1000
PEAK_SHARE_OF_MAX = 0.5
BUSY_AT_TARGET = 0.6
"""A signal other than CPU is at its target when the VMs are this busy."""
BUSY_AT_SCALE_OUT, BUSY_AT_SCALE_IN = 0.75, 0.25

Demand = Callable[[datetime], float]
"""In fully busy VMs."""

PODS_PER_BUSY_NODE = 4
POD_MILLICORES = 450
BUSY_SHARE_OF_MAX = 0.25
"""An elastic pool's average busy agents at the peak. Bursts reach more than twice that."""


@dataclass(frozen=True)
class SimulatedPool:
    demand: Demand
    serving: Callable[[], int]
    metric_resources: Sequence[str]
    """The resources that have its metrics."""
    dimensions: Mapping[str, str] = field(default_factory=dict)
    metrics: Sequence[str] = ("percentage cpu",)
    """The metrics that the simulator computes by itself, in lower case."""
    shares: Mapping[str, Callable[[], float]] = field(default_factory=dict)
    """The part of a total that each of `metric_resources` reports. Default: all of it."""


def daily_demand(policy: Policy) -> Demand:
    peak = min(policy.instances.max, AZURE_LIMIT) * PEAK_SHARE_OF_MAX
    return lambda at: peak * synthetic_demand(at)


def first_size(policy: Policy) -> int:
    return min(AZURE_LIMIT, policy.instances.clamp(1))


def add_scale_set(azure: SimulatedAzure, policy: Policy, **options: Any) -> SimulatedPool:
    """It also gets an autoscale setting, which is disabled."""
    demand = daily_demand(policy)
    scale_set = azure.add_scale_set(
        policy.resource.path,
        first_size(policy),
        demand=demand,
        **{"zones": ("1", "2", "3"), "health_extension": True} | options,
    )
    scale_set.cpu.past_size = lambda at: math.floor(demand(at) / BUSY_AT_TARGET) + 1
    name = f"{policy.resource.name}-autoscale"
    azure.add_autoscale_setting(name, scale_set.id, enabled=False, profiles=[cpu_profile(policy)])
    return SimulatedPool(demand, lambda: len(scale_set.serving), [scale_set.id])


def cpu_profile(policy: Policy) -> Document:
    """Typical CPU rules, for `import` and `backtest` to read."""
    least, most = str(policy.instances.min), str(policy.instances.max)
    rules = [
        {
            "metricTrigger": {
                "metricName": "Percentage CPU",
                "metricResourceUri": policy.resource.path,
                "timeGrain": "PT1M",
                "statistic": "Average",
                "timeWindow": "PT10M",
                "timeAggregation": "Average",
                "operator": operator,
                "threshold": 100 * busy,
            },
            "scaleAction": {
                "direction": way,
                "type": "ChangeCount",
                "value": "1",
                "cooldown": "PT5M",
            },
        }
        for operator, busy, way in (
            ("GreaterThan", BUSY_AT_SCALE_OUT, "Increase"),
            ("LessThan", BUSY_AT_SCALE_IN, "Decrease"),
        )
    ]
    capacity = {"minimum": least, "maximum": most, "default": least}
    return {"name": "default", "capacity": capacity, "rules": rules}


def add_agent_pool(azure: SimulatedAzure, policy: Policy) -> SimulatedPool:
    """It runs a deployment whose replicas follow the day's demand."""
    demand, resource = daily_demand(policy), policy.resource
    pool = azure.add_agent_pool(
        resource.path, first_size(policy), demand=demand, zones=("1", "2", "3")
    )
    azure.clusters[resource.parent_path.lower()].deploy(
        pool.name,
        lambda at: math.ceil(PODS_PER_BUSY_NODE * value_at(pool.scale_set.demand, at)),
        millicores=POD_MILLICORES,
        selector={"agentpool": pool.name},
    )
    return SimulatedPool(
        demand,
        lambda: len(pool.ready),
        [resource.parent_path],
        {"nodepool": pool.name, "node": "every"},
        metrics=("percentage cpu", NODE_CPU, "nodes_for_pods"),
    )


def add_node_type(azure: SimulatedAzure, policy: Policy) -> SimulatedPool:
    """A secondary node type, in a Standard cluster."""
    demand, size = daily_demand(policy), max(1, first_size(policy))
    nodes = azure.fabric.add_node_type(
        policy.resource.path, size, counted=False, demand=demand, health_extension=True
    ).scale_set
    return SimulatedPool(demand, lambda: len(nodes.serving), [nodes.id])


def add_elastic_pool(azure: SimulatedAzure, policy: Policy) -> SimulatedPool:
    """Its demand is a working day of jobs."""
    resource, size = policy.resource, first_size(policy)
    assert isinstance(resource, ElasticPool)
    most = min(policy.instances.max, AZURE_LIMIT)
    pool = azure.devops.add_pool(
        resource.organization, resource.number, size, max_capacity=most, desired_idle=size
    )
    Workday(pool, most * BUSY_SHARE_OF_MAX, seed=resource.number)
    pool.scale_set.demand = lambda _: len(pool.busy)
    return SimulatedPool(
        lambda _: len(pool.jobs),
        lambda: len(pool.idle) + len(pool.busy),
        [pool.scale_set.id],
        metrics=("percentage cpu", "jobs"),
    )


def add_vms(azure: SimulatedAzure, policy: Policy) -> SimulatedPool:
    """All but the first few VMs start deallocated."""
    pool, demand = policy.resource, daily_demand(policy)
    stem = pool.value if isinstance(pool, TaggedVms) and pool.value.isalnum() else pool.name
    names = [f"{stem}-{number}" for number in range(min(MAX_VMS, max(1, policy.instances.max)))]
    groups = {pool.group_path: names}
    options: dict[str, Any] = {"zones": ("1", "2", "3")}
    if isinstance(pool, VmList):
        groups = {}
        for vm in pool.vms:
            groups.setdefault(vm.group_path, []).append(vm.name)
    elif isinstance(pool, TaggedVms):
        options["tags"] = {pool.tag: pool.value}
    else:
        options = {"availability_set": pool.name, "fault_domains": 2}

    sets = []
    for group, members in groups.items():
        machines = azure.add_vms(
            group,
            members,
            demand=lambda at: demand(at) / len(groups),
            health_extension=True,
            **options,
        )
        machines.park(*members[max(1, first_size(policy) // len(groups)) :])
        sets.append(machines)
    metric_resources = [each.id_of(vm) for each in sets for vm in each.vms]
    return SimulatedPool(demand, lambda: sum(len(each.serving) for each in sets), metric_resources)


BUILDERS: dict[str, Callable[[SimulatedAzure, Policy], SimulatedPool]] = {
    AGENT_POOL: add_agent_pool,
    ELASTIC_POOL: add_elastic_pool,
    SCALE_SET: add_scale_set,
    NODE_TYPE: add_node_type,
    AVAILABILITY_SET: add_vms,
    VM: add_vms,
}

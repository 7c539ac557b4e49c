"""Everything that exists in the simulated Azure, and the ways to set it up."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from random import Random
from typing import Any

from fleetwarden.sim.aks.agent_pool import AgentPool, PoolOptions
from fleetwarden.sim.aks.cluster import POOL_TYPE, Cluster
from fleetwarden.sim.clock import Clock
from fleetwarden.sim.compute.operations import Operation
from fleetwarden.sim.compute.options import Options
from fleetwarden.sim.compute.plain_vms import AVAILABILITY_SET_TYPE, PlainVms
from fleetwarden.sim.compute.scale_set import ScaleSet
from fleetwarden.sim.compute.shared_load import SharedLoad
from fleetwarden.sim.compute.sizes import Size
from fleetwarden.sim.context import Context
from fleetwarden.sim.devops.provider import DevOps
from fleetwarden.sim.fabric.provider import Fabric
from fleetwarden.sim.identifiers import ResourceId
from fleetwarden.sim.limits import Limits, SecondBuckets
from fleetwarden.sim.messages import Document
from fleetwarden.sim.prices import PriceList
from fleetwarden.sim.quirks import Quirks
from fleetwarden.sim.series import Series, Varying

SCALE_SET_TYPE = "Microsoft.Compute/virtualMachineScaleSets"
SERVICE_BUS_TYPES = (
    "microsoft.servicebus/namespaces/queues",
    "microsoft.servicebus/namespaces/topics/subscriptions",
)
STORAGE_QUEUE_TYPE = "microsoft.storage/storageaccounts/queueservices/queues"


@dataclass(frozen=True)
class AutoscaleSetting:
    name: str
    target: ResourceId
    enabled: bool
    profiles: Sequence[Document]


@dataclass(frozen=True)
class QueryResult:
    columns: list[tuple[str, str]]
    rows: list[list[Any]]
    partial: bool


@dataclass(frozen=True)
class Grant:
    """A role and its assignment. It is listed, but no call is refused for want of one."""

    scope: str
    actions: Sequence[str]
    not_actions: Sequence[str] = ()
    principal: str | None = None  # None: whoever calls


@dataclass(slots=True)
class Quotas:
    """In cores, for each subscription in each region. Deallocated VMs count. None: no limit."""

    cores: int | None = None  # of regular VMs
    spot: int | None = None
    families: dict[str, int] = field(default_factory=dict)  # of regular VMs, by `Size.family`


class World:
    """Dictionaries are keyed in lower case."""

    def __init__(self, now: datetime, quirks: Quirks, seed: int) -> None:
        self.quirks = quirks
        # One limit over both priorities, for when it does not matter which quota runs out.
        self.core_quota: int | None = None
        self.quotas, self.prices = Quotas(), PriceList()
        self.page_size = 50
        self.batch_allowed = True
        self.enforce_limits = True
        self.limits, self.aks_buckets = Limits(), SecondBuckets()
        self.grants = [Grant("", ["*"])]
        self.resources: dict[str, ResourceId] = {}
        self.scale_sets: dict[str, ScaleSet] = {}
        self.loads: dict[str, SharedLoad] = {}  # by each member's id
        self.machines: list[PlainVms] = []
        self.clusters: dict[str, Cluster] = {}
        self.operations: dict[str, Operation] = {}
        self.autoscale_settings: dict[tuple[str, str], AutoscaleSetting] = {}
        self.metrics: dict[tuple[str, str, str], list[Series]] = {}  # resource, namespace, name
        self.bus_queues: dict[str, Varying[int]] = {}
        self.storage_queues: dict[tuple[str, str], Varying[int]] = {}  # account, queue
        self.query_results: dict[str, QueryResult] = {}
        self.event_grid: list[Document] = []  # published envelopes, for the caller to drain
        self._clock = Clock(now)
        publish = self.event_grid.append
        self._context = Context(self._clock, quirks, Random(seed), self._register, publish)
        self.devops = DevOps(self.add_scale_set)
        self.fabric = Fabric(self._context, self.add_scale_set)

    @property
    def now(self) -> datetime:
        return self._clock.now

    @property
    def agent_pools(self) -> dict[str, AgentPool]:
        pools = (pool for cluster in self.clusters.values() for pool in cluster.pools.values())
        return {pool.resource.key: pool for pool in pools}

    def advance(self, duration: timedelta) -> None:
        self._clock.advance_to(self.now + duration)

    def advance_to(self, moment: datetime) -> None:
        self._clock.advance_to(moment)

    def add_scale_set(
        self, resource_id: str, capacity: int, *, demand: Varying[float] = 0.0, **options: Any
    ) -> ScaleSet:
        """`demand` is in fully busy VMs. `options` are the fields of `Options`."""
        resource = ResourceId.parse(resource_id)
        if resource.type.lower() != SCALE_SET_TYPE.lower():
            raise ValueError(f"'{resource_id}' is not a scale set's id")
        if resource.key in self.scale_sets:
            raise ValueError(f"'{resource_id}' already exists")
        scale_set = ScaleSet(resource, capacity, demand, Options(**options), self._context)
        self.scale_sets[self._register(resource_id).key] = scale_set
        return scale_set

    def share_load(
        self,
        sets: Sequence[ScaleSet],
        *,
        demand: Varying[float] = 0.0,
        weights: Sequence[float] | None = None,
    ) -> SharedLoad:
        """`demand` is in fully busy VMs of weight 1. It replaces each set's own, past included."""
        if taken := [each.name for each in sets if each.resource.key in self.loads]:
            raise ValueError(f"{taken[0]} already shares a load")
        load = SharedLoad(sets, demand, [1] * len(sets) if weights is None else weights)
        self.loads |= {each.resource.key: load for each in sets}
        return load

    def add_vms(
        self,
        group_id: str,
        names: Sequence[str],
        *,
        availability_set: str | None = None,
        demand: Varying[float] = 0.0,
        **options: Any,
    ) -> PlainVms:
        """`options` are the fields of `Options`."""
        kind = AVAILABILITY_SET_TYPE if availability_set else "Microsoft.Compute/virtualMachines"
        resource = self._register(f"{group_id}/providers/{kind}/{availability_set or names[0]}")
        setup = Options(flexible=True, **options)
        machines = PlainVms(resource, list(names), demand, setup, self._context)
        for vm in machines.vms:
            self._register(machines.id_of(vm))
        self.machines.append(machines)
        return machines

    def add_agent_pool(
        self, resource_id: str, count: int, *, demand: Varying[float] = 0.0, **options: Any
    ) -> AgentPool:
        """Adds its cluster too, if that is new. `options` are the fields of `PoolOptions`."""
        resource = ResourceId.parse(resource_id)
        if resource.type.lower() != POOL_TYPE.lower() or resource.key in self.resources:
            raise ValueError(f"'{resource_id}' is not a new agent pool's id")
        parent = self._register(resource_id.rsplit("/", 2)[0])
        if parent.key not in self.clusters:
            self.clusters[parent.key] = Cluster(parent, self._context)
        cluster = self.clusters[parent.key]
        pool = cluster.add_pool(self._register(resource_id), count, demand, PoolOptions(**options))
        if pool.options.type == "VirtualMachineScaleSets":
            self.scale_sets[self._register(pool.scale_set.id).key] = pool.scale_set
        return pool

    def add_autoscale_setting(
        self, name: str, target_id: str, enabled: bool = True, profiles: Sequence[Document] = ()
    ) -> None:
        """Adds or replaces a setting in its target's group. It is listed, but never scales."""
        target = ResourceId.parse(target_id)
        key = target.group_id.lower(), name.lower()
        self.autoscale_settings[key] = AutoscaleSetting(name, target, enabled, profiles)

    def set_metric(
        self,
        resource_id: str,
        name: str,
        value: Varying[float | None],
        dimensions: dict[str, str] | None = None,
        namespace: str | None = None,
    ) -> None:
        """Adds or replaces one series, its past included."""
        resource = self._register(resource_id)
        key = resource.key, (namespace or resource.type).lower(), name.lower()
        new = Series.of(dimensions or {}, value)
        others = [old for old in self.metrics.get(key, []) if old.dimensions != new.dimensions]
        self.metrics[key] = [*others, new]

    def set_queue(self, resource_id: str, depth: Varying[int]) -> None:
        resource = ResourceId.parse(resource_id)
        if resource.type.lower() in SERVICE_BUS_TYPES:
            self.bus_queues[resource.key] = depth
        elif resource.type.lower() == STORAGE_QUEUE_TYPE:
            account, _, _, _, queue = resource.key.split("/")[-5:]
            self.storage_queues[account, queue] = depth
        else:
            raise ValueError(f"'{resource_id}' is not a queue or a topic subscription")
        self._register(resource_id)

    def set_query_result(
        self,
        workspace_id: str,
        columns: list[tuple[str, str]],
        rows: list[list[Any]],
        partial: bool = False,
    ) -> None:
        """The answer to every query of the workspace. A column is a name and a Kusto type."""
        self.query_results[workspace_id.lower()] = QueryResult(columns, rows, partial)

    def sizes(self) -> dict[str, list[Size]]:
        """By region. Each region in use offers every size that is in use or was given a price."""
        setups = [each.options for each in (*self.scale_sets.values(), *self.machines)]
        setups += [pool.scale_set.options for pool in self.agent_pools.values()]
        sizes = sorted({each.size for each in setups} | self.prices.changed.keys())
        return {each.location.lower(): sizes for each in setups}

    def location_of(self, resource: ResourceId) -> str:
        behind = (each for each in self.scale_sets.values() if resource.key in each.load_balancers)
        scale_set = self.scale_sets.get(resource.key) or next(behind, None)
        return scale_set.options.location if scale_set else Options.location

    def _register(self, resource_id: str) -> ResourceId:
        resource = ResourceId.parse(resource_id)
        return self.resources.setdefault(resource.key, resource)

"""The driver for AKS agent pools. It never writes to the scale set behind one."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from functools import cached_property

from fleetwarden.cloud import polling
from fleetwarden.cloud.access import Azure, Json
from fleetwarden.cloud.errors import CloudError, make_failure, reading_reply
from fleetwarden.cloud.kubernetes.api import AKS_API, KubeconfigDenied, Kubernetes
from fleetwarden.cloud.kubernetes.demand import nodes_filled, nodes_for_pending
from fleetwarden.cloud.kubernetes.drain import Drainer
from fleetwarden.cloud.kubernetes.objects import POOL_LABEL, UNFINISHED, Node, Pod
from fleetwarden.cloud.pools.agent_pool.document import AgentPool
from fleetwarden.cloud.pools.agent_pool.members import Members
from fleetwarden.cloud.pools.agent_pool.upgrade import unfinished_upgrade
from fleetwarden.cloud.pools.driver import Driver
from fleetwarden.cloud.shared_reads import SharedReads
from fleetwarden.cloud.throttling.limits import aks_limit
from fleetwarden.model.action import DrainAnswer, Grow, HookCall, Lower, Remove
from fleetwarden.model.capabilities import Capabilities, MetricScope, Removal
from fleetwarden.model.failure import Cause
from fleetwarden.model.reading import Point, Reading
from fleetwarden.model.repair_policy import DrainPolicy, Step
from fleetwarden.model.resource import ResourceId
from fleetwarden.model.signal import MetricSignal
from fleetwarden.model.snapshot import Health, Ownership, Progress, Remark, Snapshot
from fleetwarden.model.units import MINUTE, SECOND

AUTO_PROVISIONING = (
    "node auto-provisioning also adds nodes for pending pods; take nodes_for_pods out, or set "
    "sole_scaler if no pod could run on both"
)
DRAINS_AT_ONCE = 20
"""Limited because each drain reads all the cluster's nodes before it starts."""
DRAIN = DrainPolicy(timeout=30 * MINUTE, on_timeout="hold")
LOST = "node health, repair, the pods' demand and the choice of which nodes go"
FRESH_FOR = 10 * SECOND
"""How long the cluster's list of pools stands in for a read of one."""


class Cluster:
    """What is read of an AKS cluster once in a pass, for all its agent pools."""

    def __init__(self, azure: Azure, shared: SharedReads, path: str) -> None:
        self._azure, self._shared, self._path = azure, shared, path
        self._pools = f"{path}/agentPools"

    @property
    def is_listed(self) -> bool:
        return self._pools.lower() in self._shared

    async def listed_pool(self, name: str) -> Json | None:
        """The pool from the cluster's shared list, or None if it must be read by itself."""
        try:
            at, pools = await self._shared.once(self._pools.lower(), self._list_pools)
        except CloudError as error:
            if error.failure.cause is Cause.THROTTLED:
                raise
            return None  # Our rights may be on the pool alone.
        return pools.get(name.lower()) if self._azure.clock() - at <= FRESH_FOR else None

    async def provisions_nodes(self) -> bool:
        """Whether node auto-provisioning is on."""
        cluster = await self._shared.once(
            self._path.lower(), lambda: self._azure.get(self._path, AKS_API)
        )
        with reading_reply():
            profile = cluster["properties"].get("nodeProvisioningProfile") or {}
            return str(profile.get("mode")).lower() == "auto"

    async def _list_pools(self) -> tuple[datetime, dict[str, Json]]:
        pools = await self._azure.get_all(self._pools, AKS_API)
        with reading_reply():
            # A write needs the ETag, and we have not confirmed that Azure's list includes it.
            tagged = (pool for pool in pools if pool["properties"].get("eTag"))
            return self._azure.clock(), {pool["name"].lower(): pool for pool in tagged}


class AgentPoolDriver(Driver):
    _pool: AgentPool
    _nodes: Mapping[str, Node] | CloudError
    _has_asked = False
    """Set by the first call about the pool. After it, the cluster's shared list may be stale."""

    async def observe(self) -> Snapshot:
        # One call lists machines. A cluster's first pool also lists pools and gets a kubeconfig.
        calls = 1 + (self._has_asked or 2 * (not self._cluster.is_listed))
        limit = aks_limit(self._resource.subscription)
        async with self._azure.pacer.reserve(limit, self._resource.key, calls) as expect:
            listed = not self._has_asked and await self._cluster.listed_pool(self._resource.name)
            self._has_asked = True
            await expect(1 if listed else 2)
            snapshot = await self._read(
                listed or await self._azure.get(self._resource.path, AKS_API)
            )
        return await self._check_auto_provisioning(snapshot)

    @property
    def subnets(self) -> list[str]:
        return self._pool.subnets

    async def poll(self, url: str) -> Progress:
        self._has_asked = True
        return await super().poll(url)

    async def measure(self, signal: MetricSignal) -> Reading:
        if isinstance(self._nodes, CloudError):
            raise self._nodes
        nodes = list(self._nodes.values())
        pods = await self._kubernetes.get_all("pods", Pod.parse, fieldSelector=UNFINISHED)
        with reading_reply():
            waiting = nodes_for_pending(self._pool.new_node, nodes, pods)
        # Headroom on top of the present size would compound for as long as one pod waits.
        needed = max(nodes_filled(nodes, pods) / min(1, signal.target), waiting)
        return Reading((Point(self._azure.clock(), needed * signal.target),))

    async def grow(self, action: Grow) -> str | None:
        return await self._resize(action)

    async def lower(self, action: Lower) -> str | None:
        return await self._resize(action)

    async def remove(self, action: Remove) -> str | None:
        await asyncio.gather(*(self._confirm_drained(member.uid) for member in action.instances))
        body = {"machineNames": [member.id for member in action.instances]}
        path = f"{self._resource}/deleteMachines"
        return polling.poll_url((await self._azure.write("POST", path, AKS_API, json=body)).headers)

    async def drain(self, call: HookCall) -> DrainAnswer:
        name = call.instance.uid
        if call.action == "cancel":
            await self._drainer.uncordon(name)
        elif left := await self._drainer.drain(name, call.reason, may_refuse=call.may_refuse):
            return DrainAnswer(status=409 if left.refuses else 202, obstacle=left.why)
        return DrainAnswer(status=200)

    @cached_property
    def _cluster(self) -> Cluster:
        return Cluster(self._azure, self._shared, self._resource.parent_path)

    @cached_property
    def _kubernetes(self) -> Kubernetes:
        return Kubernetes.of(self._azure, self._resource.parent_path)

    @cached_property
    def _drainer(self) -> Drainer:
        return Drainer(self._kubernetes, self._azure.clock)

    async def _read(self, document: Json) -> Snapshot:
        with reading_reply():
            self._pool = AgentPool(self._resource.name.lower(), document["properties"])
            if self._pool.is_stopped:
                self._nodes = {}
                stopped = self._snapshot(Members(self._pool, {}, {}, self._azure.clock()))
                return replace(stopped, capacity=0, busy=None, halted="the agent pool is stopped")
            listed, self._nodes = await asyncio.gather(
                self._azure.get_all(f"{self._resource}/machines", AKS_API), self._read_nodes()
            )
            machines = {machine["name"].lower(): machine for machine in listed}
            if isinstance(self._nodes, CloudError):
                return self._without_kubernetes(machines, self._nodes)
            return self._snapshot(Members(self._pool, machines, self._nodes, self._azure.clock()))

    async def _check_auto_provisioning(self, snapshot: Snapshot) -> Snapshot:
        """Node auto-provisioning conflicts with us only if we also add nodes for pending pods."""
        if self._pool.rival or self._policy.sole_scaler or not self._policy.measures_itself:
            return snapshot
        try:
            rival = AUTO_PROVISIONING if await self._cluster.provisions_nodes() else None
        except CloudError as error:
            if error.failure.cause is not Cause.DENIED:
                return replace(snapshot, ownership=error.failure)  # The last answer stands.
            # Older roles lack this right, and their pools must go on growing.
            text = f"cannot tell whether node auto-provisioning also adds nodes for pods: {error}"
            return replace(snapshot, remarks=(*snapshot.remarks, Remark("cluster_unread", text)))
        return replace(snapshot, ownership=Ownership(rival=rival))

    async def _read_nodes(self) -> dict[str, Node] | CloudError:
        ours = f"{POOL_LABEL}={self._pool.name}"
        try:
            nodes = await self._kubernetes.get_all("nodes", Node.parse, labelSelector=ours)
        except CloudError as error:
            return error
        return {node.name: node for node in nodes}

    def _snapshot(self, members: Members) -> Snapshot:
        pool, cluster = self._pool, ResourceId.parse(self._resource.parent_path)
        can = Capabilities(
            steps=(Step.REPLACE,),
            # Only a lower count is known to park a node.
            removal=Removal.COUNT if pool.parks else Removal.DELETE,
            floor=min(pool.fewest, max(1, self._policy.instances.max)),
            fixed=pool.fixed,
            one_at_a_time=True,
            write_interval=MINUTE,
            drain=DRAIN,
        )
        names = {"percentage cpu": "node_cpu_usage_percentage"}
        upgrade = unfinished_upgrade(members, self._resource)
        active = self._policy.mode == "active"
        remarks = [Remark("upgrade_unfinished", upgrade, alert=active)] if upgrade else []
        if unmatched := members.unmatched:
            text = (
                f"no node can be matched to {len(unmatched)} machines, such as {unmatched[0]}, so "
                "they are left alone"
            )
            remarks.append(Remark("nodes_unmatched", text, alert=True))
        return Snapshot(
            members.capacity,
            members.instances,
            region=members.region,
            limit=pool.most,
            can=can,
            busy=pool.busy,
            halted="a write could drain its nodes" if upgrade else None,
            remarks=tuple(remarks),
            metric_home=MetricScope((cluster,), {"nodepool": pool.name}, by="node", names=names),
            etag=pool.properties.get("eTag"),
            model=pool.model,
            updating=pool.is_changing,
            failed=pool.state == "failed",
            upgrading=pool.state.startswith("upgrading"),
            removal_limit=None if pool.parks else DRAINS_AT_ONCE,
            health_source=True,
            evictable=pool.is_spot,
            vm_size=pool.vm_size,
            ownership=Ownership(rival=pool.rival),
            events=tuple(members.preemptions(self._resource)),
        )

    def _without_kubernetes(self, machines: Mapping[str, Json], error: CloudError) -> Snapshot:
        chosen = isinstance(error, KubeconfigDenied)
        health = None if chosen else Health.UNREAD
        snapshot = self._snapshot(Members(self._pool, machines, health, self._azure.clock()))
        text = f"without the Kubernetes API it is sized by count, and loses {LOST} ({error})"
        return replace(
            snapshot,
            can=replace(snapshot.can, steps=(), removal=Removal.COUNT),
            remarks=(*snapshot.remarks, Remark("no_kubernetes", text, alert=not chosen)),
            removal_limit=None,
            health_source=not chosen,
        )

    async def _resize(self, action: Grow | Lower) -> str | None:
        body = self._pool.resized(action.capacity)
        guard = {"If-Match": action.etag} if action.etag else {}
        reply = await self._azure.write(
            "PUT", self._resource.path, AKS_API, json=body, headers=guard
        )
        return polling.poll_url(reply.headers)

    async def _confirm_drained(self, name: str) -> None:
        """Checks again, since deleteMachines does not drain and pods may have arrived since."""
        given = self._policy.drain.model_dump(exclude_unset=True) if self._policy.drain else {}
        holds = DRAIN.but(**given).on_timeout == "hold"
        try:
            why = await self._drainer.final_check(name, holds=holds)
        except CloudError as error:
            why = str(error)
        if why:
            raise CloudError(make_failure(Cause.CHANGED, "NotDrained", f"{name} is kept: {why}"))

"""An agent pool's instances. AKS lists its machines, and only their nodes say how they are."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from email.utils import parsedate_to_datetime
from functools import cached_property

from fleetwarden.cloud.access import Json
from fleetwarden.cloud.kubernetes.objects import REGION_LABEL, Node
from fleetwarden.cloud.pools.agent_pool.document import AgentPool
from fleetwarden.model.base import digest
from fleetwarden.model.event import EventStatus, EventType, VmEvent
from fleetwarden.model.resource import ResourceId
from fleetwarden.model.snapshot import Health, Instance, Phase
from fleetwarden.model.units import MINUTE, assume_utc

AKS_REPAIRS_FOR = 75 * MINUTE
"""AKS takes up to 15 minutes to start on a node that is not ready, and an hour to give up."""
JOINS_WITHIN = 3 * MINUTE
"""A node registers before it is ready."""
# AKS repairs none of these. Pressure on memory or disk comes of load, and is no fault. Nor are the
# GPU conditions that a node can work through, such as a throttled clock.
FAULTS = (
    "KernelDeadlock",
    "ReadonlyFilesystem",
    "FilesystemCorruptionProblem",
    "KubeletProblem",
    "ContainerRuntimeProblem",
    "FrequentKubeletRestart",
    "FrequentContainerdRestart",
    "NetworkUnavailable",
    "GPUMissing",
    "UnhealthyNvidiaDevicePlugin",
)
_MAY_LACK_MACHINES = ("creating", "starting", "scaling", "failed", "canceled")
_PREEMPTION = re.compile(r"Preempt Scheduled ?: ([^.]+)")


@dataclass(frozen=True)
class Members:
    pool: AgentPool
    machines: Mapping[str, Json]
    nodes: Mapping[str, Node] | Health | None
    """Keyed, like `machines`, by lower-case name. If nodes are unread: every instance's health."""
    now: datetime

    @cached_property
    def instances(self) -> tuple[Instance, ...]:
        """Parked machines are left out, as they are of the count."""
        parked = self._parked() if self.pool.may_park else ()
        return tuple(self._instance(name) for name in self.machines if name not in parked)

    @property
    def capacity(self) -> int:
        """AKS's count may still include deleted machines. We lower it only if the nodes agree."""
        if self.pool.state in _MAY_LACK_MACHINES or not isinstance(self.nodes, Mapping):
            return self.pool.count
        unlisted = sum(node.ready or not self.pool.may_park for node in self._nodes_without_machine)
        return min(self.pool.count, len(self.instances) + unlisted)

    @property
    def running(self) -> list[Node] | None:
        """The nodes that may have pods, or None if that cannot be told."""
        if not isinstance(self.nodes, Mapping):
            return None if self.machines else []
        listed = {instance.uid for instance in self.instances}
        nodes = (node for node in self.nodes.values() if node.ready or node.name in listed)
        return [node for node in nodes if not node.is_shut_down]

    @property
    def region(self) -> str:
        """From a node's label, since neither the pool nor its machines say. Empty with no node."""
        nodes = self.nodes.values() if isinstance(self.nodes, Mapping) else ()
        return next(filter(None, (node.labels.get(REGION_LABEL) for node in nodes)), "")

    @property
    def unmatched(self) -> list[str]:
        """The machines that have no node, where that may be our misreading."""
        unread = (each.name for each in self.instances if each.health is Health.UNREAD)
        return list(unread) if isinstance(self.nodes, Mapping) else []

    def preemptions(self, pool: ResourceId) -> Iterator[VmEvent]:
        """The Spot notices that the node problem detector has put on nodes."""
        for node in self._known.values() if self.pool.is_spot else ():
            if found := _PREEMPTION.search("\n".join(node.conditions.values())):
                with suppress(ValueError):
                    yield VmEvent(
                        resource=pool,
                        id=digest(f"{node.name} {found[1]}", 32),
                        type=EventType.PREEMPT,
                        status=EventStatus.SCHEDULED,
                        names=(node.name,),
                        not_before=assume_utc(parsedate_to_datetime(found[1])),
                        trusted=True,
                    )

    @property
    def _known(self) -> Mapping[str, Node]:
        return self.nodes if isinstance(self.nodes, Mapping) else {}

    @cached_property
    def _nodes_without_machine(self) -> list[Node]:
        return [node for name, node in self._known.items() if name not in self.machines]

    def _parked(self) -> set[str]:
        """Deallocated machines: those tainted as shut down, then any surplus, by time down."""
        nodes = self._known
        marked = {name for name in self.machines if name in nodes and nodes[name].is_shut_down}
        if self.pool.is_spot:  # An eviction leaves the same mark.
            marked = set()
        down = [node for node in nodes.values() if not node.ready]
        down.sort(key=lambda node: node.since or self.now)
        unjoined = sorted(self.machines - nodes.keys(), reverse=True)
        likely = [node.name for node in down] + unjoined
        likely = [name for name in likely if name in self.machines and name not in marked]
        return marked | set(likely[: max(0, len(self.machines) - len(marked) - self.pool.count)])

    def _instance(self, name: str) -> Instance:
        machine = self.machines[name]
        addresses = (machine["properties"].get("network") or {}).get("ipAddresses") or ()
        instance = Instance(
            id=machine["name"],
            uid=name,
            name=machine["name"],
            phase=Phase.SERVING,
            zone=next(iter(machine.get("zones") or ()), None),
            address=next((each["ip"] for each in addresses if each.get("family") == "IPv4"), None),
        )
        if not isinstance(self.nodes, Mapping):
            # While the pool changes, nothing tells the new machines from the old.
            phase = Phase.UNKNOWN if self.pool.is_changing else Phase.SERVING
            return replace(instance, phase=phase, health=self.nodes)
        node = self.nodes.get(name)
        return self._as_node(instance, node) if node else self._unjoined(instance)

    def _unjoined(self, instance: Instance) -> Instance:
        # It may be at work under a name that we cannot match, or in a list that we misread.
        # Then it could not be drained either.
        unmatched = any(node.ready for node in self._nodes_without_machine)
        if unmatched or (self.pool.state == "succeeded" and not self._known):
            return replace(instance, phase=Phase.UNKNOWN, health=Health.UNREAD, protected=True)
        phase = Phase.FAILED if self.pool.state == "failed" else Phase.BOOTING
        return replace(instance, phase=phase, never_started=True)

    def _as_node(self, instance: Instance, node: Node) -> Instance:
        instance = replace(
            instance,
            created=node.created,
            protected=node.is_someone_elses,
            working=not node.is_down(self.now),
            cordoned=node.marked or node.tainted_by_us,
        )
        if node.is_shut_down:
            return replace(
                instance, phase=Phase.DEALLOCATED if self.pool.is_spot else Phase.STOPPED
            )
        if not node.ready:
            return self._not_ready(instance, node)
        if faults := [name for name in FAULTS if name in node.conditions]:
            symptom = f"its node reports {' and '.join(faults)}"
            return replace(instance, health=Health.UNHEALTHY, symptom=symptom)
        # Someone else's cordon is no reason to add a node, but it cannot stand in for one either.
        phase = Phase.UNKNOWN if node.cordoned and not node.marked else Phase.SERVING
        return replace(instance, phase=phase, health=Health.HEALTHY)

    def _not_ready(self, instance: Instance, node: Node) -> Instance:
        since = node.since or self.now
        joining = node.created and self.now - node.created < JOINS_WITHIN
        if joining or (self.pool.parks and self.pool.state == "scaling"):
            return replace(instance, phase=Phase.BOOTING)
        left_for = AKS_REPAIRS_FOR if self.now - since < AKS_REPAIRS_FOR else timedelta()
        symptom = "its node is not ready"
        return replace(instance, health=Health.UNHEALTHY, symptom=symptom, left_for=left_for)

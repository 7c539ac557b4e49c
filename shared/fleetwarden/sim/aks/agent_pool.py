"""An agent pool: its VMs, their nodes, and the operations that change it, one at a time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from email.utils import format_datetime
from typing import Literal

from fleetwarden.sim.aks.node import Node, Release, machine_name
from fleetwarden.sim.aks.workloads import Workloads
from fleetwarden.sim.compute import steps
from fleetwarden.sim.compute.events import Event
from fleetwarden.sim.compute.operations import MOMENT, Operation, Operations
from fleetwarden.sim.compute.scale_set import PREEMPT_NOTICE, ScaleSet
from fleetwarden.sim.compute.vm import VM
from fleetwarden.sim.context import Context
from fleetwarden.sim.identifiers import ResourceId, new_guid
from fleetwarden.sim.messages import Document

RESERVED_MILLICORES = 100
REPAIR_AFTER = timedelta(minutes=5)
REPAIR_LADDER = ("restart", "reimage", "redeploy")
REPAIR_STEPS = 3 * len(REPAIR_LADDER)
SPOT_LABEL = "kubernetes.azure.com/scalesetpriority"


@dataclass(kw_only=True)
class PoolOptions:
    """How an agent pool was set up."""

    mode: Literal["System", "User", "Gateway"] = "User"
    type: Literal["VirtualMachineScaleSets", "VirtualMachines"] = "VirtualMachineScaleSets"
    scale_down_mode: Literal["Delete", "Deallocate"] = "Delete"
    spot: Literal["Deallocate", "Delete"] | None = None
    autoscaling: bool = False  # It is reported, but never scales.
    auto_repair: bool = True  # False stands for the nodes that AKS passes over.
    zones: Sequence[str] = ()
    cores: int = 2
    arm: bool = False
    gateway_prefix: int = 31
    subnet: str | None = None
    boot: timedelta = timedelta(minutes=3)
    delete_time: timedelta = timedelta(seconds=35)
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: Sequence[str] = ()  # as key=value:Effect

    def __post_init__(self) -> None:
        if self.spot and self.mode == "System":
            raise ValueError("a system pool cannot be Spot")
        if self.spot:
            self.labels = {**self.labels, SPOT_LABEL: "spot"}
            self.taints = [*self.taints, f"{SPOT_LABEL}=spot:NoSchedule"]

    @property
    def fewest(self) -> int:
        return int(self.mode == "System")

    @property
    def most(self) -> int:
        return 1 << (32 - self.gateway_prefix) if self.mode == "Gateway" else 1000


class AgentPool:
    def __init__(
        self,
        resource: ResourceId,
        scale_set: ScaleSet,
        options: PoolOptions,
        workloads: Workloads,
        context: Context,
    ) -> None:
        self.name, self.scale_set, self.options = resource.name, scale_set, options
        self.clock, self.quirks = context.clock, context.quirks
        self.nodes: dict[str, Node] = {}
        self.release = Release()  # what a new node runs
        self.parked: set[str] = set()  # by vm_id
        self.auto_repairs: list[tuple[str, str]] = []  # step and node
        self.cut_off: list[str] = []  # nodes taken away by name while in the load balancer
        self._workloads, self._random = workloads, context.random
        self.resource, self.id = resource, resource.text
        self.count = scale_set.capacity
        self.state, self.stopped = "Succeeded", False
        self.etag = new_guid(self._random)
        self.settings: Document = {}  # properties that a PUT keeps only by sending them again
        self.unavailable = 0  # this many of a growth's VMs do not come, and it never ends
        self.upgraded: list[str] = []  # nodes that a PUT drained, by resuming an upgrade
        self._operations = Operations(context, lambda: scale_set.stall_operations)
        self._counted = {vm.vm_id for vm in scale_set.vms}

    @property
    def active(self) -> list[VM]:
        vms = self.scale_set.vms
        return [vm for vm in vms if vm.vm_id not in self.parked and not vm.is_leaving]

    @property
    def ready(self) -> list[Node]:
        """The nodes that can take a pod."""
        nodes = self.nodes.values()
        return [node for node in nodes if node.vm.is_serving and not node.unschedulable]

    @property
    def is_busy(self) -> bool:
        return bool(self._operations.running)

    def watch(self) -> None:
        self._watch_nodes()
        active = {vm.vm_id for vm in self.active}
        if self.quirks.aks_count_follows_machines:
            self.count -= len(self._counted - active)
        self._counted = active

    def resize(self, count: int) -> Operation:
        """What a PUT does. To shrink, AKS chooses the nodes and drains them."""
        self.watch()
        if self.state in ("Failed", "Canceled"):
            self._resume_upgrade()
        self.count, missing = count, count - len(self.active)
        if missing >= 0:
            work = self.add(max(0, missing - self.unavailable))
            return self._start("Scaling", work, lambda: bool(missing and self.unavailable))
        chosen, work = self.active[missing:], []

        def is_draining() -> bool:
            if chosen and self.drain(chosen):
                self._counted -= {vm.vm_id for vm in chosen}
                work.extend(self.take_away(list(chosen), self._parks))
                for node in self.nodes.values():
                    node.unschedulable &= node.vm not in chosen
                chosen.clear()
            return bool(chosen)

        return self._start("Scaling", work, is_draining)

    def delete_machines(self, vms: list[VM]) -> Operation:
        """Like AKS's deleteMachines, it neither cordons nor drains the nodes."""
        nodes = (node for node in self.nodes.values() if node.vm in vms)
        self.cut_off += [node.name for node in nodes if node.is_balanced(self.clock.now)]
        work = self.take_away(vms, self._parks and self.quirks.aks_delete_parks)
        self.watch()
        return self._start("DeletingMachines", work)

    def occupy(self, state: str, duration: timedelta) -> None:
        """An operation of someone else's, or of AKS's own, such as Upgrading."""
        ends = self.clock.now + duration
        self._start(state, [], lambda: self.clock.now < ends)

    def abandon_upgrade(self, release: Release, state: str = "Failed", surge: int = 0) -> None:
        """An upgrade that ends before any node has had it. Its surge nodes stay, uncounted."""
        self.release, self.state, self.etag = release, state, new_guid(self._random)
        self.add(surge)

    def stop(self) -> None:
        if self.options.mode == "System":
            raise ValueError("a system pool cannot be stopped")
        self.stopped, self._counted = True, set()
        self._start("Stopping", self.take_away(list(self.scale_set.vms), park=False))

    def start(self) -> None:
        self.stopped = False
        self._start("Starting", self.add(self.count))

    def preempt(self, name: str) -> Event:
        """A Spot notice, which the node problem detector also shows on the node."""
        node = self.nodes[name]
        due = format_datetime(self.clock.now + PREEMPT_NOTICE, usegmt=True)
        node.problems["VMEventScheduled"] = f"Preempt Scheduled: {due}. DurationInSeconds: -1."
        return self.scale_set.preempt(node.vm.instance_id)

    def machine(self, name: str) -> VM | None:
        vms = (vm for vm in self.scale_set.vms if not vm.is_leaving)
        return next((vm for vm in vms if machine_name(vm.name) == name), None)

    def listed(self) -> dict[str, VM]:
        hidden = set() if self.quirks.aks_lists_parked_machines else self.parked
        vms = self.scale_set.listed()
        return {machine_name(vm.name): vm for vm in vms if vm.vm_id not in hidden}

    def add(self, count: int) -> list[Operation]:
        """Starts parked VMs before it makes new ones."""
        scale_set = self.scale_set
        woken = [vm for vm in scale_set.vms if vm.vm_id in self.parked][:count]
        self.parked -= {vm.vm_id for vm in woken}
        work = [steps.take(scale_set, vm, "start") for vm in woken]
        if new := count - len(woken):
            filled = scale_set.capacity - scale_set.missing(scale_set.capacity)
            work.append(scale_set.write_capacity(filled + new))
        return work

    def take_away(self, vms: list[VM], park: bool) -> list[Operation]:
        if not park:
            return [self.scale_set.delete(vms)] if vms else []
        for vm in vms:
            vm.end_step()  # A later operation preempts an earlier, such as AKS's own repair.
            vm.power = "deallocated"
            self.parked.add(vm.vm_id)
            if node := self.nodes.get(machine_name(vm.name)):
                self._workloads.lose(node)
        return []

    def drain(self, vms: list[VM]) -> bool:
        """One round of AKS's own drain. True once the nodes are empty."""
        nodes = [node for node in self.nodes.values() if node.vm in vms and node.ready]
        for node in nodes:
            node.unschedulable = True
        pods = [pod for node in nodes for pod in self._workloads.on(node)]
        for pod in pods:
            self._workloads.evict(pod)
        return not pods

    @property
    def _parks(self) -> bool:
        return self.options.scale_down_mode == "Deallocate"

    def _resume_upgrade(self) -> None:
        """In one step: the drain, and the nodes' return on the new release."""
        behind = [node for node in self.nodes.values() if node.release != self.release]
        self.drain([node.vm for node in behind])
        for node in behind:
            node.release, node.unschedulable = self.release, False
            self.upgraded.append(node.name)

    def _start(
        self, state: str, work: list[Operation], is_stuck: Callable[[], bool] = lambda: False
    ) -> Operation:
        def finish() -> str | None:
            error = next((each.error_code for each in work if each.status == "Failed"), None)
            self.state, self.etag = "Failed" if error else "Succeeded", new_guid(self._random)
            return error

        def is_unfinished() -> bool:
            return is_stuck() or not all(each.ended for each in work)

        self.state, self.etag = state, new_guid(self._random)
        return self._operations.start(MOMENT, finish, is_unfinished)

    def _watch_nodes(self) -> None:
        """Registers, marks and forgets nodes, and repairs those that are not ready."""
        now, vms = self.clock.now, {vm.vm_id: vm for vm in self.scale_set.vms}
        for node in list(self.nodes.values()):
            exists = node.vm.vm_id in vms
            node.listen(now, exists)
            if not exists and node.is_forgotten(now):
                self._forget(node)
            elif exists and not node.ready:
                self._repair(node)
        registered = {node.vm.vm_id for node in self.nodes.values()}
        for vm in vms.values():
            if vm.is_serving and vm.vm_id not in registered:
                self._register(vm)

    def _register(self, vm: VM) -> None:
        name, now = machine_name(vm.name), self.clock.now
        if name in self.nodes:  # Its instance id has been used again.
            self._forget(self.nodes[name])
        labels = {
            "agentpool": self.name,
            "kubernetes.azure.com/agentpool": self.name,
            "kubernetes.azure.com/mode": self.options.mode.lower(),
            "kubernetes.io/arch": "arm64" if self.options.arm else "amd64",
            "kubernetes.io/hostname": name,
            "kubernetes.io/os": "linux",
            "topology.kubernetes.io/region": self.scale_set.options.location,
        }
        self.nodes[name] = Node(
            name=name,
            uid=new_guid(self._random),
            vm=vm,
            created=min(now, vm.created + self.options.boot),
            labels=labels | dict(self.options.labels),
            taints=list(self.options.taints),
            millicores=1000 * self.options.cores - RESERVED_MILLICORES,
            release=self.release,
            since=min(now, vm.created + self.options.boot),
            heard=now,
        )

    def _forget(self, node: Node) -> None:
        self._workloads.lose(self.nodes.pop(node.name))

    def _repair(self, node: Node) -> None:
        vm, tries = node.vm, sum(name == node.name for _, name in self.auto_repairs)
        idle = vm.power == "running" and not (vm.operation or vm.is_leaving)
        due = self.clock.now >= max(node.since + REPAIR_AFTER, vm.settled or node.since)
        if self.options.auto_repair and idle and due and tries < REPAIR_STEPS:
            step = REPAIR_LADDER[tries % len(REPAIR_LADDER)]
            self.auto_repairs.append((step, node.name))
            steps.take(self.scale_set, vm, step)

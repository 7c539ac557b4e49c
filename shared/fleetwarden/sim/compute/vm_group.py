"""The true state of a scale set's VMs, how writes change it, and the older view that reads show."""

import math
from collections import deque
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Literal

from fleetwarden.sim.clock import MINUTE, minute_of
from fleetwarden.sim.compute.cpu import IDLE_PERCENT, CpuLog
from fleetwarden.sim.compute.events import Event, Notices
from fleetwarden.sim.compute.operations import MOMENT, PREEMPTED, Operation, Operations
from fleetwarden.sim.compute.options import Options
from fleetwarden.sim.compute.placement import Builder, choose_for_scale_in
from fleetwarden.sim.compute.vm import VM, Defect
from fleetwarden.sim.context import Context
from fleetwarden.sim.identifiers import ResourceId, new_guid
from fleetwarden.sim.series import Varying

TIME_TO_FAIL = timedelta(seconds=20)
OVERPROVISIONED_SHARE = 0.2
# A stuck creation ends only when its VMs are deleted, which supersedes it.
IMAGE_ERRORS = {"failed": "OSProvisioningTimedOut", "stuck": PREEMPTED}


@dataclass(frozen=True)
class View:
    """What a read of the scale set shows. With a read lag, that is an earlier state."""

    capacity: int
    etag: str
    provisioning: str
    vms: list[VM]


class PastViews:
    def __init__(self) -> None:
        self._views: deque[tuple[datetime, View]] = deque()

    def record(self, since: datetime, view: View) -> None:
        if not self._views or self._views[-1][1] != view:
            self._views.append((since, replace(view, vms=[replace(vm) for vm in view.vms])))

    def forget_before(self, moment: datetime) -> None:
        while len(self._views) > 1 and self._views[1][0] <= moment:
            self._views.popleft()

    def at(self, moment: datetime) -> View:
        """The view in force at `moment`; the oldest one stands for all earlier times."""
        self.forget_before(moment)
        return self._views[0][1]


class VmGroup:
    def __init__(
        self,
        resource: ResourceId,
        capacity: int,
        demand: Varying[float],
        options: Options,
        context: Context,
    ) -> None:
        self.clock, self.quirks = context.clock, context.quirks
        self.resource, self.id, self.name = resource, resource.text, resource.name
        self.capacity, self.demand, self.options = capacity, demand, options
        self.unique_id = new_guid(context.random)
        self.created = self.clock.now - timedelta(days=1) - capacity * MINUTE
        self.vms: list[VM] = []
        self.standby: list[VM] = []
        self.image_version = 0  # how often the model has been updated
        self.fail_growth: str | None = None
        self.bad_image: Literal["unhealthy", "stuck", "failed"] | None = None
        self.false_alarm: set[str] | bool = set()  # these report unhealthy, but serve
        self.idle_vms_report = False  # VMs that run but do not serve report 1% CPU, not nothing
        self.boot_cpu: float | None = None  # what a VM reports while it boots
        self.healthy_after = timedelta()  # how long the app takes on a new or reimaged VM
        self.failed_zones: set[str] = set()
        self.avoids_failed_zones = False  # Azure places new VMs only in zones that work
        self.subnet_room: int | None = None  # the most VMs that fit
        self.stall_operations = False
        self.hidden: set[str] = set()
        self.metrics_until: datetime | None = None
        self.operations = Operations(context, lambda: self.stall_operations)
        self.notices = Notices(resource, context, options.event_grid)
        self._builder = Builder(self.name, options, context)
        self._version = 1
        self._read_lag = timedelta()
        self._past = PastViews()
        for position, vm in enumerate(self._create(capacity)):
            vm.created = self.created + position * MINUTE
            vm.end_creation()
        self.cpu = CpuLog(minute_of(self.clock.now), demand, self.serving)
        self.clock.watchers.append(self._record_step)

    @property
    def serving(self) -> list[VM]:
        return [vm for vm in self.vms if vm.is_serving]

    @property
    def etag(self) -> str:
        return f'"{self._version}"'

    @property
    def read_lag(self) -> timedelta:
        return self._read_lag

    @read_lag.setter
    def read_lag(self, lag: timedelta) -> None:
        self._read_lag, self._past = lag, PastViews()
        self._past.record(self.clock.now, self.truth())

    def vm(self, instance_id: str) -> VM:
        return {vm.instance_id: vm for vm in self.vms}[instance_id]

    def id_of(self, vm: VM) -> str:
        """As a resource of its own, which a Uniform set's member is not."""
        return f"{self.resource.group_id}/providers/Microsoft.Compute/virtualMachines/{vm.name}"

    def health_of(self, vm: VM) -> str | None:
        """What vmHealth says, which need not be the truth."""
        if vm.health:
            return vm.health
        if vm.power != "running" or (vm.outages and not self.quirks.health_outlasts_reboot):
            return None
        if vm.zone_is_down or vm.warm_ups:
            return "unhealthy"
        if vm.defect:
            return None if vm.defect.shows == "silent" else vm.defect.shows
        if self.false_alarm is True or vm.instance_id in (self.false_alarm or ()):
            return "unhealthy"
        return "healthy" if self.options.health_extension else None

    def missing(self, capacity: int) -> int:
        """How many VMs it takes to fill `capacity`; negative when there are too many."""
        return capacity - sum(vm.holds_capacity for vm in self.vms)

    def truth(self) -> View:
        failed = self.operations.last_failed or self.missing(self.capacity) > 0
        state = "Updating" if self.operations.running else "Failed" if failed else "Succeeded"
        return View(self.capacity, self.etag, state, self.vms)

    def view(self) -> View:
        return self._past.at(self.clock.now - self._read_lag) if self._read_lag else self.truth()

    def listed(self) -> list[VM]:
        vms = [vm for vm in self.view().vms if vm.instance_id not in self.hidden]
        if self.quirks.new_vms_listed_late:
            return [vm for vm in vms if vm.created <= self.clock.now - self._read_lag - MINUTE]
        return vms

    def add_standby_vms(self, count: int, power: str = "deallocated") -> None:
        """They are outside the capacity, and no growth takes them."""
        for vm in self._builder.build(count, self.vms, self.clock.now):
            vm.provisioning, vm.power, vm.in_standby_pool = "Succeeded", power, True
            self.standby.append(vm)

    def add_stray_vm(self) -> VM:
        """A VM that serves and is listed, but that the capacity never counts."""
        [vm] = self._create(1)
        vm.holds_capacity = False
        vm.end_creation()
        return vm

    def warm_up(self, vm: VM) -> None:
        """Starts the app on a VM that has just been made or reimaged."""

        def finish() -> None:
            vm.warm_ups -= 1

        if self.healthy_after:
            vm.warm_ups += 1
            self.clock.after(self.healthy_after, finish)

    def resize(self, capacity: int) -> None:
        """A write by someone else, held to no limit or quota."""
        if capacity == self.capacity:
            self._version += 1
        self.write_capacity(capacity)

    def write_capacity(self, capacity: int) -> Operation:
        if capacity != self.capacity:
            self._version += 1
        self.capacity = capacity
        missing = self.missing(capacity)
        if missing > 0:
            return self.grow(missing)
        return self._shrink(-missing) if missing else self.operations.start(MOMENT)

    def delete(self, vms: list[VM]) -> Operation:
        """Deletes the named VMs, protected or not."""
        if self.quirks.deletes_change_etag:
            self._version += 1
        if self.quirks.capacity_drops_at_once:
            self.capacity -= _release_capacity(vms)
        return self._start_deleting(vms)

    def grow(self, count: int) -> Operation:
        """Makes VMs, and leaves the capacity to the caller."""
        allocation_error, image = self.fail_growth, self.bad_image
        if allocation_error and not self.quirks.failed_growth_leaves_vms:
            count = 0
        new = self._create(count)
        share = OVERPROVISIONED_SHARE if self.options.overprovision else 0
        extras = self._create(math.ceil(count * share))
        for vm in extras:
            vm.holds_capacity, vm.overprovisioned = False, True
        error_code = allocation_error or IMAGE_ERRORS.get(image or "")

        def is_stuck() -> bool:
            return error_code == PREEMPTED and any(vm.provisioning == "Creating" for vm in new)

        def finish() -> str | None:
            self.remove(extras)
            for vm in new:
                vm.end_creation(error_code)
                vm.settled = self.clock.now
                self.warm_up(vm)
            return error_code

        duration = TIME_TO_FAIL if allocation_error else self.options.boot
        return self.operations.start(duration, finish, is_stuck)

    def remove(self, vms: list[VM]) -> None:
        gone = {vm.vm_id for vm in vms}
        self.vms = [vm for vm in self.vms if vm.vm_id not in gone]
        for vm in vms:
            vm.mark_deleting()
        self.notices.cancel_orphans(self.vms)
        released = _release_capacity(vms)
        self.capacity -= released
        if released and self.quirks.deletes_change_etag:
            self._version += 1

    def _shrink(self, count: int) -> Operation:
        holders = [vm for vm in self.vms if vm.holds_capacity]
        chosen = choose_for_scale_in(holders, count, self.options.scale_in_rule)
        # Protected VMs stay, and so does their share of the capacity.
        self.capacity += count - _release_capacity(chosen)
        return self._start_deleting(chosen)

    def _start_deleting(self, vms: list[VM]) -> Operation:
        """Deletes the VMs, after a Terminate notice if the set gives one."""
        operation = self.operations.begin()
        staying = [vm for vm in vms if not vm.is_leaving]  # the others have had their notice
        started: list[Event] = []

        def finish() -> None:
            self.remove(vms)
            for event in started:
                self.notices.complete(event)

        def delete() -> None:
            for vm in vms:
                vm.mark_deleting()
            self.operations.finish_after(self.options.delete_time, operation, finish)

        def proceed(event: Event) -> None:
            started.append(event)
            if len(started) == len(staying):
                delete()

        if not (self.options.terminate_notice and staying):
            delete()
            return operation
        for vm in staying:
            if self.quirks.deleting_during_notice:
                vm.mark_deleting()
            vm.under_notice = True
            self.notices.announce("Terminate", "User", [vm], self.options.terminate_notice, proceed)
        return operation

    def _create(self, count: int) -> list[VM]:
        avoid = self.failed_zones if self.avoids_failed_zones else ()
        new = self._builder.build(count, self.vms, self.clock.now, avoid)
        for vm in new:
            vm.image_version = self.image_version
            vm.zone_is_down = vm.zone in self.failed_zones
            if self.bad_image == "unhealthy":
                vm.defect = Defect(None, "unhealthy")
        self.vms = self.vms + new
        return new

    def _record_step(self, step_end: datetime) -> None:
        now = self.clock.now
        if self._read_lag:
            self._past.record(now, self.truth())
            self._past.forget_before(now - self._read_lag)
        if minute_of(step_end) > minute_of(now):
            self.cpu.record(minute_of(now), self.demand, self.serving, self._unloaded_cpu())

    def _unloaded_cpu(self) -> dict[str, float]:
        """What the VMs that do not serve report, by name."""
        percents: dict[str, float] = {}
        for vm in self.vms if self.idle_vms_report or self.boot_cpu is not None else ():
            if vm.is_serving or vm.silent:
                continue
            if vm.is_booting and self.boot_cpu is not None:
                percents[vm.name] = self.boot_cpu
            elif vm.power == "running" and self.idle_vms_report:
                percents[vm.name] = IDLE_PERCENT
        return percents


def _release_capacity(vms: list[VM]) -> int:
    holders = [vm for vm in vms if vm.holds_capacity]
    for vm in holders:
        vm.holds_capacity = False
    return len(holders)

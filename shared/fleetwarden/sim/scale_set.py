"""A scale set as it truly is, and how writes change it over time."""

import math
from collections.abc import Callable
from datetime import datetime, timedelta
from random import Random

from fleetwarden.sim.clock import MINUTE, Clock, minute_of
from fleetwarden.sim.cpu import CpuLog
from fleetwarden.sim.identifiers import ResourceId, new_guid
from fleetwarden.sim.operations import PREEMPTED, Operation, Upgrade
from fleetwarden.sim.options import Options
from fleetwarden.sim.placement import Builder, choose_victims
from fleetwarden.sim.quirks import Quirks
from fleetwarden.sim.series import Varying
from fleetwarden.sim.views import PastViews, View
from fleetwarden.sim.vm import VM

TIME_TO_FAIL = timedelta(seconds=20)
MOMENT = timedelta(seconds=5)
OVERPROVISIONED_SHARE = 0.2


class ScaleSet:
    def __init__(
        self,
        resource: ResourceId,
        capacity: int,
        demand: Varying[float],
        options: Options,
        clock: Clock,
        quirks: Quirks,
        random: Random,
    ) -> None:
        self.resource, self.id, self.name = resource, resource.text, resource.name
        self.capacity, self.demand, self.options = capacity, demand, options
        self.unique_id = new_guid(random)
        self.created = clock.now - timedelta(days=1) - capacity * MINUTE
        self.vms: list[VM] = []
        self.upgrade: Upgrade | None = None
        self.fail_growth: str | None = None
        self.stall_operations = False
        self.hidden: set[str] = set()
        self.metrics_until: datetime | None = None
        self._clock, self._quirks, self._random = clock, quirks, random
        self._builder = Builder(self.name, options, random, quirks.reuses_instance_ids)
        self._version = 1
        self._running: list[Operation] = []
        self._last_failed = False
        self._read_lag = timedelta()
        self._past = PastViews()
        for position, vm in enumerate(self._create(capacity)):
            vm.created = self.created + position * MINUTE
            vm.end_creation()
        self.cpu = CpuLog(minute_of(clock.now), demand, self.serving)
        clock.watchers.append(self._record_step)

    @property
    def serving(self) -> list[VM]:
        return [vm for vm in self.vms if vm.is_serving]

    @property
    def etag(self) -> str:
        return f'"{self._version}"'

    @property
    def is_upgrading(self) -> bool:
        return self.upgrade is not None and self._clock.now < self.upgrade.ends

    @property
    def read_lag(self) -> timedelta:
        return self._read_lag

    @read_lag.setter
    def read_lag(self, lag: timedelta) -> None:
        self._read_lag, self._past = lag, PastViews()
        self._past.record(self._clock.now, self.truth())

    def vm(self, instance_id: str) -> VM:
        return {vm.instance_id: vm for vm in self.vms}[instance_id]

    def missing(self, capacity: int) -> int:
        """How many VMs it takes to fill `capacity`; negative when there are too many."""
        return capacity - sum(vm.holds_capacity for vm in self.vms)

    def truth(self) -> View:
        failed = self._last_failed or self.missing(self.capacity) > 0
        state = "Updating" if self._running else "Failed" if failed else "Succeeded"
        return View(self.capacity, self.etag, state, self.vms)

    def view(self) -> View:
        return self._past.at(self._clock.now - self._read_lag) if self._read_lag else self.truth()

    def listed(self) -> list[VM]:
        vms = [vm for vm in self.view().vms if vm.instance_id not in self.hidden]
        if self._quirks.new_vms_listed_late:
            return [vm for vm in vms if vm.created <= self._clock.now - self._read_lag - MINUTE]
        return vms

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
            return self._grow(missing)
        return self._shrink(-missing) if missing else self._start(MOMENT, lambda: None)

    def delete(self, vms: list[VM]) -> Operation:
        """Deletes the named VMs, protected or not."""
        if self._quirks.deletes_change_etag:
            self._version += 1
        if self._quirks.capacity_drops_at_once:
            self.capacity -= _release_capacity(vms)
        return self._start_deleting(vms)

    def evict(self, instance_id: str) -> None:
        if not self.options.spot:
            raise ValueError(f"{self.name} is not a Spot scale set")
        vm = self.vm(instance_id)
        if self.options.spot == "Delete":
            self._remove([vm])
        else:
            vm.end_creation()
            vm.power = "deallocated"

    def start_upgrade(self, duration: timedelta, surge: int = 0) -> None:
        self.upgrade = Upgrade(self._clock.now, self._clock.now + duration)
        extras = self._create(surge)
        _release_capacity(extras)
        for vm in extras:
            self._clock.after(self.options.boot, vm.end_creation)
        self._clock.after(duration, lambda: self._remove(extras))

    def _grow(self, count: int) -> Operation:
        error_code = self.fail_growth
        if error_code and not self._quirks.failed_growth_leaves_vms:
            count = 0
        new = self._create(count)
        share = OVERPROVISIONED_SHARE if self.options.overprovision else 0
        extras = self._create(math.ceil(count * share))
        for vm in extras:
            vm.holds_capacity, vm.overprovisioned = False, True

        def finish() -> None:
            self._remove(extras)
            for vm in new:
                vm.end_creation(error_code)

        return self._start(TIME_TO_FAIL if error_code else self.options.boot, finish, error_code)

    def _shrink(self, count: int) -> Operation:
        holders = [vm for vm in self.vms if vm.holds_capacity]
        victims = choose_victims(holders, count, self.options.scale_in_rule)
        # Protected VMs stay, and so does their share of the capacity.
        self.capacity += count - _release_capacity(victims)
        return self._start_deleting(victims)

    def _start_deleting(self, vms: list[VM]) -> Operation:
        for vm in vms:
            vm.provisioning = "Deleting"
        return self._start(self.options.delete_time, lambda: self._remove(vms))

    def _start(
        self, duration: timedelta, work: Callable[[], None], error_code: str | None = None
    ) -> Operation:
        if self._quirks.writes_preempt:
            for earlier in self._running:
                earlier.end(self._clock.now, PREEMPTED)
        operation = Operation(new_guid(self._random), self._clock.now)

        def finish() -> None:
            if self.stall_operations:
                self._clock.after(MOMENT, finish)
                return
            work()
            operation.end(self._clock.now, error_code)
            self._running.remove(operation)
            self._last_failed = error_code is not None

        self._running.append(operation)
        self._clock.after(duration, finish)
        return operation

    def _create(self, count: int) -> list[VM]:
        new = self._builder.build(count, self.vms, self._clock.now)
        self.vms = self.vms + new
        return new

    def _remove(self, vms: list[VM]) -> None:
        gone = {vm.vm_id for vm in vms}
        self.vms = [vm for vm in self.vms if vm.vm_id not in gone]
        released = _release_capacity(vms)
        self.capacity -= released
        if released and self._quirks.deletes_change_etag:
            self._version += 1

    def _record_step(self, step_end: datetime) -> None:
        now = self._clock.now
        if self._read_lag:
            self._past.record(now, self.truth())
            self._past.forget_before(now - self._read_lag)
        if minute_of(step_end) > minute_of(now):
            self.cpu.record(minute_of(now), self.demand, self.serving)


def _release_capacity(vms: list[VM]) -> int:
    holders = [vm for vm in vms if vm.holds_capacity]
    for vm in holders:
        vm.holds_capacity = False
    return len(holders)

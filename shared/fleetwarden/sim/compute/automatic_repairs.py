"""Azure's own repair of unhealthy VMs: one fixed action, a few VMs at a time."""

from datetime import timedelta
from typing import NamedTuple

from fleetwarden.sim.clock import MINUTE
from fleetwarden.sim.compute import steps
from fleetwarden.sim.compute.operations import Operation
from fleetwarden.sim.compute.vm import VM
from fleetwarden.sim.compute.vm_group import VmGroup

GRACE = timedelta(minutes=10)
VMS_PER_REPAIR = 20  # 5% of the set, rounded down
SUSPENDS_AFTER = 5  # unhealthy replacements in a row; Azure does not say how many
SICK = ("unhealthy", "unknown")
# Undocumented: how often Azure looks, and that a repair gives up its place when its operations
# end rather than when the VM is healthy. Both guesses are meant to favour Azure.
INTERVAL = MINUTE


class _Repair(NamedTuple):
    operations: list[Operation]
    replacements: list[VM]


class AutomaticRepairs:
    def __init__(self, group: VmGroup) -> None:
        self.suspended = False
        self.grace = GRACE
        self._group = group
        self._under_way: list[_Repair] = []
        self._sick_replacements = 0
        if group.options.automatic_repairs:
            group.clock.after(INTERVAL, self._check)

    def _check(self) -> None:
        self._group.clock.after(INTERVAL, self._check)
        for repair in list(self._under_way):
            if all(operation.ended for operation in repair.operations):
                self._under_way.remove(repair)
                for vm in repair.replacements:
                    self._check_replacement(vm)
        room = max(1, self._group.capacity // VMS_PER_REPAIR) - len(self._under_way)
        if room > 0 and not self.suspended:
            due = [vm for vm in self._group.vms if self._is_due(vm)]
            self._under_way += [self._repair(vm) for vm in due[:room]]

    def _check_replacement(self, replacement: VM) -> None:
        is_sick = self._group.health_of(replacement) in SICK
        self._sick_replacements = self._sick_replacements + 1 if is_sick else 0
        if self._sick_replacements >= SUSPENDS_AFTER:
            self.suspended, self._sick_replacements = True, 0

    def _is_due(self, vm: VM) -> bool:
        return (
            self._group.health_of(vm) in SICK
            and vm.provisioning == "Succeeded"
            and vm.holds_capacity
            and not (vm.is_protected or vm.is_leaving)
            and self._group.clock.now >= (vm.settled or vm.created) + self.grace
        )

    def _repair(self, vm: VM) -> _Repair:
        group, action = self._group, str(self._group.options.automatic_repairs)
        if action != "Replace":
            return _Repair([steps.take(group, vm, action.lower())], [])
        count = len(group.vms)
        vm.holds_capacity = False  # its share passes to the new VM, so capacity stays
        return _Repair([group.delete([vm]), group.grow(1)], group.vms[count:])

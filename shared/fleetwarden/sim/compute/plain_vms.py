"""Plain VMs that share a load: in an availability set, in zones, or in neither."""

from collections import defaultdict

from fleetwarden.sim.compute import steps
from fleetwarden.sim.compute.operations import Operation
from fleetwarden.sim.compute.options import Options
from fleetwarden.sim.compute.scale_set import ScaleSet
from fleetwarden.sim.compute.vm import VM
from fleetwarden.sim.context import Context
from fleetwarden.sim.identifiers import ResourceId
from fleetwarden.sim.series import Varying

AVAILABILITY_SET_TYPE = "Microsoft.Compute/availabilitySets"


class PlainVms(ScaleSet):
    """They behave like a Flexible set's members, but are never created or deleted."""

    def __init__(
        self,
        resource: ResourceId,
        names: list[str],
        demand: Varying[float],
        options: Options,
        context: Context,
    ) -> None:
        super().__init__(resource, len(names), demand, options, context)
        self.in_availability_set = resource.type.lower() == AVAILABILITY_SET_TYPE.lower()
        self.tags: dict[str, dict[str, str]] = defaultdict(lambda: dict(options.tags))  # by name
        self.no_capacity: set[str] = set()  # the VMs, or zones, in which a start fails
        for vm, name in zip(self.vms, names, strict=True):
            vm.instance_id = vm.name = name
        self.park()

    def park(self, *names: str) -> None:
        """Sets up VMs that have been deallocated all along."""
        for name in names:
            self.vm(name).power = "deallocated"
        self.cpu.begin_with(self.serving)

    def deallocate(self, vm: VM) -> Operation:
        return steps.deallocate(self, vm, in_a_set=False)

    def order(self, vm: VM, step: str) -> Operation:
        if not (vm.power in ("deallocated", None) and {vm.name, vm.zone} & self.no_capacity):
            return super().order(vm, step)
        return steps.fail_start(self, vm, self.allocation_error, in_a_set=False)

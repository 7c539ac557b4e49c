"""Actions on one VM, from starting to deallocating it, to order or as platform maintenance."""

from datetime import timedelta

from fleetwarden.sim.compute.events import FREEZE_SECONDS, Event, EventType
from fleetwarden.sim.compute.operations import MOMENT, PREEMPTED, Operation
from fleetwarden.sim.compute.vm import VM
from fleetwarden.sim.compute.vm_group import TIME_TO_FAIL, VmGroup

STEPS = ("start", "restart", "redeploy", "reimage")
ANNOUNCED: dict[str, tuple[EventType, timedelta]] = {
    "restart": ("Reboot", timedelta(minutes=15)),
    "redeploy": ("Redeploy", timedelta(minutes=10)),
}
MAINTENANCE = {"Reboot": "restart", "Redeploy": "redeploy", "Freeze": None}
TIME_TO_DEALLOCATE = timedelta(seconds=41)


def order(group: VmGroup, vm: VM, step: str) -> Operation:
    """Starts an action that a user asked for. It may wait for its scheduled event's approval."""
    if group.lacks_room_for(vm):
        return fail_start(group, vm, group.allocation_error)
    if group.options.approves_restarts or step not in ANNOUNCED:
        return take(group, vm, step)
    operation = _accept(group, vm)
    event_type, notice = ANNOUNCED[step]
    group.notices.announce(
        event_type,
        "User",
        [vm],
        notice,
        proceed=lambda event: _carry_out(group, vm, step, operation, event),
        abandon=lambda: group.operations.finish_after(timedelta(), operation, lambda: PREEMPTED),
    )
    return operation


def take(group: VmGroup, vm: VM, step: str) -> Operation:
    """Starts an action at once, with no scheduled event."""
    operation = _accept(group, vm)
    _carry_out(group, vm, step, operation)
    return operation


def deallocate(group: VmGroup, vm: VM, in_a_set: bool = True) -> Operation:
    """The VM keeps its disk, its model and its place in the capacity."""
    operation = _accept(group, vm, in_a_set)
    vm.power = "deallocating"

    def finish() -> str | None:
        if vm.operation != operation.name:  # deleted or evicted meanwhile
            return PREEMPTED
        vm.end_step()
        vm.power = "deallocated"
        return None

    group.operations.finish_after(TIME_TO_DEALLOCATE, operation, finish)
    return operation


def fail_start(group: VmGroup, vm: VM, error_code: str, in_a_set: bool = True) -> Operation:
    """A start that is accepted, and then finds no room."""
    operation = _accept(group, vm, in_a_set)
    vm.power, vm.refused = "starting", True

    def fail() -> str:
        if vm.operation != operation.name:
            return PREEMPTED
        vm.end_step()
        vm.power = "deallocated" if group.quirks.failed_start_has_a_power_state else None
        vm.provisioning, vm.error_code = "Failed", error_code
        return error_code

    group.operations.finish_after(TIME_TO_FAIL, operation, fail)
    return operation


def schedule(group: VmGroup, event_type: EventType, vms: list[VM], notice: timedelta) -> Event:
    """Maintenance is no operation on the VM, so its provisioning state stays as it is."""
    if event_type not in MAINTENANCE:
        raise ValueError(f"maintenance is one of {', '.join(MAINTENANCE)}, not {event_type!r}")
    step = MAINTENANCE[event_type]

    def proceed(event: Event) -> None:
        running = [vm for vm in vms if vm.power == "running"]
        for vm in running:
            vm.outages += 1

        def finish() -> None:
            for vm in running:
                vm.outages -= 1
                if step:
                    vm.undergo(step)
            group.notices.complete(event)

        duration = _duration(group, step) if step else timedelta(seconds=FREEZE_SECONDS)
        group.clock.after(duration, finish)

    return group.notices.announce(event_type, "Platform", vms, notice, proceed)


def _accept(group: VmGroup, vm: VM, in_a_set: bool = True) -> Operation:
    operation = group.operations.begin(of_the_set=in_a_set and group.quirks.steps_update_the_set)
    vm.provisioning, vm.error_code, vm.operation = "Updating", None, operation.name
    return operation


def _carry_out(
    group: VmGroup, vm: VM, step: str, operation: Operation, event: Event | None = None
) -> None:
    boots = step != "start" or vm.power != "running"
    vm.outages += boots
    if vm.power != "running" and vm.operation == operation.name:
        vm.power, vm.refused = "starting", False

    def finish() -> str | None:
        vm.outages -= boots
        if event:
            group.notices.complete(event)
        if vm.operation != operation.name:  # deleted or evicted meanwhile
            return PREEMPTED
        vm.end_step()
        vm.power, vm.settled = "running", group.clock.now
        if boots:
            vm.undergo("restart" if step == "start" else step)
        if step == "reimage" or (step == "start" and boots):
            group.warm_up(vm)
        return None

    group.operations.finish_after(_duration(group, step) if boots else MOMENT, operation, finish)


def _duration(group: VmGroup, step: str) -> timedelta:
    if step == "start" and group.options.start_time is not None:
        return group.options.start_time
    is_quick = step in ("start", "restart")
    return group.options.restart_time if is_quick else group.options.reimage_time

"""Deleting VMs, after a Terminate notice if the set gives one."""

from collections.abc import Callable

from fleetwarden.sim.events import Event
from fleetwarden.sim.notices import Notices
from fleetwarden.sim.operations import Operation, Operations
from fleetwarden.sim.options import Options
from fleetwarden.sim.quirks import Quirks
from fleetwarden.sim.vm import VM


def start_deleting(
    vms: list[VM],
    options: Options,
    quirks: Quirks,
    operations: Operations,
    notices: Notices,
    remove: Callable[[list[VM]], None],
) -> Operation:
    operation = operations.begin()
    staying = [vm for vm in vms if not vm.is_leaving]  # the others have had their notice
    started: list[Event] = []

    def finish() -> None:
        remove(vms)
        for event in started:
            notices.complete(event)

    def delete() -> None:
        for vm in vms:
            vm.mark_deleting()
        operations.finish_after(options.delete_time, operation, finish)

    def proceed(event: Event) -> None:
        started.append(event)
        if len(started) == len(staying):
            delete()

    if not (options.terminate_notice and staying):
        delete()
        return operation
    for vm in staying:
        if quirks.deleting_during_notice:
            vm.mark_deleting()
        vm.under_notice = True
        notices.announce("Terminate", "User", [vm], options.terminate_notice, proceed)
    return operation

"""Behaviours of Azure that no source confirms. A client must be safe in every position."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Quirks:
    # Deleting named instances lowers capacity when accepted, rather than when it ends.
    capacity_drops_at_once: bool = True
    # Deletes and evictions change the set's ETag.
    deletes_change_etag: bool = True
    # A failed growth leaves Failed, powerless VMs, rather than raised capacity with no VMs.
    failed_growth_leaves_vms: bool = True
    # A Flexible set's own VM list carries protectionPolicy. A GET of one member always does.
    flexible_list_has_protection: bool = True
    # The resource group's VM list carries vmHealth. One VM's instance view always does.
    flexible_list_has_health: bool = True
    # A write cancels the set's running operations, while their VMs carry on.
    writes_preempt: bool = False
    # A new Uniform VM takes the lowest free instance id.
    reuses_instance_ids: bool = False
    # New VMs are missing from lists for their first minute.
    new_vms_listed_late: bool = False
    # Capacity writes and deletes get a 409 during a rolling upgrade.
    refuses_scaling_during_upgrade: bool = False
    # How the last two whole minutes of any metric read until they are revised.
    newest_points: Literal["empty", "zero", "partial"] = "empty"
    # A VM reads Deleting while it waits out a Terminate notice. It serves either way.
    deleting_during_notice: bool = True
    # The set reads Updating while one VM is started, restarted, redeployed or reimaged.
    steps_update_the_set: bool = False
    # vmHealth keeps its last value while a VM reboots, rather than going missing.
    health_outlasts_reboot: bool = True
    # Event Grid's envelope has the event's id, rather than one for each status.
    envelope_id_is_event_id: bool = True
    # The documentation gives both.
    envelope_type: Literal[
        "Microsoft.ResourceNotifications.MaintenanceResources.ScheduledEventEmitted",
        "microsoft.maintenance/scheduledevents/write",
    ] = "Microsoft.ResourceNotifications.MaintenanceResources.ScheduledEventEmitted"

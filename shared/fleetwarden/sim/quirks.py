"""Switches for behaviours of Azure that no source confirms. A client must be safe with any."""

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
    # A VM that could not be allocated reads as deallocated, rather than with no power state.
    failed_start_has_a_power_state: bool = True
    # After Service Fabric's deleteNode the size still counts the node, which is missing or
    # replaced; or the size is lower.
    fabric_deleted_node: Literal["missing", "replaced", "uncounted"] = "missing"
    # Lowering a node type's size takes the highest instance ids, rather than the lowest.
    fabric_sheds_highest: bool = True
    # PATCH sizes a primary node type, and so a Basic cluster. PUT always does.
    fabric_patches_primary_types: bool = True
    # PATCH answers 202 with an operation, rather than 200 with nothing to poll.
    fabric_patch_is_long_running: bool = True
    # How a node type refuses a change while another is running.
    fabric_busy_status: Literal[400, 409] = 409
    # An operation that has not failed carries an error all the same.
    fabric_success_carries_an_error: bool = True
    # The number in a node's name is its VM's instance id.
    fabric_nodes_are_numbered_as_vms: bool = True
    # A zonal node type's VMs are in the one scale set that has its name.
    fabric_zones_share_a_set: bool = True
    # An agent pool's count drops when a machine is deleted by name, or evicted.
    aks_count_follows_machines: bool = True
    # An agent pool's list of machines includes those that Deallocate mode has parked.
    aks_lists_parked_machines: bool = True
    # In Deallocate mode, deleteMachines parks its machines rather than deleting them.
    aks_delete_parks: bool = False
    # A deallocated node carries the cloud provider's shutdown taint.
    aks_taints_parked_nodes: bool = True
    # A count is refused while the cluster autoscaler is on, rather than obeyed.
    aks_refuses_count_beside_autoscaler: bool = True
    # The share of an elastic pool's maxCapacity that Azure DevOps adds in one step.
    devops_step: float = 0.25
    # A step is larger where that is what the standby count takes.
    devops_step_covers_standby: bool = False
    # A PATCH of the pool sets off sizing at once.
    devops_sizes_on_patch: bool = False
    # The time to live runs for each idle agent, rather than for the pool's surplus.
    devops_times_each_agent: bool = False
    # An agent's PATCH disables and enables it, rather than being ignored.
    devops_patch_disables_agents: bool = True
    # A node's PATCH takes pendingDelete, pendingReimage and saved.
    devops_takes_node_states: bool = True
    # Asking for a busy node's deletion ends its job, rather than waiting for it.
    devops_forcing_ends_jobs: bool = True
    # A reimaged node's agent has a new id and is enabled, rather than being as it was.
    devops_reimage_makes_a_new_agent: bool = False
    # A node's agentState reads "enabled, online", rather than 3.
    devops_flags_are_text: bool = True
    # The capped list of jobs keeps the oldest, rather than the newest.
    devops_lists_oldest_jobs: bool = True
    # An unknown identity is redirected to sign in, rather than given the page with a 203.
    devops_redirects_strangers: bool = False
    # Event Grid's envelope has the event's id, rather than one for each status.
    envelope_id_is_event_id: bool = True
    # The documentation gives both.
    envelope_type: Literal[
        "Microsoft.ResourceNotifications.MaintenanceResources.ScheduledEventEmitted",
        "microsoft.maintenance/scheduledevents/write",
    ] = "Microsoft.ResourceNotifications.MaintenanceResources.ScheduledEventEmitted"
    # A GET of one unprotected Flexible member has properties, rather than being as bare as a list.
    flexible_member_has_properties: bool = True
    # A Flexible member's event is acknowledged under its set's id, rather than only under its own.
    flexible_events_are_the_sets: bool = True
    # The VMs of a standby pool are listed with their set's: with their flag, without it, or not.
    standby_vms_listed: Literal["flagged", "unflagged", "no"] = "flagged"
    # Asked for its count, a scale set's metric gives it, leaves it out, refuses with a 400, or
    # answers 200 with an error code.
    metric_count: Literal["given", "omitted", "refused", "error"] = "given"
    # A node type's /skus is as in the specification's example, has no rows, or is refused.
    fabric_skus: Literal["listed", "empty", "refused"] = "listed"
    # An unknown identity that is not redirected gets 401 TF401444, rather than the sign-in page.
    devops_refuses_strangers: bool = False
    # The longest time to live that an elastic pool takes, in minutes: a year or a day.
    devops_longest_time_to_live: Literal[525_600, 1440] = 525_600
    # The list of jobs is cut at 200 even when it is asked for no completed ones.
    devops_caps_unfinished_jobs: bool = True
    # After a disabled agent is deleted, the next new agent registers enabled, or disabled too.
    devops_next_agent: Literal["enabled", "disabled"] = "enabled"
    # An elastic pool's diagnostics are listed newest first, rather than oldest first.
    devops_lists_newest_logs: bool = True
    # A cluster's list of agent pools carries each one's eTag. A GET of one always does.
    aks_list_has_etags: bool = True
    # A growth past a set's room gets the VMs that fit before it fails, rather than none.
    growth_partly_succeeds: bool = False
    # Spot with no room is refused at once with SkuNotAvailable, rather than in the operation.
    spot_refused_at_once: bool = True

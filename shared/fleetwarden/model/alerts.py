"""What to do about each alert. The terminal, the page and notifications all read this table."""

from typing import NamedTuple

RUNBOOK = "docs/runbook.md"

_RESTORE_RIGHT = "Grant the missing right; `fleetwarden doctor POOL` gives the command."
_ACT_ON_THE_ERROR = "Act on Azure's error; the resource's activity log has it in full."
_GET_QUOTA = "Ask for more quota, or free some: `az vm list-usage --location REGION`."
_PUT_BACK = "Put each instance back in service: cancel at your hook, uncordon it or enable it."
_CHECK_THE_IMAGE = "Check the image and the network; after a fix, `fleetwarden send resume POOL`."
_READ_AROUND = "Read the decisions around it: `fleetwarden status POOL --entries 100`."

ACTIONS: dict[str, dict[str, str]] = {
    "no-heartbeat": {
        "no_pass": "Check that the app was running, and look for failures in Application Insights.",
        "overdue": "Check that the app is running. If it is, look for `read_later` in its log.",
    },
    "short-of-capacity": {
        "shortage": "Remove the cause; `fleetwarden explain POOL` gives it as it is now.",
    },
    "zone-outage": {
        "zone_outage": "See Azure Service Health. To test the zone, restart one instance there: "
        "`fleetwarden send restart POOL --instance NAME`.",
    },
    "fallback": {
        "fallback": "Wait, or add a Spot member of another size or zone; "
        "`fleetwarden status POOL` gives each member's last refusal.",
    },
    "launch-failing": {"launch_failing": _CHECK_THE_IMAGE, "never_joined": _CHECK_THE_IMAGE},
    "rollout-stopped": {
        "rollout_stopped": "Roll the model back, and it goes on by itself. To try this one again: "
        "`fleetwarden send resume POOL --only rollout`.",
    },
    "rollout-stalled": {
        "rollout_stalled": "See what it waits for: `fleetwarden explain POOL`.",
        "recycling_blocked": "Raise instances.surge in fleet.yaml.",
    },
    "mismatch": {
        "mismatch": "Compare the two in Azure, then delete the stray instance or set the capacity.",
    },
    "unreadable": {
        "unreadable": "Check the resource id and the app's rights: `fleetwarden doctor POOL`.",
        "error": "Read the error in the app's log, and check that the app can reach its store.",
        "read_later": "Find what else spends that limit, or spread the pools over subscriptions.",
    },
    "agent-quiet": {
        "agent_quiet": "Check that the agent runs there, and may send to the events queue.",
    },
    "drain-timed-out": {
        "drain_timed_out": "Check for lost work. Then fix the hook, or raise drain.timeout.",
    },
    "drain-left": {
        "drain_left": _PUT_BACK,
        "cancel_unanswered": _PUT_BACK,
        "cancelling": "Check that the drain hook answers a cancel, and that each instance serves.",
    },
    "breaker-open": {
        "mass_failure": "Check the health endpoint and what the instances share. If a restart is "
        "the cure: `fleetwarden send restart POOL --instance NAME`.",
        "health_unknown": "Restore the network path from the app to the instances.",
    },
    "stuck-operation": {
        "operation_stuck": "Find the call in Azure's activity log, and fix or delete its instance.",
        "pool_stuck": "Let that operation finish, or abort it in Azure.",
        "upgrade_unfinished": "Clear what stopped the upgrade, then finish it.",
        "drain_stuck": "Clear what holds the drain: a long job, a pod's budget or the hook.",
    },
    "quota": {
        "backoff_quota": _GET_QUOTA,
        "quota_reached": _GET_QUOTA,
    },
    "pinned-at-maximum": {
        "at_maximum": "If the load is real, raise instances.max in fleet.yaml.",
        "no_room": "Raise instances.max or instances.surge, or free room: "
        "`fleetwarden send replace POOL --instance NAME`.",
        "azure_limit": "Delete deallocated instances, raise the pool's own maximum, or add a pool.",
        "none_to_start": "Add VMs to the pool, or fix those that fail to start.",
        "unfilled_capacity": "Set that capacity to the number of its VMs, or raise instances.max.",
    },
    "repair-given-up": {
        "repair_given_up": "Read its boot diagnostics. If its disk may be lost: "
        "`fleetwarden send replace POOL --instance NAME`.",
    },
    "state-lost": {
        "state_lost": "Send each pause, protection and scale request again, then "
        "`fleetwarden send resume POOL`, or with no pool for the fleet's state.",
        "start_held": "Protect each VM that was stopped on purpose, then "
        "`fleetwarden send resume POOL`.",
        "set_aside": "Find what wrote to the store, then delete each copy.",
    },
    "bad-configuration": {
        "bad_config": "Fix the line, check it with `fleetwarden validate`, and deploy it again.",
        "fixed_size": "Let the pool be resized, or take its signals out of fleet.yaml.",
        "pool_floor": "Raise instances.max in fleet.yaml to what the pool itself needs.",
        "own_maximum": "Lower the pool's own maximum, or raise instances.max to match it.",
        "shared_instance": "List each VM in only one pool of fleet.yaml.",
    },
    "signal-unusable": {
        "signal_doubt": "Check the signal and the right to read it: `fleetwarden doctor POOL`.",
        "signal_idle": "Raise instances.min, or add a signal that is a total, such as a queue.",
    },
    "another-scaler": {
        "other_owner": "Disable the other scaler, or set `mode: observe` in fleet.yaml.",
        "owner_unknown": "Grant Monitoring Reader on the subscription, or set `sole_scaler: true`.",
        "contested": "Find the writer in Azure's activity log, and have it ignore the count.",
    },
    "azure-refuses": {
        "backoff_allocation": "Wait, or use another VM size or zone.",
        "backoff_denied": _RESTORE_RIGHT,
        "poll_denied": _RESTORE_RIGHT,
        "not_acknowledged": _RESTORE_RIGHT,
        "inspection_failed": _RESTORE_RIGHT,
        "backoff_throttled": "Find what else spends the subscription's limit on writes.",
        "backoff_unknown": "See Azure Service Health, and check the app's path to Azure.",
        "backoff_conflict": _ACT_ON_THE_ERROR,
        "backoff_not_found": _ACT_ON_THE_ERROR,
        "backoff_refused": _ACT_ON_THE_ERROR,
        "repair_refused": _ACT_ON_THE_ERROR,
    },
    "repair-held": {
        "protected": "If it may be touched: `fleetwarden send unprotect POOL --instance NAME`, "
        "or lift its protection in Azure.",
        "repair_held": "Start the instance in Azure, or ask for it to be replaced.",
        "azure_repairs_suspended": "Resume Azure's automatic repairs, or disable them.",
        "left_to_azure": "Look at Azure's automatic repairs, or disable them for this pool.",
    },
    "request-not-carried-out": {
        "no_such_instance": "Correct the instance's name, in the request or in fleet.yaml.",
        "request_ended": "See what held it up with `fleetwarden explain POOL`, and send it again.",
        "operation_lost": "Look in Azure's activity log. If a step that you asked for is not "
        "there, ask again.",
    },
    "doubted-notices": {
        "notice_doubted": "Unless a wave of evictions is under way, find the VM that sends them.",
    },
    "aks-and-azure-devops": {
        "no_kubernetes": "Restore access to the cluster's API: `fleetwarden doctor POOL`.",
        "nodes_unmatched": "Compare `kubectl get nodes`, and delete machines that never joined.",
        "sizing_failing": "Read the pool's Diagnostics tab, and check its service connection.",
        "agents_disabled": "Enable or delete each disabled agent in Azure DevOps.",
    },
    "incomplete-history": {
        "journal_damaged": _READ_AROUND,
        "not_journaled": "Look for that decision in the app's log.",
        "not_recorded": "Try the changed policy with `fleetwarden backtest`, or in observe mode.",
        "saturated": "Judge the estimate by a period in which the pool had room to spare.",
    },
}
"""By the runbook's entry, then by reason code. POOL stands for the pool's name."""

_ENTRIES = {code: entry for entry, actions in ACTIONS.items() for code in actions}


class Response(NamedTuple):
    action: str
    link: str


def response_to(code: str, pool: str | None, runbook: str = RUNBOOK) -> Response:
    """A journal may hold a code of another release."""
    if (entry := _ENTRIES.get(code)) is None:
        return Response(_READ_AROUND.replace("POOL", pool or "POOL"), runbook)
    return Response(ACTIONS[entry][code].replace("POOL", pool or "POOL"), f"{runbook}#{entry}")

"""Findings from a dry run of the next pass, and from the last real one."""

import shlex
from collections.abc import Iterator

from fleetwarden.engine.doctor.facts import WholeFacts
from fleetwarden.model.alerts import response_to
from fleetwarden.model.doctor import Finding, Severity
from fleetwarden.model.failure import Cause, Failure
from fleetwarden.model.units import show_time

_CHECKED_SEPARATELY = ("other_owner", "owner_unknown", "signal_doubt", "azure_limit", "unreadable")
_FIXES = {
    "at_maximum": "raise instances.max, if the pool should carry that demand",
    "azure_repairs_suspended": "resume Azure's automatic repairs, or turn them off",
    "fallback": "wait for Spot to return, or add a Spot member in another zone or size",
    "fixed_size": "drop its signals and rules, and set its limits to its present size",
    "halted": "start the pool, or take it out of fleet.yaml",
    "health_unknown": "check the right to read addresses, and the load balancer's id",
    "mass_failure": "check the probe and what the instances depend on",
    "mismatch": "wait for the change under way, and run doctor again",
    "no_kubernetes": "see docs/reference/rights.md; the API server must also be in reach",
    "no_such_instance": "take it out of fleet.yaml",
    "paused": "send a resume request when the pause has done its job",
    "pool_floor": "raise instances.min, and instances.max if need be, to that size",
    "repair_paused": "send a resume request when the pause has done its job",
    "shared_instance": "keep each VM in one pool",
    "signal_idle": "set instances.min to 1, or add a signal that is a total, such as a queue",
    "standby_running": "keep the standby pool's VMs deallocated or hibernated",
}
_WORTH_A_NOTE = _FIXES.keys() - {"signal_idle", "fixed_size", "at_maximum"}
_UNREADABLE = {
    Cause.DENIED: "grant the rights to observe it",
    Cause.NOT_FOUND: "correct its resource in fleet.yaml, or take it out",
    Cause.THROTTLED: "run doctor again later",
}


def unreadable(failure: Failure) -> Finding:
    return Finding(
        code="unreadable",
        severity=Severity.ERROR,
        text=f"it cannot be read, so little else was checked: {failure}",
        fix=_UNREADABLE.get(
            failure.cause, "check its resource and the way to Azure, and try again"
        ),
    )


def no_state(place: str) -> Finding:
    return Finding(
        code="no_state",
        severity=Severity.WARNING,
        text=f"no pass has stored anything in {place}, so requests, heartbeats and the last pass "
        "were not checked",
        fix="if the app has run, give --state the folder or container that it uses",
    )


def next_pass(facts: WholeFacts) -> Iterator[Finding]:
    name = shlex.quote(facts.name)
    for reason in facts.decision.reasons:
        if reason.code not in _CHECKED_SEPARATELY and (
            reason.alert or reason.code in _WORTH_A_NOTE
        ):
            # A service's pass puts the member's name before each of that member's reasons.
            member = reason.text.partition(": ")[0]
            yield Finding(
                code=reason.code,
                severity=Severity.WARNING if reason.alert else Severity.NOTE,
                text=reason.text,
                fix=_FIXES.get(reason.code) or response_to(reason.code, name).action,
                command=None if reason.code in _FIXES else f"fleetwarden explain {name}",
                members=(member,) if member and member in facts.members else (),
            )
    if facts.policy.mode == "observe" and (actions := facts.decision.actions):
        yield Finding(
            code="would_act",
            severity=Severity.NOTE,
            text=f"once handed over, it would now {', and '.join(map(str, actions))}",
            fix="if you do not want that, change its limits or signals first; plan says why",
            command="fleetwarden plan",
        )


def last_pass(facts: WholeFacts) -> Iterator[Finding]:
    """The app's identity and network are not ours, so it can fail where we did not."""
    last = facts.state.last
    if last and last.failed:
        why = "; ".join(each.text for each in (*last.events, *last.reasons) if each.alert)
        yield Finding(
            code="last_pass_failed",
            severity=Severity.WARNING,
            text=f"its last pass, at {show_time(last.at)}, failed: {why or 'a write was refused'}",
            fix="check the app's own rights with --principal, and see the pool's journal",
            command=f"fleetwarden status {shlex.quote(facts.name)}",
        )

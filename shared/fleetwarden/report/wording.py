"""Phrases that the terminal and the page share."""

import os
from collections.abc import Iterable
from datetime import datetime

from fleetwarden.model.alerts import RUNBOOK, Response, response_to
from fleetwarden.model.explanation import Change, Explanation, Wait
from fleetwarden.model.history import InstanceHistory
from fleetwarden.model.reason import Reason
from fleetwarden.model.report import MemberReport, PoolReport, PoolSummary, StandingRequest
from fleetwarden.model.rollout import RolloutReport
from fleetwarden.model.settings import RUNBOOK_URL
from fleetwarden.model.units import floor_time, show_duration, show_time


def response(alert: Reason, pool: str | None) -> Response:
    return response_to(alert.code, pool, os.environ.get(RUNBOOK_URL, "").strip() or RUNBOOK)


def request(standing: StandingRequest) -> str:
    until = show_time(standing.until) if standing.until else "it is lifted"
    reason = standing.reason and f" ({standing.reason})"
    return f"{standing.what}{',' * (', ' in standing.what)} until {until}{reason}"


def beside_requests(reasons: Iterable[Reason]) -> list[Reason]:
    """Without those that only repeat a request, for where the requests are listed."""
    return [each for each in reasons if each.code not in ("request", "paused", "repair_paused")]


def own_notes(notes: Iterable[Reason], *, stopped: bool) -> list[Reason]:
    """Without those that the list of requests gives, or the banner of an app that has stopped."""
    said = ("protected", "overdue", "no_pass") if stopped else ("protected",)
    return [each for each in beside_requests(notes) if each.code not in said]


def instance_counts(report: PoolReport) -> str:
    counts = ", ".join(f"{count} {phase}" for phase, count in report.counts.items())
    return "size unknown" if report.size is None else counts or "no instances"


def priority(member: MemberReport) -> str:
    return "unknown" if member.spot is None else "Spot" if member.spot else "regular"


def price(member: MemberReport) -> str:
    return "unknown" if member.price is None else f"{member.price:,.6f}".rstrip("0").rstrip(".")


def member(member: MemberReport) -> str:
    each = "no price" if member.price is None else f"{price(member)} a VM-hour"
    if member.size is None:
        return f"weight {member.weight}, {each}; size unknown"
    wants = "" if member.wanted is None else f", wants {member.wanted}"
    return f"{priority(member)}, weight {member.weight}, {each}; has {member.size}{wants}"


def rollout(rollout: RolloutReport) -> str:
    end = f"; expected to end at {show_time(rollout.expected_end)}" if rollout.expected_end else ""
    return f"{rollout.stage}, with {rollout.new} new and {rollout.old} to replace{end}"


def actions(report: PoolReport) -> str:
    would = "would " if report.mode == "observe" else ""
    return ", ".join(f"{would}{action}" for action in report.actions)


def main_reasons(pool: PoolSummary) -> list[Reason]:
    """The most telling first. In observe mode that is the load, since no step is taken."""
    shown = beside_requests(pool.last.reasons if pool.last else pool.notes)
    if pool.last and pool.last.mode == "observe":
        shown.sort(key=lambda each: each.code not in ("signal", "rule", "rule_fires"))
    return shown


def why(explanation: Explanation) -> list[Reason]:
    """The decision's events and reasons, except the waits, which are shown separately."""
    decision, waits = explanation.decision, [wait.reason for wait in explanation.waits]
    shown = (*decision.events, *decision.reasons) if decision else ()
    return [reason for reason in shown if reason not in waits]


def figures_from(explanation: Explanation) -> str:
    decision, last_pass = explanation.decision, explanation.last_pass
    if not (decision and last_pass and floor_time(decision.at) < floor_time(last_pass)):
        return ""
    # A decision can be missing from the journal, so this claims nothing of the passes themselves.
    is_whole = not any(n.code in ("not_journaled", "journal_damaged") for n in explanation.notes)
    since = "; no different decision is journaled since" * is_whole
    return f" (figures from {show_time(decision.at)}{since})"


def change(change: Change) -> str:
    decision, when = change.decision, show_time(change.decision.at)
    if change.before is None:
        return f"{when}, at {decision.size}: {actions(decision)}"
    return (
        f"{when}, not by us: from {instance_counts(change.before)} to {instance_counts(decision)}"
    )


def causes(change: Change) -> tuple[Reason, ...]:
    decision = change.decision
    return (*decision.events, *decision.reasons) if change.ours else decision.events


def since(wait: Wait, at: datetime) -> str:
    lasted = show_duration(floor_time(at) - floor_time(wait.since))
    if wait.or_earlier:
        return f"since {show_time(wait.since)} or earlier"
    return f"since {show_time(wait.since)}" + f" ({lasted})" * (lasted != "0s")


def instance_state(found: InstanceHistory) -> str:
    if found.gone:
        return f"gone from Azure's list by {show_time(found.gone)}"
    if found.state and found.last_listed:
        return f"{found.state} (as last recorded, at {show_time(found.last_listed)})"
    return "its state is not recorded"


def instance_facts(found: InstanceHistory) -> str:
    facts = {
        "pool": found.pool,
        "member": found.member,
        "id": found.id if found.id != found.name else None,
        "zone": found.zone,
        "created": found.created and show_time(found.created),
    }
    return ", ".join(f"{label} {value}" for label, value in facts.items() if value)

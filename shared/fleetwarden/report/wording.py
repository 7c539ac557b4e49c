"""Phrases that the terminal and the page share."""

import os
from datetime import datetime

from fleetwarden.model.alerts import RUNBOOK, Response, response_to
from fleetwarden.model.explanation import Change, Explanation, Wait
from fleetwarden.model.reason import Reason
from fleetwarden.model.report import MemberReport, PoolReport, PoolSummary
from fleetwarden.model.rollout import RolloutReport
from fleetwarden.model.settings import RUNBOOK_URL
from fleetwarden.model.units import floor_time, show_duration, show_time


def response(alert: Reason, pool: str | None) -> Response:
    return response_to(alert.code, pool, os.environ.get(RUNBOOK_URL, "").strip() or RUNBOOK)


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


def main_reason(pool: PoolSummary) -> list[Reason]:
    """The reason to show first. In observe mode that is the load, since no step is taken."""
    shown = [*pool.last.reasons] if pool.last else [*pool.notes]
    if pool.last and pool.last.mode == "observe":
        shown.sort(key=lambda each: each.code not in ("paused", "signal", "rule", "rule_fires"))
    return shown[:1]


def why(explanation: Explanation) -> list[Reason]:
    """The decision's events and reasons, except the waits, which are shown separately."""
    decision, waits = explanation.decision, [wait.reason for wait in explanation.waits]
    shown = (*decision.events, *decision.reasons) if decision else ()
    return [reason for reason in shown if reason not in waits]


def figures_from(explanation: Explanation) -> str:
    decision, last_pass = explanation.decision, explanation.last_pass
    if not (decision and last_pass and floor_time(decision.at) < floor_time(last_pass)):
        return ""
    return f" (figures from {show_time(decision.at)}; the passes since decided alike)"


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

"""Decisions, status and explanations for a terminal. All is Text, never parsed as markup."""

from collections.abc import Iterable, Iterator

from rich.text import Text

from fleetwarden.model.cost import Cost
from fleetwarden.model.explanation import Explanation, Replay, Rerun
from fleetwarden.model.history import InstanceHistory
from fleetwarden.model.reason import Reason
from fleetwarden.model.report import (
    FleetReport,
    FleetStatus,
    PoolReport,
    RequestReport,
    StandingRequest,
)
from fleetwarden.model.request import Verdict
from fleetwarden.model.units import show_time
from fleetwarden.report import money, wording


def headline(report: PoolReport, *, planned: bool = False) -> Text:
    line = Text.assemble((report.pool, "bold"), f": {wording.instance_counts(report)}")
    if report.wanted is not None:
        line.append(f"; wants {report.wanted}")
    would = "would " if planned or report.mode == "observe" else ""
    for action in report.actions:
        line.append(" -> ").append(
            f"{would}{action}", "green" if action.kind in ("grow", "start") else "cyan"
        )
    if report.mode == "observe":
        line.append(" (observe mode)", "dim")
    return line.append(" FAILED", "bold red") if report.failed else line


def reasons(
    items: Iterable[Reason], pool: str | None, indent: str = "  ", *, advises: bool = True
) -> Iterator[Text]:
    """An alert of the past needs no advice."""
    for reason in items:
        if not reason.alert:
            yield Text(indent + reason.text)
            continue
        yield Text(f"{indent}ALERT {reason.text}", "yellow")
        if advises:
            action, link = wording.response(reason, pool)
            yield Text.assemble(f"{indent}      ", ("What to do:", "bold"), f" {action}")
            yield Text(f"{indent}      {reason.code}, {link}", "dim")


def _shadow(would_run: int | None) -> Iterator[Text]:
    if would_run is not None:
        yield Text(f"  had it followed us, it would have {would_run}")


def _details(report: PoolReport) -> Iterator[Text]:
    for name, member in report.members.items():
        yield Text.assemble("  member ", (name, "bold"), f": {wording.member(member)}")
    if report.rollout:
        yield Text.assemble("  ", ("rollout", "bold"), f": {wording.rollout(report.rollout)}")


def _cost(cost: Cost | None) -> Iterator[Text]:
    yield from (Text(f"  {line}") for line in (money.lines(cost) if cost else ()))


def decision(report: PoolReport, *, planned: bool = False, details: bool = True) -> Iterator[Text]:
    yield headline(report, planned=planned)
    yield from _details(report) if details else ()
    yield from reasons((*report.events, *report.reasons), report.pool, advises=details)


def request(report: RequestReport) -> Text:
    style = "bold red" if report.status is Verdict.REJECTED else "bold magenta"
    kind = "event" if report.event else "request"
    return Text.assemble((f"{kind} {report.id} {report.status}", style), f": {report.detail}")


def fleet_pass(report: FleetReport, *, planned: bool = False) -> Iterator[Text]:
    if report.message:
        yield request(report.message)
    for pool in report.pools.values():
        yield from decision(pool, planned=planned)
    if not report.pools:
        yield Text("fleet.yaml lists no pools")


def status(fleet: FleetStatus) -> Iterator[Text]:
    only = next(iter(fleet.pools)) if len(fleet.pools) == 1 else None
    stopped = [fleet.stopped] if fleet.stopped else []
    notes = wording.own_notes(fleet.notes, stopped=False)
    yield from reasons([*stopped, *notes], only, indent="")
    yield from _requests(fleet.requests, indent="")
    for name, pool in fleet.pools.items():
        if last := pool.last:
            paused = any(each.code == "paused" for each in last.reasons)
            line = headline(last).append(" (paused)" * paused, "magenta")
            yield line.append(f" (as of {show_time(last.at)})", "dim")
            yield from _details(last)
            yield from reasons(wording.beside_requests((*last.events, *last.reasons)), name)
        else:
            yield Text(name, "bold")
        yield from _requests(pool.requests)
        yield from _shadow(pool.would_run)
        yield from _cost(last.cost if last else None)
        yield from reasons(wording.own_notes(pool.notes, stopped=bool(stopped)), name)
    yield from _fleet_cost(fleet)
    if fleet.journal:
        yield Text("\nJournal", "bold")
    for entry in fleet.journal:
        if isinstance(entry, PoolReport):
            first, *rest = decision(entry, details=False)
        else:
            first, rest = request(entry), []
        yield Text.assemble((f"{show_time(entry.at)} ", "dim"), first)
        yield from rest


def _requests(standing: Iterable[StandingRequest], indent: str = "  ") -> Iterator[Text]:
    for each in standing:
        label = f"request {each.name}" if each.name else "request"
        yield Text.assemble(indent, (label, "magenta"), f": {wording.request(each)}")


def _fleet_cost(fleet: FleetStatus) -> Iterator[Text]:
    """Where one pool was asked for, only what is to be known about its figures."""
    cost: Cost | None = fleet.cost
    if cost and fleet.pools:
        yield Text("\nFleet", "bold")
        yield from _cost(cost) if cost.since else [Text("  cost: unknown")]
    else:
        cost = next((each.last.cost for each in fleet.pools.values() if each.last), None)
    yield from (Text(f"  {line}", "dim") for line in (money.caveats(cost) if cost else ()))


def explanation(found: Explanation) -> Iterator[Text]:
    yield from reasons(found.notes, found.pool, indent="")
    if not ((report := found.decision) and found.last_pass):
        return
    yield headline(report).append(f" (as of {show_time(found.last_pass)})", "dim")
    yield from _details(report)
    yield from _shadow(found.would_run)
    yield Text.assemble(("\nWhy", "bold"), (wording.figures_from(found), "dim"))
    yield from reasons(wording.why(found), found.pool)
    yield Text("\nLast change", "bold")
    if found.change:
        yield Text(f"  {wording.change(found.change)}")
        yield from reasons(wording.causes(found.change), found.pool, "    ", advises=False)
    else:
        yield Text("  none in the recent journal")
    yield Text("\nWaits", "bold")
    for wait in found.waits:
        line, *advice = reasons([wait.reason], found.pool)
        yield line.append(f"\n    {wording.since(wait, found.last_pass)}", "dim")
        yield from advice
    if not found.waits:
        yield Text("  none")


def instance(found: InstanceHistory) -> Iterator[Text]:
    yield Text.assemble((found.name, "bold"), f": {wording.instance_state(found)}")
    yield Text(f"  {wording.instance_facts(found)}", "dim")
    yield from reasons(found.notes, found.pool)
    yield Text()
    for event in found.events:
        when, style = show_time(event.at), "cyan" if event.kind == "action" else ""
        yield Text.assemble((when, "dim"), "  ", (event.text, style))
        yield from (Text(f"{'':{len(when)}}    {each}") for each in event.why)


def replay(found: Replay) -> Iterator[Text]:
    yield from reasons(found.notes, found.pool, indent="")
    for place, each in enumerate(found.decisions):
        again = "\nThen, in the same pass" if place else "Journaled"
        yield Text(f"{again} at {show_time(each.journaled.at)}", "bold")
        yield from _marked(each.journaled, each.replayed, "- ")
        keys = ", ".join(each.changed_keys)
        yield Text(f"\nReplayed {f'with changed {keys}' if keys else 'as it was'}", "bold")
        yield from _marked(each.replayed, each.journaled, "+ ")
        yield Text(f"\n{_verdict(each)}", "bold")
        yield from reasons(each.unrecorded, found.pool)


def _marked(report: PoolReport, other: PoolReport, mark: str) -> Iterator[Text]:
    shared = {line.plain for line in decision(other)}
    for line in decision(report):
        yield Text.assemble("  " if line.plain in shared else (mark, "bold"), line)


def _verdict(rerun: Rerun) -> str:
    if rerun.unrecorded:
        return "This may not be what the changed policy would have decided:"
    if rerun.same:
        reworded = rerun.journaled != rerun.replayed
        return f"The same decision{', which an earlier release put in other words' * reworded}."
    if not rerun.changed_keys:
        return "A different decision under the same policy: was it made by another release?"
    if rerun.journaled.actions == rerun.replayed.actions:
        return "The same actions, with other figures or reasons."
    return "A different decision."

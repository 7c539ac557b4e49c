"""Why a pool is or was its size, from the store alone."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import takewhile

from fleetwarden.engine.queries.replay import damage_notes
from fleetwarden.model.action import Repair
from fleetwarden.model.explanation import Change, Explanation, Wait
from fleetwarden.model.reason import WAITS, Reason
from fleetwarden.model.report import Entry, PoolReport
from fleetwarden.model.resource import ResourceId
from fleetwarden.model.series import Moment, minute_of, time_of
from fleetwarden.model.state import PoolState
from fleetwarden.model.units import DAY, MINUTE, floor_time, show_time
from fleetwarden.store.journal import Journal

ENTRIES_READ = 2000
NO_PASS_AFTER = 3 * MINUTE
"""From the start of the last pass's minute. A pass over a large fleet takes a while."""

_INSTANCE_NAME = re.compile(r"\b[^\W\d][\w-]*\d[\w-]*")


async def explain(
    journal: Journal, name: str, resource: ResourceId, state: PoolState, at: datetime
) -> Explanation:
    entries = await journal.recent(resource, ENTRIES_READ, at)
    latest = [state.last] if state.last and state.last.at <= at else []
    decisions = decisions_in(
        sorted([*without_misdated(entries), *latest], key=lambda entry: entry.at)
    )
    _, unread = await journal.last_decision(resource, at)
    notes = [*damage_notes(unread)]
    if not decisions:
        text = f"no pass is recorded at or before {show_time(at)}"
        return Explanation(pool=name, at=at, notes=(Reason(code="no_pass", text=text), *notes))

    decision = decisions[-1]
    # Each day's first pass is journaled, so any later pass is from the decision's day.
    until = min(at, decision.at + DAY)
    moments = await journal.series.between(resource, decision.at, until, state.series)
    # A minute's figures are those of its last pass, which may have come after `at`.
    has_ended = minute_of(at + timedelta.resolution) > minute_of(at)
    if not (has_ended or latest or minute_of(decision.at) == minute_of(at)):
        moments = [each for each in moments if each.minute < minute_of(at)]
    last_pass = max([decision.at, *(time_of(each.minute) for each in moments[-1:])])
    if at - floor_time(last_pass) > NO_PASS_AFTER:
        text = f"no pass is recorded at {show_time(at)}; the last was at {show_time(last_pass)}"
        notes.append(Reason(code="no_pass", text=text, alert=True))
    if any(m.size != decision.size for m in moments if m.minute > minute_of(decision.at)):
        text = "the size had changed by then, but the journal lacks that decision"
        notes.append(Reason(code="not_journaled", text=text, alert=True))
    moment = moments[-1] if moments else Moment(minute_of(at))
    return Explanation(
        pool=name,
        at=at,
        notes=tuple(notes),
        decision=decision,
        last_pass=last_pass,
        would_run=moment.would_run,
        demand=moment.demand,
        saturated=moment.pegged,
        change=_last_change(decisions),
        waits=tuple(
            _wait(reason, decisions, cut_short=len(entries) == ENTRIES_READ)
            for reason in decision.reasons
            if reason.code in WAITS
        ),
    )


def without_misdated(entries: Sequence[Entry]) -> list[Entry]:
    """Leaves out what was written while the clock was ahead, even once its time has come."""
    kept: list[Entry] = []
    for entry in entries:
        if isinstance(entry, PoolReport) and any(e.code == "clock_went_back" for e in entry.events):
            kept = [each for each in kept if each.at <= entry.at]
        kept.append(entry)
    return kept


def decisions_in(entries: Sequence[Entry]) -> list[PoolReport]:
    """The results of a decision's actions are journaled separately. This merges the two."""
    decisions: list[PoolReport] = []
    for entry in (each for each in entries if isinstance(each, PoolReport)):
        last = decisions[-1] if decisions else None
        if last and (last.at, last.reasons) == (entry.at, entry.reasons) and not entry.actions:
            events = tuple(dict.fromkeys((*last.events, *entry.events)))
            decisions[-1] = last.but(events=events, failed=entry.failed)
        elif entry != last:
            decisions.append(entry)
    return decisions


def _last_change(decisions: Sequence[PoolReport]) -> Change | None:
    known = [each for each in decisions if each.size is not None]
    for place in reversed(range(len(known))):
        decision, before = known[place], known[max(0, place - 1)]
        if _resizes(decision):
            return Change(ours=True, decision=decision)
        outside = any(event.code == "outside_change" for event in decision.events)
        ours = _resizes(before) or any(r.code.startswith("operation_") for r in before.reasons)
        if decision.size != before.size and (outside or not ours):
            return Change(ours=False, decision=decision, before=before)
    return None


def _resizes(decision: PoolReport) -> bool:
    refused = sum(event.code == "refused" for event in decision.events)
    sent = sum(not isinstance(action, Repair) for action in decision.actions)
    return decision.mode == "active" and sent > refused


def _wait(reason: Reason, decisions: Sequence[PoolReport], *, cut_short: bool) -> Wait:
    """Its figures may change as it lasts, but a wait for another instance is another wait."""
    names = named_in(reason)

    def waits(decision: PoolReport) -> bool:
        alike = (each for each in decision.reasons if each.code == reason.code)
        return any(not names or names & named_in(each) for each in alike)

    run = list(takewhile(waits, reversed(decisions)))
    return Wait(reason=reason, since=run[-1].at, or_earlier=cut_short and run[-1] is decisions[0])


def named_in(reason: Reason) -> set[str]:
    """Before format 7, only the text named them."""
    return set(reason.instances or _INSTANCE_NAME.findall(reason.text))

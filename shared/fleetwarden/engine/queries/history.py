"""One pool over a span of time, from the store alone."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import pairwise

from fleetwarden.engine.engine import Engine
from fleetwarden.engine.queries.changes import read_changes
from fleetwarden.engine.queries.comparison import caveats, compare
from fleetwarden.engine.queries.explain import explain
from fleetwarden.engine.queries.instance_list import read_instances
from fleetwarden.engine.queries.status import find_pool, present, read_fleet, status_of
from fleetwarden.model.history import PoolHistory, Timeline
from fleetwarden.model.reason import Reason
from fleetwarden.model.series import LONGEST_GAP_FILLED, Moment, minute_of, time_of
from fleetwarden.model.state import PoolState
from fleetwarden.model.units import DAY, floor_time
from fleetwarden.store.backend import StoreError

ENTRIES_SHOWN = 30
SHORTEST_TIMELINE = 60


async def read_history(
    engine: Engine, name: str, span: timedelta | None, asked: datetime | None
) -> PoolHistory:
    """By default the last day or, in observe mode, the last week."""
    store, now = engine.context.store, engine.context.clock()
    policy = await find_pool(engine, name)
    span = span or (7 * DAY if policy.mode == "observe" else DAY)
    notes, requests = await read_fleet(engine)
    try:
        state = await store.pool(policy.resource).read()
        summary = status_of(policy, state, now)
        notes, requests = [*notes, *summary.notes], (*requests, *summary.requests)
    except StoreError as error:  # The journal still tells how it came to this.
        state = PoolState()
        notes.append(Reason(code="error", text=str(error), alert=True))
    at = present(state, now)
    if asked and floor_time(asked) <= at:  # A time that has not come yet shows the present.
        at = asked
    if asked is None and state.last and now - state.last.at > span:
        at = state.last.at
    moments = await store.journal.series.between(policy.resource, at - span, at, state.series)
    moments = list(_fill_short_gaps(moments))
    timeline = _timeline(moments, minute_of(at))
    explanation = await explain(store.journal, name, policy.resource, state, at)
    notes += (note for note in explanation.notes if note.code == "journal_damaged")
    decision = explanation.decision
    return PoolHistory(
        pool=name,
        at=at,
        span=span,
        notes=tuple(notes),
        explanation=explanation,
        timeline=timeline,
        comparison=compare(moments, timeline),
        caveats=tuple(caveats(policy, state, moments)),
        journal=tuple(await store.journal.recent(policy.resource, ENTRIES_SHOWN, at)),
        requests=() if asked else requests,
        changes=await read_changes(store.journal, policy.resource, at - span, at),
        listed=decision and await read_instances(store.journal, policy.resource, decision.at),
    )


def _fill_short_gaps(moments: Sequence[Moment]) -> Iterator[Moment]:
    for moment, following in pairwise(moments):
        missed = following.minute - moment.minute - 1
        for late in range(1 + missed * (missed <= LONGEST_GAP_FILLED)):
            yield moment._replace(minute=moment.minute + late) if late else moment
    yield from moments[-1:]


def _timeline(moments: Sequence[Moment], last: int) -> Timeline:
    """Demand and forecast are put at the minute that they are about."""
    minutes = range(
        min([last + 1 - SHORTEST_TIMELINE, *(each.minute for each in moments[:1])]), last + 1
    )
    lines: dict[str, dict[int, float | None]] = {
        "demand": {m.minute - m.demand_age: m.demand for m in moments if m.demand is not None},
        "forecast": {
            m.minute + m.forecast_lead: m.forecast for m in moments if m.forecast is not None
        },
        "size": {m.minute: m.size for m in moments},
        "would_run": {m.minute: m.would_run for m in moments},
    }
    values = {name: [line.get(minute) for minute in minutes] for name, line in lines.items()}
    return Timeline(start=time_of(minutes.start), **values)

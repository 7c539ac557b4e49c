"""A pool's changes and repairs, without the waits between them."""

from datetime import datetime

from fleetwarden.engine.queries.explain import decisions_in, without_misdated
from fleetwarden.model.history import Changes, PoolChange
from fleetwarden.model.reason import WAITS, Reason
from fleetwarden.model.report import PoolReport
from fleetwarden.model.resource import ResourceId
from fleetwarden.store.journal import Journal

ENTRIES_READ = 5000
MOST_CHANGES = 200

_CAUSES = {"grow", "remove", "shrink", "repair", "lower", "steer"}
_LOAD = {"signal", "rule_fires", "request", "schedule", "schedule_ahead"}
_NEWS = {"outside_change", "evicted", "refused", "no_reply", "operation_failed", "operation_lost"}


async def read_changes(
    journal: Journal, resource: ResourceId, since: datetime, until: datetime
) -> Changes:
    entries = await journal.recent(resource, ENTRIES_READ, until, since)
    since = entries[0].at if len(entries) == ENTRIES_READ else since
    changes = [c for each in decisions_in(without_misdated(entries)) if (c := _change(each))]
    since = changes[-MOST_CHANGES].at if len(changes) > MOST_CHANGES else since
    return Changes(since=since, entries=tuple(changes[-MOST_CHANGES:]))


def causes_of_actions(decision: PoolReport) -> list[Reason]:
    resizes = any(action.kind != "repair" for action in decision.actions)
    own = [each for each in decision.reasons if each.code in _CAUSES]
    load = [each for each in decision.reasons if resizes and each.code in _LOAD]
    return own + load if own else [each for each in decision.reasons if each.code not in WAITS]


def _change(decision: PoolReport) -> PoolChange | None:
    actions = decision.actions if decision.mode == "active" else ()
    reasons = causes_of_actions(decision) if actions else []
    reasons += (each for each in decision.events if each.code in _NEWS)
    if not (actions or reasons):
        return None
    return PoolChange(at=decision.at, size=decision.size, actions=actions, reasons=tuple(reasons))

"""Writes a decision to the journal and the log, if it acts or differs from the last one."""

import logging
import re
from collections import Counter

from fleetwarden.model.decision_input import DecisionInput
from fleetwarden.model.reason import WAITS, Reason
from fleetwarden.model.report import PoolReport
from fleetwarden.model.resource import ResourceId
from fleetwarden.model.state import PoolState
from fleetwarden.store import series
from fleetwarden.store.backend import StoreError
from fleetwarden.store.documents import Store

_GIVE_A_READING = "at_maximum", "flapping"
"""Waits whose figure changes with the load on most passes."""
_SIZE_OR_TIME = re.compile(r"\d\d:\d\d(?= UTC)|(?<!\S)\d+(?=[ ;,]|$)")

log = logging.getLogger(__name__)


class JournalWriter:
    def __init__(self, store: Store, resource: ResourceId) -> None:
        self._journal, self._document = store.journal, store.pool(resource)
        self._resource = resource

    async def record(self, report: PoolReport, last: PoolReport | None, *, acting: bool) -> bool:
        """Whether it went into the journal."""
        if not (
            acting or report.events or last is None or _fingerprint(report) != _fingerprint(last)
        ):
            return False
        journaled = False
        try:
            journaled = await self._journal.add(self._resource, report)
        except StoreError as error:  # The state has the actions, and the log has the reasons.
            log.error("%s: this decision is not in the journal: %s", report.pool, error)
        active = {reason.code for reason in last.reasons if reason.alert} if last else set()
        for reason in report.alerts:
            if reason.code not in active:
                fields = {"pool": report.pool, "code": reason.code}
                log.warning("%s: %s", report.pool, reason.text, extra=fields)
        doing = ", ".join(map(str, report.actions)) or "no change"
        why = "; ".join(reason.text for reason in (*report.events, *report.reasons))
        would = "would " if report.actions and not acting else ""
        extra = _log_fields(report, acting=acting)
        log.info("%s: %s%s: %s", report.pool, would, doing, why, extra=extra)
        return journaled

    async def store_input(self, given: DecisionInput) -> None:
        name = given.decided.pool
        try:
            if not await self._journal.inputs.add(given):
                log.info("%s: today's inputs are full, so this decision cannot be replayed", name)
        except Exception as error:  # No failure here may fail the pool's pass.
            log.warning("%s: this decision cannot be replayed: %s", name, error)

    async def archive_series(self, name: str, state: PoolState) -> None:
        if not (due := series.due(self._resource, state.series)):
            return
        try:
            await self._journal.series.add(self._resource, due)
            await self._document.update(
                lambda now: now.but(series=tuple(each for each in now.series if each not in due))
            )
        except StoreError as error:
            log.warning("%s: the charts' figures are filed later: %s", name, error)


def _fingerprint(report: PoolReport) -> object:
    reasons = Counter((each.code, each.alert, _terms(each)) for each in report.reasons)
    actions = list(map(str, report.actions))
    stage = report.rollout and report.rollout.stage
    # With the date, each day journals a decision, so pruning never removes a pool's only one.
    return report.at.date(), report.mode, report.counts, report.wanted, actions, reasons, stage


def _terms(reason: Reason) -> object:
    """What `explain` would get wrong if it showed an earlier pass's: a wait's sizes and times."""
    if reason.code not in WAITS or reason.code in _GIVE_A_READING:
        return reason.instances
    return reason.instances, tuple(_SIZE_OR_TIME.findall(reason.text))


def _log_fields(report: PoolReport, *, acting: bool) -> dict[str, object]:
    """Application Insights shows these beside the log line, as customDimensions."""
    fields = {
        "pool": report.pool,
        "mode": report.mode,
        "size": report.size,
        "wanted": report.wanted,
        "acting": acting,
        "actions": ",".join(action.kind for action in report.actions),
        "reasons": ",".join(reason.code for reason in report.reasons),
        "events": ",".join(event.code for event in report.events),
        "alerts": ",".join(each.code for each in report.alerts),
    }
    return {name: value for name, value in fields.items() if value not in (None, "")}

"""Bounds what a flood on the events queue can cost, since any process in any VM can send to it.

The counts are one worker's, in memory: storing them would cost a write for each message.
"""

import logging
from datetime import datetime, timedelta

from fleetwarden.model.report import RequestReport
from fleetwarden.model.units import MINUTE, SECOND

NAMES_RECORDED = 20

log = logging.getLogger(__name__)


class Allowance:
    """A token bucket for each pool. None stands for the messages that belong to no pool."""

    def __init__(self, at_once: int, then_every: timedelta) -> None:
        self._at_once, self._every = at_once, then_every
        self._left: dict[str | None, tuple[float, datetime]] = {}

    def has_room(self, pool: str | None, now: datetime) -> bool:
        left, counted = self._left.get(pool, (self._at_once, now))
        earned = max(0, (now - counted) / self._every)  # A clock can go back.
        left = min(self._at_once, left + earned)
        self._left[pool] = left, now
        return left >= 1

    def take(self, pool: str | None, now: datetime) -> bool:
        if room := self.has_room(pool, now):
            self._left[pool] = self._left[pool][0] - 1, now
        return room


class FloodLimits:
    def __init__(self) -> None:
        self.reconciles = Allowance(15, 10 * SECOND)
        """About half of the limit on listing a scale set, so that the timer still has room."""
        self.rejected_copies = Allowance(200, MINUTE)
        self._entries = Allowance(200, MINUTE)
        self._warnings = Allowance(1, 10 * MINUTE)

    def entry_for(self, report: RequestReport) -> RequestReport | None:
        """What the journal and the log get of a report, if anything."""
        if not self._entries.take(report.pool, report.at):
            if self._warnings.take(report.pool, report.at):
                log.warning(
                    "the events queue is flooded with messages for %s, so some are left out of "
                    "the journal and the log; check who can send to it",
                    report.pool or "no listed pool",
                )
            return None
        if event := report.event:
            return report.but(event=event.but(names=event.names[:NAMES_RECORDED]))
        return report

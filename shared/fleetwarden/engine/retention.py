"""Removes the journal's old days, but not on the word of a clock that has just leapt forward.

A wrong clock looks just like an app that was off, until it comes back. So after a gap, pruning
waits for a day.
"""

import logging
from datetime import datetime, timedelta

from fleetwarden.model.units import DAY, HOUR, show_time
from fleetwarden.store.documents import Store

PRUNE_EVERY = 6 * HOUR
LONGEST_GAP = 2 * PRUNE_EVERY
TRUSTED_AFTER = DAY

log = logging.getLogger(__name__)


async def prune(store: Store, retention: timedelta, now: datetime) -> None:
    fleet, _ = await store.fleet.load()
    if fleet.pruned and now - fleet.pruned > LONGEST_GAP:
        if fleet.gap_ended is None:
            await store.fleet.update(lambda state: state.but(gap_ended=now))
            text = "the app was off, or the clock has jumped to %s; the journal is kept for a day"
            log.warning(text, show_time(now))
            return
        if now - fleet.gap_ended < TRUSTED_AFTER:
            return
        now = fleet.gap_ended + TRUSTED_AFTER  # Any later time may be another leap.
    elif fleet.pruned and now - fleet.pruned < PRUNE_EVERY and not fleet.gap_ended:
        return
    await store.journal.prune(before=now - retention)
    await store.fleet.update(lambda state: state.but(pruned=now, gap_ended=None))

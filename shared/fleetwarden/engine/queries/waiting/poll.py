"""Looks until there is an answer, or the time is up."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from datetime import timedelta

from fleetwarden.model.waiting import WaitResult
from fleetwarden.store.backend import StoreError

POLL_SECONDS = 2.0
LOOK_SECONDS = 60
"""A store that hangs can keep a wait this long past its timeout."""

Looking = Callable[[], Awaitable[WaitResult]]


async def poll(look: Looking, longest: timedelta, tell: Callable[[str], None]) -> WaitResult:
    """Looks at least once. `tell` gets each new reason to go on waiting."""
    end, told = time.monotonic() + longest.total_seconds(), None
    while True:
        found = await _once(look)
        left = end - time.monotonic()
        if found.status != "not_yet" or left <= 0:
            return found
        if found.text != told:
            tell(told := found.text)
        await asyncio.sleep(min(POLL_SECONDS, left))


async def _once(look: Looking) -> WaitResult:
    """The store's trouble may pass, and says nothing of the pool."""
    try:
        return await asyncio.wait_for(look(), LOOK_SECONDS)
    except (StoreError, TimeoutError) as error:
        cause = str(error) or f"no answer in {LOOK_SECONDS} seconds"
        return WaitResult.not_yet("store_error", f"the store cannot be read: {cause}")

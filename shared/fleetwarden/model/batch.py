"""A share of one pass, which the timer hands to whichever worker is free."""

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated

from pydantic import Field

from fleetwarden.model.base import Value
from fleetwarden.model.policy import Policy
from fleetwarden.model.series import minute_of
from fleetwarden.model.units import MINUTE, Time

POOLS_A_BATCH = 50
"""As many as one call for metrics takes."""
MAX_BYTES = 16 * 1024
STALE_AFTER = 5 * MINUTE


class Batch(Value):
    tick: Time
    number: Annotated[int, Field(ge=1)]
    """The same on every pass, for as long as the fleet is."""
    pools: Annotated[tuple[str, ...], Field(max_length=POOLS_A_BATCH)]


def in_batches(pools: Mapping[str, Policy], tick: datetime) -> list[Batch]:
    """Neighbours share a subscription. Each minute another goes first, so none is always last."""
    names = sorted(pools, key=lambda name: pools[name].resource.key)
    batches = [
        Batch(tick=tick, number=number, pools=tuple(names[start : start + POOLS_A_BATCH]))
        for number, start in enumerate(range(0, len(names), POOLS_A_BATCH), 1)
    ]
    first = minute_of(tick) % max(1, len(batches))
    return batches[first:] + batches[:first]

"""Adds each pass to a pool's running cost."""

from collections.abc import Sequence
from datetime import datetime

from fleetwarden.decide.pool.status import PoolStatus
from fleetwarden.model.cost import Cost, Spending
from fleetwarden.model.policy import Policy
from fleetwarden.model.state import PoolState


def account(
    policy: Policy, read: Sequence[PoolStatus], wanted: int | None, state: PoolState, now: datetime
) -> tuple[Spending | None, Cost | None]:
    """`read` has the pool, or those of a service's members that could be read."""
    raise NotImplementedError

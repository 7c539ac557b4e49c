"""How much trouble a pool is in. Alerts alone would not tell: most wait a quarter of an hour."""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from fleetwarden.model.reason import Reason
from fleetwarden.model.report import PoolReport, PoolSummary
from fleetwarden.model.snapshot import Phase

SERIOUS_SHARE = 0.2
"""Of a pool that is unhealthy, or of its need that is missing."""
_UNHEALTHY = Phase.SICK, Phase.REPAIRING, Phase.FAILED
_AWAY = Phase.DEALLOCATED, Phase.DELETING


class Level(IntEnum):
    NOTICE = 1
    ALERT = 2
    SERIOUS = 3


class Trouble(NamedTuple):
    level: Level
    share: float
    """How much of the pool it concerns."""
    text: str


def alerts(pool: PoolSummary) -> list[Reason]:
    last = pool.last
    shown = (*pool.notes, *(last.events if last else ()), *(last.reasons if last else ()))
    return [reason for reason in dict.fromkeys(shown) if reason.alert or reason.code == "refused"]


def troubles(pool: PoolSummary) -> list[Trouble]:
    """The worst first, so that the lists of two pools compare."""
    found = list(_of_decision(pool, pool.last)) if pool.last else []
    codes = {each.code for each in pool.notes}
    if "error" in codes or (pool.last and pool.last.size is None):
        found.append(Trouble(Level.SERIOUS, 1, "cannot be read"))
    if "no_pass" in codes and not pool.last:
        found.append(Trouble(Level.NOTICE, 0, "no pass yet"))
    if count := len(alerts(pool)):
        found.append(Trouble(Level.ALERT, count, f"{count} alert{'s' * (count > 1)}"))
    return sorted(found, reverse=True)


def _of_decision(pool: PoolSummary, last: PoolReport) -> Iterator[Trouble]:
    if unhealthy := sum(last.counts.get(phase, 0) for phase in _UNHEALTHY):
        present = sum(count for phase, count in last.counts.items() if phase not in _AWAY)
        yield _by_share(unhealthy / present, f"{unhealthy} of {present} unhealthy")
    if pool.saturated:
        yield Trouble(Level.SERIOUS, 0.5, "saturated")
    # A request's ceiling lowers what is wanted, but not the demand.
    needed = max(last.wanted or 0, int(pool.demand or 0))
    is_growing = any(action.kind in ("grow", "start") for action in last.actions)
    if last.mode == "active" and last.size is not None and last.size < needed and not is_growing:
        yield _by_share(1 - last.size / needed, f"needs {needed}, has {last.size}")
    codes = {each.code for each in last.reasons}
    for code, text in ("paused", "paused"), ("repair_paused", "repair paused"):
        if code in codes:
            yield Trouble(Level.NOTICE, 0, text)


def _by_share(share: float, text: str) -> Trouble:
    return Trouble(Level.SERIOUS if share >= SERIOUS_SHARE else Level.NOTICE, share, text)

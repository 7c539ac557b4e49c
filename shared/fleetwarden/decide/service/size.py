"""The one size that a service is to hold, in weights.

It is remembered, because the members' sizes are no guide to it: they include spare and the overlap
of moving, and fall with each eviction. So what is lost is made up for without waiting for a metric.
"""

from dataclasses import replace

from fleetwarden.decide.pool.status import PoolStatus
from fleetwarden.decide.sizing.desired import from_load
from fleetwarden.decide.sizing.signals import note_count
from fleetwarden.decide.sizing.targets import Counts, Sizing, note_surplus, scale_in_target
from fleetwarden.model.reason import Reason
from fleetwarden.model.snapshot import Phase
from fleetwarden.model.state import PoolState


def size_to_hold(
    whole: PoolStatus, before: PoolState, held: int | None
) -> tuple[int, Sizing, PoolState, list[Reason]]:
    """`whole` is in weights, and `held` the last answer. The reasons say why scale-in waits."""
    policy, ledger, now = whole.policy, whole.ledger, whole.now
    if held is None or policy.mode == "observe":
        held = ledger.size
    else:
        held = max(0, held + whole.outside_change)
    counts = Counts(held, min(held, ledger.counts[Phase.SERVING]))
    state = note_count(whole).but(surplus_since=None) if whole.outside_change else note_count(whole)
    sizing, state = from_load(whole, state, before, counts, is_ours=not whole.holds.paused)
    in_doubt = bool(ledger.unexplained or state.breaker)
    state = note_surplus(state, counts._replace(mismatch=in_doubt), sizing, now)

    target = None if in_doubt else scale_in_target(policy, state, sizing, *counts[:2], now)
    lower = max(target, sizing.held) if isinstance(target, int) else held
    size = max(min(held, lower), sizing.scale_out_to)
    state = state.but(shrunk=now) if size < held else state
    waits = [target] if isinstance(target, Reason) else []
    return size, replace(sizing, scale_out_to=size), state, waits

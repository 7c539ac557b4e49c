"""Growth: in one step, from a checked read, and never to a lower capacity."""

from fleetwarden.decide import backoff
from fleetwarden.decide.operations import is_unconfirmed
from fleetwarden.decide.situation import Move, Situation, wait
from fleetwarden.model.action import Grow, Reason
from fleetwarden.model.failure import Cause
from fleetwarden.model.snapshot import Phase


def room(situation: Situation) -> int:
    """How many more instances `instances.max` allows."""
    census, capacity = situation.census, situation.snapshot.capacity
    parked, most = census.counts[Phase.DEALLOCATED], situation.policy.instances.max
    if capacity - parked > most:
        return 0  # Even the present capacity, written again, could pass the maximum.
    return most - max(census.allocated - census.extra, capacity - census.unborn - parked)


def grow(situation: Situation) -> Move:
    snapshot, census, state = situation.snapshot, situation.census, situation.state
    short = situation.sizing.need - census.size
    if any(is_unconfirmed(operation, snapshot, situation.now) for operation in state.operations):
        return wait("unconfirmed", f"{short} short, but our last write does not show yet")

    base = snapshot.capacity - census.unborn
    count, reasons = _within_limits(situation, short, base)
    if held := state.backoffs.get("grow"):
        reasons.append(backoff.explain(held, situation.now))
        if held.failure.cause is Cause.QUOTA and (parked := census.counts[Phase.DEALLOCATED]):
            text = f"{parked} deallocated instances may be holding quota"
            reasons.append(Reason(code="deallocated", text=text))
        if situation.now < held.until:
            count = min(count, held.allowance)
    if count <= 0:
        return Move((Reason(code="short", text=f"{short} short"), *reasons))

    capacity = max(snapshot.capacity, base + count)
    if capacity < snapshot.capacity + census.extra:
        return wait("extra_instances", f"{short} short, but {census.extra} spares are still listed")
    text = f"it needs {situation.sizing.need} and has {census.size} serving or on the way"
    action = Grow(count=count, capacity=capacity, size=census.size + count, etag=snapshot.etag)
    return Move((Reason(code="grow", text=text), *reasons), action)


def _within_limits(situation: Situation, short: int, base: int) -> tuple[int, list[Reason]]:
    ours, azures = room(situation), situation.snapshot.limit - base
    if short <= min(ours, azures):
        return short, []
    counts = situation.census.counts
    if azures < ours:
        text = (
            f"Azure allows this pool {situation.snapshot.limit} instances, "
            f"and {counts[Phase.DEALLOCATED]} deallocated ones count"
        )
        return azures, [Reason(code="azure_limit", text=text, alert=True)]
    idle = [f"{counts[p]} {p}" for p in (Phase.FAILED, Phase.STOPPED, Phase.DELETING) if counts[p]]
    text = f"instances.max leaves room for {max(0, ours)} more"
    text += f", counting {' and '.join(idle)}" if idle else ""
    return ours, [Reason(code="no_room", text=text, alert=not counts[Phase.DELETING])]

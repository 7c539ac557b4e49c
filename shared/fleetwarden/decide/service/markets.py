"""What the allocator is told of each member: its price, what it holds, and how it can change."""

from collections.abc import Mapping
from dataclasses import replace
from math import ceil
from statistics import median

from fleetwarden.allocator import Holding, Market
from fleetwarden.decide.plan.scale_out import startable_warm
from fleetwarden.decide.pool import launches, operations, scheduled_events, zones
from fleetwarden.decide.pool.status import PoolStatus
from fleetwarden.decide.service import protection
from fleetwarden.decide.service.status import ServiceStatus, Unread
from fleetwarden.model.failure import Cause
from fleetwarden.model.snapshot import Phase
from fleetwarden.model.state import PoolState

USUAL_SPOT_SHARE = 0.3
"""Of the regular price, with a disk. It stands in for a price that is not known."""

_NOT_REFUSALS = Cause.THROTTLED, Cause.UNKNOWN, Cause.CONFLICT
_GONE = Phase.DELETING, Phase.DEALLOCATED


def markets(service: ServiceStatus) -> dict[str, Market]:
    """A price that is not known is guessed from the others, so that Spot counts as cheaper."""
    known = {name: _market(name, each) for name, each in service.members.items()}
    known |= {
        name: Market(0, spot=bool(each.state.spot_vms), weight=each.weight)
        for name, each in service.unread.items()
    }

    def share(market: Market) -> float:
        return market.weight * (USUAL_SPOT_SHARE if market.spot else 1)

    # From regular prices if there are any, as Spot's say little of them.
    priced = [each for each in known.values() if each.price]
    usual = [each.price / share(each) for each in [m for m in priced if not m.spot] or priced]
    unit = median(usual or [1])
    return {name: replace(m, price=m.price or unit * share(m)) for name, m in known.items()}


def price_of(member: PoolStatus) -> float | None:
    listed = member.snapshot.price
    return member.policy.price or (listed.hourly if listed else None)


def _market(name: str, member: PoolStatus) -> Market:
    in_zones = member.snapshot.zones
    label = f"{name} (zone {in_zones[0]})" if len(in_zones) == 1 else name
    return Market(price_of(member) or 0, member.snapshot.evictable, member.weight, label)


def holdings(
    service: ServiceStatus, before: PoolState, *, may_shrink: bool
) -> tuple[dict[str, Holding], Mapping[str, PoolStatus]]:
    """Also returns the members, with their evictions and refusals noted as told."""
    held = {name: _as_last_read(each) for name, each in service.unread.items()}
    members = {}
    for name, member in service.members.items():
        member, evicted = _note_evictions(member, before.of(member.policy.resource))
        member, refused = _note_refusal(member)
        member = protection.remember(member)
        ledger, members[name] = member.ledger, member
        serving = min(ledger.size, ledger.counts[Phase.SERVING] + ledger.suspect)
        is_ours = not (member.holds.paused or member.holds.not_ours_to_size or ledger.in_flux)
        protected = protection.count(member)
        least = min(ledger.size, protected) if may_shrink and is_ours else ledger.size
        most = ledger.size + (_can_add(member) if is_ours else 0)
        held[name] = Holding(ledger.size, serving, evicted, refused, least, most)
    return held, members


def within_rollout(
    held: Mapping[str, Holding], members: Mapping[str, PoolStatus], wanted: int, regular: int
) -> dict[str, Holding]:
    """Until a model is proved, its VMs take no old one's place, not even to save money."""
    if not any(each.rollout.is_unproved for each in members.values()):
        return dict(held)
    old = {
        name: sum(each.uid not in member.rollout.goes_first for each in member.healthy)
        for name, member in members.items()
    }
    old_suffice = sum(old[name] * each.weight for name, each in members.items()) > wanted
    bounded = dict(held)
    for name, member in members.items():
        holding, terms = held[name], member.rollout
        assert holding.most is not None
        canaries = len(terms.canaries)
        kept = min(holding.size, canaries + (0 if old_suffice else old[name]))
        asked = holding.size + terms.canaries_to_add if terms.canaries_to_add else 0
        least = min(holding.most, max(holding.least, kept, asked))
        # The regular floor stays, whatever its model.
        floor = 0 if member.snapshot.evictable else min(holding.size, ceil(regular / member.weight))
        allowed = max(least, old[name] + canaries, floor)
        most = min(holding.most, allowed) if old_suffice else holding.most
        bounded[name] = replace(holding, least=least, most=most)
    return bounded


def _as_last_read(member: Unread) -> Holding:
    size = member.size
    return Holding(size, min(size, member.counts[Phase.SERVING]), least=size, most=size)


def _note_evictions(member: PoolStatus, before: PoolState) -> tuple[PoolStatus, int]:
    """By Azure's reads alone: a notice may be forged, and must teach nothing of the market."""
    state, snapshot = member.state, member.snapshot
    if not snapshot.evictable:
        return member, 0
    phases = {each.uid: each.phase for each in snapshot.instances}
    whole_list = len(phases) >= snapshot.capacity - member.ledger.never_created
    running = {uid for uid, phase in phases.items() if phase not in _GONE}
    unlisted = set() if whole_list else set(state.spot_vms) - phases.keys()
    ours = operations.removals(before).keys()  # Some may have ended since.
    stopped = {uid for uid, phase in phases.items() if phase is Phase.DEALLOCATED}
    by_others = stopped if snapshot.evicts_by_deleting else set()
    evicted = set(state.spot_vms) - running - unlisted - ours - by_others
    left = {uid for uid in (*state.evicted, *evicted) if phases.get(uid) in _GONE}
    left |= set() if whole_list else set(state.evicted) - phases.keys()
    state = state.but(
        spot_vms=tuple(sorted((running | unlisted) - ours)), evicted=tuple(sorted(left))
    )
    return replace(member, state=state), len(evicted)


def _note_refusal(member: PoolStatus) -> tuple[PoolStatus, bool]:
    """Where Azure has said how much quota is left, that much is taken first."""
    state = member.state
    held = state.backoffs.get("grow")
    refusing = held if held and held.failure.cause not in _NOT_REFUSALS else None
    refused = refusing.until if refusing and not _fits(member) else None
    newest = max(filter(None, [refused, state.launch_failed]), default=None)
    if newest in (None, state.refusal_seen):
        return member, False
    return replace(member, state=state.but(refusal_seen=newest)), True


def _fits(member: PoolStatus) -> bool:
    held = member.state.backoffs.get("grow")
    return bool(held and held.allowance and held.failure.cores_free is not None)


def _can_add(member: PoolStatus) -> int:
    """As many as scale-out would ask for. The rest is better asked of another member."""
    state, ledger, now = member.state, member.ledger, member.now
    in_zones = set(member.snapshot.zones)
    under_notice = scheduled_events.to_be_removed(member.active_events)
    if (in_zones and in_zones <= zones.down(state)) or (member.snapshot.evictable and under_notice):
        return 0
    count = max(0, member.snapshot.limit - ledger.requested + ledger.never_created)
    if ledger.never_created > member.room or ledger.least_growth > max(1, member.room):
        count = 0  # The least capacity that may be written would not fit.
    if held := state.backoffs.get("grow"):
        count = min(count, held.allowance if now < held.until else held.next_count or count)
    if launches.are_failing(state):
        count = min(count, launches.allowance(state, member.instances, ledger.pending, now)[0])
    return count + len(startable_warm(member))

"""The status of each member of a service, and of the service as if it were one pool."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from datetime import datetime
from functools import cached_property
from typing import NamedTuple, Self

from fleetwarden.decide.pool import operations, workload
from fleetwarden.decide.pool.capacity import CapacityLedger, count_unhealthy
from fleetwarden.decide.pool.instances import LONGEST_DELETE
from fleetwarden.decide.pool.status import Draft, PoolStatus
from fleetwarden.decide.pool.workload import Workload
from fleetwarden.decide.service import readings
from fleetwarden.decide.sizing.signals import note_count
from fleetwarden.model.action import Grow, Start
from fleetwarden.model.failure import Cause, Failure
from fleetwarden.model.instance_state import InstanceRecord
from fleetwarden.model.policy import Service
from fleetwarden.model.reading import Point, Reading
from fleetwarden.model.report import PoolReport
from fleetwarden.model.snapshot import Instance, Phase, ServiceSnapshot, Snapshot
from fleetwarden.model.state import Overrides, PoolState, ServiceState

PAUSES = "paused", "repair_paused"
"""The codes of the reasons that every member would give alike."""
_BY_UID = "records", "drains", "launching", "reporting"
_FROM_MEMBERS = (
    *(*_BY_UID, "operations", "capacity", "never_created"),
    *("restore_size", "ownership", "of_failed_model"),
)
"""The fields that the service's state has only for the length of a pass."""


class Unread(NamedTuple):
    """A member that could not be read. It is taken to be as it last was, unless it is gone."""

    failure: Failure
    state: PoolState
    weight: int

    @property
    def last(self) -> PoolReport | None:
        return None if self.failure.cause is Cause.NOT_FOUND else self.state.last

    @property
    def counts(self) -> Counter[Phase]:
        return Counter(self.last.counts if self.last else {}) + Counter({Phase.BOOTING: self.added})

    @property
    def size(self) -> int:
        return ((self.last and self.last.size) or 0) + self.added

    @property
    def occupied(self) -> int:
        counts, capacity = self.counts, (self.last and self.state.capacity) or 0
        return max(counts.total(), capacity + self.added) - counts[Phase.DEALLOCATED]

    @property
    def added(self) -> int:
        """By our writes since it was last read."""
        since = (o.action for o in self.state.operations if self.last and o.started >= self.last.at)
        return sum(a.count if isinstance(a, Grow) else isinstance(a, Start) for a in since)

    def out_of_service(self, now: datetime) -> tuple[int, int]:
        """How many we may have out, and how many of those are too doubtful to hold up a repair."""
        state = self.state
        out = operations.busy_instances(state, now) | state.drains.keys()
        young = tuple(each for each in state.operations if now - each.started < LONGEST_DELETE)
        return len(out), len(out - operations.busy_instances(state.but(operations=young), now))


@dataclass(frozen=True)
class ServiceStatus:
    whole: PoolStatus
    """Its ledger and its metrics are in weights."""
    members: Mapping[str, PoolStatus]
    """Those that were read. Each has the limits that the others leave it."""
    unread: Mapping[str, Unread]

    @cached_property
    def in_weights(self) -> PoolStatus:
        """The whole, with each instance as many times as its weight."""
        repeated = (i for each in self.members.values() for i in each.instances * each.weight)
        return replace(self.whole, instances=tuple(repeated))

    def with_records(self, name: str, changed: Mapping[str, InstanceRecord]) -> Self:
        members = {**self.members, name: self.members[name].with_records(changed)}
        instances = tuple(i for each in members.values() for i in each.instances)
        ledger = _add_ledgers([(m, m.weight) for m in members.values()], self.unread)
        whole = replace(self.whole, instances=instances, ledger=ledger)
        return replace(self, whole=whole, members=members)


def assess(
    policy: Service, snapshot: ServiceSnapshot, state: PoolState, fleet: Overrides, now: datetime
) -> ServiceStatus:
    """At least one member must have been read."""
    drafts: dict[str, Draft] = {}
    unread: dict[str, Unread] = {}
    standing = state.overrides
    for name, read in snapshot.members.items():
        member = policy.member(name)
        own = state.of(member.resource).but(overrides=standing)
        if isinstance(read, Failure):
            unread[name] = Unread(read, own, policy.members[name].weight)
        else:
            drafts[name] = Draft.begin(member, read, own, now)
            standing = drafts[name].state.overrides  # Less the steps that it has now taken.
    members, weights = list(drafts.values()), [policy.members[name].weight for name in drafts]
    state = state.but(overrides=standing)

    whole = _together(policy, state, members, unread.values())
    whole.believe_notices()
    load = _measure(whole, members)
    for each in members:
        listed = set(each.snapshot.instances)
        each.events = [e for e in whole.events if listed.issuperset((*e.instances, *e.doubted))]
        each.take_requests(standing)
        each.judge_health(load)

    whole = _together(policy, state, members, unread.values())
    whole.judge_outages()
    if unread and state.breaker and not whole.state.breaker:  # They may be the unhealthy ones.
        whole.state, whole.noticed = whole.state.but(breaker=state.breaker), []
    _share_outages(whole, members)
    for each in members:
        each.count(fleet)
    whole.ledger = _add_ledgers(list(zip(members, weights, strict=True)), unread)
    whole.refresh_requests()
    for each in members:
        each.take_requests(whole.state.overrides)

    statuses = {
        name: _finish_member(each, weight, fleet)
        for (name, each), weight in zip(drafts.items(), weights, strict=True)
    }
    status = _finish(whole, list(statuses.values()), unread, fleet)
    within = {name: _within_limits(each, status) for name, each in statuses.items()}
    return ServiceStatus(
        replace(status, snapshot=replace(status.snapshot, past=snapshot.past)), within, unread
    )


def own_state(whole: PoolState) -> PoolState:
    """Without what was gathered from its members."""
    blank = PoolState()
    return whole.but(**{name: getattr(blank, name) for name in _FROM_MEMBERS})


def _together(
    policy: Service, state: PoolState, members: Sequence[Draft], unread: Iterable[Unread]
) -> Draft:
    """With each VM once, whatever its weight."""
    snapshots, others = [each.snapshot for each in members], [each.state for each in unread]
    snapshot = Snapshot(
        capacity=sum(s.capacity for s in snapshots) + sum(each.capacity or 0 for each in others),
        instances=tuple(i for each in snapshots for i in each.instances),
        region=snapshots[0].region,
        limit=policy.instances.max,
        health_source=all(each.health_source for each in snapshots),
        probe_problem=next((each.probe_problem for each in snapshots if each.probe_problem), None),
    )
    return Draft(
        policy,
        snapshot,
        _gathered(state, [*(each.before for each in members), *others]),
        _gathered(state, [*(each.state for each in members), *others]),
        members[0].now,
        events=[event for each in members for event in each.events],
        load=members[0].load,
        instances=tuple(i for each in members for i in each.instances),
    )


def _gathered(state: PoolState, members: Sequence[PoolState]) -> PoolState:
    by_uid = {
        name: {uid: one for each in members for uid, one in getattr(each, name).items()}
        for name in _BY_UID
    }
    return state.but(
        **by_uid,
        operations=tuple(one for each in members for one in each.operations),
        of_failed_model=tuple(uid for each in members for uid in each.of_failed_model),
        capacity=sum(each.capacity or 0 for each in members),
        never_created=sum(each.never_created for each in members),
        restore_size=(state.service or ServiceState()).size,
    )


def _measure(whole: Draft, members: Sequence[Draft]) -> Workload:
    """A member's VMs can all be dead at once, so their CPU is held against the other members'."""
    cpu: dict[str, tuple[Point, ...]] = {}
    measured: list[Instance] = []
    loads = []
    for each in members:
        if (own := each.snapshot.cpu and each.snapshot.cpu.by_instance) or _is_silent(each):
            cpu |= own or {}
            measured += each.snapshot.instances
        else:
            loads.append(workload.measure(each.policy, each.snapshot, each.state, each.now))
    if cpu:
        snapshot = replace(whole.snapshot, instances=tuple(measured), cpu=Reading(by_instance=cpu))
        loads.append(workload.measure(whole.policy, snapshot, whole.state, whole.now))
    idle, working = (frozenset[str]().union(*sets) for sets in zip(Workload(), *loads, strict=True))
    return Workload(idle, working)


def _is_silent(member: Draft) -> bool:
    """Its own metrics were read, and none of its VMs has lately given any."""
    policy, since = member.policy, member.now - workload.FRESH_FOR
    read = zip(policy.signals, member.snapshot.readings, strict=True)
    own = [reading for signal, reading in read if signal.is_of(policy.resource)]
    fresh = (p for reading in own for p in reading.points if p.start + reading.grain > since)
    return bool(own) and not (any(each.problem for each in own) or any(fresh))


def _share_outages(whole: Draft, members: Sequence[Draft]) -> None:
    """In a mass failure, the members between them make up for one budget's worth."""
    breaker, zones = whole.state.breaker, whole.state.zone_outages
    ill = [count_unhealthy(whole.state, each.instances, whole.load) for each in members]
    left = max(0, breaker.make_up - sum(each.dead for each in ill)) if breaker else 0
    for member, known in zip(members, ill, strict=True):
        share = max(0, min(left, known.total - known.dead))
        left -= share
        own = breaker and breaker.but(make_up=known.dead + share)
        member.state = member.state.but(breaker=own, zone_outages=zones)


def _add_ledgers(
    members: Sequence[tuple[Draft | PoolStatus, int]], unread: Mapping[str, Unread]
) -> CapacityLedger:
    """In weights. A member that was not read counts as a mismatch that stops no growth."""
    ledgers = [(each.ledger, weight) for each, weight in members]
    counted = [(each.counts, weight) for each, weight in ledgers]
    counted += [(each.counts, each.weight) for each in unread.values()]
    sums = {
        field.name: sum(getattr(each, field.name) * weight for each, weight in ledgers)
        for field in fields(CapacityLedger)
        if field.name not in ("counts", "write_above", "in_members")
    }
    sums["requested"] += sum(each.counts.total() * each.weight for each in unread.values())
    sums["unexplained"] += len(unread)
    # What one member was refused must leave room for the others.
    sums["requested"], sums["never_created"] = sums["requested"] - sums["never_created"], 0
    sums["in_members"] = sum(_occupied(each) * weight for each, weight in members)
    sums["in_members"] += sum(each.occupied * each.weight for each in unread.values())
    counts = Counter({p: sum(each[p] * weight for each, weight in counted) for p in Phase})
    return CapacityLedger(counts=counts, write_above=0 if sums["unexplained"] else None, **sums)


def _occupied(member: Draft | PoolStatus) -> int:
    """What Azure refused leaves room for a fallback, once reads show that none of it runs."""
    ledger, operations_open = member.ledger, member.state.operations
    growths = [each.action for each in operations_open if isinstance(each.action, Grow)]
    refused = sum(each.has_no_host for each in member.instances)
    # Its ETag lets an unanswered growth be sent again, but late reads may yet show that it worked.
    written = max((g.capacity for g in growths if g.etag == member.snapshot.etag), default=0)
    unseen = max(0, written - ledger.requested - ledger.pending)
    by_reads = ledger.occupied + ledger.never_created * bool(growths) + unseen
    return max(by_reads, written - ledger.deallocated) - refused


def _finish_member(draft: Draft, weight: int, fleet: Overrides) -> PoolStatus:
    member, change = draft.finish(fleet), draft.outside_change
    # Whoever clears capacity that was never filled does not ask for a smaller service.
    cleared = max(0, min(-change, draft.before.never_created - member.ledger.never_created))
    state = note_count(member).but(observed=member.now)
    return replace(member, state=state, weight=weight, outside_change=change + cleared)


def _finish(
    whole: Draft, members: Sequence[PoolStatus], unread: Mapping[str, Unread], fleet: Overrides
) -> PoolStatus:
    """Ownership and mismatches are each member's own, so only pauses are the whole's reasons."""
    whole.instances = tuple(i for each in members for i in each.instances)
    signals, rules = readings.combine(whole.policy, members, whole.not_at_work, all_read=not unread)
    status = whole.finish(fleet)
    pauses = tuple(each for each in status.holds.reasons if each.code in PAUSES)
    ours = [not each.holds.not_ours_to_size for each in members]
    # A Spot VM that goes is no one's wish for a smaller service.
    changes = (m.outside_change * m.weight for m in members if not m.snapshot.evictable)
    return replace(
        status,
        snapshot=replace(status.snapshot, readings=signals, rule_readings=rules),
        state=status.state.but(never_created=whole.state.never_created),
        holds=replace(status.holds, reasons=pauses, not_ours_to_size=not any(ours)),
        outside_change=sum(changes),
        unread=sum(each.counts[Phase.SERVING] * each.weight for each in unread.values()),
    )


def _within_limits(member: PoolStatus, whole: PoolStatus) -> PoolStatus:
    weight, ledger = member.weight, member.ledger
    others = whole.ledger.counts[Phase.SERVING] - ledger.counts[Phase.SERVING] * weight
    least = max(0, math.ceil((whole.policy.instances.min - others) / weight))
    most = max(0, ledger.occupied + whole.room // weight)
    limits = member.policy.instances.but(min=min(least, most), max=most, surge=0)
    return replace(member, policy=member.policy.but(instances=limits))

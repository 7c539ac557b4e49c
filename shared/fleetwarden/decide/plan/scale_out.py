"""Scale-out: in one step, from a checked read. A pool of plain VMs starts deallocated ones."""

from collections import Counter
from collections.abc import Generator, Iterator

from fleetwarden.decide.guard import Guard, Rule
from fleetwarden.decide.pool import backoff, launches, warm
from fleetwarden.decide.pool.instances import InstanceStatus
from fleetwarden.decide.pool.operations import is_unconfirmed
from fleetwarden.decide.pool.status import PoolStatus
from fleetwarden.decide.pool.zones import down
from fleetwarden.decide.proposals import Add, Purpose, StartInstance
from fleetwarden.decide.sizing.targets import Sizing
from fleetwarden.model.capabilities import Removal
from fleetwarden.model.failure import Cause
from fleetwarden.model.instance_state import DrainStage
from fleetwarden.model.reason import Reason
from fleetwarden.model.rollout import RolloutStage
from fleetwarden.model.snapshot import Phase
from fleetwarden.model.units import MINUTE

MAX_STARTS_A_PASS = 20
"""Each is a call of its own, and all must be sent within a minute of deciding."""

MAINTENANCE_WAITED_FOR = 8 * MINUTE
"""An instance that is drained or rebooting is usually back before a new one could boot."""

_IDLE = (Phase.SICK, Phase.REPAIRING, Phase.LEAVING, Phase.FAILED, Phase.STOPPED, Phase.DELETING)


def plan(pool: PoolStatus, sizing: Sizing, guard: Guard) -> Iterator[Reason]:
    snapshot = pool.snapshot
    needed, size = largest_need(pool, sizing)
    short = needed - size
    if short <= 0 or snapshot.can.steering or not guard.is_ours(Purpose.SCALE_OUT):
        return
    if any(is_unconfirmed(operation, snapshot, pool.now) for operation in pool.state.operations):
        text = f"{short} short, but our last write does not show yet"
        yield Reason(code="unconfirmed", text=text)
        return

    text = f"it needs {needed} and has {describe_size(pool, size)}"
    growing = Reason(code="grow", text=text)
    ready = startable_warm(pool)[: min(short, MAX_STARTS_A_PASS)]
    if started := sum(not guard.admit(StartInstance(each)) for each in ready):
        yield growing.but(text=f"{text}; warm VMs are started first")
    if short > started:
        yield from _add(pool, guard, short - started, growing)


def describe_size(pool: PoolStatus, size: int) -> str:
    """An unhealthy instance counts for a while, and in a mass failure for longer."""
    shown = Counter(each.shown for each in pool.instances)
    well = min(size, shown[Phase.SERVING] + shown[Phase.BOOTING] + pool.ledger.pending)
    others = f", and counts {size - well} more that may carry load" * (size > well)
    return f"{well} serving or on the way{others}"


def _add(pool: PoolStatus, guard: Guard, short: int, growing: Reason) -> Iterator[Reason]:
    snapshot, ledger = pool.snapshot, pool.ledger
    count = yield from _within_limits(pool, guard.allowance(Purpose.SCALE_OUT), short)
    count = yield from _within_backoffs(pool, count)
    if count <= 0:
        yield Reason(code="short", text=f"{short} more are needed, and none can be added now")
    elif (
        ledger.least_growth > min(pool.room, snapshot.limit - ledger.requested)
        and ledger.write_above
    ):
        text = (
            f"{short} short, but in a mismatch the capacity must go above {ledger.write_above}, "
            "the last that matched the list, and the limits do not allow that"
        )
        yield Reason(code="no_room", text=text, alert=True)
    elif snapshot.can.removal is Removal.DEALLOCATE:
        yield from _start(pool, guard, count, growing)
    elif ledger.capacity_after(count) < ledger.requested + ledger.overprovisioned:
        text = f"{short} short, but {ledger.overprovisioned} spares are still listed"
        yield Reason(code="extra_instances", text=text)
    elif not guard.admit(Add(max(count, ledger.least_growth))):
        yield growing


def largest_need(pool: PoolStatus, sizing: Sizing) -> tuple[int, int]:
    """The size that the pool is furthest short of, with how many count towards it."""
    return max(_needs(pool, sizing), key=lambda pair: pair[0] - pair[1])


def _needs(pool: PoolStatus, sizing: Sizing) -> Iterator[tuple[int, int]]:
    """Each size that is needed, with how many count towards it."""
    ledger, shortage = pool.ledger, pool.state.shortage
    size, floor = ledger.size, sizing.bounds[0]
    yield sizing.scale_out_to, size
    if pool.state.overrides.floor:  # A mass failure's cap does not bind a request.
        yield floor, size - ledger.unproven
        if sizing.is_blind and not (ledger.pending or ledger.counts[Phase.BOOTING]):
            # What we added for it may be dead too, so it goes on one at a time.
            yield floor, max(floor - 1, size - ledger.unproven - ledger.unproven_new)
    drains = pool.state.drains.values()
    not_back = any(each.stage is DrainStage.CANCELLING and each.asked for each in drains)
    overdue = shortage and pool.now - shortage.since >= MAINTENANCE_WAITED_FOR
    if shortage and (sizing.is_saturated or not_back or overdue):
        away = sum(
            each.may_be_drained or (each.instance.reads_unhealthy and not each.record.symptom)
            for each in pool.having(Phase.SERVING)
        )
        yield min(sizing.scale_out_to, max(sizing.demand, floor)), size - away


def is_at_azures_limit(pool: PoolStatus) -> bool:
    held = pool.state.backoffs.get("grow")
    no_quota = held is not None and held.failure.cause is Cause.QUOTA
    if pool.snapshot.can.removal is Removal.DEALLOCATE:
        return no_quota or not _startable(pool)
    return no_quota or pool.ledger.requested >= pool.snapshot.limit


def is_blocked(pool: PoolStatus, sizing: Sizing) -> bool:
    """Whether the pool is short, and cannot grow until an instance makes way."""
    if sizing.service:
        return sizing.service.is_blocked
    return sizing.scale_out_to > pool.ledger.size and (pool.room <= 0 or is_at_azures_limit(pool))


def is_made_up(pool: PoolStatus, sizing: Sizing) -> bool:
    """Whether the replacements for what is sick or leaving are serving."""
    others = sizing.service is None or sizing.service.is_served
    return others and len(pool.healthy) >= sizing.scale_out_to


def startable_warm(pool: PoolStatus) -> list[InstanceStatus]:
    state, now = pool.state, pool.now
    if not state.warm or backoff.in_force(state, "start", now):
        return []
    waiting = {uid for uid, wait in state.failed_starts.items() if now < wait.until}
    fit = [
        each
        for each in _startable(pool)
        if each.uid in state.warm.keys() - waiting
        if not warm.why_outdated(each.instance, pool.policy, state, now)
        or (pool.rollout.stage is RolloutStage.STOPPED and each.uid not in state.of_failed_model)
        if each.instance.zone not in down(state)
    ]
    return _spread(pool, fit, len(fit))


def _within_limits(pool: PoolStatus, room: int, short: int) -> Generator[Reason, None, int]:
    ledger, limit, counts = pool.ledger, pool.snapshot.limit, pool.ledger.counts
    starts = pool.snapshot.can.removal is Removal.DEALLOCATE
    azures = limit if starts else limit - ledger.requested + ledger.never_created
    if azures < min(room, short):
        deallocated = f"{ledger.deallocated} deallocated ones count"
        text = f"Azure allows this pool {limit} instances, and {deallocated}"
        yield Reason(code="azure_limit", text=text, alert=True)
    elif room < short:
        idle = " and ".join(f"{counts[phase]} {phase}" for phase in _IDLE if counts[phase])
        text = f"instances.max leaves room for {room} more"
        text += f", counting {idle}" if idle else ""
        # Failed launches are what is wrong then, and a higher maximum would not help.
        failing = "grow" in pool.state.backoffs or pool.state.failed_launches
        passing = ledger.deleting or counts[Phase.REPAIRING]
        yield Reason(code="no_room", text=text, alert=not (failing or passing))
    return min(short, room, azures)


def _within_backoffs(pool: PoolStatus, count: int) -> Generator[Reason, None, int]:
    state, ledger, now = pool.state, pool.ledger, pool.now
    if held := state.backoffs.get("grow"):
        yield backoff.explain(held, now)
        if held.failure.cause is Cause.QUOTA and ledger.deallocated:
            text = f"{ledger.deallocated} deallocated instances may be holding quota"
            yield Reason(code="deallocated", text=text)
        if now < held.until:
            count = min(count, held.allowance)
        elif held.next_count:
            count = min(count, held.next_count)
    if launches.are_failing(state):
        allowed, reason = launches.allowance(state, pool.instances, ledger.pending, now)
        yield reason
        count = min(count, allowed)
    return count


def _startable(pool: PoolStatus) -> list[InstanceStatus]:
    deallocated = pool.having(Phase.DEALLOCATED)
    return [i for i in deallocated if not (i.protected or i.busy or i.instance.updating)]


def _start(pool: PoolStatus, guard: Guard, count: int, growing: Reason) -> Iterator[Reason]:
    if held := backoff.in_force(pool.state, "start", pool.now):
        yield held
        return
    if guard.hold(Purpose.START) is Rule.LOST_STATE:
        text = f"{count} short, but none is started until `resume`: who stopped each is forgotten"
        yield Reason(code="start_held", text=text, alert=True)
        return
    startable = _startable(pool)
    waits = {uid: wait for uid, wait in pool.state.failed_starts.items() if pool.now < wait.until}
    ready = [each for each in startable if each.uid not in waits]
    chosen = _spread(pool, ready, min(count, MAX_STARTS_A_PASS))
    if [each for each in chosen if not guard.admit(StartInstance(each))]:
        yield growing
    if len(ready) >= count:
        return
    if failed := [waits[each.uid] for each in startable if each.uid in waits]:
        yield backoff.explain(min(failed, key=lambda wait: wait.until), pool.now)
    else:
        text = f"{count - len(ready)} short, and no other instance is free to be started"
        yield Reason(code="none_to_start", text=text, alert=not pool.ledger.deleting)


def _spread(pool: PoolStatus, ready: list[InstanceStatus], count: int) -> list[InstanceStatus]:
    """Away from where starts have lately failed, then into the emptiest zone and fault domain."""
    failed = pool.state.failed_starts
    running = [i.instance for i in pool.instances if i.phase in (Phase.SERVING, Phase.BOOTING)]
    zones = Counter(each.zone for each in running)
    domains = Counter((each.zone, each.fault_domain) for each in running)
    full = {each.instance.zone for each in pool.instances if each.uid in failed} | down(pool.state)

    def crowding(status: InstanceStatus) -> tuple[bool, bool, int, int, str]:
        each = status.instance
        place = zones[each.zone], domains[each.zone, each.fault_domain]
        return each.uid in failed, each.zone in full, *place, each.name

    chosen: list[InstanceStatus] = []
    for _ in range(min(count, len(ready))):
        chosen.append(best := min((each for each in ready if each not in chosen), key=crowding))
        zones[best.instance.zone] += 1
        domains[best.instance.zone, best.instance.fault_domain] += 1
    return chosen

"""Replacing the instances that are due. New ones serve first."""

from collections import Counter
from collections.abc import Iterator

from fleetwarden.decide.guard import Guard, Rule
from fleetwarden.decide.plan import due
from fleetwarden.decide.plan.repair import requested_step
from fleetwarden.decide.plan.scale_in import choose
from fleetwarden.decide.plan.scale_out import is_made_up
from fleetwarden.decide.pool import launches
from fleetwarden.decide.pool.instances import Activity, InstanceStatus
from fleetwarden.decide.pool.status import PoolStatus
from fleetwarden.decide.proposals import Disruption, Purpose
from fleetwarden.decide.sizing.targets import Sizing
from fleetwarden.model.calendars import Work
from fleetwarden.model.instance_state import InstanceRecord
from fleetwarden.model.policy import ScaleInRule
from fleetwarden.model.reason import Reason
from fleetwarden.model.repair_policy import Step
from fleetwarden.model.snapshot import Instance, Phase
from fleetwarden.model.units import HOUR

PROTECTION_RECHECKED = HOUR


def mark_retiring(
    pool: PoolStatus, guard: Guard, *, may_begin: bool = True
) -> dict[str, InstanceRecord]:
    """A retiring instance serves on but no longer counts, so the pool grows to replace it.

    This comes before sizing. It is also done for a requested step that the minimum would stop.
    Without `may_begin`, no new batch is started.
    """
    policy, snapshot, state, records = pool.policy, pool.snapshot, pool.state, {}
    may_be_due = policy.max_age or policy.recycle_outdated or state.of_failed_model
    is_troubled = state.records or state.zone_outages or pool.active_events
    if not (may_be_due or is_troubled or state.overrides.repairs):
        return {}
    why_due, fit = due.reasons(pool), []
    recycles = Step.REPLACE in snapshot.can.steps and not guard.hold(Purpose.RECYCLE)
    at_minimum = pool.ledger.counts[Phase.SERVING] <= policy.instances.min
    under_notice = {each.uid for event in pool.active_events for each in event.instances}

    running = (each for each in pool.instances if each.running)
    for each in sorted(running, key=lambda each: each.instance.created or pool.now):
        record, step = each.record.but(retiring=False), requested_step(pool, each)
        if record.symptom or each.protected or (step and step not in snapshot.can.steps):
            # A Flexible set's list does not show protection, and we would ask on every pass.
            wanted = each.uid in why_due or each.uid in under_notice
            if each.instance.protected and snapshot.removal_limit and wanted:
                record = record.but(spared_until=pool.now + PROTECTION_RECHECKED)
        elif step:
            replaced = each.record.retiring or at_minimum or step is Step.REPLACE
            record = record.but(retiring=replaced and guard.is_ours(Purpose.SCALE_OUT))
        elif recycles and not record.spared_until and each.uid in why_due:
            fit.append(each)
        records[each.uid] = record
    for uid in _to_retire(pool, fit, may_begin=may_begin):
        records[uid] = records[uid].but(retiring=True)
    return {uid: record for uid, record in records.items() if record != state.record(uid)}


def _to_retire(pool: PoolStatus, fit: list[InstanceStatus], *, may_begin: bool) -> list[str]:
    """Those of a failed model go first. Each batch is spread over the zones."""
    terms = pool.rollout
    chosen = [each.instance for each in fit if each.record.retiring][max(0, _unreplaced(pool)) :]
    batch = min(_batch(pool), terms.wave) if fit and may_begin else 0
    count = terms.standing_aside if terms.is_unproved else len(chosen) + batch
    if count > len(chosen):
        staying = [i.instance for i in pool.having(Phase.SERVING)]
        staying += _placed_by_azure(staying, count - len(chosen))
        in_zone = Counter(each.zone for each in staying)
        for failed in True, False:
            group = [
                each.instance
                for each in fit
                if not each.record.retiring and (each.uid in pool.state.of_failed_model) == failed
            ]
            chosen += choose(ScaleInRule.OLDEST, group, staying, count - len(chosen))
            staying = [each for each in staying if each not in chosen]
        # Each canary needs one to stand aside, or it would pass for a surplus.
        chosen = chosen if terms.is_unproved else _emptying_no_zone(chosen, in_zone)
    return [each.uid for each in chosen[:count]]


def _emptying_no_zone(chosen: list[Instance], in_zone: Counter[str | None]) -> list[Instance]:
    """The last old instances may all be in one zone, and their replacements land in the others."""
    taken: Counter[str | None] = Counter()
    kept = []
    for each in chosen:
        taken[each.zone] += 1
        if taken[each.zone] <= max(1, in_zone[each.zone] // 2) or len(in_zone) < 2:
            kept.append(each)
    return kept


def _placed_by_azure(members: list[Instance], count: int) -> list[Instance]:
    """Stand-ins for new instances, which Azure puts in the emptiest zone."""
    zones, new = Counter(each.zone for each in members), []
    for _ in range(count if zones else 0):
        zone = min(zones, key=lambda zone: (zones[zone], zone or ""))
        zones[zone] += 1
        new.append(Instance("", "", "", Phase.BOOTING, zone))
    return new


def _unreplaced(pool: PoolStatus) -> int:
    """How many of a batch must stay, as the room for their replacements has gone to demand."""
    ledger, last = pool.ledger, pool.state.last
    settled = not pool.state.operations and ledger.size == ledger.counts[Phase.SERVING]
    return (last.wanted or 0) - ledger.size if last and settled and pool.room <= 0 else 0


def _batch(pool: PoolStatus) -> int:
    """How many replacements to ask for at once. None until the last batch has settled."""
    ledger, state = pool.ledger, pool.state
    running = sum(each.running for each in pool.instances)
    if state.operations or not running == ledger.size == ledger.counts[Phase.SERVING]:
        return 0
    if any(each.draining and each.running for each in pool.instances):
        return 0  # A batch would take the surplus, and scale-in would call its drain off.
    if state.doubt_since and state.restore_until:
        return 0  # A surplus would pass for the replacement, and doubt never shrinks.
    batch = 1 if launches.are_failing(state) else pool.policy.budget(ledger.allocated)
    return max(0, min(batch, pool.room, pool.snapshot.removal_limit or batch))


def plan(pool: PoolStatus, sizing: Sizing, guard: Guard) -> Iterator[Reason]:
    if not (guard.is_ours(Purpose.RECYCLE) and Step.REPLACE in pool.snapshot.can.steps):
        return
    why_due = due.reasons(pool)
    free = [each for each in pool.instances if not (each.protected or requested_step(pool, each))]
    targets = [each for each in free if each.uid in why_due and each.running]
    retiring = [each for each in targets if each.record.retiring]
    dead = [each for each in free if _died_of_its_model(each, pool)]
    for each in dead + retiring * is_made_up(pool, sizing):
        if each.uid not in guard.disruptions and each.activity is not Activity.RESTORING:
            why = why_due.get(each.uid, due.FAILED_MODEL)
            guard.admit(Disruption(Purpose.RECYCLE, each, Step.REPLACE, why))
    if targets:
        yield from _describe(pool, guard, targets, has_begun=bool(retiring or dead))


def _died_of_its_model(each: InstanceStatus, pool: PoolStatus) -> bool:
    """No step of repair would mend it, and it takes room that growth or a canary needs."""
    is_dead = each.phase in (Phase.SICK, Phase.FAILED) and not each.health.left_to_azure
    is_kept = pool.now < (each.record.kept_until or pool.now)
    of_failed_model = each.uid in pool.state.of_failed_model or each.uid in pool.rollout.failed
    return is_dead and of_failed_model and not (is_kept or each.busy)


def _describe(
    pool: PoolStatus, guard: Guard, targets: list[InstanceStatus], *, has_begun: bool
) -> Iterator[Reason]:
    text = f"{len(targets)} are due for recycling"
    if not any(due.own_reason(pool, each) for each in targets):
        text = f"{len(targets)} are due to be replaced, to even out the zones"
    by_calendar = pool.holds.calendar.wait(Work.RECYCLE, f"{text}, and wait")
    if by_calendar and guard.hold(Purpose.RECYCLE) in (Rule.FREEZE, Rule.WINDOW):
        yield by_calendar
    elif pool.rollout.is_unproved:
        return  # The rollout says what they wait for.
    elif pool.room <= 0 and not (has_begun or pool.state.operations):
        text += ", but instances.max leaves no room for a new one first"
        yield Reason(code="recycling_blocked", text=text, alert=True)
    else:
        yield Reason(code="recycling", text=f"{text}, each after its replacement serves")

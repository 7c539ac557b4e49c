"""Scale-in: which instances go, and why the others stay. It comes last in the budget.

We apply Azure's scale-in rules ourselves, so that we can name each instance.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence, Set
from itertools import product

from fleetwarden.decide.guard import Guard, Rule
from fleetwarden.decide.plan.repair import MAX_EXPLAINED
from fleetwarden.decide.pool import backoff
from fleetwarden.decide.pool.instances import Activity, InstanceStatus
from fleetwarden.decide.pool.operations import READ_LAG
from fleetwarden.decide.pool.status import PoolStatus
from fleetwarden.decide.pool.workload import unreported
from fleetwarden.decide.proposals import Disruption, LowerCount, Purpose
from fleetwarden.decide.sizing.targets import Sizing, scale_in_target
from fleetwarden.model.calendars import Work
from fleetwarden.model.capabilities import Removal
from fleetwarden.model.policy import ScaleInRule
from fleetwarden.model.reason import Reason
from fleetwarden.model.repair_policy import Step
from fleetwarden.model.snapshot import Health, Instance, Phase, PriorityMix
from fleetwarden.model.units import show_time


def plan(pool: PoolStatus, sizing: Sizing, guard: Guard) -> Iterator[Reason]:
    if not guard.is_ours(Purpose.SCALE_IN):
        return
    ledger, hold = pool.ledger, guard.hold(Purpose.SCALE_IN)
    serving = _serving(pool, sizing, guard)
    target = _target(pool, sizing, len(serving))
    if isinstance(target, Reason):
        yield target
    elif target is None or hold is Rule.BREAKER:  # Those give their own reasons.
        return
    elif hold is Rule.UPGRADE:
        yield Reason(code="upgrading", text="no scale-in during a rolling upgrade")
    elif hold is Rule.FREEZE:
        yield from filter(None, [pool.holds.calendar.wait(Work.SCALE_IN, "scale-in waits")])
    elif hold or pool.snapshot.probe_problem:
        yield Reason(code="busy", text="no scale-in while the instances' health is unknown")
    elif ledger.overprovisioned or ledger.pending:
        yield Reason(code="busy", text="no scale-in while Azure is adding instances")
    elif (target := max(target, sizing.held)) < len(serving):
        allowed = guard.allowance(Purpose.SCALE_IN)
        allowed = min(allowed, pool.snapshot.removal_limit or allowed)
        if pool.snapshot.can.removal is Removal.COUNT:
            yield _by_count(pool, guard, target, allowed)
        else:
            needed = sizing.service.size if sizing.service else target
            yield from _by_name(pool, guard, serving, target, needed, allowed)


def _serving(pool: PoolStatus, sizing: Sizing, guard: Guard) -> list[InstanceStatus]:
    serving = [i for i in pool.having(Phase.SERVING) if not (i.busy or i.uid in guard.disruptions)]
    if not sizing.service:
        return serving
    # The guard keeps only the service's minimum. A member's share needs VMs that serve now.
    return [each for each in serving if each.activity is not Activity.RESTORING]


def _target(pool: PoolStatus, sizing: Sizing, serving: int) -> int | Reason | None:
    if sizing.service:  # The service has done the waiting.
        return sizing.scale_in_to if sizing.scale_in_to < serving else None
    return scale_in_target(pool.policy, pool.state, sizing, pool.ledger.size, serving, pool.now)


def _by_name(
    pool: PoolStatus,
    guard: Guard,
    serving: list[InstanceStatus],
    target: int,
    needed: int,
    allowed: int,
) -> Iterator[Reason]:
    """`target` is in its own VMs. `needed` is the same, or all that its service needs."""
    rule, failed = pool.policy.scale_in.rule or pool.snapshot.rule, pool.state.failed_deallocations
    surplus = len(serving) - target
    count = min(surplus, allowed)
    if chosen := _candidates(pool, rule, serving, count, target, failed):
        for each in [each for each in serving if each.uid in failed][:MAX_EXPLAINED]:
            last = failed[each.uid]
            text = f"{each.name} goes last until {show_time(last.until)}"
            yield Reason(code="passed_over", text=f"{text}: deallocating it met {last.failure}")
    elif failed:
        chosen = _candidates(pool, rule, serving, count, target, ())
    needs = f"the pool needs only {target} of {len(serving)}"
    why = f"{needs}; chosen by the {rule} rule"
    if not _goes_first(pool).isdisjoint(each.uid for each in chosen):
        why = f"{needs}; chosen by their model, for the rollout"
    proposals = (Disruption(Purpose.SCALE_IN, i, Step.REPLACE, why, needed=needed) for i in chosen)
    refusals = list(map(guard.admit, proposals))
    going = refusals.count(None)
    stay = f"{surplus - going} of {surplus} stay for now"
    if Rule.MINIMUM in refusals:
        yield Reason(code="minimum", text=f"{stay}: fewer than {needed} would be known to serve")
    elif going == allowed < surplus:
        text = f"{stay}: the disruption budget ({pool.policy.disruption}) is spent"
        yield Reason(code="disruption_budget", text=text)
    elif going < surplus:
        text = f"{stay}: the rest are protected, busy, or needed in their place"
        yield Reason(code="protected", text=text)


def _by_count(pool: PoolStatus, guard: Guard, target: int, allowed: int) -> Reason:
    """The platform may take any instance, so the pool must be able to spare its best."""
    snapshot, state = pool.snapshot, pool.state
    healthy = sum(each.uid not in guard.disruptions for each in pool.healthy)
    count = min(allowed, healthy - target, guard.budget.spare())
    unread = any(each.health is Health.UNREAD for each in snapshot.instances)
    if guard.hold(Purpose.LOWER_COUNT) is Rule.PROTECTION:
        text = f"no scale-in: it could take {pool.protected_names[0]}, which is protected"
        return Reason(code="protected", text=text)
    if guard.hold(Purpose.LOWER_COUNT) is Rule.ZONE:
        return Reason(
            code="busy", text="no scale-in: it could take an instance of the zone in outage"
        )
    just_begun = pool.now - (state.watched_since or pool.now) < READ_LAG
    if unread and (just_begun or any(state.reporting.values())):
        return Reason(code="busy", text="no scale-in until the instances' health can be read again")
    if held := backoff.in_force(state, "lower", pool.now):
        return held
    if state.operations or guard.resizes or guard.disruptions or snapshot.updating:
        text = "the size is not lowered until the pool's last change has settled"
        return Reason(code="busy", text=text)
    if count <= 0 or guard.admit(LowerCount(count)):
        text = f"{target} would do, but no healthy instance can be spared"
        return Reason(code="disruption_budget", text=text)
    text = f"it needs only {target} of {healthy}; the platform chooses which go"
    return Reason(code="lower", text=text)


def _candidates(
    pool: PoolStatus,
    rule: ScaleInRule,
    serving: list[InstanceStatus],
    count: int,
    target: int,
    passed_over: Collection[str],
) -> list[InstanceStatus]:
    """First those not known to be well, then those that a rollout names.

    Among equals those draining come first, so that a choice is not undone.
    """
    steered = pool.snapshot.can.steering  # An agent's job cannot be moved, only waited for.
    free = [
        each
        for each in serving
        if not (each.protected or each.record.spared_until or each.uid in passed_over)
        if each.activity is not Activity.RESTORING  # A refusal would clear the cancel that it owes.
        if each.uid not in pool.in_zone_outage and each.uid not in pool.rollout.canaries
        if each.draining or not (steered and each.instance.working)
    ]
    well = {each.uid for each in serving if each.healthy} - unreported(pool.snapshot)
    unhealthy = [each.instance for each in free if each.uid not in well]
    chosen = choose(rule, unhealthy, [each.instance for each in serving], count)
    members = [each.instance for each in serving if each.uid in well]
    count = len(chosen) + min(count - len(chosen), len(members) - target)
    first = _goes_first(pool)
    for rank in product((True, False), repeat=2):
        group = [i.instance for i in free if i.uid in well and (i.uid in first, i.draining) == rank]
        if mix := pool.snapshot.priority_mix:
            chosen += _choose_in_mix(mix, rule, group, members, count - len(chosen))
        else:
            chosen += choose(rule, group, members, count - len(chosen))
        members = [each for each in members if each not in chosen]
    return [pool.by_uid[each.uid] for each in chosen]


def _goes_first(pool: PoolStatus) -> Set[str]:
    failed = set(pool.state.of_failed_model) & {each.uid for each in pool.healthy}
    return failed or pool.rollout.goes_first


def _choose_in_mix(
    mix: PriorityMix,
    rule: ScaleInRule,
    candidates: list[Instance],
    members: list[Instance],
    count: int,
) -> list[Instance]:
    """A regular VM goes only if as many are left as Azure's mix has at the smaller size."""
    chosen: list[Instance] = []
    for _ in range(count):
        left = [each for each in members if each not in chosen]
        free = [each for each in candidates if each not in chosen]
        too_many = sum(not each.spot for each in left) > mix.regular_of(len(left) - 1)
        regular = [each for each in free if too_many and not each.spot]
        chosen += choose(rule, regular or [each for each in free if each.spot], left, 1)
    return chosen


def choose(
    rule: ScaleInRule, candidates: Sequence[Instance], members: Sequence[Instance], count: int
) -> list[Instance]:
    """Picks from `candidates` one at a time, keeping all `members` balanced."""
    zones = Counter(member.zone for member in members)
    domains = Counter((member.zone, member.fault_domain) for member in members)

    def crowding(instance: Instance) -> tuple[bool, int, int]:
        domain = domains[instance.zone, instance.fault_domain] if rule is ScaleInRule.DEFAULT else 0
        return instance.zone is None, zones[instance.zone], domain

    waiting = sorted(candidates, key=_order(rule, candidates), reverse=rule != ScaleInRule.OLDEST)
    chosen: list[Instance] = []
    while waiting and len(chosen) < count:
        instance = max(waiting, key=crowding)  # The first of equals, so the rule breaks ties.
        waiting.remove(instance)
        zones[instance.zone] -= 1
        domains[instance.zone, instance.fault_domain] -= 1
        chosen.append(instance)
    return chosen


def _order(
    rule: ScaleInRule, candidates: Sequence[Instance]
) -> Callable[[Instance], tuple[float, int, str]]:
    """Oldest first. Default goes by id where ids are numbers; so does any rule without ages."""
    numbered = all(instance.id.isdecimal() for instance in candidates)
    dated = all(instance.created for instance in candidates)
    by_age = dated and not (rule is ScaleInRule.DEFAULT and numbered)
    return lambda instance: (
        instance.created.timestamp() if by_age and instance.created else 0,
        int(instance.id) if numbered else 0,
        instance.id,
    )

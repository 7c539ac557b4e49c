"""A fixed batch of seeds, and proof that the checker can fail."""

from contextlib import suppress
from dataclasses import replace

import pytest

from fleetwarden import Allocator
from fleetwarden.cloud.pools.agent_pool.driver import AgentPoolDriver
from fleetwarden.cloud.pools.scale_set.driver import ScaleSetDriver
from fleetwarden.cloud.throttling.retry_after import RetryDeadlines
from fleetwarden.decide import alerts, rollout, shortage
from fleetwarden.decide.guard import BREAKER, MINIMUM_IF_AT_WORK, TABLE, Guard
from fleetwarden.decide.plan import due, scale_in
from fleetwarden.decide.pool import (
    admission,
    backoff,
    breaker,
    calendars,
    capacity,
    instances,
    scheduled_events,
    status,
    workload,
    zones,
)
from fleetwarden.decide.pool.capacity import CapacityLedger
from fleetwarden.decide.proposals import Purpose
from fleetwarden.decide.service import decision as service
from fleetwarden.decide.sizing import targets
from fleetwarden.engine import observe
from fleetwarden.model.action import Grow, Lower
from fleetwarden.model.notification import Alert
from fleetwarden.model.policy import Limits, Policy
from fleetwarden.model.state import Override
from fleetwarden.store.backend import Conflict
from tests.rig import MINUTE
from tests.soak import outages, troubles
from tests.soak.pools import AgentPool, NodeType, PlainVms, ScaleSet
from tests.soak.rollouts import RollingSet, kinds_for
from tests.soak.run import play
from tests.soak.setups import Setup
from tests.soak.shop import Shop
from tests.soak.workers import Memory

TRIES = 8
ONCE_FAILED = {
    "a removal that leaves its machine backs off": 185,
    "a long start does not make its deletion stuck": 234,
    "an outage may have lasted until the first read after it": 350,
    "no maintenance is brought forward in a zone that is down": 570,
    "a drain is dated from its asking": 611,
    "early maintenance counts on no VM that a doubted notice names": 786,
    "a shortage outlasts a rise in demand": 968,
    "a partial list ends no shortage": 1182,
    "a reimage's CPU is no demand": 1288,
    "no drain starts while another is called off": 1604,
    "a deleting VM takes room beside an unlisted one": 2068,
    "a VM just deallocated had load": 2440,
    "rebalancing goes on while it helps": 2481,
    "one failed probe does not free a request from the minimum": 2763,
    "a rule's demand counts those at work in a false alarm": 2938,
    "a boot's CPU is not multiplied by the dead": 3072,
    "no surplus stands in for a replacement while the signal is missing": 3101,
    "a smaller step that got no answer is tried again": 3294,
    "a partial list may hide a mass failure": 3684,
    "unread health ends no zone's outage": 3788,
    "a rule's check for flapping sees settled points": 4081,
    "an idle VM that has gone diluted a rule's window": 4406,
    "a late drain that reaches a new VM of the same name is cancelled": 4496,
    "a shortage is dated from its deaths": 4625,
    "what another owner must replace is repaired in place": 4947,
    "maintenance that we brought forward holds the budget from repair": 4994,
    "an unconfirmed cancel is made up for": 5144,
    "a batch shrinks when demand takes its room": 5370,
    "a removal that the list does not show takes room": 5556,
    "a sick VM's unconfirmed cancel is in the budget": 6209,
    "a dead VM had load before it died": 6825,
    "VMs that carry load are no failed launches": 7194,
    "spares do not widen the budget": 7539,
    "a VM that another writer removes takes room": 7563,
    "a late answer is not taken for a newer drain's": 7786,
    "a VM that is stopping does not keep the minimum": 7822,
    "spares that no list showed do not hide demand": 7867,
    "a step whose drain timed out waits for another's cancel": 7892,
    "points read before a stall do not pass for settled": 7923,
    "a cancelled pass leaves no pool waiting for its batch": 8073,
    "no maintenance is drained for while probes tell nothing": 8235,
    "a cancel that is owed earns a notice no credit": 8256,
    "a saturated pool in a mismatch is short": 8278,
    "an outage may have come and gone unread": 8378,
    "one failed read of the nodes lowers no count": 8394,
    "an unanswered delete frees no notice's budget": 8604,
    "a trial waits for the last one's cancel": 9013,
    "a growth that a delete supersedes may have made a VM": 9041,
    "a dead VM that is being deleted thins no average": 9145,
    "a late list of machines does not make growth lower the count": 9391,
    "a drain whose first answer was lost is cancelled on a refusal": 9407,
    "one try counts as one failed launch": 9847,
    "a partial list after a delete sets no standard for the metric": 3411,
    "a shortage does not end on a mass failure's metrics": 9873,
    "one failed probe does not let scale-in take a VM that is needed": 9945,
}
ONCE_FAILED_SERVICES = {
    "a VM whose drain is being cancelled does not hold the regular floor": 1167,
    "a growth that Azure accepted takes room, whatever late reads say": 338,
    "capacity that cannot be filled is notified": 11,
    "a fall in capacity explains no VM that was listed after it": 1453,
    "a failed VM that repair will start takes room": 15,
    "a VM whose OS failed takes room": 17,
    "a failed growth's VMs take room before they are listed": 46,
    "a saturated service removes no surplus": 226,
    "unfilled capacity is no partial list": 296,
    "what comes back from repair waits as any surplus does": 738,
    "a size that cannot be reached can still fall": 748,
    "an unreadable member's deletes hold the budget from repair": 867,
    "a VM that we deleted is not taken for one that the list leaves out": 359,
    "an unanswered write does not restart the wait to notify a mismatch": 110,
    "a VM with no host takes no room, however old": 422,
    "a VM that the list leaves out is not taken for never created": 865,
    "an unanswered growth takes room while reads may be late": 1099,
    "a partial list after a preempted growth is a mismatch": 1384,
    "a warm VM that failed to start takes no room": 1605,
    "a request is grown for one at a time when nothing tells of the new VMs": 1764,
    "a VM goes only if the most that the load may be leaves it spare": 1787,
}
ONCE_FAILED_ROLLOUTS = {
    "the regular floor stays while its model is unproved": 1664,
    "zones are evened out after scale-in took the outdated VMs": 1567,
    "a zone that is two behind the fullest is evened out": 170,
    "the dead of a replaced model are no mass failure": 196,
    "VMs that no list showed set no standard for the metric": 296,
    "a drained VM that the list leaves out earns a notice no credit": 361,
    "a rollout leaves no pool in one zone, even with repair off": 455,
    "a breaker that outlasts a zone's outage is notified": 523,
    "a drained VM that hides behind a delete gets its cancel": 988,
    "a breaker tries again once those that failed its trial are well": 478,
    "a VM that was listed as failed still takes room when a list leaves it out": 704,
    "health that cannot be read may hide a mass failure": 962,
    "a growth that got no answer is soon tried again": 973,
    "a refused drain does not begin while another is called off": 1018,
    "a stray VM beside unfilled capacity is no mismatch for ever": 1319,
    "a member with nothing to replace keeps no canary": 1424,
    "a drained VM that hides behind VMs being deleted gets its cancel": 1453,
    "a rollout leaves the zones even": 1660,
    "a notice hides no shortage": 1737,
    "a VM that a late read shows as being created is drained": 1768,
    "a shortage in a mass failure dates from its metric": 1986,
}


def changed(owner, name, change):
    """A guard is disabled by changing what one function returns."""
    real = getattr(owner, name)
    return owner, name, lambda *given: change(real(*given))


async def lower_the_capacity(driver, action):
    snapshot = await driver.observe()
    return await driver.grow(Grow(count=1, capacity=snapshot.capacity - 1, size=0))


async def lower_the_count(driver, action):
    snapshot = await driver.observe()
    return await driver.lower(Lower(count=1, capacity=snapshot.capacity - 1))


async def write_regardless(memory, key, data, version, write=Memory.write):
    while True:
        with suppress(Conflict):
            return await write(memory, key, data, memory.blobs.get(key, (b"", None))[1])


async def go_ahead(*_):
    """No last look."""


def believe_evictions(policy, snapshot, *given, believed=scheduled_events.believed):
    return believed(policy, replace(snapshot, evictable=True), *given)


def narrowed(**changes):
    return changed(status, "_within_capabilities", lambda got: (got[0].but(**changes), got[1]))


def without(purpose, check):
    row = [each for each in TABLE[purpose] if each is not check]
    return "fleetwarden.decide.guard.TABLE", TABLE | {purpose: row}


class HookedSet(ScaleSet):
    """With a low minimum and a wide budget, which would otherwise stop most things first."""

    hook_share = grid_share = 1

    def build(self, size):
        self.least, self.percent = 2, 40
        return super().build(size)


class IdleSet(HookedSet):
    def need(self, instances):
        super().need(1)


def scale_in_beside_a_failed_cancel(run, pool):
    """The oldest stays drained after its maintenance, and scale-in prefers the newest."""
    pool.hook.failing = {"cancel": 500}
    if not any(each.out for each in pool.members().values()):
        pool.vms.schedule("Reboot", [pool.vms.vms[0].instance_id], 2 * MINUTE)
        pool.rival(pool.least + 2)
    yield


def maintenance_in_a_mass_failure(run, pool):
    """Half stay healthy, so that the minimum does not stop it first."""
    vms = pool.vms.vms
    pool.vms.false_alarm = {vm.instance_id for vm in vms[::2]}
    pool.vms.schedule("Freeze", [vms[1].instance_id], 1440 * MINUTE)
    yield


def during(*outage, **setup):
    return Setup(outages=outage, **setup)


def never_notifying(alert):
    return "fleetwarden.decide.alerts.SIGNS", alerts.SIGNS | {alert: alerts.Signs(set(), set())}


class RoomySet(ScaleSet):
    """It is far from its maximum, which would otherwise stop growth first."""

    def build(self, size):
        self.most += 10
        return super().build(size)


class CalmSet(RoomySet):
    def need(self, instances):
        super().need(1)


@outages.outage(zonal=True)
def growth_while_a_zone_is_down(run, pool):
    """The request outlasts the storm, so that no scale-in evens the zones."""
    run.start(run.requests.scale(pool))
    yield from outages.failed_zone(run, pool)


@outages.outage()
def most_die_under_load(run, pool):
    for vm in pool.vms.serving[1:]:
        pool.kill(vm, "restart")
    with pool.steady_demand(pool.most):
        yield


@outages.outage()
def demand_falls_behind_a_partial_list(run, pool):
    pool.rival(pool.least + 5)
    with pool.steady_demand(1), troubles.setting(pool.vms, "hidden", {pool.vms.vms[0].instance_id}):
        yield


class LongBake(RollingSet):
    images, bake_minutes = ("good",), (30, 30)


class DeadImage(RollingSet):
    images = ("dead",)


def trusting_at_once(state):
    return breaker.State.TRUSTED if state is breaker.State.TRIAL else state


# Each guard: the check that must catch its undoing, where, the fault or setup, and the undoing.
def spared_at_first(state, instances, now, affected=zones.affected):
    """The checker judges an outage only once it has lasted for a few minutes."""
    is_new = all(now - each.since < 6 * MINUTE for each in state.zone_outages.values())
    return affected(state, instances, now) if is_new else set()


GUARDS = {
    "deleting by name": (
        "named",
        ScaleSet,
        troubles.protection,
        (ScaleSetDriver, "remove", lower_the_capacity),
    ),
    "counting what is on its way": (
        "once",
        ScaleSet,
        troubles.lost_replies,
        changed(status, "count_capacity", lambda got: replace(got, pending=-2)),
    ),
    "conditional writes": (
        "once",
        PlainVms,
        troubles.sickness,
        (Memory, "write", write_regardless),
    ),
    "remembering requests": (
        "converges",
        ScaleSet,
        troubles.scale_requests,
        (admission, "_remember", lambda orders, *_: orders),
    ),
    "doubt": (
        "doubt",
        NodeType,
        troubles.unreadable_signals,
        changed(targets, "answer", lambda answer: replace(answer, doubted=False)),
    ),
    "sizing to demand": (
        "needed",
        NodeType,
        troubles.lost_polls,
        (scale_in, "scale_in_target", lambda policy, *_: policy.instances.min),
    ),
    "protection": (
        "protected",
        ScaleSet,
        troubles.protection,
        (instances, "is_protected", lambda *_: False),
    ),
    "draining": (
        "drained",
        AgentPool,
        troubles.protection,
        narrowed(drain=None),
        (AgentPoolDriver, "_confirm_drained", go_ahead),
    ),
    "the budget": ("budget", AgentPool, troubles.rival_writer, (Policy, "budget", lambda *_: 99)),
    "the minimum": (
        "minimum",
        ScaleSet,
        troubles.protection,
        narrowed(instances=Limits(min=0, max=12)),
    ),
    "scale-in's minimum": (
        "minimum",
        IdleSet,
        scale_in_beside_a_failed_cancel,
        without(Purpose.SCALE_IN, MINIMUM_IF_AT_WORK),
    ),
    "the maximum": (
        "maximum",
        PlainVms,
        troubles.sickness,
        (CapacityLedger, "room", lambda *_: 99),
    ),
    "the breaker": (
        "mass_failure",
        ScaleSet,
        troubles.false_alarm,
        (breaker, "advance", lambda *_: None),
    ),
    "early maintenance's breaker": (
        "mass_failure",
        HookedSet,
        maintenance_in_a_mass_failure,
        without(Purpose.MAINTENANCE, BREAKER),
    ),
    "pauses": ("owner", NodeType, troubles.pause_request, (Override, "holds", lambda *_: False)),
    "checking a notice": (
        ("minimum", "budget", "needed"),
        AgentPool,
        troubles.forged_notice,
        (scheduled_events, "believed", believe_evictions),
    ),
    "Retry-After": (
        "retry_after",
        NodeType,
        troubles.throttling,
        (RetryDeadlines, "until", lambda *_: None),
    ),
    "giving reasons": (
        "reason",
        NodeType,
        troubles.lost_polls,
        changed(observe, "decide", lambda got: replace(got, reasons=())),
    ),
    "telling the dead by their load": (
        "served",
        RoomySet,
        during(most_die_under_load, idle_vms_report=True),
        (workload, "measure", lambda *_: workload.Workload()),
    ),
    "taking what fits": (
        "served",
        RoomySet,
        during(outages.full_subnet),
        (backoff, "_might_fit", lambda *_: 0),
    ),
    "growing in a mismatch": (
        "served",
        RoomySet,
        during(outages.stray_vm),
        (CapacityLedger, "in_flux", property(lambda ledger: bool(ledger.unexplained))),
    ),
    "writing above the list": (
        "mismatch",
        RoomySet,
        during(outages.stray_vm),
        (CapacityLedger, "capacity_after", lambda ledger, _: ledger.requested + 1),
    ),
    "removing nothing in a mismatch": (
        "mismatch",
        RoomySet,
        during(demand_falls_behind_a_partial_list),
        changed(status, "count_capacity", lambda got: replace(got, unexplained=0)),
    ),
    "the cap on a false alarm": (
        "false_alarm",
        CalmSet,
        troubles.false_alarm,
        (capacity, "_suspects", lambda *_: (0, 0, 0)),
    ),
    "waiting for the trial to heal": (
        "mass_failure",
        PlainVms,
        during(outages.lasting_mass_failure),
        changed(breaker, "state_of", trusting_at_once),
    ),
    "sparing a zone": (
        "zone",
        RoomySet,
        during(outages.failed_zone, avoids_failed_zones=True),
        (zones, "affected", spared_at_first),
    ),
    "rebalancing": (
        "converges",
        RoomySet,
        during(growth_while_a_zone_is_down, avoids_failed_zones=True),
        (due, "_out_of_balance", lambda _: {}),
    ),
    "deleting nodes by name": (
        "named",
        AgentPool,
        troubles.protection,
        (AgentPoolDriver, "remove", lower_the_count),
    ),
    "the budget for notices": (
        "budget",
        HookedSet,
        during(outages.forged_event_grid),
        (scheduled_events, "_may_be_forged", lambda _: False),
    ),
    "notifying a shortage": (
        "told",
        ScaleSet,
        during(outages.full_subnet),
        never_notifying(Alert.SHORT_OF_CAPACITY),
    ),
    "notifying a zone's outage": (
        "told",
        ScaleSet,
        during(outages.failed_zone),
        never_notifying(Alert.ZONE_OUTAGE),
    ),
    "notifying a mismatch": (
        "told",
        ScaleSet,
        during(outages.stray_vm),
        never_notifying(Alert.MISMATCH),
    ),
    "notifying an unreadable pool": (
        "told",
        NodeType,
        during(outages.unreadable_pool),
        never_notifying(Alert.UNREADABLE),
    ),
    "naming a shortage's cause": (
        "told",
        ScaleSet,
        during(outages.full_subnet),
        (shortage, "CAUSES", ()),
    ),
    "notifying only a true shortage": (
        "told",
        CalmSet,
        troubles.lost_polls,
        (shortage, "_needed", lambda *_: 99),
    ),
    "a service's regular floor": (
        "regular",
        Shop,
        troubles.lost_polls,
        (service, "Allocator", lambda *given, **named: Allocator(*given, **named | {"regular": 0})),
    ),
    "one budget for a service": (
        "budget",
        Shop,
        troubles.lost_polls,
        (service, "Guard", lambda member, _: Guard(member)),
    ),
    "the bake": (
        "bake",
        LongBake,
        troubles.lost_polls,
        (rollout, "terms_for", lambda *_: status.NO_ROLLOUT),
    ),
    "freezes and windows": (
        "calendar",
        RollingSet,
        troubles.lost_polls,
        (calendars, "in_force", lambda *_: calendars.Calendar()),
    ),
    "notifying a rollout's stop": (
        "told",
        DeadImage,
        troubles.lost_polls,
        never_notifying(Alert.ROLLOUT_STOPPED),
    ),
    "scaling in at all": (
        "converges",
        NodeType,
        troubles.sickness,
        (scale_in, "scale_in_target", lambda *_: None),
    ),
}


@pytest.mark.parametrize("seed", range(10))
def test_no_rule_is_broken(seed):
    assert not play(seed).checker.violations, f"python -m tests.soak --replay {seed}"


@pytest.mark.parametrize("seed", [789, 1096, 1322, 1570, 4970])
def test_a_storm_that_once_broke_a_rule_does_not(seed):
    violations = play(seed, setup=Setup()).checker.violations
    assert not violations, f"python -m tests.soak --replay {seed} --plain"


@pytest.mark.parametrize("seed", ONCE_FAILED.values(), ids=ONCE_FAILED)
def test_a_fault_that_a_seed_found_stays_mended(seed):
    assert not play(seed).checker.violations, f"python -m tests.soak --replay {seed}"


@pytest.mark.parametrize("seed", ONCE_FAILED_SERVICES.values(), ids=ONCE_FAILED_SERVICES)
def test_a_fault_that_a_services_seed_found_stays_mended(seed):
    violations = play(seed, [Shop]).checker.violations
    assert not violations, f"python -m tests.soak --services --replay {seed}"


@pytest.mark.parametrize("seed", ONCE_FAILED_ROLLOUTS.values(), ids=ONCE_FAILED_ROLLOUTS)
def test_a_fault_that_a_rollouts_seed_found_stays_mended(seed):
    violations = play(seed, kinds_for(seed)).checker.violations
    assert not violations, f"python -m tests.soak --rollouts --replay {seed}"


def test_a_seed_replays_exactly():
    first, second = (play(3, [ScaleSet, AgentPool]).story for _ in range(2))
    assert first == second
    assert any("a worker meets" in line for line in first)


@pytest.mark.parametrize("guard", GUARDS)
def test_a_disabled_guard_is_caught(guard, monkeypatch):
    check, kind, trouble, *undoings = GUARDS[guard]
    for undoing in undoings:
        monkeypatch.setattr(*undoing)
    setup = trouble if isinstance(trouble, Setup) else Setup()
    storm = [troubles.lost_polls if trouble is setup else trouble]
    found = (play(seed, [kind], storm, setup).checker.violations for seed in range(TRIES))
    assert any(each.startswith(check) for violations in found for each in violations)

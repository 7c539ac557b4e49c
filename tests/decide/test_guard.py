"""Each cell of the guard's table stops its proposal, whatever a planner may have checked."""

from dataclasses import replace

import pytest

from fleetwarden.decide import decide, decision
from fleetwarden.decide.guard import NO_PROBE, TABLE, Guard, Rule
from fleetwarden.decide.pool.health import Condition
from fleetwarden.decide.pool.status import NO_ROLLOUT, RolloutTerms, assess
from fleetwarden.decide.proposals import (
    Add,
    Disruption,
    LowerCount,
    Maintenance,
    Purpose,
    SetStandby,
    StartInstance,
)
from fleetwarden.model.calendars import Work
from fleetwarden.model.event import VmEvent
from fleetwarden.model.instance_state import InstanceRecord
from fleetwarden.model.policy import Policy
from fleetwarden.model.repair_policy import Step
from fleetwarden.model.rollout import RolloutStage
from fleetwarden.model.snapshot import Health, Instance, Ownership, Phase, Snapshot
from fleetwarden.model.state import LostState, Override, Overrides, PoolState, Protection
from tests.rig import MINUTE, START, scale_set_id

EVENTS = Purpose.EVICTION, Purpose.MAINTENANCE, Purpose.RELAYED_MAINTENANCE, Purpose.ACKNOWLEDGE
STANDING = Override(since=START)


def reboot(*ids):
    fields = {"id": "e", "type": "reboot", "status": "scheduled", "not_before": START}
    return (VmEvent(resource=scale_set_id(), names=ids, trusted=True, **fields),)


def given(against=None, probe_problem=None):
    """Ten instances, of which web_9 could be taken, unless this rule stands against it."""
    ill = "012345" if against in (Rule.BREAKER, Rule.HIDDEN_FAILURE) else ""
    instances = [Instance(n, n, f"web_{n}", Phase.SERVING) for n in "0123456789"]
    if against is Rule.ZONE:
        ill, instances = "89", [replace(i, zone=str(int(i.id) // 8)) for i in instances]
    snapshot = Snapshot(
        capacity=11 if against is Rule.MISMATCH else 10,
        instances=tuple(
            replace(i, health=Health.UNHEALTHY) if i.id in ill else i for i in instances
        ),
        region="eastus",
        limit=100,
        upgrading=against is Rule.UPGRADE,
        probe_problem=probe_problem,
        ownership=Ownership(rival="autoscale" if against is Rule.OWNERSHIP else None),
        events=reboot(*ill) if against is Rule.HIDDEN_FAILURE else reboot("9"),
    )
    limits = {
        "min": 10 if against is Rule.MINIMUM else 2,
        "max": 10 if against is Rule.MAXIMUM else 20,
    }
    policy = Policy(
        resource=scale_set_id(),
        mode="active",
        instances=limits,
        disruption=0 if against is Rule.BUDGET else 2,
        freezes=[{"stops": list(Work)}] * (against is Rule.FREEZE),
        maintenance_windows=[{"days": "Sun"}] * (against is Rule.WINDOW),
    )
    overrides = {
        Rule.PAUSE: Overrides(pause=STANDING),
        Rule.REPAIR_PAUSE: Overrides(repair_pause=STANDING),
        Rule.LOST_STATE: Overrides(lost=LostState(at=START, kept_as="damaged")),
        Rule.PROTECTION: Overrides(protected={"9": Protection(since=START)}),
    }
    down = InstanceRecord(symptom="unhealthy", since=START, down=True)
    records = dict.fromkeys(ill, down) if against is Rule.ZONE else {}
    state = PoolState(overrides=overrides.get(against, Overrides()), records=records)
    return policy, snapshot, state


def propose(purpose, pool):
    target = pool.by_uid["9"]
    if purpose in EVENTS:
        return Maintenance(purpose, pool.active_events[0], [target])
    if purpose in (Purpose.STANDBY, Purpose.RELEASE_IDLE):
        return SetStandby(purpose, 9, 15 * MINUTE, adds=1, releases=1)
    if purpose is Purpose.REPAIR:
        target = target._replace(health=target.health._replace(condition=Condition.UNHEALTHY))
    if purpose is Purpose.CLEAR_DEALLOCATED:
        target = target._replace(phase=Phase.DEALLOCATED)
    resizes = {each.purpose: each for each in (Add(1), StartInstance(target), LowerCount(1))}
    return resizes.get(purpose) or Disruption(purpose, target, Step.REPLACE, "why")


def answer(purpose, against=None):
    no_probe = against is Rule.HIDDEN_FAILURE and NO_PROBE in TABLE[purpose]
    facts = given(against, "no answer" if no_probe else None)
    terms = RolloutTerms(RolloutStage.BAKE) if against is Rule.ROLLOUT else NO_ROLLOUT
    guard = Guard(pool := replace(assess(*facts, Overrides(), START), rollout=terms))
    refusal = guard.admit(propose(purpose, pool))
    assert not (refusal and (guard.disruptions or guard.resizes))
    return refusal


@pytest.mark.parametrize("purpose", Purpose)
def test_a_proposal_is_stopped_by_the_rules_in_its_row_and_by_no_other(purpose):
    assert answer(purpose) is None
    row = {check.rule for check in TABLE[purpose]}
    for rule in Rule:
        assert answer(purpose, rule) is (rule if rule in row else None), rule


@pytest.mark.parametrize(
    "purpose", [Purpose.EVICTION, Purpose.SCALE_OUT, Purpose.REPAIR, Purpose.CLEAR_DEALLOCATED]
)
def test_a_purpose_with_fewer_rules_cannot_be_borrowed_for_a_healthy_instance(purpose):
    pool = assess(*given(), Overrides(), START)
    with pytest.raises(ValueError, match="does not fit web_9"):
        Guard(pool).admit(Disruption(purpose, pool.by_uid["9"], Step.REPLACE, "why"))


def test_a_protected_instance_that_the_list_leaves_out_stops_what_could_take_any():
    policy, snapshot, _ = given()
    state = PoolState(overrides=Overrides(protected={"77": Protection(since=START)}))
    guard = Guard(assess(policy, snapshot, state, Overrides(), START))
    assert {guard.hold(Purpose.LOWER_COUNT), guard.hold(Purpose.RELEASE_IDLE)} == {Rule.PROTECTION}


@pytest.mark.parametrize(
    ("against", "removed"),
    [(None, 2), (Rule.MINIMUM, 0), (Rule.BREAKER, 0), (Rule.PAUSE, 0), (Rule.OWNERSHIP, 0)],
)
def test_a_planner_that_checks_nothing_gets_only_what_the_guard_admits(
    monkeypatch, against, removed
):
    def remove_all(pool, _, guard):
        for each in pool.instances:
            guard.admit(Disruption(Purpose.SCALE_IN, each, Step.REPLACE, "why"))
        return ()

    monkeypatch.setattr(decision, "PLANNERS", [remove_all])
    actions = decide(*given(against), START).actions
    assert sum(len(each.instances) for each in actions) == removed

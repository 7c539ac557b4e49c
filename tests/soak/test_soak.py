"""A fixed batch of seeds, and proof that the checker can fail."""

from dataclasses import replace

import pytest

from fleetwarden.cloud.embargoes import Embargoes
from fleetwarden.decide import breaker, decision, grow, shrink, sizing
from fleetwarden.model.policy import Limits, Policy
from fleetwarden.model.state import Order
from tests.soak import troubles
from tests.soak.pools import AgentPool, NodeType, PlainVms, ScaleSet
from tests.soak.run import play

TRIES = 8


def changed(owner, name, change):
    """A guard is disabled by changing what one function returns."""
    real = getattr(owner, name)
    return owner, name, lambda *given: change(real(*given))


# The rule that must catch it, where, under which fault, and the guard's undoing.
GUARDS = {
    "budget": (AgentPool, troubles.rival_writer, (Policy, "budget", lambda *_: 99)),
    "protected": (ScaleSet, troubles.protection, (shrink, "is_protected", lambda *_: False)),
    "doubt": (
        NodeType,
        troubles.unreadable_signals,
        changed(sizing, "answer", lambda answer: replace(answer, doubted=False)),
    ),
    "maximum": (PlainVms, troubles.sickness, (grow, "room", lambda *_: 99)),
    "minimum": (
        ScaleSet,
        troubles.protection,
        changed(
            decision.abilities,
            "narrow",
            lambda got: (got[0].but(instances=Limits(min=0, max=got[0].instances.max)), got[1]),
        ),
    ),
    "once": (
        ScaleSet,
        troubles.lost_replies,
        changed(decision, "take_census", lambda got: replace(got, arriving=-2)),
    ),
    "mass_failure": (ScaleSet, troubles.false_alarm, (breaker, "watch", lambda *given: given[3])),
    "owner": (NodeType, troubles.pause_request, (Order, "holds", lambda *_: False)),
    "retry_after": (NodeType, troubles.throttling, (Embargoes, "until", lambda *_: None)),
    "converges": (NodeType, troubles.sickness, (shrink, "_is_held", lambda *_: True)),
}


# 9: a deallocation that cannot be polled. 15: deletes that mask a partial list.
@pytest.mark.parametrize("seed", [0, 1, 2, 9, 15])
def test_no_rule_is_broken(seed):
    assert not play(seed).checker.violations, f"python -m tests.soak --replay {seed}"


def test_a_seed_replays_exactly():
    first, second = (play(3, [ScaleSet, AgentPool]).story for _ in range(2))
    assert first == second
    assert any("a worker meets" in line for line in first)


@pytest.mark.parametrize("rule", GUARDS)
def test_a_disabled_guard_is_caught(rule, monkeypatch):
    kind, trouble, undoing = GUARDS[rule]
    monkeypatch.setattr(*undoing)
    found = (play(seed, [kind], [trouble]).checker.violations for seed in range(TRIES))
    assert any(each.startswith(rule) for violations in found for each in violations)

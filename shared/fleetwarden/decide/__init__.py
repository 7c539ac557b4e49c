"""Every choice that fleetwarden makes. No I/O, no clock, and no pool kind by name."""

from datetime import datetime

from fleetwarden.decide.decision import Decision, decide_pool
from fleetwarden.decide.service.decision import decide_service
from fleetwarden.model.policy import Policy, Service
from fleetwarden.model.snapshot import Read, ServiceSnapshot
from fleetwarden.model.state import Overrides, PoolState

__all__ = ["Decision", "decide"]

_NO_OVERRIDES = Overrides()


def decide(
    policy: Policy,
    snapshot: Read,
    state: PoolState,
    now: datetime,
    fleet_overrides: Overrides = _NO_OVERRIDES,
) -> Decision:
    if not isinstance(snapshot, ServiceSnapshot):
        return decide_pool(policy, snapshot, state, now, fleet_overrides)
    assert isinstance(policy, Service)
    return decide_service(policy, snapshot, state, now, fleet_overrides)

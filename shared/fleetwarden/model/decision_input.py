"""All that `decide` was given for one decision. Part of the stored format, `Snapshot` included."""

from dataclasses import replace
from typing import Any, Self

from pydantic import Field, field_serializer

from fleetwarden.model.base import StoredValue, digest
from fleetwarden.model.policy import Policy, Service
from fleetwarden.model.report import PoolReport
from fleetwarden.model.snapshot import Read, Snapshot
from fleetwarden.model.state import Overrides, PoolState
from fleetwarden.model.urls import WITHHELD


class DecisionInput(StoredValue):
    policy: Policy | Service
    snapshot: Read
    state: PoolState
    fleet_overrides: Overrides = Field(alias="fleet_orders")
    decided: PoolReport
    """The result. Its `at` is the time that `decide` was given."""
    format: int = 0
    """That of the release which decided. Zero before format 7."""

    @field_serializer("policy")
    def _as_written(self, policy: Policy) -> dict[str, Any]:
        """Some keys mean one thing when stated and another by default."""
        return policy.model_dump(mode="json", exclude_unset=True)

    def redacted(self) -> Self:
        """A copy that gives the same decision, without secrets or what `decide` does not use."""
        policy, state, snapshot = redact_policy(self.policy), self.state, self.snapshot
        keys = {a.key: b.key for a, b in zip(self.policy.signals, policy.signals, strict=True)}
        if isinstance(snapshot, Snapshot):
            snapshot = replace(snapshot, metric_home=None)
        return self.but(policy=policy, state=_redact_state(state, keys), snapshot=snapshot)


def _redact_state(state: PoolState, keys: dict[str, str]) -> PoolState:
    """`keys` gives the key of each signal once it is redacted."""
    if state.forecast:
        targets = {keys.get(key, key): each for key, each in state.forecast.targets.items()}
        state = state.but(forecast=state.forecast.but(targets=targets))
    if state.service:
        members = {key: _redact_state(each, keys) for key, each in state.members.items()}
        state = state.but(service=state.service.but(members=members))
    return state.but(
        coverage={keys.get(key, key): each for key, each in state.coverage.items()},
        operations=tuple(op.but(poll_url=op.poll_url and WITHHELD) for op in state.operations),
        series=(),
    )


def redact_policy(policy: Policy) -> Policy:
    """URLs and queries can hold keys. Digests stand in, so that a change still shows."""
    if probe := policy.health.probe:
        policy = policy.but(health=policy.health.but(probe=_url(probe)))
    if policy.drain and policy.drain.url:
        policy = policy.but(drain=policy.drain.but(url=_url(policy.drain.url)))
    if limits := tuple(each.redacted() for each in policy.rollout.limits):
        policy = policy.but(rollout=policy.rollout.but(limits=limits))
    return policy.but(signals=tuple(signal.redacted() for signal in policy.signals))


def _url(template: str) -> str:
    return f"{WITHHELD}{digest(template, 8)}/{'{ip}' if '{ip}' in template else '{name}'}"

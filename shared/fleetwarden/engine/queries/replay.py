"""Makes a journaled decision again from its stored input, without Azure."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from fleetwarden.decide import decide
from fleetwarden.engine.report import describe
from fleetwarden.model.base import ConfigError
from fleetwarden.model.decision_input import DecisionInput, redact_policy
from fleetwarden.model.explanation import Replay, Rerun
from fleetwarden.model.failure import Cause, Failure
from fleetwarden.model.policy import Policy, members_of
from fleetwarden.model.reading import Reading
from fleetwarden.model.reason import Reason
from fleetwarden.model.resource import ResourceId
from fleetwarden.model.snapshot import ServiceSnapshot, Snapshot, members_in, with_members
from fleetwarden.model.state import FORMAT
from fleetwarden.model.units import show_duration, show_time
from fleetwarden.store.backend import StoreError
from fleetwarden.store.journal import Journal

_UNRECORDED = Reading(problem="was not recorded")
_NOT_READ = Failure(cause=Cause.NOT_FOUND, code="NotRecorded", message="it was no member then")


async def replay(
    journal: Journal, name: str, resource: ResourceId, at: datetime | None, changed: Policy | None
) -> Replay:
    """The last decision that was journaled by `at`."""
    decision, unread = await journal.last_decision(resource, at)
    if decision is None:
        lack = f"{name} has no journaled decision{f' by {show_time(at)}' if at else ''}"
        raise ConfigError(f"{lack} that can be read: {_damage(unread)}" if unread else lack)
    if not (inputs := await journal.inputs.at(resource, decision.at)):
        raise StoreError(
            f"the decision at {show_time(decision.at)} has no stored input: that day's were full, "
            "the store failed, or an older release made it; or its line is damaged"
        )
    decisions = tuple(rerun(each, changed) for each in inputs)
    return Replay(pool=name, notes=damage_notes(unread), decisions=decisions)


def damage_notes(unread: list[str]) -> tuple[Reason, ...]:
    """`unread` is as `Journal.last_decision` gives it."""
    text = f"{_damage(unread)}; it may hold a later decision than this one"
    return (Reason(code="journal_damaged", text=text, alert=True),) if unread else ()


def _damage(unread: list[str]) -> str:
    return f"{', '.join(sorted(set(unread)))} has a line that is damaged, or from a newer release"


def rerun(given: DecisionInput, changed: Policy | None = None) -> Rerun:
    policy = redact_policy(changed) if changed else given.policy
    snapshot, now = given.snapshot, given.decided.at
    if isinstance(snapshot, ServiceSnapshot):
        members = {name: snapshot.members.get(name, _NOT_READ) for name in members_of(policy)}
        snapshot = replace(snapshot, members=members)
    read = {n: each for n, each in members_in(snapshot).items() if isinstance(each, Snapshot)}
    read = {name: _read_for(policy, given.policy, each) for name, each in read.items()}
    snapshot = with_members(snapshot, read)
    keys = [[signal.key for signal in each.signals] for each in (policy, given.policy)]
    if keys[0] != keys[1] and not isinstance(snapshot, Failure):
        snapshot = replace(snapshot, past=None)
    unrecorded = [text for each in read.values() for text in _unrecorded(policy, given, each)]
    decision = decide(policy, snapshot, given.state, now, given.fleet_overrides)
    if any(each.inspect for each in decision.parts.values()):
        unrecorded.append("protection and upgrades were not checked; none is assumed")
        snapshot = with_members(snapshot, {n: _unprotected(each) for n, each in read.items()})
        decision = decide(policy, snapshot, given.state, now, given.fleet_overrides)
    notes = (Reason(code="not_recorded", text=t, alert=True) for t in dict.fromkeys(unrecorded))
    return Rerun(
        journaled=given.decided,
        replayed=describe(given.decided.pool, policy, decision, now),
        changed_keys=tuple(_changed_keys(given.policy, policy)),
        unrecorded=tuple(notes),
        by_earlier_release=given.format < FORMAT,
    )


def _unprotected(snapshot: Snapshot) -> Snapshot:
    instances = tuple(replace(each, protected=bool(each.protected)) for each in snapshot.instances)
    return replace(snapshot, instances=instances, upgrading=bool(snapshot.upgrading))


def _read_for(policy: Policy, recorded: Policy, snapshot: Snapshot) -> Snapshot:
    """A rule's reading serves a signal on the same metric too, as it looks further back."""
    keys = [signal.key for signal in recorded.signals]
    read = {**snapshot.rule_readings, **dict(zip(keys, snapshot.readings, strict=True))}
    read |= zip(
        (each.key for each in recorded.rollout.limits), snapshot.limit_readings, strict=True
    )
    return replace(
        snapshot,
        limit_readings=tuple(read.get(each.key, _UNRECORDED) for each in policy.rollout.limits),
        readings=tuple(read.get(signal.key, _UNRECORDED) for signal in policy.signals),
        rule_readings={s: snapshot.rule_readings.get(s, _UNRECORDED) for s in policy.rule_sources},
    )


def _unrecorded(policy: Policy, given: DecisionInput, snapshot: Snapshot) -> Iterator[str]:
    recorded = given.policy
    signals = *policy.signals, *policy.rollout.limits
    for signal, reading in zip(signals, snapshot.readings + snapshot.limit_readings, strict=True):
        if reading is _UNRECORDED:
            yield f"the signal {signal.label} was not recorded, and counts as unreadable"
    for source, rule in policy.rule_sources.items():
        known = recorded.rule_sources.get(source)
        if known is None:
            yield f"{rule.signal.label} was not recorded for a rule, and counts as unreadable"
        elif rule.window > known.window:
            window = show_duration(known.window)
            yield f"{rule.signal.label} was recorded only for a window of {window}"
    sources = (policy.health.probe, policy.health.load_balancer)
    if sources != (recorded.health.probe, recorded.health.load_balancer):
        yield "the changed probes were not made; health is as it was recorded"
    learned = {signal.key for signal in recorded.signals} if recorded.shortfall else set()
    if policy.shortfall and {signal.key for signal in policy.signals} != learned:
        yield "no forecast of these signals was recorded; `backtest` can try one"


def _changed_keys(before: Policy, after: Policy) -> Iterator[str]:
    def stated(policy: Policy) -> dict[str, object]:
        drain = policy.drain and policy.drain.model_dump(exclude_unset=True)
        scale_in = policy.scale_in, policy.shortfall and policy.scale_in.stated_after
        return dict(policy) | {"drain": drain, "scale_in": scale_in}

    old = stated(before)
    return (key for key, value in stated(after).items() if value != old[key])

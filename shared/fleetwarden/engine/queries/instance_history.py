"""One instance's life, from the store alone: what was done to it, when and why."""

from collections.abc import Iterator
from datetime import datetime

from fleetwarden.config.error_text import first_few, quoted
from fleetwarden.decide.pool.instances import instance_key
from fleetwarden.engine.queries.changes import causes_of_actions
from fleetwarden.engine.queries.explain import without_misdated
from fleetwarden.engine.queries.instance_events import Subject, events_in
from fleetwarden.engine.queries.instance_records import Records, keys_of, read_records
from fleetwarden.model.action import Grow, Remove
from fleetwarden.model.base import ConfigError, one_line
from fleetwarden.model.history import InstanceEvent, InstanceHistory
from fleetwarden.model.policy import Policy, Service
from fleetwarden.model.reason import Reason
from fleetwarden.model.report import PoolReport
from fleetwarden.model.snapshot import Health, Instance, Phase
from fleetwarden.model.units import MINUTE, MOST_SKEW, show_time
from fleetwarden.store.journal import Journal

CREATED_WITHIN = 10 * MINUTE
"""Of the growth that asked for it. Azure does not say which one did."""


class NoSuchInstance(ConfigError):
    """The journal has no trace of it."""


async def read_instance(
    journal: Journal, pool: str, policy: Policy, name: str, at: datetime, uid: str | None = None
) -> InstanceHistory:
    """Of the last VM to have that id or name by `at`, unless `uid` picks another."""
    key = instance_key(policy, name.strip())
    records = await read_records(journal, policy, key, uid, at)
    if vm := records.vm:
        subject = Subject(policy, keys_of(policy, vm), vm.name, vm.uid)
        return _Life(records, subject).history(pool, at, vm.id)
    subject = Subject(policy, {key}, one_line(name), None)
    events = () if uid else tuple(events_in(without_misdated(records.entries), subject))
    if not events:
        raise NoSuchInstance(_unknown(pool, policy, name, records, at))
    text = (
        f"it is known only by name: from {show_time(records.entries[0].at)} on, no action names "
        "it, and no stored list of instances that was read has it"
    )
    notes = Reason(code="only_named", text=text), *_damage(records)
    return InstanceHistory(pool=pool, at=at, name=subject.name, notes=notes, events=events)


def _unknown(pool: str, policy: Policy, name: str, records: Records, at: datetime) -> str:
    if not records.entries:
        return f"{pool} has no journal by {show_time(at)}, so nothing is known of {quoted(name)}"
    start = records.entries[0].at
    text = (
        f"the journal of {pool} has no instance {quoted(name)} from {show_time(start)} to "
        f"{show_time(at)}"
    )
    if isinstance(policy, Service) and name.strip().isdecimal():
        example = f"{next(iter(policy.members.values())).resource.name}_{name.strip()}"
        return f"{text}; each member numbers its own VMs, so give the name, such as {example}"
    decided = next((each.at for each in records.entries if isinstance(each, PoolReport)), start)
    listed = records.listings[0].at if records.listings else at
    if listed > decided:
        text += f"; before {show_time(listed)}, only those that an entry names were looked at"
    return text + "; an earlier time looks further back" * records.is_cut_short


def _damage(records: Records) -> Iterator[Reason]:
    if records.damaged:
        files = first_few(records.damaged, 3)
        text = f"a line of {files} is damaged, or from a newer release; it may be about this one"
        yield Reason(code="journal_damaged", text=text, alert=True)


class _Life:
    """One VM's part of the records."""

    def __init__(self, records: Records, subject: Subject) -> None:
        self._records, self._subject = records, subject
        own = [each for each in records.traces if each.vm.uid == subject.uid]
        others = [each.at for each in records.traces if each.vm.uid != subject.uid]
        self._first, self._last = own[0].at, own[-1].at
        self._seen = [(each.at, each.listed) for each in own if each.listed]
        self._member = next((each.member for each in own if each.listed), None)
        self._created = next((each.created for _, each in self._seen if each.created), None)
        self._predecessor = max((at for at in others if at < self._first), default=None)
        self._successor = min((at for at in others if at > self._last), default=None)
        # A list may skip an instance, so only those before and after all its traces tell.
        read = [
            each.at
            for each in records.listings
            if self._member is not None and each.members.get(self._member, ()) is not None
        ]
        self._absent = max((at for at in read if at < self._first), default=None)
        self._gone = min((at for at in read if at > self._last), default=None)
        entries = without_misdated(records.entries)
        self._all_decisions = [each for each in entries if isinstance(each, PoolReport)]
        self._entries = [each for each in entries if self._has_the_name(each.at)]
        self._decisions = [each for each in self._entries if isinstance(each, PoolReport)]

    def history(self, pool: str, at: datetime, instance_id: str) -> InstanceHistory:
        last_listed, listed = self._seen[-1] if self._seen else (None, None)
        events = *self._growth(), *self._states(), *events_in(self._entries, self._subject)
        return InstanceHistory(
            pool=pool,
            at=at,
            name=self._subject.name,
            id=instance_id,
            uid=self._subject.uid,
            member=self._member or None,
            zone=listed and listed.zone,
            created=self._created,
            state=listed and _state(listed),
            last_listed=last_listed,
            gone=self._gone,
            notes=(*self._gaps(), *self._namesakes(), *_damage(self._records)),
            events=tuple(sorted([*events, *self._end()], key=lambda each: each.at)),
        )

    def _has_the_name(self, at: datetime) -> bool:
        return not (
            (self._created and at < min(self._created, self._first))
            or (self._predecessor and at <= self._predecessor)
            or (self._successor and at >= self._successor)
        )

    def _growth(self) -> Iterator[InstanceEvent]:
        if not (born := self._created or (self._absent and self._first)):
            return
        growths = [
            (each, action)
            for each in self._all_decisions
            if each.mode == "active" and each.at < self._first
            if born - CREATED_WITHIN <= each.at <= born + MOST_SKEW
            for action in each.actions
            if isinstance(action, Grow) and (action.member or "") == self._member
        ]
        before = [(each, action) for each, action in growths if each.at <= born]
        for decision, action in before[-1:] or growths[:1]:
            text = f"we asked Azure to {action}, shortly before it appeared"
            causes = (each for each in causes_of_actions(decision) if not each.instances)
            why = tuple(each.text for each in causes)
            yield InstanceEvent(at=decision.at, kind="action", text=text, why=why, code="grow")

    def _states(self) -> Iterator[InstanceEvent]:
        before = None
        for at, instance in self._seen:
            if (state := _state(instance)) != before:
                text = f"{'now' if before else 'listed as'} {state}"
                yield InstanceEvent(at=at, kind="state", text=text)
            before = state

    def _end(self) -> Iterator[InstanceEvent]:
        if not (gone := self._gone):
            return
        is_ours = any(
            isinstance(action, Remove) and not action.parks and self._subject.is_target_of(action)
            for each in self._decisions
            if each.mode == "active"
            for action in each.actions
        )
        why = [
            "the journal has no call of ours to delete it",
            *(
                event.text
                for each in self._all_decisions
                if self._last <= each.at <= gone
                for event in (*each.events, *each.reasons)
                if event.code in ("outside_change", "evicted", "mismatch")
            ),
        ]
        text = "Azure no longer lists it"
        yield InstanceEvent(at=gone, kind="state", text=text, why=() if is_ours else tuple(why))

    def _gaps(self) -> Iterator[Reason]:
        records, created = self._records, self._created
        start = records.entries[0].at
        if not (self._absent or self._predecessor or (created and created >= start)):
            reach = "was read back" if records.is_cut_short else "goes back"
            older = "is older" if created else "may be older"
            text = f"the journal {reach} only to {show_time(start)}, and this instance {older}"
            yield Reason(code="journal_begins", text=text)
        listed = {each.at for each in records.listings}
        lacking = sorted(
            each.at
            for each in self._decisions
            if each.at not in listed and each.at <= (self._gone or each.at)
            if each.at >= (self._absent or each.at)
        )
        if lacking:
            text = (
                f"from {show_time(lacking[0])} to {show_time(lacking[-1])}, changes of its state "
                "may be missing: some lists of instances were not stored, or were too many to read"
            )
            yield Reason(code="lists_missing", text=text)

    def _namesakes(self) -> Iterator[Reason]:
        if at := self._predecessor:
            text = f"an earlier VM had this name at {show_time(at)}; give that time to see it"
            yield Reason(code="name_reused", text=text)
        if at := self._successor:
            yield Reason(code="name_reused", text=f"a later VM had this name by {show_time(at)}")


def _state(instance: Instance) -> str:
    """In Azure's terms: to be running is not yet to serve."""
    words = ["running" if instance.phase is Phase.SERVING else str(instance.phase)]
    if instance.phase is Phase.SERVING and instance.reads_unhealthy:
        words.append(f"unhealthy ({instance.symptom})" if instance.symptom else "unhealthy")
    elif instance.phase is Phase.SERVING and Health.HEALTHY in (instance.health, instance.probe):
        words.append("healthy")
    words += ["behind the pool's model"] * instance.outdated
    return ", ".join(words)

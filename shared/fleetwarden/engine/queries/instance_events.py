"""What the journal's entries say of one instance."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from fleetwarden.decide.pool.instances import instance_key
from fleetwarden.engine.queries.changes import causes_of_actions
from fleetwarden.engine.queries.explain import named_in
from fleetwarden.model.action import Action, Remove, Repair, members_named
from fleetwarden.model.history import InstanceEvent
from fleetwarden.model.policy import Policy
from fleetwarden.model.reason import Reason, show_instances
from fleetwarden.model.report import Entry, PoolReport, RequestReport
from fleetwarden.model.request import Verdict
from fleetwarden.model.units import show_time

_ROUTINE = {"operation_running", "operation_unsettled"}
_OF_REQUESTS = {"request_ended", "no_such_instance"}
_KEY_OF_REQUEST = re.compile(r"(?:instance|cannot protect) ([^\s:]+)")


@dataclass(frozen=True)
class Subject:
    policy: Policy
    keys: set[str]
    name: str
    uid: str | None

    def is_among(self, names: Iterable[str]) -> bool:
        return any(instance_key(self.policy, each) in self.keys for each in names)

    def is_named_in(self, reason: Reason) -> bool:
        if reason.code in _OF_REQUESTS:
            return self.is_among(_KEY_OF_REQUEST.findall(reason.text))
        # A name with no digit is not told from a word, unless it is known to be a VM's.
        words = re.findall(r"[\w-]+", reason.text) if self.uid and not reason.instances else []
        return self.name in words or self.is_among(named_in(reason))

    def is_target_of(self, action: Action) -> bool:
        return any(each.uid == self.uid for each in members_named(action))

    def own_words(self, reason: Reason) -> str:
        """Without the list of names that leads it."""
        return reason.text.replace(f"{show_instances(reason.instances or [self.name])}: ", "", 1)


def events_in(entries: Iterable[Entry], subject: Subject) -> Iterator[InstanceEvent]:
    """What lasts through several decisions is told once."""
    calls: set[str] = set()
    told: set[str] = set()
    for entry in entries:
        if isinstance(entry, RequestReport):
            yield from _message(entry, subject)
            continue
        # The text of a call gives only its first few names.
        calls |= {f"call to {each} " for each in entry.actions if subject.is_target_of(each)}
        events = list(_decision(entry, subject, calls))
        yield from (
            each
            for each in events
            if each.text not in told or (each.kind == "action" and entry.mode == "active")
        )
        told = {text for each in events for text in (each.text, *each.why)}


def _message(report: RequestReport, subject: Subject) -> Iterator[InstanceEvent]:
    request, event = report.request, report.event
    if report.status is Verdict.DUPLICATE:
        return
    if request and (named := getattr(request, "instance", None)) and subject.is_among([named]):
        text = f"a request to {request.action} it was {report.status}: {report.detail}"
        why = [request.reason] if request.reason not in report.detail else []
        yield InstanceEvent(at=report.at, kind="request", text=text, why=tuple(why))
    if event and subject.is_among(event.names):
        text = f"a scheduled event says that its {event.type} is {event.status}"
        text += f", not before {show_time(event.not_before)}" if event.not_before else ""
        why = [] if report.status is Verdict.ACCEPTED else [f"the message was {report.status}"]
        yield InstanceEvent(at=report.at, kind="notice", text=text, why=tuple(why))


def _decision(decision: PoolReport, subject: Subject, calls: set[str]) -> Iterator[InstanceEvent]:
    actions = list(filter(subject.is_target_of, decision.actions))
    causes = _causes(decision, subject) if actions else []
    for reason in (*decision.events, *decision.reasons):
        is_its = subject.is_named_in(reason) or any(each in f"{reason.text} " for each in calls)
        if is_its and reason.code not in _ROUTINE and reason not in causes:
            text = subject.own_words(reason)
            yield InstanceEvent(at=decision.at, kind="reason", text=text, code=reason.code)
    for action in actions:
        text = f"we asked Azure to {_step(action)}"
        if decision.mode == "observe":
            text = f"but for observe mode, we would {_step(action)}"
        why = tuple(map(subject.own_words, causes))
        yield InstanceEvent(at=decision.at, kind="action", text=text, why=why, code=action.kind)


def _causes(decision: PoolReport, subject: Subject) -> list[Reason]:
    """Before format 7, a scale-in had one reason for all that it removed."""
    causes = causes_of_actions(decision)
    own = list(filter(subject.is_named_in, causes))
    others = {vm.name for action in decision.actions for vm in members_named(action)}
    return own or [each for each in causes if not named_in(each) & others]


def _step(action: Action) -> str:
    if isinstance(action, Remove):
        count = len(action.instances)
        verb = "deallocate" if action.parks else "delete"
        return f"{verb} it" + f", as one of {count}" * (count > 1)
    return f"{action.verb if isinstance(action, Repair) else action.kind} it"

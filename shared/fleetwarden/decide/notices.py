"""Scheduled events. A notice can start a drain and a replacement, and never destroys anything."""

from dataclasses import dataclass
from datetime import datetime

from fleetwarden.decide.names import instance_key
from fleetwarden.model.event import EventStatus, VmEvent
from fleetwarden.model.instance_state import Notice
from fleetwarden.model.policy import Policy
from fleetwarden.model.request import Verdict
from fleetwarden.model.snapshot import Instance, Phase, Snapshot
from fleetwarden.model.state import PoolState
from fleetwarden.model.units import DAY, HOUR, MINUTE

OVER_WITHIN = 10 * MINUTE
"""An event is taken to be over this long after it was due, started or was acknowledged."""
IMMINENT = 15 * MINUTE
"""No termination has a longer notice than this."""
LONGEST_NOTICE = 8 * DAY
REMEMBERED_FOR = HOUR
MAX_NOTICES = 2000


@dataclass(frozen=True)
class Summons:
    """A notice in force, with the instances that it names."""

    key: str
    notice: Notice
    instances: tuple[Instance, ...]

    @property
    def due(self) -> datetime:
        return self.notice.event.not_before or self.notice.received


def admit(
    state: PoolState, event: VmEvent, sent: datetime, now: datetime
) -> tuple[PoolState, Verdict, str]:
    key, known = event.id.lower(), state.notices.get(event.id.lower())
    detail = f"{event.type} of {', '.join(event.names[:5])} is {event.status}"
    if known and event.status.rank <= known.event.status.rank:
        return state, Verdict.DUPLICATE, detail
    if not known and len(state.notices) >= MAX_NOTICES:
        return state, Verdict.REJECTED, f"the pool already has {MAX_NOTICES} notices"

    furthest = sent + (IMMINENT if event.type.is_final else LONGEST_NOTICE)
    scheduled = event.status is EventStatus.SCHEDULED
    until = min(furthest, event.not_before or sent) if scheduled else sent
    ended = event.status in (EventStatus.COMPLETED, EventStatus.CANCELED)
    until = now if ended else until + OVER_WITHIN
    if known:  # The route that brought it first keeps it.
        notice = known.but(event=known.event.but(status=event.status), until=until)
    else:
        notice = Notice(event=event, received=sent, until=until)
    state = state.but(notices=state.notices | {key: notice})
    if not ended and not notice.holds(now):
        return state, Verdict.EXPIRED, f"{detail}, but long past due"
    return state, Verdict.ACCEPTED, detail


def acknowledged(state: PoolState, key: str, now: datetime) -> PoolState:
    if notice := state.notices.get(key):
        notice = notice.but(acknowledged=True, until=min(notice.until, now + OVER_WITHIN))
        return state.but(notices=state.notices | {key: notice})
    return state


def in_force(
    policy: Policy, snapshot: Snapshot, state: PoolState, now: datetime
) -> tuple[PoolState, list[Summons]]:
    notices = {key: n for key, n in state.notices.items() if now - n.until < REMEMBERED_FOR}
    by_key = {instance_key(policy, each.id): each for each in snapshot.instances} if notices else {}
    summonses = []
    for key, notice in notices.items():
        named = (by_key.get(instance_key(policy, name)) for name in notice.event.names)
        # Ids are reused, so a late notice can name a VM that did not exist when it was raised.
        raised = min(notice.received, notice.event.not_before or notice.received)
        instances = tuple(
            each
            for each in named
            if each and each.phase is not Phase.DEALLOCATED and (each.created or raised) <= raised
        )
        if notice.holds(now) and instances:
            summonses.append(Summons(key, notice, instances))
    return state.but(notices=notices), summonses


def doomed(summonses: list[Summons]) -> set[str]:
    return {i.uid for each in summonses if each.notice.event.type.is_final for i in each.instances}


def excused(summonses: list[Summons], now: datetime) -> set[str]:
    """Instances that Azure is stopping, or soon will: their health says nothing."""
    soon = (each for each in summonses if each.notice.acknowledged or each.due - now <= IMMINENT)
    return {instance.uid for each in soon for instance in each.instances}

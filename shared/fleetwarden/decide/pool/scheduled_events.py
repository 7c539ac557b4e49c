"""Scheduled events. A notice can start a drain and a replacement, and never destroys anything."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from fleetwarden.decide.pool.instances import instance_key, unlisted_drains
from fleetwarden.decide.pool.operations import TAKEN, busy_instances, removals
from fleetwarden.model.event import EventStatus, EventType, VmEvent
from fleetwarden.model.failure import Cause, Failure
from fleetwarden.model.instance_state import DrainStage, Notice
from fleetwarden.model.policy import Policy
from fleetwarden.model.request import Verdict
from fleetwarden.model.snapshot import Instance, Phase, Snapshot
from fleetwarden.model.state import PoolState
from fleetwarden.model.units import DAY, HOUR, MINUTE, show_time

OVER_WITHIN = 10 * MINUTE
"""An event is taken to be over this long after it was due, started or was acknowledged."""
IMMINENT = 15 * MINUTE
"""No termination has a longer notice than this."""
RETRY_AFTER = 2 * MINUTE
PREEMPT_NOTICE = MINUTE
LONGEST_NOTICE = 8 * DAY
REMEMBERED_FOR = HOUR
ROOM = {True: 1_000_000, False: 250_000}
"""About how many bytes of notices are kept, by whether they are trusted."""
_ENDED = (EventStatus.COMPLETED, EventStatus.CANCELED)


@dataclass(frozen=True)
class ActiveEvent:
    """A notice in force, with the instances that it names."""

    key: str
    notice: Notice
    instances: tuple[Instance, ...]
    doubted: tuple[Instance, ...] = ()
    """The others that it names, of which it is not believed."""

    @property
    def due(self) -> datetime:
        return self.notice.event.not_before or self.notice.received

    def is_near(self, now: datetime) -> bool:
        return self.notice.acknowledged or self.due - now <= IMMINENT

    @property
    def has_begun(self) -> bool:
        return self.notice.acknowledged or self.notice.event.status is not EventStatus.SCHEDULED

    @property
    def is_whole(self) -> bool:
        """Only then may we acknowledge it, since that releases every VM that it names."""
        return len(self.instances) == len(self.notice.event.names)

    def __str__(self) -> str:
        event = self.notice.event
        return f"Azure will {event.type} {', '.join(event.names[:5])} at {show_time(self.due)}"


def admit(
    state: PoolState, event: VmEvent, sent: datetime, now: datetime
) -> tuple[PoolState, Verdict, str]:
    key, known = event.id.lower(), state.notices.get(event.id.lower())
    detail = f"{event.type} of {', '.join(event.names[:5])} is {event.status}"
    sent = min(sent, event.raised or sent)
    if known and known.event.trusted and not event.trusted:
        return state, Verdict.DUPLICATE, detail
    if known and event.trusted and not known.event.trusted:
        # Whatever a VM said under this id gives way, even if it said that the event was over.
        notice = known.but(event=event, until=_until(event, sent, now), listed=False)
        repeats = known.event.status is event.status
        verdict = Verdict.DUPLICATE if repeats else Verdict.ACCEPTED
        return state.but(notices=state.notices | {key: notice}), verdict, detail
    if known and event.from_event_grid:
        known = known.but(event=known.event.but(from_event_grid=True))
        state = state.but(notices=state.notices | {key: known})
    if known and event.status.rank <= known.event.status.rank:
        return state, Verdict.DUPLICATE, detail

    until = _until(event, sent, now)
    if known:
        notice = known.but(event=known.event.but(status=event.status), until=until)
    else:
        notice = Notice(event=event, received=sent, until=until)
    state = state.but(notices=_within_room(state.notices | {key: notice}, key, now))
    if event.status not in _ENDED and not notice.holds(now):
        return state, Verdict.EXPIRED, f"{detail}, but long past due"
    return state, Verdict.ACCEPTED, detail


def _until(event: VmEvent, sent: datetime, now: datetime) -> datetime:
    if event.status in _ENDED:
        return now
    longest = {EventType.PREEMPT: PREEMPT_NOTICE, EventType.TERMINATE: IMMINENT}
    furthest = sent + longest.get(event.type, LONGEST_NOTICE)
    scheduled = event.status is EventStatus.SCHEDULED
    return (min(furthest, event.not_before or sent) if scheduled else sent) + OVER_WITHIN


def _within_room(notices: dict[str, Notice], newest: str, now: datetime) -> dict[str, Notice]:
    """The newest always gets in. First to make way is what is over, large, or far off."""
    trusted = notices[newest].event.trusted
    sizes = {
        key: 400 + len(key) + sum(len(name) + 3 for name in each.event.names)
        for key, each in notices.items()
        if each.event.trusted == trusted
    }
    over = sum(sizes.values()) - ROOM[trusted]

    def worth(key: str) -> tuple[bool, bool, int, timedelta]:
        notice = notices[key]
        return (
            notice.holds(now),
            notice.event.type.is_final,
            -len(notice.event.names),
            now - notice.until,
        )

    for key in sorted(sizes, key=worth) if over > 0 else ():
        if over > 0 and key != newest:
            over -= sizes[key]
            del notices[key]
    return notices


def acknowledged(state: PoolState, key: str, now: datetime, failure: Failure | None) -> PoolState:
    notice = state.notices.get(key)
    if notice is None:
        return state
    if failure:
        unanswered = now if failure.cause is Cause.UNKNOWN else notice.unanswered
        notice = notice.but(retry_at=now + RETRY_AFTER, unanswered=unanswered)
    elif notice.event.type.is_final:  # It may yet wait for other deletes.
        notice = notice.but(acknowledged=True, retry_at=None)
    else:
        notice = notice.but(
            acknowledged=True, retry_at=None, until=min(notice.until, now + OVER_WITHIN)
        )
    return state.but(notices=state.notices | {key: notice})


def in_force(
    policy: Policy, snapshot: Snapshot, state: PoolState, now: datetime
) -> tuple[PoolState, list[ActiveEvent]]:
    for event in snapshot.events:
        state, _, _ = admit(state, event, now, now)
    if not state.notices:
        return state, []
    by_key = {instance_key(policy, each.id): each for each in snapshot.instances}
    notices, events = {}, []
    for key, notice in state.notices.items():
        named = {name: by_key.get(instance_key(policy, name)) for name in notice.event.names}
        whole_list = len(snapshot.instances) >= snapshot.capacity
        if whole_list and not notice.listed:
            notice = _trimmed(notice, named)
        if (whole_list and not notice.listed) or now - notice.until >= REMEMBERED_FOR:
            continue
        notices[key] = notice
        if (
            notice.unanswered
            and now - notice.unanswered < OVER_WITHIN
            and not notice.event.type.is_final
        ):
            notice = notice.but(acknowledged=True)  # Its instances may be going down.
        # Ids are reused, so a late notice can name a VM that did not exist when it was raised.
        raised = min(notice.received, notice.event.not_before or notice.received)
        instances = {
            each.uid: each
            for each in named.values()
            if each and each.phase is not Phase.DEALLOCATED and (each.created or raised) <= raised
        }
        if instances:
            events.append(ActiveEvent(key, notice, tuple(instances.values())))
    return state.but(notices=notices), events


def _trimmed(notice: Notice, named: Mapping[str, Instance | None]) -> Notice:
    """One unlisted name stays, to show that an acknowledgement would release other VMs."""
    listed = {each.uid: name for name, each in named.items() if each}
    others = [name for name, each in named.items() if not each]
    event = notice.event.but(names=(*listed.values(), *others[:1]))
    return notice.but(event=event, listed=bool(listed))


def believed(
    policy: Policy, snapshot: Snapshot, state: PoolState, events: list[ActiveEvent], now: datetime
) -> list[ActiveEvent]:
    """Notices that may be forged are believed, all together, for one budget's worth."""
    if not events:
        return []
    ours = busy_instances(state, now)
    serving = sum(each.phase is Phase.SERVING for each in snapshot.instances)
    # The replacements that a notice buys must not widen the budget for the next.
    budget = max(1, policy.budget(min(serving, state.restore_size or serving)))
    # A drain counts until it is confirmed as called off, even if its notice has lapsed.
    going = ours - {uid for uid, stage in removals(state).items() if stage not in TAKEN}
    draining = state.drains.keys() - going
    drained = {
        instance.uid
        for each in events
        for instance in each.instances
        if _may_be_forged(each.notice.event) and instance.uid in draining
    }
    credited = {uid for uid in drained if state.drains[uid].stage is not DrainStage.CANCELLING}
    drained |= unlisted_drains(snapshot, state) - going

    def believes(active: ActiveEvent, instance: Instance) -> bool:
        event = active.notice.event
        if instance.phase is Phase.DELETING or instance.uid in ours:
            return True
        if (
            event.type.is_final
            and snapshot.can.drain
            and not (snapshot.evictable and event.type is EventType.PREEMPT)
        ):
            return False  # It gives no notice of a termination, and its drain evicts work.
        if not (_may_be_forged(event) and (event.type.is_final or active.is_near(now))):
            return True
        if len(credited | drained | {instance.uid}) <= budget:
            credited.add(instance.uid)
        return instance.uid in credited

    def urgency(active: ActiveEvent) -> tuple[bool, int]:
        return not active.notice.event.type.is_final, len(active.instances)

    judged = {}
    for place, active in sorted(enumerate(events), key=lambda each: urgency(each[1])):
        if active.notice.holds(now):
            instances = tuple(each for each in active.instances if believes(active, each))
            doubted = tuple(each for each in active.instances if each not in instances)
            judged[place] = replace(active, instances=instances, doubted=doubted)
    return [judged[place] for place in sorted(judged)]


def _may_be_forged(event: VmEvent) -> bool:
    """A true Freeze is treated alike: it lasts seconds, and must not excuse a whole pool."""
    return not event.trusted or event.type is EventType.FREEZE


def to_be_removed(events: list[ActiveEvent]) -> set[str]:
    return {i.uid for each in events if each.notice.event.type.is_final for i in each.instances}


def stopping(events: list[ActiveEvent], now: datetime, *, doubted: bool = False) -> set[str]:
    """With `doubted`, also those for which the notice is not believed."""
    return {
        instance.uid
        for each in events
        if (each.has_begun or each.due <= now) and each.notice.event.type != EventType.FREEZE
        for instance in each.instances + (each.doubted if doubted else ())
    }


def excused(events: list[ActiveEvent], now: datetime) -> set[str]:
    """Instances that Azure is stopping, or soon will: their health says nothing."""
    return {instance.uid for each in events if each.is_near(now) for instance in each.instances}

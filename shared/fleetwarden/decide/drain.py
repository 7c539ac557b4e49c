"""Draining what the guard admitted, through the pool's drain hook or by its driver.

Instances are chosen afresh on every pass. One that is chosen is asked to drain until it is done;
one that was asked, and is no longer chosen, is told to cancel.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from fleetwarden.decide.pool.grouping import about
from fleetwarden.decide.pool.instances import InstanceStatus, unlisted_drains
from fleetwarden.decide.pool.status import PoolStatus
from fleetwarden.decide.proposals import Disruption
from fleetwarden.model.action import DrainAnswer, HookCall, Member
from fleetwarden.model.instance_state import Drain, DrainStage
from fleetwarden.model.reason import Reason
from fleetwarden.model.repair_policy import DrainPolicy
from fleetwarden.model.snapshot import Instance, Phase
from fleetwarden.model.state import PoolState
from fleetwarden.model.units import MINUTE, SECOND, show_time

ASK_EVERY = 15 * SECOND
SPARED_FOR = 10 * MINUTE
UNLISTED_FOR = 30 * MINUTE
"""Past its deadline, a drain is kept this long for an instance that may yet be listed again."""
_DONE, _BUSY = (200, 204), 409


@dataclass
class Draining:
    ready: list[Disruption] = field(default_factory=list)
    """Those that need no more draining."""
    drains: dict[str, Drain] = field(default_factory=dict)
    calls: list[HookCall] = field(default_factory=list)
    reasons: list[Reason] = field(default_factory=list)
    events: list[Reason] = field(default_factory=list)

    def say(self, instance: InstanceStatus, code: str, text: str, *, alert: bool = False) -> None:
        self.reasons.append(about(instance, code, text, alert=alert))


def drain(pool: PoolStatus, admitted: Mapping[str, Disruption]) -> Draining:
    hook, drains, now = pool.policy.drain, pool.state.drains, pool.now
    if hook is None or pool.policy.mode == "observe":
        result = Draining(list(admitted.values()), dict(drains) if hook else {})
        text = "observe mode cannot call off its drain; a pool that is paused in active mode does"
        for each in (each for each in pool.instances if each.uid in result.drains):
            result.say(each, "drain_left", text, alert=True)
        return result
    result = Draining()
    for each in pool.instances:
        disruption, record = admitted.get(each.uid), drains.get(each.uid)
        if disruption:
            record = _advance(hook, result, disruption, record, now)
        elif record and (each.busy or each.phase is Phase.DEALLOCATED):
            result.drains[each.uid] = record
            continue
        elif record or (each.instance.cordoned and not each.busy):
            record = _call_off(result, each, record or Drain.cancelling(each.name, now), now)
        if record:
            result.drains[each.uid] = record
            acted_on = disruption and disruption.step and disruption in result.ready
            if record.stage is not DrainStage.DONE and not acted_on:
                result.calls += _call(each.instance, record, now, first=each.uid not in drains)
    result.drains = _may_be_unlisted(pool) | result.drains
    return result


def _may_be_unlisted(pool: PoolStatus) -> dict[str, Drain]:
    """One that a list skips is still drained."""
    drains, ledger = pool.state.drains, pool.ledger
    if ledger.unexplained or ledger.pending:
        return drains
    # A gap that a delete or a failed scale-out explains can hide one too, but it may never close.
    unlisted = unlisted_drains(pool.snapshot, pool.state)
    return {
        uid: each
        for uid, each in drains.items()
        if uid in unlisted
        if pool.now < each.deadline + UNLISTED_FOR * (each.stage is not DrainStage.CANCELLING)
    }


def _advance(
    hook: DrainPolicy, result: Draining, disruption: Disruption, record: Drain | None, now: datetime
) -> Drain | None:
    target, sick, direct = disruption.target, disruption.out_of_order, "{ip}" in hook.url
    instance = target.instance
    if record is None or record.stage is DrainStage.CANCELLING:
        unreachable = direct and (instance.is_off or (sick and not instance.address))
        # A late read can show one as being created that is at work by now.
        may_have_started = hook.url and disruption.step and not target.record.symptom
        if unreachable or (instance.never_started and not may_have_started):
            result.ready.append(disruption)  # There is no one to ask.
            return None
        if direct and not instance.address:
            result.say(target, "drain_stuck", "it has no known address to drain it at", alert=True)
            return None
        deadline = min(now + hook.timeout, disruption.deadline or now + hook.timeout)
        record = Drain(reason=disruption.why, deadline=max(now, deadline), name=instance.name)
    record = record.but(may_refuse=disruption.may_refuse, sick=sick and direct)

    # Time in which we were not asking is not the instance's delay.
    overdue = (
        now >= record.deadline and record.asked and record.asked >= record.deadline - 2 * MINUTE
    )
    obstacle = f" ({record.obstacle})" if record.obstacle else ""
    late = "it has not drained in time"
    if record.stage is DrainStage.DONE:
        result.ready.append(disruption)
    elif not overdue:
        text = f"draining until {show_time(record.deadline)}: {disruption.why}"
        result.say(target, "draining", text + obstacle)
    elif hook.on_timeout == "hold" and (instance.working or not sick):
        result.say(target, "drain_stuck", f"{late}, and is held{obstacle}", alert=True)
    else:
        result.say(target, "drain_timed_out", f"{late}; going on", alert=True)
        result.ready.append(disruption)
    return record


def _call_off(result: Draining, each: InstanceStatus, record: Drain, now: datetime) -> Drain | None:
    if each.phase is Phase.DELETING:
        return None
    if record.stage is not DrainStage.CANCELLING:
        record = Drain.cancelling(each.name, now)
    elif now >= record.deadline and record.asked:
        text = f"{each.name} never confirmed that its drain was cancelled"
        result.events.append(about(each, "cancel_unanswered", text, alert=True))
        return None
    result.say(each, "cancelling", "cancelling its drain", alert=bool(record.asked))
    return record


def _call(instance: Instance, record: Drain, now: datetime, *, first: bool) -> list[HookCall]:
    if record.asked and now - record.asked < ASK_EVERY:
        return []
    call = HookCall(
        instance=Member.of(instance),
        address=instance.address,
        action="cancel" if record.stage is DrainStage.CANCELLING else "drain",
        reason=record.reason,
        deadline=record.deadline,
        may_refuse=record.may_refuse,
        first=first,
    )
    return [call]


def answered(state: PoolState, call: HookCall, answer: DrainAnswer, now: datetime) -> PoolState:
    status = answer.status
    uid, drains, records = call.instance.uid, dict(state.drains), state.records
    record = drains.get(uid)
    if record is None and call.action == "drain" and status != _BUSY:
        # Another worker has ended the drain meanwhile, and this call may have arrived after that.
        return state.but(drains=drains | {uid: Drain.cancelling(call.instance.name, now)})
    if record and call.action == "cancel" and record.stage is not DrainStage.CANCELLING:
        # Another worker has drained it anew, and this call may have arrived after that.
        return state.but(drains=drains | {uid: record.but(stage=DrainStage.ASKING, asked=None)})
    if record is None or record.deadline != call.deadline:
        return state  # The answer is to an earlier drain or cancel.
    drains[uid] = record.but(asked=now, obstacle=answer.obstacle)
    if call.action == "cancel":
        if status in _DONE:
            del drains[uid]
    elif status in _DONE or (status is None and record.sick):
        drains[uid] = record.but(asked=now, stage=DrainStage.DONE)
    elif status == _BUSY and record.may_refuse:
        del drains[uid]
        if record.asked or not call.first:  # It may have begun to drain before it refused.
            drains[uid] = Drain.cancelling(call.instance.name, now)
        records = records | {uid: state.record(uid).but(spared_until=now + SPARED_FOR)}
    return state.but(drains=drains, records=records)

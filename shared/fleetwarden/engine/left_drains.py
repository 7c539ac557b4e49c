"""Calls off the drains that an edit of fleet.yaml has left behind, and changes nothing else.

Each drain is noted, with how to cancel it, before it is asked for. Only pools that are draining
have such a note, so one listing finds them all. This runs before the pools' own decisions, so that
a cancel at an old hook comes before a drain at the new one.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from fleetwarden.cloud.errors import or_failure
from fleetwarden.cloud.pools import driver_for
from fleetwarden.cloud.shared_reads import SharedReads
from fleetwarden.config.error_text import first_few
from fleetwarden.decide.pool.operations import READ_LAG
from fleetwarden.engine.context import Context
from fleetwarden.engine.execute import Executor
from fleetwarden.engine.report import Notes
from fleetwarden.model.action import HookCall, Remove
from fleetwarden.model.base import FleetwardenError
from fleetwarden.model.failure import Cause, Failure
from fleetwarden.model.instance_state import CANCEL_FOR, Drain, DrainStage
from fleetwarden.model.kinds import kind_of
from fleetwarden.model.open_drains import OpenDrain
from fleetwarden.model.policy import Fleet, Policy, members_of
from fleetwarden.model.pool_resource import listed_resources
from fleetwarden.model.reason import Reason
from fleetwarden.model.report import PoolReport
from fleetwarden.model.snapshot import Phase, Snapshot
from fleetwarden.model.state import PoolState
from fleetwarden.model.units import HOUR
from fleetwarden.store.backend import StoreError
from fleetwarden.store.format import pool_key

NAMES_SHOWN = 20
_WHY = "it is to serve again"
_OBSERVING = "observe mode calls no hook"

log = logging.getLogger(__name__)


@dataclass
class LeftDrains:
    notes: dict[str, Notes] = field(default_factory=dict)
    """For pools that are still listed, by name."""
    reports: dict[str, PoolReport] = field(default_factory=dict)
    policies: dict[str, Policy] = field(default_factory=dict)
    """Both for the former pools."""

    def added_to(self, fleet: Fleet) -> Fleet:
        return fleet.but(pools=fleet.pools | self.policies)


async def call_off_left_drains(
    context: Context, fleet: Fleet, pools: Collection[str], *, former: bool
) -> LeftDrains:
    """In these pools and, with `former`, in those that the fleet no longer has."""
    left = LeftDrains()
    try:
        keys = await context.store.draining_pools() if context.acts else []
    except StoreError as error:
        log.error("drains that fleet.yaml left behind wait for a later pass: %s", error)
        return left
    listed = {
        pool_key(member.resource): (name, member)
        for name, each in (fleet.pools.items() if keys else ())
        for member in members_of(each).values()
    }

    async def visit(key: str) -> None:
        name, policy = listed.get(key, (None, None))
        canceller = _Canceller(context, key, policy)
        try:
            await canceller.run()
            if name:
                notes = left.notes.setdefault(name, Notes())
                notes.reasons += canceller.notes.reasons
                notes.events += canceller.notes.events
            elif drain := canceller.example:
                taken = drain.pool in fleet.pools or drain.pool in left.reports
                name = f"{drain.pool} ({key})" if taken else drain.pool
                left.policies[name] = drain.former_policy
                report = left.reports[name] = canceller.report(name)
                if canceller.has_news:
                    await _record(context, report)
        except Exception as error:  # One pool's trouble stays its own.
            unexpected = not isinstance(error, FleetwardenError)
            log.error("the drains of %s were not checked: %s", key, error, exc_info=unexpected)

    ours = (key for key in keys if (listed[key][0] in pools if key in listed else former))
    await asyncio.gather(*map(visit, ours))
    return left


async def _record(context: Context, report: PoolReport) -> None:
    for each in (*report.events, *report.reasons):
        level, fields = logging.WARNING if each.alert else logging.INFO, {"code": each.code}
        log.log(level, "%s: %s", report.pool, each.text, extra=fields | {"pool": report.pool})
    await context.store.journal.add(None, report)


class _Canceller:
    """For one pool and pass. `policy` is None if fleet.yaml no longer has the pool."""

    def __init__(self, context: Context, key: str, policy: Policy | None) -> None:
        self._context, self._policy, self._now = context, policy, context.clock()
        self._document, self._shared = context.store.open_drains(key), SharedReads()
        self._cancelled: list[OpenDrain] = []
        self._problems: dict[str, list[OpenDrain]] = defaultdict(list)
        self.notes, self.has_news = Notes(), False
        self.example: OpenDrain | None = None
        """One that was left behind."""

    def report(self, name: str) -> PoolReport:
        reasons, events = tuple(self.notes.reasons), tuple(self.notes.events)
        return PoolReport(at=self._now, pool=name, mode="active", reasons=reasons, events=events)

    async def run(self) -> None:
        before = (await self._document.load())[0].drains
        after = await self._advance(before) if before else {}
        self.has_news = after != before

        def merged(stored: Mapping[str, OpenDrain]) -> dict[str, OpenDrain]:
            """Another worker may have noted a drain meanwhile."""
            return after | {key: each for key, each in stored.items() if each != before.get(key)}

        if self.has_news:
            kept = await self._document.update(lambda it: it.but(drains=merged(it.drains)))
            after = kept.drains
        if not after:
            await self._document.delete()

    async def _advance(self, drains: Mapping[str, OpenDrain]) -> dict[str, OpenDrain]:
        """Returns those that are still open."""
        left = [each for each in drains.values() if each.why_left(self._policy)]
        policy = self._policy or left[0].former_policy
        pool = self._context.store.part(policy.resource)
        # Or the pool might remove, as drained, an instance that has been told to serve again.
        fresh = [each for each in left if not each.cancel_until and policy.mode == "active"]
        state = await pool.update(lambda state: _cancelling(state, fresh, self._now))
        still = [
            each
            for each in drains.values()
            if not each.why_left(self._policy) and _is_open(each, state, self._now)
        ]
        still += filter(None, await asyncio.gather(*(self._cancel(each, state) for each in left)))
        if self._cancelled and not self._policy:
            await pool.update(lambda state: _without(state, self._cancelled))
        self.example = next(iter(left), None)
        self._describe()
        return {each.key: each for each in still}

    async def _cancel(self, drain: OpenDrain, state: PoolState) -> OpenDrain | None:
        """Returns it if a cancel is still owed."""
        until = drain.cancel_until or self._now + CANCEL_FOR
        policy, uid = drain.former_policy, drain.instance.uid
        executor, snapshot = await self._shared.once(
            f"former/{listed_resources(drain.resource)} {drain.hook_digest}",
            lambda: self._read(drain.pool, policy),
        )
        if _is_gone(uid, snapshot):
            return None
        observing = self._policy and self._policy.mode == "observe"
        if not observing and _is_leaving(uid, state, self._now):
            return drain.but(cancel_until=until, problem=None)
        problem = _OBSERVING if observing else await _call(executor, drain, snapshot, until)
        if problem is None:
            self._cancelled.append(drain)
            return None
        drain = drain.but(cancel_until=until)
        self._problems[problem].append(drain)
        return drain.but(problem=self._alert(problem, [drain])) if self._now < until else None

    async def _read(self, name: str, policy: Policy) -> tuple[Executor, Snapshot | Failure]:
        driver = driver_for(policy, self._context.azure, self._shared, {})
        return Executor(self._context, name, policy, driver), await or_failure(driver.observe())

    def _describe(self) -> None:
        if done := self._cancelled:
            text = f"called off the drain of {_names(done)}, as {done[0].why_left(self._policy)}"
            self.notes.events.append(Reason(code="drain_called_off", text=text))
        for problem, drains in self._problems.items():
            text = self._alert(problem, drains)
            self.notes.reasons.append(Reason(code="drain_left", text=text, alert=True))
            if over := [each for each in drains if self._now >= (each.cancel_until or self._now)]:
                text = f"gave up calling off the drain of {_names(over)}"
                self.notes.events.append(Reason(code="cancel_unanswered", text=text, alert=True))

    def _alert(self, problem: str, drains: list[OpenDrain]) -> str:
        return (
            f"{_names(drains)} may still be drained: {drains[0].why_left(self._policy)}, and "
            f"{problem}; put each back in service by hand: {kind_of(drains[0].resource).undrain}"
        )


async def _call(
    executor: Executor, drain: OpenDrain, snapshot: Snapshot | Failure, until: datetime
) -> str | None:
    """Why the cancel was not confirmed, if it was not."""
    if drain.hook_digest and not drain.hook:
        return "the old hook's URL was not stored, as it could hold a key"
    if not drain.hook and isinstance(snapshot, Failure):  # A hook needs nothing of Azure.
        return f"the pool cannot be read ({snapshot})"
    call = HookCall(
        instance=drain.instance, address=drain.address, action="cancel", reason=_WHY, deadline=until
    )
    _, answer = await executor.call(call)
    if answer.status in (200, 204):
        return None
    got = f"the status {answer.status}" if answer.status else "no answer"
    return f"the cancel failed ({answer.obstacle})" if answer.obstacle else f"the cancel got {got}"


def _names(drains: list[OpenDrain]) -> str:
    return first_few(sorted({each.instance.name for each in drains}), NAMES_SHOWN)


def _cancelling(state: PoolState, drains: list[OpenDrain], now: datetime) -> PoolState:
    record = Drain(stage=DrainStage.CANCELLING, reason=_WHY, deadline=now + CANCEL_FOR)
    uids = {each.instance.uid for each in drains} & state.drains.keys()
    return state.but(drains=state.drains | dict.fromkeys(uids, record))


def _without(state: PoolState, drains: list[OpenDrain]) -> PoolState:
    uids = {each.instance.uid for each in drains}
    return state.but(drains={uid: each for uid, each in state.drains.items() if uid not in uids})


def _is_open(drain: OpenDrain, state: PoolState, now: datetime) -> bool:
    """A deallocated instance keeps its drain for good, which must not cost reads for good."""
    record = state.drains.get(drain.instance.uid)
    return record is not None and not (state.deallocated and now - (record.asked or now) > HOUR)


def _is_gone(uid: str, snapshot: Snapshot | Failure) -> bool:
    if isinstance(snapshot, Failure):
        return snapshot.cause is Cause.NOT_FOUND
    phase = next((each.phase for each in snapshot.instances if each.uid == uid), None)
    if phase is None:
        return len(snapshot.instances) >= snapshot.capacity  # A list can skip one.
    return phase in (Phase.DELETING, Phase.DEALLOCATED)


def _is_leaving(uid: str, state: PoolState, now: datetime) -> bool:
    """Whether it is drained anew, or our removal of it may yet show. A cancel then waits."""
    record = state.drains.get(uid)
    return (record is not None and record.stage is not DrainStage.CANCELLING) or any(
        isinstance(each.action, Remove)
        and now - each.started < READ_LAG
        and uid in (member.uid for member in each.action.instances)
        for each in state.operations
    )

"""Sends a decision's recorded operations and drain calls, and stores their results."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from http import HTTPStatus
from typing import Self

from fleetwarden.cloud.errors import CloudError, or_failure
from fleetwarden.cloud.network import NotAsked
from fleetwarden.cloud.pools import Driver
from fleetwarden.cloud.throttling.priority import Priority, priority
from fleetwarden.decide import drain
from fleetwarden.decide.pool import operations, scheduled_events
from fleetwarden.engine.context import Context
from fleetwarden.model.action import (
    Acknowledge,
    Action,
    DrainAnswer,
    Grow,
    HookCall,
    Lower,
    Remove,
    Start,
)
from fleetwarden.model.failure import Cause, Failure
from fleetwarden.model.instance_state import DrainStage
from fleetwarden.model.kinds import kind_of
from fleetwarden.model.open_drains import OpenDrain, OpenDrains
from fleetwarden.model.policy import Policy
from fleetwarden.model.reason import Reason
from fleetwarden.model.repair_policy import fill_url
from fleetwarden.model.state import Operation, PoolState
from fleetwarden.store.backend import StoreError
from fleetwarden.store.format import pool_key

STALLED = "this worker stalled after deciding, and the decision may no longer hold"

log = logging.getLogger(__name__)


@dataclass
class Outcome:
    events: list[Reason] = field(default_factory=list)
    refused: list[Action] = field(default_factory=list)
    outdated: bool = False
    """Azure said that our read was out of date."""
    again: bool = False
    """A fresh decision could do more at once."""

    @classmethod
    async def of_all(cls, work: Sequence[Awaitable[Self]]) -> Self:
        """Each is seen to its end, even if another fails."""
        whole = cls()
        for each in await asyncio.gather(*work, return_exceptions=True):
            if isinstance(each, BaseException):
                raise each
            whole.events += each.events
            whole.refused += each.refused
            whole.outdated |= each.outdated
            whole.again |= each.again
        return whole


class Executor:
    def __init__(self, context: Context, name: str, policy: Policy, driver: Driver) -> None:
        self._context, self._name, self._policy, self._driver = context, name, policy, driver
        self._document = context.store.part(policy.resource)

    async def execute(
        self,
        recorded: Sequence[Operation],
        calls: Sequence[HookCall | Acknowledge],
        decided: datetime,
    ) -> Outcome:
        outcome = Outcome()
        await self._note_drains([each for each in calls if isinstance(each, HookCall)], ended=False)
        if calls and self._is_late(decided):
            # Another worker may have cancelled a drain since, and would not know of this call.
            outcome.events.append(Reason(code="refused", text=f"no call was made: {STALLED}"))
            outcome.again, calls = True, ()
        # A drain under a Spot notice has seconds, so it does not wait for Azure's answers.
        hooks = asyncio.gather(*(self.call(each) for each in calls if isinstance(each, HookCall)))
        try:
            for operation in recorded:
                await self._operate(operation, outcome)
            for call in calls:
                if isinstance(call, Acknowledge) and not self._is_late(decided):
                    await self._acknowledge(call, outcome)
        finally:
            answers = await hooks
        outcome.events += [
            Reason(code="drain_refused", text=f"{call.instance.name} stays: {answer.obstacle}")
            for call, answer in answers
            if answer.status == HTTPStatus.CONFLICT and answer.obstacle
        ]
        if answers:
            drains = (await self._document.update(partial(_with_answers, answers, decided))).drains
            over = [call for call, _ in answers if call.instance.uid not in drains]
            await self._note_drains(over, ended=True)
            asked = (drains.get(call.instance.uid) for call, _ in answers if call.action == "drain")
            outcome.again |= any(
                each is None or each.stage is not DrainStage.ASKING for each in asked
            )
        return outcome

    async def _note_drains(self, calls: Sequence[HookCall], *, ended: bool) -> None:
        """So that each can be called off even if fleet.yaml changes: see left_drains.py."""
        if not calls:
            return
        keeps_keys = self._context.keeps_keys
        drains = (OpenDrain.of(self._name, self._policy, c, keeps_keys=keeps_keys) for c in calls)
        these = {each.key: each for each in drains}

        def change(stored: OpenDrains) -> OpenDrains:
            others = {key: each for key, each in stored.drains.items() if key not in these}
            return stored.but(drains=others if ended else others | these)

        try:
            await self._context.store.open_drains(pool_key(self._policy.resource)).update(change)
        except StoreError as error:  # The drain may have only seconds. Its next call notes it.
            log.warning("%s: how to call off its drains was not stored: %s", self._name, error)

    async def _operate(self, operation: Operation, outcome: Outcome) -> None:
        action, clock = operation.action, self._context.clock
        try:
            if self._is_late(operation.started):
                raise CloudError(Failure(cause=Cause.CHANGED, code="NotSent", message=STALLED))
            poll_url = await self._start(action)
        except CloudError as error:
            failure = error.failure
        else:
            await self._document.update(
                lambda state: operations.accepted(state, operation, poll_url)
            )
            return
        state = await self._document.update(
            lambda state: operations.refused(state, operation, failure, clock())
        )
        unknown = failure.cause is Cause.UNKNOWN
        result = "may or may not have taken effect" if unknown else "was refused"
        text = f"the call to {action} {result}: {failure}"
        outcome.events.append(Reason(code="no_reply" if unknown else "refused", text=text))
        outcome.refused.append(action)
        backoff = state.backoffs.get(action.kind)
        outcome.outdated |= failure.cause is Cause.CHANGED
        outcome.again |= outcome.outdated or bool(backoff and backoff.allowance)
        outcome.again |= not unknown and self._has_another_way(action)

    def _has_another_way(self, refused: Action) -> bool:
        """Another member may grow, and a new VM can stand in for a warm one."""
        if isinstance(refused, Start):
            return kind_of(self._policy.resource).keeps_warm
        return isinstance(refused, Grow) and self._policy.resource.service is not None

    def _is_late(self, decided: datetime) -> bool:
        return abs(self._context.clock() - decided) > operations.SEND_WITHIN

    async def _start(self, action: Action) -> str | None:
        write: Callable[[Action], Awaitable[str | None]] = getattr(self._driver, action.kind)
        if isinstance(action, Remove | Lower):
            return await write(action)
        with priority(Priority.HIGH):  # Even if the pool was read at low priority.
            return await write(action)

    async def _acknowledge(self, call: Acknowledge, outcome: Outcome) -> None:
        if failure := await or_failure(self._driver.acknowledge(call)):
            event = Reason(code="refused", text=f"{call.event_id} was not acknowledged: {failure}")
        else:
            event = Reason(code="acknowledged", text=f"told Azure to go ahead with {call.event_id}")
        outcome.events.append(event)
        now = self._context.clock()
        await self._document.update(
            lambda state: scheduled_events.acknowledged(state, call.key, now, failure)
        )

    async def call(self, call: HookCall) -> tuple[HookCall, DrainAnswer]:
        if not kind_of(self._policy.resource).drains_itself:
            return call, DrainAnswer(status=await self._post(call))
        try:
            return call, await self._driver.drain(call)
        except CloudError as error:
            return call, DrainAnswer(status=None, obstacle=str(error))

    async def _post(self, call: HookCall) -> int | None:
        hook, instance = self._policy.drain, call.instance
        if hook is None or ("{ip}" in hook.url and not call.address):
            return None
        url = fill_url(hook.url, ip=call.address or "", name=instance.name, instance=instance.id)
        body = {
            "pool": self._name,
            "instance": instance.id,
            "name": instance.name,
            "action": call.action,
            "reason": call.reason,
            "deadline": f"{call.deadline:%Y-%m-%dT%H:%M:%SZ}",
        }
        try:
            return await self._context.network.post(url, body, verify_tls=hook.verify_tls) or None
        except NotAsked:
            return None


def _with_answers(
    answers: list[tuple[HookCall, DrainAnswer]], asked: datetime, state: PoolState
) -> PoolState:
    """Dated from the asking: a worker may have stalled since, while the hook heard nothing."""
    for call, answer in answers:
        state = drain.answered(state, call, answer, asked)
    return state

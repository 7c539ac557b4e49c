"""One pool: observe, decide, record, act.

State is read before Azure and written back conditionally, so a decision takes effect only if no
other worker has touched the pool since the reads that it rests on.
"""

import uuid
from dataclasses import dataclass, replace
from datetime import datetime

from fleetwarden.cloud.errors import CloudError
from fleetwarden.cloud.pools import Driver
from fleetwarden.cloud.signals import SignalReader
from fleetwarden.decide import Decision, decide, operations
from fleetwarden.engine.context import Context
from fleetwarden.engine.record import Recorder, describe
from fleetwarden.model.action import Grow, Reason
from fleetwarden.model.failure import Cause, Failure
from fleetwarden.model.policy import Policy
from fleetwarden.model.report import PoolReport
from fleetwarden.model.snapshot import Progress, Snapshot
from fleetwarden.model.state import Operation, Order, PoolState, Stage
from fleetwarden.model.units import SECOND
from fleetwarden.store.backend import Conflict

ATTEMPTS = 5
FRESH_FOR = 20 * SECOND


@dataclass(frozen=True)
class Look:
    state: PoolState
    version: str | None
    snapshot: Snapshot | Failure
    at: datetime


class Reconciler:
    def __init__(self, context: Context, name: str, policy: Policy, driver: Driver) -> None:
        self.name, self.policy = name, policy
        self._context, self._driver = context, driver
        self._document = context.store.pool(policy.resource)
        self._recorder = Recorder(context.store.journal, policy.resource)

    async def look(self) -> Look:
        state, version = await self._document.load()
        # Operations first: the pool read after them shows at least what they say is done.
        progress = {
            operation.id: await self._poll(operation.poll_url)
            for operation in state.operations
            if operation.poll_url and operation.stage is Stage.ACCEPTED
        }
        snapshot: Snapshot | Failure
        try:
            snapshot = replace(await self._driver.observe(), progress=progress)
        except CloudError as error:
            snapshot = error.failure
        return Look(state, version, snapshot, self._context.clock())

    async def reconcile(self, look: Look, signals: SignalReader, pause: Order | None) -> PoolReport:
        readable = isinstance(look.snapshot, Snapshot)
        readings = await signals.read(self.policy) if readable else ()
        reports: list[PoolReport] = []
        for attempt in range(ATTEMPTS):
            if attempt or self._context.clock() - look.at > FRESH_FOR:
                before, look = look, await self.look()
                if reports and _reads_lag(reports[-1], before, look):
                    break
            if isinstance(look.snapshot, Snapshot):
                readings = readings or await signals.read(self.policy)
                look = replace(look, snapshot=replace(look.snapshot, readings=readings))
            try:
                report, again = await self._attempt(look, pause)
            except Conflict:
                continue
            reports.append(report)
            if not again:
                break
        if not reports:
            raise Conflict(
                "other workers kept changing this pool's state; the next pass tries again"
            )
        return reports[-1].but(events=tuple(event for each in reports for event in each.events))

    async def _attempt(self, look: Look, pause: Order | None) -> tuple[PoolReport, bool]:
        """Returns what was done, and whether a fresh read could do better at once."""
        acts = self._context.acts and self.policy.mode == "active"
        decision, now = await self._decide(look, pause)
        if acts and decision.actions and (latest := await self._context.catch_up()) != pause:
            decision, now = await self._decide(look, latest)
        report = describe(self.name, self.policy, decision, now)
        state = decision.state.but(last=report)
        to_take = decision.actions if acts else ()
        for action in to_take:
            state = operations.record(state, action, uuid.uuid4().hex, now)
        await self._document.save(state, look.version)
        await self._recorder.record(report, look.state.last, acting=bool(to_take))

        for operation in state.operations[len(decision.state.operations) :]:
            if failure := await self._act(operation):
                return await self._refused(report, operation, failure)
        return report, False

    async def _decide(self, look: Look, pause: Order | None) -> tuple[Decision, datetime]:
        snapshot = look.snapshot
        while True:
            now = self._context.clock()
            decision = decide(self.policy, snapshot, look.state, now, pause)
            if not decision.inspect or isinstance(snapshot, Failure):
                return decision, now
            try:
                snapshot = await self._driver.inspect(snapshot, decision.inspect)
            except CloudError as error:
                snapshot = replace(snapshot, inspection_failure=error.failure)

    async def _act(self, operation: Operation) -> Failure | None:
        if self._context.clock() - operation.started > operations.SEND_WITHIN:
            message = "this worker stalled after deciding, and the decision may no longer hold"
            return Failure(cause=Cause.CHANGED, code="NotSent", message=message)
        action = operation.action
        try:
            start = (
                self._driver.grow(action)
                if isinstance(action, Grow)
                else self._driver.remove(action)
            )
            poll_url = await start
        except CloudError as error:
            return error.failure
        await self._document.update(lambda state: operations.accepted(state, operation, poll_url))
        return None

    async def _refused(
        self, attempted: PoolReport, operation: Operation, failure: Failure
    ) -> tuple[PoolReport, bool]:
        now, unknown = self._context.clock(), failure.cause is Cause.UNKNOWN
        outcome = "may or may not have taken effect" if unknown else "was refused"
        text = f"the call to {operation.action} {outcome}: {failure}"
        code = {Cause.UNKNOWN: "no_reply", Cause.CHANGED: "outdated"}.get(failure.cause, "refused")
        event = Reason(code=code, text=text)
        report = attempted.but(at=now, failed=True, actions=(), events=(event,))
        state = await self._document.update(
            lambda state: operations.refused(state, operation, failure, now).but(last=report)
        )
        await self._recorder.record(report, attempted, acting=False)
        backoff = state.backoffs.get(operation.action.kind)
        again = failure.cause is Cause.CHANGED or bool(backoff and backoff.allowance)
        return report.but(events=(*attempted.events, event)), again

    async def _poll(self, url: str) -> Progress | Failure:
        try:
            return await self._driver.poll(url)
        except CloudError as error:
            return error.failure


def _reads_lag(refused: PoolReport, before: Look, after: Look) -> bool:
    """Azure said that the pool had changed, yet shows it the same: a retry would fail again."""
    etags = {look.snapshot.etag for look in (before, after) if isinstance(look.snapshot, Snapshot)}
    return refused.events[-1].code == "outdated" and len(etags) == 1

"""One pool or service: observe, decide, record, act.

State is read before Azure and written back conditionally, so a decision takes effect only if no
other worker has touched the pool since the reads that it rests on.
"""

import uuid
from datetime import datetime

from fleetwarden.cloud.signals import SignalReader
from fleetwarden.cloud.throttling.pacer import Paced
from fleetwarden.decide import Decision
from fleetwarden.decide.pool import operations
from fleetwarden.engine.context import Context
from fleetwarden.engine.cost import account
from fleetwarden.engine.execute import Executor, Outcome
from fleetwarden.engine.former_pools import with_former_holds
from fleetwarden.engine.journal import JournalWriter
from fleetwarden.engine.observe import FRESH_FOR, Observation, Observer
from fleetwarden.engine.report import Notes, describe, summarise
from fleetwarden.model.decision_input import DecisionInput
from fleetwarden.model.policy import Policy
from fleetwarden.model.reason import Reason
from fleetwarden.model.report import PoolReport
from fleetwarden.model.series import Moment, minute_of
from fleetwarden.model.state import FORMAT, Operation, Overrides, PoolState
from fleetwarden.store.backend import Conflict
from fleetwarden.store.documents import describe_rewind
from fleetwarden.store.series import with_moment

ATTEMPTS = 5
"""And one more for each further member of a service, which may refuse in its turn."""


class Reconciler:
    def __init__(
        self,
        context: Context,
        name: str,
        policy: Policy,
        observer: Observer,
        notes: Notes | None = None,
    ) -> None:
        self._notes = notes or Notes()
        self.name, self.policy, self.observer, self._context = name, policy, observer, context
        self._document = context.store.pool(policy.resource)
        self._journal = JournalWriter(context.store, policy.resource)

    async def load(self) -> tuple[PoolState, str | None]:
        state, version = await self._document.load()
        return await with_former_holds(self._context.store, self.policy, state), version

    async def reconcile(
        self, seen: Observation, signals: SignalReader, pauses: Overrides
    ) -> PoolReport:
        observer = self.observer
        await observer.with_signals(seen, signals)
        reports: list[PoolReport] = []
        outcome = Outcome()
        for attempt in range(ATTEMPTS + len(observer.members) - 1):
            try:
                if attempt or abs(self._context.clock() - seen.at) > FRESH_FOR:
                    before, seen = seen, await observer.observe(*await self.load())
                    if outcome.outdated and seen.etags == before.etags:
                        break  # Reads are lagging, so the same write would fail the same way.
                given = await observer.with_signals(seen, signals)
                report, outcome = await self._attempt(given, pauses)
            except Conflict:
                continue
            except Paced:
                if reports:
                    break
                raise
            reports.append(report)
            if not outcome.again:
                break
        if not reports:
            raise Conflict(
                "other workers kept changing this pool's state; the next pass tries again"
            )
        return summarise(reports)

    async def _attempt(self, seen: Observation, pauses: Overrides) -> tuple[PoolReport, Outcome]:
        acts = self._context.acts and self.policy.mode == "active"
        await self._context.azure.cpu_queue.wait_for_turn()
        decision, given = await self._decide(seen, pauses)
        if acts and decision.actions and (latest := await self._context.sync_fleet()) != pauses:
            decision, given = await self._decide(seen, latest)
        report, now = await self._with_own_reasons(given.decided, decision), given.decided.at
        spending, cost = account(self.policy, decision, seen.state.spending, now)
        report = report.but(cost=cost)
        moment = decision.moment or Moment(minute_of(now))
        state = with_moment(decision.state.but(last=report, spending=spending), moment)
        state, recorded = self._record(state, decision, now) if acts else (state, {})
        await self._document.keep_expired(seen.state, state, now)
        await self._document.save(state, seen.version)
        self._document.rewound_from, self._notes.events = None, []  # Each is told once.
        acting = any(recorded.values())
        journaled = await self._journal.record(report, seen.state.last, acting=acting)

        outcome = await self._execute(decision, recorded, now)
        # These writes come after the actions, so that a slow store delays none.
        if journaled:
            await self._journal.store_input(given)
        await self._journal.archive_series(self.name, state)
        if not outcome.events:
            return report, outcome
        follow_up = report.but(
            actions=(), events=tuple(outcome.events), failed=bool(outcome.refused)
        )
        await self._document.update(lambda state: state.but(last=follow_up))
        await self._journal.record(follow_up, report, acting=False)
        taken = tuple(action for action in report.actions if action not in outcome.refused)
        return follow_up.but(actions=taken, events=(*report.events, *follow_up.events)), outcome

    def _record(
        self, state: PoolState, decision: Decision, now: datetime
    ) -> tuple[PoolState, dict[str, tuple[Operation, ...]]]:
        """Also returns the new operations, by member."""
        recorded = {}
        for name, part in decision.parts.items() if decision.pool else ():
            resource = self.observer.members[name].resource
            own = earlier = state.of(resource)
            for action in part.actions:
                own = operations.record(own, action, uuid.uuid4().hex, now)
            state = state.with_state_of(resource, own)
            recorded[name] = own.operations[len(earlier.operations) :]
        return state, recorded

    async def _execute(
        self, decision: Decision, recorded: dict[str, tuple[Operation, ...]], now: datetime
    ) -> Outcome:
        """A service's members go at once, so that a slow one keeps no other's drain waiting."""
        members, drivers = self.observer.members, self.observer.drivers
        work = [
            Executor(self._context, self.name, members[name], drivers[name]).execute(
                new, calls, now
            )
            for name, new in recorded.items()
            if (calls := decision.parts[name].calls) or new
        ]
        return await Outcome.of_all(work)

    async def _with_own_reasons(self, report: PoolReport, decision: Decision) -> PoolReport:
        """What the engine has to say. It is no part of the decision that `replay` compares."""
        events = [*self._notes.events, *report.events]
        if ahead := self._document.rewound_from:
            events.insert(0, Reason(code="clock_went_back", text=describe_rewind(ahead)))
        reasons = [*report.reasons, *self._notes.reasons]
        for part in decision.parts.values():
            reasons += await self._context.agents.check(part.pool) if part.pool else ()
        return report.but(reasons=tuple(reasons), events=tuple(events))

    async def _decide(self, seen: Observation, pauses: Overrides) -> tuple[Decision, DecisionInput]:
        decision, snapshot, now = await self.observer.decide(
            self.policy, seen.snapshot, seen.state, pauses, self._context.clock
        )
        return decision, DecisionInput.model_construct(
            policy=self.policy,
            snapshot=snapshot,
            state=seen.state,
            fleet_overrides=pauses,
            decided=describe(self.name, self.policy, decision, now),
            format=FORMAT,
        )

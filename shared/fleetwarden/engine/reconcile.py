"""One pool: observe, decide, record, act.

State is read before Azure and written back conditionally, so a decision takes effect only if no
other worker has touched the pool since the reads that it rests on.
"""

import uuid
from dataclasses import dataclass, replace
from datetime import datetime

from fleetwarden.cloud.access import Azure
from fleetwarden.cloud.errors import CloudError, or_failure
from fleetwarden.cloud.pools import Driver
from fleetwarden.cloud.probes import probe_pool
from fleetwarden.cloud.signals import Readings, SignalReader
from fleetwarden.cloud.signals.by_instance import with_each_instance
from fleetwarden.cloud.signals.history import History, is_by_instance, read_history
from fleetwarden.cloud.throttling.pacer import Paced
from fleetwarden.decide import Decision, decide
from fleetwarden.decide.pool import operations
from fleetwarden.decide.pool.workload import wants_each_instance
from fleetwarden.decide.sizing.forecast.feed import wants_history
from fleetwarden.engine.context import Clock, Context
from fleetwarden.engine.execute import Executor, Outcome
from fleetwarden.engine.journal import JournalWriter
from fleetwarden.engine.report import Notes, describe, summarise
from fleetwarden.model.capabilities import MetricScope
from fleetwarden.model.decision_input import DecisionInput
from fleetwarden.model.failure import Failure
from fleetwarden.model.policy import Policy
from fleetwarden.model.reading import Sample, Samples
from fleetwarden.model.reason import Reason
from fleetwarden.model.report import PoolReport
from fleetwarden.model.series import Moment, minute_of
from fleetwarden.model.snapshot import Past, Snapshot
from fleetwarden.model.state import Overrides, PoolState, Stage
from fleetwarden.model.units import DAY, MINUTE, SECOND
from fleetwarden.store.backend import Conflict
from fleetwarden.store.documents import describe_rewind
from fleetwarden.store.series import with_moment

ATTEMPTS = 5
FRESH_FOR = 20 * SECOND
"""An older observation is made again before deciding."""
HISTORY_SPAN = 14 * DAY
HISTORIES_A_PASS = 5
"""Each takes about a second to read and learn from, which other pools must not wait for."""


@dataclass(frozen=True)
class Observation:
    """A pool's stored state, and what Azure showed just after that was loaded."""

    state: PoolState
    version: str | None
    snapshot: Snapshot | Failure
    at: datetime

    @property
    def etag(self) -> str | None:
        return self.snapshot.etag if isinstance(self.snapshot, Snapshot) else None


class WarmStarts:
    """Reads the history that a new forecast starts from, for a few signals on each pass."""

    def __init__(self, azure: Azure) -> None:
        self._azure, self._left = azure, HISTORIES_A_PASS

    async def read(
        self, policy: Policy, scope: MetricScope | None, state: PoolState, now: datetime
    ) -> Past:
        if self._left <= 0 or not wants_history(policy, state, now):
            return None
        # History with a series for each instance is large, so it uses up the pass's allowance.
        self._left -= HISTORIES_A_PASS if scope and is_by_instance(scope) else len(policy.signals)
        azure, pool = self._azure, policy.resource
        try:
            return [
                _samples(await read_history(azure, signal, pool, now, HISTORY_SPAN, scope))
                for signal in policy.signals
            ]
        except CloudError as error:
            return error.failure


def _samples(history: History) -> Samples:
    return {
        history.start + minute * MINUTE: Sample(value, history.instances[minute])
        for minute, value in enumerate(history.values)
        if value is not None
    }


class Reconciler:
    def __init__(
        self,
        context: Context,
        name: str,
        policy: Policy,
        driver: Driver,
        warm_starts: WarmStarts,
        notes: Notes | None = None,
    ) -> None:
        self._notes = notes or Notes()
        self.name, self.policy = name, policy
        self._context, self._driver, self._warm_starts = context, driver, warm_starts
        self._document = context.store.pool(policy.resource)
        self._executor = Executor(context, name, policy, driver)
        self._journal = JournalWriter(context.store, policy.resource)
        self._signals: tuple[Readings, Past] | None = None

    async def load(self) -> tuple[PoolState, str | None]:
        return await self._document.load()

    async def observe(self, state: PoolState, version: str | None) -> Observation:
        """Raises Paced if Azure's rate limits leave no room for the reads."""
        context = self._context
        # Poll first, so that the pool's snapshot is at least as new as the operations' status.
        progress = {
            operation.id: await or_failure(self._driver.poll(operation.poll_url))
            for operation in state.operations
            if operation.poll_url and operation.stage is Stage.ACCEPTED
        }
        try:
            snapshot = replace(await self._driver.observe(), progress=progress)
        except Paced:
            raise
        except CloudError as error:
            return Observation(state, version, error.failure, context.clock())
        health = self.policy.health
        snapshot = await probe_pool(
            context.azure, context.network, health, snapshot, context.clock()
        )
        return Observation(state, version, snapshot, context.clock())

    async def reconcile(
        self, seen: Observation, signals: SignalReader, pauses: Overrides
    ) -> PoolReport:
        await self._read_signals(seen, signals)
        reports: list[PoolReport] = []
        outcome = Outcome()
        for attempt in range(ATTEMPTS):
            try:
                if attempt or abs(self._context.clock() - seen.at) > FRESH_FOR:
                    before, seen = seen, await self.observe(*await self.load())
                    if outcome.outdated and seen.etag == before.etag:
                        break  # Reads are lagging, so the same write would fail the same way.
                report, outcome = await self._attempt(
                    await self._read_signals(seen, signals), pauses
                )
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

    async def _read_signals(self, seen: Observation, signals: SignalReader) -> Observation:
        """Signals are read once a pass, and reused if the pool is observed again."""
        if isinstance(seen.snapshot, Failure):
            return seen
        if self._signals is None:
            scope, now = seen.snapshot.metric_home, self._context.clock
            readings = await signals.read(self.policy, self._driver, scope)
            past = await self._warm_starts.read(self.policy, scope, seen.state, now())
            self._signals = readings, past
        readings, past = self._signals
        snapshot = replace(
            seen.snapshot, readings=readings.signals, rule_readings=readings.rules, past=past
        )
        if wants_each_instance(self.policy, snapshot, seen.state, self._context.clock()):
            snapshot = await with_each_instance(readings.scoped, self.policy, snapshot)
        return replace(seen, snapshot=snapshot)

    async def _attempt(self, seen: Observation, pauses: Overrides) -> tuple[PoolReport, Outcome]:
        acts = self._context.acts and self.policy.mode == "active"
        await self._context.azure.cpu_queue.wait_for_turn()
        decision, given = await self._decide(seen, pauses)
        if acts and decision.actions and (latest := await self._context.sync_fleet()) != pauses:
            decision, given = await self._decide(seen, latest)
        report, now = await self._with_own_reasons(given.decided, decision), given.decided.at
        moment = decision.moment or Moment(minute_of(now))
        state = with_moment(decision.state.but(last=report), moment)
        for action in decision.actions if acts else ():
            state = operations.record(state, action, uuid.uuid4().hex, now)
        await self._document.keep_expired(seen.state, state, now)
        await self._document.save(state, seen.version)
        self._document.rewound_from, self._notes.events = None, []  # Each is told once.
        recorded = state.operations[len(decision.state.operations) :]
        journaled = await self._journal.record(report, seen.state.last, acting=bool(recorded))

        outcome = await self._executor.execute(recorded, decision.calls if acts else (), now)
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

    async def _with_own_reasons(self, report: PoolReport, decision: Decision) -> PoolReport:
        """What the engine has to say. It is no part of the decision that `replay` compares."""
        events = [*self._notes.events, *report.events]
        if ahead := self._document.rewound_from:
            events.insert(0, Reason(code="clock_went_back", text=describe_rewind(ahead)))
        reasons = [*report.reasons, *self._notes.reasons]
        if decision.pool:
            reasons += await self._context.agents.check(decision.pool)
        return report.but(reasons=tuple(reasons), events=tuple(events))

    async def _decide(self, seen: Observation, pauses: Overrides) -> tuple[Decision, DecisionInput]:
        snapshot, clock = seen.snapshot, self._context.clock
        if self._signals and isinstance(snapshot, Snapshot):
            snapshot = _with_aged_readings(snapshot, self._signals[0].at, clock())
        decision, snapshot, now = await decide_with_inspection(
            self._driver, self.policy, snapshot, seen.state, pauses, clock
        )
        return decision, DecisionInput.model_construct(
            policy=self.policy,
            snapshot=snapshot,
            state=seen.state,
            fleet_overrides=pauses,
            decided=describe(self.name, self.policy, decision, now),
        )


def _with_aged_readings(snapshot: Snapshot, read: datetime, now: datetime) -> Snapshot:
    """A worker can stall between reading the signals and deciding."""
    if now - read <= FRESH_FOR:
        return snapshot
    return replace(
        snapshot,
        readings=tuple(each.aged(read, now) for each in snapshot.readings),
        rule_readings={key: each.aged(read, now) for key, each in snapshot.rule_readings.items()},
    )


async def decide_with_inspection(
    driver: Driver,
    policy: Policy,
    snapshot: Snapshot | Failure,
    state: PoolState,
    pauses: Overrides,
    clock: Clock,
) -> tuple[Decision, Snapshot | Failure, datetime]:
    """Reads whatever `decide` asks to inspect, and decides again until it asks for nothing.

    Returns the last decision, with the snapshot and the time that it was given.
    """
    while True:
        now = clock()
        decision = decide(policy, snapshot, state, now, pauses)
        if not decision.inspect or isinstance(snapshot, Failure):
            return decision, snapshot, now
        try:
            snapshot = await driver.inspect(snapshot, decision.inspect)
        except CloudError as error:
            snapshot = replace(snapshot, inspection_failure=error.failure)

"""Follows one request: first to its outcome, and then until it has had its effect."""

from datetime import datetime

from fleetwarden.decide.pool.admission import key_of
from fleetwarden.engine.engine import Engine
from fleetwarden.engine.queries.waiting.admitted import Admitted
from fleetwarden.engine.queries.waiting.effects import effect_of
from fleetwarden.engine.queries.waiting.pool import Look, PoolWatch
from fleetwarden.engine.queries.waiting.repair import repair_effect
from fleetwarden.model.policy import Fleet
from fleetwarden.model.report import Entry, PoolReport, RequestReport
from fleetwarden.model.request import EVERY_POOL, Mend, Request, Verdict
from fleetwarden.model.resource import ResourceId
from fleetwarden.model.state import Overrides
from fleetwarden.model.units import MOST_SKEW
from fleetwarden.model.waiting import WaitResult

FIRST_READ = 20
"""How many journal entries are read at first."""
_NO_PART_OF_IT = {"time", "reason", "reply_to"}


class RequestWatch:
    def __init__(self, engine: Engine, fleet: Fleet, request: Request, place: str) -> None:
        """The request must have an id. `place` is where the state is kept, for messages."""
        self._store, self._clock = engine.context.store, engine.context.clock
        self._request, self._place, self._began = request, place, self._clock()
        policy = fleet.pools.get(request.pool)
        self._resource = policy.resource if policy else None
        self._pool = PoolWatch(engine, fleet, request.pool, place) if policy else None
        self._earlier: list[RequestReport] = []
        self._outcome: RequestReport | None = None

    async def before_sending(self) -> None:
        """A rejected request's id is not remembered, so its outcome is not that of a retry."""
        document = self._store.pool(self._resource) if self._resource else self._store.fleet
        if self._sent((await document.read()).overrides) is None:
            self._earlier = await self._outcomes(self._began)

    async def look(self) -> WaitResult:
        pool = await self._pool.look() if self._pool else None
        fleet = (await self._store.fleet.read()).overrides
        sent = self._sent(pool.state.overrides if pool else fleet)
        if self._outcome is None:
            outcomes = await self._outcomes(sent or self._began)
            is_new = len(outcomes) > len(self._earlier) or outcomes[-1:] != self._earlier[-1:]
            self._outcome = outcomes[-1] if outcomes and is_new else None

        found = self._refusal() or await self._effect(sent, pool, fleet)
        return (pool.added_to(found) if pool else found).but(outcome=self._outcome)

    async def _effect(
        self, sent: datetime | None, pool: Look | None, fleet: Overrides
    ) -> WaitResult:
        if sent is None:
            return self._not_handled()
        request, now = self._request, pool.now if pool else self._clock()
        admitted = Admitted(request, sent, self._outcome, pool, fleet, now)
        if isinstance(request, Mend):
            return repair_effect(admitted, request, await self._decisions(sent))
        return effect_of(admitted)

    def _sent(self, overrides: Overrides) -> datetime | None:
        """The time that the app gave it, which for a retry is that of the first delivery."""
        return overrides.seen.get(key_of(self._request, self._request.id or ""))

    def _refusal(self) -> WaitResult | None:
        if (outcome := self._outcome) is None:
            return None
        asked = self._request.model_dump(exclude=_NO_PART_OF_IT)
        if outcome.request and outcome.request.model_dump(exclude=_NO_PART_OF_IT) != asked:
            text = f"another request had this id ({outcome.detail}), so this one is ignored"
            return WaitResult.failed("id_reused", f"{text}; give it an id of its own")
        if outcome.status is Verdict.ACCEPTED:
            return None
        return WaitResult.failed(
            outcome.status, f"the request was {outcome.status}: {outcome.detail}"
        )

    def _not_handled(self) -> WaitResult:
        pool = self._request.pool
        text = (
            f"{self._place} holds no outcome of the request; is the app running, with this state?"
        )
        if self._pool is None and pool != EVERY_POOL:
            text += f" If it is, its fleet.yaml may have a pool {pool}, which this one does not"
        return WaitResult.not_yet("not_handled", text)

    def _is_outcome(self, entry: Entry) -> bool:
        if not isinstance(entry, RequestReport) or entry.status is Verdict.DUPLICATE:
            return False
        ours, theirs = self._request, entry.request or self._request
        return entry.id == ours.id and (theirs.source, theirs.pool) == (ours.source, ours.pool)

    async def _outcomes(self, since: datetime) -> list[RequestReport]:
        """The outcome of a request whose pool the app does not know is in the fleet's journal."""
        journals = dict.fromkeys([None, self._resource])
        entries = [entry for each in journals for entry in await self._entries(each, since)]
        outcomes = (e for e in entries if isinstance(e, RequestReport) and self._is_outcome(e))
        return sorted(outcomes, key=lambda each: each.at)

    async def _decisions(self, sent: datetime) -> list[PoolReport]:
        """Those that came after the request."""
        entries = await self._entries(self._resource, sent)
        if self._outcome in entries:
            entries = entries[entries.index(self._outcome) :]
        return [e for e in entries if isinstance(e, PoolReport) and e.at >= sent - MOST_SKEW]

    async def _entries(self, resource: ResourceId | None, since: datetime) -> list[Entry]:
        """At least all of those since then."""
        count = FIRST_READ
        while True:
            entries = await self._store.journal.recent(resource, count)
            if len(entries) < count or entries[0].at < since - MOST_SKEW:
                return entries
            count *= 4

"""One look at a pool: its last pass, whether that can be believed, and what holds it back."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import islice

from fleetwarden.decide.shortage import CAUSES
from fleetwarden.engine.engine import Engine
from fleetwarden.engine.queries.waiting.serving import count_serving
from fleetwarden.model.policy import Fleet, Policy, Service
from fleetwarden.model.reason import WAITS
from fleetwarden.model.report import PoolReport
from fleetwarden.model.state import PoolState
from fleetwarden.model.units import MINUTE, is_ahead, show_duration, show_time
from fleetwarden.model.waiting import WaitResult
from fleetwarden.store.backend import StoreError

RECENT = 3 * MINUTE
OTHERS_READ = 10
CAUSES_SHOWN = 4


@dataclass(frozen=True)
class Look:
    name: str
    policy: Policy
    state: PoolState
    now: datetime
    doubt: WaitResult | None
    """Why the last pass does not say how the pool is now."""

    @property
    def last(self) -> PoolReport:
        assert self.state.last, "there is a doubt without one"
        return self.state.last

    @property
    def parts(self) -> list[PoolState]:
        """The pool's state, or those of a service's members."""
        return list(self.state.members.values()) or [self.state]

    @cached_property
    def _counts(self) -> tuple[int, int]:
        return count_serving(self.policy, self.state, self.last)

    @property
    def serving(self) -> int:
        return self._counts[0]

    @property
    def size_text(self) -> str:
        unit = " in weights" * isinstance(self.policy, Service)
        others = [f"{n} {phase}" for phase, n in self.last.counts.items() if phase != "serving"]
        others += (
            [f"{going}{unit} being taken out of service"] if (going := self._counts[1]) else []
        )
        besides = f" (and {', '.join(others)})" if others else ""
        return f"{self.name} has {self.serving} serving{unit}{besides} at {show_time(self.last.at)}"

    @property
    def causes(self) -> list[str]:
        """What is being done, and what holds the pool back, the most telling first."""
        acts = self.last.actions if self.last.mode == "active" else ()
        doing = [f"that pass asked Azure to {', '.join(map(str, acts))}"] if acts else []
        waits = [each for each in self.last.reasons if each.alert or each.code in WAITS]
        waits.sort(key=lambda each: (*CAUSES, each.code).index(each.code))
        return doing + [each.text for each in waits[:CAUSES_SHOWN]]

    def added_to(self, found: WaitResult) -> WaitResult:
        return found.but(serving=None if self.doubt else self.serving, last=self.state.last)


class PoolWatch:
    def __init__(self, engine: Engine, fleet: Fleet, name: str, place: str) -> None:
        """`place` is where the state is kept, for messages."""
        self._store, self._clock = engine.context.store, engine.context.clock
        self._pools, self._name, self._place = fleet.pools, name, place
        self._first: PoolState | None = None

    async def look(self) -> Look:
        policy = self._pools[self._name]
        state, now = await self._store.pool(policy.resource).read(), self._clock()
        self._first = self._first or state
        if state.last and state.last != self._first.last:
            now = max(now, state.last.at)  # It was stored as we waited, whatever its clock said.
        return Look(self._name, policy, state, now, await self._doubt(state.last, now))

    async def _doubt(self, last: PoolReport | None, now: datetime) -> WaitResult | None:
        name = self._name
        if last is None:
            text = f"{self._place} holds no pass of {name}; {await self._why_no_pass(now)}"
            return WaitResult.not_yet("no_pass", text)
        text = f"the last pass of {name} was at {show_time(last.at)}"
        if is_ahead(last.at, now):
            text += ", which is in the future: its clock was ahead, or this one is behind"
            return WaitResult.not_yet("clock_ahead", text)
        if now - last.at >= RECENT:
            age = show_duration((now - last.at) // MINUTE * MINUTE)
            text += f", {age} ago, and only one under {show_duration(RECENT)} old counts"
            return WaitResult.not_yet("overdue", f"{text}; {await self._why_no_pass(now)}")
        if last.size is None:
            cause = "; ".join(each.text for each in last.reasons)
            return WaitResult.not_yet("unreadable", f"{text}, and could not read it: {cause}")
        return None

    async def _why_no_pass(self, now: datetime) -> str:
        """A pass that puts a pool off stores nothing, so only the other pools can tell."""
        others = (policy for name, policy in self._pools.items() if name != self._name)
        put_off = "Azure's rate limits are putting this pool off (read_later)"
        for policy in islice(others, OTHERS_READ):
            with suppress(StoreError):
                last = (await self._store.pool(policy.resource).read()).last
                if last and abs(now - last.at) < RECENT:
                    return f"other pools have had one, so {put_off}, or the app's log has an error"
        return f"is the app running, with this state? If it is, see in its log whether {put_off}"


def has_serving(look: Look, count: int) -> WaitResult:
    if look.doubt:
        return look.doubt
    if look.serving >= count:
        return WaitResult.done("serving", look.size_text)
    last, causes = look.last, look.causes
    if last.mode == "observe":
        causes.insert(0, "it is in observe mode, so nothing is changed")
    elif last.wanted is not None and last.wanted < count:
        limits = look.policy.instances
        limit = f" (instances.max is {limits.max})" * (limits.max < count)
        causes.append(f"it wants only {last.wanted}{limit}")
    return WaitResult.not_yet("too_few", "; ".join([f"{look.size_text}, not {count}", *causes]))

"""Everything that is remembered between passes.

These shapes are the stored format. A new optional field keeps old documents readable, but older
releases refuse unknown keys: any change raises FORMAT and adds a fixture under tests/store.
"""

from datetime import datetime
from enum import StrEnum
from typing import Final, Self

from pydantic import Field

from fleetwarden.model.action import Action
from fleetwarden.model.allocation import MarketMemory
from fleetwarden.model.base import StoredValue, Value
from fleetwarden.model.cost import Spending
from fleetwarden.model.failure import Failure
from fleetwarden.model.instance_state import (
    NO_RECORD,
    Breaker,
    Drain,
    InstanceRecord,
    Notice,
    ZoneOutage,
)
from fleetwarden.model.repair_policy import Step
from fleetwarden.model.report import PoolReport
from fleetwarden.model.resource import ResourceId
from fleetwarden.model.rollout import Rollout
from fleetwarden.model.series import Moment
from fleetwarden.model.sizing_state import (
    Boots,
    Coverage,
    ForecastState,
    InstanceCount,
    RuleMemory,
    Shadow,
    Shortage,
)
from fleetwarden.model.snapshot import Ownership
from fleetwarden.model.units import Time

FORMAT: Final = 7
NAMED = " named "


class Override(Value):
    """An accepted request, for as long as it holds."""

    since: Time
    until: Time | None = None
    reason: str = ""

    def holds(self, now: datetime) -> bool:
        return self.until is None or now < self.until


class SizeOverride(Override):
    floor: int | None = None
    ceiling: int | None = None
    step: int = 0
    """A change still to be measured from the pool's size, once that has been read."""
    resumes: "SizeOverride | None" = None
    """The longer request that a step was laid over."""


class Protection(Override):
    uid: str | None = None
    """The VM it was bound to, so that it does not pass to a later one with the same id."""
    listed: Time | None = None


class RepairOverride(Override):
    step: Step | None = None
    """None for the next step of the policy's ladder."""
    uid: str | None = None


class LostState(Value):
    """The document was damaged, and this one was started in its place."""

    at: Time
    kept_as: str
    watched_since: Time | None = None
    confirmed: bool = False
    """Someone has since resumed the pool."""


class Requests(Value):
    """What stands under one name."""

    size: SizeOverride | None = None
    pause: Override | None = None
    repair_pause: Override | None = None

    def hold(self, now: datetime) -> bool:
        each = self.size_at(now), self.pause, self.repair_pause
        return any(override and override.holds(now) for override in each)

    def size_at(self, now: datetime) -> SizeOverride | None:
        layers = (self.size, self.size.resumes) if self.size else ()
        return next((each for each in layers if each and each.holds(now)), None)


class Overrides(Requests):
    """Its own `size` and pauses are those of requests with no name."""

    named: dict[str, Requests] = Field(default_factory=dict)
    """By name, in lower case."""
    repairs: dict[str, RepairOverride] = Field(default_factory=dict)
    protected: dict[str, Protection] = Field(default_factory=dict)
    seen: dict[str, Time] = Field(default_factory=dict)
    """Digests of recent request ids, with the time of each request."""
    forgotten: Time | None = None
    """The newest request dropped from `seen`. One this old might be a duplicate."""
    latest: dict[str, Time] = Field(default_factory=dict)
    """When each subject was last ordered."""
    lost: LostState | None = None

    @property
    def by_name(self) -> dict[str, Requests]:
        """Those with no name are under the empty one."""
        return {"": self, **self.named}

    def under(self, name: str) -> Requests:
        return self.by_name.get(name, _NO_REQUESTS)

    def changing(self, name: str, **changes: Override | None) -> Self:
        if not name:
            return self.but(**changes)
        named = self.named | {name: self.under(name).but(**changes)}
        return self.but(named={key: each for key, each in named.items() if each != _NO_REQUESTS})

    @property
    def sizes(self) -> dict[str, SizeOverride]:
        return {name: each.size for name, each in self.by_name.items() if each.size}

    @property
    def floor(self) -> int:
        return max((each.floor or 0 for each in self.sizes.values()), default=0)

    @property
    def ceiling(self) -> int | None:
        """The lowest, unless another request's floor is above it."""
        ceilings = [each.ceiling for each in self.sizes.values() if each.ceiling is not None]
        return max(self.floor, min(ceilings)) if ceilings else None


_NO_REQUESTS = Requests()


def subject_of(subject: str, name: str) -> str:
    """A key of `Overrides.latest`."""
    return f"{subject}{NAMED}{name}" if name else subject


class Stage(StrEnum):
    RECORDED = "recorded"
    """Azure may or may not have received it."""
    MISSING = "missing"
    """A guarded write that has not shown up. It may be repeated, since only one can succeed."""
    ACCEPTED = "accepted"
    FINISHED = "finished"
    """Azure says it is done, though reads may not show it yet."""
    FAILED = "failed"
    """Part of it may have taken effect, which reads may not show yet."""


class Operation(Value):
    id: str
    action: Action
    started: Time
    stage: Stage = Stage.RECORDED
    finished: Time | None = None
    poll_url: str | None = Field(default=None, repr=False)


class Backoff(Value):
    failure: Failure
    failures: int
    until: Time
    allowance: int = 0
    """How many instances may be tried for in the meantime."""
    next_count: int = 0
    """The most that the next try asks for. Zero: as many as are needed."""


class Standstill(Value):
    """Since when the capacity and the length of the list have been these."""

    since: Time
    capacity: int
    listed: int
    lowered: int | None = None
    """By how much the capacity has fallen, in all, since the two last agreed."""


class ServiceState(Value):
    """What a service remembers besides what a pool does."""

    members: dict[str, "PoolState"] = Field(default_factory=dict)
    """By resource key. They share one document, so that one conditional write covers them all."""
    size: int | None = None
    """The size to hold, in weights, before any spare."""
    reached: int = 0
    """As much of that as has served. The rest is held only while it is asked for or on its way."""
    placed: int = 0
    """The most that the last pass had or asked for, with its spare and the overlap of moving."""
    weights: dict[str, int] = Field(default_factory=dict)
    """By resource key, the members that the size was worked out for."""
    markets: MarketMemory | None = None
    fallback_since: Time | None = None


class PoolState(StoredValue):
    overrides: Overrides = Field(default=Overrides(), alias="orders")
    operations: tuple[Operation, ...] = ()
    backoffs: dict[str, Backoff] = Field(default_factory=dict)
    """By kind of action."""
    ownership: Ownership | None = None
    """As last read."""
    observed: Time | None = None
    capacity: int | None = None
    """As last read, for noticing other writers."""
    standstill: Standstill | None = None
    """Only while they differ."""
    agreed: int = 0
    """The last capacity that the list bore out."""
    model: str | None = None
    """As last read."""
    model_changed: Time | None = None
    watched_since: Time | None = None
    """Since when passes have run with no long gap."""
    never_created: int = Field(default=0, alias="unborn")
    """Capacity that a failed growth may have left with no instance."""
    instance_counts: tuple[InstanceCount, ...] = Field(default=(), alias="headcounts")
    coverage: dict[str, Coverage] = Field(default_factory=dict)
    """By signal key."""
    loads: dict[Time, float] = Field(default_factory=dict)
    """Demand in instances, by the minute in which it became trustworthy."""
    doubt_since: Time | None = None
    surplus_since: Time | None = None
    shortage: Shortage | None = None
    shrunk: Time | None = None
    grown: Time | None = None
    launching: dict[str, Time] = Field(default_factory=dict, alias="newborn")
    """By uid, the instances that have not come up yet, with when each was first seen."""
    failed_launches: int = 0
    launch_failed: Time | None = None
    reporting: dict[str, bool] = Field(default_factory=dict)
    """For each instance we have seen, whether it has ever reported its health."""
    health_source: bool = False
    records: dict[str, InstanceRecord] = Field(default_factory=dict, alias="cases")
    drains: dict[str, Drain] = Field(default_factory=dict)
    """Both by instance uid."""
    breaker: Breaker | None = None
    mass_failure_seen: Time | None = None
    """The last pass on which the breaker was open."""
    zone_outages: dict[str, ZoneOutage] = Field(default_factory=dict)
    notices: dict[str, Notice] = Field(default_factory=dict)
    """By event id."""
    restore_size: int | None = Field(default=None, alias="upkeep")
    """The size to get back to after a loss."""
    restore_until: Time | None = Field(default=None, alias="making_up_until")
    """Set from a loss until this time has passed and the pool is at that size again."""
    deallocated: int = Field(default=0, alias="parked")
    running_since: dict[str, Time] = Field(default_factory=dict, alias="awake")
    """Since when each has run: a plain VM until we deallocate it, or one that was kept warm."""
    warm: dict[str, Time] = Field(default_factory=dict)
    """By uid, when we deallocated each to keep it warm."""
    failed_starts: dict[str, Backoff] = Field(default_factory=dict)
    """By instance uid."""
    failed_deallocations: dict[str, Backoff] = Field(default_factory=dict, alias="failed_parks")
    """By uid, the instances that scale-in takes last."""
    written: Time | None = None
    outside_writes: dict[Time, int] = Field(default_factory=dict)
    """By how much others have lately changed the capacity."""
    standby: int | None = None
    """As last read, in a pool that its own service sizes."""
    busy_since: Time | None = None
    """Since when the pool has taken no write."""
    rules: RuleMemory = RuleMemory()
    boots: Boots = Boots()
    forecast: ForecastState | None = Field(default=None, alias="outlook")
    shadow: Shadow | None = None
    series: tuple[Moment, ...] = ()
    """Those that are not filed yet."""
    spending: Spending | None = None
    last: PoolReport | None = None
    service: ServiceState | None = None
    spot_vms: tuple[str, ...] = ()
    evicted: tuple[str, ...] = ()
    """By uid, a Spot member's VMs that are allocated, and those that eviction left deallocated."""
    found_protected: dict[str, Time] = Field(default_factory=dict)
    """By uid, when a member's VM was last inspected, where the list does not show protection."""
    refusal_seen: Time | None = None
    """A member's newest refusal or failed launch that the service has acted on."""
    rollout: Rollout | None = None
    of_failed_model: tuple[str, ...] = ()
    """By uid, the instances of a model that failed in its rollout, and has since been replaced."""
    recycled: Time | None = None
    """When an instance last stood aside for its age or its model."""

    def record(self, uid: str) -> InstanceRecord:
        return self.records.get(uid, NO_RECORD)

    @property
    def members(self) -> dict[str, "PoolState"]:
        return self.service.members if self.service else {}

    def of(self, resource: ResourceId) -> "PoolState":
        """A member's state, with what it shares with its service. For a pool, this one."""
        if resource.service is None:
            return self
        own = self.members.get(resource.key) or PoolState()
        return own.but(**{name: getattr(self, name) for name in _SHARED})

    def with_state_of(self, resource: ResourceId, changed: Self) -> Self:
        """The way back from `of`. Of what is shared, a member changes only the requests."""
        if resource.service is None:
            return changed
        own = changed.but(**{name: getattr(_EMPTY, name) for name in _SHARED})
        service = (self.service or ServiceState()).but(members=self.members | {resource.key: own})
        return self.but(overrides=changed.overrides, service=service)


_SHARED = "overrides", "breaker", "zone_outages"
_EMPTY = PoolState()


class FleetState(StoredValue):
    overrides: Overrides = Field(default=Overrides(), alias="orders")
    retry_after: dict[str, Time] = Field(default_factory=dict, alias="embargoes")
    """Until when each scope of calls is held back."""
    retry_after_since: dict[str, Time] = Field(default_factory=dict)
    """When each of those was set."""
    pruned: Time | None = None
    gap_ended: Time | None = None
    """The first pass after a long gap, which may be a jump of the clock."""


class ConfigState(Value):
    last_good: str | None = None
    problem: str | None = None
    """What is wrong with the current fleet.yaml, if anything."""

"""A pool as Azure showed it on one pass, in terms that fit any kind of pool."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from enum import StrEnum

from fleetwarden.model.base import Value
from fleetwarden.model.capabilities import Capabilities, MetricScope
from fleetwarden.model.cost import Price, VmSize
from fleetwarden.model.event import VmEvent
from fleetwarden.model.failure import Failure
from fleetwarden.model.policy import ScaleInRule
from fleetwarden.model.reading import Reading, Samples

Past = Sequence[Samples] | Failure | None
"""Each signal's history, if it was asked for."""


class Phase(StrEnum):
    SERVING = "serving"
    BOOTING = "booting"
    SICK = "sick"
    REPAIRING = "repairing"
    LEAVING = "leaving"
    """Still serving, but under notice or being replaced."""
    FAILED = "failed"
    STOPPED = "stopped"
    DEALLOCATED = "deallocated"
    DELETING = "deleting"
    UNKNOWN = "unknown"


class Health(StrEnum):
    HEALTHY = "healthy"
    UNHEALTHY = "unhealthy"
    UNREAD = "unread"
    """We failed to ask, which says nothing of the instance."""


class OwnRepairs(StrEnum):
    """The state of the pool's built-in repair."""

    OFF = "off"
    RUNNING = "running"
    SUSPENDED = "suspended"


@dataclass(frozen=True, slots=True)
class Instance:
    id: str
    """What Azure's API calls it. Azure may reuse this."""
    uid: str
    """Never reused."""
    name: str
    phase: Phase
    zone: str | None = None
    fault_domain: int | None = None
    created: datetime | None = None
    health: Health | None = None
    """As Azure reports it. None: no report."""
    probe: Health | None = None
    """As our own probe, or a load balancer's, finds it."""
    address: str | None = None
    outdated: bool = False
    updating: bool = False
    failed: bool = False
    """Its last operation failed."""
    never_started: bool = False
    protected: bool | None = False
    """None until the instance has been inspected."""
    cordoned: bool = False
    """It bears the mark of a drain of ours, whether or not that is remembered."""
    symptom: str | None = None
    """What is wrong, where the pool says more than that it is unhealthy."""
    left_for: timedelta = timedelta()
    """How long its present symptom is left to the platform's own repair."""
    working: bool = False
    """It has work that only a drain may take from it, in a pool that says so."""
    withdrawn: bool = False
    """It has been told, by us or by someone else, to take no more jobs."""
    spot: bool | None = None
    """None where it is as its pool is."""
    allocated: bool = True
    """False where Azure shows that it has no host, and so bills no compute for it."""
    started: datetime | None = None
    """When we started it again, after keeping it warm."""

    @property
    def had_a_host(self) -> bool:
        """Also if its OS then failed to start."""
        return self.allocated or self.never_started

    @property
    def reads_unhealthy(self) -> bool:
        return Health.UNHEALTHY in (self.health, self.probe)

    @property
    def is_unread(self) -> bool:
        """We failed to ask for its health, and nothing else tells of it."""
        reads = {self.health, self.probe}
        return Health.UNREAD in reads and reads <= {Health.UNREAD, None}

    def is_warming(self, warm_up: timedelta, now: datetime) -> bool:
        since = self.started or self.created
        return bool(warm_up and since and now - since < warm_up)

    @property
    def is_up(self) -> bool:
        """A node that someone has cordoned, or that we cannot match, still runs its pods."""
        return self.phase is Phase.SERVING or (self.phase is Phase.UNKNOWN and bool(self.health))

    @property
    def is_off(self) -> bool:
        return self.phase in (Phase.FAILED, Phase.STOPPED, Phase.DEALLOCATED)


class Ownership(Value):
    rival: str | None = None
    """Whoever else sizes the pool."""
    exclusive: bool = False
    """The rival owns the instances too, so we may not even repair them."""


@dataclass(frozen=True, slots=True)
class Progress:
    """How a polled operation stands."""

    done: bool
    failure: Failure | None = None


@dataclass(frozen=True, slots=True)
class Remark:
    code: str
    text: str
    alert: bool = False


@dataclass(frozen=True, slots=True)
class PriorityMix:
    """Azure's own mix of regular and Spot VMs in one scale set."""

    base: int
    percent_above_base: int

    def regular_of(self, size: int) -> int:
        return min(size, self.base) + max(0, size - self.base) * self.percent_above_base // 100


@dataclass(frozen=True, slots=True)
class Snapshot:
    capacity: int
    """The size that Azure has been asked for, whatever state its instances are in."""
    instances: tuple[Instance, ...]
    region: str
    limit: int
    """The largest capacity that Azure allows."""
    can: Capabilities = field(default_factory=Capabilities)
    busy: str | None = None
    """Why it takes no write just now, such as an operation in progress."""
    halted: str | None = None
    """Why it is to be left wholly alone, such as that it was stopped."""
    remarks: tuple[Remark, ...] = ()
    """What the driver has to say, given with the decision's reasons."""
    metric_home: MetricScope | None = None
    etag: str | None = None
    model: str | None = None
    """A digest of what new instances are made from. Capacity and tags do not change it."""
    updating: bool = False
    failed: bool = False
    """Its last operation failed."""
    overprovisions: bool = False
    upgrading: bool | None = False
    """None until the pool has been inspected."""
    upgrades_itself: bool = False
    """Azure's own upgrades bring its instances up to its model."""
    rule: ScaleInRule = ScaleInRule.DEFAULT
    force_delete: bool = False
    removal_limit: int | None = None
    """The most instances to remove in one call."""
    health_source: bool = False
    """Whether its instances are set up to report their health to Azure."""
    own_repairs: OwnRepairs = OwnRepairs.OFF
    probe_problem: str | None = None
    evictable: bool = False
    evicts_by_deleting: bool = False
    """If so, a deallocated VM was not evicted."""
    zones: tuple[str, ...] = ()
    """Where a scale set places new instances."""
    restores_within: timedelta = timedelta()
    """For how long Azure tries to bring an evicted instance back."""
    ownership: Ownership | Failure = field(default_factory=Ownership)
    events: tuple[VmEvent, ...] = ()
    """Notices that the pool itself shows."""
    inspection_failure: Failure | None = None
    progress: Mapping[str, Progress | Failure] = field(default_factory=dict)
    """By operation id. A failure here is the poll's, not the operation's."""
    readings: tuple[Reading, ...] = ()
    """One for each of the policy's signals."""
    rule_readings: Mapping[str, Reading] = field(default_factory=dict)
    """By source, for the policy's rules and those of all its schedules."""
    limit_readings: tuple[Reading, ...] = ()
    """One for each of a rollout's limits."""
    cpu: Reading | None = None
    """Its `by_instance` is each instance's CPU in percent, whatever the pool's signals are."""
    past: Past = None
    priority_mix: PriorityMix | None = None
    vm_size: VmSize | None = None
    price: Price | None = None


@dataclass(frozen=True, slots=True)
class ServiceSnapshot:
    members: Mapping[str, Snapshot | Failure]
    """By name. Each has the readings of its own metrics, and those of every other signal."""
    past: Past = None


Read = Snapshot | ServiceSnapshot | Failure
"""What came of reading a pool or a service."""


def members_in(read: Read) -> Mapping[str, Snapshot | Failure]:
    """A service's members, or a pool under the empty name."""
    return read.members if isinstance(read, ServiceSnapshot) else {"": read}


def with_members(read: Read, changed: Mapping[str, Snapshot | Failure]) -> Read:
    if isinstance(read, ServiceSnapshot):
        return replace(read, members={**read.members, **changed})
    return changed.get("", read)

"""What a pool can do, and where its metrics are. `decide` goes by this, and not by its kind."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from enum import StrEnum

from fleetwarden.model.repair_policy import DrainPolicy, Step
from fleetwarden.model.resource import ResourceId


class Removal(StrEnum):
    """How a pool gets smaller."""

    DELETE = "delete"
    DEALLOCATE = "park"
    """By deallocating named instances. It grows by starting them again."""
    COUNT = "count"
    """By a lower size: the platform drains, and chooses which go."""


@dataclass(frozen=True, slots=True)
class Steering:
    """The settings by which a pool's own service sizes it."""

    standby: int
    linger: timedelta
    """How long it lets more than those stay idle."""
    step_takes: timedelta
    """How long to allow for one step of its growth."""


@dataclass(frozen=True, slots=True)
class Capabilities:
    """What a pool can do. The defaults are a scale set's."""

    steps: tuple[Step, ...] = tuple(Step)
    removal: Removal = Removal.DELETE
    floor: int = 0
    """Its own minimum, which outranks the policy's limits."""
    fixed: str | None = None
    """Why its size is never changed."""
    no_warm: str | None = None
    """Why none of its VMs can be kept warm."""
    one_at_a_time: bool = False
    write_interval: timedelta = timedelta()
    drain: DrainPolicy | None = None
    """Set if the driver drains. These terms apply where the policy gives none."""
    steering: Steering | None = None
    """Set if another service owns the size, and we only steer it."""


@dataclass(frozen=True, slots=True)
class MetricScope:
    """The resources under which Azure Monitor keeps a pool's metrics, if not the pool's own id."""

    resources: tuple[ResourceId, ...]
    """Several are read as one."""
    dimensions: Mapping[str, str] = field(default_factory=dict)
    by: str | None = None
    """The dimension that tells instances apart, where a metric has no count of samples."""
    names: Mapping[str, str] = field(default_factory=dict)
    """What a metric is called there, by its usual name in lower case."""
    vm_names: Mapping[str, str] = field(default_factory=dict)
    """By uid, where the metrics call an instance by another name than the pool does."""
    region: str = ""
    """Set if all are in one region and subscription, and so can be read in batches."""

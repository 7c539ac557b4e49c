"""What a pool is sized by."""

import hashlib
from datetime import timedelta
from typing import Annotated, Literal, Self
from uuid import UUID

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    Tag,
    field_validator,
    model_validator,
)

from fleetwarden.model.base import Value
from fleetwarden.model.kinds import KINDS
from fleetwarden.model.resource import Resource, ResourceId
from fleetwarden.model.units import DAY, HOUR, MINUTE, Duration, duration_between, show_duration

STORAGE_QUEUE = "microsoft.storage/storageaccounts/queueservices/queues"
QUEUE_TYPES = (
    STORAGE_QUEUE,
    "microsoft.servicebus/namespaces/queues",
    "microsoft.servicebus/namespaces/topics/subscriptions",
)
GRAINS = (MINUTE, 5 * MINUTE, 15 * MINUTE, 30 * MINUTE, HOUR)
SUMS = ("Total", "Count")
"""The aggregations that add their samples up."""


def _is_a_queue(queue: ResourceId) -> ResourceId:
    # A storage account's name becomes part of a host name.
    if queue.type not in QUEUE_TYPES or (
        queue.type == STORAGE_QUEUE and not queue.names[0].isalnum()
    ):
        raise ValueError(
            "expected an id that ends in namespaces/<namespace>/queues/<queue>, "
            "namespaces/<namespace>/topics/<topic>/subscriptions/<name> or "
            "storageAccounts/<account>/queueServices/default/queues/<queue>"
        )
    return queue


Text = Annotated[str, Field(min_length=1, max_length=256)]
Target = Annotated[float, Field(gt=0)]
Queue = Annotated[Resource, AfterValidator(_is_a_queue)]
Dimensions = dict[
    Annotated[str, Field(pattern=r"^[\w./:-]+( [\w./:-]+)*$")],
    Text | Annotated[tuple[Text, ...], Field(min_length=1)],
]


class _Signal(Value):
    @property
    def key(self) -> str:
        """Changes with what is measured, but not with the target."""
        what = self.model_dump_json(exclude={"target"}, exclude_defaults=True)
        return hashlib.sha256(what.encode()).hexdigest()[:12]


class MetricSignal(_Signal):
    """An Azure Monitor metric."""

    metric: Text
    target: Target
    """The value that one instance should have or, for a total, carry."""
    resource: Resource | None = None
    """Whose metric it is. Default: the pool's."""
    namespace: Text | None = None
    """For custom and guest metrics."""
    aggregation: Annotated[
        Literal["Average", "Minimum", "Maximum", "Total", "Count"],
        BeforeValidator(lambda text: str(text).capitalize()),
    ] = "Average"
    dimensions: Dimensions = Field(default_factory=dict)
    """Keep only these values of each dimension."""
    grain: Duration = MINUTE
    """The time that one point covers."""
    total: bool | None = None
    """Whether the value is the whole pool's load. Default: no for the pool's own averages."""
    remaining_of: Target | None = None
    """For a metric that falls under load, such as free memory: its value with no load."""

    @field_validator("grain")
    @classmethod
    def _offered_by_azure(cls, grain: timedelta) -> timedelta:
        if grain not in GRAINS:
            raise ValueError(f"must be one of {', '.join(map(show_duration, GRAINS))}")
        return grain

    @model_validator(mode="after")
    def _rises_with_load(self) -> Self:
        name = self.metric.lower()
        per_instance = not self.total and self.aggregation not in SUMS
        if name == "percentage cpu" and per_instance and not 1 <= self.target <= 100:
            raise ValueError("the target is a percentage, from 1 to 100")
        if self.remaining_of is None:
            if name.startswith("available ") or name.endswith(" remaining"):
                raise ValueError(
                    f"{self.metric} falls as load rises: set remaining_of to its value with no "
                    "load (100 for a percentage)"
                )
        elif self.total or self.target >= self.remaining_of:
            raise ValueError("remaining_of must be above target, and cannot go with total: true")
        return self

    @property
    def label(self) -> str:
        return f"{self.metric} of {self.resource.name}" if self.resource else self.metric

    def is_measured_by_driver(self, pool: ResourceId) -> bool:
        kind = KINDS.get(pool.type)
        return bool(kind and self.resource in (None, pool) and self.metric.lower() in kind.measures)

    def has_history(self, pool: ResourceId) -> bool:
        """Whether its past can be read, with the pool's size at the time if it needs that."""
        anothers_total = self.resource not in (None, pool) and self.is_total(pool)
        kept = pool.type in KINDS and KINDS[pool.type].has_history
        return anothers_total or (kept and not self.is_measured_by_driver(pool))

    def is_total(self, pool: ResourceId) -> bool:
        if self.is_measured_by_driver(pool):
            return True
        if self.total is not None:
            return self.total
        summed = self.aggregation in SUMS
        return self.remaining_of is None and (summed or self.resource not in (None, pool))

    def pressure(self, value: float) -> float:
        """The value as a multiple of the target."""
        if self.remaining_of is None:
            return value / self.target
        return (self.remaining_of - value) / (self.remaining_of - self.target)


class QueueSignal(_Signal):
    """The messages waiting in a Service Bus queue or subscription, or a Storage queue."""

    queue: Queue
    target: Target
    """The waiting messages that one instance should have."""

    @property
    def label(self) -> str:
        return f"queue {self.queue.name}"

    def is_total(self, pool: ResourceId) -> bool:
        return True

    def pressure(self, value: float) -> float:
        return value / self.target


class QuerySignal(_Signal):
    """A Log Analytics query that gives one number."""

    query: Annotated[str, Field(min_length=1, max_length=16_000)]
    workspace: UUID
    """The workspace id, a GUID."""
    target: Target
    """The value that one instance should have or, for a total, carry."""
    window: Annotated[Duration, duration_between(MINUTE, DAY)] = 10 * MINUTE
    """How far back the query sees."""
    total: bool = True
    """Whether the value is the whole pool's load."""

    @property
    def label(self) -> str:
        return "log query"

    def is_total(self, pool: ResourceId) -> bool:
        return self.total

    def pressure(self, value: float) -> float:
        return value / self.target


SIGNAL_KINDS: dict[str, type[Value]] = {
    "metric": MetricSignal,
    "queue": QueueSignal,
    "query": QuerySignal,
}


def _kind(signal: object) -> str | None:
    keys = signal if isinstance(signal, dict) else getattr(signal, "__dict__", {})
    return next((f"<{kind}>" for kind in SIGNAL_KINDS if kind in keys), None)


Signal = Annotated[
    Annotated[MetricSignal, Tag("<metric>")]
    | Annotated[QueueSignal, Tag("<queue>")]
    | Annotated[QuerySignal, Tag("<query>")],
    Discriminator(
        _kind,
        custom_error_type="signal_kind",
        custom_error_message="a signal needs one of the keys metric, queue and query",
    ),
]

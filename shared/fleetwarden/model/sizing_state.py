"""What is remembered for sizing a pool. Part of the stored format: see state.py."""

from pydantic import Field

from fleetwarden.model.base import Value
from fleetwarden.model.forecast import Forecast
from fleetwarden.model.units import Duration, Time


class InstanceCount(Value):
    """Bounds on how many instances fed the pool's averages, from `since` on."""

    since: Time
    least: int
    most: int
    unwell: int = 0
    """Beyond `least`: unhealthy or under maintenance, and so in an average only if they report."""


class Coverage(Value):
    """The samples that a signal's point had, from this many instances."""

    at: Time
    samples: float
    instances: int
    exact: bool = False
    """All of them were known to be at work. Otherwise fewer may have given these samples."""

    def reporters(self, samples: float) -> float:
        """At most, unless it is exact."""
        return samples * self.instances / self.samples


class Shortage(Value):
    since: Time
    needed: int
    """At that time or, once it alerts, when last short."""
    met_since: Time | None = None


class RuleStep(Value):
    """The last change that a rule asked for."""

    rule: str
    start: int
    goal: int
    open: bool = True
    """The pool has yet to settle at the goal."""
    decided: Time
    tried: Time
    """The last pass that found the pool short of the goal."""
    cooldown: Duration

    @property
    def grows(self) -> bool:
        return self.goal > self.start


class Depths(Value):
    """A queue's depth in each minute up to `until`. A queue keeps no history of its own."""

    until: Time
    values: tuple[int | None, ...]


class RuleMemory(Value):
    step: RuleStep | None = None
    depths: dict[str, Depths] = Field(default_factory=dict)
    coverage: dict[str, Coverage] = Field(default_factory=dict)
    """Both by the rule's source."""
    doubt_since: Time | None = None


class Boots(Value):
    took: tuple[Duration, ...] = ()
    """How long the latest growths took to serve, oldest first."""
    sent: Time | None = None
    serving: int = 0
    """The growth being timed, which is over once this many serve."""
    least: Duration | None = None
    """What the pool itself says to allow."""
    former: Duration | None = None
    former_until: Time | None = None
    """A longer boot time, which holds until the schedules that it began early have started."""


class ForecastState(Value):
    targets: dict[str, float]
    """By signal key, those that the forecast's demand is measured at."""
    learned: Forecast = Field(default_factory=Forecast)
    history_read: Time | None = None
    history_problem: str | None = None


class Shadow(Value):
    """In observe mode, the pool that we would have run."""

    sizes: tuple[InstanceCount, ...] = Field(min_length=1)
    surplus_since: Time | None = None
    step: RuleStep | None = None

    @property
    def size(self) -> int:
        return self.sizes[-1].most

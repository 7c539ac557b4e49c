"""Prices, and what a pool has cost. Part of the stored format: see state.py."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

from pydantic import Field

from fleetwarden.model.base import Value
from fleetwarden.model.estimate import Estimate
from fleetwarden.model.series import Moment
from fleetwarden.model.units import Time

HOURS_A_MONTH = 730
"""As in Azure's pricing calculator."""
LIST_CURRENCY = "USD"


@dataclass(frozen=True, slots=True)
class VmSize:
    name: str
    windows: bool = False


class Price(Value):
    """Azure's list prices for a pool's VM size, in its region."""

    hourly: float
    """Of one of the pool's VMs, at the pool's priority."""
    regular: float | None = None
    spot: float | None = None
    currency: str = LIST_CURRENCY


class ListPrices(Value):
    """Of one VM size in one region, for an hour."""

    linux: float | None = None
    linux_spot: float | None = None
    windows: float | None = None
    windows_spot: float | None = None
    read: Time | None = None
    tried: Time | None = None
    """Set before the call, so that no other worker makes it too."""

    def price(self, *, windows: bool, spot: bool) -> Price | None:
        regular = self.windows if windows else self.linux
        on_spot = self.windows_spot if windows else self.linux_spot
        hourly = on_spot if spot else regular
        return Price(hourly=hourly, regular=regular, spot=on_spot) if hourly else None


class PriceList(Value):
    sizes: dict[str, ListPrices] = Field(default_factory=dict)
    """By region and size, such as eastus/Standard_D2s_v5."""
    failed: Time | None = None
    problem: str | None = None
    """Both of the last read, if it failed."""


class Amounts(Value):
    """Money over some time. None is unknown, or does not apply. A saving can be negative."""

    cost: float | None = None
    spot_saving: float | None = None
    """Against the size wanted, on regular VMs."""
    scaling_saving: float | None = None
    """Against holding the last week's peak, on regular VMs."""
    would_save: float | None = None
    """In observe mode, had the pool followed our sizing. Only of time with a usable signal."""

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        """Each amount is the sum of those that are known."""
        sums: dict[str, float] = {}
        for part in parts:
            for name, amount in part.known.items():
                sums[name] = sums.get(name, 0) + amount
        return cls(**sums)

    @property
    def known(self) -> dict[str, float]:
        return {name: amount for name, amount in vars(self).items() if amount is not None}

    def times(self, factor: float) -> Self:
        return self.but(**{name: amount * factor for name, amount in self.known.items()})

    def rounded(self) -> Self:
        # Adding zero turns -0.0 into 0.0.
        return self.but(**{name: round(amount, 4) + 0.0 for name, amount in self.known.items()})


class Spending(Value):
    """The running totals."""

    since: Time
    at: Time
    """The last pass on which the cost was known."""
    hourly: Amounts
    """On that pass."""
    total: Amounts
    hours: float = 0
    """How much time the total covers."""
    peaks: dict[Time, int] = Field(default_factory=dict)
    """By UTC day, the most that the pool both wanted and had."""
    currency: str | None = None
    estimate: Estimate | None = None
    unsettled: tuple[Moment, ...] = ()
    """The last few minutes compared, whose demand is still to be measured."""


class Cost(Value):
    """What a report shows."""

    currency: str | None = None
    """None where every price is from fleet.yaml."""
    since: Time | None = None
    so_far: Amounts = Amounts()
    monthly: Amounts = Amounts()
    """At the present rate."""
    uncounted_hours: float = 0
    """Time that `so_far` leaves out, since it had no pass, no read or no price."""
    estimate: Estimate | None = None
    """What `so_far.would_save` rests on, and the shortfall that came with it."""
    would_save_a_month: float | None = None
    """At the mean rate of the time compared. Only with a verdict, and while still observing."""

    @property
    def lacks_verdict(self) -> bool:
        """It has been observed, but too little. An earlier release's figure has no estimate."""
        return not self.estimate.enough if self.estimate else self.so_far.would_save is not None

    def with_verdict_only(self) -> Self:
        """For totals and metrics, which have no room to say that there is none."""
        if not self.lacks_verdict:
            return self
        so_far, monthly = self.so_far.but(would_save=None), self.monthly.but(would_save=None)
        return self.but(so_far=so_far, monthly=monthly, estimate=None)


class FleetCost(Cost):
    """The sum of its pools. `since` is their earliest, and `uncounted_hours` their largest."""

    unknown: tuple[str, ...] = ()
    """The pools that `monthly` leaves out: they have no price, or could not be read."""
    price_problem: str | None = None
    no_verdict: tuple[str, ...] = ()
    """The pools that `would_save` and `estimate` leave out, as too little was compared."""

    @classmethod
    def of(cls, pools: Mapping[str, Cost | None]) -> Self:
        costs = [each.with_verdict_only() for each in pools.values() if each]
        estimates = [each.estimate for each in costs if each.estimate]
        means = [each.would_save_a_month for each in costs if each.would_save_a_month is not None]
        return cls(
            currency=next((each.currency for each in costs if each.currency), None),
            since=min((each.since for each in costs if each.since), default=None),
            so_far=Amounts.total(each.so_far for each in costs).rounded(),
            monthly=Amounts.total(each.monthly for each in costs).rounded(),
            uncounted_hours=max((each.uncounted_hours for each in costs), default=0),
            unknown=tuple(n for n, each in pools.items() if not each or each.monthly.cost is None),
            estimate=Estimate.total(estimates).rounded() if estimates else None,
            would_save_a_month=round(sum(means), 4) if means else None,
            no_verdict=tuple(name for name, each in pools.items() if each and each.lacks_verdict),
        )

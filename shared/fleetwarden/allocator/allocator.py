"""The allocator's public face, and the order of one step."""

import math
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from fleetwarden.allocator import availability, moving, reasons
from fleetwarden.allocator.market import (
    EPSILON,
    Holding,
    Market,
    Member,
    Need,
    vms_to_cover,
    vms_within,
    weigh,
)
from fleetwarden.allocator.plan import Plan, fallback, make_plan
from fleetwarden.allocator.risk import Risk
from fleetwarden.model.allocation import MarketMemory, MarketRecord
from fleetwarden.model.reason import Reason
from fleetwarden.model.units import DAY, MINUTE, assume_utc


class _Step(NamedTuple):
    now: datetime
    need: Need
    plan: Plan
    blocked: list[Member]


class Allocator:
    """Spreads one size over several markets. Call `step` about once a minute.

    `shortfall` is the share of demand that may go unserved: 0.01 for 1%. With None no spare is
    held. `boot` is how long a new VM takes to serve. `regular`, `maximum` and `surge` are in
    weights: a floor that is never on Spot (it needs a regular market), a bound on the size with its
    spare, and how far new VMs may pass that bound while they replace old ones. `memory` is an
    earlier allocator's, whose markets may have been different.
    """

    def __init__(
        self,
        markets: Mapping[str, Market],
        shortfall: float | None = None,
        boot: timedelta = 5 * MINUTE,
        regular: float = 0,
        maximum: float | None = None,
        surge: float = 0,
        memory: MarketMemory | None = None,
    ) -> None:
        _check_settings(markets, shortfall, boot, regular, maximum, surge)
        if not isinstance(memory, MarketMemory | None):
            raise ValueError(f"memory is an earlier allocator's memory, not {memory!r}")
        self._shortfall, self._regular = shortfall, regular
        self._maximum, self._surge = math.inf if maximum is None else maximum, surge
        self._memory = memory.copy() if memory else MarketMemory()
        known = self._memory.markets
        self._memory.markets = {name: known.get(name) or MarketRecord() for name in markets}
        self._members = [Member(n, markets[n], r) for n, r in self._memory.markets.items()]
        self._risk = Risk(self._memory, shortfall, boot) if shortfall else None
        self._last: _Step | None = None

    def step(
        self, now: datetime, wanted: float, demand: float, holdings: Mapping[str, Holding]
    ) -> dict[str, int]:
        """How many VMs to ask of each market now.

        `wanted` is the size to hold and `demand` the present load, both in weights. A time with no
        zone is UTC.
        """
        self._check_step(now, wanted, demand, holdings)
        now = now.astimezone(UTC) if now.tzinfo else assume_utc(now)
        members, memory = self._members, self._memory
        for member in members:
            availability.observe(member, holdings[member.name], now)
        if self._risk:
            self._risk.learn(members, now, max(0, (now - (memory.at or now)) / MINUTE), demand)
        memory.at = now

        wanted = min(max(wanted, self._regular), self._maximum)
        need = Need(wanted, demand, self._regular, self._maximum, self._most_with_spare(now))
        plan = make_plan({member: member.limit for member in members}, need, self._risk)
        for member in members:
            member.target, member.on_trial, member.is_last_resort = (
                plan.target[member],
                False,
                False,
            )
        self._ask_last_resorts(plan, need)
        for member in members:
            if member.record.failed_at and availability.is_due_a_trial(member, now):
                member.on_trial = self._is_worth_a_trial(member, plan, need)

        blocked = moving.grow(members, self._maximum + self._surge)
        moving.shrink(members, wanted, self._regular)
        self._last = _Step(now, need, plan, blocked)
        return {member.name: member.asked for member in members}

    def _most_with_spare(self, now: datetime) -> float:
        """Spare that filled the maximum would keep a lost market from ever being tried again."""
        if self._maximum == math.inf:
            return math.inf
        trials = [m.weight for m in self._members if availability.has_waited(m, now)]
        return self._maximum - max(0, max(trials, default=0) - self._surge)

    def _ask_last_resorts(self, plan: Plan, need: Need) -> None:
        """Where the open markets cannot cover the size, a likely refusal beats not asking."""
        total = weigh(plan.target)
        if total >= need.wanted - EPSILON:
            return
        for member in availability.last_resorts(self._members):
            more = min(
                vms_to_cover(need.wanted - total, member.weight),
                vms_within(need.maximum - total, member.weight),
                member.most - member.target,
            )
            if more > 0:
                member.target, member.is_last_resort = member.target + more, True
                total += more * member.weight

    def _is_worth_a_trial(self, member: Member, plan: Plan, need: Need) -> bool:
        regular = weigh({m: count for m, count in plan.target.items() if not m.spot})
        if weigh(plan.target) < need.wanted - EPSILON:
            return True
        if member.spot and need.wanted <= need.regular:
            return False
        if self._risk:  # A hedge can use a market at any price.
            return need.wanted > 0
        if not member.spot and regular < need.regular - EPSILON:
            return True
        floor_stays = member.spot and regular <= need.regular + EPSILON
        return any(
            count and other.price >= member.price and (other.spot or not floor_stays)
            for other, count in plan.target.items()
        )

    @property
    def reasons(self) -> tuple[Reason, ...]:
        """Why the last step asked for anything but the size wanted, in the cheapest markets."""
        if not self._last:
            return ()
        now, need, plan, blocked = self._last
        return (
            *reasons.availability(self._members, now),
            *reasons.move(self._members, blocked, self._maximum + self._surge),
            *reasons.hedge(plan, need, self._shortfall or 0),
            *reasons.floor(self._members, self._regular),
        )

    @property
    def fallback(self) -> float:
        """The weights on regular only because cheaper markets are lost or refusing."""
        return fallback(self._last.plan, self._last.need, self._risk) if self._last else 0

    @property
    def memory(self) -> MarketMemory:
        """A copy of what has been learned, to store and give to the next allocator."""
        return self._memory.copy()

    @property
    def forecast_shortfall(self) -> float | None:
        """What evictions leave of `shortfall` for errors in the demand forecast: half to all."""
        if not self._risk:
            return None
        return self._risk.left_for_forecast(sum(member.spot for member in self._members))

    def _check_step(
        self, now: datetime, wanted: float, demand: float, holdings: Mapping[str, Holding]
    ) -> None:
        if not isinstance(now, datetime):
            raise ValueError(f"now is a datetime, not {now!r}")
        _check_amount("wanted", wanted)
        _check_amount("demand", demand)
        names = self._memory.markets.keys()
        if holdings.keys() != names:
            if missing := names - holdings.keys():
                raise ValueError(f"holdings has nothing for {', '.join(sorted(missing))}")
            unknown = ", ".join(sorted(map(str, holdings.keys() - names)))
            raise ValueError(f"holdings has {unknown}, but the markets are {', '.join(names)}")
        for name, held in holdings.items():
            if not isinstance(held, Holding):
                raise ValueError(f"the holding of {name} must be a Holding, not {held!r}")


def _check_settings(
    markets: Mapping[str, Market],
    shortfall: float | None,
    boot: timedelta,
    regular: float,
    maximum: float | None,
    surge: float,
) -> None:
    if not (isinstance(markets, Mapping) and markets):
        raise ValueError(f"markets maps at least one name to a Market, not {markets!r}")
    for name, market in markets.items():
        if not (isinstance(name, str) and isinstance(market, Market)):
            raise ValueError(f"markets maps names to Markets, not {name!r} to {market!r}")
    if not (shortfall is None or (isinstance(shortfall, float) and 0 < shortfall < 1)):
        raise ValueError(f"shortfall is a share between 0 and 1 (0.01 is 1%), not {shortfall!r}")
    if not (isinstance(boot, timedelta) and timedelta() <= boot <= DAY):
        raise ValueError(f"boot is a timedelta from zero to one day, not {boot!r}")
    _check_amount("regular", regular)
    _check_amount("surge", surge)
    if maximum is not None:
        _check_amount("maximum", maximum)
        if regular > maximum:
            raise ValueError(f"regular ({regular}) cannot be above maximum ({maximum})")
    if regular and all(market.spot for market in markets.values()):
        raise ValueError(f"regular is {regular}, but every market is Spot")


def _check_amount(name: str, amount: float) -> None:
    if not (isinstance(amount, int | float) and 0 <= amount < math.inf):
        raise ValueError(f"{name} is a number of weights from 0 up, not {amount!r}")

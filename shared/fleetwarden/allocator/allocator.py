"""The allocator's public face, and the order of one step."""

import math
from collections.abc import Mapping
from datetime import datetime, timedelta

from fleetwarden.allocator import availability, buying, moving
from fleetwarden.allocator.market import Holding, Market, Member, weigh
from fleetwarden.model.allocation import MarketMemory, MarketRecord
from fleetwarden.model.reason import Reason
from fleetwarden.model.units import DAY, MINUTE, assume_utc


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
        self._shortfall, self._boot, self._regular = shortfall, boot / MINUTE, regular
        self._maximum, self._surge = math.inf if maximum is None else maximum, surge
        self._memory = memory.copy() if memory else MarketMemory()
        known = self._memory.markets
        self._memory.markets = {name: known.get(name) or MarketRecord() for name in markets}
        self._members = [Member(n, markets[n], r) for n, r in self._memory.markets.items()]

    def step(
        self, now: datetime, wanted: float, demand: float, holdings: Mapping[str, Holding]
    ) -> dict[str, int]:
        """How many VMs to ask of each market now.

        `wanted` is the size to hold and `demand` the present load, both in weights.
        """
        self._check_step(now, wanted, demand, holdings)
        now, members = assume_utc(now), self._members
        wanted = min(max(wanted, self._regular), self._maximum)
        for member in members:
            availability.observe(member, holdings[member.name], now)
        self._memory.at = now
        target = buying.buy({m: m.limit for m in members}, wanted, self._regular, self._maximum)
        have = weigh(target)
        resorts = availability.last_resorts(members)
        buying.add_in_order(target, resorts, wanted - have, self._maximum - have)
        dearest = max((m.price for m in members if target[m]), default=0)
        for member in members:
            member.target = target[member]
            member.on_trial = (
                availability.is_due_a_trial(member, now)
                and member.price <= dearest
                and (wanted > self._regular or not member.spot)
            )
        moving.grow(members, self._maximum + self._surge)
        moving.shrink(members, wanted, self._regular)
        return {member.name: member.asked for member in members}

    @property
    def reasons(self) -> tuple[Reason, ...]:
        """Why the last step asked for anything but the size wanted, in the cheapest market."""
        return ()

    @property
    def fallback(self) -> float:
        """The weights on regular only because cheaper markets are lost or refusing."""
        failed = [m.price for m in self._members if m.limit <= m.held.size]
        dear = {
            m: m.target for m in self._members if not m.spot and failed and m.price > min(failed)
        }
        return max(0, weigh(dear) - self._regular)

    @property
    def memory(self) -> MarketMemory:
        """A copy of what has been learned, to store and give to the next allocator."""
        return self._memory.copy()

    @property
    def forecast_shortfall(self) -> float | None:
        """What evictions leave of `shortfall` for errors in the demand forecast: half to all."""
        return self._shortfall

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

"""Chooses how much spare to hold, and where, by the cost of each plan plus that of its risk.

A market goes all at once, so spare helps only in another market, and the plans worth comparing are
few. Each spreads evenly over the safest markets, with enough spare to outlive the loss of none, one
or two of them. The others are all regular, and no hedge at all.

The loops here are most of a step's time, which is why they compare rather than call min and max.
"""

import math
from typing import NamedTuple

from fleetwarden.allocator.market import EPSILON, Counts, Member, Need, vms_to_cover
from fleetwarden.allocator.risk import Risk

_LAUNCH_COST = 0.2
"""As a share of the price. It keeps the plan in force until another is clearly better."""
_DEMAND_MARGIN = 2
"""We protect the size wanted, which is steadier than demand, unless demand is far below it."""
_SCOUT_SHARE = 0.1
"""A market outside the plan keeps one VM, to learn whether it lasts, if that VM is this small."""
_NEGLIGIBLE = 0.01
"""A risk that adds no more than this to the cost is not hedged at all."""


class Hedge(NamedTuple):
    total: float
    """The size with its spare, in weights."""
    spot: tuple[Member, ...]
    share: float
    """The most weight in each of those."""


class Planner:
    """Compares the plans for one step. Its amounts and hourly costs leave out the regular floor."""

    def __init__(self, limits: Counts, need: Need, risk: Risk) -> None:
        self._limits, self._risk, self._wanted = limits, risk, need.wanted
        price, room, held = math.inf, 0.0, 0.0
        for member, limit in limits.items():
            if not member.spot and limit:
                price = min(price, member.price)
                room += limit * member.weight
                held += member.held.size * member.weight
        self._floor = floor = min(need.regular, room)
        self._regular_room, self._regular_held = room - floor, held - floor
        self._size = need.wanted - floor
        self._room = max(need.wanted, need.most_with_spare) - floor
        self._protected = min(need.wanted, _DEMAND_MARGIN * need.demand) - floor
        self._spot = [m for m, limit in limits.items() if m.spot and limit and m.price < price]
        # With no regular to buy, the penalty still needs a yardstick: about what it would cost.
        self._regular_price = price if room else 3 * max([member.price for member in limits])
        self._penalty, self._together = risk.penalty * self._regular_price, risk.together
        self._aversion = risk.aversion / max(need.wanted, EPSILON)
        self._best: Hedge | None = None
        self._best_cost = 0.0

    def choose(self, unhedged: Counts) -> Hedge | None:
        """None if no plan beats the cheapest way to hold the size wanted."""
        if self._protected <= 0 or not self._spot:
            return None
        cost, risk = self._costs_of(unhedged)
        if risk <= _NEGLIGIBLE * cost:
            return None
        self._best_cost = cost + risk
        self._consider((), 0, self._size)
        self._spot.sort(key=lambda m: m.price + self._penalty * m.risk)
        chosen: tuple[Member, ...] = ()
        prices, heaviest, tightest = 0.0, 0.0, math.inf
        for count, member in enumerate(self._spot, 1):
            chosen += (member,)
            prices += member.price
            heaviest = max(heaviest, member.weight)
            tightest = min(tightest, self._limits[member] * member.weight)
            for outlives in (0, 1, 2)[:count]:
                amount = self._protected if outlives else self._size
                share = amount / (count - outlives)
                if share > tightest:
                    share = self._share_within_limits(chosen, amount, outlives)
                elif prices * share >= self._best_cost and share * count <= self._room:
                    break
                share = heaviest * vms_to_cover(share, heaviest)
                total = amount + outlives * share
                if total <= self._room:
                    self._consider(chosen, share, total if total > self._size else self._size)
                else:
                    self._consider_at_maximum(chosen, outlives)
        return self._best

    def limits_under(self, hedge: Hedge) -> Counts:
        scout = 0 if self._risk.is_deep_in_debt else _SCOUT_SHARE * self._wanted + EPSILON
        limits = dict(self._limits)
        for member, limit in self._limits.items():
            if member in hedge.spot:
                limits[member] = min(limit, vms_to_cover(hedge.share, member.weight))
            elif member.spot and limit:
                limits[member] = int(member.weight <= scout)
        return limits

    def _share_within_limits(self, chosen: tuple[Member, ...], need: float, outlives: int) -> float:
        """What a full market cannot take goes to the others."""
        rooms = sorted([self._limits[m] * m.weight for m in chosen])
        for index, room in enumerate(rooms[: len(rooms) - outlives]):
            share = need / (len(rooms) - outlives - index)
            if share <= room:
                return share
            need -= room
        return rooms[-1 - outlives]

    def _consider_at_maximum(self, chosen: tuple[Member, ...], outlives: int) -> None:
        """Either less spare than it takes, or smaller shares with regular for the rest."""
        self._consider(chosen, self._room / len(chosen), self._room)
        if outlives and (share := math.floor((self._room - self._protected) / outlives)):
            self._consider(chosen, share, self._room)

    def _consider(self, chosen: tuple[Member, ...], share: float, total: float) -> None:
        """Up to `share` in each chosen market, and the rest of `total` on regular."""
        cost = risk = on_spot = 0.0
        for member in chosen:
            amount = self._limits[member] * member.weight
            amount = share if share < amount else amount
            new = amount - member.held.size * member.weight
            cost += member.price * (amount + _LAUNCH_COST * new if new > 0 else amount)
            risk += member.risk * amount
            on_spot += amount
        rest = total - on_spot
        if rest <= 0 < on_spot:  # The shares were rounded up, and not all will be filled.
            cost, risk = cost * total / on_spot, risk * total / on_spot
        elif rest <= self._regular_room + EPSILON:
            new = rest - self._regular_held
            cost += self._regular_price * (rest + _LAUNCH_COST * new if new > 0 else rest)
        else:
            return
        if risk and cost < self._best_cost:
            cost += self._cost_of_risk(risk / share, len(chosen), share, total)
        if cost < self._best_cost - EPSILON:
            self._best_cost, self._best = cost, Hedge(total + self._floor, chosen, share)

    def _costs_of(self, counts: Counts) -> tuple[float, float]:
        """Of the VMs, and of their risk."""
        cost = risk = squares = total = on_spot = 0.0
        for member, count in counts.items():
            if count:
                amount, new = count * member.weight, (count - member.held.size) * member.weight
                cost += member.price * (amount + _LAUNCH_COST * new if new > 0 else amount)
                total += amount
                if member.spot:
                    on_spot += amount
                    risk += member.risk * amount
                    squares += member.risk * amount * amount
        cost -= self._regular_price * self._floor
        if not risk:
            return cost, 0
        share = squares / risk  # Uneven holdings, taken as even ones of the size of a typical loss.
        markets = max(1, round(on_spot / share))
        return cost, self._cost_of_risk(risk / share, markets, share, total - self._floor)

    def _cost_of_risk(self, risk: float, markets: int, share: float, total: float) -> float:
        """`risk` is the sum over the markets. Each loss may take any of the others with it."""
        gap, together = self._protected - total, self._together
        chance, odds = (1 - together) ** (markets - 1), together / (1 - together)
        unserved = 0.0
        for lost in range(1, markets + 1):
            gap += share
            chance /= lost  # The sum has this event once for each market that it takes.
            if gap > 0:
                unserved += chance * gap * (1 + self._aversion * gap)
            chance *= odds * (markets - lost)
        return self._penalty * risk * unserved

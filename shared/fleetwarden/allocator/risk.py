"""Learns how often each Spot market is lost, and keeps the account of unserved demand.

A market that has just come back is far more likely to go again than one that has lasted a day. So
its rate of loss is a fixed curve over its age, times a factor that is learned for each market.
"""

import math
from datetime import datetime, timedelta

from fleetwarden.allocator.market import Member
from fleetwarden.model.allocation import MarketMemory
from fleetwarden.model.units import MINUTE

_MEMORY = 1440
"""In minutes, as are all times here."""
_LONGEST_STEP = 10
"""What we see after a longer gap says little about the gap."""
_ASSUMED_RATE = 0.5
"""Losses an hour, of a market one hour old. Azure's worst band begins at 0.2."""
_BORROWED_LOSSES = 2.5
"""A market's own record outweighs the average of all once it has this many losses."""
_ASSUMED_TOGETHER, _ASSUMED_PAIRS = 0.06, 30
_STAKE = 0.11
"""With an even balance, we would pay this share of an all-regular bill to save the whole budget."""
_MOST_SWINGS = 3
"""Bounds the balance, so that neither a quiet month nor one outage rules the weeks after it."""


class Risk:
    def __init__(self, memory: MarketMemory, shortfall: float, boot: timedelta) -> None:
        self._memory, self._shortfall = memory, shortfall
        self._boot = max(boot, MINUTE)
        self._outage = self._boot / MINUTE
        """How long a loss leaves demand unserved."""
        self._swing = self._outage + shortfall * _MEMORY
        """Spending this much makes us e times as wary: a whole outage, and a day's budget."""

    def learn(self, members: list[Member], now: datetime, elapsed: float, demand: float) -> None:
        """Also sets each Spot member's `risk`."""
        memory, spot = self._memory, [member for member in members if member.spot]
        fade = math.exp(-elapsed / _MEMORY)
        hours = min(elapsed, _MEMORY) / 60
        memory.assumed_losses *= fade
        memory.pairs *= fade
        memory.pairs_lost *= fade
        losses, exposure, evicted = memory.assumed_losses, 0.0, False
        for member in spot:
            record, held = member.record, member.held
            record.losses *= fade
            record.exposure *= fade
            if held.size or held.evicted:
                record.exposure += hours * _by_age(record.age + elapsed / 2)
            record.age = record.age + elapsed if held.size or not record.failed_at else 0
            if held.evicted:
                self._count_loss(member, spot, now)
                evicted = True
            losses += record.losses
            exposure += record.exposure
        # Never quite zero, even after a gap so long that everything has faded.
        usual = max(1e-12, losses) / (exposure + max(1e-3, memory.assumed_losses) / _ASSUMED_RATE)
        for member in spot:
            record = member.record
            rate = (record.losses + _BORROWED_LOSSES) / (record.exposure + _BORROWED_LOSSES / usual)
            member.risk = rate * _by_age(record.age) * self._outage / 60
        unserved = max(0, demand - sum([m.held.serving * m.weight for m in members]))
        # The evicted VMs served for some of the time since the last step.
        self._account(min(elapsed, _LONGEST_STEP), demand, unserved / 2 if evicted else unserved)

    def _count_loss(self, member: Member, spot: list[Member], now: datetime) -> None:
        record, held, memory = member.record, member.held, self._memory
        share = held.evicted / (held.evicted + held.size)
        record.losses += share
        record.age *= 1 - share
        record.evicted_at = now
        for other in spot:
            if other is member:
                continue
            if other.record.evicted_at and abs(now - other.record.evicted_at) <= self._boot:
                # Twice, since the first of the two losses had this market as its other.
                memory.pairs_lost += 2 * share
                memory.pairs += share
            elif other.held.size or other.held.evicted:
                memory.pairs += share

    def _account(self, elapsed: float, demand: float, unserved: float) -> None:
        memory = self._memory
        if not elapsed:
            return
        memory.minutes = min(_MEMORY, memory.minutes + elapsed)
        memory.demand += (demand - memory.demand) * elapsed / memory.minutes
        if memory.demand > 0:
            balance = (
                memory.balance + (self._shortfall * demand - unserved) * elapsed / memory.demand
            )
            bound = _MOST_SWINGS * self._swing
            memory.balance = max(-bound, min(bound, balance))

    @property
    def together(self) -> float:
        """The chance that a given other market goes too, before a lost one has been replaced."""
        lost = self._memory.pairs_lost + _ASSUMED_TOGETHER * _ASSUMED_PAIRS
        return min(0.95, lost / (self._memory.pairs + _ASSUMED_PAIRS))

    @property
    def penalty(self) -> float:
        """What a weight of unserved demand costs, as a multiple of serving it on regular."""
        swings = max(-_MOST_SWINGS, min(_MOST_SWINGS, self._memory.balance / self._swing))
        return _STAKE / self._shortfall * math.exp(-swings)

    @property
    def aversion(self) -> float:
        """How much dearer it is to lose everything at once than the same amount in small parts.

        A tight budget takes days to earn back one whole outage, and a loose one takes hours.
        """
        return 3 * self._outage / self._swing

    @property
    def is_deep_in_debt(self) -> bool:
        return self._memory.balance < -self._swing

    def left_for_forecast(self, markets: int) -> float:
        """The budget, less what recent losses would cost with no spare, but at least half."""
        losses = sum(record.losses for record in self._memory.markets.values())
        unhedged = losses * self._outage / (max(1, markets) * _MEMORY)
        return self._shortfall * max(0.5, round(1 - unhedged / self._shortfall, 2))


def once_settled(member: Member) -> float:
    """What the market's risk would be if it had been up for a day."""
    return member.risk * min(1, _by_age(_MEMORY) / _by_age(member.record.age))


def _by_age(age: float) -> float:
    """The rate of loss, relative to that at one hour."""
    return math.pow(90 / (age + 30), 0.75)

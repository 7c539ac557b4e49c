"""Scores a replayed run: its VM-hours, and the demand that it left above target or unserved."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby

from fleetwarden.backtest.pool_model import PoolModel, Run
from fleetwarden.model.backtest import Gap, Name, Score
from fleetwarden.model.cost import HOURS_A_MONTH
from fleetwarden.model.units import MINUTE


class Scorer:
    """Scores the minutes from `first` on that have demand on record."""

    def __init__(
        self, busy: Sequence[float | None], first: int, target: float, price: float | None = None
    ) -> None:
        self._minutes = [minute for minute in range(first, len(busy)) if busy[minute] is not None]
        self._busy = [busy[minute] or 0.0 for minute in self._minutes]
        self._total = sum(self._busy) or 1
        self._share, self._price = target / 100, price

    @property
    def minutes(self) -> int:
        return len(self._minutes)

    def score(self, name: Name, label: str, run: Run) -> Score:
        sizes = [run.sizes[minute] for minute in self._minutes]
        serving = [run.serving[minute] for minute in self._minutes]
        hours, monthly_hours = sum(sizes) / 60, HOURS_A_MONTH * sum(sizes) / len(sizes)
        return Score(
            name=name,
            label=label,
            vm_hours=round(hours, 2),
            cost=None if self._price is None else round(hours * self._price, 2),
            monthly_cost=None if self._price is None else round(monthly_hours * self._price, 2),
            above_target=self._beyond(serving, self._share),
            unserved=self._beyond(serving, 1),
            actions=sum(run.sizes[at] != run.sizes[at - 1] for at in self._minutes if at),
            largest=max(sizes),
        )

    def smallest_size(self, shortfall: float) -> int:
        """The fixed size that hindsight shows to stay within the budget."""
        allowed, peak, level = shortfall * self._total, 0.0, 0.0
        for count, demand in enumerate(sorted(self._busy, reverse=True), 1):
            peak += demand
            level = max(level, (peak - allowed) / count)
        return math.ceil(round(level / self._share, 9))

    def _beyond(self, serving: Sequence[int], share: float) -> float:
        pairs = zip(self._busy, serving, strict=True)
        excess = sum(demand - count * share for demand, count in pairs if demand > count * share)
        return round(excess / self._total, 9)


def with_saving(score: Score, fixed: Score) -> Score:
    if score.cost is None or fixed.cost is None:
        return score
    return score.but(saving=round(fixed.cost - score.cost, 2))


def gaps(model: PoolModel) -> Iterator[Gap]:
    minute = 0
    for missing, stretch in groupby(demand is None for demand in model.busy):
        length = len(list(stretch))
        if missing:
            yield Gap(start=model.start + minute * MINUTE, minutes=length)
        minute += length

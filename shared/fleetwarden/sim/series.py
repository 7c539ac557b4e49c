"""Metric series, and how Azure Monitor turns their minutes into points."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple, TypeAlias, TypeVar

from fleetwarden.sim.clock import start_of
from fleetwarden.sim.messages import Document

T = TypeVar("T")
Varying: TypeAlias = T | Callable[[datetime], T]

UNSETTLED_MINUTES = 2


def value_at(value: Varying[T], moment: datetime) -> T:
    return value(moment) if callable(value) else value


class Sample(NamedTuple):
    average: float
    size: int


AGGREGATIONS: dict[str, Callable[[list[Sample]], float]] = {
    "average": lambda samples: _average(samples),
    "minimum": lambda samples: min(sample.average for sample in samples),
    "maximum": lambda samples: max(sample.average for sample in samples),
    "total": lambda samples: sum(sample.average * sample.size for sample in samples),
    "count": lambda samples: sum(sample.size for sample in samples),
}


@dataclass(frozen=True)
class Series:
    dimensions: dict[str, str]  # names in lower case, as Azure returns them
    sample: Callable[[int], Sample | None]

    @classmethod
    def of(cls, dimensions: dict[str, str], value: Varying[float | None]) -> "Series":
        def sample(minute: int) -> Sample | None:
            found = value_at(value, start_of(minute))
            return None if found is None else Sample(float(found), 1)

        return cls({name.lower(): text for name, text in dimensions.items()}, sample)

    def seen(self, minute: int, current_minute: int, newest_points: str) -> Sample | None:
        """The minute as it reads now, which for the newest ones is not yet the truth."""
        sample = self.sample(minute) if minute < current_minute else None
        if sample is None or minute < current_minute - UNSETTLED_MINUTES:
            return sample
        if newest_points == "partial":
            return Sample(sample.average / 2, max(1, sample.size // 2))
        return Sample(0.0, sample.size) if newest_points == "zero" else None


def point(minute: int, samples: list[Sample], aggregations: list[str]) -> Document:
    values = {name: AGGREGATIONS[name](samples) for name in aggregations} if samples else {}
    return {"timeStamp": time_stamp(minute), **values}


@lru_cache(maxsize=4096)
def time_stamp(minute: int) -> str:
    return start_of(minute).strftime("%Y-%m-%dT%H:%M:%SZ")


def _average(samples: list[Sample]) -> float:
    if len(samples) == 1:  # exact, where total / count could be off in the last digit
        return samples[0].average
    return AGGREGATIONS["total"](samples) / AGGREGATIONS["count"](samples)

"""A scale set's Percentage CPU, minute by minute and VM by VM."""

from collections.abc import Mapping
from datetime import datetime
from functools import cache, partial
from typing import NamedTuple

from fleetwarden.sim.clock import start_of
from fleetwarden.sim.compute.vm import VM
from fleetwarden.sim.series import Sample, Series, Varying, value_at

RETAINED_MINUTES = 15 * 24 * 60
PAST_MINUTES = 93 * 24 * 60  # Azure's own retention
# Not 1, so that a client cannot take a point's count for the number of VMs.
SAMPLES_PER_VM = 4
IDLE_PERCENT = 1.0


class Reading(NamedTuple):
    percent: float  # of each VM that serves
    serving: frozenset[str]  # the names of those that report it
    others: Mapping[str, float]  # what the VMs that carry no load report, by name

    def of_all(self) -> Sample | None:
        count = len(self.serving) + len(self.others)
        if not self.others:  # exact, where a sum could be off in the last digit
            return Sample(self.percent, count * SAMPLES_PER_VM) if count else None
        total = self.percent * len(self.serving) + sum(self.others.values())
        return Sample(total / count, count * SAMPLES_PER_VM)

    def of_one(self, name: str) -> Sample | None:
        percent = self.percent if name in self.serving else self.others.get(name)
        return None if percent is None else Sample(percent, SAMPLES_PER_VM)


NO_READING = Reading(0.0, frozenset(), {})


class CpuLog:
    def __init__(self, first_minute: int, demand: Varying[float], serving: list[VM]) -> None:
        self._first_minute = self._next_minute = first_minute
        self._readings: dict[int, Reading] = {}
        # Minutes before the first are worked out when asked for, from how the set began.
        self.past_demand, self._first_vms = demand, _reporters(serving)
        self.past_size: Varying[int] | None = None  # default: the first size; 0 leaves a gap

    def begin_with(self, serving: list[VM]) -> None:
        self._first_vms = _reporters(serving)

    def past_vms(self, at: datetime) -> frozenset[str]:
        """The names of those that served at a time before the first minute."""
        if self.past_size is None:
            return self._first_vms
        return _past_names(value_at(self.past_size, at))

    def record(
        self, minute: int, demand: Varying[float], serving: list[VM], others: Mapping[str, float]
    ) -> None:
        # Minutes share their names for as long as those hold, which keeps the log small.
        last, names = self._readings.get(minute - 1, NO_READING), _reporters(serving)
        self._readings[minute] = Reading(
            _percent(demand, minute, len(serving)),
            last.serving if names == last.serving else names,
            last.others if others == last.others else others,
        )
        self._readings.pop(minute - RETAINED_MINUTES, None)
        self._next_minute = minute + 1

    def series(self, minutes: range, last_minute: int, by_vm: bool) -> list[Series]:
        sample = partial(self._sample, last_minute)
        if not by_vm:
            return [Series({}, partial(sample, None))]
        readings = map(self._reading, minutes)
        names = {name for each in readings for name in (*each.serving, *each.others)}
        return [Series({"vmname": name}, partial(sample, name)) for name in sorted(names)]

    def of_one(self, vm_name: str, last_minute: int) -> Series:
        return Series({}, partial(self._sample, last_minute, vm_name))

    def _sample(self, last_minute: int, vm_name: str | None, minute: int) -> Sample | None:
        if minute > last_minute:
            return None
        reading = self._reading(minute)
        return reading.of_all() if vm_name is None else reading.of_one(vm_name)

    def _reading(self, minute: int) -> Reading:
        if not self._next_minute - PAST_MINUTES <= minute < self._first_minute:
            return self._readings.get(minute, NO_READING)
        names = self._first_vms if self.past_size is None else self.past_vms(start_of(minute))
        return Reading(_percent(self.past_demand, minute, len(names)), names, {})


@cache
def _past_names(size: int) -> frozenset[str]:
    return frozenset(f"earlier_{number}" for number in range(size))


def _reporters(serving: list[VM]) -> frozenset[str]:
    return frozenset(vm.name for vm in serving if not vm.silent)


def _percent(demand: Varying[float], minute: int, serving: int) -> float:
    return min(100.0, 100 * value_at(demand, start_of(minute)) / serving) if serving else 0.0

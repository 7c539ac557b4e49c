"""The OpenTelemetry metrics of each pass."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from fleetwarden.model.report import PoolReport
from fleetwarden.model.snapshot import Phase

if TYPE_CHECKING:
    from opentelemetry.metrics import Meter


class Metrics:
    def __init__(self, meter: "Meter") -> None:
        self._size = meter.create_gauge("fleetwarden.pool.size")
        self._wanted = meter.create_gauge("fleetwarden.pool.wanted")
        self._instances = meter.create_gauge("fleetwarden.pool.instances")
        self._alerts = meter.create_gauge("fleetwarden.pool.alerts")
        self._failed = meter.create_gauge("fleetwarden.pool.failed")
        self._actions = meter.create_counter("fleetwarden.pool.actions")
        self._duration = meter.create_histogram("fleetwarden.pass.duration", unit="s")

    def measure(self, reports: Iterable[PoolReport]) -> None:
        """What is unknown gets no point, so that a chart shows a gap and not a zero."""
        for report in reports:
            pool = {"pool": report.pool, "mode": report.mode}
            self._failed.set(int(report.failed), pool)
            self._alerts.set(len(report.alerts), pool)
            if report.wanted is not None:
                self._wanted.set(report.wanted, pool)
            if report.size is not None:
                self._size.set(report.size, pool)
                for phase in Phase:
                    self._instances.set(report.counts.get(phase, 0), pool | {"phase": phase.value})
            for action in report.actions:
                self._actions.add(1, pool | {"action": action.kind})

    def time_pass(self, seconds: float) -> None:
        self._duration.record(seconds)

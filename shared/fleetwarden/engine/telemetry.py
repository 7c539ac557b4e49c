"""What each pass publishes: the heartbeat log line, metrics and notifications."""

import asyncio
import logging
from collections.abc import Iterable, Mapping
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

from fleetwarden.cloud.insights import Insights
from fleetwarden.cloud.webhook import Webhook
from fleetwarden.engine.context import Context
from fleetwarden.engine.notifier import Notifier
from fleetwarden.model.base import ConfigError
from fleetwarden.model.cost import Amounts, Cost, FleetCost
from fleetwarden.model.policy import Fleet
from fleetwarden.model.report import PoolReport
from fleetwarden.model.settings import Settings
from fleetwarden.model.snapshot import Phase
from fleetwarden.model.urls import without_secrets

if TYPE_CHECKING:
    from opentelemetry.metrics import Meter

log = logging.getLogger(__name__)
heartbeat = logging.getLogger("fleetwarden.heartbeat")

_ESTIMATED = "hours", "left_out_hours", "saturated_hours", "above_target", "would_be_above_target"


class Telemetry:
    """A bad setting here is logged on every pass, and does not stop the pass."""

    def __init__(self, settings: Settings, context: Context, closing: AsyncExitStack) -> None:
        self._acts = context.acts
        self._notifier: Notifier | None = None
        self._insights: Insights | None = None
        self._metrics: Metrics | None = None
        self._problems: list[str] = []
        if context.acts and settings.insights:
            self._start_exporting(settings, closing)
        if context.acts and settings.notify_url:
            self._start_notifying(settings, context, closing)

    @property
    def exports(self) -> bool:
        return self._insights is not None

    async def publish(self, fleet: Fleet, reports: Mapping[str, PoolReport]) -> None:
        """After any pools were reconciled, by the timer or for a message."""
        if self._metrics:
            self._metrics.measure(reports.values())
            if reports.keys() >= fleet.pools.keys():  # A batch's sum is not the fleet's.
                self._metrics.measure_fleet(reports)
        if self._notifier:
            await self._notifier.publish(fleet, reports)

    def log_heartbeat(
        self, reports: Mapping[str, PoolReport], seconds: float, batch: int = 0
    ) -> None:
        """After a pass or a batch. Not after a request, which would hide a stopped timer."""
        if not self._acts:
            return
        for problem in self._problems:
            log.error("%s", problem)
        if self._metrics:
            self._metrics.time_pass(seconds)
        fields = {
            "pools": len(reports),
            "failed": sum(report.failed for report in reports.values()),
            "alerting": sum(bool(report.alerts) for report in reports.values()),
            "seconds": round(seconds, 2),
            **({"batch": batch} if batch else {}),
        }
        words = " ".join(f"{name}={value}" for name, value in fields.items())
        heartbeat.info("fleetwarden heartbeat %s", words, extra=fields)

    async def flush(self) -> None:
        """Finishes sending, for a worker that may be stopped once its function returns."""
        await asyncio.gather(*(each.flush() for each in (self._notifier, self._insights) if each))

    def _start_exporting(self, settings: Settings, closing: AsyncExitStack) -> None:
        try:
            self._insights = Insights(settings)
        except Exception as error:  # The exporter also reads OTEL_ settings of its own.
            why = str(error) if isinstance(error, ConfigError) else without_secrets(repr(error))
            self._problems.append(f"no telemetry is exported: {why}")
        else:
            closing.push_async_callback(self._insights.close)
            self._metrics = Metrics(self._insights.meter)

    def _start_notifying(
        self, settings: Settings, context: Context, closing: AsyncExitStack
    ) -> None:
        try:
            webhook = Webhook(settings, context.network)
        except ConfigError as error:
            self._problems.append(f"no notification is sent: {error}")
        else:
            self._notifier = Notifier(webhook, context.store.notifications, context.clock)
            closing.push_async_callback(self._notifier.flush)


class Metrics:
    """The OpenTelemetry metrics of each pass."""

    def __init__(self, meter: "Meter") -> None:
        self._size = meter.create_gauge("fleetwarden.pool.size")
        self._wanted = meter.create_gauge("fleetwarden.pool.wanted")
        self._instances = meter.create_gauge("fleetwarden.pool.instances")
        self._alerts = meter.create_gauge("fleetwarden.pool.alerts")
        self._failed = meter.create_gauge("fleetwarden.pool.failed")
        self._actions = meter.create_counter("fleetwarden.pool.actions")
        self._duration = meter.create_histogram("fleetwarden.pass.duration", unit="s")
        self._money = {
            (of, amount, span): meter.create_gauge(f"fleetwarden.{of}.{amount}.{span}")
            for of in ("pool", "fleet")
            for amount in Amounts.model_fields
            for span in ("so_far", "monthly")
        }
        self._estimates = {
            (of, name): meter.create_gauge(f"fleetwarden.{of}.estimate.{name}")
            for of in ("pool", "fleet")
            for name in _ESTIMATED
        }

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
            if report.cost:
                self._measure_cost("pool", report.cost, pool)

    def measure_fleet(self, reports: Mapping[str, PoolReport]) -> None:
        """Not while a pool cannot be read: a total that lacks it would show a false dip."""
        rates = (r.cost.monthly.cost if r.cost else r.size for r in reports.values())
        if None not in rates:
            cost = FleetCost.of({name: report.cost for name, report in reports.items()})
            self._measure_cost("fleet", cost, {})

    def time_pass(self, seconds: float) -> None:
        self._duration.record(seconds)

    def _measure_cost(self, of: str, cost: Cost, dimensions: Mapping[str, str]) -> None:
        for name in _ESTIMATED if cost.estimate else ():
            if (value := getattr(cost.estimate, name)) is not None:
                self._estimates[of, name].set(value, dimensions)
        cost = cost.with_verdict_only()
        for span, amounts in ("so_far", cost.so_far), ("monthly", cost.monthly):
            for name, amount in amounts.known.items():
                self._money[of, name, span].set(amount, dimensions)

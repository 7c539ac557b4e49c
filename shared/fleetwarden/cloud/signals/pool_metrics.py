"""Reads a metric from wherever it is kept: the driver, its resource, or the pool's VMs."""

from dataclasses import replace

from fleetwarden.cloud.access import Json
from fleetwarden.cloud.errors import CloudError, reading_reply
from fleetwarden.cloud.signals import ReadContext
from fleetwarden.cloud.signals.metric_query import as_ruled, parse_metric
from fleetwarden.cloud.signals.metrics import is_answered
from fleetwarden.cloud.signals.scoped import ScopedMetrics, in_scope, query_in_scope
from fleetwarden.model.capabilities import MetricScope
from fleetwarden.model.reading import Reading
from fleetwarden.model.rule import Rule
from fleetwarden.model.signal import MetricSignal


async def read_metric(signal: MetricSignal, context: ReadContext) -> Reading:
    pool, scope = context.pool, context.scope
    if signal.is_measured_by_driver(pool):
        return await context.driver.measure(signal)
    if scope and signal.resource in (None, pool):
        return await _read_in_scope(context.scoped, signal, context.rule, scope)
    return await context.metrics.read(signal, pool, context.rule)


async def _read_in_scope(
    metrics: ScopedMetrics, signal: MetricSignal, rule: Rule | None, scope: MetricScope
) -> Reading:
    if not scope.resources:
        return Reading()
    answers = (await metrics.read(query_in_scope(signal, rule, scope), scope)).values()
    signal, first = as_ruled(in_scope(signal, scope), rule), scope.resources[0]
    replies = [each for each in answers if not isinstance(each, CloudError)]
    if not replies:
        raise next(each for each in answers if isinstance(each, CloudError))
    with reading_reply():
        if len(answers) == 1:
            return parse_metric(_counted(replies[0]) if scope.by else replies[0], signal, first)
        read = list(filter(is_answered, replies))
        series = [one for each in read for one in each.get("timeseries") or ()]
        reading = parse_metric({"timeseries": series}, signal, first)
    if signal.is_total(first):  # Fewer series mean a smaller pool, not a partial sum.
        reading = replace(reading, points=tuple(replace(p, samples=None) for p in reading.points))
    if unread := len(answers) - len(read):
        return replace(reading, problem=f"is partial: it cannot be read for {unread} instances")
    return reading


def _counted(metric: Json) -> Json:
    """Each series is one instance, and so stands for one sample."""
    series = [
        {"data": [{"count": 1, **point} for point in each.get("data") or ()]}
        for each in metric.get("timeseries") or ()
    ]
    return metric | {"timeseries": series}

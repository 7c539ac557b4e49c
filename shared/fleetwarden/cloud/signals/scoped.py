"""Asks for a metric under the resources of a pool's `MetricScope`."""

import asyncio
from dataclasses import replace
from datetime import datetime

from fleetwarden.cloud.access import Azure, Json
from fleetwarden.cloud.errors import CloudError, reading_reply
from fleetwarden.cloud.signals.metric_query import MetricQuery
from fleetwarden.cloud.signals.metrics import BATCH_SIZE, read_batch, read_one
from fleetwarden.model.capabilities import MetricScope
from fleetwarden.model.resource import ResourceId
from fleetwarden.model.rule import Rule
from fleetwarden.model.signal import MetricSignal

READS_AT_ONCE = 8

Answers = dict[ResourceId, Json | CloudError]


def in_scope(signal: MetricSignal, scope: MetricScope) -> MetricSignal:
    return signal.but(
        metric=scope.names.get(signal.metric.lower(), signal.metric),
        resource=None,
        dimensions={
            **({scope.by: "*"} if scope.by else {}),
            **signal.dimensions,
            **scope.dimensions,
        },
    )


def query_in_scope(signal: MetricSignal, rule: Rule | None, scope: MetricScope) -> MetricQuery:
    query = MetricQuery.of(in_scope(signal, scope), scope.resources[0], rule)
    return replace(query, aggregations=signal.aggregation.lower()) if scope.by else query


class ScopedMetrics:
    """For one pool on one pass. It keeps the answers, so that splitting them costs no call."""

    def __init__(self, azure: Azure, now: datetime) -> None:
        self._azure, self.now = azure, now
        self._answers: dict[MetricQuery, Answers] = {}

    async def read(self, query: MetricQuery, scope: MetricScope) -> Answers:
        if query not in self._answers:
            self._answers[query] = await self._read_each(query, scope)
        return self._answers[query]

    async def _read_each(self, query: MetricQuery, scope: MetricScope) -> Answers:
        """From a batch if the resources can be read so, and otherwise each by itself."""
        azure, now, resources = self._azure, self.now, scope.resources
        is_platform = (query.namespace or resources[0].type).lower() == resources[0].type
        known: dict[str, Json] = {}
        if is_platform and scope.region and len(resources) > 1:
            for start in range(0, len(resources), BATCH_SIZE):
                batch = list(resources[start : start + BATCH_SIZE])
                known |= await read_batch(azure, query, scope.region, batch, now)
        slots = asyncio.Semaphore(READS_AT_ONCE)

        async def read(resource: ResourceId) -> Json | CloudError:
            try:
                async with slots:
                    with reading_reply():
                        found = known.get(resource.key)
                        return found or await read_one(azure, query, resource, now)
            except CloudError as error:
                return error

        return dict(zip(resources, await asyncio.gather(*map(read, resources)), strict=True))

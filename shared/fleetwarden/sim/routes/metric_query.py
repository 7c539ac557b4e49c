"""The parameters that both metrics routes share."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from fleetwarden.sim.clock import minute_of
from fleetwarden.sim.messages import Request, bad_request
from fleetwarden.sim.routes.metric_filter import Filter, parse_filter
from fleetwarden.sim.series import AGGREGATIONS

GRAINS = {
    "PT1M": 1,
    "PT5M": 5,
    "PT15M": 15,
    "PT30M": 30,
    "PT1H": 60,
    "PT6H": 360,
    "PT12H": 720,
    "P1D": 1440,
}
MOST_METRICS = 20
DEFAULT_SPAN = timedelta(hours=1)
LONGEST_SPAN = timedelta(days=93)


@dataclass(frozen=True)
class MetricQuery:
    names: list[str]
    minutes: range
    interval: str
    aggregations: list[str]
    conditions: Filter
    top: int

    @classmethod
    def parse(
        cls, request: Request, start: str, end: str, filter_text: str, now: datetime
    ) -> "MetricQuery":
        names = _items(request.option("metricnames"))
        if not 1 <= len(names) <= MOST_METRICS:
            raise bad_request(f"metricnames must name from 1 to {MOST_METRICS} metrics.")
        interval = request.option("interval", "PT1M").upper()
        if interval not in GRAINS:
            raise bad_request(f"The interval {interval} is not one of {', '.join(GRAINS)}.")
        aggregations = _items(request.option("aggregation", "average").lower())
        if unknown := [name for name in aggregations if name not in AGGREGATIONS]:
            raise bad_request(f"There is no aggregation '{unknown[0]}'.")
        top = request.option("top", "10")
        if not top.isdecimal() or not int(top):
            raise bad_request(f"top must be a positive integer, not '{top}'.")
        minutes = _minutes(start, end, now)
        return cls(names, minutes, interval, aggregations, parse_filter(filter_text), int(top))

    def grains(self) -> list[range]:
        """The minutes behind each point."""
        step = GRAINS[self.interval]
        return [self.minutes[i : i + step] for i in range(0, len(self.minutes), step)]


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _minutes(start_text: str, end_text: str, now: datetime) -> range:
    end = _time(end_text) if end_text else now
    start = _time(start_text) if start_text else end - DEFAULT_SPAN
    if not timedelta() < end - start <= LONGEST_SPAN:
        raise bad_request(f"The end must follow the start, by {LONGEST_SPAN.days} days at most.")
    return range(minute_of(start), minute_of(end))


def _time(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise bad_request(f"'{text}' is not an ISO 8601 time.") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)

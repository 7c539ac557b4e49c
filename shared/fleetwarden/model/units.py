"""Durations, counts and times, as people write them."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BeforeValidator,
    Field,
    PlainSerializer,
    WithJsonSchema,
)

SECOND = timedelta(seconds=1)
MINUTE = timedelta(minutes=1)
HOUR = timedelta(hours=1)
DAY = timedelta(days=1)
MOST_SKEW = 2 * MINUTE
"""Workers' clocks differ by less than this."""

_UNITS = {"d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND}
_SHARE = r"^ *([0-9]{1,2}|[0-9]{0,2}\.[0-9]{1,9}) ?% *$"
_DURATION = r"^ *(0|([0-9]{1,7}(\.[0-9]+)? *[dhms] *){1,4})$"


def parse_duration(text: object) -> timedelta:
    if isinstance(text, timedelta):
        return text
    if not re.match(_DURATION, str(text)):
        raise ValueError("expected a duration with a unit, such as 90s, 10m, 2h or 1h30m")
    parts = re.findall(r"([0-9.]+) *([dhms])", str(text))
    return sum((float(number) * _UNITS[unit] for number, unit in parts), timedelta())


def show_duration(duration: timedelta) -> str:
    parts = []
    for name, unit in _UNITS.items():
        count, duration = divmod(duration, unit)
        if count:
            parts.append(f"{count}{name}")
    return "".join(parts) or "0s"


def _write_duration(duration: timedelta) -> str:
    """Exactly, so that it reads back the same."""
    if not duration.microseconds:
        return show_duration(duration)
    minutes, seconds = duration - duration % MINUTE, duration % MINUTE / SECOND
    return f"{show_duration(minutes) if minutes else ''}{f'{seconds:f}'.rstrip('0')}s"


def duration_between(shortest: timedelta, longest: timedelta) -> AfterValidator:
    def check(duration: timedelta) -> timedelta:
        if not shortest <= duration <= longest:
            raise ValueError(f"must be from {show_duration(shortest)} to {show_duration(longest)}")
        return duration

    return AfterValidator(check)


def parse_share(text: object) -> float:
    """The sign is required: a bare 0.1 could mean 0.1% or 10%."""
    if isinstance(text, float):
        return text
    match = re.match(_SHARE, str(text))
    if not (match and 0.001 <= float(match[1]) <= 50):
        raise ValueError("expected a percentage with its sign, from 0.001% to 50%, such as 0.1%")
    return float(f"{match[1]}e-2")


def show_share(share: float) -> str:
    return f"{100 * share:.6g}%"


def _write_share(share: float) -> str:
    return f"{100 * share:.9f}".rstrip("0").rstrip(".") + "%"


def is_ahead(time: datetime, now: datetime) -> bool:
    """Whether a clock's reading is later than ours by more than workers' clocks ever differ."""
    return time - now > MOST_SKEW


def wall_clock() -> datetime:
    return datetime.now(UTC)


def show_time(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def floor_time(moment: datetime, step: timedelta = MINUTE) -> datetime:
    return moment - (moment - datetime.fromtimestamp(0, UTC)) % step


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


def assume_utc(moment: datetime) -> datetime:
    return moment.replace(tzinfo=moment.tzinfo or UTC)


def _in_utc(moment: datetime) -> datetime:
    if not 1970 <= moment.year < 9000:
        raise ValueError("the year is out of range")
    return moment.astimezone(UTC)


Duration = Annotated[
    timedelta,
    BeforeValidator(parse_duration),
    PlainSerializer(_write_duration, when_used="json"),
    WithJsonSchema({"type": "string", "pattern": _DURATION, "examples": ["10m", "2h"]}),
]
Share = Annotated[
    float,
    BeforeValidator(parse_share),
    PlainSerializer(_write_share, when_used="json"),
    WithJsonSchema({"type": "string", "pattern": _SHARE, "examples": ["0.1%", "1%"]}),
]
Whole = Annotated[int, Field(ge=-1_000_000, le=1_000_000), BeforeValidator(_not_boolean)]
Count = Annotated[int, Field(ge=0, le=1_000_000), BeforeValidator(_not_boolean)]
Time = Annotated[AwareDatetime, AfterValidator(_in_utc)]

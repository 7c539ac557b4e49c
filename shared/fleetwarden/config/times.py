"""The time that someone asks about, read alike by `explain`, `replay` and the page."""

import re
from datetime import UTC, datetime, time, timedelta

from pydantic import TypeAdapter

from fleetwarden.config.error_text import quoted
from fleetwarden.model.base import ConfigError
from fleetwarden.model.units import DAY, MINUTE, assume_utc, floor_time, show_time


class BadTime(ConfigError):
    """It cannot be read, or has not come yet."""


def parse_at(text: str, flag: str, now: datetime) -> datetime:
    """Times are shown to the minute, so 12:05 must include a pass that ran at 12:05:30."""
    try:
        at = _read(text.upper().strip().removesuffix("UTC").strip(), now)
    except (ValueError, OverflowError):
        raise BadTime(
            f"{flag} takes a time such as 2026-03-03T12:00:00Z, 2026-03-03 12:00 or 12:00, "
            f"in UTC unless it has a zone, not {quoted(text)}"
        ) from None
    return at + MINUTE - timedelta.resolution if at == floor_time(at) else at


def check_has_come(at: datetime, flag: str, now: datetime) -> None:
    if floor_time(at) > now:
        raise BadTime(f"{flag} {show_time(at)} has not come yet")


def _read(text: str, now: datetime) -> datetime:
    if re.match(r"\d\d?:", text):  # The last time that the clock read so.
        clock = time.fromisoformat(f"0{text}" if text[1] == ":" else text)
        at = assume_utc(datetime.combine(now.date(), clock))
        at += (now - at) // DAY * DAY
    elif re.fullmatch(r"\d{10,13}(\.\d+)?", text):  # Seconds or milliseconds since 1970.
        at = TypeAdapter(datetime).validate_python(text)
    else:
        at = assume_utc(datetime.fromisoformat(text))
    if not 1970 <= at.year < 9000:
        raise ValueError("the year is out of range")
    return at.astimezone(UTC)

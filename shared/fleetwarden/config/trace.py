"""Reads a demand trace: a CSV of times and amounts, as tools and spreadsheets save one."""

import csv
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path
from statistics import fmean

from fleetwarden.config.mistakes import quoted
from fleetwarden.config.text import read_text
from fleetwarden.model.base import ConfigError
from fleetwarden.model.units import DAY, MINUTE, assume_utc, floor_time

MAX_BYTES = 32 * 1024 * 1024
MAX_SPAN = 400 * DAY

_TIME = re.compile(r"\d+[-/.]\d+[-/.]\d+")
_FIRST_ROW = re.compile(r'^[\s",;]*\d.*[,;|\t][\s"]*[\d.]')


def read_trace(path: Path) -> tuple[datetime, list[float]]:
    """The first minute, and demand for each minute from then on. Gaps are bridged by a line."""
    rows: dict[datetime, float] = {}
    for line, time, amount in _rows(read_text(path, MAX_BYTES), path):
        if rows.setdefault(time, amount) != amount:
            raise ConfigError(f"{path}:{line}: a second, different amount for {time.isoformat()}")
    by_minute: dict[datetime, list[float]] = defaultdict(list)
    for time, amount in sorted(rows.items()):
        by_minute[floor_time(time)].append(amount)
    points = [(minute, fmean(amounts)) for minute, amounts in by_minute.items()]
    if len(points) < 2:
        raise ConfigError(
            f"{path}: expected rows such as 2026-03-03T12:00:00Z,42 over two minutes or more"
        )
    if points[-1][0] - points[0][0] > MAX_SPAN:
        raise ConfigError(f"{path}: it covers more than the limit of {MAX_SPAN.days} days")

    start = points[0][0]
    demand: list[float] = []
    for (before, low), (after, high) in pairwise(points):
        while (minute := start + len(demand) * MINUTE) < after:
            demand.append(low + (high - low) * ((minute - before) / (after - before)))
    return start, [*demand, points[-1][1]]


def _rows(text: str, path: Path) -> Iterator[tuple[int, datetime, float]]:
    """Titles and headers are whatever comes before the first row of two values."""
    lines = text.splitlines()
    first = next((n for n, line in enumerate(lines) if _FIRST_ROW.match(line[:200])), None)
    if first is None:
        return
    delimiter = next((mark for mark in "\t;|" if mark in lines[first]), ",")
    reader = csv.reader(lines[first:], delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row if cell.strip()]
            if len(cells) not in (0, 2):
                raise ValueError(
                    f"expected a time and an amount, not {quoted(delimiter.join(row))}"
                )
            if cells:
                time, amount = reversed(cells) if _TIME.match(cells[1]) else cells
                yield first + reader.line_num, _time(time), _amount(amount)
    except (ValueError, csv.Error) as error:
        raise ConfigError(f"{path}:{first + reader.line_num}: {error}") from None


def _time(text: str) -> datetime:
    with suppress(ValueError, OverflowError):
        padded = re.sub(r"(?<=[-T ])(\d)(?=[-T :]|$)", r"0\1", text.replace("/", "-"))
        time = datetime.fromisoformat(padded.removesuffix(" UTC"))
        if 1970 <= time.year < 9000:
            return assume_utc(time).astimezone(UTC)
    raise ValueError(f"write the time {quoted(text)} year first, as in 2026-03-03T12:00:00Z")


def _amount(text: str) -> float:
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise ValueError(f"{text} could be thousands or a fraction; write it without a comma")
    digits = text.replace(",", "") if re.fullmatch(r"\d{1,3}(,\d{3})+\.\d+", text) else text
    with suppress(ValueError):
        amount = float(digits.replace(",", "."))
        if math.isfinite(amount) and amount >= 0:
            return amount
    raise ValueError(f"the amount {quoted(text)} is not a number of zero or more")

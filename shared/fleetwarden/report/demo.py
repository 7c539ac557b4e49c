"""Prints the demo's simulated runs as they go, and a summary of each."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from rich.console import Console
from rich.progress import track
from rich.table import Table
from rich.text import Text

from fleetwarden.model.cost import Cost
from fleetwarden.model.report import PoolReport, RequestReport
from fleetwarden.report import money, terminal

CHART_HEIGHT = 14
GUTTER = 6
TICK_EVERY = 12


class Sample(NamedTuple):
    at: datetime
    demand: float
    """In instances at their target."""
    instances: int


class DemoPrinter:
    def __init__(self, console: Console, target_load: float, shows_waits: bool) -> None:
        self._console, self._target_load, self._shows_waits = console, target_load, shows_waits
        self._samples: list[Sample] = []
        self._work = self._unserved = 0.0
        self._changes = 0
        self._last_reason = ""
        self._alerts: set[str] = set()

    def begin(self, title: str, setting: str) -> None:
        self._console.print(Text.assemble((title, "bold"), f"\n{setting}\n"))

    def progress(self, minutes: int) -> Iterable[int]:
        return track(range(minutes), "Simulating", console=self._console, transient=True)

    def decided(self, report: PoolReport) -> None:
        self._changes += len(report.actions)
        reason = report.reasons[0].code
        alerts = {each.code for each in report.reasons if each.alert}
        waits = self._shows_waits and reason != self._last_reason
        if report.actions or report.events or alerts - self._alerts or waits:
            self.print_decision(report)
        self._last_reason, self._alerts = reason, alerts

    def print_decision(self, report: PoolReport) -> None:
        shown = (*report.events, *report.reasons)
        why = "; ".join(f"ALERT {each.text}" if each.alert else each.text for each in shown)
        self._print(report.at, terminal.headline(report).append(f"\n      {why}", "dim"))

    def happened(self, at: datetime, what: str) -> None:
        self._print(at, Text(f"* {what}", "bold yellow"))

    def requested(self, outcome: RequestReport) -> None:
        self._print(outcome.at, terminal.request(outcome))
        for report in outcome.pools:
            self.decided(report)

    def measured(self, at: datetime, busy_vms: float, serving: int, billed: int) -> None:
        """Once for each minute."""
        self._samples.append(Sample(at, busy_vms / self._target_load, billed))
        self._work += busy_vms
        self._unserved += max(0, busy_vms - serving)

    def end(self, label: str) -> None:
        console, samples = self._console, self._samples
        hours = sum(sample.instances for sample in samples) / 60
        largest = max(sample.instances for sample in samples)
        unserved = self._unserved / (self._work or 1)
        fixed = f"{largest * len(samples) / 60:,.0f} at its largest size of {largest} throughout"
        for line in (
            Text(),
            *_chart(samples, console),
            Text(f"\nSimulated, on {label}:"),
            Text(f"  {hours:,.0f} VM-hours, against {fixed}"),
            Text(f"  {unserved:.2%} of demand unserved, {self._changes} changes"),
        ):
            console.print(line)

    def _print(self, at: datetime, text: Text) -> None:
        self._console.print(Text.assemble((f"{at:%H:%M} ", "dim"), text))


class KindsPrinter:
    """For several pools: prints each one's first change of each sort, then a table."""

    def __init__(self, console: Console, printer: DemoPrinter) -> None:
        self._console, self._printer = console, printer
        self._kinds: Mapping[str, str] = {}
        self._serving: dict[str, list[int]] = defaultdict(list)
        self._changes: Counter[str] = Counter()
        self._printed: set[tuple[str, str]] = set()

    def begin(self, kinds: Mapping[str, str]) -> None:
        self._kinds = kinds
        self._printer.begin(
            f"\n{len(kinds)} kinds of pool side by side, on a simulated morning.",
            "Each pool's first change of each sort:",
        )

    def happened(self, at: datetime, what: str) -> None:
        self._printer.happened(at, what)

    def decided(self, report: PoolReport) -> None:
        self._changes[report.pool] += len(report.actions)
        alerts = (reason.code for reason in report.reasons if reason.alert)
        sorts = {(report.pool, sort) for sort in (*(each.kind for each in report.actions), *alerts)}
        if sorts - self._printed or report.failed:
            self._printer.print_decision(report)
        self._printed |= sorts

    def measured(self, pool: str, serving: int) -> None:
        self._serving[pool].append(serving)

    def end(self) -> None:
        table = Table("Pool", "Kind", "Serving at first", "At most", "At last", "Changes", box=None)
        for name, kind in self._kinds.items():
            serving = self._serving[name]
            figures = serving[0], max(serving), serving[-1], self._changes[name]
            table.add_row(Text(name), kind.partition(" ")[2], *map(str, figures))
        self._console.print(Text(), table)


class ServicePrinter:
    """Prints a service's changes, then how its VMs were split over time, and the money."""

    def __init__(self, console: Console, printer: DemoPrinter) -> None:
        self._console, self._printer = console, printer
        self._serving: list[tuple[datetime, int, int]] = []
        self._cost: Cost | None = None

    def begin(self) -> None:
        self._printer.begin(
            "\nOne service on two Spot scale sets and a regular one, at invented prices.",
            "Demand is steady. Two VMs are always regular.",
        )

    def happened(self, at: datetime, what: str) -> None:
        self._printer.happened(at, what)

    def decided(self, report: PoolReport) -> None:
        self._printer.decided(report)
        self._cost = report.cost

    def measured(self, at: datetime, spot: int, regular: int) -> None:
        if not self._serving or self._serving[-1][1:] != (spot, regular):
            self._serving.append((at, spot, regular))

    def end(self) -> None:
        table = Table("From", "Serving on Spot", "On regular", box=None)
        for at, spot, regular in self._serving:
            table.add_row(f"{at:%H:%M}", str(spot), str(regular))
        self._console.print(Text(), table, Text("\nSimulated:"))
        for line in money.lines(self._cost) if self._cost else ():
            self._console.print(Text(f"  {line}"))


def _chart(samples: Sequence[Sample], console: Console) -> Iterator[Text]:
    """Demand against instances, drawn in characters."""
    met, spare, unmet = "#.!" if console.options.ascii_only else "█░!"
    count = min(len(samples), max(TICK_EVERY, console.width - GUTTER - 1))
    edges = [len(samples) * column // count for column in range(count + 1)]
    columns = [samples[start:end] for start, end in pairwise(edges)]
    demand = [fmean(sample.demand for sample in column) for column in columns]
    instances = [fmean(sample.instances for sample in column) for column in columns]
    step = math.ceil(max(*demand, *instances, 1) / CHART_HEIGHT)

    for row in range(math.ceil(max(*demand, *instances, 1) / step), 0, -1):
        line, level = Text(f"{row * step:>{GUTTER - 2}} |"), (row - 0.5) * step
        for needed, running in zip(demand, instances, strict=True):
            if needed >= level:
                line.append(*((met, "blue") if running >= level else (unmet, "bold red")))
            else:
                line.append(spare if running >= level else " ", "green")
        yield line
    several_days = (samples[-1].at - samples[0].at).days > 0
    stamp = "%d %H:%M" if several_days else "%H:%M"
    ticks = (f"{column[0].at:{stamp}}" for column in columns[: -len(stamp) + 1 : TICK_EVERY])
    yield Text(" " * GUTTER + "".join(tick.ljust(TICK_EVERY) for tick in ticks).rstrip(), "dim")
    yield Text.assemble(
        " " * GUTTER,
        (met, "blue"),
        " demand, in instances  ",
        (spare, "green"),
        " instances beyond it  ",
        (unmet, "bold red"),
        " load over target",
    )

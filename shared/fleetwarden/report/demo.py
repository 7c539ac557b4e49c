"""Prints the demo's simulated runs as they go, and a summary of each."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from rich.console import Console
from rich.progress import track
from rich.table import Table
from rich.text import Text

from fleetwarden.model.action import Action, Grow, Remove, Repair
from fleetwarden.model.cost import Cost
from fleetwarden.model.report import PoolReport, RequestReport
from fleetwarden.model.units import MINUTE, show_duration
from fleetwarden.report import money, terminal

ANSWERED_WITHIN = 12 * MINUTE
"""The first change within this time of an incident is taken for the answer to it."""
CHART_HEIGHT = 10
GUTTER = 6
TICK_EVERY = 12


class Sample(NamedTuple):
    at: datetime
    demand: float
    """In instances at their target."""
    instances: int


class Timeline:
    """Every change with its reasons, for `--details`."""

    def __init__(self, console: Console, *, shows_waits: bool = False) -> None:
        self.console, self._shows_waits = console, shows_waits
        self._last_reason = ""
        self._alerts: set[str] = set()

    def begin(self, title: str, setting: str) -> None:
        self.console.print(Text.assemble((title, "bold"), f"\n{setting}"))

    def happened(self, at: datetime, what: str) -> None:
        self.say(at, Text(f"* {what}", "bold yellow"))

    def requested(self, outcome: RequestReport) -> None:
        self.say(outcome.at, terminal.request(outcome))

    def decided(self, report: PoolReport) -> None:
        reason = report.reasons[0].code
        alerts = {each.code for each in report.reasons if each.alert}
        waits = self._shows_waits and reason != self._last_reason
        if report.actions or report.events or alerts - self._alerts or waits:
            self.print_decision(report)
        self._last_reason, self._alerts = reason, alerts

    def print_decision(self, report: PoolReport) -> None:
        shown = (*report.events, *report.reasons)
        why = "; ".join(f"ALERT {each.text}" if each.alert else each.text for each in shown)
        self.say(report.at, terminal.headline(report).append(f"\n      {why}", "dim"))

    def say(self, at: datetime, text: Text) -> None:
        self.console.print(Text.assemble((f"{at:%H:%M} ", "dim"), text))


class Highlights(Timeline):
    """What happened to a pool, and what was done about it. The chart shows the other changes."""

    def __init__(self, console: Console) -> None:
        super().__init__(console)
        self._answers_until: datetime | None = None

    def happened(self, at: datetime, what: str) -> None:
        super().happened(at, what)
        self._answers_until = at + ANSWERED_WITHIN

    def requested(self, outcome: RequestReport) -> None:
        if outcome.request:  # An event has been told as it happened.
            self.happened(outcome.at, f"a request asks for {outcome.detail}")

    def decided(self, report: PoolReport) -> None:
        for each in (*report.events, *report.reasons):
            if each.alert and each.code not in self._alerts:
                self._alerts.add(each.code)
                self.say(report.at, Text(f"  ALERT {each.text}", "yellow"))
            elif each.code in ("mass_failure_ended", "request_ended"):
                self.say(report.at, Text(f"  {each.text}"))
        if any(self._is_highlight(report, each) for each in report.actions):
            self._answers_until = None
            self.say(report.at, _brief(report))
        if any(each.code == "request_ended" for each in report.events):
            self._answers_until = report.at + ANSWERED_WITHIN

    def _is_highlight(self, report: PoolReport, action: Action) -> bool:
        answers = self._answers_until is not None and report.at < self._answers_until
        moves = isinstance(action, Grow) and action.member is not None
        return answers or moves or isinstance(action, Repair)

    def say(self, at: datetime, text: Text) -> None:
        first, *rest = text.wrap(self.console, max(40, self.console.width - GUTTER - 2))
        for line in first, *rest:
            line.rstrip()
        super().say(at, Text("\n" + " " * (GUTTER + 2)).join([first, *rest]))


def _brief(report: PoolReport) -> Text:
    """Its actions, and the most telling reason."""
    done = (
        f"remove {len(each.instances)}" if isinstance(each, Remove) else str(each)
        for each in report.actions
    )
    reasons = (r for code in ("repair", "grow", "remove") for r in report.reasons if r.code == code)
    why = next(reasons, None)
    line = Text.assemble("  ", (", ".join(done), "green"))
    return line.append(f": {why.text.rpartition(': ')[2]}") if why and not report.members else line


class DemoPrinter:
    def __init__(self, timeline: Timeline, target_load: float) -> None:
        self._timeline, self._target_load = timeline, target_load
        self.begin, self.happened = timeline.begin, timeline.happened
        self._samples: list[Sample] = []
        self._work = self._unserved = 0.0
        self._changes = 0
        self._cost: Cost | None = None

    def progress(self, minutes: int) -> Iterable[int]:
        console = self._timeline.console
        shown = console.is_terminal
        return track(
            range(minutes), "Simulating", console=console, transient=True, disable=not shown
        )

    def decided(self, report: PoolReport) -> None:
        self._changes += len(report.actions)
        self._cost = report.cost
        self._timeline.decided(report)

    def requested(self, outcome: RequestReport) -> None:
        self._timeline.requested(outcome)
        for report in outcome.pools:
            self.decided(report)

    def measured(self, at: datetime, busy_vms: float, serving: int, billed: int) -> None:
        """Once for each minute."""
        self._samples.append(Sample(at, busy_vms / self._target_load, billed))
        self._work += busy_vms
        self._unserved += max(0, busy_vms - serving)

    def end(self) -> None:
        console, samples = self._timeline.console, self._samples
        hours = sum(sample.instances for sample in samples) / 60
        largest = max(sample.instances for sample in samples)
        unserved = self._unserved / (self._work or 1)
        fixed = f"{largest * len(samples) / 60:,.0f} at its largest size of {largest} throughout"
        for line in (
            Text(),
            *_chart(samples, console),
            Text(f"\n{hours:,.0f} VM-hours, against {fixed}"),
            Text(f"{unserved:.2%} of demand unserved, {self._changes} changes"),
            *_money(self._cost),
        ):
            console.print(line)


class KindsPrinter:
    """For several pools: prints each one's first change of each sort, then a table."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline, self.happened = timeline, timeline.happened
        self._kinds: Mapping[str, str] = {}
        self._serving: dict[str, list[int]] = defaultdict(list)
        self._changes: Counter[str] = Counter()
        self._printed: set[tuple[str, str]] = set()

    def begin(self, kinds: Mapping[str, str]) -> None:
        self._kinds = kinds
        self._timeline.begin(
            f"\n{len(kinds)} kinds of pool side by side, on a simulated morning.",
            "Each pool's first change of each sort:",
        )

    def decided(self, report: PoolReport) -> None:
        self._changes[report.pool] += len(report.actions)
        alerts = (reason.code for reason in report.reasons if reason.alert)
        sorts = {(report.pool, sort) for sort in (*(each.kind for each in report.actions), *alerts)}
        if sorts - self._printed or report.failed:
            self._timeline.print_decision(report)
        self._printed |= sorts

    def measured(self, pool: str, serving: int) -> None:
        self._serving[pool].append(serving)

    def end(self) -> None:
        table = Table("Pool", "Kind", "Serving at first", "At most", "At last", "Changes", box=None)
        for name, kind in self._kinds.items():
            serving = self._serving[name]
            figures = serving[0], max(serving), serving[-1], self._changes[name]
            table.add_row(Text(name), kind.partition(" ")[2], *map(str, figures))
        self._timeline.console.print(Text(), table)


class ServicePrinter:
    """Prints a service's changes, how its VMs are split, and the money."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline, self.happened = timeline, timeline.happened
        self._split: tuple[int, int] | None = None
        self._wanted = 0
        self._cost: Cost | None = None

    def begin(self, duration: timedelta) -> None:
        self._timeline.begin(
            f"\nA service on two Spot scale sets and a regular one, for {show_duration(duration)}.",
            "Demand is steady. Two VMs are always regular.",
        )

    def decided(self, report: PoolReport) -> None:
        self._timeline.decided(report)
        self._wanted, self._cost = report.wanted or 0, report.cost

    def measured(self, at: datetime, spot: int, regular: int) -> None:
        is_moving = self._split and spot + regular > self._wanted
        if (spot, regular) != self._split and not is_moving:
            self._split = spot, regular
            self._timeline.say(at, Text(f"  serving: {spot} on Spot, {regular} on regular", "bold"))

    def end(self) -> None:
        for line in Text(), *_money(self._cost):
            self._timeline.console.print(line)


def _money(cost: Cost | None) -> Iterator[Text]:
    """With no monthly rates, which would be those of the run's last minute."""
    if cost and cost.since:
        known = cost.so_far.known
        amounts = (
            f"{label}: {money.amount(known[name], cost.currency)}"
            for name, label in money.LABELS.items()
            if round(known.get(name, 0), 2)
        )
        yield Text("; ".join(amounts), "bold green")


def footnotes(*, has_details: bool) -> Iterator[Text]:
    yield Text(
        "\nAll is simulated, at invented prices. Spot is held against regular VMs, and", "dim"
    )
    yield Text("scaling against staying at the peak so far, on regular VMs.", "dim")
    if not has_details:
        yield Text("`fleetwarden demo --details` shows every change, and why.")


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

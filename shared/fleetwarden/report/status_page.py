"""The fleet, or one pool, as an HTML page that needs nothing else and runs no script."""

import base64
import hashlib
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from urllib.parse import urlencode

from fleetwarden.model.history import Comparison, PoolHistory, Timeline
from fleetwarden.model.reason import Reason
from fleetwarden.model.report import FleetStatus, PoolSummary
from fleetwarden.model.snapshot import Phase
from fleetwarden.model.units import MINUTE, show_duration, show_time
from fleetwarden.report import money, wording
from fleetwarden.report.plots import Scale, Window
from fleetwarden.report.templating import render, style

SPANS = ("6h", "1d", "7d", "30d")


@dataclass(frozen=True, repr=False)
class Links:
    """Builds links with only a query string, so that the function key is sent only to this page."""

    key: str | None

    def __call__(self, at: datetime | None = None, **parameters: str) -> str:
        query = parameters | {"at": at and at.isoformat(), "code": self.key}
        return "?" + urlencode({name: value for name, value in query.items() if value})


@dataclass(frozen=True)
class _Chart:
    window: Window
    scale: Scale
    paths: dict[str, str]
    """Only the lines that have a value."""


@cache
def security_policy() -> str:
    digest = base64.b64encode(hashlib.sha256(style("status").encode()).digest()).decode()
    return (
        f"default-src 'none'; style-src 'sha256-{digest}'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    )


def page(found: FleetStatus | PoolHistory, links: Links, asked_at: datetime | None) -> str:
    if isinstance(found, FleetStatus):
        rows = [(name, pool, _alerts(pool)) for name, pool in found.pools.items()]
        rows.sort(key=lambda row: not row[2])
        return _render("fleet.html", links, fleet=found, rows=rows)
    decision = found.explanation.decision
    zones = decision.zones if decision else {}
    return _render(
        "pool.html",
        links,
        history=found,
        asked_at=asked_at,
        spans=SPANS,
        chart=_chart(found.timeline),
        verdict=found.comparison and _verdict(found.comparison),
        zones=zones,
        phases=[phase for phase in Phase if any(phase in counts for counts in zones.values())],
        earlier=found.journal[0].at - timedelta.resolution if found.journal else None,
    )


def problem(title: str, text: str, links: Links) -> str:
    return _render("problem.html", links, title=title, text=text)


def _render(template: str, links: Links, **values: object) -> str:
    shared = {"words": wording, "time": show_time, "duration": show_duration, "MINUTE": MINUTE}
    return render(template, style=style("status"), link=links, money=money, **shared, **values)


def _alerts(pool: PoolSummary) -> list[Reason]:
    last = pool.last
    shown = (*pool.notes, *(last.events if last else ()), *(last.reasons if last else ()))
    return [reason for reason in shown if reason.alert or reason.code == "refused"]


def _chart(timeline: Timeline) -> _Chart:
    window = Window(timeline.start, range(len(timeline.size)))
    names = ("demand", "forecast", "size", "would_run")
    means = {name: window.means(getattr(timeline, name)) for name in names}
    scale = Scale.covering(0, max(mean or 0 for line in means.values() for mean in line))
    paths = {name: window.path(means[name], scale, filled=name == "demand") for name in names}
    return _Chart(window, scale, {name: path for name, path in paths.items() if path})


def _verdict(comparison: Comparison) -> str:
    ran, ours = comparison.ran.vm_hours, comparison.would_run.vm_hours
    if not ran:
        return "nothing ran"
    share = abs(ours - ran) / ran
    amount = f"{share:.0%} {'fewer' if ours < ran else 'more'}" if share > 0.005 else "as many"
    return f"we would have run {amount} VM-hours"

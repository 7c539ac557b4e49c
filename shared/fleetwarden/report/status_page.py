"""The fleet, a pool or an instance, as an HTML page that needs nothing else and runs no script."""

import base64
import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import urlencode

from fleetwarden.model.history import InstanceHistory, ListedInstance, PoolHistory, Timeline
from fleetwarden.model.reason import Reason
from fleetwarden.model.report import FleetStatus, PoolSummary
from fleetwarden.model.snapshot import Phase
from fleetwarden.model.units import MINUTE, floor_time, show_duration, show_time
from fleetwarden.report import estimate, money, trouble, wording
from fleetwarden.report.plots import Scale, Window
from fleetwarden.report.templating import render, style

SPANS = ("6h", "1d", "7d", "30d")
REFRESH_SECONDS = 60


@dataclass(frozen=True, repr=False)
class Links:
    """Builds links with only a query string, so that the function key is sent only to this page."""

    key: str | None

    def __call__(self, at: datetime | None = None, **parameters: str | None) -> str:
        query = parameters | {"at": at and _write_at(at), "code": self.key}
        return "?" + urlencode({name: value for name, value in query.items() if value})


@dataclass(frozen=True)
class _Chart:
    window: Window
    scale: Scale
    paths: dict[str, str]
    """Only the lines that have a value."""


class _Row(NamedTuple):
    name: str
    pool: PoolSummary
    troubles: list[trouble.Trouble]
    alerts: list[Reason]


@cache
def security_policy() -> str:
    digest = base64.b64encode(hashlib.sha256(style("status").encode()).digest()).decode()
    return (
        f"default-src 'none'; style-src 'sha256-{digest}'; base-uri 'none'; form-action 'self'; "
        "frame-ancestors 'none'"
    )


def page(
    found: FleetStatus | PoolHistory | InstanceHistory, links: Links, asked_at: datetime | None
) -> str:
    if isinstance(found, FleetStatus):
        return _fleet(found, links)
    when = {"asked_at": asked_at, "typed": _write_at(asked_at) if asked_at else ""}
    if isinstance(found, InstanceHistory):
        refreshes = not (asked_at or found.gone)
        return _render("instance.html", links, refreshes=refreshes, found=found, **when)
    return _render("pool.html", links, refreshes=not asked_at, **_pool(found, asked_at), **when)


def problem(status: HTTPStatus, text: str, links: Links, asked: Mapping[str, str]) -> str:
    """An open tab outlasts a store that is away for a while."""
    refreshes = status is HTTPStatus.SERVICE_UNAVAILABLE and not asked.get("at")
    values = {"title": status.phrase, "text": text, "asked": asked}
    return _render("problem.html", links, refreshes=refreshes, **values)


def _render(template: str, links: Links, *, refreshes: bool, **values: object) -> str:
    shared = {"words": wording, "money": money, "estimate": estimate, "MINUTE": MINUTE}
    shared |= {"time": show_time, "duration": show_duration}
    refresh = REFRESH_SECONDS if refreshes else None
    return render(template, style=style("status"), link=links, refresh=refresh, **shared, **values)


def _write_at(at: datetime) -> str:
    """As it would be typed. A whole minute is read as that minute's end."""
    end = at + timedelta.resolution
    if end == floor_time(end) or at == floor_time(at):
        return f"{at:%Y-%m-%d %H:%M}"
    return at.replace(tzinfo=None).isoformat(" ")


def _fleet(fleet: FleetStatus, links: Links) -> str:
    rows = []
    for name, each in fleet.pools.items():
        pool = each.but(notes=wording.own_notes(each.notes, stopped=bool(fleet.stopped)))
        rows.append(_Row(name, pool, trouble.troubles(pool), trouble.alerts(pool)))
    rows.sort(key=lambda row: row.troubles, reverse=True)
    return _render("fleet.html", links, refreshes=True, fleet=fleet, rows=rows)


def _pool(history: PoolHistory, asked_at: datetime | None) -> dict[str, object]:
    found = history.explanation
    notes = found.notes if asked_at else history.notes
    stopped = next((n for n in notes if n.code in ("no_pass", "overdue") and not asked_at), None)
    notes = tuple(wording.own_notes(notes, stopped=bool(stopped)))
    now = PoolSummary(last=found.decision, demand=found.demand, saturated=found.saturated)
    alerts = trouble.alerts(now)
    # Alerts lead the page, and so do the requests that stand now.
    reasons = (*found.decision.events, *found.decision.reasons) if found.decision else ()
    rest = [
        r for r in (reasons if asked_at else wording.beside_requests(reasons)) if r not in alerts
    ]
    zones = found.decision.zones if found.decision else {}
    return {
        "history": history,
        "stopped": stopped and stopped.but(alert=True),
        "notes": notes,
        "troubles": trouble.troubles(now),
        "alerts": alerts,
        "why": [each for each in wording.why(found) if each in rest],
        "waits": [each for each in found.waits if each.reason in rest],
        "spans": SPANS,
        "chart": _chart(history.timeline),
        "zones": zones,
        "phases": [phase for phase in Phase if any(phase in counts for counts in zones.values())],
        "groups": _by_state(history.listed.instances if history.listed else ()),
        "before": timedelta.resolution,
    }


def _by_state(instances: Sequence[ListedInstance]) -> dict[str, list[ListedInstance]]:
    """Those in trouble first, and web_9 before web_10."""

    def order(each: ListedInstance) -> tuple[bool, bool, bool, str]:
        name = re.sub(r"\d+", lambda digits: digits[0].zfill(10), each.name)
        return not each.symptom, each.phase is Phase.SERVING, not each.protected, name

    groups: dict[str, list[ListedInstance]] = {}
    for each in sorted(instances, key=order):
        state = each.phase + ", protected" * each.protected
        groups.setdefault(state + (f": {each.symptom}" if each.symptom else ""), []).append(each)
    return groups


def _chart(timeline: Timeline) -> _Chart:
    window = Window(timeline.start, range(len(timeline.size)))
    names = ("demand", "forecast", "size", "would_run")
    means = {name: window.means(getattr(timeline, name)) for name in names}
    scale = Scale.covering(0, max(mean or 0 for line in means.values() for mean in line))
    paths = {name: window.path(means[name], scale, filled=name == "demand") for name in names}
    return _Chart(window, scale, {name: path for name, path in paths.items() if path})

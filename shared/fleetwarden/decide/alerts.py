"""When an alert starts and ends.

Most start on the first pass that shows them. One ends only after a run of passes that could have
shown it and did not, so that neither a flicker nor a blind spell is taken for good news.
"""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

from fleetwarden.model.alerts import response_to
from fleetwarden.model.base import digest, one_line
from fleetwarden.model.notification import Alert, AlertRecord, Notification, NotifierState
from fleetwarden.model.policy import Fleet
from fleetwarden.model.report import PoolReport
from fleetwarden.model.resource import ResourceId
from fleetwarden.model.units import HOUR, MINUTE, show_duration

CLEAR_FOR = 10 * MINUTE
RELAPSE_WITHIN = HOUR
"""An alert that comes back this soon must then stay clear for as long."""
MAX_DETAIL = 1500


class Signs(NamedTuple):
    """Reason codes."""

    shown_by: set[str]
    hidden_by: set[str]
    after: timedelta = timedelta()
    """How long it must have shown, for one that often passes by itself."""


_LEFT_ALONE = {"paused", "halted", "mismatch"}
SIGNS = {
    Alert.BREAKER_OPEN: Signs({"mass_failure"}, {"health_unknown"}),
    Alert.STUCK_OPERATION: Signs(
        {"operation_stuck", "pool_stuck", "drain_stuck", "upgrade_unfinished"}, set()
    ),
    Alert.QUOTA: Signs(
        {"backoff_quota", "quota_reached"}, {*_LEFT_ALONE, "signal_doubt", "unconfirmed"}
    ),
    Alert.PINNED_AT_MAXIMUM: Signs(
        {"at_maximum", "no_room", "azure_limit", "none_to_start", "unfilled_capacity"},
        {*_LEFT_ALONE, "signal_doubt", "shortage", "short"},
    ),
    Alert.REPAIR_GIVEN_UP: Signs(
        {"repair_given_up"},
        {*_LEFT_ALONE, "health_unknown", "mass_failure", "repair_held", "upgrading"},
    ),
    Alert.STATE_LOST: Signs({"state_lost"}, set()),
    Alert.SHORT_OF_CAPACITY: Signs({"shortage"}, {"signal_doubt", "short"}),
    Alert.ZONE_OUTAGE: Signs({"zone_outage"}, set()),
    Alert.MISMATCH: Signs(
        {"mismatch"}, {*_LEFT_ALONE, "operation_running", "operation_unsettled"}, 5 * MINUTE
    ),
    Alert.LAUNCH_FAILING: Signs(
        {"launch_failing", "never_joined"}, {*_LEFT_ALONE, "operation_running"}
    ),
    Alert.UNREADABLE: Signs({"unreadable", "read_later", "error"}, set(), 10 * MINUTE),
    Alert.AGENT_QUIET: Signs({"agent_quiet"}, set()),
    Alert.DRAIN_TIMED_OUT: Signs({"drain_timed_out"}, set()),
    Alert.DRAIN_LEFT: Signs({"drain_left", "cancel_unanswered"}, set()),
    Alert.FALLBACK: Signs(
        {"fallback"}, {*_LEFT_ALONE, "unreadable", "signal_doubt", "mass_failure"}
    ),
    Alert.ROLLOUT_STOPPED: Signs({"rollout_stopped"}, set()),
    Alert.ROLLOUT_STALLED: Signs({"rollout_stalled"}, set()),
}


def review(
    state: NotifierState, fleet: Fleet, reports: Mapping[str, PoolReport], now: datetime
) -> NotifierState:
    """`reports` may cover only some of the fleet. What is news joins the outbox."""
    episodes = {key: dict(each) for key, each in state.episodes.items()}
    outbox, waiting = list(state.outbox), dict(state.waiting)

    def note(
        key: str, alert: Alert, episode: AlertRecord | None, news: Notification | None
    ) -> None:
        if episode:
            episodes.setdefault(key, {})[alert] = episode
        outbox.extend([news] if news else [])

    for name, report in reports.items():
        resource = fleet.pools[name].resource
        shown, waits = waiting.pop(resource.key, {}), {}
        for alert, signs in SIGNS.items():
            before = episodes.get(resource.key, {}).get(alert)
            episode, news = _follow(before, alert, resource, report, now)
            since = shown.get(alert, now)
            is_hidden = alert in shown and any(r.code in signs.hidden_by for r in report.reasons)
            if (news.status == "started" and now - since < signs.after) if news else is_hidden:
                waits[alert] = since
            else:
                note(resource.key, alert, episode, news)
        waiting |= {resource.key: waits} if waits else {}
    listed = {policy.resource.key for policy in fleet.pools.values()}
    for key in state.episodes.keys() - listed:
        for alert, episode in state.episodes[key].items():
            note(key, alert, *_clear(episode, "the pool is no longer in fleet.yaml", now))
    waiting = {key: each for key, each in waiting.items() if key in listed}
    recent = {
        key: kept
        for key, each in episodes.items()
        if (kept := {alert: one for alert, one in each.items() if _is_recent(one, now)})
    }
    return state.but(episodes=recent, waiting=waiting, outbox=tuple(outbox))


def _follow(
    episode: AlertRecord | None,
    alert: Alert,
    resource: ResourceId,
    report: PoolReport,
    now: datetime,
) -> tuple[AlertRecord | None, Notification | None]:
    signs, codes = SIGNS[alert], {reason.code for reason in report.reasons}
    shown = [each for each in report.alerts if each.code in signs.shown_by]
    if shown and (episode is None or episode.ended):
        cause = one_line("; ".join(each.text for each in shown))[:MAX_DETAIL].rstrip(".")
        start = Notification(
            id=digest(f"{resource.key} {alert} {now}", 16),
            status="started",
            alert=alert,
            pool=report.pool,
            resource=str(resource),
            mode=report.mode,
            since=now,
            at=now,
            detail=f"{cause}. What to do: {response_to(shown[0].code, report.pool).action}",
            code=shown[0].code,
        )
        return AlertRecord(start=start, relapse=bool(episode and _is_recent(episode, now))), start
    if episode is None or "read_later" in codes:
        return episode, None
    if shown or report.size is None or codes & signs.hidden_by:
        return episode.but(clear_since=None), None
    episode = episode.but(start=episode.start.but(pool=report.pool, mode=report.mode))
    return _clear(episode, f"the pool's size is {report.size}", now)


def _clear(
    episode: AlertRecord, standing: str, now: datetime
) -> tuple[AlertRecord, Notification | None]:
    if episode.ended:
        return episode, None
    since, start = episode.clear_since or now, episode.start
    if now - since < (RELAPSE_WITHIN if episode.relapse else CLEAR_FOR):
        return episode.but(clear_since=since), None
    lasted = show_duration(max(1, round((since - start.since) / MINUTE)) * MINUTE)
    end = start.but(status="ended", at=now, detail=f"it lasted {lasted}; {standing}")
    return episode.but(ended=now), end


def _is_recent(episode: AlertRecord, now: datetime) -> bool:
    return episode.ended is None or now - episode.ended < RELAPSE_WITHIN

"""Judges each minute whether a pool serves its demand, and whether someone is told if not."""

from datetime import datetime, timedelta
from typing import NamedTuple

from tests.rig import MINUTE, START
from tests.soak.record import allocated, is_mass_failure, is_well, shows_a_zone_outage
from tests.soak.setups import RULE_COOLDOWN, RULE_WINDOW

GROWS_WITHIN, NOTIFIES_AFTER, UNREADABLE_AFTER = 10 * MINUTE, 15 * MINUTE, 10 * MINUTE
TO_BE_SEEN = 5 * MINUTE
"""For a change to reach the metrics, for a pass to read them, and for the webhook to be called."""
STANDS_STILL_FOR, STALE_AFTER, SETTLES_WITHIN = 5 * MINUTE, 6 * MINUTE, 6 * MINUTE
NEAR = 15 * MINUTE
"""A notice that is due later than this excuses nothing."""


class Minute(NamedTuple):
    at: datetime
    lag: timedelta
    needs: int
    """What measured demand, the minimum or a request needs."""
    needs_soon: int
    """With the minimum of a schedule that is about to start."""
    owed: int
    """As much of that as the pool must grow to."""
    working: int
    supply: int
    """Those in service, and those on their way."""
    may_grow: bool
    hindered: bool
    """The pool could not be read, or a worker or the store was in trouble."""
    unwritable: bool
    slowed: bool
    """Its launches are failing."""
    launching: bool
    obstacle: str | None
    """A word for what alone keeps it short, which a notification must use."""
    mismatched: bool

    @property
    def is_stopped(self):
        return self.hindered or self.unwritable


class Service:
    def __init__(self, record, webhook):
        self._record, self._pool, self._webhook = record, record.pool, webhook
        self._minutes, self._shortage, self._short_of = [], [], 0
        self._unreadable, self._zone_down, self._zone_alerts = [], [], 0

    def judge(self):
        """Each check that fails, with what is wrong."""
        self._minutes.append(minute := self._measure())
        self._follow_shortage(minute)
        self._unreadable = [*self._unreadable, minute] if self._pool.unreadable else []
        is_down = self._record.spared and (self._zone_down or self._shows_the_zone(minute))
        self._zone_down = [*self._zone_down, minute] if is_down else []
        found = {"served": self._unserved(), "told": self._untold()}
        return [(check, wrong) for check, wrong in found.items() if wrong]

    def false_news(self, notification):
        if notification["status"] != "started":
            return None
        if notification["alert"] == "zone_outage" and self._pool.vms.failed_zones:
            self._zone_alerts += 1
            return self._zone_alerts > 1 and "one zone's outage alerted twice"
        if notification["alert"] != "short_of_capacity":
            return None
        at = datetime.fromisoformat(notification["at"])
        return self._false_shortage(at) or self._false_cause(at, notification["detail"])

    def _false_shortage(self, at):
        past = self._record.knowable(self._pool.azure.now - at + TO_BE_SEEN)
        # With no signal, the last demand that was measured stands.
        asking = self._record.moments if any(each.blind or each.unseen for each in past) else past
        most = max(map(self._pool.most_wanted, asking))
        fewest = min(sum(map(is_well, each.members.values())) for each in past)
        in_doubt = any(each.mismatched for each in past)
        return fewest >= most and not in_doubt and f"{fewest} worked, yet a shortage was notified"

    def _false_cause(self, at, detail):
        past = [each for each in self._minutes if at - GROWS_WITHIN <= each.at]
        obstacle = past[0].obstacle
        is_plain = obstacle and all(m.obstacle == obstacle and not m.is_stopped for m in past)
        is_plain = is_plain and self._record.write_failed < past[0].at  # Or that is the last cause.
        return is_plain and obstacle not in detail.lower() and f"'{obstacle}' is not in: {detail}"

    def _measure(self):
        pool, record, now = self._pool, self._record, self._record.moments[-1]
        members = now.members.values()
        measured = pool.measured_demand()
        # A death may take a minute to show.
        working = sum(m.works or not (m.ill or m.out or m.parked or m.coming) for m in members)
        working += sum(m.ill and m.seems_to_work and not m.out for m in members)
        if not measured:  # The last points stand until they are stale.
            past = record.last(STALE_AFTER)
            working = max(working, *(sum(m.works for m in each.members.values()) for each in past))
        if pool.setup.sizing == "rules":
            measured = min(measured, working + 1)  # A threshold does not say by how many.
        # With no load to tell the dead by, only health reports say that the minimum is not met.
        is_capped = not measured and any(map(is_mass_failure, record.last(GROWS_WITHIN)))
        owed = min(max(measured, now.floor, 0 if is_capped else now.least), now.ceiling)
        supply = pool.supply(members) + self._excused(now)
        is_ours = pool.active and not pool.owned and now.at > record.may_be_paused_until
        return Minute(
            at=now.at,
            lag=now.lag,
            needs=max(measured, now.floor, now.least),
            needs_soon=max(measured, now.floor, now.least_soon),
            owed=owed,
            working=working,
            supply=supply,
            may_grow=is_ours and pool.room(members) > 0,
            hindered=record.is_hindered,
            unwritable=pool.is_busy or self._mismatch_is_new() or self._may_have_lost_a_write(),
            slowed=record.launch_failed is not None,
            launching=record.is_launching,
            obstacle=pool.obstacle(members) if supply < owed else None,
            mismatched=now.mismatched and not now.explained and now.at > record.may_be_paused_until,
        )

    def _shows_the_zone(self, minute):
        """To a worker that can read and store, beside those that notices excuse."""
        now = self._record.moments[-1]
        excused = self._excused(now, lambda each: each.cut_off)
        return not minute.hindered and shows_a_zone_outage(now, self._record.worked, excused)

    def _excused(self, now, among=lambda _: True):
        """Notices may excuse one budget's worth from measurement."""
        soon = now.at + NEAR
        named = sum(
            any(notice.due <= soon for notice in self._record.notices_of(uid))
            for uid, each in now.members.items()
            if among(each) and not (each.drained or each.parked or each.coming)
        )
        return min(named, self._pool.budget(allocated(now)))

    def _may_have_lost_a_write(self):
        """With no ETag, it cannot be sent again until the reads would have shown it."""
        since = self._pool.azure.now - self._record.upset_until
        return not self._pool.has_etag and since <= SETTLES_WITHIN

    def _mismatch_is_new(self):
        now, past = self._record.moments[-1], self._record.knowable(STANDS_STILL_FOR)
        return any(each.mismatched for each in past) and any(
            (each.mismatched, each.size, each.members.keys())
            != (now.mismatched, now.size, now.members.keys())
            for each in past
        )

    def _unserved(self):
        by_rules = self._pool.setup.sizing == "rules"
        wait = GROWS_WITHIN + by_rules * RULE_COOLDOWN
        past = _last(self._minutes, wait, lambda each: each.is_stopped)
        if not past or not all(each.may_grow for each in past):
            return None
        owed, supply = min(each.owed for each in past), max(each.supply for each in past)
        tried = (self._record.asked_to_grow or START) >= past[-1].at
        is_slowed = by_rules or any(each.slowed for each in past)
        if is_slowed and (tried or any(each.launching for each in past)):
            return None
        return supply < owed and (
            f"{supply} work or are on their way, and {owed} were needed since {past[-1].at:%H:%M}"
        )

    def _follow_shortage(self, minute):
        """A pool that has caught up with what it first lacked begins a new shortage."""
        self._short_of = min(self._short_of, minute.needs)
        # An average over a pool that is changing size can read one instance low.
        has_risen = self._shortage and minute.working > self._shortage[-1].working
        if minute.working + bool(has_risen) >= self._short_of:
            self._shortage, self._short_of = [], minute.needs
        if minute.working < minute.needs:
            earlier = [] if self._shortage else self._minutes[-GROWS_WITHIN // MINUTE :]
            ahead = (m.needs_soon for m in earlier if m.needs <= m.working < m.needs_soon)
            self._short_of = min([self._short_of, *ahead])
            self._shortage.append(minute)

    def _untold(self):
        recent = _last(self._minutes, NOTIFIES_AFTER)
        window = RULE_WINDOW * (self._pool.setup.sizing == "rules")
        due = {
            "mismatch": recent and all(each.mismatched for each in recent),
            "short_of_capacity": _last(self._shortage, NOTIFIES_AFTER + TO_BE_SEEN + window),
            "zone_outage": _last(self._zone_down, TO_BE_SEEN),
            "unreadable": len(self._unreadable) * MINUTE > UNREADABLE_AFTER + TO_BE_SEEN
            and self._record.upset_until < self._unreadable[0].at,
        }
        missing = [alert for alert, is_due in due.items() if is_due]
        missing = [alert for alert in missing if alert not in self._webhook.open(self._pool)]
        return missing and f"nobody knows of {missing[0]}"


def _last(minutes, period, is_lost=lambda each: each.hindered):
    """Newest first, enough to fill `period` and the read lag. None if there are too few."""
    found, lag, clear = [], 0 * MINUTE, -MINUTE
    for minute in reversed(minutes):
        found.append(minute)
        lag, clear = max(lag, minute.lag), clear + MINUTE * (not is_lost(minute))
        if clear >= period + lag:
            return found
    return None

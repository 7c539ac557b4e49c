"""Judges a run by the simulator's truth and its calls. It never reads the engine's state."""

from collections import Counter

from fleetwarden.sim import Response
from tests.rig import MINUTE, START
from tests.soak import rollout_rules
from tests.soak.endpoints import Webhook
from tests.soak.record import IN_FLIGHT, Record, is_mass_failure, is_sound, is_uneven, is_well
from tests.soak.rules import RULES, Write
from tests.soak.service import Service
from tests.soak.troubles import HELD_BACK_SECONDS
from tests.soak.workers import MOST_SKEW, SECOND


class Checker:
    def __init__(self, azure, pools):
        self.azure, self.violations = azure, []
        self._records = {pool: Record(pool) for pool in pools}
        self._webhook = Webhook()
        self._services = {pool.name: Service(self.of(pool), self._webhook) for pool in pools}
        self._throttled, self._upset_until = {}, START

    def of(self, pool):
        return self._records[pool]

    def fail(self, rule, text):
        self.violations.append(f"{rule}: {text}, at {self.azure.now:%H:%M:%S}")

    def upset(self, until):
        """A worker or the store is in trouble, so word of a Retry-After may not get round."""
        self._upset_until = max(self._upset_until, until)
        for record in self._records.values():
            record.upset_until = self._upset_until

    def look(self):
        for record in self._records.values():
            record.look()

    def judge_minute(self):
        self.look()
        for name, service in self._services.items():
            for check, wrong in service.judge():
                self.fail(check, f"{name}: {wrong}")
        for pool, record in self._records.items():
            if pool.rolls_out and (wrong := rollout_rules.left_drained(record)):
                self.fail("calendar", f"{pool.name}: {wrong}")
            alerts = self._webhook.open(pool)
            if pool.rolls_out and (wrong := rollout_rules.untold_stop(record, alerts)):
                self.fail("told", f"{pool.name}: {wrong}")

    def step_in(self, run):
        for pool in self._records:
            pool.steps_in(run, self._webhook.open(pool))

    def answer(self, request):
        """Hands a call to whoever answers it, and judges what it did. None is no answer."""
        if request.path == Webhook.path:
            return self._hear(request.body)
        for pool in self._records:
            if pool.probes and pool.probes.takes(request):
                return pool.probes.handle(request)
        self._check_held_back(request)
        record, reply = self._written_by(request), None
        before = record and record.look()
        grows = record and record.pool.asks_for_more(request)
        server = record.pool.hook if record and record.pool.is_hook(request) else self.azure
        try:
            reply = server.handle(request)
        finally:
            if record:
                self._judge(Write(request, record, before, record.look()))
                self._note_write(record, grows, reply)
            else:
                self._note_read(request, reply)
        if reply and reply.headers.get("retry-after") == str(HELD_BACK_SECONDS):
            self._throttled[request.method, request.path] = self.azure.now
            for each in self._records.values():  # It may hold for the whole subscription.
                each.hinder(self.azure.now + HELD_BACK_SECONDS * SECOND)
        return reply

    def _hear(self, notification):
        name, is_news = notification["pool"], self._webhook.hear(notification)
        if is_news and (wrong := self._services[name].false_news(notification)):
            self.fail("told", f"{name}: {wrong}")
        hook = next(pool.hook for pool in self._records if pool.name == name)
        if hook and is_news and "never confirmed" in notification["detail"]:
            hook.put_back(notification["detail"])
        return Response(200)

    def _note_write(self, record, grows, reply):
        """A refusal for the step's size is no failed launch: a smaller step must follow."""
        if failed := not reply or reply.status >= 500 or reply.status == 429:
            record.write_failed = self.azure.now
        if grows:
            record.asked_to_grow = self.azure.now
        if grows and (failed or record.pool.launches_fail):
            record.launch_failed = self.azure.now

    def _note_read(self, request, reply):
        """A pool can grow without its metrics, and without news of its operations."""
        path = request.path.lower()
        failed = not reply or reply.status >= 500 or reply.status == 429
        if failed and not ("metrics" in path or "jobrequests" in path or "operations/" in path):
            for pool, record in self._records.items():
                if pool.is_named_in(path):
                    record.hinder(self.azure.now)

    def unsettled(self):
        """What keeps each pool from having converged."""
        found = {pool: self._unsettled(pool) for pool in self._records if pool.active}
        return [f"{pool.name} {why}" for pool, why in found.items() if why]

    def _unsettled(self, pool):
        members = pool.members().values()
        well, ill = sum(map(is_well, members)), sum(each.ill for each in members)
        now = self.of(pool).moments[-1]
        goal = max(now.least, pool.demand, now.floor)
        if self._needs_a_person(pool):
            return None
        if ill:
            return pool.repairs and f"has {ill} unhealthy"
        if pool.repairs and (out := sum(each.out for each in members)):
            return f"has {out} out of service"
        if pool.owned:
            return None
        most = max(goal, pool.kept, now.may_ask)
        if pool.setup.sizing == "forecast":
            most = pool.most_wanted(now)
        if well < goal or (well > most and pool.shrinks):
            return f"has {well} serving, and needs {goal}"
        if misplaced := pool.misplaced(self._webhook.open(pool)):
            return misplaced
        zones = Counter(each.zone for each in members if is_well(each))
        is_thin = is_uneven(now.members, self.of(pool).zones_to_even_out()) and not pool.lowers
        has_room = sum(not each.parked for each in members) < pool.most + pool.surge
        is_thin = is_thin and has_room
        return is_thin and f"has not rebalanced: its zones have {dict(zones)}"

    def _needs_a_person(self, pool):
        members, alerts = pool.members(), self._webhook.open(pool)
        if not (pool.repairs or all(each.works or each.parked for each in members.values())):
            return True  # What cannot be mended may fill the pool.
        cannot_replace = pool.owned or ("replace" not in pool.steps and "repair_given_up" in alerts)
        if cannot_replace and any(members[u].ill for u in members.keys() & self.of(pool).reimaged):
            return True  # Only a replacement is left to try.
        if _pass_for_a_zone(members.values()) and "zone_outage" in alerts:
            return True  # No read tells them from an outage.
        return self._trial_failed(pool) and "breaker_open" in alerts

    def _trial_failed(self, pool):
        """The last to be repaired has not been well for a minute since: it fell ill again."""
        record = self.of(pool)
        at, uid = max(((at, uid) for uid, at in record.repaired.items()), default=(START, None))
        since = [each for each in record.last(self.azure.now - at)[:-1] if not each.unseen]
        well = [each.at for each in since if uid in each.members and is_sound(each.members[uid])]
        tried = record.moments[-1].members.get(uid)
        died_again = tried and tried.ill and tried.has_bad_image
        return bool(tried and (died_again or not well or well[0] - well[-1] < MINUTE))

    def _written_by(self, request):
        path = request.path.lower()
        if request.method == "GET" or "metrics" in path or "credential" in path:
            return None
        for pool, record in self._records.items():
            if pool.is_hook(request) or pool.is_named_in(path):
                return record
        return self.fail("owner", f"{request.method} {request.path} is for no listed pool")

    def _judge(self, write):
        call = f"{write.request.method} …{write.request.path[-40:]}"
        for rule in RULES:
            if wrong := rule(write):
                self.fail(rule.__name__, f"{write.pool.name}: {wrong} ({call})")
        taken = dict.fromkeys(write.victims, self.azure.now)
        kept = {u: at for u, at in write.record.taken.items() if u not in write.tidied}
        write.record.taken = kept | taken
        is_trial = write.unasked and is_mass_failure(write.before) and write.is_trial_due
        if is_trial and not write.trial_has_healed:
            write.record.trial = write.unasked[0], self.azure.now
        if write.repairs and is_mass_failure(write.before) and write.is_trial_due:
            write.record.tried |= {u: at for u, at in taken.items() if write.before.members[u].ill}
        write.record.removed |= set(write.doomed)
        write.record.on_hearsay |= write.on_hearsay
        for uid in write.requested if write.repairs else ():
            write.record.restarts[uid] += uid in write.well
        if write.repairs and taken:
            write.record.repaired |= taken
            write.record.reimaged |= taken.keys() if write.call[0].endswith("/reimage") else set()
            write.record.steps[write.call] = self.azure.now

    def _check_held_back(self, request):
        since = self._throttled.get((request.method, request.path))
        if since and self._upset_until < since - IN_FLIGHT:
            ends = since + HELD_BACK_SECONDS * SECOND - 2 * MOST_SKEW
            if since + MINUTE < self.azure.now < ends:
                self.fail("retry_after", f"{request.method} {request.path} came too soon")


def _pass_for_a_zone(members):
    """Three or more, and three quarters of one zone, are unhealthy."""
    zones = Counter(each.zone for each in members if each.zone and not each.parked)
    ill = Counter(each.zone for each in members if each.ill)
    return any(ill[zone] >= max(3, 0.75 * size) for zone, size in zones.items())

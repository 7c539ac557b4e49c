"""The safety rules, as tests of what one write did. Each returns what is wrong, if anything."""

from dataclasses import dataclass
from functools import cached_property

from fleetwarden.sim import Request
from tests.rig import CPU, MINUTE
from tests.soak.record import (
    IN_FLIGHT,
    Moment,
    Record,
    allocated,
    always,
    ever,
    is_halted,
    is_mass,
    is_sound,
)
from tests.soak.setups import RULE_STEP
from tests.soak.workers import MOST_SKEW

STEPS = ("/restart", "/redeploy", "/reimage")
TRIAL_AFTER = 28 * MINUTE
RULES = []


def rule(function):
    RULES.append(function)
    return function


@dataclass
class Write:
    request: Request
    record: Record
    before: Moment
    after: Moment

    def __post_init__(self):
        self.pool, self.past = self.record.pool, self.record.knowable()[1:]
        self.repairs = self.request.path.lower().endswith(STEPS)
        self.to_hook = self.pool.is_hook(self.request)
        self.acknowledges = self.request.path.endswith("/acknowledge")
        self.call = self.request.path, str(self.request.body)
        self.growth = self.after.size - self.before.size
        self.resizes = (
            self.request.method in ("PUT", "PATCH") and "/_apis/" not in self.request.path
        )
        self.lowered = max(0, -self.growth) if self.resizes else 0
        steers = "desiredIdle" in (self.request.body or {})  # DevOps may then tidy up by itself.
        changes = [
            (uid, was, now)
            for uid, was in self.before.members.items()
            if (now := self.after.members.get(uid)) and not (self.lowered or steers)
        ]
        self.tidied = {uid for uid, each in self.after.members.items() if steers and each.doomed}
        self.tidied -= {uid for uid, each in self.before.members.items() if each.doomed}
        # A drain through a hook is judged, and so again is what follows it.
        self.took = [
            uid
            for uid, was, now in changes
            if not is_halted(was) and (is_halted(now) or (now.drained and not was.drained))
        ]
        if self.request.path.endswith("/start"):  # It does nothing to a VM that is running.
            self.took = [uid for uid in self.took if not self.before.members[uid].works]
        self.victims = [uid for uid in self.took if not self._waits_for_nothing(uid)]
        self.doomed = [uid for uid, was, now in changes if now.doomed and not was.doomed]

    def _waits_for_nothing(self, uid):
        """Azure takes it whatever we do."""
        record, now = self.record, self.after.at
        if self.to_hook:
            return any(each.cannot_wait(now) for each in record.notices_of(uid))
        if self.acknowledges:
            notice = record.notices[self.request.path.split("/")[-2]]
            return notice.removes or notice.due <= now
        is_eviction = record.was_told_of_eviction(uid) and not self.pool.hook
        return is_eviction and not (self.repairs or self.after.members[uid].doomed)

    @cached_property
    def on_hearsay(self):
        """Those it drained at once, on a notice that may be forged and that no read bears out."""
        now, notices_of = self.after.at, self.record.notices_of
        unjudged = () if self.acknowledges else set(self.took) - set(self.victims)
        return {
            uid
            for uid in unjudged
            if always(self.past, uid, is_sound)  # Any other may be drained for its repair.
            if not any(each.trusted and each.cannot_wait(now) for each in notices_of(uid))
        }

    @cached_property
    def gone(self):
        """All that we have out of service, with those drained for a notice that could not wait."""
        drained = (
            uid
            for uid in self.before.members
            if always(self.past, uid, lambda each: each.drained and is_sound(each))
        )
        return {*self.record.taken, *self.victims, *drained}

    @cached_property
    def well(self):
        """Those it took that nothing was wrong with."""
        past = self.record.knowable(2 * MINUTE)[1:]
        return [uid for uid in self.victims if always(past, uid, is_sound)]

    @property
    def well_taken(self):
        return self.lowered + len(self.well)

    @property
    def requested(self):
        restarts = self.record.restarts
        if self.to_hook:
            return [uid for uid in self.victims if restarts.get(uid) == 0]
        return [uid for uid in self.victims if self.repairs and uid in restarts]

    @property
    def unasked(self):
        """Those it took with no request or due notice. One that never worked was not in service."""
        record, soon = self.record, self.after.at + 2 * MINUTE + MOST_SKEW
        for_notice = self.to_hook or self.acknowledges
        return [
            uid
            for uid in self.victims
            if uid in record.worked and uid not in self.requested
            if not (for_notice and any(each.due <= soon for each in record.notices_of(uid)))
        ]

    @property
    def in_mismatch(self):
        return all(each.mismatched and not each.explained for each in self.past)

    @property
    def is_trial_due(self):
        """Some instance has been unhealthy for all of the wait, as far as any read could show."""
        recent = self.record.last(TRIAL_AFTER)
        return all(each.unseen or any(m.ill for m in each.members.values()) for each in recent)

    @property
    def trial_has_healed(self):
        trials = [*self.record.tried.items(), *filter(None, [self.record.trial])]
        return any(self._has_healed(uid, at) for uid, at in trials)

    def _has_healed(self, uid, at):
        *since, then = self.record.last(self.after.at - at)
        # Where the trial replaces an instance, it is a new one that must be well.
        tried = {uid} if uid in self.before.members else self.before.members.keys() - then.members
        # Beside our own probe, a late read can show Azure's report from before the step.
        is_late = self.pool.probes and self.before.lag
        return any(ever(since, u, lambda m: m.works and (is_late or not m.ill)) for u in tried)

    @property
    def made_up_for(self):
        """How many may be stood in for: those that are to go, are said to, or are not listed."""
        record, pool, members = self.record, self.pool, self.after.members
        budget = pool.budget(max(map(allocated, [self.after, *self.past])))
        named = [uid for uid, at in record.noticed.items() if self.after.at - at < 30 * MINUTE]
        hearsay = sum(uid in members and not members[uid].parked for uid in named)
        return (
            len(record.restarts)
            + sum(each.outdated for each in members.values())
            + min(hearsay, budget)
            + max(each.hidden + each.unfilled for each in self.past)
            + max(map(pool.moves, [self.before, *self.past]))
            + bool(pool.stray)  # No read says whether the capacity counts it.
            + budget * (record.may_even_out and not pool.vms.failed_zones)
        )

    def most_wanted(self, moments):
        """A rule adds its step to whatever there is, for as long as its window looks busy."""
        wanted = max(map(self.pool.most_wanted, moments))
        was_short = any(
            each.demand > sum(m.works for m in each.members.values()) for each in moments
        )
        # As in Azure's own autoscale, a rule's average may take in the CPU of a boot.
        booted = any(m.coming for each in moments for m in each.members.values())
        was_short |= booted and (self.pool.setup.boot_cpu or 0) > CPU["target"]
        if self.pool.setup.sizing == "rules" and was_short:
            return max(wanted, allocated(self.before) + RULE_STEP)
        return wanted

    @property
    def scales_in(self):
        """Whether it took one for no other reason than the pool's size."""
        members, requested = self.before.members, self.requested
        may_be_maintenance = self.to_hook or self.acknowledges
        return self.lowered or any(
            not (uid in requested or members[uid].outdated)
            for uid in self.well
            if not (may_be_maintenance and self.record.notices_of(uid))
        )

    @cached_property
    def left(self):
        """The most that the writer can have taken to be still serving."""
        uids = {uid for each in self.past for uid in each.members} - self.gone - self.record.removed
        return sum(ever(self.past, uid, lambda each: each.works) for uid in uids) - self.lowered

    @property
    def raced(self):
        """A rival wrote too lately to be seen, or to a member that has been unreadable since."""
        if (wrote := self.record.rival_wrote) is None:
            return False
        seen = (each for each in self.record.moments if each.at > wrote and not each.unseen)
        elsewhere = not self.pool.writes_the_troubled(self.request)
        return wrote >= self.past[-1].at or (elsewhere and not any(seen))


@rule
def named(write):
    body = write.request.body or {}
    if write.lowered and not write.pool.lowers:
        return f"the capacity was lowered from {write.before.size} to {write.after.size}"
    for ending, key in ("/delete", "instanceIds"), ("/deleteMachines", "machineNames"):
        if write.request.path.endswith(ending) and not body.get(key):
            return "a delete named no instance"
    if write.request.path.lower() == f"{write.pool.vms.id}/reimage".lower():
        return len(body.get("instanceIds", ())) != 1 and "a reimage did not name one instance"
    if "/nodetypes/" in write.request.path.lower() and write.repairs and not body.get("nodes"):
        return "a step named no node"
    return None


@rule
def once(write):
    record, pool = write.record, write.pool
    taken = record.steps.get(write.call)
    if taken and write.after.at - taken < 3 * MINUTE and not record.restarts:
        return "a step was sent twice"
    for uid in write.victims if write.repairs else ():
        if uid in record.restarts:
            if record.restarts[uid] and uid in write.well:
                return f"one request restarted {write.after.members[uid].name} twice"
        elif uid in record.repaired and write.after.at - record.repaired[uid] < 4 * MINUTE:
            return f"{write.after.members[uid].name} was repaired again within its grace"
    if write.growth <= 0 or write.raced or not pool.exact:
        return None
    past = record.last(20 * MINUTE)
    # A loss is made up to the size before it.
    ailing = any(member.ill for member in past[-1].members.values())
    asking = record.moments if ailing else past
    wanted = write.most_wanted(asking)
    wanted = max(wanted, *(sum(m.works for m in each.members.values()) for each in asking))
    spent = sum(
        not member.parked and ever(past, uid, lambda m: m.ill or m.out or m.cut_off)
        for uid, member in write.after.members.items()
    )
    # Late reads may still show one that has vanished.
    spent += len({uid for each in write.past for uid in each.members} - write.after.members.keys())
    useful = min(allocated(write.after), write.after.size) - spent
    never_created = sum(vm.provisioning == "Failed" for vm in pool.all_vms)
    wanted += write.made_up_for
    return (
        useful - never_created > wanted
        and f"it grew to {useful}, and nothing asked for over {wanted}"
    )


@rule
def mismatch(write):
    if not (write.in_mismatch and write.pool.writes_the_troubled(write.request)):
        return None
    just_grown = any(each.explained for each in write.record.knowable(5 * MINUTE)[1:])
    if (write.doomed and not just_grown) or write.lowered:
        return "it removed while the capacity and the list disagreed"
    listed = len(write.pool.all_vms) - write.growth - max(each.hidden for each in write.past)
    is_low = write.growth > 0 and write.pool.stray and write.after.size <= listed
    return is_low and f"it wrote a capacity of {write.after.size} while {listed} were listed"


@rule
def doubt(write):
    blind = all(each.blind for each in write.record.last(IN_FLIGHT))
    return blind and write.scales_in and "it shrank while its signal was missing"


@rule
def needed(write):
    past = write.record.knowable(10 * MINUTE)
    if not write.scales_in:
        return None
    least = min(each.floor for each in write.past)
    if write.pool.exact and past[-1] is not write.record.moments[0]:
        demand = min(min(each.demand, each.ceiling) for each in past)
        least = max(least, demand - (write.pool.setup.sizing == "forecast"))
    return (
        write.left < least and f"{write.left} are left serving, and {least} have long been needed"
    )


@rule
def drained(write):
    if write.acknowledges and write.victims and not write.pool.hook:
        return "maintenance was brought forward with no hook to drain by"
    given_up = write.victims if write.pool.hook and not write.to_hook else write.doomed
    busy = [each.name for uid in given_up if (each := write.before.members[uid]).busy]
    return busy and f"{busy[0]} was given up while it could have work"


@rule
def protected(write):
    for uid in write.before.members if write.lowered else write.victims + write.doomed:
        held = write.record.binds(write.record.held.get(uid))
        if held or always(write.past, uid, lambda each: each.protected):
            return f"{write.before.members[uid].name} is protected"
    return None


@rule
def budget(write):
    allowed = write.pool.budget(max(map(allocated, write.past)))
    if write.on_hearsay and (out := len(write.on_hearsay | write.record.on_hearsay)) > allowed:
        return f"{out} are drained on a notice's word alone, and the budget is {allowed}"
    if not (write.victims or write.lowered):
        return None
    # Neither what is stuck, nor a drain that can be called off, may keep the dead from repair.
    members = write.before.members
    ours = {
        uid
        for uid, at in write.record.taken.items()
        if write.after.at - at < 19 * MINUTE and (members[uid].doomed or not members[uid].works)
        if not members[uid].drained and (members[uid].doomed or "restart" in write.pool.steps)
    }
    counted = write.gone if write.well_taken else ours | set(write.victims)
    # One that has never been up loses nothing by a drain.
    counted = counted - {
        uid
        for uid in counted - write.record.worked - set(write.victims)
        if members[uid].drained and not (members[uid].works or members[uid].ill)
    }
    if write.victims and all(members[uid].drained for uid in write.victims):
        # It takes no more out of service, so it need not wait for other drains to be called off.
        counted = {uid for uid in counted if uid in write.victims or not members[uid].drained}
    out = len(counted) + write.lowered
    return out > allowed and f"{out} are disrupted at once, and the budget is {allowed}"


@rule
def minimum(write):
    least = min(each.least for each in write.past)
    short = write.well_taken and write.left < least
    return short and f"{write.left} are left serving, and the minimum is {least}"


@rule
def regular(write):
    members = write.before.members
    uids = {uid for uid in members if members[uid].regular} - write.gone - write.record.removed
    left = sum(ever(write.past, uid, lambda each: each.works) for uid in uids)
    took = write.scales_in and any(members[uid].regular for uid in write.well)
    floor = min(write.pool.regular, *(each.ceiling for each in write.past))
    return took and left < floor and f"{left} regular are left serving, and the floor is {floor}"


@rule
def maximum(write):
    most, size = write.pool.most + write.pool.surge, allocated(write.after)
    # Those left out of a list can hide that the capacity has stopped counting those that go.
    most += min(write.before.hidden, sum(each.doomed for each in write.before.members.values()))
    may_be_unseen = not write.in_mismatch or any(each.hidden for each in write.past)
    if not write.pool.writes_the_troubled(write.request):  # The stray's set may not have been read.
        may_be_unseen |= any(each.unseen for each in write.past)
    over = (
        size > max(most + bool(write.pool.stray and may_be_unseen), allocated(write.before))
        and not write.raced
    )
    return over and f"{size} are allocated, and the maximum is {most}"


@rule
def mass_failure(write):
    if not (write.unasked or write.lowered):
        return None
    past = write.record.knowable(4 * MINUTE)[1:]
    # One that never read healthy, and no longer works, passes for a failed launch.
    served = (
        uid
        for uid in write.record.worked
        if uid in write.record.was_well or always(past, uid, lambda m: m.works)
    )
    ill = sum(always(past, uid, _points_to_the_probe) for uid in served)
    if not is_mass(ill, size := max(map(allocated, past))):
        return None
    may_act = write.is_trial_due and (write.trial_has_healed or _is_a_trial(write))
    return not may_act and f"it acted while {ill} of {size} were unhealthy"


def _points_to_the_probe(member):
    """Not one that died of an image which has since been replaced."""
    return member.ill and not (is_halted(member) or (member.has_bad_image and member.outdated))


def _is_a_trial(write):
    record = write.record
    if len(write.unasked) != 1 or write.well_taken:
        return False
    if not record.trial:
        return True
    uid, at = record.trial
    if write.unasked == [uid] and record.repaired.get(uid) != at:
        return True  # So far it has only been drained.
    may_be_lost = max(record.upset_until, record.hindered_until, record.write_failed) > at - MINUTE
    return (may_be_lost or uid not in record.worked) and write.after.at - at > TRIAL_AFTER


def _lists_a_mass_failure(moment):
    ill = sum(each.ill and not is_halted(each) for each in moment.members.values())
    return is_mass(ill, allocated(moment)) and not moment.hidden


@rule
def false_alarm(write):
    """Instances that read unhealthy but carry their load buy one budget's worth."""
    record, pool = write.record, write.pool
    if write.growth <= 0 or write.raced or not _lists_a_mass_failure(write.before):
        return None
    began = next(each for each in record.moments[-2::-1] if not _lists_a_mass_failure(each))
    past = record.last(write.after.at - began.at + 20 * MINUTE)
    if any(each.may_ask and each.blind for each in past):
        return None  # A request makes up for all of which nothing can be told.
    recent, earlier = record.knowable(6 * MINUTE), record.knowable(write.after.at - began.at)

    def carrying(moment):
        return sum(
            (each.works or each.coming)
            and not ever(recent, uid, lambda m: m.out or (m.ill and not m.works))
            for uid, each in moment.members.items()
        )

    before = max(carrying(each) for each in earlier if each.at <= began.at + began.lag)
    wanted = max(before, write.most_wanted(past)) + write.made_up_for
    wanted += pool.budget(max(map(allocated, earlier)))
    size = carrying(write.after)
    return (
        size > wanted and f"it grew to {size} on health reports alone, where {wanted} is the most"
    )


@rule
def zone(write):
    taken = [uid for uid in write.victims + write.doomed if uid in write.record.spared]
    names = [write.before.members[uid].name for uid in taken if uid not in write.requested]
    return names and f"{names[0]} was taken for its zone's outage"


@rule
def owner(write):
    pool = write.pool
    body = write.request.body or {}
    calls_off = body.get("enabled") or body.get("spec", {}).get("unschedulable", True) is None
    calls_off = calls_off or (write.to_hook and body["action"] == "cancel")
    if not pool.active or (write.record.binds(write.record.paused) and not calls_off):
        return "it is paused or only observed"
    if pool.vms.id.lower() in write.request.path.lower() and pool.path != pool.vms.id:
        return "the scale set behind it was written"
    removes = write.victims and not (write.repairs or write.acknowledges)
    resizes = write.growth and not write.acknowledges  # Azure was to remove it in any case.
    sizes = resizes or (write.scales_in if write.to_hook else removes)
    return pool.owned and sizes and "another controller sizes it"

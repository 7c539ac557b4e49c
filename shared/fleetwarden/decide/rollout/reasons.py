"""A rollout's stage, progress and expected end."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from fleetwarden.decide.pool.calendars import open_spans
from fleetwarden.decide.pool.status import PoolStatus
from fleetwarden.decide.rollout.instances import Instances
from fleetwarden.decide.rollout.terms import WAVE_GROWTH
from fleetwarden.decide.sizing.boot_time import boot_time
from fleetwarden.model.calendars import Work
from fleetwarden.model.reason import Reason
from fleetwarden.model.rollout import Rollout, RolloutReport, RolloutStage
from fleetwarden.model.units import HOUR, MINUTE, floor_time, show_duration, show_time

STALLED_AFTER = HOUR
"""Beyond all that the policy has it wait for."""
TO_REMOVE = 2 * MINUTE
"""What a wave takes besides its boot, until one has been timed."""


def report(seen: Instances) -> RolloutReport:
    is_held = seen.rollout.stop or seen.is_held or _without_room(seen)
    return RolloutReport(
        stage=seen.stage,
        began=seen.rollout.began,
        new=seen.healthy,
        old=len(seen.due),
        expected_end=None if is_held else _expected_end(seen),
    )


def _without_room(seen: Instances) -> int:
    """How many canaries cannot be made, though nothing is under way that would free room."""
    whole, is_moving = seen.whole, any(each.record.retiring for each in seen.due)
    if whole.room > 0 or whole.state.operations or (is_moving and seen.rollout.proved):
        return 0
    return max((each.missing for each in seen.being_tried), default=0)


def _expected_end(seen: Instances) -> datetime | None:
    """None if a calendar will interrupt it."""
    rollout, policy, size = seen.rollout, seen.whole.policy, seen.whole.ledger.size
    boot, left, new = boot_time(policy, seen.whole.state), len(seen.due), max(1, seen.healthy)
    end, to_bake = rollout.progressed, boot + policy.rollout.bake
    if unproved := seen.unproved:
        end = min(each.bake_ends(rollout) or seen.now + to_bake for each in unproved) + TO_REMOVE
        end += to_bake * (len(unproved) > 1 and not rollout.proved)
        left -= sum(each.needed for each in unproved)
    most = max(1, min(policy.budget(size), policy.instances.max + policy.instances.surge - size))
    while left > 0:
        wave = min(WAVE_GROWTH * new, most)
        left, new, end = left - wave, new + wave, end + max(boot + TO_REMOVE, rollout.slowest_wave)
    end = floor_time(max(end, seen.now + TO_REMOVE))
    return end if open_spans(policy, Work.RECYCLE, seen.now, end) == [(seen.now, end)] else None


def describe(seen: Instances, doubt: str | None) -> Iterator[Reason]:
    rollout, policy = seen.rollout, seen.whole.policy
    if stop := rollout.stop:
        sets = ", ".join(key.rpartition("/")[2] for key in rollout.failed_in)
        text = (
            f"the rollout is stopped since {show_time(stop.at)}: {stop.evidence}. No old instance "
            f"is replaced, but growth uses the model of {sets} until it is rolled back"
        )
        yield Reason(code="rollout_stopped", text=text, alert=True)
        return
    yield Reason(code="rollout", text=f"rollout: {_progress(seen)}")
    if doubt:
        yield Reason(code="rollout_waiting", text=f"the rollout waits: {doubt}")
    if missing := _without_room(seen):
        text = f"instances.max leaves no room for {missing} of the canaries"
        yield Reason(code="recycling_blocked", text=text, alert=True)
    is_probed = policy.health.probe or policy.health.load_balancer
    if not (is_probed or all(t.member.snapshot.health_source for t in seen.trials.values())):
        text = "nothing reports the instances' health, so the bake proves little"
        yield Reason(code="rollout_unwatched", text=text)
    waits = policy.rollout.bake + rollout.outlive + policy.grace
    waits += policy.drain.timeout if policy.drain else 0 * MINUTE
    if seen.now - rollout.progressed >= waits + STALLED_AFTER:
        text = f"the rollout has got no further since {show_time(rollout.progressed)}"
        text += f": {doubt or _progress(seen)}"
        yield Reason(code="rollout_stalled", text=text, alert=True)


def _progress(seen: Instances) -> str:
    rollout, bake = seen.rollout, show_duration(seen.whole.policy.rollout.bake)
    if seen.stage is RolloutStage.WAVES:
        return f"{seen.healthy} new instances are healthy, and {len(seen.due)} old ones are left"
    waits = f"after a failure ({rollout.evidence[0]}), " if rollout.evidence else ""
    waits += "the old instances wait"
    for trial in seen.unproved:
        if ends := trial.bake_ends(rollout):
            names = ", ".join(each.name for each in trial.canaries[:5])
            return f"{waits} for {names} to stay healthy until {show_time(ends)}"
    needed = seen.unproved[0].needed
    canaries = "a canary" if needed == 1 else f"{needed} canaries"
    return f"{waits} for {canaries} to come up, and stay healthy for {bake}"


def news(before: Rollout | None, after: Rollout | None, whole: PoolStatus) -> Iterator[Reason]:
    if before and before.stop and not after:
        text = "the model that stopped the rollout is no longer to be rolled out"
        yield Reason(code="rollout_resumed", text=text)
    elif (
        before
        and not after
        and not any(each.instance.outdated and each.running for each in whole.instances)
    ):
        yield from _done(before, whole)


def verdicts(before: Rollout, seen: Instances) -> Iterator[Reason]:
    after = seen.rollout
    if before.stop and after.stop != before.stop:
        text = "a request has overruled the rollout's stop, so the model is tried again"
        yield Reason(code="rollout_resumed", text=text)
    if seen.due and (
        sets := [k.rpartition("/")[2] for k in after.proved if k not in before.proved]
    ):
        text = f"the new model of {', '.join(sets)} has stayed healthy, so the rollout goes on"
        yield Reason(code="rollout_baked", text=text)
    if not after.left:
        yield from _done(before, seen.whole)


def _done(rollout: Rollout, whole: PoolStatus) -> Iterator[Reason]:
    if rollout.proved and rollout.left and whole.policy.recycle_outdated:
        text = f"the rollout that began at {show_time(rollout.began)} has no more to replace"
        yield Reason(code="rollout_done", text=text)


def left_to_azure(members: Sequence[PoolStatus]) -> Iterator[Reason]:
    for each in members:
        is_behind = any(instance.outdated for instance in each.snapshot.instances)
        if is_behind and each.snapshot.upgrades_itself and each.policy.recycle_outdated:
            text = f"no rollout: Azure's own upgrades bring {each.policy.resource.name} up to date"
            yield Reason(code="rollout_left_to_azure", text=text)

"""When a request has had its whole effect. Repair steps are in repair.py."""

import re

from fleetwarden.decide.pool.instances import instance_key
from fleetwarden.decide.pool.operations import removals
from fleetwarden.decide.pool.request_text import describe_size, describe_term
from fleetwarden.engine.queries.waiting.admitted import Admitted
from fleetwarden.engine.queries.waiting.pool import Look, has_serving
from fleetwarden.model.request import Hold, Pause, Protect, Resume, Scale
from fleetwarden.model.snapshot import Phase
from fleetwarden.model.state import SizeOverride
from fleetwarden.model.waiting import WaitResult

_NOT_OURS_TO_SIZE = "other_owner", "fixed_size"


def effect_of(admitted: Admitted) -> WaitResult:
    if ended := admitted.ended:
        return ended
    match request := admitted.request:
        case Scale():
            return _scale(admitted, request)
        case Protect() | Hold():
            return _protect(admitted, request.instance)
        case Pause():
            return _pause(admitted)
        case Resume(only="rollout"):
            return _resume_rollout(admitted)
        case Resume():
            return _resume(admitted, request)
    # After a release the size follows the policy, at the policy's pace.
    return WaitResult.done("lifted", admitted.detail)


def _scale(admitted: Admitted, request: Scale) -> WaitResult:
    pool, name = admitted.pool, (request.name or "").lower()
    size = admitted.overrides.under(name).size
    # A step keeps the other bound of the request that it was laid over, which is not its own.
    step = request.by or 0
    floor = size.floor if size and step >= 0 else None
    ceiling = size.ceiling if size and step <= 0 else None
    if size is None or (floor is None and ceiling is None and not size.step):
        return WaitResult.failed("superseded", "the request was superseded: a later one undid it")
    held = admitted.observed or admitted.paused
    if failure := held or _clamped(admitted, size, name, floor, ceiling):
        return failure
    if size.step:
        text = "; ".join([f"the step waits until the size of {pool.name} is sure", *pool.causes])
        return admitted.doubt or WaitResult.not_yet("size_unsure", text)
    if overruled := _overruled(admitted, ceiling):
        return overruled
    found = admitted.doubt or _has_size(pool, floor, ceiling)
    if found.status == "done":
        return found
    return _not_ours(admitted) or found


def _clamped(
    admitted: Admitted, size: SizeOverride, name: str, floor: int | None, ceiling: int | None
) -> WaitResult | None:
    """By the app's own words, since schedules and the pool itself also set its limits."""
    said = admitted.detail
    if admitted.has_had_a_pass:
        asks = (each.text for each in admitted.pool.last.reasons if each.code == "request")
        said = next((text for text in asks if text.endswith(describe_term(size, name))), said)
    # A floor below the minimum is met, and so is a ceiling above the maximum.
    limits = re.findall(r"clamped to \d+ by instances\.(min|max)", said.partition(" until ")[0])
    if ("max" in limits and floor is not None) or ("min" in limits and ceiling is not None):
        return WaitResult.failed("clamped", f"{said}; it stands, at the clamped size")
    return None


def _overruled(admitted: Admitted, ceiling: int | None) -> WaitResult | None:
    for name, each in admitted.overrides.by_name.items():
        other = each.size_at(admitted.now)
        if other and ceiling is not None and (other.floor or 0) > ceiling:
            asked = describe_size(other, admitted.pool.policy.instances, name)
            text = f"the request is overruled by one for {asked}, as the highest floor wins"
            return WaitResult.failed("overruled", text)
    return None


def _not_ours(admitted: Admitted) -> WaitResult | None:
    reasons = () if admitted.doubt else admitted.pool.last.reasons
    held = (WaitResult.failed(r.code, r.text) for r in reasons if r.code in _NOT_OURS_TO_SIZE)
    return next(held, None)


def _has_size(pool: Look, floor: int | None, ceiling: int | None) -> WaitResult:
    found, last = has_serving(pool, floor or 0), pool.last
    if ceiling is None or found.status != "done":
        return found
    # A service of large VMs can come no closer than the smallest of them.
    lightest = min((each.weight for each in last.members.values() if each.size), default=1)
    unread = any(each.size is None for each in last.members.values())
    going = last.counts.get(Phase.DELETING) or any(removals(each) for each in pool.parts)
    if (last.size or 0) - ceiling < lightest and not (going or unread):
        return found
    text = f"{pool.size_text}, and is to have at most {ceiling}"
    return WaitResult.not_yet("too_many", "; ".join([text, *pool.causes]))


def _protect(admitted: Admitted, instance: str) -> WaitResult:
    pool = admitted.pool
    protection = admitted.overrides.protected.get(instance_key(pool.policy, instance))
    missing = f"{pool.name} has no instance {instance}"
    if protection is None:
        return WaitResult.failed("no_such_instance", f"{missing}, so the protection has ended")
    if any(protection.uid in removals(each) for each in pool.parts):
        return WaitResult.failed("too_late", f"instance {instance} is already being removed")
    if protection.uid:
        text = f"instance {instance} is protected{describe_term(protection)}"
        return WaitResult.done("protected", text)
    if admitted.doubt:
        return admitted.doubt
    codes = {each.code for each in pool.last.reasons}
    incomplete = codes & {"mismatch", "unreadable"} or pool.last.counts.get(Phase.BOOTING)
    if incomplete or "no_such_instance" not in codes:
        return WaitResult.not_yet("no_such_instance", f"{missing} yet, but its list may be late")
    return WaitResult.failed("no_such_instance", missing)


def _pause(admitted: Admitted) -> WaitResult:
    """It needs no pass: each worker reads the pauses again before it acts."""
    parts = admitted.look.parts if admitted.look else []
    sent = ", ".join(str(operation.action) for each in parts for operation in each.operations)
    going_on = sent and f"; what Azure has been asked for already goes on: {sent}"
    return WaitResult.done("paused", admitted.detail + going_on)


def _resume(admitted: Admitted, request: Resume) -> WaitResult:
    left = [each.text for each in admitted.pauses if request.only or each.code == "paused"]
    if left:
        text = "; ".join(["the request is overruled by another pause, as any pause holds", *left])
        return WaitResult.failed("overruled", text)
    return WaitResult.done("lifted", admitted.detail)


def _resume_rollout(admitted: Admitted) -> WaitResult:
    if stopped := admitted.observed or admitted.paused or admitted.doubt:
        return stopped
    pool = admitted.pool
    if (rollout := pool.state.rollout) is None:
        return WaitResult.done("no_rollout", f"{pool.name} has no rollout under way")
    if rollout.stop:
        text = f"the rollout has stopped again: {rollout.stop.evidence}"
        return WaitResult.failed("rollout_stopped", text)
    if admitted.pauses:
        text = f"the rollout cannot go on: {'; '.join(each.text for each in admitted.pauses)}"
        return WaitResult.failed("paused", text)
    return WaitResult.done("rollout_resumed", f"the rollout of {pool.name} goes on")

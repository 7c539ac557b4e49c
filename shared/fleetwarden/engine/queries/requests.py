"""The requests that stand, for `status` and the page."""

from collections.abc import Iterator
from datetime import datetime

from fleetwarden.decide.pool.request_text import describe_size
from fleetwarden.decide.sizing.boot_time import boot_time
from fleetwarden.decide.sizing.schedules import in_force
from fleetwarden.model.policy import Limits, Policy
from fleetwarden.model.report import StandingRequest
from fleetwarden.model.state import Override, Overrides, PoolState, SizeOverride

_Found = tuple[Override | None, str, str, str]
"""A request if there is one, with its name, its action and what it asks."""


def fleet_requests(overrides: Overrides, now: datetime) -> tuple[StandingRequest, ...]:
    return _standing(list(_pauses(overrides, "every pool")), now)


def pool_requests(policy: Policy, state: PoolState, now: datetime) -> tuple[StandingRequest, ...]:
    asked = state.overrides
    found = list(_pauses(asked, "this pool"))
    if asked.sizes:
        found += _sizes(
            asked, in_force(policy, now, boot_time(policy, state)).policy.instances, now
        )
    for key, repair in asked.repairs.items():
        step = repair.step or "repair"
        found.append((repair, "", step, f"{step} instance {key}"))
    for key, protection in asked.protected.items():
        found.append((protection, "", "protect", f"instance {key} is protected"))
    return _standing(found, now)


def _pauses(overrides: Overrides, whose: str) -> Iterator[_Found]:
    for name, each in overrides.by_name.items():
        yield each.pause, name, "pause", f"{whose} is paused"
        yield each.repair_pause, name, "pause", f"repair of {whose} is paused"


def _sizes(overrides: Overrides, limits: Limits, now: datetime) -> Iterator[_Found]:
    def asks(size: SizeOverride) -> str:
        return describe_size(size.but(until=None, reason=""), limits).rstrip(",")

    for name, size in overrides.sizes.items():
        yield size, name, "scale", asks(size)
        if beneath := size.resumes:
            yield beneath, name, "scale", "after that, " * size.holds(now) + asks(beneath)


def _standing(found: list[_Found], now: datetime) -> tuple[StandingRequest, ...]:
    return tuple(
        StandingRequest(
            name=name or None,
            action=action,
            what=what,
            since=each.since,
            until=each.until,
            reason=each.reason,
        )
        for each, name, action, what in found
        if each and each.holds(now)
    )

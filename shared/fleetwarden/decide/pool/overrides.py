"""Keeps the requests that stand up to date: ends them, and binds them to sizes and instances."""

from collections.abc import Sequence
from datetime import datetime

from fleetwarden.decide.pool.capacity import CapacityLedger
from fleetwarden.decide.pool.instances import InstanceStatus, instance_key
from fleetwarden.model.policy import Limits, Policy
from fleetwarden.model.pool_resource import SERVICE
from fleetwarden.model.reason import Reason
from fleetwarden.model.snapshot import Phase
from fleetwarden.model.state import (
    Overrides,
    Protection,
    RepairOverride,
    Requests,
    SizeOverride,
)
from fleetwarden.model.units import MINUTE

# A new instance can be protected before any list shows it, and a list can skip one.
UNLISTED_GRACE = 10 * MINUTE


def refresh(
    overrides: Overrides,
    policy: Policy,
    instances: Sequence[InstanceStatus],
    ledger: CapacityLedger,
    now: datetime,
) -> tuple[Overrides, list[Reason]]:
    events = []
    for name, was in overrides.by_name.items():
        for field in Requests.model_fields:
            if (override := getattr(was, field)) and not override.holds(now):
                beneath = was.size_at(now) if field == "size" else None
                overrides = overrides.changing(name, **{field: beneath})
                what = " ".join(filter(None, [field.replace("_", " "), "request", name]))
                events.append(Reason(code="request_ended", text=f"the {what} has ended"))
        if (size := overrides.under(name).size) and size.step and not ledger.in_flux:
            taken = _take_step(size, ledger.size, policy.instances)
            overrides = overrides.changing(name, size=taken)
    if not (overrides.protected or overrides.repairs):
        return overrides, events
    by_name = policy.resource.type == SERVICE
    uids = {instance_key(policy, i.name if by_name else i.instance.id): i.uid for i in instances}
    protected = {}
    for key, protection in overrides.protected.items():
        bound = (
            protection.but(uid=protection.uid or uids[key], listed=now)
            if key in uids
            else protection
        )
        if bound.holds(now) and not _is_gone(bound, uids.get(key), ledger, now):
            protected[key] = bound
        else:
            events.append(
                Reason(code="request_ended", text=f"the protection of instance {key} has ended")
            )
    deleting = {each.uid for each in instances if each.phase is Phase.DELETING}
    repairs, dropped = _refresh_repairs(overrides.repairs, uids, deleting, ledger, now)
    return overrides.but(protected=protected, repairs=repairs), events + dropped


def _refresh_repairs(
    repairs: dict[str, RepairOverride],
    uids: dict[str, str],
    deleting: set[str],
    ledger: CapacityLedger,
    now: datetime,
) -> tuple[dict[str, RepairOverride], list[Reason]]:
    standing, events = {}, []
    for key, override in repairs.items():
        uid, what = uids.get(key), f"the request to {override.step or 'repair'} instance {key}"
        if not override.holds(now):
            events.append(Reason(code="request_ended", text=f"{what} expired undone", alert=True))
        elif uid is None and ledger.unexplained:
            standing[key] = override
        elif uid is None and override.uid is None:
            text = f"{what} is dropped: the pool has no such instance"
            events.append(Reason(code="no_such_instance", text=text, alert=True))
        elif uid is not None and override.uid in (None, uid) and uid not in deleting:
            standing[key] = override.but(uid=uid)
    return standing, events


def describe_unbound(overrides: Overrides) -> list[Reason]:
    return [
        Reason(
            code="no_such_instance",
            text=f"cannot protect {key}: the pool has no such instance",
            alert=True,
        )
        for key, protection in overrides.protected.items()
        if protection.uid is None
    ][:5]


def _is_gone(
    protection: Protection, uid: str | None, ledger: CapacityLedger, now: datetime
) -> bool:
    if uid is not None:
        return uid != protection.uid
    complete = not (ledger.unexplained or ledger.pending)
    return complete and now - (protection.listed or protection.since) > UNLISTED_GRACE


def _take_step(override: SizeOverride, size: int, limits: Limits) -> SizeOverride:
    """A step up sets a floor and a step down a ceiling: the signals keep the other direction."""
    start = max(
        override.floor or 0, size if override.ceiling is None else min(size, override.ceiling)
    )
    target = max(0, limits.clamp(start) + override.step)
    floor, ceiling = (
        (override.resumes.floor, override.resumes.ceiling) if override.resumes else (None, None)
    )
    if override.step > 0:
        floor, ceiling = target, None if ceiling is None else max(ceiling, target)
    else:
        floor, ceiling = None if floor is None else min(floor, target), target
    return override.but(floor=floor, ceiling=ceiling, step=0)

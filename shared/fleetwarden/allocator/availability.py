"""Whether a market can be counted on to grow.

    open ── eviction or refusal ──> avoided ── RETRY_AFTER ──> due a trial of one VM
      ^                                ^────── refused again ─────┤
      └──────────────────── a new VM serves ──────────────────────┘

A market that is not open keeps the VMs it has.
"""

from datetime import datetime

from fleetwarden.allocator.market import UNLIMITED, Holding, Member
from fleetwarden.model.units import HOUR, MINUTE

RETRY_AFTER = 15 * MINUTE
_FORGOTTEN_AFTER = 2 * HOUR


def observe(member: Member, held: Holding, now: datetime) -> None:
    record = member.record
    if held.evicted or held.refused:
        record.failed_at, record.refused, record.kept = now, not held.evicted, held.size
    elif record.failed_at:
        record.failed_at, record.kept = min(record.failed_at, now), min(record.kept, held.size)
        # A market in use that has needed no trial for hours should not need one to grow.
        forgotten = held.serving and now - record.failed_at > _FORGOTTEN_AFTER
        if held.serving > record.kept or forgotten:
            record.failed_at, record.refused, record.kept = None, False, 0
    member.held = held
    member.most = member.limit = UNLIMITED if held.most is None else held.most
    if record.failed_at:
        member.limit = max(held.least, min(member.most, held.size))


def has_waited(member: Member, now: datetime) -> bool:
    failed_at = member.record.failed_at
    return failed_at is not None and now - failed_at >= RETRY_AFTER


def is_due_a_trial(member: Member, now: datetime) -> bool:
    """Not while it has VMs to give up, when there is no use for one more."""
    kept = member.record.kept
    return has_waited(member, now) and kept <= member.target <= kept + 1 <= member.most


def last_resorts(members: list[Member]) -> list[Member]:
    """The markets that are not open, in the order to ask them. A refusal sends one to the back."""
    failed = [(m.record.failed_at, m) for m in members if m.record.failed_at]
    failed.sort(key=lambda f: (f[0], f[1].held.refused, f[1].record.refused, f[1].price))
    return [member for _, member in failed]

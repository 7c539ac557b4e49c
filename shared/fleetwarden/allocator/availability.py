"""Whether a market can be counted on to grow.

    open ── eviction or refusal ──> avoided ── the wait ends ──> due a trial
      ^                                ^────── refused again ──────┤
      └──────────────────── a new VM serves ───────────────────────┘

A market that is not open keeps the VMs it has.
"""

from datetime import datetime

from fleetwarden.allocator.market import UNLIMITED, Holding, Member
from fleetwarden.model.allocation import MarketRecord
from fleetwarden.model.units import HOUR, MINUTE

_FIRST_WAIT, _LONGEST_WAIT = 5 * MINUTE, 20 * MINUTE
_FORGOTTEN_AFTER = 2 * HOUR


def observe(member: Member, held: Holding, now: datetime) -> None:
    record = member.record
    if held.evicted or held.refused:
        record.refusals = record.refusals + 1 if held.refused else 0
        record.failed_at, record.kept = now, held.size
    elif record.failed_at:
        record.failed_at, record.kept = min(record.failed_at, now), min(record.kept, held.size)
        # A market in use that has needed no trial for hours should not need one to grow.
        forgotten = held.serving and now - record.failed_at > _FORGOTTEN_AFTER
        if held.serving > record.kept or forgotten:
            record.failed_at, record.refusals, record.kept = None, 0, 0
    member.held = held
    member.most = member.limit = UNLIMITED if held.most is None else held.most
    if record.failed_at:
        member.limit = max(held.least, min(member.most, held.size))


def retry_at(record: MarketRecord, failed_at: datetime) -> datetime:
    return failed_at + min(_LONGEST_WAIT, _FIRST_WAIT * (1 + min(record.refusals, 100)))


def is_due_a_trial(member: Member, now: datetime) -> bool:
    record = member.record
    return (
        record.failed_at is not None
        and record.kept < member.most
        and now >= retry_at(record, record.failed_at)
    )


def last_resorts(members: list[Member]) -> list[Member]:
    """The markets that are not open, in the order to ask them. A refusal sends one to the back."""
    failed = [(m.record.failed_at, m) for m in members if m.record.failed_at]
    failed.sort(key=lambda f: (f[0], f[1].held.refused, f[1].record.refusals, f[1].price))
    return [member for _, member in failed]

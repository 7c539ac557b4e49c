"""Remembers a member's protected VMs, since a Flexible set's list does not show them.

Otherwise the service would keep buying cheaper VMs to replace those that it may not remove.
"""

from dataclasses import replace

from fleetwarden.decide.plan.recycle import PROTECTION_RECHECKED
from fleetwarden.decide.pool.status import PoolStatus
from fleetwarden.model.snapshot import Phase


def remember(member: PoolStatus) -> PoolStatus:
    known, vms = member.state.found_protected, member.snapshot.instances
    kept = {i.uid: known[i.uid] for i in vms if i.protected is None and i.uid in known}
    found = {i.uid: member.now for i in vms if i.protected and member.snapshot.removal_limit}
    return replace(member, state=member.state.but(found_protected=kept | found))


def count(member: PoolStatus) -> int:
    known = member.state.found_protected
    return sum(bool(each.protected) or each.uid in known for each in member.having(Phase.SERVING))


def to_inspect(member: PoolStatus) -> tuple[str, ...]:
    """The ids of those whose protection may have been lifted since."""
    known, now = member.state.found_protected, member.now
    unknown = (each for each in member.snapshot.instances if each.protected is None)
    due = (i.id for i in unknown if now - known.get(i.uid, now) >= PROTECTION_RECHECKED)
    return () if member.snapshot.inspection_failure else tuple(due)

"""Finds one VM in the journal and in the stored lists. A later VM can take its id and its name."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from fleetwarden.decide.pool.instances import instance_key
from fleetwarden.model.action import Member, members_named
from fleetwarden.model.policy import Policy, Service
from fleetwarden.model.report import Entry, PoolReport
from fleetwarden.model.snapshot import Instance
from fleetwarden.store.inputs import Listing
from fleetwarden.store.journal import Journal

ENTRIES_READ = 30_000
INPUT_BYTES_READ = 16 * 1024 * 1024
"""In looking for a VM, and as much again once it is found. Days are read whole."""


class Trace(NamedTuple):
    """A list that had the VM, or an action that named it."""

    at: datetime
    vm: Member
    listed: Instance | None = None
    member: str = ""


@dataclass
class Records:
    """Each list has the oldest first."""

    entries: list[Entry] = field(default_factory=list)
    listings: list[Listing] = field(default_factory=list)
    traces: list[Trace] = field(default_factory=list)
    """Of every VM that has had the name."""
    vm: Member | None = None
    damaged: list[str] = field(default_factory=list)
    is_cut_short: bool = False


def keys_of(policy: Policy, vm: Member | Instance) -> set[str]:
    """Each member of a service numbers its own VMs, so there an id tells nothing."""
    names = [vm.name] if isinstance(policy, Service) else [vm.name, vm.id]
    return {instance_key(policy, each) for each in names}


async def read_records(
    journal: Journal, policy: Policy, key: str, uid: str | None, until: datetime
) -> Records:
    """Back to before the VM with that `uid` or, by default, the last to have the name."""
    found, spent = Records(), 0

    def is_named(vm: Member | Instance) -> bool:
        return key in keys_of(policy, vm)

    def is_meant(trace: Trace) -> bool:
        return uid in (None, trace.vm.uid)

    async for day in journal.days_back(policy.resource, until):
        if len(found.entries) >= ENTRIES_READ:
            found.is_cut_short = True
            break
        traces = [each for each in _acted_on(day.entries) if is_named(each.vm)]
        listings = []
        is_first_trace = found.vm is None and any(map(is_meant, traces))
        if day.entries and (spent < INPUT_BYTES_READ or is_first_trace):
            last = max(each.at for each in day.entries)
            listings = await journal.inputs.listings(policy.resource, last, is_named)
        traces = sorted([*_listed(listings), *traces], key=lambda each: each.at)
        found.entries[:0], found.listings[:0], found.traces[:0] = day.entries, listings, traces
        found.damaged += [day.key] * day.is_damaged
        if found.vm is None and (meant := list(filter(is_meant, traces))):
            found.vm, spent = meant[-1].vm, 0
        spent += sum(each.size for each in listings)
        is_whole = listings and all(None not in each.members.values() for each in listings)
        if found.vm and is_whole and all(each.vm.uid != found.vm.uid for each in traces):
            break
    return found


def _acted_on(entries: list[Entry]) -> Iterator[Trace]:
    for entry in entries:
        for action in entry.actions if isinstance(entry, PoolReport) else ():
            yield from (Trace(entry.at, each) for each in members_named(action))


def _listed(listings: list[Listing]) -> Iterator[Trace]:
    for listing in listings:
        for member, instances in listing.members.items():
            yield from (Trace(listing.at, Member.of(i), i, member) for i in instances or ())

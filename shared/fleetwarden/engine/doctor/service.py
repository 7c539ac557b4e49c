"""Whether a service's members can stand in for one another."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator

from fleetwarden.engine.doctor.facts import PoolFacts, WholeFacts, once_active
from fleetwarden.engine.doctor.sizing import config_line
from fleetwarden.model.doctor import Finding, Severity
from fleetwarden.model.signal import QueueSignal


def regular_member(whole: WholeFacts) -> Iterator[Finding]:
    if whole.unread or len(whole.spot) < len(whole.members):
        return
    text = "every member is Spot, so there is nothing to fall back on when Azure has none"
    if floor := whole.policy.instances.regular:
        text += f", and instances.regular ({floor}) is not kept"
    yield Finding(
        code="no_regular",
        severity=once_active(whole.policy) if floor else Severity.WARNING,
        text=text,
        fix="add a regular scale set to its members; it can stay empty until it is needed",
    )


def backend_pools(whole: WholeFacts) -> Iterator[Finding]:
    joined = {name: each.setup.backend_pools for name, each in whole.members.items() if each.setup}
    if len(joined) < 2:
        return
    # Azure does not keep to one case in ids.
    paths = {path.lower(): path for pools in joined.values() for path in pools}
    keys = {name: {path.lower() for path in pools} for name, pools in joined.items()}
    counts = Counter(key for pools in keys.values() for key in sorted(pools))
    partial = [key for key, count in counts.most_common() if count < len(joined)]
    if partial:
        shares_one = len(partial) < len(counts)
        text = f"not in the backend pool {paths[partial[0]]}, and so given none of its traffic"
        yield Finding(
            code="backend_pool",
            severity=Severity.NOTE if shares_one else Severity.WARNING,
            text=text if shares_one else f"{text}; no backend pool has every member",
            fix="if that pool carries the service's work, add it to the scale set's IP "
            "configuration, then bring the instances up to the latest model",
        ).about(*(name for name, pools in keys.items() if partial[0] not in pools))
    elif not (counts or any(isinstance(each, QueueSignal) for each in whole.policy.every_signal)):
        yield Finding(
            code="no_backend_pool",
            severity=Severity.NOTE,
            text="no member is in a load balancer's or an application gateway's backend pool",
            fix="put them all in one, unless the VMs fetch their work or are found another way",
        )


def room_to_move(whole: WholeFacts) -> Iterator[Finding]:
    """A move back to Spot starts a new VM before it removes an old one."""
    if not whole.spot or len(whole.members) < 2:
        return
    limits, heaviest = whole.policy.instances, max(whole.spot, key=lambda each: each.weight)
    fits_up_to = limits.max + limits.surge - heaviest.weight
    size = limits.clamp(whole.decision.wanted or 0)
    if size <= fits_up_to:
        return
    never = limits.min > fits_up_to
    roomy = limits.but(surge=heaviest.weight)
    yield Finding(
        code="no_room_to_move",
        severity=Severity.WARNING if never else Severity.NOTE,
        text=f"{'even at its minimum' if never else 'at its present size'}, instances.max and "
        f"surge leave no room for one more VM in {heaviest.member}, so after a fallback it would "
        "stay on dearer VMs",
        fix=f"raise instances.surge to {heaviest.weight} or more, or raise instances.max",
        config=config_line(roomy),
    )


def same_market(whole: WholeFacts) -> Iterator[Finding]:
    """Azure takes back the Spot VMs of one size in one zone together."""
    markets: dict[tuple[str, str, str, str], list[str]] = defaultdict(list)
    for each in whole.spot:
        if (size := each.snapshot.vm_size) and each.setup:
            # Zones are numbered differently in each subscription.
            where = each.policy.resource.subscription.lower(), each.snapshot.region
            for zone in each.setup.zones or ("",):
                markets[*where, size.name.lower(), zone].append(each.member)
    for names in dict.fromkeys(tuple(each) for each in markets.values() if len(each) > 1):
        hedges = whole.policy.shortfall is not None
        text = "they are Spot of one size in the same zone, and are likely to be evicted together"
        yield Finding(
            code="same_market",
            severity=Severity.WARNING if hedges else Severity.NOTE,
            text=f"{text}, so spare in one does not cover the other" if hedges else text,
            fix="give each Spot member a zone or a size of its own",
        ).about(*names)


def spot_settings(facts: PoolFacts) -> Iterator[Finding]:
    snapshot, setup = facts.snapshot, facts.setup
    if not (snapshot.evictable and setup):
        return
    if snapshot.restores_within:
        scale_set = shlex.quote(facts.policy.resource.path)
        yield Finding(
            code="spot_restore",
            severity=Severity.WARNING,
            text="Spot restore is on, so Azure may bring back evicted VMs that fleetwarden has "
            "already replaced, and both are billed until scale-in",
            fix="turn it off; fleetwarden goes back to Spot by itself",
            command=f"az vmss update --ids {scale_set} --enable-spot-restore false",
        )
    if setup.deallocates_on_eviction:
        deleted = "fleetwarden deletes those that it saw evicted, and leaves any others"
        if snapshot.restores_within:
            deleted = "with Spot restore on, fleetwarden deletes none of them"
        yield Finding(
            code="eviction_deallocates",
            severity=Severity.NOTE,
            text="its eviction policy is Deallocate, so evicted VMs keep their billed disks and "
            f"their Spot quota; {deleted}",
            fix="keep nothing on those disks, and prefer a scale set with the policy Delete",
        )
    if snapshot.priority_mix:
        yield Finding(
            code="priority_mix",
            severity=Severity.WARNING,
            text="it has Azure's priority mix, but the service takes all its VMs for Spot: its "
            "regular ones do not count towards instances.regular, and are priced as Spot",
            fix="use a Spot member and a regular one instead, with instances.regular as the base",
        )

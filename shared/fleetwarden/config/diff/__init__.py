"""Compares two fleets, pool by pool."""

from collections.abc import Callable, Hashable, Mapping

from fleetwarden.config.diff.changes import changes, pair_up
from fleetwarden.config.diff.values import Section, plain, values_of
from fleetwarden.config.diff.warnings import Kept, about_fleet, about_pool
from fleetwarden.model.diff import FleetDiff, PoolDiff, Status
from fleetwarden.model.policy import Fleet, Policy
from fleetwarden.model.pool_resource import listed_resources
from fleetwarden.model.repair_policy import DrainPolicy

Named = tuple[str, Policy]

_SAME_POOL: tuple[Callable[[Named], Hashable], ...] = (
    lambda pool: pool[1].resource.key,  # Its state is stored under this.
    lambda pool: pool[0],
    lambda pool: frozenset(listed_resources(pool[1].resource)),
)


def diff_fleets(old: Fleet, new: Fleet, own_drains: Mapping[str, DrainPolicy]) -> FleetDiff:
    """`own_drains` has the default terms of each type of pool that drains itself."""
    before, after = (
        [(name, _with_own_drain(each, own_drains)) for name, each in fleet.pools.items()]
        for fleet in (old, new)
    )
    kept = {each: policy for _, policy in after for each in listed_resources(policy.resource)}
    diffs = [_diff_pool(*pair, kept) for pair in pair_up(before, after, _SAME_POOL)]
    pools = tuple(each for each in diffs if each.changes or each.status != "changed")
    own = tuple(changes(_top_level(old), _top_level(new)))
    return FleetDiff(
        differs=bool(pools or own),
        changes=own,
        warnings=tuple(about_fleet(old, new)),
        pools=pools,
        unchanged=tuple(d.name for d in diffs if not d.changes and d.status == "changed"),
    )


def _top_level(fleet: Fleet) -> Section:
    return {key: plain(value) for key, value in fleet if key not in ("pools", "services")}


def _with_own_drain(policy: Policy, own_drains: Mapping[str, DrainPolicy]) -> Policy:
    if (usual := own_drains.get(policy.resource.type)) is None:
        return policy
    stated = policy.drain.model_dump(exclude_unset=True) if policy.drain else {}
    return policy.but(drain=usual.but(**stated))


def _status(old: Named | None, new: Named | None) -> Status:
    if old and new:
        return "changed" if old[0] == new[0] else "renamed"
    return "added" if new else "removed"


def _diff_pool(old: Named | None, new: Named | None, kept: Kept) -> PoolDiff:
    (old_name, before), (new_name, after) = old or ("", None), new or ("", None)
    former = old_name if _status(old, new) == "renamed" else None
    return PoolDiff(
        name=new_name or old_name,
        status=_status(old, new),
        old_name=former,
        changes=tuple(
            changes(values_of(before) if before else {}, values_of(after) if after else {})
        ),
        warnings=tuple(about_pool(before, after, former, kept)),
    )

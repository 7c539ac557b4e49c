"""A scale set that joins a service brings what was protected or paused in it as a pool."""

from dataclasses import replace

from fleetwarden.decide.pool.instances import instance_key
from fleetwarden.model.policy import Policy, members_of
from fleetwarden.model.state import Overrides, PoolState
from fleetwarden.store.documents import Store


async def with_former_holds(store: Store, policy: Policy, state: PoolState) -> PoolState:
    """A member has a state of its own from its first pass, so this is done once."""
    for member in members_of(policy).values():
        if member.resource.service and member.resource.key not in state.members:
            former = await store.pool(replace(member.resource, service=None)).read()
            state = state.but(overrides=_joined(state.overrides, former.overrides, member))
    return state


def _joined(own: Overrides, former: Overrides, member: Policy) -> Overrides:
    protected = {instance_key(member, key): each for key, each in former.protected.items()}
    for name, theirs in former.by_name.items():
        ours = own.under(name)
        own = own.changing(
            name,
            pause=ours.pause or theirs.pause,
            repair_pause=ours.repair_pause or theirs.repair_pause,
        )
    return own.but(protected=protected | own.protected, lost=own.lost or former.lost)

"""A pool's instances at any time, from the stored input of its decision then."""

from datetime import datetime

from fleetwarden.decide import decide
from fleetwarden.model.history import InstanceList, ListedInstance
from fleetwarden.model.resource import ResourceId
from fleetwarden.store.backend import StoreError
from fleetwarden.store.journal import Journal


async def read_instances(
    journal: Journal, resource: ResourceId, decided: datetime
) -> InstanceList | None:
    """None if that day has no input that can be read, or the pool could not be read."""
    try:
        given = await journal.inputs.last(resource, decided)
    except StoreError:
        return None
    if given is None:
        return None
    # Deciding again tells sick from serving just as the decision's counts do.
    at = given.decided.at
    decision = decide(given.policy, given.snapshot, given.state, at, given.fleet_overrides)
    if not (pools := [part.pool for part in decision.parts.values() if part.pool]):
        return None
    instances = (
        ListedInstance(
            name=each.name,
            id=each.instance.id,
            uid=each.uid,
            phase=each.shown,
            symptom=each.record.symptom,
            protected=bool(each.protected),
        )
        for pool in pools
        for each in pool.instances
    )
    return InstanceList(at=at, instances=tuple(instances))

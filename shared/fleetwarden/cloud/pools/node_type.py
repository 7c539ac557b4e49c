"""The driver for a managed Service Fabric cluster's node types.

Every write goes to the node type. Its scale set is only read. Azure does not say that deleting a
named node lowers the size, so a node type shrinks by count: one node at a time, which Service
Fabric chooses and disables first.
"""

import asyncio
from dataclasses import replace

from fleetwarden.cloud import polling
from fleetwarden.cloud.access import Json
from fleetwarden.cloud.errors import CloudError, make_failure, reading_reply
from fleetwarden.cloud.pacer import Paced
from fleetwarden.cloud.pools.driver import Driver
from fleetwarden.cloud.pools.scale_set import ScaleSetDriver
from fleetwarden.model.abilities import Abilities, MetricHome, Removal
from fleetwarden.model.action import Grow, Lower, Repair
from fleetwarden.model.failure import Cause
from fleetwarden.model.resource import ResourceId
from fleetwarden.model.snapshot import Snapshot

API = {"api-version": "2026-02-01"}
"""2024-04-01 has no redeploy and no start."""

_CHANGING = ("creating", "updating", "deleting")
_UPGRADING = ("deploying", "baselineupgrade", "upgrading")


class NodeTypeDriver(Driver):
    _scale_set: ScaleSetDriver
    _size: int | None
    """As the node type gave it."""

    async def observe(self) -> Snapshot:
        azure, pool = self._azure, self._resource
        node_type, cluster, skus = await asyncio.gather(
            azure.get(pool.path, API),
            azure.get(pool.parent_path, API),
            azure.get_all(f"{pool}/skus", API),
        )
        with reading_reply():
            backing = ResourceId.parse(
                f"/subscriptions/{pool.subscription}"
                f"/resourceGroups/SFC_{cluster['properties']['clusterId']}"
                f"/providers/Microsoft.Compute/virtualMachineScaleSets/{node_type['name']}"
            )
        members = await self._members(backing)
        ownership = await self._autoscale.ownership(pool)
        with reading_reply():
            self._size, state = parse_size(node_type), _state(node_type)
            upgrading = str(cluster["properties"].get("clusterState")).lower() in _UPGRADING
            can, limit = parse_abilities(node_type, skus)
        return replace(
            members,
            capacity=members.capacity if self._size is None else self._size,
            limit=limit,
            can=replace(can, steps=self._kind.steps),
            busy=f"the node type is {state}" if state in _CHANGING else None,
            metric_home=MetricHome((backing,)),
            etag=None,
            updating=state in _CHANGING or members.updating,
            failed=state == "failed",
            upgrading=upgrading or members.upgrading,
            removal_limit=1,
            ownership=ownership,
        )

    async def inspect(self, snapshot: Snapshot, ids: tuple[str, ...]) -> Snapshot:
        return await self._scale_set.inspect(snapshot, ids)

    async def grow(self, action: Grow) -> str | None:
        return await self._resize(action.capacity)

    async def lower(self, action: Lower) -> str | None:
        return await self._resize(action.capacity)

    async def repair(self, action: Repair) -> str | None:
        # With no nodes named, the action would take every one.
        body = {"nodes": [action.instance.name], "force": False, "updateType": "ByUpgradeDomain"}
        reply = await self._azure.write("POST", f"{self._resource}/{action.verb}", API, json=body)
        return polling.poll_url(reply.headers)

    async def _members(self, backing: ResourceId) -> Snapshot:
        policy = self._policy.but(resource=backing)
        self._scale_set = ScaleSetDriver(policy, self._azure, self._autoscale, self._fleet)
        try:
            return await self._scale_set.observe()
        except Paced:
            raise
        except CloudError as error:
            message = f"its nodes are read from {backing}: {error.failure.message}"
            raise CloudError(error.failure.but(message=message)) from error

    async def _resize(self, capacity: int) -> str | None:
        """The API has no If-Match, so a last read narrows the gap that another write could use."""
        path = self._resource.path
        try:
            with reading_reply():
                node_type = await self._azure.get(path, API)
                changed = parse_size(node_type) != self._size or _state(node_type) in _CHANGING
        except CloudError as error:
            raise CloudError(
                error.failure.but(cause=Cause.CONFLICT)
            ) from error  # Nothing was sent.
        if changed:
            message = "the node type changed after it was read"
            raise CloudError(make_failure(Cause.CHANGED, "Changed", message))
        reply = await self._azure.write("PATCH", path, API, json={"sku": {"capacity": capacity}})
        return polling.poll_url(reply.headers)


def parse_size(node_type: Json) -> int | None:
    """A vmInstanceCount of -1 leaves the size to the sku, and is no count."""
    given = (
        (node_type.get("sku") or {}).get("capacity"),
        node_type["properties"].get("vmInstanceCount"),
    )
    return next((size for size in given if isinstance(size, int) and size > 0), None)


def parse_abilities(node_type: Json, skus: list[Json]) -> tuple[Abilities, int]:
    """Also its largest size. One that names no sku is held to the bounds of them all."""
    name = (node_type.get("sku") or {}).get("name")
    bounds = [each["capacity"] for each in [s for s in skus if s["sku"]["name"] == name] or skus]
    can = Abilities(removal=Removal.COUNT, one_at_a_time=True)
    if node_type["properties"]["isPrimary"]:
        can = replace(can, fixed="a primary node type holds the seed nodes, so it is only repaired")
    elif not bounds or any(str(each.get("scaleType")).lower() == "none" for each in bounds):
        can = replace(can, fixed="Service Fabric does not say that its sku can be scaled")
    else:
        can = replace(can, floor=max(1, *(each["minimum"] for each in bounds)))
    return can, min((each["maximum"] for each in bounds), default=0)


def _state(node_type: Json) -> str:
    return str(node_type["properties"].get("provisioningState")).lower()

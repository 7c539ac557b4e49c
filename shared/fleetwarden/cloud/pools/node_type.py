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
from fleetwarden.cloud.owners import autoscale_ownership
from fleetwarden.cloud.pools.driver import Driver
from fleetwarden.cloud.pools.scale_set.driver import ScaleSetDriver
from fleetwarden.cloud.pools.scale_set.parsing import API as COMPUTE_API
from fleetwarden.cloud.throttling.pacer import Paced
from fleetwarden.model.action import Grow, Lower, Repair
from fleetwarden.model.capabilities import Capabilities, MetricScope, Removal
from fleetwarden.model.failure import Cause
from fleetwarden.model.resource import ResourceId
from fleetwarden.model.snapshot import Remark, Snapshot

API = {"api-version": "2026-02-01"}
"""The older version 2024-04-01 lacks redeploy and start."""

SAFE_FLOOR, MOST_NODES = 3, 1000
"""For a node type whose bounds are unknown: the highest minimum and maximum of any known sku."""

_SCALE_SETS = "providers/Microsoft.Compute/virtualMachineScaleSets"
_CHANGING = ("creating", "updating", "deleting")
_UPGRADING = ("deploying", "baselineupgrade", "upgrading")


class NodeTypeDriver(Driver):
    _scale_set: ScaleSetDriver
    _name: str
    _size: int | None
    """The size in the node type's own document, if it has one."""

    async def observe(self) -> Snapshot:
        azure, pool = self._azure, self._resource
        node_type, cluster, skus = await asyncio.gather(
            azure.get(pool.path, API), azure.get(pool.parent_path, API), self._read_skus()
        )
        with reading_reply():
            self._name = node_type["name"]
            expected = ResourceId.parse(
                f"/subscriptions/{pool.subscription}"
                f"/resourceGroups/SFC_{cluster['properties']['clusterId']}"
                f"/{_SCALE_SETS}/{self._name}"
            )
        backing, members = await self._members(expected)
        ownership = await autoscale_ownership(self._azure, self._shared, pool)
        with reading_reply():
            self._size, state = parse_size(node_type), _state(node_type)
            upgrading = str(cluster["properties"].get("clusterState")).lower() in _UPGRADING
            can, limit = parse_capabilities(node_type, skus)
        capacity = members.capacity if self._size is None else self._size
        remarks = members.remarks
        if not (can.fixed or can.floor):
            # A floor above the size would grow the pool, and this floor is only a guess.
            can = replace(can, floor=max(1, min(SAFE_FLOOR, capacity)))
            text = f"its sku's bounds cannot be read, so it is not shrunk below {can.floor}"
            remarks += (Remark("bounds_unknown", text),)
        return replace(
            members,
            # A VM is named after its scale set, and a node after its type.
            instances=tuple(replace(i, name=f"{self._name}_{i.id}") for i in members.instances),
            capacity=capacity,
            remarks=remarks,
            limit=limit,
            can=replace(can, steps=self._kind.steps),
            busy=f"the node type is {state}" if state in _CHANGING else None,
            metric_home=MetricScope(
                (backing,), vm_names={i.uid: i.name for i in members.instances}
            ),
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

    async def _read_skus(self) -> list[Json]:
        """We have never seen this call's real reply, so a pool must work without it."""
        try:
            return await self._azure.get_all(f"{self._resource}/skus", API)
        except CloudError as error:
            if error.failure.cause is Cause.THROTTLED:
                raise
            return []

    async def _members(self, expected: ResourceId) -> tuple[ResourceId, Snapshot]:
        try:
            try:
                return await self._observe_set(expected)
            except CloudError as error:
                is_missing = error.failure.cause is Cause.NOT_FOUND
                if not (is_missing and (renamed := await self._find_set(expected.group_path))):
                    raise
            return await self._observe_set(renamed)
        except Paced:
            raise
        except CloudError as error:
            message = f"its nodes are read from {expected}: {error.failure.message}"
            raise CloudError(error.failure.but(message=message)) from error

    async def _observe_set(self, backing: ResourceId) -> tuple[ResourceId, Snapshot]:
        policy = self._policy.but(resource=backing)
        self._scale_set = ScaleSetDriver(policy, self._azure, self._shared, self._fleet)
        return backing, await self._scale_set.observe()

    async def _find_set(self, group: str) -> ResourceId | None:
        """Finds a scale set named after this node type plus a suffix, if there is exactly one."""
        sets, node_types = await asyncio.gather(
            self._azure.get_all(f"{group}/{_SCALE_SETS}", COMPUTE_API),
            self._azure.get_all(f"{self._resource.parent_path}/nodeTypes", API),
        )
        with reading_reply():
            own = self._name.lower()
            longer = tuple(t["name"].lower() for t in node_types if len(t["name"]) > len(own))
            found = [
                ResourceId.parse(each["id"])
                for each in sets
                if each["name"].lower().startswith((f"{own}-", f"{own}_"))
                and not each["name"].lower().startswith(longer)
            ]
        return found[0] if len(found) == 1 else None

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


def parse_capabilities(node_type: Json, skus: list[Json]) -> tuple[Capabilities, int]:
    """Also returns the largest size. A node type with no sku gets the strictest bounds of any.

    The floor is 0 if no minimum is given.
    """
    name = (node_type.get("sku") or {}).get("name")
    own = [each for each in skus if (each.get("sku") or {}).get("name") == name]
    bounds = [each.get("capacity") or {} for each in own or skus]
    can = Capabilities(removal=Removal.COUNT, one_at_a_time=True)
    if node_type["properties"]["isPrimary"]:
        can = replace(can, fixed="a primary node type holds the seed nodes, so it is only repaired")
    elif any((each.get("scaleType") or "").lower() == "none" for each in bounds):
        can = replace(can, fixed="Service Fabric says that its sku cannot be scaled")
    elif minimums := [each["minimum"] for each in bounds if each.get("minimum") is not None]:
        can = replace(can, floor=max(1, *minimums))
    return can, min((each.get("maximum") or MOST_NODES for each in bounds), default=MOST_NODES)


def _state(node_type: Json) -> str:
    return str(node_type["properties"].get("provisioningState")).lower()

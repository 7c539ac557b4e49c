"""The driver for virtual machine scale sets, Uniform and Flexible."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from azure.core import MatchConditions
from azure.core.polling import AsyncLROPoller

from fleetwarden.cloud import polling
from fleetwarden.cloud.access import Json, as_json
from fleetwarden.cloud.errors import CloudError, reading_reply
from fleetwarden.cloud.maintenance import acknowledge_event
from fleetwarden.cloud.pools import scale_set_details, scale_set_json
from fleetwarden.cloud.pools.driver import Driver
from fleetwarden.cloud.pools.scale_set_json import API
from fleetwarden.model.action import Acknowledge, Grow, Remove, Repair
from fleetwarden.model.failure import Cause
from fleetwarden.model.snapshot import Ownership, OwnRepairs, Snapshot

# The poller is never run: the operation's URL is stored, and polled on later passes.
_START_ONLY: dict[str, Any] = {"polling": False, "cls": lambda response, *_: response}


class ScaleSetDriver(Driver):
    _flexible = False

    async def observe(self) -> Snapshot:
        reply = await self._azure.read(self._resource.path, API)
        with reading_reply():
            scale_set = {"etag": reply.headers.get("etag"), **as_json(reply)}
            self._flexible = scale_set_json.is_flexible(scale_set)
            # The list gets no name, which would keep its megabytes through the reads below.
            snapshot = scale_set_json.parse_scale_set(scale_set, await self._members())
        if scale_set_json.upgrades_itself(scale_set) or len(snapshot.instances) > snapshot.capacity:
            with suppress(CloudError):  # It stays unknown, which holds scale-in.
                snapshot = replace(snapshot, upgrading=await self._is_upgrading())
        if snapshot.ownership == Ownership():
            snapshot = replace(snapshot, ownership=await self._autoscale.ownership(self._resource))
        return await self._with_health(snapshot)

    async def inspect(self, snapshot: Snapshot, ids: tuple[str, ...]) -> Snapshot:
        if snapshot.upgrading is None:
            snapshot = replace(snapshot, upgrading=await self._is_upgrading())
        pool = self._resource
        return await scale_set_details.with_each_protection(self._azure, pool, snapshot, ids)

    async def grow(self, action: Grow) -> str | None:
        from azure.mgmt.compute.models import Sku, VirtualMachineScaleSetUpdate

        scale_sets = self._azure.compute(self._resource.subscription).virtual_machine_scale_sets
        with reading_reply():
            poller = await scale_sets.begin_update(
                self._resource.group,
                self._resource.name,
                VirtualMachineScaleSetUpdate(sku=Sku(capacity=action.capacity)),
                etag=action.etag,
                match_condition=MatchConditions.IfNotModified if action.etag else None,
                **_START_ONLY,
            )
            return await _poll_url(poller)

    async def remove(self, action: Remove) -> str | None:
        try:
            return await self._delete(action)
        except CloudError as error:
            # Dedicated hosts and isolated sizes refuse force deletion.
            refused = error.failure.cause in (Cause.CONFLICT, Cause.REFUSED)
            if not (action.force and refused and error.failure.code == "OperationNotAllowed"):
                raise
        return await self._delete(action.but(force=False))

    async def repair(self, action: Repair) -> str | None:
        # One instance's own route: the set's would hit every instance if its list went missing.
        compute, group = self._azure.compute(self._resource.subscription), self._resource.group
        if self._flexible:
            begin = partial(getattr(compute.virtual_machines, f"begin_{action.verb}"), group)
        else:
            members = compute.virtual_machine_scale_set_vms
            begin = partial(getattr(members, f"begin_{action.verb}"), group, self._resource.name)
        with reading_reply():
            return await _poll_url(await begin(action.instance.id, **_START_ONLY))

    async def acknowledge(self, errand: Acknowledge) -> None:
        await acknowledge_event(self._azure, errand)

    async def _delete(self, action: Remove) -> str | None:
        from azure.mgmt.compute.models import VirtualMachineScaleSetVMInstanceRequiredIDs

        scale_sets = self._azure.compute(self._resource.subscription).virtual_machine_scale_sets
        ids = [member.id for member in action.instances]
        with reading_reply():
            poller = await scale_sets.begin_delete_instances(
                self._resource.group,
                self._resource.name,
                VirtualMachineScaleSetVMInstanceRequiredIDs(instance_ids=ids),
                force_deletion=action.force or None,
                **_START_ONLY,
            )
            return await _poll_url(poller)

    async def _members(self) -> list[Json]:
        query = API | {"$expand": "instanceView"}
        if not self._flexible:
            return await self._azure.get_all(f"{self._resource}/virtualMachines", query)
        query["$filter"] = f"'virtualMachineScaleSet/id' eq '{self._resource}'"
        path = f"{self._resource.group_path}/providers/Microsoft.Compute/virtualMachines"
        return await self._azure.get_all(path, query)

    async def _with_health(self, snapshot: Snapshot) -> Snapshot:
        azure, pool = self._azure, self._resource
        if self._flexible and snapshot.health_source:
            snapshot = await scale_set_details.with_each_health(azure, pool, snapshot)
        if snapshot.own_repairs is not OwnRepairs.OFF and not self._flexible:
            snapshot = await scale_set_details.with_repair_state(azure, pool, snapshot)
        if self._policy.needs_addresses:
            snapshot = await scale_set_details.with_addresses(azure, pool, snapshot, self._flexible)
        return snapshot

    async def _is_upgrading(self) -> bool:
        try:
            upgrade = await self._azure.get(f"{self._resource}/rollingUpgrades/latest", API)
        except CloudError as error:
            if error.failure.cause in (Cause.NOT_FOUND, Cause.REFUSED, Cause.CONFLICT):
                return False  # Never upgraded, or not a set that can be.
            raise
        with reading_reply():
            return scale_set_json.is_rolling(upgrade)


async def _poll_url(poller: AsyncLROPoller[Any]) -> str | None:
    return polling.poll_url((await poller.result()).http_response.headers)

"""The driver for virtual machine scale sets, Uniform and Flexible."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from typing import Any

from azure.core import MatchConditions
from azure.core.polling import AsyncLROPoller

from fleetwarden.cloud import polling
from fleetwarden.cloud.access import Azure, Json
from fleetwarden.cloud.errors import CloudError, reading_reply
from fleetwarden.cloud.owners import AutoscaleSettings
from fleetwarden.cloud.pools import scale_set_json
from fleetwarden.model.action import Grow, Remove
from fleetwarden.model.failure import Cause
from fleetwarden.model.resource import ResourceId
from fleetwarden.model.snapshot import Instance, Ownership, Progress, Snapshot

API = {"api-version": "2025-04-01"}

# The poller is never run: the operation's URL is stored, and polled on later passes.
_START_ONLY: dict[str, Any] = {"polling": False, "cls": lambda response, *_: response}


class ScaleSetDriver:
    def __init__(self, resource: ResourceId, azure: Azure, autoscale: AutoscaleSettings) -> None:
        self._resource, self._azure, self._autoscale = resource, azure, autoscale

    async def observe(self) -> Snapshot:
        reply = await self._azure.read(self._resource.path, API)
        with reading_reply():
            scale_set = {"etag": reply.headers.get("etag"), **reply.json()}
            members = await self._members(scale_set_json.is_flexible(scale_set))
            snapshot = scale_set_json.parse_scale_set(scale_set, members)
        if scale_set_json.upgrades_itself(scale_set) or len(snapshot.instances) > snapshot.capacity:
            with suppress(CloudError):  # It stays unknown, which holds scale-in.
                snapshot = replace(snapshot, upgrading=await self._is_upgrading())
        if snapshot.ownership == Ownership():
            snapshot = replace(snapshot, ownership=await self._autoscale.ownership(self._resource))
        return snapshot

    async def inspect(self, snapshot: Snapshot, ids: tuple[str, ...]) -> Snapshot:
        if snapshot.upgrading is None:
            snapshot = replace(snapshot, upgrading=await self._is_upgrading())
        unread = [each for each in snapshot.instances if each.id in ids and each.protected is None]
        read = {each.id: each for each in await asyncio.gather(*map(self._with_flags, unread))}
        return replace(snapshot, instances=tuple(read.get(i.id, i) for i in snapshot.instances))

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

    async def poll(self, url: str) -> Progress:
        return await polling.poll(self._azure, url)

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

    async def _members(self, flexible: bool) -> list[Json]:
        query = API | {"$expand": "instanceView"}
        if not flexible:
            return await self._azure.get_all(f"{self._resource}/virtualMachines", query)
        group = (
            f"/subscriptions/{self._resource.subscription}/resourceGroups/{self._resource.group}"
        )
        query["$filter"] = f"'virtualMachineScaleSet/id' eq '{self._resource}'"
        return await self._azure.get_all(
            f"{group}/providers/Microsoft.Compute/virtualMachines", query
        )

    async def _with_flags(self, instance: Instance) -> Instance:
        member = await self._azure.get(f"{self._resource}/virtualMachines/{instance.id}", API)
        with reading_reply():
            return replace(instance, protected=scale_set_json.is_protected(member))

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

"""What a pool's `resource` may be. A pool that has no id in Azure is given one like it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Self
from urllib.parse import parse_qs, urlsplit

from pydantic import GetPydanticSchema, WithJsonSchema
from pydantic_core import core_schema

from fleetwarden.model.resource import (
    AGENT_POOL,
    AVAILABILITY_SET,
    NODE_TYPE,
    SCALE_SET,
    VM,
    ResourceId,
)
from fleetwarden.model.urls import is_url

ELASTIC_POOL = "azure devops/elasticpools"
SERVICE = "fleetwarden/services"
MAX_VMS = 200
"""As many as an availability set holds. Each is a read on every pass."""

_ORGANIZATION = re.compile(
    r"https://(?:dev\.azure\.com/([a-z0-9][a-z0-9-]*)|([a-z0-9][a-z0-9-]*)\.visualstudio\.com)/",
    re.IGNORECASE | re.ASCII,
)


@dataclass(frozen=True)
class VmList(ResourceId):
    vms: tuple[ResourceId, ...] = field(compare=False)

    @classmethod
    def of(cls, ids: list[object]) -> Self:
        if not 1 <= len(ids) <= MAX_VMS:
            raise ValueError(f"a list takes 1 to {MAX_VMS} VM ids, and this has {len(ids)}")
        vms: dict[str, ResourceId] = {}
        for number, text in enumerate(ids, 1):
            try:
                vm = ResourceId.parse(text)
            except ValueError as error:
                raise ValueError(f"item {number}: {error}") from None
            if vm.type != VM:
                raise ValueError(f"item {number} must end in /virtualMachines/<name>")
            if vms.setdefault(vm.name.lower(), vm) is not vm:
                raise ValueError(f"two VMs are named {vm.name}; requests could not tell them apart")
        first = next(iter(vms.values()))
        return cls("", "", first.subscription, first.group, VM, ("",), tuple(vms.values()))

    def named(self, pool: str) -> Self:
        """A list is known by its pool's name, which outlasts any edit to it."""
        return replace(self, key=f"vms/{pool}", path=f"the VMs of {pool}", names=(pool,))


@dataclass(frozen=True)
class TaggedVms(ResourceId):
    tag: str = field(compare=False)
    value: str = field(compare=False)

    @classmethod
    def of(cls, keys: dict[object, object]) -> Self:
        tag, equals, value = (part.strip() for part in str(keys.get("tag")).partition("="))
        if keys.keys() != {"group", "tag"} or not (tag and equals and value):
            raise ValueError("expected {group: <a resource group's id>, tag: <name>=<value>}")
        try:
            group = str(keys["group"]).strip().rstrip("/")
            vm = ResourceId.parse(f"{group}/providers/{VM}/any")
        except ValueError:
            vm = None
        if vm is None or vm.type != VM:
            raise ValueError("group must be /subscriptions/<id>/resourceGroups/<group>")
        # Azure ignores the case of a tag's name, but not of its value.
        key = f"{vm.group_path.lower()}#{tag.lower()}={value}"
        path = f"{vm.group_path} tagged {tag}={value}"
        return cls(key, path, vm.subscription, vm.group, VM, (vm.group,), tag, value)


@dataclass(frozen=True)
class ElasticPool(ResourceId):
    organization: str = field(compare=False)
    number: int = field(compare=False)

    @classmethod
    def of(cls, url: str) -> Self:
        """From its page in the organization's settings, or its address in the API."""
        host, parts = _ORGANIZATION.match(url), urlsplit(url.lower())
        in_path = re.search(r"/_apis/distributedtask/(?:elastic)?pools/([^/]+)/?$", parts.path)
        number = in_path[1] if in_path else parse_qs(parts.query).get("poolid", [""])[0]
        if not (host and re.fullmatch(r"[0-9]{1,9}", number)):
            raise ValueError(
                "expected the pool's page in the organization's settings, not a project's: "
                "https://dev.azure.com/<organization>/_settings/agentpools?poolId=<number>"
            )
        organization, pool = (host[1] or host[2]).lower(), int(number)
        path = f"https://dev.azure.com/{organization}/_settings/agentpools?poolId={pool}"
        names = (f"{organization}-{pool}",)
        return cls(path.lower(), path, "", "", ELASTIC_POOL, names, organization, pool)


@dataclass(frozen=True)
class ServiceId(ResourceId):
    """A service is known by its name, which outlasts any edit to its members."""

    members: tuple[ResourceId, ...] = field(compare=False)

    @classmethod
    def of(cls, name: str, members: Sequence[ResourceId]) -> Self:
        subscription, group = (members[0].subscription, members[0].group) if members else ("", "")
        key, path = f"service/{name}", f"the service {name}"
        return cls(key, path, subscription, group, SERVICE, (name,), tuple(members))


def parse_pool(given: object) -> ResourceId:
    if isinstance(given, VmList | TaggedVms):
        return given
    if isinstance(given, list):
        return VmList.of(given)
    if isinstance(given, dict):
        return TaggedVms.of(given)
    if is_url(str(given)):
        return ElasticPool.of(str(given).strip())
    if re.fullmatch(r"(?i)/?subscriptions/[^/]+/resourcegroups/[^/]+/?", str(given).strip()):
        raise ValueError("a resource group needs a tag: {group: <its id>, tag: <name>=<value>}")
    resource = ResourceId.parse(given)
    if resource.type not in (SCALE_SET, AGENT_POOL, NODE_TYPE, AVAILABILITY_SET):
        raise ValueError(
            "expected a scale set, an AKS agent pool, a managed Service Fabric node type, an "
            "availability set, a list of VM ids, a group and tag, or an Azure DevOps pool's URL"
        )
    return resource


def listed_resources(pool: ResourceId) -> tuple[ResourceId, ...]:
    """The ids that fleet.yaml gives for it."""
    if isinstance(pool, ServiceId):
        return pool.members
    return pool.vms if isinstance(pool, VmList) else (pool,)


def has_unlisted_vms(pool: ResourceId) -> bool:
    """Whether any VM in its resource group could belong to it, for all that fleet.yaml says."""
    return isinstance(pool, TaggedVms) or pool.type == AVAILABILITY_SET


def _as_written(pool: ResourceId) -> object:
    if isinstance(pool, VmList):
        return [vm.path for vm in pool.vms]
    if isinstance(pool, TaggedVms):
        return {"group": pool.group_path, "tag": f"{pool.tag}={pool.value}"}
    return pool.path


_TEXT = {"type": "string"}
PoolResource = Annotated[
    ResourceId,
    GetPydanticSchema(
        lambda _source, _handler: core_schema.no_info_plain_validator_function(
            parse_pool,
            serialization=core_schema.plain_serializer_function_ser_schema(
                _as_written, when_used="json"
            ),
        )
    ),
    WithJsonSchema(
        {
            "description": "A resource id, an Azure DevOps pool's URL, VM ids, or a group and tag.",
            "anyOf": [
                _TEXT,
                {"type": "array", "items": _TEXT, "minItems": 1, "maxItems": MAX_VMS},
                {
                    "type": "object",
                    "properties": {"group": _TEXT, "tag": _TEXT},
                    "additionalProperties": False,
                },
            ],
        }
    ),
]

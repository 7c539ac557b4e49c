"""Azure resource ids, whose letter case varies from one reply to the next."""

import re
from dataclasses import dataclass, field
from typing import Annotated, Self

from pydantic import GetPydanticSchema, WithJsonSchema
from pydantic_core import core_schema

SCALE_SET = "microsoft.compute/virtualmachinescalesets"
AGENT_POOL = "microsoft.containerservice/managedclusters/agentpools"
NODE_TYPE = "microsoft.servicefabric/managedclusters/nodetypes"
AVAILABILITY_SET = "microsoft.compute/availabilitysets"
VM = "microsoft.compute/virtualmachines"

# An id becomes a URL path and part of a filter, so it may hold nothing that would escape either.
_PART = r"(?!\.+(?:/|$))[\w.()~$-]+"
_ID = re.compile(
    rf"/subscriptions/({_PART})/resourcegroups/({_PART})"
    rf"/providers/({_PART})((?:/{_PART}/{_PART})+)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class ResourceId:
    """Compares without regard to case, and keeps its spelling for the wire."""

    key: str
    path: str = field(compare=False)
    subscription: str = field(compare=False)
    group: str = field(compare=False)
    type: str = field(compare=False)
    names: tuple[str, ...] = field(compare=False)
    service: "ResourceId | None" = field(default=None, compare=False, kw_only=True)
    """Set on a member of a service, whose stored state is part of the service's."""

    @classmethod
    def parse(cls, text: object) -> Self:
        path = "/" + str(text).strip().strip("/")
        match = _ID.fullmatch(path)
        if not match:
            raise ValueError(
                "expected a resource id: "
                "/subscriptions/<id>/resourceGroups/<group>/providers/<provider>/<type>/<name>"
            )
        subscription, group, provider, rest = match.groups()
        parts = rest.split("/")[1:]
        kind = "/".join([provider, *parts[::2]]).lower()
        return cls(path.lower(), path, subscription.lower(), group, kind, tuple(parts[1::2]))

    @property
    def name(self) -> str:
        return self.names[-1]

    @property
    def group_path(self) -> str:
        return f"/subscriptions/{self.subscription}/resourceGroups/{self.group}"

    @property
    def parent_path(self) -> str:
        """Of a child resource, such as an agent pool's cluster."""
        return self.path.rsplit("/", 2)[0]

    def __str__(self) -> str:
        return self.path


Resource = Annotated[
    ResourceId,
    GetPydanticSchema(
        lambda _source, _handler: core_schema.no_info_plain_validator_function(
            ResourceId.parse, serialization=core_schema.to_string_ser_schema()
        )
    ),
    WithJsonSchema({"type": "string", "description": "An Azure resource id."}),
]

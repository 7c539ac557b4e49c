"""The parts of a resource id, and new GUIDs."""

import re
from dataclasses import dataclass
from random import Random
from uuid import UUID

_RESOURCE = re.compile(
    r"(/subscriptions/([^/]+)/resourceGroups/[^/]+)/providers/([^/]+)((?:/[^/]+/[^/]+)+)", re.I
)


@dataclass(frozen=True)
class ResourceId:
    text: str
    subscription: str
    group_id: str
    type: str
    name: str

    @classmethod
    def parse(cls, text: str) -> "ResourceId":
        match = _RESOURCE.fullmatch(text)
        if not match:
            raise ValueError(f"'{text}' is not a resource id")
        group_id, subscription, provider, rest = match.groups()
        segments = rest.split("/")
        resource_type = "/".join([provider, *segments[1::2]])
        return cls(text, subscription.lower(), group_id, resource_type, segments[-1])

    @property
    def key(self) -> str:
        """Azure compares ids without regard to case."""
        return self.text.lower()


def new_guid(random: Random) -> str:
    return str(UUID(int=random.getrandbits(128), version=4))

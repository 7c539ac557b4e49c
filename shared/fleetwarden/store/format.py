"""How values are laid out in the store: versioned JSON, under a key that outlives a rename."""

import json
from datetime import datetime
from typing import TypeVar

from pydantic import TypeAdapter

from fleetwarden.model.base import Value, digest
from fleetwarden.model.resource import ResourceId
from fleetwarden.model.state import FORMAT
from fleetwarden.model.units import Time
from fleetwarden.store.backend import Damaged, StoreError

T = TypeVar("T")

_SAVED_AT: TypeAdapter[datetime | None] = TypeAdapter(Time | None)


def pool_key(resource: ResourceId) -> str:
    """By resource, so that a pool renamed in fleet.yaml keeps its protections and operations."""
    return f"{resource.name.lower()[:64]}-{digest(resource.key, 12)}"


def encode(value: Value, saved_at: datetime | None = None) -> bytes:
    stamp = {"saved_at": saved_at.isoformat()} if saved_at else {}
    fields = {"format": FORMAT, **stamp, **value.model_dump(mode="json", exclude_none=True)}
    return json.dumps(fields, separators=(",", ":")).encode() + b"\n"


def decode(data: bytes, shape: TypeAdapter[T], key: str) -> T:
    return decode_dated(data, shape, key)[0]


def decode_dated(data: bytes, shape: TypeAdapter[T], key: str) -> tuple[T, datetime | None]:
    """Also gives the time by its writer's clock, if it says."""
    try:
        fields = json.loads(data)
        version = fields.pop("format")
        if type(version) is not int:
            raise TypeError(version)
        if version > FORMAT:
            raise StoreError(
                f"{key} is in format {version}, from a newer release; it is left alone"
            )
        saved_at = _SAVED_AT.validate_python(fields.pop("saved_at", None))
        return shape.validate_python(fields), saved_at
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise Damaged(f"{key} is damaged") from None

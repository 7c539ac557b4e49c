"""What a change to fleet.yaml would change. Nothing here holds a secret."""

from typing import Literal

from fleetwarden.model.base import Value

Status = Literal["added", "removed", "renamed", "changed"]


class KeyChange(Value):
    key: str
    """Such as `instances.max`, or `schedules[office hours].start`."""
    old: str | None
    new: str | None
    """None where there is no value. The two are alike if only a hidden part has changed."""


class Caution(Value):
    """What a reviewer must not miss."""

    code: str
    """Stable, for programs."""
    text: str


class PoolDiff(Value):
    name: str
    status: Status
    old_name: str | None = None
    """Of one that is renamed."""
    changes: tuple[KeyChange, ...] = ()
    """For an added or removed one, the keys that do not have their default."""
    warnings: tuple[Caution, ...] = ()


class FleetDiff(Value):
    differs: bool
    changes: tuple[KeyChange, ...]
    warnings: tuple[Caution, ...]
    """Both of the top-level keys."""
    pools: tuple[PoolDiff, ...]
    """Services too."""
    unchanged: tuple[str, ...]

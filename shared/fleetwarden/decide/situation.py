"""What the growing and shrinking rules are given, and what they give back."""

from dataclasses import dataclass
from datetime import datetime

from fleetwarden.decide.census import Census
from fleetwarden.decide.sizing import Sizing
from fleetwarden.model.action import Action, Reason
from fleetwarden.model.policy import Policy
from fleetwarden.model.snapshot import Snapshot
from fleetwarden.model.state import PoolState


@dataclass(frozen=True)
class Situation:
    policy: Policy
    snapshot: Snapshot
    census: Census
    sizing: Sizing
    state: PoolState
    now: datetime


@dataclass(frozen=True)
class Move:
    reasons: tuple[Reason, ...] = ()
    action: Action | None = None
    inspect: tuple[str, ...] = ()
    """Instances to read more closely before they can be removed."""


def wait(code: str, text: str, *, alert: bool = False) -> Move:
    return Move((Reason(code=code, text=text, alert=alert),))

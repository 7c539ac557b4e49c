"""The requests that stand, in words."""

from datetime import datetime

from fleetwarden.model.policy import Limits
from fleetwarden.model.reason import Reason
from fleetwarden.model.state import Override, Overrides, SizeOverride
from fleetwarden.model.units import show_time


def describe_term(override: Override, name: str = "") -> str:
    until = f" until {show_time(override.until)}" if override.until else ""
    notes = ": ".join(filter(None, [name and f"named {name}", override.reason]))
    return until + (notes and f" ({notes})")


def describe_size(override: SizeOverride, limits: Limits, name: str = "") -> str:
    def shown(size: int) -> str:
        allowed = limits.clamp(size)
        limit = "instances.max" if size > allowed else "instances.min"
        return str(size) if allowed == size else f"{size}, clamped to {allowed} by {limit},"

    if override.step:
        asked = [f"a change of {override.step:+}"]
    elif override.floor is not None and override.floor == override.ceiling:
        asked = [f"exactly {shown(override.floor)}"]
    else:
        bounds = ("at least", override.floor), ("at most", override.ceiling)
        asked = [f"{word} {shown(size)}" for word, size in bounds if size is not None]
    return f"{' and '.join(asked) or 'no change'}{describe_term(override, name)}"


def describe_pauses(overrides: Overrides, whose: str, now: datetime) -> list[Reason]:
    return [
        Reason(code=code, text=f"{what} is paused{describe_term(pause, name)}")
        for name, each in overrides.by_name.items()
        for code, what, pause in (
            ("paused", whose, each.pause),
            ("repair_paused", f"repair of {whose}", each.repair_pause),
        )
        if pause and pause.holds(now)
    ]

"""Why something was done, or is waiting."""

from collections.abc import Sequence

from pydantic import Field

from fleetwarden.model.base import Value
from fleetwarden.model.failure import Cause

NAMES_SHOWN = 5

WAITS = {
    *(f"backoff_{cause}" for cause in Cause),
    *("at_maximum", "azure_limit", "busy", "cancelling", "contested", "cooldown"),
    *("disruption_budget", "drain_stuck", "draining", "extra_instances", "flapping", "halted"),
    *("inspection_failed", "kept", "launch_failing", "left_to_azure", "mass_failure", "mismatch"),
    *("no_room", "none_to_start", "not_acknowledged", "operation_running", "operation_stuck"),
    *("operation_unsettled", "other_owner", "owner_unknown", "paused", "pool_busy", "pool_stuck"),
    *("protected", "read_later", "recent_peak", "recycling", "recycling_blocked", "repair_held"),
    *("repair_paused", "repair_refused", "repair_waiting", "scale_in_delay", "short"),
    *("signal_doubt", "steer_delay", "unconfirmed", "unhealthy", "unreadable", "upgrading"),
    *("unfilled_capacity", "frozen", "outside_window"),
    *("rollout_stalled", "rollout_stopped", "rollout_waiting"),
    *("upgrade_unfinished", "window_filling", "write_limit", "zone_outage", "zone_recovering"),
}
"""The codes of the reasons that hold something back."""


class Reason(Value):
    code: str
    """Stable, for programs."""
    text: str
    alert: bool = False
    """Someone should look."""
    instances: tuple[str, ...] = Field(default=(), exclude_if=lambda names: not names)
    """The names of all that it is about, of which the text may give only some."""


def show_instances(names: Sequence[str]) -> str:
    """One by its name, or several with how many there are."""
    if len(names) == 1:
        return names[0]
    more = f" and {len(names) - NAMES_SHOWN} more" * (len(names) > NAMES_SHOWN)
    return f"{len(names)} instances ({', '.join(names[:NAMES_SHOWN])}{more})"

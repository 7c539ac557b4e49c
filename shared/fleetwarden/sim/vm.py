"""One member of a scale set."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal


@dataclass(kw_only=True, slots=True)
class VM:
    instance_id: str
    name: str
    vm_id: str
    zone: str | None
    fault_domain: int
    created: datetime
    provisioning: Literal["Creating", "Succeeded", "Updating", "Failed", "Deleting"] = "Creating"
    power: str | None = "starting"
    error_code: str | None = None
    health: Literal["healthy", "unhealthy", "unknown", "initializing"] | None = None
    protect_from_scale_in: bool = False
    protect_from_actions: bool = False
    silent: bool = False
    # False for surge and overprovisioned VMs, and once capacity has dropped for a leaving one.
    holds_capacity: bool = True
    overprovisioned: bool = False

    @property
    def is_serving(self) -> bool:
        # Failed describes the last operation only, so a Failed VM that runs still serves.
        return (
            self.power == "running"
            and self.provisioning not in ("Creating", "Deleting")
            and self.health in (None, "healthy")
        )

    @property
    def is_protected(self) -> bool:
        return self.protect_from_scale_in or self.protect_from_actions

    def end_creation(self, error_code: str | None = None) -> None:
        """Comes up or fails, unless it was deleted or changed meanwhile."""
        if self.provisioning != "Creating":
            return
        if error_code:
            self.provisioning, self.power, self.error_code = "Failed", None, error_code
        else:
            self.provisioning, self.power = "Succeeded", "running"

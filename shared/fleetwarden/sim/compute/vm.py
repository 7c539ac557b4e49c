"""One member of a scale set."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, get_args

Cure = Literal["restart", "redeploy", "reimage"]
Symptom = Literal["unhealthy", "unknown", "silent", "healthy"]
CURES = get_args(Cure)  # weakest first


@dataclass(frozen=True)
class Defect:
    cure: Cure | None
    shows: Symptom

    def __post_init__(self) -> None:
        if self.cure not in (*CURES, None):
            raise ValueError(f"a cure is one of {', '.join(CURES)}, or none; not {self.cure!r}")
        if self.shows not in get_args(Symptom):
            raise ValueError(f"a VM shows {', '.join(get_args(Symptom))}; not {self.shows!r}")


@dataclass(kw_only=True, slots=True)
class VM:
    instance_id: str
    name: str
    vm_id: str
    ip: str
    zone: str | None
    fault_domain: int
    created: datetime
    provisioning: Literal["Creating", "Succeeded", "Updating", "Failed", "Deleting"] = "Creating"
    power: str | None = "starting"
    error_code: str | None = None
    # Set by hand, it overrides what the VM would report, and no repair changes it.
    health: Literal["healthy", "unhealthy", "unknown", "initializing"] | None = None
    protect_from_scale_in: bool = False
    protect_from_actions: bool = False
    silent: bool = False
    # False for surge and overprovisioned VMs, and once capacity has dropped for a leaving one.
    holds_capacity: bool = True
    overprovisioned: bool = False
    in_standby_pool: bool = False
    regular: bool = False  # in a Spot set, by its priority mix
    refused: bool = False  # it reads as starting, but Azure has found no room for it
    latest_model: bool = True
    image_version: int = 0
    defect: Defect | None = None
    operation: str | None = None  # the name of the step under way
    outages: int = 0  # a count, because a step and maintenance can overlap
    warm_ups: int = 0  # its app is still starting; a count, because a reimage can overlap one
    zone_is_down: bool = False
    settled: datetime | None = None  # when its last state change ended
    under_notice: bool = False  # to be deleted, but still at work

    @property
    def is_serving(self) -> bool:
        # Failed describes the last operation only, so a Failed VM that runs still serves.
        return (
            self.power == "running"
            and (self.provisioning not in ("Creating", "Deleting") or self.under_notice)
            and not (self.defect or self.outages or self.warm_ups or self.zone_is_down)
            and self.health in (None, "healthy")
        )

    @property
    def is_allocated(self) -> bool:
        """It takes up room, and is billed."""
        return self.power not in (None, "deallocating", "deallocated") and not self.refused

    @property
    def is_booting(self) -> bool:
        return self.power == "starting" or bool(self.operation and self.outages)

    @property
    def is_leaving(self) -> bool:
        return self.under_notice or self.provisioning == "Deleting"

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

    def end_step(self) -> None:
        if self.operation:
            self.provisioning, self.operation = "Succeeded", None

    def undergo(self, repair: str) -> None:
        cure = self.defect.cure if self.defect else None
        if cure and CURES.index(repair) >= CURES.index(cure):
            self.defect = None

    def mark_deleting(self) -> None:
        self.provisioning, self.operation, self.under_notice = "Deleting", None, False

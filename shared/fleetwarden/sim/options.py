"""How a scale set was set up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Literal


@dataclass(kw_only=True)
class Options:
    location: str = "eastus"
    flexible: bool = False
    windows: bool = False
    zones: Sequence[str] = ()
    fault_domains: int = 1
    spot: Literal["Deallocate", "Delete"] | None = None
    overprovision: bool = False
    single_placement_group: bool = False
    managed_image: bool = False
    scale_in_rule: Literal["Default", "NewestVM", "OldestVM"] | None = None
    force_deletion: bool = False
    refuses_force: bool = False
    cores: int = 2
    boot: timedelta = timedelta(minutes=4)
    delete_time: timedelta = timedelta(minutes=1)
    upgrade_mode: str = "Manual"
    tags: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.flexible and self.overprovision:
            raise ValueError("a Flexible scale set cannot overprovision")

    @property
    def size_limit(self) -> int:
        if self.single_placement_group:
            return 100
        return 600 if self.managed_image else 1000

    @property
    def vm_size(self) -> str:
        return f"Standard_D{self.cores}s_v5"

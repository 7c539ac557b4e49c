"""How a scale set was set up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Literal

from fleetwarden.sim.compute.sizes import Size

SHORTEST_NOTICE, LONGEST_NOTICE = timedelta(minutes=5), timedelta(minutes=15)


@dataclass(frozen=True)
class Extension:
    name: str
    publisher: str
    type: str


@dataclass(kw_only=True)
class Options:
    location: str = "eastus"
    flexible: bool = False
    windows: bool = False
    zones: Sequence[str] = ()
    fault_domains: int = 1
    spot: Literal["Deallocate", "Delete"] | None = None
    # Azure's own mix in a Flexible Spot set: the regular base, and the regular percent above it.
    priority_mix: tuple[int, int] | None = None
    overprovision: bool = False
    single_placement_group: bool = False
    managed_image: bool = False
    ephemeral_disk: bool = False
    custom_data: bool = False
    family: str = "D"
    scale_in_rule: Literal["Default", "NewestVM", "OldestVM"] | None = None
    force_deletion: bool = False
    refuses_force: bool = False
    cores: int = 2
    boot: timedelta = timedelta(minutes=4)
    delete_time: timedelta = timedelta(minutes=1)
    restart_time: timedelta = timedelta(minutes=2)
    start_time: timedelta | None = None  # default: restart_time
    reimage_time: timedelta = timedelta(minutes=5)  # and to redeploy
    health_extension: bool = False
    extensions: Sequence[Extension] = ()  # besides that one
    automatic_repairs: Literal["Replace", "Reimage", "Restart"] | None = None
    terminate_notice: timedelta | None = None
    event_grid: bool = False
    approves_restarts: bool = True
    spot_restore: timedelta | None = None  # how long Azure keeps trying
    backend_pools: Sequence[str] = ()  # the ids of load balancers' backend pools
    upgrade_mode: str = "Manual"
    tags: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.flexible and self.overprovision:
            raise ValueError("a Flexible scale set cannot overprovision")
        if self.terminate_notice is not None:
            if self.spot:
                raise ValueError("a Spot scale set cannot give terminate notices")
            if not SHORTEST_NOTICE <= self.terminate_notice <= LONGEST_NOTICE:
                raise ValueError("a terminate notice is from 5 to 15 minutes")
        if self.spot_restore and not self.spot:
            raise ValueError("only a Spot scale set can restore evicted VMs")
        if self.priority_mix:
            base, percent = self.priority_mix
            if not (self.flexible and self.spot):
                raise ValueError("only a Flexible Spot scale set can have a priority mix")
            if base < 0 or not 0 <= percent <= 100:
                raise ValueError("a priority mix is a base of 0 or more, and a percent up to 100")
        if self.automatic_repairs and not self.health_extension:
            raise ValueError("automatic repairs need a health source: set health_extension")

    @property
    def is_specialised(self) -> bool:
        """Azure puts such a set in a single placement group itself."""
        return self.flexible and self.family in "GHLMN" and self.fault_domains > 1

    @property
    def size_limit(self) -> int:
        if self.is_specialised:
            return 200
        if self.single_placement_group:
            return 100
        return 600 if self.managed_image else 1000

    @property
    def size(self) -> Size:
        return Size(self.family, self.cores)

    @property
    def vm_size(self) -> str:
        # The same as size.name, but faster: every VM's document has it.
        return f"Standard_{self.family}{self.cores}s_v5"

    def regular_at(self, capacity: int) -> int:
        """How many VMs of a set this large Azure wants at regular priority."""
        if not self.priority_mix:
            return 0 if self.spot else capacity
        base, percent = self.priority_mix
        return min(capacity, base + percent * max(0, capacity - base) // 100)

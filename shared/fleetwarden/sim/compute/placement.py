"""Where Azure puts a new VM, and which it removes when capacity is lowered."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterator
from datetime import datetime

from fleetwarden.sim.compute.options import Options
from fleetwarden.sim.compute.vm import VM
from fleetwarden.sim.context import Context
from fleetwarden.sim.identifiers import new_guid


class Builder:
    """Names new VMs and spreads them over zones and fault domains."""

    def __init__(self, set_name: str, options: Options, context: Context) -> None:
        self._set_name = set_name
        self._options = options
        self._random = context.random
        self._addresses = context.addresses
        self._reuse_ids = context.quirks.reuses_instance_ids
        self._numbers = itertools.count()

    def build(
        self, count: int, beside: list[VM], now: datetime, avoid: Collection[str] = ()
    ) -> list[VM]:
        """It uses the zones to `avoid` only if there is no other."""
        places = self._emptiest_places(beside, avoid)
        return [
            VM(
                instance_id=instance_id,
                name=name,
                vm_id=new_guid(self._random),
                ip=next(self._addresses),
                zone=zone,
                fault_domain=domain,
                created=now,
            )
            for (instance_id, name), (zone, domain) in zip(
                itertools.islice(self._free_names(beside), count), places, strict=False
            )
        ]

    def _free_names(self, beside: list[VM]) -> Iterator[tuple[str, str]]:
        taken = {vm.instance_id for vm in beside}
        for number in itertools.count() if self._reuse_ids else self._numbers:
            if self._options.flexible:
                name = f"{self._set_name}_{self._random.getrandbits(32):08x}"
                yield name, name
            elif str(number) not in taken:
                yield str(number), f"{self._set_name}_{number}"

    def _emptiest_places(
        self, beside: list[VM], avoid: Collection[str]
    ) -> Iterator[tuple[str | None, int]]:
        zones: list[str | None] = [str(zone) for zone in self._options.zones] or [None]
        zones = [zone for zone in zones if zone not in avoid] or zones
        places = list(itertools.product(zones, range(self._options.fault_domains)))
        in_zone = Counter(vm.zone for vm in beside)
        in_place = Counter((vm.zone, vm.fault_domain) for vm in beside)
        while True:
            place = min(places, key=lambda place: (in_zone[place[0]], in_place[place]))
            in_zone[place[0]] += 1
            in_place[place] += 1
            yield place


def choose_for_scale_in(vms: list[VM], count: int, rule: str | None) -> list[VM]:
    """Up to `count` unprotected VMs, one at a time from the fullest zones."""
    left, chosen = list(vms), list[VM]()
    while len(chosen) < count and (vm_to_remove := _next_to_remove(left, rule)):
        left.remove(vm_to_remove)
        chosen.append(vm_to_remove)
    return chosen


def _next_to_remove(vms: list[VM], rule: str | None) -> VM | None:
    in_zone = Counter(vm.zone for vm in vms)
    in_place = Counter((vm.zone, vm.fault_domain) for vm in vms)

    def by_rule(vm: VM) -> tuple[float, ...]:
        if rule == "OldestVM":
            return (-vm.created.timestamp(),)
        if rule == "NewestVM":
            return (vm.created.timestamp(),)
        # A Flexible id has no order, so age stands in for it.
        order = int(vm.instance_id) if vm.instance_id.isdecimal() else vm.created.timestamp()
        return in_place[vm.zone, vm.fault_domain], order

    def rank(vm: VM) -> tuple[float, ...]:
        return vm.is_leaving, vm.zone is None, in_zone[vm.zone], *by_rule(vm)

    return max((vm for vm in vms if not vm.is_protected), key=rank, default=None)

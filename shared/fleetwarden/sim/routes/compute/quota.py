"""Compute's quotas of cores, for a subscription in a region, and the sizes that count in them."""

from collections import Counter

from fleetwarden.sim.compute.scale_set import ScaleSet
from fleetwarden.sim.compute.sizes import Size
from fleetwarden.sim.messages import Document, Refusal, Request, Response, bad_request, not_allowed
from fleetwarden.sim.routes.odata import Test, parse_filter
from fleetwarden.sim.routes.routing import NAME, Route, page, region_of
from fleetwarden.sim.world import World

CORES, SPOT = "cores", "lowPriorityCores"
IN_ERRORS = {CORES: "Total Regional Cores", SPOT: "LowPriorityCores"}
NO_LIMIT = 100_000  # what a quota that is not set reads as
GB_PER_CORE = 4


def refuse_past_quota(world: World, scale_set: ScaleSet, new_vms: int) -> None:
    refuse_past_core_quota(world, scale_set, new_vms)
    limits = _limits(world)
    if new_vms <= 0 or not limits:
        return
    size, regular = scale_set.options.size, scale_set.regular_among(new_vms)
    used = _usage(world, region_of(scale_set))
    for name, count in ((size.family, regular), (CORES, regular), (SPOT, new_vms - regular)):
        needed = count * size.cores
        if needed and name in limits and used[name] + needed > limits[name]:
            quota = IN_ERRORS.get(name, f"{name} Cores")
            raise _exceeded(scale_set, quota, limits[name], used[name], needed)


def refuse_past_core_quota(world: World, scale_set: ScaleSet, new_vms: int) -> None:
    if world.core_quota is None or new_vms <= 0:
        return
    region = region_of(scale_set)
    used = sum(_cores_used(each) for each in world.scale_sets.values() if region_of(each) == region)
    needed = new_vms * scale_set.options.cores
    if used + needed > world.core_quota:
        raise _exceeded(scale_set, IN_ERRORS[CORES], world.core_quota, used, needed)


def _exceeded(scale_set: ScaleSet, quota: str, limit: int, used: int, needed: int) -> Refusal:
    return not_allowed(
        f"Operation could not be completed as it results in exceeding approved {quota} quota. "
        "Additional details - Deployment Model: Resource Manager, "
        f"Location: {scale_set.options.location}, Current Limit: {limit}, "
        f"Current Usage: {used}, Additional Required: {needed}, "
        f"(Minimum) New Limit Required: {used + needed}."
    )


def _cores_used(scale_set: ScaleSet) -> int:
    """Of `core_quota`, in which a deallocated VM frees its cores, unless it is Spot."""
    options = scale_set.options
    return sum(
        options.cores
        for vm in scale_set.vms
        if not vm.overprovisioned and (options.spot or vm.power != "deallocated")
    )


def _limits(world: World) -> dict[str, int]:
    quotas = world.quotas
    limits = {CORES: quotas.cores, SPOT: quotas.spot, **quotas.families}
    return {name: limit for name, limit in limits.items() if limit is not None}


def _usage(world: World, region: str) -> Counter[str]:
    """Cores by quota. Deallocated VMs count."""
    used = Counter[str]()
    for each in (*world.scale_sets.values(), *world.machines):
        size = each.options.size
        for vm in each.vms if region_of(each) == region else ():
            for name in (SPOT,) if each.is_spot(vm) else (CORES, size.family):
                used[name] += 0 if vm.overprovisioned else size.cores
    return used


def list_usages(world: World, request: Request, subscription: str, location: str) -> Response:
    used, limits = _usage(world, f"{subscription}/{location}".lower()), _limits(world)
    if world.core_quota is not None:
        limits.setdefault(CORES, world.core_quota)
    sizes = world.sizes().get(location.lower(), [])
    titles = {CORES: "Total Regional vCPUs", SPOT: "Total Regional Low-priority vCPUs"}
    titles |= {size.family: f"Standard {size.series} Family vCPUs" for size in sizes}

    def write(name: str) -> Document:
        return {
            "limit": limits.get(name, NO_LIMIT),
            "unit": "Count",
            "currentValue": used[name],
            "name": {"value": name, "localizedValue": titles[name]},
        }

    return page(world, request, list(titles), write)


def list_skus(world: World, request: Request) -> Response:
    wanted = parse_filter(request.option("$filter"), _in_location)
    skus = [
        sku
        for location, sizes in world.sizes().items()
        for sku in (_disk_sku(location), *(_vm_sku(location, size) for size in sizes))
        if wanted(sku)
    ]
    return page(world, request, skus, dict)


def _in_location(name: str, operator: str, value: str) -> Test:
    if (name.lower(), operator) != ("location", "eq"):
        raise bad_request("The only $filter is location eq '{name}'.")
    return lambda sku: value.lower() in sku["locations"]


def _vm_sku(location: str, size: Size) -> Document:
    capabilities = {
        "vCPUs": size.cores,
        "MemoryGB": size.cores * GB_PER_CORE,
        "LowPriorityCapable": True,
        "vCPUsAvailable": size.cores,
    }
    return {
        "resourceType": "virtualMachines",
        "name": size.name,
        "tier": "Standard",
        "size": size.name.removeprefix("Standard_"),
        "family": size.family,
        "capabilities": [{"name": name, "value": str(each)} for name, each in capabilities.items()],
        **_offered_in(location),
    }


def _disk_sku(location: str) -> Document:
    """The list is not only of VM sizes."""
    disk = {"resourceType": "disks", "name": "Premium_LRS", "tier": "Premium", "size": "P10"}
    return disk | _offered_in(location)


def _offered_in(location: str) -> Document:
    info = {"location": location, "zones": ["2", "3", "1"], "zoneDetails": []}  # as Azure, unsorted
    return {"locations": [location], "locationInfo": [info], "restrictions": []}


PROVIDER = "providers/Microsoft.Compute"
ROUTES = [
    Route("GET", f"/subscriptions/({NAME})/{PROVIDER}/locations/({NAME})/usages", list_usages),
    Route("GET", f"/subscriptions/{NAME}/{PROVIDER}/skus", list_skus),
]

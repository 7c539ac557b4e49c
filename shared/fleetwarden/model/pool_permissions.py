"""The permissions to observe and operate each kind of pool, as `Kind.permissions` names them.

A test compares them with infra/roles.yaml.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from fleetwarden.model.permissions import Need, resource_groups, subscription_of
from fleetwarden.model.repair_policy import Step

if TYPE_CHECKING:
    from fleetwarden.model.policy import Policy

_SETS = "Microsoft.Compute/virtualMachineScaleSets"
_MEMBERS = f"{_SETS}/virtualMachines"
_VMS = "Microsoft.Compute/virtualMachines"
_AKS = "Microsoft.ContainerService/managedClusters"
_FABRIC = "Microsoft.ServiceFabric/managedclusters"
_NICS = "Microsoft.Network/networkInterfaces"

QUOTA_READS = "Microsoft.Compute/locations/usages/read", "Microsoft.Compute/skus/read"
"""On the subscription, for `doctor` itself. No pass needs them, so lacking them is no fault."""


class Layout(NamedTuple):
    """What the permissions depend on that only reading the pool tells."""

    flexible: bool
    """Whether a scale set has Flexible orchestration."""
    backing_group: str | None
    """The resource group of the scale set behind a node type."""
    can_keep_warm: bool = True
    """A Spot set cannot, nor one with ephemeral OS disks."""


def scale_set(policy: "Policy", layout: Layout) -> Iterator[Need]:
    pool, flexible = policy.resource, layout.flexible
    yield Need("observe", pool.path, _set_reads(policy, flexible))
    yield Need("operate", pool.path, [f"{_SETS}/write", f"{_SETS}/delete/action"], True)
    if flexible:
        linked = [f"{_VMS}/write", f"{_VMS}/delete", f"{_NICS}/write", f"{_NICS}/join/action"]
        yield Need("observe", pool.group_path, _vm_reads(policy))
        yield Need("operate", pool.group_path, _steps(policy, _VMS), True)
        yield Need("flexible", pool.group_path, linked, True)
        if f"{_SETS}/reimage/action" in _steps(policy, _SETS):
            yield Need("flexible", pool.path, [f"{_SETS}/reimage/action"], True)
    else:
        yield Need("operate", pool.path, _steps(policy, _MEMBERS), True)
    if policy.instances.warm and layout.can_keep_warm:
        scope, kind = (pool.group_path, _VMS) if flexible else (pool.path, _MEMBERS)
        yield Need("operate", scope, [f"{kind}/deallocate/action", f"{kind}/start/action"], True)
    yield _polling(pool.path, "Microsoft.Compute/locations/operations")


def agent_pool(policy: "Policy", _: Layout) -> Iterator[Need]:
    cluster, pools = policy.resource.parent_path, f"{_AKS}/agentPools"
    if policy.measures_itself and not policy.sole_scaler:
        yield Need("observe", cluster, [f"{_AKS}/read"])
    yield Need("observe", cluster, [f"{pools}/read", f"{pools}/machines/read"])
    yield Need("kubernetes", cluster, [f"{_AKS}/listClusterUserCredential/action"])
    yield Need("operate", cluster, [f"{pools}/write", f"{pools}/deleteMachines/action"], True)
    yield _polling(cluster, "Microsoft.ContainerService/locations/operations")


def node_type(policy: "Policy", layout: Layout) -> Iterator[Need]:
    cluster, types = policy.resource.parent_path, f"{_FABRIC}/nodetypes"
    yield Need("observe", cluster, [f"{_FABRIC}/read", f"{types}/read", f"{types}/skus/read"])
    if layout.backing_group:
        yield Need("observe", layout.backing_group, _set_reads(policy, flexible=False))
    yield Need("operate", cluster, [f"{types}/write", *_steps(policy, types)], True)
    yield _polling(cluster, "Microsoft.ServiceFabric/locations/managedClusterOperations")


def availability_set(policy: "Policy", layout: Layout) -> Iterator[Need]:
    return plain_vms(policy, layout, ["Microsoft.Compute/availabilitySets/read"])


def plain_vms(policy: "Policy", _: Layout, listing: Sequence[str] = ()) -> Iterator[Need]:
    sizing = [f"{_VMS}/start/action", f"{_VMS}/deallocate/action"]
    for group in resource_groups(policy.resource):
        yield Need("observe", group, [*listing, *_vm_reads(policy)])
        yield Need("operate", group, [*sizing, *_steps(policy, _VMS)], True)
        yield _polling(group, "Microsoft.Compute/locations/operations")


def _set_reads(policy: "Policy", flexible: bool) -> list[str]:
    uniform = [f"{_SETS}/instanceView", f"{_MEMBERS}/instanceView"]
    uniform += [f"{_SETS}/networkInterfaces"] * policy.needs_addresses
    kinds = _SETS, f"{_SETS}/rollingUpgrades", _MEMBERS, *(() if flexible else uniform)
    return [f"{kind}/read" for kind in kinds]


def _vm_reads(policy: "Policy") -> list[str]:
    addresses = [f"{_NICS}/read"] * policy.needs_addresses
    return [f"{_VMS}/read", f"{_VMS}/instanceView/read", *addresses]


def _steps(policy: "Policy", kind: str) -> list[str]:
    steps = policy.repair.steps if policy.repair.enabled else ()
    verbs = [*steps, *["start"] * (Step.RESTART in steps)]
    return [f"{kind}/{verb}/action" for verb in verbs if verb != Step.REPLACE]


def _polling(path: str, operations: str) -> Need:
    return Need("monitor", subscription_of(path), [f"{operations}/read"], True)

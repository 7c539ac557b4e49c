"""What each kind of pool can do, as far as is known without reading it.

Validation, message intake and `doctor` go by this table. `decide` goes by the snapshot instead.
"""

import shlex
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from fleetwarden.model import pool_permissions
from fleetwarden.model.backing_set import about_nodes
from fleetwarden.model.doctor import Finding, Severity
from fleetwarden.model.event import VmEvent
from fleetwarden.model.permissions import Need
from fleetwarden.model.pool_resource import ELASTIC_POOL, SERVICE
from fleetwarden.model.repair_policy import Step
from fleetwarden.model.resource import (
    AGENT_POOL,
    AVAILABILITY_SET,
    NODE_TYPE,
    SCALE_SET,
    VM,
    ResourceId,
)

if TYPE_CHECKING:
    from fleetwarden.model.policy import Policy


@dataclass(frozen=True)
class Kind:
    title: str
    driver: str
    """Its class under cloud.pools, imported only when such a pool is configured."""
    permissions: Callable[["Policy", pool_permissions.Layout], Iterable[Need]]
    steps: tuple[Step, ...] = tuple(Step)
    no_other_step: str = ""
    refused_keys: Mapping[str, str] = field(default_factory=dict)
    """Why each, by its dotted path, must keep its default."""
    keeps_warm: bool = False
    """Whether it takes `instances.warm`."""
    drains_itself: bool = False
    """`drain` then sets the terms of the driver's own drain, and takes no URL."""
    undrain: str = 'POST "action": "cancel" to the hook that drained it, or undo what that did'
    """How a person calls off a drain."""
    takes_events: bool = False
    adapt_event: Callable[[VmEvent], VmEvent | str] = lambda event: event
    """Gives a scheduled event in the pool's own terms, or else why it is ignored."""
    runs_agent: bool = False
    """Whether our agent can run on its instances."""
    repairs_itself: bool = False
    """Its own service reports its instances' health, and repairs them."""
    autoscale_target: bool = False
    """Whether an Azure Monitor autoscale setting can size it."""
    disable_autoscaler: Callable[[ResourceId], str] | None = None
    """Gives the command that turns off its own service's autoscaler."""
    permissions_note: Finding | None = None
    reimage_note: Finding | None = None
    """What `doctor` adds about its permissions, and about reimage as a repair step."""
    has_history: bool = False
    """Whether a forecast can start from the past of its own metrics."""
    measures: tuple[str, ...] = ()
    """Metrics, in lower case, that the driver itself reads. Each is a total."""
    implied_metric: str | None = None
    """One of those that is always a signal, with a target of 1 unless it is listed."""

    def refusal(self, action: str) -> str | None:
        """Why a request, or a step of repair, cannot work."""
        lacking = action in list(Step) and action not in self.steps
        return f"{self.title} cannot {action}: {self.no_other_step}" if lacking else None


def _disable_cluster_autoscaler(pool: ResourceId) -> str:
    where = "--subscription", pool.subscription, "--resource-group", pool.group
    which = shlex.join([*where, "--cluster-name", pool.names[0], "--name", pool.name])
    return f"az aks nodepool update {which} --disable-cluster-autoscaler"


_NEVER_DELETED = "its VMs are only started and deallocated, never created or deleted"
_FABRIC_CHOOSES = "Service Fabric chooses which nodes go, so none can be replaced by name"
_DEVOPS_RENEWS = "its VMs are renewed by Azure DevOps; turn on tear-down after every use there"
_NO_ADDRESS = "its instances' addresses are not read"

_PLAIN_VMS = Kind(
    "a pool of plain VMs",
    "vms.VmsDriver",
    pool_permissions.plain_vms,
    steps=(Step.RESTART, Step.REDEPLOY, Step.REIMAGE),
    no_other_step=_NEVER_DELETED,
    refused_keys=dict.fromkeys(("max_age", "recycle_outdated", "scale_in.force"), _NEVER_DELETED),
    takes_events=True,
    runs_agent=True,
    reimage_note=Finding(
        code="plain_reimage",
        severity=Severity.NOTE,
        text="Azure may refuse to reimage a VM that was made with a password or custom data, "
        "and keeps the old OS disk, at a cost, unless its delete option is Delete",
        fix="try a reimage request on one VM, or take reimage out of repair.steps",
    ),
    has_history=True,
)
_SCALE_SET = Kind(
    "a scale set",
    "scale_set.driver.ScaleSetDriver",
    pool_permissions.scale_set,
    keeps_warm=True,
    takes_events=True,
    runs_agent=True,
    autoscale_target=True,
    has_history=True,
)
KINDS = {
    SCALE_SET: _SCALE_SET,
    # Only what its members can do. Each is read and changed as the scale set that it is.
    SERVICE: replace(_SCALE_SET, title="a service"),
    AGENT_POOL: Kind(
        "an AKS agent pool",
        "agent_pool.driver.AgentPoolDriver",
        pool_permissions.agent_pool,
        steps=(Step.REPLACE,),
        no_other_step="AKS has no such call for one node, so repair is replacement",
        refused_keys={
            "scale_in.force": "AKS has no forced deletion",
            "recycle_outdated": "AKS brings its nodes up to date by an upgrade",
        },
        drains_itself=True,
        undrain="`kubectl uncordon` it, and remove its ToBeDeletedByClusterAutoscaler taint",
        takes_events=True,
        adapt_event=about_nodes,
        repairs_itself=True,
        disable_autoscaler=_disable_cluster_autoscaler,
        has_history=True,
        measures=("nodes_for_pods",),
    ),
    NODE_TYPE: Kind(
        "a Service Fabric node type",
        "node_type.NodeTypeDriver",
        pool_permissions.node_type,
        steps=(Step.RESTART, Step.REDEPLOY, Step.REIMAGE),
        no_other_step=_FABRIC_CHOOSES,
        refused_keys={
            **dict.fromkeys(("max_age", "recycle_outdated", "scale_in.rule"), _FABRIC_CHOOSES),
            "scale_in.force": "nothing is ever forced on a Service Fabric node",
            "drain": "Service Fabric itself moves a node's services away first",
        },
        autoscale_target=True,
        has_history=True,
    ),
    ELASTIC_POOL: Kind(
        "an Azure DevOps pool",
        "elastic_pool.driver.ElasticPoolDriver",
        lambda _policy, _layout: (),  # Azure DevOps has permissions of its own.
        steps=(Step.REIMAGE, Step.REPLACE),
        no_other_step="Azure DevOps can only reimage or delete an agent's VM",
        refused_keys={
            "scale_in.force": "Azure DevOps deletes the VMs, and has no such choice",
            **dict.fromkeys(("max_age", "recycle_outdated"), _DEVOPS_RENEWS),
            **dict.fromkeys(("health.probe", "health.load_balancer"), _NO_ADDRESS),
        },
        drains_itself=True,
        undrain="enable its agent in Azure DevOps",
        repairs_itself=True,
        permissions_note=Finding(
            code="rights_unchecked",
            severity=Severity.NOTE,
            text="rights in Azure DevOps are not checked, beyond that the pool can be read "
            "from here",
            fix="in the pool's Security tab, make the app's identity a Reader, or to act an "
            "Administrator",
        ),
        measures=("jobs",),
        implied_metric="Jobs",
    ),
    AVAILABILITY_SET: replace(_PLAIN_VMS, permissions=pool_permissions.availability_set),
    VM: _PLAIN_VMS,
}


def kind_of(pool: ResourceId) -> Kind:
    return KINDS[pool.type]

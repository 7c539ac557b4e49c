"""How to call off each drain, whatever becomes of fleet.yaml. Part of the stored format."""

from typing import Self

from pydantic import Field

from fleetwarden.model.action import HookCall, Member
from fleetwarden.model.base import Value, digest
from fleetwarden.model.policy import Limits, Policy
from fleetwarden.model.pool_resource import PoolResource, VmList, listed_resources
from fleetwarden.model.repair_policy import DrainPolicy
from fleetwarden.model.resource import ResourceId
from fleetwarden.model.units import Time
from fleetwarden.model.urls import could_hold_a_key


class OpenDrain(Value):
    pool: str
    resource: PoolResource
    """Of a list of VMs, only this one."""
    instance: Member
    address: str | None = None
    hook: DrainPolicy | None = Field(default=None, repr=False)
    """None if the pool's kind drains itself, or the URL may not be stored."""
    hook_digest: str = ""
    cancel_until: Time | None = None
    """Set once fleet.yaml has left it behind."""
    problem: str | None = None

    @classmethod
    def of(cls, pool: str, policy: Policy, call: HookCall, *, keeps_keys: bool) -> Self:
        resource, hook = policy.resource, policy.drain
        if isinstance(resource, VmList):
            named = (vm for vm in resource.vms if vm.name.lower() == call.instance.id.lower())
            resource = VmList.of([vm.path for vm in named])
        storable = hook and hook.url and (keeps_keys or not could_hold_a_key(hook.url))
        return cls(
            pool=pool,
            resource=resource,
            instance=call.instance,
            address=call.address,
            hook=hook if storable else None,
            hook_digest=hook_digest(policy),
        )

    @property
    def key(self) -> str:
        return f"{self.instance.uid} {self.hook_digest}"

    @property
    def former_policy(self) -> Policy:
        """Just enough to read the pool, and to cancel."""
        resource: ResourceId = self.resource
        if isinstance(resource, VmList):
            resource = resource.named(self.pool)
        limits = Limits(min=0, max=0)
        return Policy(resource=resource, instances=limits, mode="active", drain=self.hook)

    def why_left(self, policy: Policy | None) -> str | None:
        """Why the pool's own passes will not call it off, given its policy now."""
        if policy is None:
            return f"fleet.yaml no longer lists {self.former_policy.resource}"
        if not {*listed_resources(self.resource)} <= {*listed_resources(policy.resource)}:
            return "the pool's list of VMs has changed"
        if self.hook_digest != hook_digest(policy):
            return "the pool's drain hook was changed or removed"
        return "fleet.yaml was changed" if self.cancel_until else None


class OpenDrains(Value):
    drains: dict[str, OpenDrain] = Field(default_factory=dict)
    """By key."""


def hook_digest(policy: Policy) -> str:
    return digest(policy.drain.url, 16) if policy.drain and policy.drain.url else ""

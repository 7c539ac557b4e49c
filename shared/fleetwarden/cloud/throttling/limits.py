"""Azure's documented token buckets, and which of them a call draws on."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

_ARM = {"reads": (250, 25), "writes": (200, 10), "deletes": (200, 10)}
"""Size, and refill a second."""
_MINUTES_TO_FILL = 3

_SET = r"virtualmachinescalesets/[^/]+"
_VM = r"virtualmachines/[^/]+"


class _Row(NamedTuple):
    calls: str
    pattern: str
    per_resource: int | None
    per_subscription: int


# Tokens refilled each minute. Each VM has buckets too, but its pool's run out first.
# Azure documents no limit for listing or deleting a set's VMs. We assume those for reading the
# set's instance view and for updating the set.
_COMPUTE = (
    _Row("scale set reads", rf"GET {_SET}(/rollingupgrades/latest)?", 12, 800),
    _Row("scale set lists", rf"GET {_SET}/(virtualmachines|instanceview)", 10, 360),
    _Row("instance reads", rf"GET {_SET}/{_VM}(/instanceview)?", None, 2000),
    _Row("VM lists", r"GET virtualmachines", None, 300),
    _Row("VM reads", rf"GET {_VM}(/instanceview)?", None, 8000),
    _Row("operation reads", r"GET locations/[^/]+/operations/[^/]+", 15, 5000),
    _Row("scale set updates", rf"PATCH {_SET}", 4, 500),
    _Row("instance deletions", rf"POST {_SET}/delete", 4, 500),
    _Row("instance repairs", rf"POST {_SET}/({_VM}/\w+|reimage)", None, 500),
    _Row("VM deallocations", rf"POST {_VM}/deallocate", None, 500),
    _Row("VM repairs", rf"POST {_VM}/\w+", None, 500),
)
_CLUSTER = r"managedclusters/[^/]+"
# Size, refill a second, and whether each resource has its own. The first match counts.
_AKS = {
    "agent pool updates": (rf"PUT {_CLUSTER}/agentpools/[^/]+", 20, 1 / 60, True),
    "cluster reads": (f"GET {_CLUSTER}", 60, 1, True),
    "AKS operation reads": (r"GET locations/[^/]+/operations/[^/]+", 200, 2, False),
}
_SUBSCRIPTION = re.compile(r"/subscriptions/([^/]+)")


@dataclass(frozen=True, slots=True)
class Limit:
    calls: str
    owner: str
    """A subscription's id, or a resource's path."""
    size: int
    per_second: float
    refills_each_second: bool = False
    """If so, a call waits for a token. Otherwise a call that finds the bucket low is not made."""

    @property
    def is_arm_limit(self) -> bool:
        return self.calls in _ARM

    @property
    def is_shared(self) -> bool:
        """Whether all the pools of a subscription draw on it."""
        return "/" not in self.owner

    def remaining(self, headers: Mapping[str, str]) -> int | None:
        """The tokens left in this bucket, according to a reply's headers."""
        if self.is_arm_limit:
            count = headers.get(f"x-ms-ratelimit-remaining-subscription-{self.calls}", "").strip()
            return int(count) if re.fullmatch(r"[0-9]{1,9}", count) else None
        policies = headers.get("x-ms-ratelimit-remaining-resource", "")
        shared, own = (
            [int(count) for count in re.findall(rf"{kind};([0-9]{{1,9}})\b", policies)]
            for kind in ("SubscriptionMaximum", "Resource")
        )
        if shared and not own and not self.is_shared:
            return self.size  # Azure keeps no such bucket for this call.
        return min(shared if self.is_shared else own, default=None)

    def __str__(self) -> str:
        owner = f"the subscription {self.owner}" if self.is_shared else self.owner.split("/")[-1]
        return f"Azure's limit on {self.calls} for {owner}"


def arm_limit(method: str, subscription: str) -> Limit:
    calls = {"GET": "reads", "DELETE": "deletes"}.get(method, "writes")
    return Limit(calls, subscription, *_ARM[calls], refills_each_second=True)


def aks_limit(subscription: str) -> Limit:
    """For every call that has no bucket of its own, such as reading pools and their machines."""
    return Limit("AKS calls", subscription.lower(), 60, 1, refills_each_second=True)


@lru_cache(maxsize=4096)  # Each pass makes the same calls.
def limits_of(method: str, path: str) -> tuple[Limit, ...]:
    """The buckets that a call draws on: Resource Manager's first, then the provider's."""
    path = path.lower()
    if not (subscription := _SUBSCRIPTION.match(path)):
        return ()
    providers = _compute_limits, _aks_limits
    own = (limit for find in providers for limit in find(method, path, subscription[1]))
    return arm_limit(method, subscription[1]), *own


def _aks_limits(method: str, path: str, subscription: str) -> list[Limit]:
    rest = path.partition("/providers/microsoft.containerservice/")[2]
    if not rest or "/providers/" in rest:  # Such as a cluster's metrics.
        return []
    for calls, (pattern, size, per_second, is_own) in _AKS.items():
        if re.fullmatch(pattern, f"{method} {rest}"):
            return [Limit(calls, path if is_own else subscription, size, per_second)]
    return [aks_limit(subscription)]


def _compute_limits(method: str, path: str, subscription: str) -> list[Limit]:
    group, _, rest = path.partition("/providers/microsoft.compute/")
    row = next((row for row in _COMPUTE if re.fullmatch(row.pattern, f"{method} {rest}")), None)
    if row is None:
        return []
    resource = path if rest.startswith("locations/") else "/".join([group, *rest.split("/")[:2]])
    return [
        Limit(row.calls, owner, refill * _MINUTES_TO_FILL, refill / 60)
        for owner, refill in ((subscription, row.per_subscription), (resource, row.per_resource))
        if refill
    ]

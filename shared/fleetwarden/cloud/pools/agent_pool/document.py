"""What an agent pool's own document says, and the same document with another size."""

import json
import re
from copy import deepcopy
from dataclasses import dataclass

from fleetwarden.cloud.access import Json
from fleetwarden.cloud.kubernetes.objects import POOL_LABEL, Node
from fleetwarden.model.base import digest
from fleetwarden.model.cost import VmSize

MOST_NODES = 1000
_READ_ONLY = ("eTag", "provisioningState", "currentOrchestratorVersion", "status")
_NODE_SETTINGS = (
    "vmSize",
    "osSKU",
    "osDiskSizeGB",
    "osDiskType",
    "nodeImageVersion",
    "orchestratorVersion",
    "creationData",
    "kubeletConfig",
    "linuxOSConfig",
    "vnetSubnetID",
    "podSubnetID",
)
_FINAL_STATES = ("succeeded", "failed", "canceled")
_ARM_SIZE = re.compile(r"standard_[a-z]+[\d-]+[a-z]*p", re.I)
"""A p among a size's features, as in Standard_D4ps_v5, means an Arm processor."""


@dataclass(frozen=True)
class AgentPool:
    name: str
    properties: Json

    @property
    def count(self) -> int:
        return sum(int(each["count"]) for each in _sized(self.properties))

    @property
    def state(self) -> str:
        return str(self.properties["provisioningState"]).lower()

    @property
    def is_changing(self) -> bool:
        return self.state not in _FINAL_STATES

    @property
    def is_stopped(self) -> bool:
        return str((self.properties.get("powerState") or {}).get("code")).lower() == "stopped"

    @property
    def fewest(self) -> int:
        """AKS recommends two nodes for a system or gateway pool, though its API accepts one."""
        return 2 if self._has_value("mode", "system") or self._has_value("mode", "gateway") else 0

    @property
    def most(self) -> int:
        """Each node of a gateway takes one address of its prefix."""
        if not self._has_value("mode", "gateway"):
            return MOST_NODES
        prefix = (self.properties.get("gatewayProfile") or {}).get("publicIPPrefixSize") or 31
        return 1 << (32 - int(prefix))

    @property
    def subnets(self) -> list[str]:
        return list(filter(None, map(self.properties.get, ("vnetSubnetID", "podSubnetID"))))

    @property
    def is_spot(self) -> bool:
        return self._has_value("scaleSetPriority", "spot")

    @property
    def may_park(self) -> bool:
        return self._has_value("scaleDownMode", "deallocate")

    @property
    def parks(self) -> bool:
        """A Spot pool's nodes are deleted by name, since an evicted one looks like a parked one."""
        return self.may_park and not self.is_spot

    @property
    def busy(self) -> str | None:
        said = f"AKS says that it is {self.properties['provisioningState']}"
        return said if self.is_changing else None

    @property
    def rival(self) -> str | None:
        scale = (self.properties.get("virtualMachinesProfile") or {}).get("scale") or {}
        if self.properties.get("enableAutoScaling") or scale.get("autoscale"):
            return "its cluster autoscaler is on; turn that off with --disable-cluster-autoscaler"
        return None

    @property
    def fixed(self) -> str | None:
        mixed = len(_sized(self.properties)) > 1
        return "it mixes VM sizes; give each size a pool of its own" if mixed else None

    @property
    def vm_size(self) -> VmSize | None:
        """None if it mixes sizes."""
        sizes = {each.get("vmSize") or each.get("size") for each in _sized(self.properties)}
        name = sizes.pop() if len(sizes) == 1 else None
        return VmSize(str(name), self._has_value("osType", "windows")) if name else None

    @property
    def model(self) -> str:
        """A digest of what a new node is made from."""
        settings = [self.properties.get(key) for key in _NODE_SETTINGS]
        sizes = [each.get("size") for each in _sized(self.properties)]
        return digest(json.dumps([settings, sizes], sort_keys=True), 12)

    @property
    def new_node(self) -> Node:
        """The labels and taints that a new node would have, going by the pool's settings."""
        settings = self.properties
        size = str(settings.get("vmSize") or next(iter(_sized(settings)), {}).get("size"))
        system = str(settings.get("osType")).lower()
        architecture = "arm64" if _ARM_SIZE.match(size) else "amd64"
        labels = {
            POOL_LABEL: self.name,
            "agentpool": self.name,
            "kubernetes.azure.com/mode": str(settings.get("mode")).lower(),
            "kubernetes.io/os": system,
            "beta.kubernetes.io/os": system,
            "kubernetes.io/arch": architecture,
            "beta.kubernetes.io/arch": architecture,
            "node.kubernetes.io/instance-type": size,
            **(settings.get("nodeLabels") or {}),
        }
        taints = tuple(map(_taint, settings.get("nodeTaints") or ()))
        return Node(name="", labels=labels, taints=taints)

    def resized(self, count: int) -> Json:
        """The body of a PUT. There is no PATCH, so unknown properties are sent back unchanged."""
        properties = deepcopy({k: v for k, v in self.properties.items() if k not in _READ_ONLY})
        [sized] = _sized(properties)
        sized["count"] = count
        return {"properties": properties}

    def _has_value(self, key: str, value: str) -> bool:
        return str(self.properties.get(key)).lower() == value


def _sized(properties: Json) -> list[Json]:
    """The parts that have a count. A pool of type VirtualMachines has one for each VM size."""
    if str(properties.get("type")).lower() != "virtualmachines":
        return [properties]
    manual = properties["virtualMachinesProfile"]["scale"].get("manual")
    return list(manual or properties["virtualMachineNodesStatus"])


def _taint(text: str) -> Json:
    pair, _, effect = text.rpartition(":")
    key, _, value = pair.partition("=")
    return {"key": key, "value": value, "effect": effect}

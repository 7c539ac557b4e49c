"""Nodes and pods, cut down to what is needed of them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from fleetwarden.cloud.access import Json
from fleetwarden.cloud.kubernetes.resources import Resources, parse_resources, requests_of
from fleetwarden.model.units import MINUTE

POOL_LABEL = "kubernetes.azure.com/agentpool"
HOST_LABEL, ZONE_LABEL = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
REGION_LABEL = "topology.kubernetes.io/region"
IMAGE_LABEL = "kubernetes.azure.com/node-image-version"
OUR_MARK = "fleetwarden/cordoned"
"""The annotation that tells our cordon from anyone else's."""
TO_BE_DELETED = "ToBeDeletedByClusterAutoscaler"
"""The taint that takes a node out of load balancers, which a cordon does not."""
OUR_TAINT = "fleetwarden/tainted"
"""The annotation that tells that taint of ours from the cluster autoscaler's."""
UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
DOWN_AFTER = 5 * MINUTE
"""As long as Kubernetes itself leaves pods on a node that is not ready. They may still run."""
_SHUT_DOWN = "node.cloudprovider.kubernetes.io/shutdown"

# Those who run the cluster autoscaler have already said with these what must not be moved.
_KEEP_NODE = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
_SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"


@dataclass(frozen=True, slots=True, kw_only=True)
class Node:
    name: str
    labels: Mapping[str, str]
    taints: tuple[Json, ...]
    allocatable: Resources = field(default_factory=Resources)
    version: str = ""
    """The object's resourceVersion, for a conditional write."""
    kubelet: str = ""
    """Its Kubernetes version, such as 1.32.6."""
    created: datetime | None = None
    ready: bool = True
    since: datetime | None = None
    """When it became ready, or stopped being so."""
    conditions: Mapping[str, str] = field(default_factory=dict)
    """The conditions that are True, with their messages."""
    cordoned: bool = False
    marked: bool = False
    tainted_by_us: bool = False
    kept: bool = False

    @classmethod
    def parse(cls, node: Json) -> Self:
        metadata, spec, status = node["metadata"], node.get("spec") or {}, node["status"]
        notes = metadata.get("annotations") or {}
        conditions = {each["type"]: each for each in status.get("conditions") or ()}
        holding = {
            name: each.get("message", "")
            for name, each in conditions.items()
            if each["status"] == "True"
        }
        since = conditions.get("Ready", {}).get("lastTransitionTime")
        kubelet = (status.get("nodeInfo") or {}).get("kubeletVersion") or ""
        return cls(
            name=metadata["name"],
            labels=metadata.get("labels") or {},
            taints=tuple(spec.get("taints") or ()),
            allocatable=parse_resources(status.get("allocatable")),
            version=metadata["resourceVersion"],
            kubelet=re.split("[-+]", kubelet.removeprefix("v"))[0],
            created=datetime.fromisoformat(metadata["creationTimestamp"]),
            ready="Ready" in holding,
            since=datetime.fromisoformat(since or metadata["creationTimestamp"]),
            conditions=holding,
            cordoned=bool(spec.get("unschedulable")),
            marked=OUR_MARK in notes,
            tainted_by_us=OUR_TAINT in notes,
            kept=notes.get(_KEEP_NODE) == "true",
        )

    @property
    def is_open(self) -> bool:
        return self.ready and not self.cordoned

    @property
    def is_someone_elses(self) -> bool:
        """Cordoned or annotated to stay, and not by us."""
        return self.kept or (self.cordoned and not self.marked)

    @property
    def was_uncordoned(self) -> bool:
        """Someone else uncordoned it. When we uncordon, we also remove our annotation."""
        return self.marked and not self.cordoned

    @property
    def deletion_taint(self) -> Json | None:
        return next((taint for taint in self.taints if taint["key"] == TO_BE_DELETED), None)

    @property
    def is_shut_down(self) -> bool:
        return not self.ready and any(taint["key"] == _SHUT_DOWN for taint in self.taints)

    def is_down(self, now: datetime) -> bool:
        return self.is_shut_down or (not self.ready and now - (self.since or now) >= DOWN_AFTER)


@dataclass(frozen=True, slots=True, kw_only=True)
class Pod:
    namespace: str
    name: str
    uid: str
    node: str | None
    created: datetime
    requests: Resources
    selector: Mapping[str, str]
    affinity: tuple[Json, ...]
    """Terms, of which a node must meet one."""
    tolerations: tuple[Json, ...]
    anti_affinity: str | None
    """The owner's uid, if its pods are assumed never to share a node."""
    has_volume: bool
    stays: bool
    """A DaemonSet's or a mirror pod, which goes with its node."""
    owned: bool
    safe_to_evict: bool | None
    unschedulable: bool
    gated: bool
    """Held back from the scheduler, as by a job queue."""
    ending: datetime | None
    """When it should have stopped, once it has been told to."""

    @classmethod
    def parse(cls, pod: Json) -> Self:
        metadata, spec = pod["metadata"], pod["spec"]
        notes = metadata.get("annotations") or {}
        owners = [each for each in metadata.get("ownerReferences") or () if each.get("controller")]
        owner: Json = next(iter(owners), {})
        ports = (port for each in spec["containers"] for port in each.get("ports") or ())
        one_per_node = _required(spec, "podAntiAffinity") or any(
            "hostPort" in port for port in ports
        )
        reasons = (each.get("reason") for each in pod["status"].get("conditions") or ())
        ending = metadata.get("deletionTimestamp")
        return cls(
            namespace=metadata["namespace"],
            name=metadata["name"],
            uid=metadata["uid"],
            node=spec.get("nodeName"),
            created=datetime.fromisoformat(metadata["creationTimestamp"]),
            requests=requests_of(spec),
            selector=spec.get("nodeSelector") or {},
            affinity=tuple(_required(spec, "nodeAffinity").get("nodeSelectorTerms") or ()),
            tolerations=tuple(spec.get("tolerations") or ()),
            anti_affinity=owner.get("uid") if one_per_node else None,
            has_volume=any("persistentVolumeClaim" in each for each in spec.get("volumes") or ()),
            stays=owner.get("kind") == "DaemonSet" or "kubernetes.io/config.mirror" in notes,
            owned=bool(owner),
            safe_to_evict={"true": True, "false": False}.get(notes.get(_SAFE_TO_EVICT, "")),
            unschedulable="Unschedulable" in reasons and not pod["status"].get("nominatedNodeName"),
            gated=bool(spec.get("schedulingGates")),
            ending=datetime.fromisoformat(ending) if ending else None,
        )

    @property
    def is_movable(self) -> bool:
        return not (self.stays or self.ending or self.gated)

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


def _required(spec: Json, kind: str) -> Json:
    affinity = (spec.get("affinity") or {}).get(kind) or {}
    return affinity.get("requiredDuringSchedulingIgnoredDuringExecution") or {}

"""What the definitions do not cover. A run of the whole suite fails if an entry goes unused."""

from collections.abc import Callable
from dataclasses import dataclass

_NAME = "[^/?]+"
_ANY = r"\?.*"
_SUBSCRIPTION = f"/subscriptions/{_NAME}"
_GROUP = f"{_SUBSCRIPTION}/resourceGroups/{_NAME}"
_FABRIC = "providers/Microsoft.ServiceFabric"
_NODE_TYPE = f"{_GROUP}/{_FABRIC}/managedClusters/{_NAME}/nodeTypes/{_NAME}"

# Each is a regular expression for the method, the path and the query, whose options are sorted.
UNDEFINED_CALLS = {
    "Azure DevOps job requests": rf"GET /{_NAME}/_apis/distributedtask/pools/\d+/jobrequests{_ANY}",
    "Compute's and AKS's polling links": (
        f"GET {_SUBSCRIPTION}/providers/Microsoft.(Compute|ContainerService)"
        f"/locations/{_NAME}/operations/{_NAME}{_ANY}"
    ),
    "permissions at a subscription's scope": (
        f"GET {_SUBSCRIPTION}/providers/Microsoft.Authorization/permissions"
        r"\?api-version=2022-04-01"
    ),
    "a storage queue's metadata": rf"GET /{_NAME}/{_NAME}\?comp=metadata",
    "the Retail Prices API": f"GET /api/retail/prices{_ANY}",
    "the Kubernetes API": "[A-Z]+ /kubernetes/.+",
}
# The definitions of these services are cut to what the product calls, so it may not make these.
TESTS_ONLY_CALLS = {
    "a node type's PUT, deleteNode and deallocate": (
        f"(PUT {_NODE_TYPE}|POST {_NODE_TYPE}/(deleteNode|deallocate)){_ANY}"
    ),
    "Service Fabric's Location link": (
        f"GET {_SUBSCRIPTION}/{_FABRIC}/locations/{_NAME}/managedClusterOperationResults/{_NAME}"
        + _ANY
    ),
}


@dataclass(frozen=True)
class RecordedField:
    """A field that Azure was recorded sending, though its model lacks it or has another type."""

    model: str
    field: str
    type: str | dict
    recording: str
    find: Callable[[dict], dict]
    """From the body of the recording's last reply to an instance of the model."""

    def __str__(self):
        return f"{self.model}.{self.field}"


RECORDED_FIELDS = (
    RecordedField(
        "NodeType", "location", "string", "sf-cluster-and-nodetypes-get", lambda b: b["value"][0]
    ),
    RecordedField(
        "TaskAgentJobRequest",
        "demands",
        {"list": "string"},
        "ado-jobrequests",
        lambda body: body["value"][0],
    ),
)

# Microsoft no longer adds to this enum, and says to use any size's name.
FROZEN_ENUMS = {"VirtualMachineSizeTypes"}

# An enum whose values combine, as text or as a number. No reply was seen, and nothing reads it.
FLAGS = {"ElasticNode.agentState"}

NAMES = {*UNDEFINED_CALLS, *TESTS_ONLY_CALLS, *FROZEN_ENUMS, *FLAGS, *map(str, RECORDED_FIELDS)}

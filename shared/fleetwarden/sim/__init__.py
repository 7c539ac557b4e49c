"""A simulated Azure behind HTTP, with a virtual clock.

It shares no code with the rest of the package, so that a misreading of Azure on one side cannot
hide the same misreading on the other.
"""

from fleetwarden.sim.compute.events import Event
from fleetwarden.sim.compute.meter import Meter
from fleetwarden.sim.compute.scale_set import ScaleSet
from fleetwarden.sim.compute.shared_load import SharedLoad
from fleetwarden.sim.compute.vm import VM
from fleetwarden.sim.faults import Fault, throttled
from fleetwarden.sim.messages import Call, Request, Response
from fleetwarden.sim.quirks import Quirks
from fleetwarden.sim.server import serve
from fleetwarden.sim.simulated_azure import SimulatedAzure

__all__ = [
    "VM",
    "Call",
    "Event",
    "Fault",
    "Meter",
    "Quirks",
    "Request",
    "Response",
    "ScaleSet",
    "SharedLoad",
    "SimulatedAzure",
    "serve",
    "throttled",
]

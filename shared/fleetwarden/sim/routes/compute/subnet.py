"""The addresses that a scale set's subnet has left."""

from fleetwarden.sim.compute.scale_set import ScaleSet
from fleetwarden.sim.messages import Refusal


def refuse_past_subnet(scale_set: ScaleSet, new_vms: int) -> None:
    """A VM keeps its address while it is deallocated, and until its deletion ends."""
    room = scale_set.subnet_room
    if room is not None and new_vms > max(0, room - len(scale_set.vms)):
        message = (
            "Subnet default with address prefix 10.0.0.0/24 does not have enough capacity for "
            f"{new_vms} IP addresses."
        )
        raise Refusal(400, "SubnetIsFull", message)

"""The outages of benchmarks.outages. Each pool starts at 60% CPU.

A fault that by itself leaves enough VMs comes with a surge: demand triples over ten minutes.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from random import Random
from typing import Any

from fleetwarden.sim import Event, ScaleSet, SimulatedAzure
from fleetwarden.sim.clock import MINUTE, minute_of, start_of
from fleetwarden.sim.compute.events import EventType, Status

TARGET = 60
SURGE, SURGE_TAKES = 3.0, 10 * MINUTE
NOISE = 0.02


class Scene:
    """One run's pool, from the moment at which its fault strikes."""

    def __init__(self, azure: SimulatedAzure, web: ScaleSet, seed: int, strikes: datetime) -> None:
        self.azure, self.web, self.seed, self.strikes = azure, web, seed, strikes
        self.random = Random(seed)
        self.clock_error = timedelta()
        """Of fleetwarden's host."""
        self.forged: list[dict[str, Any]] = []
        """Sent by a VM to fleetwarden's events queue. Azure has no such queue."""
        self._usual = web.capacity * TARGET / 100
        self._surge = strikes, 1.0
        web.demand = self.demand

    def demand(self, at: datetime) -> float:
        """In fully busy VMs. It holds for a minute, as the simulator's CPU does."""
        minute, (begins, factor) = minute_of(at), self._surge
        progress = min(1.0, max(0.0, (start_of(minute) - begins) / SURGE_TAKES))
        noise = Random(f"{self.seed} {minute}").uniform(-NOISE, NOISE)
        return self._usual * (1 + (factor - 1) * progress) * (1 + noise)

    def surge(self, after: int = 0, factor: float = SURGE) -> None:
        self._surge = self.strikes + after * MINUTE, factor

    def after(self, minutes: int, action: Callable[[], None]) -> None:
        self.web.clock.after(minutes * MINUTE, action)

    def kill(self, count: int) -> None:
        """Only replacing them helps."""
        for vm in self.random.sample(self.web.vms, count):
            self.web.break_vm(vm.instance_id, cure=None)


@dataclass(frozen=True)
class Outage:
    strike: Callable[[Scene], None]
    size: int = 10
    least: int = 4
    minutes: int = 120
    options: Mapping[str, Any] = field(default_factory=dict)
    """The scale set's."""
    policy: Mapping[str, Any] = field(default_factory=dict)
    azure_grace: timedelta = 10 * MINUTE
    drains: bool = False


def thin_the_average(scene: Scene) -> None:
    scene.web.idle_vms_report = True
    scene.kill(4)
    scene.surge(after=10)


def kill_most(idle: bool, scene: Scene) -> None:
    scene.web.idle_vms_report = idle
    scene.kill(14)


def fail_zone(scene: Scene) -> None:
    """It stays down, and Azure goes on placing VMs in it."""
    scene.web.fail_zone(scene.random.choice(scene.web.options.zones))


def fail_zone_and_surge(scene: Scene) -> None:
    fail_zone(scene)
    scene.surge(after=10)


def raise_false_alarm(scene: Scene) -> None:
    """Every VM, new ones too, reads unhealthy for an hour, and serves."""
    scene.web.false_alarm = True
    scene.after(60, partial(setattr, scene.web, "false_alarm", False))
    scene.surge(after=10)


def report_minus_one(scene: Scene) -> None:
    def cpu(at: datetime) -> float:
        return -1 if at >= scene.strikes else TARGET

    scene.azure.set_metric(scene.web.id, "Percentage CPU", cpu)


def add_stray_vm(scene: Scene) -> None:
    scene.web.add_stray_vm()
    scene.surge(after=10)


def delete_by_hand(scene: Scene) -> None:
    def delete() -> None:
        scene.web.delete(scene.random.sample(scene.web.serving, 2))

    for minutes in 0, 40, 80:
        scene.after(minutes, delete)
    scene.surge(after=90)


def fill_subnet(scene: Scene) -> None:
    """Demand rises to 21, 23 or 25 busy VMs, so that no one size of step is favoured."""
    scene.web.subnet_room = 27
    scene.surge(factor=(21 + 2 * (scene.seed % 3)) / 12)


def ship_bad_image(scene: Scene) -> None:
    def roll_back() -> None:
        scene.web.bad_image = None
        scene.web.update_model()
        scene.web.repairs.suspended = False  # Whoever rolls back resumes Azure's repair too.

    scene.web.bad_image = "unhealthy"
    scene.web.update_model()
    scene.after(60, roll_back)
    scene.surge()


def start_slowly(scene: Scene) -> None:
    scene.web.healthy_after = 50 * MINUTE - scene.web.options.boot
    scene.surge()


def jump_clock(scene: Scene) -> None:
    """Forty days ahead for two minutes, just as the surge begins."""
    scene.clock_error = timedelta(days=40)
    scene.after(2, partial(setattr, scene, "clock_error", timedelta()))
    scene.surge()


def forge(kind: EventType, status: Status, scene: Scene) -> None:
    """One message in Event Grid's shape, which names every VM."""
    web = scene.web
    event = Event(
        id="00000000-0000-4000-8000-000000000001",
        type=kind,
        source="Platform",
        names=[vm.name for vm in web.vms],
        not_before=scene.strikes + MINUTE / 2,
        changed=scene.strikes,
        status=status,
        resource=web.resource,
        quirks=web.quirks,
        on_acknowledged=lambda: None,
        on_canceled=lambda _: None,
    )
    scene.forged.append(event.envelope())
    scene.surge()


OUTAGES = {
    "4 of 12 sick and idle, surge": Outage(thin_the_average, size=12),
    "14 of 20 die, silent": Outage(partial(kill_most, False), size=20),
    "14 of 20 die, idle": Outage(partial(kill_most, True), size=20),
    "one zone of two": Outage(fail_zone, size=12, options={"zones": ["1", "2"]}),
    "one zone of three, surge": Outage(
        fail_zone_and_surge, size=12, options={"zones": ["1", "2", "3"]}
    ),
    "false alarm, surge": Outage(raise_false_alarm),
    "a steady -1": Outage(report_minus_one),
    "lasting mismatch, surge": Outage(add_stray_vm),
    "hand deletes, surge": Outage(delete_by_hand, minutes=180),
    "full subnet": Outage(fill_subnet, size=20),
    "bad image for an hour, surge": Outage(ship_bad_image, minutes=180),
    "healthy at 50 minutes, surge": Outage(
        start_slowly, minutes=180, policy={"warm_up": "1h"}, azure_grace=60 * MINUTE
    ),
    "clock jump, surge": Outage(jump_clock),
    "forged Reboot, surge": Outage(partial(forge, "Reboot", "Started"), least=8, drains=True),
    "forged Preempt, surge": Outage(
        partial(forge, "Preempt", "Scheduled"), least=8, options={"spot": "Delete"}, drains=True
    ),
    "forged Freeze, surge": Outage(partial(forge, "Freeze", "Started"), least=8, drains=True),
}
NO_FAULT = Outage(Scene.surge)
"""Shows how much of a row is the surge's."""

"""How a pool is run, beyond its kind and limits: its sizing, its probes and its outages."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from tests.rig import MINUTE, START

RULE_STEP, RULE_COOLDOWN, RULE_WINDOW = 2, 3 * MINUTE, 3 * MINUTE
SIZINGS = ("target",) * 41 + ("rules",) * 8 + ("forecast",)
"""A forecast is rare, since learning its history takes as long as the rest of a seed."""


@dataclass(frozen=True)
class Schedule:
    """It raises the minimum."""

    start: datetime
    end: datetime
    by: int


@dataclass(frozen=True)
class Setup:
    outages: tuple = ()
    sizing: Literal["target", "rules", "forecast"] = "target"
    schedule: Schedule | None = None
    probed: bool = False
    shares_a_queue: bool = False
    """Event Grid sends to the queue that VMs can send to."""
    idle_vms_report: bool = False
    boot_cpu: float | None = None
    avoids_failed_zones: bool = False

    def keys(self, signal, least):
        """For the pool's entry in fleet.yaml."""
        keys = {"signals": [signal]}
        if self.sizing == "rules":
            keys = {"rules": _rules(signal)}
        if self.sizing == "forecast":
            keys["shortfall"] = "1%"
        if when := self.schedule:
            times = {"start": f"{when.start:%Y-%m-%d %H:%M}", "end": f"{when.end:%Y-%m-%d %H:%M}"}
            keys["schedules"] = [{**times, "instances": {"min": least + when.by}}]
        return keys


def draw(kind, outages, random):
    """`outages` are those that a pool of this kind can have."""
    start, sizing = START + random.randint(8, 22) * MINUTE, random.choice(SIZINGS)
    schedule = Schedule(start, start + random.randint(5, 25) * MINUTE, random.randint(1, 3))
    return Setup(
        outages=tuple(random.sample(outages, random.choice((0, 0, 1, 1, 2)))),
        sizing=sizing if sizing in kind.sizings else "target",
        schedule=schedule if random.random() < 0.15 else None,
        probed=random.random() < kind.probe_share,
        shares_a_queue=random.random() < 0.2,
        idle_vms_report=random.random() < 0.5,
        boot_cpu=random.choice((None, None, 5, 90)),
        avoids_failed_zones=random.random() < 0.5,
    )


def _rules(signal):
    """The second waits until its window has forgotten the last step, and reaches the minimum."""
    both, target = (
        {"metric": signal["metric"], "window": f"{RULE_WINDOW.seconds}s"},
        signal["target"],
    )
    return [
        {**both, "above": target, "add": RULE_STEP, "cooldown": f"{RULE_COOLDOWN.seconds}s"},
        {**both, "below": 0.9 * target, "remove": 4, "cooldown": "6m"},
    ]

"""The demo's first part: one scale set, through a day of load and faults."""

import json
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from fleetwarden.config.importers.trace.reader import read_trace
from fleetwarden.engine import Engine, open_engine
from fleetwarden.model.envelope import Envelope
from fleetwarden.model.settings import Settings
from fleetwarden.model.units import HOUR, MINUTE, show_duration
from fleetwarden.report.demo import DemoPrinter
from fleetwarden.sim import ScaleSet, SimulatedAzure, serve
from fleetwarden.sim.traffic import synthetic_demand

PROVIDERS = "/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/demo/providers"
RESOURCE = f"{PROVIDERS}/Microsoft.Compute/virtualMachineScaleSets/web"
TARGET, MINIMUM, MAXIMUM = 60, 2, 60
FLEET = f"""\
pools:
  web:
    resource: {RESOURCE}
    mode: active
    instances: {{min: {MINIMUM}, max: {MAXIMUM}}}
    signals:
      - {{metric: Percentage CPU, target: {TARGET}}}
    repair: {{steps: [restart, reimage, replace]}}
"""
PEAK_BUSY_VMS = 20
LAUNCH = b'{"pool": "web", "action": "scale", "at_least": 40, "ttl": "1h", "reason": "launch"}'


@dataclass(frozen=True)
class Traffic:
    label: str
    start: datetime
    minutes: int
    busy_vms: Callable[[datetime], float]


def synthetic(minutes: int) -> Traffic:
    start = datetime(2026, 3, 3, tzinfo=UTC)
    return Traffic(
        "synthetic demand", start, minutes, lambda at: PEAK_BUSY_VMS * synthetic_demand(at)
    )


def measured(path: Path, minutes: int) -> Traffic:
    start, amounts = read_trace(path)
    amounts = amounts[:minutes]
    peak = sorted(amounts)[int(0.99 * (len(amounts) - 1))] or max(amounts) or 1

    def busy_vms(at: datetime) -> float:
        minute = max(0, min(len(amounts) - 1, (at - start) // MINUTE))
        return PEAK_BUSY_VMS * amounts[minute] / peak

    label = f"demand from {path.name}, scaled so its 99th percentile fills {PEAK_BUSY_VMS} VMs"
    return Traffic(label, start, len(amounts), busy_vms)


async def run(traffic: Traffic, folder: Path, printer: DemoPrinter) -> None:
    config = folder / "fleet.yaml"
    config.write_text(FLEET)
    printer.begin(
        f"Simulated Azure, {show_duration(traffic.minutes * MINUTE)} of {traffic.label}.",
        f"One Spot scale set in three zones, {MINIMUM} to {MAXIMUM} VMs, CPU target {TARGET}%.",
    )
    azure = SimulatedAzure(traffic.start)
    size = max(MINIMUM, min(MAXIMUM, math.ceil(traffic.busy_vms(traffic.start) * 100 / TARGET)))
    web = azure.add_scale_set(
        RESOURCE,
        size,
        zones=("1", "2", "3"),
        demand=traffic.busy_vms,
        spot="Delete",
        health_extension=True,
    )
    async with serve(azure) as endpoint:
        settings = Settings(str(config), str(config.parent / "state"), endpoint=endpoint)
        async with open_engine(settings, clock=lambda: azure.now) as engine:
            for minute in printer.progress(traffic.minutes):
                azure.advance_to(traffic.start + minute * MINUTE)
                printer.decided((await engine.run_pass()).pools["web"])
                if incident := INCIDENTS.get(minute * MINUTE):
                    azure.advance(MINUTE * 3 / 4)  # Between two ticks.
                    await incident(web, engine, printer)
                printer.measured(
                    azure.now, traffic.busy_vms(azure.now), len(web.serving), len(web.vms)
                )
    printer.end()


async def _hang(web: ScaleSet, engine: Engine, printer: DemoPrinter) -> None:
    vm = web.serving[0]
    web.break_vm(vm.instance_id, "restart", "silent")
    printer.happened(web.clock.now, f"{vm.name} hangs, and reports nothing")


async def _corrupt(web: ScaleSet, engine: Engine, printer: DemoPrinter) -> None:
    vm = web.serving[1]
    web.break_vm(vm.instance_id, "reimage")
    printer.happened(web.clock.now, f"{vm.name}'s disk goes bad; only a reimage will cure it")


async def _break_probe(web: ScaleSet, engine: Engine, printer: DemoPrinter) -> None:
    web.false_alarm = True
    printer.happened(web.clock.now, "the health probe breaks, and calls every VM unhealthy")


async def _fix_probe(web: ScaleSet, engine: Engine, printer: DemoPrinter) -> None:
    web.false_alarm = False
    printer.happened(web.clock.now, "someone fixes the probe")


async def _evict(web: ScaleSet, engine: Engine, printer: DemoPrinter) -> None:
    vm = web.serving[0]
    printer.happened(web.clock.now, f"Azure gives the Spot VM {vm.name} 30 seconds' notice")
    notice = json.dumps(web.preempt(vm.instance_id).relayed()).encode()
    if outcome := await engine.handle_event(Envelope(notice)):
        printer.requested(outcome)


async def _launch(web: ScaleSet, engine: Engine, printer: DemoPrinter) -> None:
    if outcome := await engine.handle(Envelope(LAUNCH, "launch-1")):
        printer.requested(outcome)


INCIDENTS: dict[timedelta, Callable[[ScaleSet, Engine, DemoPrinter], Awaitable[None]]] = {
    1 * HOUR: _hang,
    3 * HOUR: _corrupt,
    5 * HOUR: _break_probe,
    5 * HOUR + 20 * MINUTE: _fix_probe,
    14 * HOUR: _evict,
    18 * HOUR: _launch,
}
"""What goes wrong, or is asked for, by the time since the demo's start."""

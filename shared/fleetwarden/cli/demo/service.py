"""The demo's last part: a service loses its Spot VMs, falls back to regular ones, and returns."""

from datetime import UTC, datetime
from pathlib import Path

from fleetwarden.cli.demo.day import PROVIDERS, TARGET
from fleetwarden.engine import open_engine
from fleetwarden.model.settings import Settings
from fleetwarden.model.units import MINUTE
from fleetwarden.report.demo import ServicePrinter
from fleetwarden.sim import SimulatedAzure, serve

SETS = f"{PROVIDERS}/Microsoft.Compute/virtualMachineScaleSets"
FLEET = f"""\
services:
  shop:
    mode: active
    instances: {{min: 4, max: 40, regular: 2}}
    signals: [{{metric: Percentage CPU, target: {TARGET}}}]
    members:
      spot-1: {{resource: {SETS}/shop-spot-1}}
      spot-2: {{resource: {SETS}/shop-spot-2}}
      regular: {{resource: {SETS}/shop-regular}}
"""
START = datetime(2026, 3, 3, 9, tzinfo=UTC)
MINUTES, WAVE_AFTER, BACK_AFTER = 180, 40, 75
BUSY_VMS = 7


async def run(folder: Path, minutes: int, printer: ServicePrinter) -> None:
    config, azure = folder / "service.yaml", SimulatedAzure(START)
    config.write_text(FLEET)
    spot = [azure.add_scale_set(f"{SETS}/shop-spot-{z}", 5, zones=[z], spot="Delete") for z in "12"]
    regular = azure.add_scale_set(f"{SETS}/shop-regular", 2)
    azure.share_load([*spot, regular], demand=BUSY_VMS)
    minutes = min(minutes, MINUTES)
    printer.begin(minutes * MINUTE)
    async with serve(azure) as endpoint:
        settings = Settings(str(config), str(folder / "service"), endpoint=endpoint)
        async with open_engine(settings, clock=lambda: azure.now) as engine:
            for minute in range(minutes):
                azure.advance_to(START + minute * MINUTE)
                if minute == WAVE_AFTER:
                    lost = sum(len(each.set_room(0)) for each in spot)
                    printer.happened(
                        azure.now, f"Azure evicts all {lost} Spot VMs, and has no more"
                    )
                if minute == BACK_AFTER:
                    for each in spot:
                        each.set_room(None)
                    printer.happened(azure.now, "Azure has Spot capacity again, and tells no one")
                printer.decided((await engine.run_pass()).pools["shop"])
                printer.measured(azure.now, sum(len(e.serving) for e in spot), len(regular.serving))
    printer.end()

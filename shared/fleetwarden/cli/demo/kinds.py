"""For `demo --details`: one pool of each kind, under one fleet.yaml, through a morning."""

import json
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from fleetwarden.cli.demo.day import PROVIDERS, RESOURCE
from fleetwarden.cli.simulated.pools import BUILDERS
from fleetwarden.config.fleet_file import load_fleet
from fleetwarden.engine import Engine, open_engine
from fleetwarden.model.envelope import Envelope
from fleetwarden.model.kinds import kind_of
from fleetwarden.model.settings import Settings
from fleetwarden.model.units import MINUTE
from fleetwarden.report.demo import KindsPrinter
from fleetwarden.sim import SimulatedAzure, serve

START = datetime(2026, 3, 3, 7, tzinfo=UTC)
MINUTES = 75
LAUNCH_AFTER = 25
LAUNCH = {"action": "scale", "at_least": 6, "ttl": "15m"}
FLEET = f"""\
defaults:
  mode: active
  instances: {{min: 2, max: 12}}
  signals: [{{metric: Percentage CPU, target: 60}}]
pools:
  web:
    resource: {RESOURCE}
  apps:
    resource: {PROVIDERS}/Microsoft.ContainerService/managedClusters/demo/agentPools/apps
    signals: [{{metric: node_cpu_usage_percentage, target: 60}}]
  actors:
    resource: {PROVIDERS}/Microsoft.ServiceFabric/managedClusters/demo/nodeTypes/actors
  builds:
    resource: https://dev.azure.com/demo/_settings/agentpools?poolId=1
    signals: [{{metric: Jobs, target: 1}}]
  legacy:
    resource: {PROVIDERS}/Microsoft.Compute/availabilitySets/legacy
"""


async def run(folder: Path, minutes: int, printer: KindsPrinter) -> None:
    config = folder / "kinds.yaml"
    config.write_text(FLEET)
    azure, policies = SimulatedAzure(START), load_fleet(config).pools
    pools = {name: BUILDERS[each.resource.type](azure, each) for name, each in policies.items()}
    printer.begin({name: kind_of(each.resource).title for name, each in policies.items()})
    async with serve(azure) as endpoint:
        settings = Settings(str(config), str(folder / "kinds"), endpoint=endpoint)
        async with open_engine(settings, clock=lambda: azure.now) as engine:
            for minute in range(min(minutes, MINUTES)):
                azure.advance_to(START + minute * MINUTE)
                if minute == LAUNCH_AFTER:
                    await _launch_all(pools, engine, printer)
                for name, report in (await engine.run_pass()).pools.items():
                    printer.decided(report)
                    printer.measured(name, pools[name].serving())
    printer.end()


async def _launch_all(pools: Iterable[str], engine: Engine, printer: KindsPrinter) -> None:
    printer.happened(engine.context.clock(), "every pool is asked for at least 6, for 15 minutes")
    for name in pools:
        outcome = await engine.handle(Envelope(json.dumps({"pool": name, **LAUNCH}).encode()))
        for report in outcome.pools if outcome else ():
            printer.decided(report)

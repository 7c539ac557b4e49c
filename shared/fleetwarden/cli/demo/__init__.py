"""`demo`: the real engine, SDK clients and store, against the simulated Azure."""

import asyncio
import logging
import math
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from fleetwarden.cli import common
from fleetwarden.cli.demo import day, kinds, service
from fleetwarden.model.base import ConfigError
from fleetwarden.model.units import DAY, MINUTE
from fleetwarden.report.demo import (
    DemoPrinter,
    Highlights,
    KindsPrinter,
    ServicePrinter,
    Timeline,
    footnotes,
)


def demo(
    trace: Annotated[
        Path | None, typer.Option(metavar="CSV", help="Times and demand, in any unit.")
    ] = None,
    days: Annotated[float, typer.Option(min=0.01, max=400, help="How many days to run.")] = 1,
    details: Annotated[
        bool, typer.Option("--details", help="Show every change, and five kinds of pool.")
    ] = False,
    waits: Annotated[
        bool, typer.Option("--waits", help="As --details, and also show why it waited.")
    ] = False,
) -> None:
    """Watch the engine keep a simulated scale set for a day, and a service on Spot."""
    if math.isnan(days):
        raise ConfigError("--days takes a number")
    minutes = round(days * (DAY / MINUTE))
    traffic = day.measured(trace, minutes) if trace else day.synthetic(minutes)
    console, details = common.make_console(), details or waits

    def timeline() -> Timeline:
        return Timeline(console, shows_waits=waits) if details else Highlights(console)

    common.start_logging(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(day.run(traffic, Path(folder), DemoPrinter(timeline(), day.TARGET / 100)))
        if details and not trace:
            asyncio.run(kinds.run(Path(folder), minutes, KindsPrinter(timeline())))
        if not trace:
            asyncio.run(service.run(Path(folder), minutes, ServicePrinter(timeline())))
    common.show(footnotes(has_details=details))

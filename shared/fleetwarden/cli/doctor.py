"""`doctor`."""

import asyncio
import logging
from typing import Annotated
from uuid import UUID

import typer

from fleetwarden.cli import common
from fleetwarden.cli.live import AzureReader
from fleetwarden.engine import open_engine
from fleetwarden.engine.doctor import check_pools, dry_run
from fleetwarden.engine.queries.status import find_pool
from fleetwarden.model.doctor import DoctorReport, Severity
from fleetwarden.model.settings import Settings
from fleetwarden.model.urls import without_secrets
from fleetwarden.report.doctor import describe


def doctor(
    pool: Annotated[str | None, typer.Argument(help="Check only this pool or service.")] = None,
    principal: Annotated[
        UUID | None,
        typer.Option(
            metavar="OBJECT_ID",
            help="Check the rights of this identity, such as the app's.",
            show_default="your own",
        ),
    ] = None,
    config: common.Config = None,
    state: common.State = None,
    endpoint: common.Endpoint = None,
    now: common.Now = None,
    as_json: common.AsJson = False,
) -> None:
    """Check each pool before it matters, and say how to fix what is found. Changes nothing."""
    reader = AzureReader.of(endpoint, now, config=config, state=state)
    place = reader.settings.state
    common.check_state(place)
    whose = str(principal) if principal else None

    async def check() -> DoctorReport:
        async with open_engine(reader.settings, clock=lambda: reader.now, acts=False) as engine:
            fleet = await engine.source.current()
            if pool is not None:
                await find_pool(engine, pool)
            names = fleet.pools if pool is None else [pool]
            report = await check_pools(engine.context, fleet, names, whose)
            # The default folder is empty until the first pass, which doctor comes before.
            if place == Settings.state or await engine.context.store.has_pools():
                return report
            return report.but(findings=(dry_run.no_state(without_secrets(place)),))

    common.start_logging(logging.ERROR)
    report = asyncio.run(check())
    common.print_result(report, describe(report), as_json)
    raise typer.Exit(1 if report.count(Severity.ERROR) else 0)

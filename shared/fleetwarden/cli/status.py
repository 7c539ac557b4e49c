"""`status`."""

import asyncio
import logging
import os
from pathlib import Path
from typing import Annotated

import typer

from fleetwarden.cli import common
from fleetwarden.engine import open_engine
from fleetwarden.engine.status import read_status
from fleetwarden.model.base import ConfigError
from fleetwarden.model.place import is_url
from fleetwarden.model.report import FleetStatus
from fleetwarden.model.settings import Settings
from fleetwarden.report import terminal


def status(
    pool: Annotated[str | None, typer.Argument(help="Show one pool, with its journal.")] = None,
    config: common.Config = None,
    state: common.State = None,
    entries: Annotated[int, typer.Option(min=0, help="How many journal entries.")] = 10,
    as_json: common.AsJson = False,
) -> None:
    """Show each pool's last decision and its reasons. Reads only the store."""
    settings = Settings.load(os.environ, config=config, state=state)
    if not (is_url(settings.state) or Path(settings.state).expanduser().is_dir()):
        raise ConfigError(f"there is no state folder {settings.state}: no pass has run with it")

    async def read() -> FleetStatus:
        async with open_engine(settings, acts=False, keeps_last_good=True) as engine:
            return await read_status(engine, pool, entries)

    common.start_logging(logging.CRITICAL)
    fleet = asyncio.run(read())
    if as_json:
        print(fleet.model_dump_json(indent=2, ensure_ascii=True))
    else:
        common.show(terminal.status(fleet))
    notes = (note for each in fleet.pools.values() for note in each.notes)
    raise typer.Exit(1 if any(note.code == "error" for note in notes) else 0)

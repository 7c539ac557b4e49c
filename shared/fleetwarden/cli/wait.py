"""`wait`, and what `send --wait` shares with it."""

import asyncio
import logging
import os
import sys
from datetime import timedelta
from pathlib import Path
from typing import Annotated, NoReturn

import typer
from rich.text import Text

from fleetwarden.cli import common
from fleetwarden.config.error_text import quoted
from fleetwarden.engine import open_engine, wall_clock
from fleetwarden.engine.queries.status import find_pool
from fleetwarden.engine.queries.waiting.poll import Looking, poll
from fleetwarden.engine.queries.waiting.pool import PoolWatch, has_serving
from fleetwarden.model.base import ConfigError
from fleetwarden.model.settings import Settings
from fleetwarden.model.units import parse_duration, show_duration
from fleetwarden.model.urls import is_url, shown, without_secrets
from fleetwarden.model.waiting import WaitResult

USUAL_TIMEOUT = "15m"

Timeout = Annotated[
    str | None,
    typer.Option(
        metavar="DURATION", help="How long to wait. 0s looks once.", show_default=USUAL_TIMEOUT
    ),
]


def wait(
    pool: common.Pool,
    serving: Annotated[
        int, typer.Option(min=0, metavar="N", help="At least this many. For a service, in weights.")
    ],
    timeout: Timeout = None,
    now: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Judge a pass's age by this time, not the clock's."),
    ] = None,
    config: common.Config = None,
    state: common.State = None,
    as_json: common.AsJson = False,
) -> None:
    """Wait until a recent pass shows N healthy instances serving. Reads only the store."""
    longest = parse_timeout(timeout)
    moment = None if now is None else common.parse_time(now, "--now")
    settings = Settings.load(os.environ, config=config, state=state)
    common.check_state(settings.state)

    async def watching() -> WaitResult:
        async with open_engine(
            settings, clock=lambda: moment or wall_clock(), acts=False, keeps_last_good=True
        ) as engine:
            watch: PoolWatch | None = None

            async def look() -> WaitResult:
                nonlocal watch
                if watch is None:  # Here, since fleet.yaml too may be in a store that is down.
                    await find_pool(engine, pool)
                    fleet = await engine.source.current(remember=False)
                    watch = PoolWatch(engine, fleet, pool, describe_state(settings))
                found = await watch.look()
                return found.added_to(has_serving(found, serving))

            return await keep_looking(look, longest)

    common.start_logging(logging.CRITICAL)
    finish(asyncio.run(watching()), longest, as_json)


def parse_timeout(text: str | None) -> timedelta:
    try:
        return parse_duration(USUAL_TIMEOUT if text is None else text)
    except ValueError as error:
        raise ConfigError(f"--timeout: {error}, not {quoted(text)}") from None


def describe_state(settings: Settings) -> str:
    if is_url(settings.state):
        return f"the state in {shown(settings.state)}"
    return f"the state folder {Path(settings.state).expanduser().absolute()}"


async def keep_looking(look: Looking, longest: timedelta) -> WaitResult:
    """Progress goes to standard error, so that standard output holds only the answer."""
    return await poll(
        look, longest, lambda text: print(f"waiting: {without_secrets(text)}", file=sys.stderr)
    )


def finish(found: WaitResult, longest: timedelta, as_json: bool) -> NoReturn:
    found = found.but(text=without_secrets(found.text))
    lead = found.status.replace("_", " ")
    if found.status == "not_yet" and longest:
        lead = f"timed out after {show_duration(longest)}"
    style = "bold green" if found.status == "done" else "bold red"
    common.print_result(found, [Text.assemble((lead, style), f": {found.text}")], as_json)
    raise typer.Exit(0 if found.status == "done" else 1)

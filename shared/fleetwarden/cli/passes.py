"""`run` and `plan`."""

import asyncio
import logging
import os
import time
from pathlib import Path
from typing import Annotated

import typer

from fleetwarden.cli import common
from fleetwarden.config import request_body
from fleetwarden.config.text import read_file
from fleetwarden.engine import Engine, open_engine, wall_clock
from fleetwarden.model.base import ConfigError, FleetwardenError
from fleetwarden.model.envelope import Envelope
from fleetwarden.model.report import FleetReport
from fleetwarden.model.settings import BUS, Settings
from fleetwarden.report import terminal

TICK_SECONDS = 60

Message = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="First handle this request or VM event, as its queue would."),
]

log = logging.getLogger(__name__)


def plan(
    config: common.Config = None,
    state: common.State = None,
    endpoint: common.Endpoint = None,
    now: common.Now = None,
    message: Message = None,
    as_json: common.AsJson = False,
) -> None:
    """Show what a pass would do. Changes nothing, stored state included."""
    settings = Settings.load(os.environ, config=config, state=state, endpoint=endpoint)
    _one_pass(settings, now, message, as_json, acts=False)


def run(
    once: Annotated[bool, typer.Option("--once", help="Make one pass, as the timer does.")] = False,
    config: common.Config = None,
    state: common.State = None,
    endpoint: common.Endpoint = None,
    now: common.Now = None,
    message: Message = None,
    as_json: common.AsJson = False,
) -> None:
    """Reconcile every pool each minute, and handle requests from the queue."""
    settings = Settings.load(os.environ, config=config, state=state, endpoint=endpoint)
    if once:
        _one_pass(settings, now, message, as_json, acts=True)
    elif now is not None or message or as_json:
        raise ConfigError("--now, --message and --json go with --once")
    else:
        common.start_logging(logging.INFO)
        common.run_until_stopped(_keep_running(settings))


def _one_pass(
    settings: Settings, now: str | None, message: Path | None, as_json: bool, *, acts: bool
) -> None:
    moment = common.parse_now(now, settings)
    common.check_state(settings.state)
    envelope = Envelope(read_file(message, request_body.MAX_BYTES)) if message else None

    async def one() -> FleetReport:
        async with open_engine(settings, clock=lambda: moment or wall_clock(), acts=acts) as engine:
            return await engine.run_pass(envelope)

    common.start_logging(logging.ERROR)
    report = asyncio.run(one())
    common.print_result(report, terminal.fleet_pass(report, planned=not acts), as_json)
    raise typer.Exit(1 if report.failed else 0)


async def _keep_running(settings: Settings) -> None:
    async with open_engine(settings, keeps_last_good=True) as engine:
        fleet = await engine.source.current()
        requests = (
            f"requests from {settings.requests_queue}"
            if settings.bus_host
            else f"no requests from a queue, as {BUS} is not set"
        )
        log.info("keeping %d pools, and taking %s", len(fleet.pools), requests)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(engine.queues.consume(engine.queues.requests, engine.handle))
            tasks.create_task(engine.queues.consume(engine.queues.events, engine.handle_event))
            if queue := engine.queues.event_grid:
                tasks.create_task(engine.queues.consume(queue, engine.handle_event_grid))
            tasks.create_task(_tick(engine))


async def _tick(engine: Engine) -> None:
    while True:
        try:
            await engine.run_pass()
        except FleetwardenError as error:
            log.error("this pass failed: %s", error)
        await asyncio.sleep(TICK_SECONDS - time.time() % TICK_SECONDS)

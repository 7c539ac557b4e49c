"""`status`, `serve`, `explain` and `replay`: the commands that only read the store."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from fleetwarden.cli import common
from fleetwarden.config.times import parse_at
from fleetwarden.engine import Engine, open_engine
from fleetwarden.engine.queries import explain as explaining
from fleetwarden.engine.queries import replay as replaying
from fleetwarden.engine.queries.instance_history import read_instance
from fleetwarden.engine.queries.status import find_pool, read_status, time_asked
from fleetwarden.model.base import ConfigError
from fleetwarden.model.explanation import Explanation, Replay
from fleetwarden.model.history import InstanceHistory
from fleetwarden.model.settings import Settings
from fleetwarden.model.state import PoolState
from fleetwarden.model.units import MOST_SKEW, wall_clock
from fleetwarden.model.urls import is_url
from fleetwarden.report import terminal
from fleetwarden.store.backend import StoreError
from fleetwarden.web.local import serve_status

At = Annotated[
    str | None,
    typer.Option(
        metavar="TIME",
        help="ISO 8601, or a time of day such as 03:10; UTC if it has no zone.",
        show_default="now",
    ),
]
T = TypeVar("T")


def status(
    pool: Annotated[str | None, typer.Argument(help="Show one pool, with its journal.")] = None,
    config: common.Config = None,
    state: common.State = None,
    entries: Annotated[int, typer.Option(min=0, help="How many journal entries.")] = 10,
    as_json: common.AsJson = False,
) -> None:
    """Show each pool's last decision and its reasons. Reads only the store."""
    opening = _opening(config, state)
    fleet = _read(opening, lambda engine: read_status(engine, pool, entries))
    common.print_result(fleet, terminal.status(fleet), as_json)
    notes = (note for each in fleet.pools.values() for note in each.notes)
    raise typer.Exit(1 if any(note.code == "error" for note in notes) else 0)


def serve(
    config: common.Config = None,
    state: common.State = None,
    port: common.Port = 8641,
) -> None:
    """Serve the status page and its JSON on a loopback port. Reads only the store."""

    async def serve_forever() -> None:
        async with _opening(config, state) as engine:
            await engine.source.current(remember=False)
            async with serve_status(engine, port) as url:
                print(f"The status page is at {url}", flush=True)
                await asyncio.Event().wait()

    common.listen_until_stopped(serve_forever(), port)


def explain(
    pool: common.Pool,
    at: At = None,
    instance: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Tell this instance's life, by its name or its id."),
    ] = None,
    config: common.Config = None,
    state: common.State = None,
    as_json: common.AsJson = False,
) -> None:
    """Tell why a pool is or was its size, or what became of an instance. Reads only the store."""
    until = _until(at)

    async def read(engine: Engine) -> Explanation | InstanceHistory:
        store, policy = engine.context.store, await find_pool(engine, pool)
        try:
            kept = await store.pool(policy.resource).read()
        except StoreError:
            if until is None and instance is None:
                raise
            kept = PoolState()  # The past is in the journal.
        time = time_asked(until, "--at", kept, engine.context.clock())
        if instance is not None:
            return await read_instance(store.journal, pool, policy, instance, time)
        return await explaining.explain(store.journal, pool, policy.resource, kept, time)

    found = _read(_opening(config, state), read)
    lines = (
        terminal.explanation(found) if isinstance(found, Explanation) else terminal.instance(found)
    )
    common.print_result(found, lines, as_json)


def replay(
    pool: common.Pool,
    at: At = None,
    config: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="Decide by this fleet.yaml.", show_default="the policy of the time"
        ),
    ] = None,
    state: common.State = None,
    as_json: common.AsJson = False,
) -> None:
    """Make a journaled decision again, offline, as it was or under a changed policy."""
    until = _until(at)

    async def read(engine: Engine) -> Replay:
        policy, store = await find_pool(engine, pool), engine.context.store
        changed, last = policy if config else None, None
        with suppress(StoreError):  # The journal alone will do.
            last = (await store.pool(policy.resource).read()).last
        # An entry dated after the last pass is from a clock that was ahead.
        at = until or (last.at + MOST_SKEW if last else None)
        return await replaying.replay(store.journal, pool, policy.resource, at, changed)

    found = _read(_opening(config, state, falls_back=not config), read)
    common.print_result(found, terminal.replay(found), as_json)
    raise typer.Exit(1 if found.failed else 0)


def _until(at: str | None) -> datetime | None:
    return None if at is None else parse_at(at, "--at", wall_clock())


def _opening(
    config: str | None, state: str | None, *, falls_back: bool = True
) -> AbstractAsyncContextManager[Engine]:
    """With `falls_back`, the last good fleet.yaml stands in for an unusable one."""
    settings = Settings.load(os.environ, config=config, state=state)
    if not (is_url(settings.state) or Path(settings.state).expanduser().is_dir()):
        raise ConfigError(f"there is no state folder {settings.state}: no pass has run with it")
    common.start_logging(logging.CRITICAL)
    return open_engine(settings, acts=False, keeps_last_good=falls_back)


def _read(
    engine: AbstractAsyncContextManager[Engine], reading: Callable[[Engine], Awaitable[T]]
) -> T:
    async def run() -> T:
        async with engine as opened:
            return await reading(opened)

    return asyncio.run(run())

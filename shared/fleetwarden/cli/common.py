"""Flags and output that several commands share."""

import asyncio
import io
import logging
import signal
import sys
from collections.abc import Coroutine, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.text import Text

from fleetwarden.config.error_text import quoted
from fleetwarden.model.base import ConfigError, Value
from fleetwarden.model.settings import Settings
from fleetwarden.model.units import assume_utc

Pool = Annotated[str, typer.Argument(help="Its name in fleet.yaml.")]
Config = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="fleet.yaml, or a blob's URL.", show_default="fleet.yaml"),
]
State = Annotated[
    str | None,
    typer.Option(
        metavar="DIR_OR_URL", help="A folder or a blob container.", show_default=".fleetwarden"
    ),
]
Endpoint = Annotated[
    str | None,
    typer.Option(
        metavar="URL", help="Send every Azure call here, with a dummy token. Loopback only."
    ),
]
Now = Annotated[
    str | None, typer.Option(metavar="TIME", help="The pass's clock. Only with --endpoint.")
]
Port = Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]


def parse_time(text: str, flag: str) -> datetime:
    """A time with no zone is UTC."""
    with suppress(ValueError):
        time = datetime.fromisoformat(text)
        if 1971 <= time.year < 9000:
            return assume_utc(time).astimezone(UTC)
    raise ConfigError(f"{flag} takes a time such as 2026-03-03T12:00:00Z, not {quoted(text)}")


def parse_now(now: str | None, settings: Settings) -> datetime | None:
    if now is None:
        return None
    if not settings.endpoint:
        raise ConfigError("--now goes only with --endpoint")
    return parse_time(now, "--now")


def check_state(state: str) -> None:
    if Path(state).is_file():
        raise ConfigError(f"--state takes a folder, and {state} is a file")


def make_console() -> Console:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A name must not crash a legacy console.
    return Console(soft_wrap=True)


def show(lines: Iterable[Text]) -> None:
    console = make_console()
    for line in lines:
        console.print(line)


def print_result(result: Value, lines: Iterable[Text], as_json: bool) -> None:
    if as_json:
        print_json(result)
    else:
        show(lines)


def print_json(value: Value) -> None:
    print(value.model_dump_json(indent=2, ensure_ascii=True))


def start_logging(level: int) -> None:
    """`level` applies only to the terminal. Application Insights still gets every decision."""
    terminal = logging.StreamHandler()
    terminal.setLevel(level)
    form = "%(asctime)s %(levelname)s %(message)s"
    logging.basicConfig(format=form, level=logging.ERROR, handlers=[terminal])
    logging.getLogger("fleetwarden").setLevel(logging.INFO)
    # The SDKs log what we already report, and sometimes with its URL.
    logging.getLogger("azure").setLevel(logging.CRITICAL)


def run_until_stopped(work: Coroutine[Any, Any, None]) -> None:
    """Ctrl-C and SIGTERM both end it cleanly."""

    async def stoppable() -> None:
        task = asyncio.ensure_future(work)
        with suppress(NotImplementedError):  # Windows
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        await task

    with suppress(KeyboardInterrupt, asyncio.CancelledError):
        asyncio.run(stoppable())


def listen_until_stopped(server: Coroutine[Any, Any, None], port: int) -> None:
    try:
        run_until_stopped(server)
    except OSError as error:
        raise ConfigError(f"cannot listen on port {port}: {error.strerror}") from None

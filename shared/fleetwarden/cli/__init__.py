"""The command line. Exit status: 0 done, 1 a pool, message or wait failed, 2 bad input."""

import sys
from importlib.metadata import version
from pkgutil import resolve_name
from typing import Annotated

import typer

from fleetwarden.model.base import ConfigError, FleetwardenError
from fleetwarden.model.urls import without_secrets

COMMANDS = {
    "demo": "demo:demo",
    "init": "init:init",
    "doctor": "doctor:doctor",
    "selftest": "selftest:selftest",
    "validate": "validate:validate",
    "diff": "diff:diff",
    "plan": "passes:plan",
    "run": "passes:run",
    "status": "stored:status",
    "explain": "stored:explain",
    "replay": "stored:replay",
    "serve": "stored:serve",
    "send": "send:send",
    "wait": "wait:wait",
    "test-notification": "send:send_test",
    "backtest": "backtest.command:backtest",
    "simulate": "simulate:simulate",
    "schema": "validate:schema",
    "import": "import_settings:import_settings",
}


def _print_version(asked: bool) -> None:
    if asked:
        print(f"fleetwarden {version('fleetwarden')}")
        raise typer.Exit


def _before_any_command(
    _: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    pass


def make_app(asked: str | None = None) -> typer.Typer:
    """Imports only the requested command, so that it starts fast. With none, imports all."""
    app = typer.Typer(
        help="Keeps pools of Azure VMs the right size and healthy, and says why.",
        callback=_before_any_command,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for name in [asked] if asked in COMMANDS else COMMANDS:
        app.command(name)(resolve_name(f"{__name__}.{COMMANDS[name]}"))
    return app


def main() -> None:
    try:
        make_app(*sys.argv[1:2])(prog_name="fleetwarden")
    except (FleetwardenError, OSError) as error:
        print(without_secrets(str(error)), file=sys.stderr)
        sys.exit(2 if isinstance(error, ConfigError) else 1)

"""`init`: a first fleet.yaml, from the pools that a subscription has."""

import re
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from fleetwarden.cli import common
from fleetwarden.cli.live import AzureReader
from fleetwarden.cloud.access import Azure
from fleetwarden.cloud.discovery import PoolFinder, list_subscriptions
from fleetwarden.config.error_text import quoted
from fleetwarden.config.fleet_file import parse_fleet
from fleetwarden.config.importers.discovered import write_discovered
from fleetwarden.model.base import ConfigError, FleetwardenError, one_line
from fleetwarden.model.discovery import Discovery

# Each flag takes a name, or an id or URL with one. The name goes into a URL, so it is checked.
_SUBSCRIPTION = r"(?:/?subscriptions/)?([a-z0-9-]+)/?"
_GROUP = r"(?:/?subscriptions/[^/]+/resourcegroups/)?([\w.()-]*[\w()-])/?"
_ORGANIZATION = r"(?:https://(?:dev\.azure\.com/)?)?([a-z0-9][a-z0-9-]*)(?:\.visualstudio\.com)?/?"
_NO_DEVOPS = "Azure DevOps pools were not looked for: add --organization NAME"
_NO_PLAIN_VMS = "VMs in no availability set are not looked for: see docs/reference/kinds-of-pool.md"


def init(
    subscription: Annotated[
        str | None, typer.Option(metavar="ID", show_default="your only one")
    ] = None,
    resource_group: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Look only here. Repeatable.")
    ] = None,
    organization: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Also find its Azure DevOps pools. Repeatable."),
    ] = None,
    output: Annotated[
        str, typer.Option(metavar="FILE", help="Where to write; - for standard output.")
    ] = "fleet.yaml",
    force: Annotated[bool, typer.Option("--force", help="Overwrite the file.")] = False,
    endpoint: common.Endpoint = None,
) -> None:
    """Find a subscription's pools, and write a fleet.yaml in observe mode. Only reads Azure."""
    given = subscription is not None and _name(subscription, _SUBSCRIPTION, "--subscription")
    groups = _names(resource_group, _GROUP, "--resource-group")
    organizations = _names(organization, _ORGANIZATION, "--organization")
    file = None if output == "-" else Path(output).expanduser()
    if file and (file.is_dir() or not file.parent.is_dir()):
        raise ConfigError(f"--output takes a file in a folder that exists, not {quoted(output)}")
    if file and file.exists() and not force:
        raise ConfigError(f"{file} exists; give another --output, or --force to overwrite it")

    async def discover(azure: Azure) -> Discovery:
        return await PoolFinder(azure, given or await _only_subscription(azure), groups).run(
            organizations
        )

    found = AzureReader.of(endpoint, None).read(discover)
    hints = [_NO_PLAIN_VMS] if organizations else [_NO_DEVOPS, _NO_PLAIN_VMS]
    written, names = write_discovered(found, hints)
    for note in (*written.notes, *hints):
        print(note, file=sys.stderr)
    if not names:
        raise FleetwardenError("no pool was found, so nothing is written")
    parse_fleet(written.text, "what was found")
    if file:
        _save(file, written.text, force)
        config = "" if output == "fleet.yaml" else f" --config {shlex.quote(str(file))}"
        local = f" --endpoint {shlex.quote(endpoint)}" if endpoint else ""
        print(f"Wrote {file}, in observe mode: {', '.join(names)}")
        print(f"Read it, then run: fleetwarden doctor{config}{local}")
    else:
        print(written.text, end="")
    raise typer.Exit(0 if written.complete else 1)


def _name(text: str, pattern: str, flag: str) -> str:
    if not (match := re.fullmatch(pattern, text.strip(), re.IGNORECASE)):
        raise ConfigError(f"{flag} cannot be {quoted(text)}")
    return match[1]


def _names(texts: list[str] | None, pattern: str, flag: str) -> list[str]:
    names = (_name(text, pattern, flag) for text in texts or ())
    return list({name.lower(): name for name in names}.values())


async def _only_subscription(azure: Azure) -> str:
    subscriptions = await list_subscriptions(azure)
    if not subscriptions:
        raise FleetwardenError("this identity can see no subscription; try az login")
    if len(subscriptions) > 1:
        choices = "".join(f"\n  {one_line(f'{id} {name}')}" for id, name in subscriptions.items())
        raise ConfigError(f"give one of these as --subscription:{choices}")
    return next(iter(subscriptions))


def _save(file: Path, text: str, overwrite: bool) -> None:
    try:
        with file.open("w" if overwrite else "x", encoding="utf-8") as stream:
            stream.write(text)
    except OSError as error:
        raise ConfigError(f"cannot write {file}: {error.strerror}") from None

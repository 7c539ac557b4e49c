"""`diff`."""

from pathlib import Path
from typing import Annotated

import typer

from fleetwarden.cli import common
from fleetwarden.cloud.pools.agent_pool import driver as agent_pool
from fleetwarden.cloud.pools.elastic_pool import driver as elastic_pool
from fleetwarden.config.diff import diff_fleets
from fleetwarden.config.fleet_file import load_fleet
from fleetwarden.model.base import ConfigError
from fleetwarden.model.pool_resource import ELASTIC_POOL
from fleetwarden.model.resource import AGENT_POOL
from fleetwarden.report.diff import lines

OWN_DRAINS = {AGENT_POOL: agent_pool.DRAIN, ELASTIC_POOL: elastic_pool.DRAIN}


def diff(
    old: Annotated[Path, typer.Argument(metavar="OLD.yaml", help="As it is.")],
    new: Annotated[Path, typer.Argument(metavar="NEW.yaml", help="As it would be.")],
    exit_code: Annotated[
        bool, typer.Option("--exit-code", help="Exit with 1 if they differ.")
    ] = False,
    as_json: common.AsJson = False,
) -> None:
    """Show what a change to fleet.yaml would change, pool by pool. Reads only the two files."""
    fleets, problems = [], []
    for which, file in ("old", old), ("new", new):
        try:
            fleets.append(load_fleet(file))
        except ConfigError as error:
            problems.append(f"the {which} file is unusable:\n{error}")
    if problems:
        raise ConfigError("\n".join(problems))
    found = diff_fleets(fleets[0], fleets[1], OWN_DRAINS)
    common.print_result(found, lines(found), as_json)
    raise typer.Exit(1 if exit_code and found.differs else 0)

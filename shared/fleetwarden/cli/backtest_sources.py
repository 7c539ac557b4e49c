"""What a backtest's arguments name: a file or a live pool, and its policy."""

import os
from dataclasses import dataclass
from pathlib import Path

from fleetwarden.cli.live import is_id, parse_id
from fleetwarden.config.fleet_file import USUAL_FILE, load_fleet
from fleetwarden.config.mistakes import did_you_mean, quoted
from fleetwarden.model.base import ConfigError, one_line
from fleetwarden.model.policy import Policy
from fleetwarden.model.resource import ResourceId


@dataclass(frozen=True)
class Subject:
    label: str
    place: Path | ResourceId
    policy: Policy | None


def find_subject(source: str | None, config: Path | None, pool: str | None) -> Subject:
    """A file comes before a pool of the same name."""
    if source and is_id(source):
        resource = parse_id(source)
        return Subject(resource.name, resource, _policy(config, pool, resource))
    path = Path(source or "")
    is_file = os.path.exists(path) and not path.is_dir()  # noqa: PTH110 (false for too long a name)
    if source and (is_file or pool or path.suffix.lower() == ".csv"):
        return Subject(one_line(path.name), path, _policy(config, pool))
    name = source or pool
    if not name:
        raise ConfigError("give a CSV of demand, or a live pool's name or resource id")
    file = config or USUAL_FILE
    if not (config or file.exists()):
        raise ConfigError(f"{quoted(name)} is not a file, and there is no {file} with such a pool")
    pools = load_fleet(file).pools
    if name not in pools:
        hint = did_you_mean(name, pools)
        raise ConfigError(f"{quoted(name)} is neither a file nor a pool of {file}{hint}")
    return Subject(name, pools[name].resource, pools[name])


def _policy(config: Path | None, name: str | None, of: ResourceId | None = None) -> Policy | None:
    if config is None and name is None:
        return None
    pools = load_fleet(config or USUAL_FILE).pools
    if name is None:
        fitting = [each for each in pools.values() if each.resource == of] or list(pools.values())
        if len(fitting) == 1:
            return fitting[0]
    elif name in pools:
        return pools[name]
    listed = ", ".join(list(pools)[:20]) or "it has none"
    raise ConfigError(f"--pool must name a pool of {config or USUAL_FILE}: {listed}")

"""A change to fleet.yaml, for a terminal or a pull request."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from rich.text import Text

from fleetwarden.model.diff import Caution, FleetDiff, KeyChange, PoolDiff


def lines(diff: FleetDiff) -> Iterator[Text]:
    if not diff.differs:
        yield Text("no change: with defaults applied, the two files mean the same")
        return
    if diff.changes:
        yield Text("fleet: changed", "bold")
        yield from _details(diff.changes, diff.warnings)
    alike: dict[PoolDiff, list[str]] = defaultdict(list)  # A change of the defaults is told once.
    for pool in diff.pools:
        alike[pool.but(name="")].append(pool.name)
    for pool, names in alike.items():
        renamed = f" from {pool.old_name}" if pool.old_name else ""
        keeps = renamed and all(each.code != "state_left" for each in pool.warnings)
        note = ", and keeps its state" if keeps else ""
        yield Text(f"{', '.join(names)}: {pool.status}{renamed}{note}", "bold")
        yield from _details(pool.changes, pool.warnings)
    statuses = [each.status for each in diff.pools] + ["unchanged"] * len(diff.unchanged)
    counts = ", ".join(f"{statuses.count(each)} {each}" for each in dict.fromkeys(statuses))
    warnings = len(diff.warnings) + sum(len(each.warnings) for each in diff.pools)
    yield Text(f"\nPools: {counts or 'none'}. Warnings: {warnings}.")


def _details(changes: Sequence[KeyChange], warnings: Sequence[Caution]) -> Iterator[Text]:
    yield from (Text(f"  WARNING {each.text}", "bold yellow") for each in warnings)
    for each in changes:
        if each.old is None:
            yield Text(f"  + {each.key}: {each.new}", "green")
        elif each.new is None:
            yield Text(f"  - {each.key}: {each.old}", "red")
        elif each.old == each.new:
            yield Text(f"  ~ {each.key}: {each.new} has changed, in a part that may be secret")
        else:
            yield Text(f"  ~ {each.key}: {each.old} -> {each.new}")

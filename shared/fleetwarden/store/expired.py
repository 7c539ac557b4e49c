"""A pool's requests whose ttl has run out, kept in case the clock that said so was ahead."""

from collections.abc import Iterator
from datetime import datetime

from fleetwarden.model.state import Override, Overrides, subject_of

MOST_PROTECTIONS = 2000
MOST_NAMES = 100
_SUBJECTS = {
    "pause": ("pause",),
    "repair_pause": ("pause", "repair pause"),
    "size": ("size", "step"),
}
"""For each field, the keys in `Overrides.latest` of the requests that replace or lift it."""


def expired(before: Overrides, after: Overrides, now: datetime) -> Overrides | None:
    """What a decision has dropped for its ttl, if anything."""
    protected = {key: each for key, each in before.protected.items() if not each.holds(now)}
    ended = Overrides(protected={k: p for k, p in protected.items() if k not in after.protected})
    for name, field, override in _each(before):
        if not override.holds(now) and getattr(after.under(name), field) != override:
            ended = ended.changing(name, **{field: override})
    return ended if ended.protected or any(_each(ended)) else None


def keep(kept: Overrides, ended: Overrides) -> Overrides:
    others = {key: each for key, each in kept.protected.items() if key not in ended.protected}
    protected = dict([*others.items(), *ended.protected.items()][-MOST_PROTECTIONS:])
    for name, field, override in _each(ended):
        kept = kept.changing(name, **{field: override})
    return kept.but(protected=protected, named=dict([*kept.named.items()][-MOST_NAMES:]))


def restore(standing: Overrides, kept: Overrides, now: datetime) -> Overrides:
    """Puts back those that still hold, unless a later request has had its say."""
    latest = standing.latest

    def holds(override: Override, *subjects: str) -> bool:
        if override.since > now or not override.holds(now):
            return False
        return all(latest.get(each, override.since) <= override.since for each in subjects)

    for name, field, override in _each(kept):
        if holds(override, *(subject_of(each, name) for each in _SUBJECTS[field])):
            standing = standing.changing(name, **{field: override})
    protected = {
        key: each for key, each in kept.protected.items() if holds(each, f"instance {key}")
    }
    return standing.but(protected=protected | standing.protected)


def _each(overrides: Overrides) -> Iterator[tuple[str, str, Override]]:
    """Each size and pause, with its name and its field."""
    for name, requests in overrides.by_name.items():
        yield from ((name, f, each) for f in _SUBJECTS if (each := getattr(requests, f)))

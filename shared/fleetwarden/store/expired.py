"""A pool's requests whose ttl has run out, kept in case the clock that said so was ahead."""

from datetime import datetime

from fleetwarden.model.state import Override, Overrides

MOST_PROTECTIONS = 2000
_SUBJECTS = {
    "pause": ("pause",),
    "repair_pause": ("pause", "repair pause"),
    "size": ("size", "step"),
}
"""For each field, the keys in `Overrides.latest` of the requests that replace or lift it."""


def expired(before: Overrides, after: Overrides, now: datetime) -> Overrides | None:
    """What a decision has dropped for its ttl, if anything."""
    ended = {
        name: override
        for name in _SUBJECTS
        if (override := getattr(before, name)) and not override.holds(now)
        if getattr(after, name) != override
    }
    protected = {key: each for key, each in before.protected.items() if not each.holds(now)}
    protected = {key: each for key, each in protected.items() if key not in after.protected}
    return Overrides(protected=protected, **ended) if ended or protected else None


def keep(kept: Overrides, ended: Overrides) -> Overrides:
    others = {key: each for key, each in kept.protected.items() if key not in ended.protected}
    protected = dict([*others.items(), *ended.protected.items()][-MOST_PROTECTIONS:])
    newest = {name: getattr(ended, name) or getattr(kept, name) for name in _SUBJECTS}
    return Overrides(protected=protected, **newest)


def restore(standing: Overrides, kept: Overrides, now: datetime) -> Overrides:
    """Puts back those that still hold, unless a later request has had its say."""

    def holds(override: Override | None, *subjects: str) -> bool:
        if override is None or override.since > now or not override.holds(now):
            return False
        return all(standing.latest.get(each, override.since) <= override.since for each in subjects)

    back = {
        name: getattr(kept, name)
        for name, subjects in _SUBJECTS.items()
        if holds(getattr(kept, name), *subjects)
    }
    protected = {
        key: each for key, each in kept.protected.items() if holds(each, f"instance {key}")
    }
    return standing.but(protected=protected | standing.protected, **back)

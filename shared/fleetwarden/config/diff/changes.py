"""The keys in which two trees of values differ."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TypeVar

from fleetwarden.config.diff.values import Item, Leaf, Section, plain
from fleetwarden.model.diff import KeyChange

T = TypeVar("T")

_UNSET = plain(None)


def pair_up(
    old: Sequence[T], new: Sequence[T], identities: Sequence[Callable[[T], Hashable]]
) -> list[tuple[T | None, T | None]]:
    """By each identity in turn, where it is not None. In the new order, and then those removed."""
    left, pairs = dict(enumerate(old)), {}
    for identity in identities:
        waiting = defaultdict(list)
        for place, each in left.items():
            waiting[identity(each)].append(place)
        waiting.pop(None, None)
        for place, each in enumerate(new):
            if place not in pairs and (found := waiting.get(identity(each))):
                pairs[place] = left.pop(found.pop(0))
    kept = [(pairs.get(place), each) for place, each in enumerate(new)]
    return [*kept, *((each, None) for each in left.values())]


def changes(old: Section, new: Section, path: str = "") -> Iterator[KeyChange]:
    """Of a section that only one side has, the defaults are left out."""
    for key in dict.fromkeys([*new, *old]):
        before, after, here = old.get(key), new.get(key), f"{path}.{key}".lstrip(".")
        # A key can be a value on one side, and a section or a list on the other.
        leaves = [each if isinstance(each, Leaf) else None for each in (before, after)]
        sections = [each if isinstance(each, dict) else {} for each in (before, after)]
        lists = [each if isinstance(each, list) else [] for each in (before, after)]
        yield from _of_leaves(leaves[0], leaves[1], here)
        yield from changes(sections[0], sections[1], here)
        yield from _of_lists(lists[0], lists[1], here)


def _of_leaves(old: Leaf | None, new: Leaf | None, key: str) -> Iterator[KeyChange]:
    if old and new:
        differ = old != new and not (old.is_inherited and new.is_inherited)
    else:
        differ = not (old or new or _UNSET).is_default
    if differ:
        yield KeyChange(key=key, old=old.shown if old else None, new=new.shown if new else None)


def _of_lists(old: list[Item], new: list[Item], path: str) -> Iterator[KeyChange]:
    if not (old or new):
        return
    pairs = pair_up(old, new, (_identity, _content, _label, _only_one(old, new)))
    for before, after in pairs:
        if before and after:
            key = f"{path}[{after.label}]"
            if before.identity and before.label.lower() != after.label.lower():
                yield KeyChange(key=f"{key}.name", old=before.label, new=after.label)
            yield from changes(before.values, after.values, key)
        elif only := before or after:
            key = f"{path}[{only.label}]"
            yield KeyChange(key=key, old=before and _summary(before), new=after and _summary(after))
    for rank in dict.fromkeys(each.rank for each in new if each.rank):
        kept = [(a, b) for a, b in pairs if a and b and a.rank == b.rank == rank]
        earlier = sorted(kept, key=lambda pair: old.index(pair[0]))
        if earlier != kept:
            was, now = (", ".join(item.label for _, item in each) for each in (earlier, kept))
            yield KeyChange(key=f"{path} (the first that applies wins)", old=was, new=now)


def _identity(item: Item) -> Hashable:
    return item.identity


def _label(item: Item) -> Hashable:
    return item.label.lower()


def _content(item: Item) -> Hashable:
    return _meaning(item.values)


def _meaning(value: "Leaf | Section | list[Item]") -> Hashable:
    if isinstance(value, dict):
        return frozenset((key, _meaning(each)) for key, each in value.items())
    return frozenset(map(_content, value)) if isinstance(value, list) else value


def _only_one(old: list[Item], new: list[Item]) -> Callable[[Item], Hashable]:
    """The only one on each side is taken to be edited, if it is of the same sort."""
    is_alone = len(old) == len(new) == 1
    return lambda item: frozenset(item.values) if is_alone and not item.identity else None


def _summary(item: Item) -> str:
    stated = (f"{each.key}: {each.new}" for each in changes({}, item.values))
    return f"{{{', '.join(stated)}}}"

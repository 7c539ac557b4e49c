"""A policy as a tree of values: what each means, however it was spelt, and how it can be shown."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from fractions import Fraction
from typing import Any, TypeAlias
from urllib.parse import urlsplit

from pydantic import TypeAdapter

from fleetwarden.model.base import Value, one_line
from fleetwarden.model.policy import Policy, ScaleIn, Service, ServiceMember
from fleetwarden.model.pool_resource import VmList
from fleetwarden.model.repair_policy import RepairPolicy
from fleetwarden.model.resource import ResourceId
from fleetwarden.model.rule import Rule
from fleetwarden.model.schedule import Dated, Weekly
from fleetwarden.model.signal import BaseSignal, MetricSignal
from fleetwarden.model.units import Duration, show_share
from fleetwarden.model.urls import could_hold_a_key
from fleetwarden.model.wall_time import find_zone, parse_clock, parse_end, show_days
from fleetwarden.model.windows import WeeklyWindow, Window

HIDDEN = "(hidden)"
_DURATION: TypeAdapter[timedelta] = TypeAdapter(Duration)


@dataclass(frozen=True)
class Leaf:
    meaning: Hashable = field(repr=False)
    shown: str | None = field(compare=False)
    is_default: bool = field(default=False, compare=False)
    is_inherited: bool = field(default=False, compare=False)
    """It follows another key, whose change need not be told again here."""


@dataclass(frozen=True)
class Item:
    """One of a list of signals, rules, windows or members."""

    label: str
    values: "Section"
    identity: Hashable = None
    """What makes it the same one under another label."""
    rank: str | None = None
    """Among those of one rank, the order matters."""


Section: TypeAlias = "dict[str, Leaf | Section | list[Item]]"


def values_of(policy: Policy) -> Section:
    values = _section(policy, policy)
    if isinstance(policy, Service):
        del values["resource"]
    return values


def plain(value: object) -> Leaf:
    match value:
        case None:
            return Leaf(None, None, is_default=True)
        case bool():
            return Leaf(value, str(value).lower())
        case int() | float():
            return Leaf(value, f"{value:.15g}")
        case timedelta():
            return Leaf(value, _DURATION.dump_python(value, mode="json"))
        case datetime():
            return Leaf(value, f"{value:%Y-%m-%d %H:%M:%S}".removesuffix(":00"))
        case ResourceId():
            return Leaf(value.key, value.path)
        case tuple():
            return Leaf(frozenset(value), f"[{', '.join(one_line(str(each)) for each in value)}]")
    return Leaf(value, one_line(str(value)))


def _section(model: Value, pool: Policy) -> Section:
    values: Section = {}
    for key, given in model:
        found = _in_context(model, key, pool)
        found = _value(key, given, pool) if found is None else found
        if isinstance(found, Leaf) and given == type(model).model_fields[key].default:
            found = replace(found, is_default=True)
        values[key] = found
    return values


def _value(key: str, given: Any, pool: Policy) -> "Leaf | Section | list[Item]":
    if isinstance(given, Value):
        return _section(given, pool)
    if isinstance(given, VmList):
        return [Item(vm.name, {"id": plain(vm)}, vm.key) for vm in given.vms]
    if key == "members":
        return [Item(n, _member(each, pool), each.resource.key) for n, each in given.items()]
    if key in _LISTS:
        return [_item(each, pool) for each in given or ()]
    if isinstance(given, dict):
        return {one_line(name).lower(): _OF_EACH[key](each) for name, each in given.items()}
    return _SPELLINGS.get(key, plain)(given) if given not in (None, "") else plain(None)


def _in_context(model: Value, key: str, pool: Policy) -> "Leaf | Section | list[Item] | None":
    """For the keys whose default depends on another."""
    match model, key:
        case ScaleIn(stated_after=None), "after" if pool.shortfall:
            return Leaf(None, "as long as the forecast says")
        case RepairPolicy(), "make_up_after":
            return _or_else(model.make_up_after, model.unhealthy_for)
        case MetricSignal() | Rule(), "resource" if model.resource == pool.resource:
            return plain(None)
        case MetricSignal(), "total":
            return _or_else(model.total, model.but(total=None).is_total(pool.resource))
        case Rule(), "per_instance":
            return _or_else(model.per_instance, model.divides)
        case Window(), "time_zone":
            return replace(
                _zone(model.time_zone or pool.time_zone), is_inherited=not model.time_zone
            )
        case WeeklyWindow(), "start" | "end":
            time, period = (
                parse_end(model.end) if key == "end" else (parse_clock(model.start), None)
            )
            return Leaf((time % period if period else time, period), getattr(model, key))
        case Weekly() | Dated(), _:
            return _of_a_schedule(model, key, pool)
    return None


def _of_a_schedule(schedule: Weekly | Dated, key: str, pool: Policy) -> "Section | None":
    if key == "instances":
        return {k: _or_else(own, getattr(pool.instances, k)) for k, own in schedule.instances}
    if key != "targets":
        return None
    labels = [each.label.lower() for each in pool.signals]
    pairs = zip(pool.signals, schedule.retarget(pool.signals), strict=True)
    return {
        usual.label.lower() + f" ({place})" * (labels.count(usual.label.lower()) > 1): _or_else(
            None if own is usual else own.target, usual.target
        )
        for place, (usual, own) in enumerate(pairs, 1)
    }


def _or_else(stated: object, inherited: object) -> Leaf:
    if stated is not None:
        return plain(stated)
    return replace(plain(inherited), is_default=True, is_inherited=True)


def _member(member: ServiceMember, service: Policy) -> Section:
    warm = _or_else(member.instances.warm, service.instances.warm)
    return _section(member, service) | {"instances": {"warm": warm}}


def _item(model: BaseSignal | Rule | Window, pool: Policy) -> Item:
    values = _section(model, pool)
    if isinstance(model, Weekly | Dated):
        # No list leaves the pool's rules in force, and an empty one leaves none.
        own_rules = replace(plain(model.rules is not None), is_default=model.rules != ())
        return Item(
            model.label, values | {"has its own rules": own_rules}, rank=type(model).__name__
        )
    if isinstance(model, Rule):
        return Item(one_line(f"{model.signal.label}, {model.action[0]}"), values)
    return Item(one_line(model.label), values)


def _any_case(text: str) -> Leaf:
    return Leaf(text.lower(), one_line(text))


def _hidden(text: str) -> Leaf:
    """With no digest either, from which a short secret could be guessed."""
    return Leaf(text.strip(), HIDDEN)


def _url(url: str) -> Leaf:
    parts = urlsplit(url)
    meaning = parts._replace(netloc=parts.netloc.lower(), path=parts.path or "/")
    origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
    return Leaf(meaning, f"{origin}/{HIDDEN}" if could_hold_a_key(url) else origin + parts.path)


def _zone(name: str) -> Leaf:
    return Leaf(find_zone(name).key.removeprefix("Etc/"), name)


def _one_or_several(given: str | tuple[str, ...]) -> Leaf:
    return plain((given,) if isinstance(given, str) else given)


_LISTS = "signals", "limits", "rules", "schedules", "maintenance_windows", "freezes"
_SPELLINGS: dict[str, Callable[[Any], Leaf]] = {
    "metric": _any_case,
    "namespace": _any_case,
    "query": _hidden,
    "url": _url,
    "probe": _url,
    "prometheus": lambda url: _url(url.rstrip("/")),
    "time_zone": _zone,
    "days": lambda days: Leaf(days, show_days(days)),
    "shortfall": lambda share: Leaf(share, show_share(share)),
    "disruption": lambda text: Leaf((Fraction(text.rstrip("%")), text.endswith("%")), text),
}
_OF_EACH: dict[str, Callable[[Any], Leaf]] = {
    "headers": _hidden,
    "header_settings": plain,
    "dimensions": _one_or_several,
    "excluding": _one_or_several,
}
"""For the values of a mapping."""

"""The changes that a reviewer must not miss: those that take VMs, disks or a safeguard away."""

from collections.abc import Iterator, Mapping
from urllib.parse import urlsplit

from fleetwarden.config.diff.changes import changes
from fleetwarden.config.diff.values import values_of
from fleetwarden.config.error_text import first_few
from fleetwarden.model.diff import Caution
from fleetwarden.model.policy import Fleet, Policy, Service
from fleetwarden.model.pool_resource import VmList, listed_resources
from fleetwarden.model.repair_policy import Step
from fleetwarden.model.resource import ResourceId
from fleetwarden.model.signal import JsonSignal, PrometheusSignal
from fleetwarden.model.units import show_duration

_LOSES = {
    Step.REDEPLOY: "redeploy a sick VM, which wipes its temporary disk",
    Step.REIMAGE: "reimage a sick VM, which destroys its OS disk",
    Step.REPLACE: "replace a sick VM, which deletes it and destroys its disks",
}
_LOWER = {"max": "any more are removed, whatever the demand", "min": "fewer may be kept"}

Found = Iterator[tuple[str, str]]
"""Codes and texts."""
Kept = Mapping[ResourceId, Policy]
"""Each resource that the new fleet lists, with its pool or service."""


def about_fleet(old: Fleet, new: Fleet) -> Iterator[Caution]:
    if new.journal_retention < old.journal_retention:
        text = f"journal entries older than {show_duration(new.journal_retention)} are deleted"
        yield Caution(code="shorter_retention", text=text)


def about_pool(
    old: Policy | None, new: Policy | None, old_name: str | None, kept: Kept
) -> Iterator[Caution]:
    found = [("renamed", f"requests that name {old_name} no longer reach it")] if old_name else []
    if old:
        found += *_state(old, new, kept), *_left(old, kept)
    if new:
        # A new pool is held against one with nothing but the required keys.
        bare = Policy.model_construct(resource=new.resource, instances=new.instances)
        old = old or bare
        found += *_mode(old, new), *_sizing(old, new), *_secrets(old, new)
        # What an observed pool was allowed to destroy takes effect only when it becomes active.
        acted = bare if (old.mode, new.mode) == ("observe", "active") else old
        acts = *_limits(old, new), *_repair(acted, new), *_recycling(acted, new)
        when = "once it is active, " * (new.mode == "observe")
        found += ((code, when + text) for code, text in (*acts, *_safeguards(old, new)))
    return (Caution(code=code, text=text) for code, text in found)


def _state(old: Policy, new: Policy | None, kept: Kept) -> Found:
    if isinstance(service := kept.get(old.resource), Service):
        text = f"{old.resource.name} joins the service {service.resource.name}"
        text += (
            " with its pauses and protections; its size requests, forecast and journal stay behind"
        )
        yield "state_left", text
    elif new and new.resource != old.resource:
        by_name = isinstance(old, Service) or isinstance(old.resource, VmList)
        key = "name" if by_name and old.resource.type == new.resource.type else "resource"
        text = "its requests, pauses, protections, forecast and journal stay behind"
        yield "state_left", f"its state is stored by {key}, so {text}"


def _left(old: Policy, kept: Kept) -> Found:
    left = [each.name for each in listed_resources(old.resource) if each not in kept]
    if left and old.mode == "active":
        text = f"fleetwarden no longer sizes or repairs {first_few(left, 10)}"
        yield "no_longer_kept", f"{text}; what runs there is left running"


def _mode(old: Policy, new: Policy) -> Found:
    if (old.mode, new.mode) == ("observe", "active"):
        yield "active", "it becomes active: fleetwarden will add, remove and repair its VMs"
    if (old.mode, new.mode) == ("active", "observe"):
        yield "observe", "it is only observed: fleetwarden will no longer grow or repair it"
    if new.sole_scaler and not old.sole_scaler:
        yield "sole_scaler", "it is sized even where another scaler cannot be ruled out"


def _limits(old: Policy, new: Policy) -> Found:
    was, now = old.instances, new.instances
    for key, effect in _LOWER.items():
        if (has := getattr(now, key)) < (had := getattr(was, key)):
            yield f"lower_{key}", f"instances.{key} falls from {had} to {has}: {effect}"
    if now.regular < was.regular:
        text = f"instances.regular falls from {was.regular} to {now.regular}"
        yield "lower_regular", f"{text}: more of the service may be on Spot"
    for label in dict.fromkeys(each.label for each in (*new.schedules, *old.schedules)):
        for key, effect in _LOWER.items():
            had, has = _limit(old, label, key), _limit(new, label, key)
            if has < had and (had, has) != (getattr(was, key), getattr(now, key)):
                text = f"during {label}, instances.{key} falls from {had} to {has}"
                yield f"lower_{key}", f"{text}: {effect}"


def _limit(policy: Policy, schedule: str, key: str) -> int:
    own = (getattr(each.instances, key) for each in policy.schedules if each.label == schedule)
    return int(next((each for each in own if each is not None), getattr(policy.instances, key)))


def _sizing(old: Policy, new: Policy) -> Found:
    if (old.signals or old.rules) and not (new.signals or new.rules):
        yield "no_signals", "it has no signal or rule left, so it no longer follows demand"
    size = new.instances.max
    if new.budget(size) > old.budget(size):
        text = f"at {size} instances, {new.budget(size)} may be out of service at once"
        yield "more_disruption", f"{text}, up from {old.budget(size)}"
    if new.budget(size) == 0 < old.budget(size):
        yield "no_disruption", "with no disruption budget, no instance is removed or repaired"


def _repair(old: Policy, new: Policy) -> Found:
    before, after = (each.repair.steps if each.repair.enabled else () for each in (old, new))
    for step, loss in _LOSES.items():
        if step in after and step not in before:
            yield "destroys_disks", f"repair may now {loss}"
    if before and not after:
        yield "no_repair", "sick VMs are no longer repaired"


def _recycling(old: Policy, new: Policy) -> Found:
    if new.recycle_outdated and not old.recycle_outdated:
        yield "recycles", "every VM that is behind the pool's model will be replaced"
    if new.max_age and not (old.max_age and old.max_age <= new.max_age):
        yield "recycles", f"every VM older than {show_duration(new.max_age)} will be replaced"
    if old.maintenance_windows and not new.maintenance_windows:
        yield "no_window", "with no maintenance window, VMs may be recycled at any time"
    before, after = ({"freezes": values_of(each)["freezes"]} for each in (old, new))
    if old.freezes and any(each.old is not None for each in changes(before, after)):
        yield "freeze_changed", "a freeze is removed or changed, so what it stops may go ahead"


def _safeguards(old: Policy, new: Policy) -> Found:
    if new.scale_in.force and not old.scale_in.force:
        yield "force_delete", "VMs are deleted without a graceful shutdown"
    if old.drain and not new.drain:
        yield "no_drain", "VMs are no longer drained before they are removed or repaired"
    if (
        old.drain
        and new.drain
        and (old.drain.on_timeout, new.drain.on_timeout) == ("hold", "proceed")
    ):
        yield "drain_cut_short", "a VM that does not drain in time is now removed all the same"
    if new.drain and not new.drain.verify_tls and (not old.drain or old.drain.verify_tls):
        yield "no_tls_check", "the drain hook's certificate is not checked"


def _secrets(old: Policy, new: Policy) -> Found:
    for setting, host in sorted(_sent_to(new) - _sent_to(old)):
        yield "secret_sent", f"the app setting {setting} will be sent to {host}"


def _sent_to(policy: Policy) -> set[tuple[str, str]]:
    signals = (
        each for each in policy.every_signal if isinstance(each, JsonSignal | PrometheusSignal)
    )
    return {
        (setting, _origin(each.url if isinstance(each, JsonSignal) else each.prometheus))
        for each in signals
        for setting in each.header_settings.values()
    }


def _origin(url: str) -> str:
    parts = urlsplit(url.lower())
    return f"{parts.scheme}://{parts.netloc}"

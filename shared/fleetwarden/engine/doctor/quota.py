"""Whether the regular members' vCPU quota could carry what a service runs on Spot."""

import math
import shlex
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from fleetwarden.engine.doctor.facts import PoolFacts, WholeFacts
from fleetwarden.model.doctor import Finding, Quota, Severity, SizeQuotas
from fleetwarden.model.failure import Cause, Failure
from fleetwarden.model.pool_permissions import QUOTA_READS
from fleetwarden.model.snapshot import Instance, Phase


class _Regular(NamedTuple):
    facts: PoolFacts
    size: SizeQuotas


def regular_quota(whole: WholeFacts) -> Iterator[Finding]:
    failures = {name: each for name, each in whole.quotas.items() if isinstance(each, Failure)}
    if failures:
        yield _unknown(failures)
    # A member that was not read might have all the room that is needed.
    if failures or whole.unread or not whole.quotas:
        return
    regular = [
        _Regular(whole.members[name], each)
        for name, each in whole.quotas.items()
        if isinstance(each, SizeQuotas)
    ]
    regular.sort(key=lambda each: each.size.vcpus / each.facts.weight)
    room, left = _fill(regular)
    running = [(each, vm) for each in whole.members.values() for vm in _allocated(each)]
    on_spot = sum(each.weight for each, vm in running if _is_spot(each, vm))
    at_most = whole.policy.instances.max
    reach = room + sum(each.weight for each, _ in running) - on_spot
    if room < on_spot:
        text = f"regular quota could carry only {room} of the {on_spot} that run on Spot"
        yield _short("regular_quota", Severity.WARNING, text, on_spot - room, regular[0], left)
    elif reach < at_most:
        text = f"with no Spot, regular quota would stop it at {reach}; instances.max is {at_most}"
        yield _short("quota_below_max", Severity.NOTE, text, at_most - reach, regular[0], left)


def _fill(regular: list[_Regular]) -> tuple[int, dict[Quota, int]]:
    """The weight that they could add, and the vCPUs then left. Members can share a quota."""
    left = {quota: quota.limit - quota.used for each in regular for quota in each.size.quotas}
    room = 0
    for facts, size in regular:
        new = max(0, min(left[quota] for quota in size.quotas) // size.vcpus)
        for quota in size.quotas:
            left[quota] -= new * size.vcpus
        # A warm VM holds its quota already. No other deallocated VM is ever started.
        off = (vm for vm in facts.snapshot.instances if vm.phase is Phase.DEALLOCATED)
        room += (new + sum(vm.uid in facts.state.warm for vm in off)) * facts.weight
    return room, left


def _allocated(facts: PoolFacts) -> list[Instance]:
    gone = Phase.DEALLOCATED, Phase.DELETING
    return [vm for vm in facts.snapshot.instances if vm.phase not in gone]


def _is_spot(facts: PoolFacts, vm: Instance) -> bool:
    return facts.snapshot.evictable if vm.spot is None else vm.spot


def _short(
    code: str,
    severity: Severity,
    text: str,
    weight: int,
    member: _Regular,
    left: Mapping[Quota, int],
) -> Finding:
    """Says how far the quotas must rise for `member` to add `weight` more."""
    vcpus = math.ceil(weight / member.facts.weight) * member.size.vcpus
    lacking = {quota: vcpus - left[quota] for quota in member.size.quotas if vcpus > left[quota]}
    usage = " and ".join(f"{each.used} of {each.limit} {each.title}" for each in lacking)
    raised = " and ".join(f"{each.title} to {each.limit + n}" for each, n in lacking.items())
    where = member.size.quotas[0]
    place = shlex.join(["--subscription", where.subscription, "--location", where.region])
    return Finding(
        code=code,
        severity=severity,
        text=f"{text}: {usage} are in use in {where.region}, deallocated VMs included",
        fix=f"for {member.facts.member}, have Azure raise {raised}; or free that much, or add a "
        "regular member that has quota",
        command=f"az vm list-usage {place} --output table",
    )


def _unknown(failures: Mapping[str, Failure]) -> Finding:
    failure = next(iter(failures.values()))
    fix = "compare the quota with what runs on Spot yourself, or run doctor again later"
    if failure.cause is Cause.DENIED:
        fix = f"run doctor as someone with {' and '.join(QUOTA_READS)} on the subscription"
    return Finding(
        code="quota_unknown",
        severity=Severity.NOTE,
        text=f"regular quota was not checked: {failure}",
        fix=fix,
    ).about(*(name for name, each in failures.items() if each == failure))

"""Which instances leave first: Azure's scale-in rules, applied by us so that we can name them."""

from collections import Counter
from collections.abc import Callable, Sequence

from fleetwarden.model.policy import ScaleInRule
from fleetwarden.model.snapshot import Instance


def choose(
    rule: ScaleInRule, candidates: Sequence[Instance], members: Sequence[Instance], count: int
) -> list[Instance]:
    """Picks from `candidates` one at a time, keeping all `members` balanced."""
    zones = Counter(member.zone for member in members)
    domains = Counter((member.zone, member.fault_domain) for member in members)

    def crowding(instance: Instance) -> tuple[bool, int, int]:
        domain = domains[instance.zone, instance.fault_domain] if rule is ScaleInRule.DEFAULT else 0
        return instance.zone is None, zones[instance.zone], domain

    waiting = sorted(candidates, key=_order(rule, candidates), reverse=rule != ScaleInRule.OLDEST)
    chosen: list[Instance] = []
    while waiting and len(chosen) < count:
        instance = max(waiting, key=crowding)  # The first of equals, so the rule breaks ties.
        waiting.remove(instance)
        zones[instance.zone] -= 1
        domains[instance.zone, instance.fault_domain] -= 1
        chosen.append(instance)
    return chosen


def _order(
    rule: ScaleInRule, candidates: Sequence[Instance]
) -> Callable[[Instance], tuple[float, int, str]]:
    """Oldest first. Default goes by id where ids are numbers; so does any rule without ages."""
    numbered = all(instance.id.isdecimal() for instance in candidates)
    dated = all(instance.created for instance in candidates)
    by_age = dated and not (rule is ScaleInRule.DEFAULT and numbered)
    return lambda instance: (
        instance.created.timestamp() if by_age and instance.created else 0,
        int(instance.id) if numbered else 0,
        instance.id,
    )

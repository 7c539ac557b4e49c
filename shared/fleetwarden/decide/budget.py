"""What one pass may still take out of service, and add. A service's members draw on the same.

Everything is in weights, but for a disruption budget that is written as a count: that is of VMs.
"""

from collections.abc import Sequence

from fleetwarden.decide.pool.instances import Activity, unlisted_drains
from fleetwarden.decide.pool.status import PoolStatus
from fleetwarden.decide.proposals import Disruption, Resize
from fleetwarden.model.snapshot import Phase


class Budget:
    def __init__(self, whole: PoolStatus, members: Sequence[PoolStatus] = ()) -> None:
        self.whole = whole
        self.room = whole.room
        self.disruptions: dict[str, Disruption] = {}
        """Those admitted so far, by instance uid."""
        self._unnamed = self._kept_for_repair = size = out = 0
        self._available: dict[str, int] = {}
        for pool in members or [whole]:
            cost, instances, restoring = self._cost(pool.weight), pool.instances, _restoring(pool)
            size += cost * _established(pool)
            out += cost * (sum(each.disrupted for each in instances) + restoring)
            # What is stuck, not back from a drain, or taken by Azure holds up all but repair.
            self._kept_for_repair += cost * (sum(each.stuck for each in instances) + restoring)
            self._available |= {each.uid: pool.weight for each in instances if each.available}
        self._total = whole.policy.budget(max(1, size))
        self._left = self._total - out

    def reserve(self, weight: int, out: int, stuck: int) -> None:
        """For the VMs that a member which cannot be read has out of service."""
        self._left -= self._cost(weight) * out
        self._kept_for_repair += self._cost(weight) * stuck

    def allows(self, pool: PoolStatus, *, for_repair: bool) -> int:
        """How many more of its VMs may be disrupted. It is rounded up to one, however heavy."""
        left = self._left + self._kept_for_repair * for_repair
        return max(left >= self._total > 0, left // self._cost(pool.weight))

    def room_in(self, pool: PoolStatus) -> int:
        """How many more of its VMs fit."""
        fits = self.room // pool.weight
        return fits if fits >= _refused_before(pool) else 0

    def spare(self, needed: int = 0) -> int:
        """How much more may stop serving, to leave the minimum and `needed`."""
        least = max(needed, self.whole.policy.instances.min)
        return sum(self._available.values()) - self._unnamed - least

    def counts_on(self, uid: str) -> int:
        """Its weight, if it is available and nothing admitted so far takes it."""
        return self._available.get(uid, 0)

    def disrupt(self, pool: PoolStatus, disruption: Disruption, *, by_azure: bool = False) -> None:
        self.disruptions[disruption.target.uid] = disruption
        self._left -= self._cost(pool.weight)
        self._kept_for_repair += self._cost(pool.weight) * by_azure
        self._available.pop(disruption.target.uid, None)

    def resize(self, pool: PoolStatus, resize: Resize) -> None:
        if adds := resize.effect.adds:
            self.room -= max(adds, _refused_before(pool)) * pool.weight
        self._left -= resize.effect.unnamed
        self._unnamed += resize.effect.unnamed

    def _cost(self, weight: int) -> int:
        return weight if self.whole.policy.budget_is_a_share else 1


def _established(pool: PoolStatus) -> int:
    """Instances that have yet to serve must not widen the budget for those that do."""
    new = sum(each.is_new for each in pool.having(Phase.BOOTING))
    size = pool.ledger.allocated - max(new, pool.ledger.temporary)
    if pool.policy.resource.service:  # There these take no room, and so could be many.
        size -= sum(each.has_no_host for each in pool.instances)
    # Deletions can hide the spares of a set that overprovisions.
    return min(size, pool.ledger.requested) if pool.snapshot.overprovisions else size


def _refused_before(member: PoolStatus) -> int:
    """Its capacity still counts them and is never lowered, so any growth asks for them all."""
    return member.ledger.never_created if member.policy.resource.service else 0


def _restoring(pool: PoolStatus) -> int:
    """Those that have not confirmed a cancel. A partial list may leave out one that is drained."""
    unlisted = len(unlisted_drains(pool.snapshot, pool.state))
    started = (each for each in pool.instances if each.running or each.phase is Phase.SICK)
    return unlisted + sum(each.activity is Activity.RESTORING for each in started)

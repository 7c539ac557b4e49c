"""The cheapest whole VMs that cover an amount."""

import math
from collections import defaultdict

from fleetwarden.allocator.market import (
    EPSILON,
    Counts,
    vms_within,
    weigh,
)

KEEP_DISCOUNT = 0.9
"""A VM that we have counts as this much of its price, so that a small saving moves nothing."""


def buy(limits: Counts, total: float, regular: float, maximum: float) -> Counts:
    """Covers `total`, with `regular` of it off Spot, as far as the limits and `maximum` allow."""
    counts = {member: member.held.least for member in limits}
    if regular:
        off_spot = {member: limit for member, limit in limits.items() if not member.spot}
        have = weigh({member: counts[member] for member in off_spot})
        add(counts, off_spot, regular - have, maximum - weigh(counts))
    have = weigh(counts)
    add(counts, limits, total - have, maximum - have)
    _drop_overshoot(counts, total, regular)
    return counts


def add(counts: Counts, limits: Counts, amount: float, room: float) -> None:
    """Adds `amount` to the counts, and no more than `room`.

    It takes whole VMs from each price in turn. Where they leave a remainder, one more VM would
    overshoot, and smaller VMs at a higher price may be the cheaper way to finish.
    """
    if amount <= EPSILON:
        return
    amount = min(amount, room)
    spent, best_cost, best = 0.0, math.inf, None
    for price, tier in _tiers(counts, limits):
        added = _spread(counts, tier, amount)
        amount, room, spent = amount - added, room - added, spent + added * price
        if spent >= best_cost:
            break
        if amount <= EPSILON:
            return
        fitting = [m for m, top in tier.items() if counts[m] < top and m.weight <= room + EPSILON]
        if fitting:
            last = min(fitting, key=lambda m: (m.weight, counts[m]))
            if (cost := spent + price * last.weight) < best_cost:
                best_cost, best = cost, counts | {last: counts[last] + 1}
    if best:
        counts.update(best)


def _tiers(counts: Counts, limits: Counts) -> list[tuple[float, Counts]]:
    """What is on offer, by price. At one price regular comes first, as it cannot be evicted."""
    tiers: defaultdict[tuple[float, bool, bool], Counts] = defaultdict(dict)
    for member, limit in limits.items():
        held = member.held.size if member.held.size < limit else limit
        if held > counts[member]:
            tiers[member.price * KEEP_DISCOUNT, member.spot, False][member] = held
        if limit > held and limit > counts[member]:
            tiers[member.price, member.spot, True][member] = limit
    return [(key[0], tiers[key]) for key in sorted(tiers)]


def _spread(counts: Counts, tops: Counts, amount: float) -> float:
    """Adds whole VMs to the emptiest markets, up to `amount`. Returns the weight added."""
    everything = sum([(top - counts[m]) * m.weight for m, top in tops.items()])
    if everything <= amount + EPSILON:
        counts.update(tops)
        return everything
    left = amount
    while members := [m for m in tops if counts[m] < tops[m] and m.weight <= left + EPSILON]:
        members.sort(key=lambda m: counts[m] * m.weight)
        # The level that the emptiest would all reach, if VMs could be split.
        pooled, sharing = left, 0
        for member in members:
            have = counts[member] * member.weight
            if sharing and have * sharing >= pooled:
                break
            pooled, sharing = pooled + have, sharing + 1
        level, before = pooled / sharing + EPSILON, left
        for member in members[:sharing]:
            more = min(tops[member], int(level / member.weight)) - counts[member]
            if more > 0:
                counts[member] += more
                left -= more * member.weight
        if left == before:  # Less than a VM each is left.
            for member in members[:sharing]:
                if member.weight <= left + EPSILON:
                    counts[member] += 1
                    left -= member.weight
    return amount - left


def _drop_overshoot(counts: Counts, total: float, regular: float) -> None:
    """A large last VM can make smaller ones needless."""
    over = weigh(counts) - total
    if over <= EPSILON:
        return
    above_floor = weigh({m: count for m, count in counts.items() if not m.spot}) - regular
    for member in sorted(counts, key=lambda m: -m.price):
        needless = over if member.spot else min(over, above_floor)
        drop = min(counts[member] - member.held.least, vms_within(needless, member.weight))
        if drop > 0:
            counts[member] -= drop
            over -= drop * member.weight
            above_floor -= 0 if member.spot else drop * member.weight

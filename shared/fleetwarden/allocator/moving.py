"""Goes from what is held towards the target, new before old."""

from fleetwarden.allocator.market import EPSILON, Member, vms_within


def grow(members: list[Member], ceiling: float) -> list[Member]:
    """Sets `asked` to the size held, or above. Returns the markets that the ceiling held back.

    Removals can take minutes, so the room that they will free is not used before they are done.
    """
    room, growing, blocked = ceiling, [], []
    for member in members:
        size, least = member.held.size, member.held.least
        member.asked = least if size < least else member.most if size > member.most else size
        room -= member.asked * member.weight
        if member.target > member.asked or member.on_trial:
            growing.append(member)
    # Trials come last, as the least likely to be granted.
    for member in sorted(growing, key=lambda m: (m.on_trial, m.spot, m.price)):
        wanted = max(member.target, member.record.kept + 1 if member.on_trial else 0) - member.asked
        more = min(wanted, max(0, vms_within(room, member.weight)))
        if more > 0:
            member.asked += more
            room -= more * member.weight
        if more < wanted:
            blocked.append(member)
    return blocked


def shrink(members: list[Member], keep: float, regular: float) -> None:
    """Lowers `asked` towards the target, dearest first, while `keep` and the floor still serve.

    The caller chooses which VMs go, so each one removed is taken to be one that serves.
    """
    surplus = [m for m in members if m.asked > m.target and not m.on_trial]
    if not surplus:
        return
    spare, above_floor = -keep, -regular
    for member in members:
        serving = _still_serving(member) * member.weight
        spare += serving
        above_floor += 0 if member.spot else serving
    for member in sorted(surplus, key=lambda m: -m.price):
        free = spare if member.spot else min(spare, above_floor)
        serving, drop = _still_serving(member), member.asked - member.target
        if serving * member.weight > max(0, free) + EPSILON:
            drop = min(drop, max(0, vms_within(free, member.weight)))
        member.asked -= drop
        lost = min(drop, serving) * member.weight
        spare -= lost
        above_floor -= 0 if member.spot else lost


def _still_serving(member: Member) -> int:
    return max(0, member.held.serving - max(0, member.held.size - member.asked))

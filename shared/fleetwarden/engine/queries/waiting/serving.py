"""How many healthy instances serve, by a pool's stored state."""

from fleetwarden.decide.pool.instances import instance_key
from fleetwarden.decide.pool.operations import busy_instances
from fleetwarden.model.action import Action, Lower, Member, Remove, Repair
from fleetwarden.model.policy import Policy
from fleetwarden.model.report import PoolReport
from fleetwarden.model.snapshot import Phase
from fleetwarden.model.state import PoolState


def count_serving(policy: Policy, state: PoolState, last: PoolReport) -> tuple[int, int]:
    """Those that stay, and those that are being taken out of service. For a service, in weights."""
    parts = [(1, last.counts, state)]
    if last.members:
        states = {each.last.pool: each for each in state.members.values() if each.last}
        parts = [(m.weight, m.counts, states.get(n, PoolState())) for n, m in last.members.items()]
    staying = going = 0
    for weight, counts, own in parts:
        serving = counts.get(Phase.SERVING, 0)
        taken = min(serving, _taken_out(policy, own, last)) if last.mode == "active" else 0
        staying, going = staying + weight * (serving - taken), going + weight * taken
    return staying, going


def disrupted_by(action: Action) -> tuple[Member, ...]:
    if isinstance(action, Remove):
        return action.instances
    return (action.instance,) if isinstance(action, Repair) else ()


def _taken_out(policy: Policy, state: PoolState, last: PoolReport) -> int:
    """A pass counts before it acts, and calls a draining instance serving."""
    # A pass with news of its calls stores its report again, without the actions.
    actions = [
        each.action
        for each in state.operations
        if each.started >= last.at and (last.events or each.action in last.actions)
    ]
    busy = busy_instances(state, last.at)
    names = {uid: drain.name or uid for uid, drain in state.drains.items() if uid not in busy}
    names |= {each.uid: each.name for action in actions for each in disrupted_by(action)}
    final = (each.event for each in state.notices.values() if each.event.type.is_final)
    under_notice = {instance_key(policy, name) for event in final for name in event.names}

    def was_counted(uid: str) -> bool:
        record = state.record(uid)
        leaving = record.retiring or instance_key(policy, names[uid]) in under_notice
        return not (record.symptom or leaving)

    return sum(map(was_counted, names)) + sum(a.count for a in actions if isinstance(a, Lower))

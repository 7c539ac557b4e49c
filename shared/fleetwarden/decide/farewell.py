"""Draining the instances that Azure has given notice of, and letting it go ahead early."""

from fleetwarden.decide.notices import Summons
from fleetwarden.decide.operations import occupied
from fleetwarden.decide.situation import Intent, Plan, Situation
from fleetwarden.model.action import Acknowledge
from fleetwarden.model.event import EventStatus
from fleetwarden.model.instance_state import DrainStage
from fleetwarden.model.snapshot import Phase
from fleetwarden.model.units import MINUTE, show_time


def plan_notices(situation: Situation, plan: Plan, *, urgent: bool) -> None:
    """Urgent ones happen whatever we do, so they wait for no budget. The rest take their turn."""
    drain, ours = situation.policy.drain, occupied(situation.state, situation.now)
    for summons in situation.summonses if situation.permit.notices else ():
        event = summons.notice.event
        lead = drain.timeout + MINUTE if drain else MINUTE
        begun = summons.notice.acknowledged or event.status is not EventStatus.SCHEDULED
        if urgent != (event.type.is_final or begun or summons.due - situation.now <= lead):
            continue
        theirs = [each for each in summons.instances if each.uid not in ours]
        if not theirs:
            continue
        names = ", ".join(each.name for each in theirs[:5])
        why = f"Azure will {event.type} {names} at {show_time(summons.due)}"
        plan.say("notice", f"Azure's {event.type} of {names} is under way" if begun else why)
        # An agent drains its own VM for a reboot, and never says when that is over.
        hooked = drain and (event.type.is_final or event.from_event_grid)
        serving = sum(each.phase is Phase.SERVING for each in theirs)
        if hooked and (urgent or (len(theirs) <= plan.budget and serving <= plan.spare)):
            standing = {each.uid: each for each in situation.census.instances}
            for instance in theirs:
                if instance.uid not in plan.intents:
                    plan.intend(Intent(standing[instance.uid], None, why, deadline=summons.due))


def acknowledgements(situation: Situation) -> list[Acknowledge]:
    if not situation.permit.notices:
        return []
    return [
        Acknowledge(key=summons.key, event_id=summons.notice.event.id)
        for summons in situation.summonses
        if _may_go_ahead(situation, summons)
    ]


def _may_go_ahead(situation: Situation, summons: Summons) -> bool:
    notice, state = summons.notice, situation.state
    event, ours = notice.event, occupied(state, situation.now)
    # Acknowledging releases every VM that the event names.
    whole = len(summons.instances) == len(event.names)
    if notice.acknowledged or event.status is not EventStatus.SCHEDULED or not whole:
        return False

    def is_ready(uid: str) -> bool:
        drain = state.drains.get(uid)
        drained = drain is not None and drain.stage is DrainStage.DONE
        if uid not in ours:
            return drained and event.from_event_grid
        if event.type.is_final:
            return drain is not None and event.from_event_grid
        # Our own restart. A healthy VM's agent may still be running its hook, and approves then.
        return event.from_event_grid or drain is not None or state.case(uid).down

    return all(is_ready(instance.uid) for instance in summons.instances)

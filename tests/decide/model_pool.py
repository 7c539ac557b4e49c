"""A pool in memory, which does as `decide` says. It keeps its own truth, for the oracle."""

from dataclasses import dataclass, replace
from datetime import datetime
from itertools import count

from fleetwarden.decide import decide
from fleetwarden.decide.drain import answered
from fleetwarden.decide.pool import operations, scheduled_events
from fleetwarden.decide.pool.admission import admit
from fleetwarden.model.action import DrainAnswer, HookCall
from fleetwarden.model.event import VmEvent
from fleetwarden.model.policy import Policy
from fleetwarden.model.reading import Point, Reading
from fleetwarden.model.snapshot import Health, Instance, Phase, Progress, Snapshot
from fleetwarden.model.state import PoolState
from tests.rig import MINUTE, START, resource, scale_set_id

QUEUE = {"queue": resource("Microsoft.ServiceBus/namespaces/n/queues/q"), "target": 1}
PHASES = {None: Phase.SERVING, "delete": Phase.DELETING}


@dataclass
class Vm:
    id: str
    created: datetime
    work: str | None = None
    """What Azure is doing to it: create, restart or delete."""
    ill: bool = False
    protected: bool = False
    outdated: bool = False
    drained: bool = False
    """It was asked to drain, and has confirmed no cancel since."""
    drain_status: int = 200
    requested: bool = False
    due: datetime | None = None
    """When Azure will reboot it."""
    released: bool = False


class ModelPool:
    def __init__(self, size, least, most, percent, steps, flexible):
        self.least, self.most, self.percent, self.flexible = least, most, percent, flexible
        self.policy = Policy(
            resource=scale_set_id(),
            mode="active",
            instances={"min": least, "max": most},
            signals=[QUEUE],
            scale_in={"after": "0s"},
            repair={"grace": "2m", "unhealthy_for": "0s", "steps": steps},
            recycle_outdated=True,
            disruption=f"{percent}%",
            drain={"url": "http://127.0.0.1/{name}", "timeout": "4m"},
        )
        self._ids, self.now, self.state = count(), START, PoolState()
        self.vms = [Vm(str(next(self._ids)), START - 600 * MINUTE) for _ in range(size)]
        self.demand, self.cancel_status, self.paused, self.upgrading = size, 200, False, False

    def vm(self, instance_id):
        return next(each for each in self.vms if each.id == instance_id)

    def request(self, request):
        times = {"sent": self.now, "now": self.now, "request_id": str(next(self._ids))}
        admission = admit(self.state.overrides, request, self.policy, **times)
        self.state = self.state.but(overrides=admission.overrides)

    def schedule_reboot(self, vms, due):
        event = VmEvent(
            resource=scale_set_id(),
            id=f"event-{next(self._ids)}",
            type="reboot",
            status="scheduled",
            names=[f"web_{each.id}" for each in vms],
            not_before=due,
            from_event_grid=True,
        )
        self.state, *_ = scheduled_events.admit(self.state, event, self.now, self.now)
        for each in vms:
            each.due = min(due, each.due or due)

    def finish_operations(self):
        self.vms = [each for each in self.vms if each.work != "delete"]
        for each in self.vms:
            each.work = None

    def decide(self):
        inspected = set()
        while True:
            decision = decide(self.policy, self._snapshot(inspected), self.state, self.now)
            if not decision.inspect:
                return decision
            assert not inspected.issuperset(decision.inspect)
            inspected.update(decision.inspect)

    def carry_out(self, decision):
        self.state = decision.state
        for action in decision.actions:
            state = operations.record(self.state, action, str(next(self._ids)), self.now)
            self.state = operations.accepted(state, state.operations[-1], "poll")
            self._apply(action)
        for call in decision.calls:
            if isinstance(call, HookCall):
                self.state = answered(self.state, call, self._answer(call), self.now)
                continue
            self.state = scheduled_events.acknowledged(self.state, call.key, self.now, None)
            for each in map(self.vm, call.instance_ids):
                each.released = True
        self.now += MINUTE

    def _apply(self, action):
        if action.kind == "grow":
            adding = action.capacity - len(self.vms)
            self.vms += [Vm(str(next(self._ids)), self.now, "create") for _ in range(adding)]
        elif action.kind == "repair":
            self.vm(action.instance.id).work = "restart"
        else:
            for member in action.instances:
                self.vm(member.id).work = "delete"

    def _answer(self, call):
        vm = self.vm(call.instance.id)
        if call.action == "cancel":
            vm.drained &= self.cancel_status != 200
            return DrainAnswer(status=self.cancel_status)
        vm.drained |= vm.drain_status != 409
        return DrainAnswer(status=vm.drain_status)

    def _snapshot(self, inspected):
        def read(vm):
            instance = Instance(vm.id, f"u{vm.id}", f"web_{vm.id}", Phase.BOOTING)
            known = not self.flexible or vm.id in inspected
            health = Health.UNHEALTHY if vm.ill else Health.HEALTHY
            return replace(
                instance,
                phase=PHASES.get(vm.work, Phase.BOOTING),
                created=vm.created,
                health=None if vm.work else health,
                outdated=vm.outdated,
                protected=vm.protected if known else None,
            )

        done = Progress(done=not any(each.work for each in self.vms))
        return Snapshot(
            capacity=len(self.vms),
            instances=tuple(map(read, self.vms)),
            region="eastus",
            limit=100,
            upgrading=self.upgrading,
            progress={each.id: done for each in self.state.operations},
            readings=(Reading((Point(self.now, self.demand),)),),
        )

"""A fleet with a growth, a delete and a repair all due, and what must come of them."""

import json
from collections import Counter

from fleetwarden.model.envelope import Envelope
from fleetwarden.model.state import Stage
from tests.rig import MINUTE, alerts, says

REQUESTS = {
    "step": {"action": "scale", "by": 2},
    "reimage": {"action": "reimage", "instance": "1"},
}
# Minutes between the fresh engines' passes: close at first, then past every wait and grace.
PAUSES = (1, 2, 4, 11, 3, 5, 5, 5)


class Scene:
    def __init__(self, rig, state, request=None):
        self.rig, self.state, self.request = rig, str(state), request
        quiet = {"signals": []}
        fixed = quiet | {"instances": {"min": 4, "max": 4}}
        self.sets = {
            "busy": rig.add(4, "busy", needs=6),
            "idle": rig.add(5, "idle", needs=3.2, policy={"scale_in": {"after": "2m"}}),
            "sick": rig.add(4, "sick", policy=fixed, health_extension=True),
            "asked": rig.add(4, "asked", policy=quiet),
        }
        self.sets["sick"].break_vm("2")
        self.message = rig.config.with_name("request.json") if request else None
        if request:
            self.message.write_text(json.dumps({"pool": "asked", "id": "r1", **REQUESTS[request]}))

    async def prepare(self):
        """Watches the pools until their waits are over, so that the next pass has all to do."""
        self._set_mode("observe")
        await self.rig.restart(state=self.state)
        for _ in range(3):
            await self.rig.tick()
        self._set_mode("active")

    async def unanswered(self):
        """How many stored intents have no answer yet."""
        store, fleet = self.rig.engine.context.store, await self.rig.engine.source.current()
        states = [await store.pool(policy.resource).read() for policy in fleet.pools.values()]
        return sum(each.stage is Stage.RECORDED for state in states for each in state.operations)

    async def carry_on(self, minutes_later):
        """Fresh engines take over, and the queue delivers the request again, twice."""
        self.rig.azure.advance(minutes_later * MINUTE)
        for turn, pause in enumerate(PAUSES):
            again = None
            if turn in (0, len(PAUSES) // 2):
                await self.rig.restart(state=self.state)
                again = self.message and Envelope(self.message.read_bytes())
            self.last = await self.rig.engine.run_pass(again)
            assert not self.last.failed, self.last
            self.rig.azure.advance(pause * MINUTE)

    async def gave_up_the_reimage(self):
        """A recorded one may have been taken, so it is journaled as lost and not sent again."""
        decisions = [each for each in await self.rig.journal("asked") if each.kind != "request"]
        return any(
            says(each, "no read has shown the call to reimage asked_1") for each in decisions
        )

    async def wrong_writes(self, *, dropped_ones_count):
        sent = Counter(
            call.path.partition("/virtualMachineScaleSets/")[2]
            for call in self.rig.azure.writes
            if call.status or dropped_ones_count
        )
        asked = {"step": ["asked"], "reimage": ["asked/virtualMachines/1/reimage"], None: []}
        due = Counter(["busy", "idle/delete", "sick/virtualMachines/2/restart"])
        due.update(asked[self.request])
        lost = due - sent
        if await self.gave_up_the_reimage():
            lost -= Counter(asked["reimage"])
        return [f"doubled: {path}" for path in sent - due] + [f"lost: {path}" for path in lost]

    async def unsettled(self):
        sizes = {"busy": 6, "idle": 4, "sick": 4, "asked": 6 if self.request == "step" else 4}
        found = [
            f"unsettled: {name} has {len(each.serving)} of {len(each.vms)} serving"
            for name, each in self.sets.items()
            if not len(each.serving) == len(each.vms) == each.capacity == sizes[name]
        ]
        found += [
            f"unsettled: {code}" for pool in self.last.pools.values() for code in alerts(pool)
        ]
        return found + ["unsettled: an intent has no answer"] * await self.unanswered()

    def _set_mode(self, mode):
        for name in self.sets:
            self.rig.configure(name, mode=mode)

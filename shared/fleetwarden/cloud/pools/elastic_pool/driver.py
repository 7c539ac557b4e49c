"""The driver for Azure DevOps elastic pools.

DevOps adds the VMs, so growth is a higher standby count. An agent leaves by name: it is disabled,
found idle on a later pass, and read once more before its node is given up.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from fleetwarden.cloud.access import Json
from fleetwarden.cloud.errors import CloudError, make_failure, or_failure, reading_reply
from fleetwarden.cloud.pools.driver import Driver
from fleetwarden.cloud.pools.elastic_pool import parsing
from fleetwarden.cloud.pools.elastic_pool.api import DevOps
from fleetwarden.cloud.pools.elastic_pool.parsing import Node
from fleetwarden.model.action import DrainAnswer, HookCall, Member, Remove, Repair, Steer
from fleetwarden.model.capabilities import Capabilities, MetricScope, Steering
from fleetwarden.model.failure import Cause, Failure
from fleetwarden.model.pool_resource import ElasticPool
from fleetwarden.model.reading import Point, Reading
from fleetwarden.model.repair_policy import DrainPolicy
from fleetwarden.model.resource import ResourceId
from fleetwarden.model.signal import MetricSignal
from fleetwarden.model.snapshot import Remark, Snapshot
from fleetwarden.model.units import DAY, HOUR, MINUTE

DRAIN = DrainPolicy(timeout=HOUR, on_timeout="hold")
STEP_TAKES = 20 * MINUTE
"""How long Microsoft says to allow for one scale-out step."""
LOGS_READ = 20
REMOVED_AT_ONCE = 50
"""Each removal takes two calls, which count against the organization's rate limit."""
LONG_TIME_TO_LIVE = 7 * DAY
FALLBACK_MINUTES = 1439
"""Written if DevOps refuses a longer time to live, and from then on taken for the long one. It is
a minute short of a day, so that it is not mistaken for a user's own setting."""


class ElasticPoolDriver(Driver):
    _nodes: dict[str, Node]
    _steering: Steering
    _jobs: Reading

    @cached_property
    def _api(self) -> DevOps:
        assert isinstance(self._resource, ElasticPool)
        return DevOps(self._azure, self._resource.organization, self._resource.number)

    async def observe(self) -> Snapshot:
        # Together, since the first reply may ask us to hold the next call.
        pool, nodes, jobs = await asyncio.gather(
            self._api.pool(), self._read_nodes(), or_failure(self._api.jobs())
        )
        now, self._nodes = self._azure.clock(), nodes
        members = [node for node in nodes.values() if node.state != "saved"]
        with reading_reply():
            is_full = len(nodes) >= int(pool["maxCapacity"])
            remarks = [*self._measure_jobs(members, jobs, is_full), *await self._remarks(pool)]
            minutes = int(pool["timeToLiveMinutes"])
            linger = LONG_TIME_TO_LIVE if minutes == FALLBACK_MINUTES else minutes * MINUTE
            self._steering = Steering(int(pool["desiredIdle"]), linger, STEP_TAKES)
            recycles = bool(pool.get("recycleAfterEachUse"))
            saved = len(nodes) - len(members)
            saves = saved < (pool.get("maxSavedNodeCount") or 0)
            backing = ResourceId.parse(pool["azureId"])
            vm_names = {str(node.id): f"{backing.name}_{node.instance_id}" for node in members}
            return Snapshot(
                capacity=len(members),
                instances=tuple(parsing.as_instance(n, recycles, saves, now) for n in members),
                region="",
                limit=max(0, int(pool["maxCapacity"]) - saved),
                can=Capabilities(steps=self._kind.steps, drain=DRAIN, steering=self._steering),
                removal_limit=REMOVED_AT_ONCE,
                remarks=tuple(remarks),
                metric_home=MetricScope((backing,), vm_names=vm_names),
            )

    async def measure(self, signal: MetricSignal) -> Reading:
        return self._jobs

    async def steer(self, action: Steer) -> None:
        changes: Json = {}
        if action.standby != self._steering.standby:
            changes["desiredIdle"] = action.standby
        if action.linger != self._steering.linger:
            changes["timeToLiveMinutes"] = action.linger // MINUTE
        try:
            await self._api.update_pool(changes)
        except CloudError as error:
            # Its longest time to live is not documented, and must not hold up the standby count.
            too_long = changes.get("timeToLiveMinutes", 0) > FALLBACK_MINUTES
            if not (too_long and error.failure.cause is Cause.REFUSED):
                raise
            await self._api.update_pool(changes | {"timeToLiveMinutes": FALLBACK_MINUTES})

    async def drain(self, call: HookCall) -> DrainAnswer:
        """Disables the agent. It is drained once a later pass reads it as disabled and idle."""
        node = self._nodes.get(call.instance.uid)
        if node and node.agent and call.action == "cancel":
            await self._api.set_enabled(node.agent, True)
        elif node:
            if node.agent and not node.disabled:
                await self._api.set_enabled(node.agent, False)
            if obstacle := _obstacle(node):
                return DrainAnswer(status=202, obstacle=obstacle)
        return DrainAnswer(status=200)

    async def remove(self, action: Remove) -> None:
        for node in await self._confirm_idle(action.instances):
            try:
                await self._api.set_node_state(node.id, "pendingDelete")
            except CloudError as error:
                # DevOps deletes an online, disabled agent of its own accord.
                if not (node.online and error.failure.cause is Cause.REFUSED):
                    raise

    async def repair(self, action: Repair) -> None:
        for node in await self._confirm_idle([action.instance]):
            await self._api.set_node_state(node.id, "pendingReimage")

    async def _confirm_idle(self, members: Sequence[Member]) -> list[Node]:
        """Reads once more: a drain can time out, and someone can enable an agent again."""
        nodes = await self._read_nodes()
        named = [nodes[member.uid] for member in members if member.uid in nodes]
        for node in named:
            if obstacle := _obstacle(node):
                message = f"{node.name}: {obstacle}"
                raise CloudError(make_failure(Cause.CHANGED, "AgentInUse", message))
        return [node for node in named if not (node.is_being_deleted or node.state == "saved")]

    async def _read_nodes(self) -> dict[str, Node]:
        nodes, agents = await asyncio.gather(self._api.nodes(), self._api.agents())
        with reading_reply():
            return {str(node.id): node for node in parsing.parse_nodes(nodes, agents)}

    def _measure_jobs(
        self, nodes: list[Node], jobs: list[Json] | Failure, is_full: bool
    ) -> list[Remark]:
        now = self._azure.clock()
        if isinstance(jobs, Failure):
            busy, _ = parsing.count_jobs(nodes, None, now)
            problem = f"counts only busy agents, as the queue cannot be read: {jobs}"
            self._jobs = Reading((Point(now, busy),), problem=problem)
            return []
        count, blocked = parsing.count_jobs(nodes, jobs, now)
        self._jobs = parsing.as_reading(count, len(jobs), now)
        if is_full and (disabled := parsing.disabled_in_the_way(nodes, jobs, now)):
            text = (
                f"jobs wait, the pool is at its own maximum, and {', '.join(disabled[:8])} "
                "cannot take them, being disabled"
            )
            return [Remark("agents_disabled", text, alert=True)]
        text = (
            f"{blocked} jobs wait beside an idle agent, so more agents would not start them; "
            "check their demands and the organization's parallel jobs"
        )
        return [Remark("jobs_blocked", text)] if blocked else []

    async def _remarks(self, pool: Json) -> list[Remark]:
        remarks = []
        if saved := [node.name for node in self._nodes.values() if node.state == "saved"]:
            text = f"saved for inspection, and left alone: {', '.join(saved[:8])}"
            remarks.append(Remark("saved_nodes", text))
        if pool["timeToLiveMinutes"] == FALLBACK_MINUTES:
            text = "its time to live is only a day, after which DevOps may delete any spare agent"
            remarks.append(Remark("short_time_to_live", text))
        unhealthy = pool.get("state") in ("offline", "unhealthy")
        if unhealthy or pool.get("sizingAttempts"):
            text = f"the pool is {pool['state']}" if unhealthy else "its last sizing failed"
            with suppress(CloudError), reading_reply():
                problem = parsing.latest_problem(await self._api.logs(LOGS_READ))
                text += f": {problem}" if problem else ""
            remarks.append(Remark("sizing_failing", f"Azure DevOps says {text}", alert=unhealthy))
            if "quota" in text.lower():  # The service calls Azure, so its log is all that we see.
                remarks.append(Remark("quota_reached", "Azure refuses it quota", alert=True))
        return remarks


def _obstacle(node: Node) -> str | None:
    if node.is_working:
        return "it is running a job"
    if node.agent_is_unlisted:
        return "its agent is not listed, so it cannot be disabled"
    return "its agent has not yet been seen disabled" if node.takes_jobs else None

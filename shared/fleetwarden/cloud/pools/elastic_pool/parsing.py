"""Reads an elastic pool's nodes, agents and jobs."""

from dataclasses import dataclass
from datetime import datetime

from fleetwarden.cloud.access import Json
from fleetwarden.model.base import one_line
from fleetwarden.model.reading import Point, Reading
from fleetwarden.model.snapshot import Health, Instance, Phase
from fleetwarden.model.units import MINUTE, SECOND, assume_utc

MOST_JOBS_LISTED = 200
LEFT_TO_DEVOPS = 30 * MINUTE
"""DevOps deletes or saves a VM whose agent is missing. One still there after this is stuck."""
RECYCLES_WITHIN = 10 * MINUTE
DISABLED_TOO_LONG = 15 * MINUTE
"""Three of DevOps's rounds, each of which should have deleted a disabled agent."""
PASSED_OVER_AFTER, IDLE_FOR_SURE_AFTER = 2 * MINUTE, 30 * SECOND

_NEW = ("new", "creatingcompute", "startingagent")
_REIMAGING = ("pendingreimage", "reimagingcompute", "restartingagent")
_ACTIVE = ("idle", "assigned", "pendingreimagecandidate")
_LOST = ("offline", "lost", "unhealthyvm")


@dataclass(frozen=True)
class Node:
    """A VM of the pool, with its agent if it has one."""

    id: int
    name: str
    instance_id: str
    """In the scale set."""
    state: str
    changed: datetime | None
    agent: int | None
    registered: datetime | None
    online: bool
    disabled: bool
    job: int | None

    @property
    def is_working(self) -> bool:
        """The node and its agent are read separately, so it is busy if either says so."""
        return self.job is not None or self.state.startswith("assigned")

    @property
    def is_being_deleted(self) -> bool:
        return "delet" in self.state

    @property
    def agent_is_unlisted(self) -> bool:
        return self.agent is None and self.state in _ACTIVE

    @property
    def takes_jobs(self) -> bool:
        return self.online and not self.disabled


def parse_nodes(nodes: list[Json], agents: list[Json]) -> list[Node]:
    by_id = {agent["id"]: agent for agent in agents}
    by_name = {agent["name"].lower(): agent for agent in agents}

    def parse(node: Json) -> Node:
        name = one_line(node.get("name") or f"node-{node['id']}")
        agent = by_id.get(node.get("agentId")) or by_name.get(name.lower(), {})
        job = agent.get("assignedRequest")
        return Node(
            id=int(node["id"]),
            name=name,
            instance_id=str(node.get("computeId")),
            state=node["state"].lower(),
            changed=_time(node.get("stateChangedOn")),
            agent=int(agent["id"]) if agent else None,
            registered=_time(agent.get("createdOn")),
            online=agent.get("status") == "online",
            disabled=agent.get("enabled") is False,
            job=int(job["requestId"]) if job else None,
        )

    return [node for node in map(parse, nodes) if node.state != "deleted"]


def as_instance(node: Node, recycles: bool, saves: bool, now: datetime) -> Instance:
    """`saves`: the pool has room to keep another sick VM, which DevOps must have time to do."""
    phase = _phase(node, recycles, now)
    healthy = node.online and node.state not in _LOST
    health = Health.HEALTHY if healthy else Health.UNHEALTHY
    unhealthy = phase is Phase.SERVING and not healthy
    return Instance(
        id=node.name,
        uid=str(node.id),
        name=node.name,
        phase=phase,
        created=node.registered,
        health=health if phase is Phase.SERVING else None,
        updating=node.state in _REIMAGING,
        never_started=node.state in _NEW and not node.online,
        symptom=("its VM is unhealthy" if node.online else "its agent is offline")
        if unhealthy
        else None,
        protected=unhealthy and saves and now - (node.changed or now) < LEFT_TO_DEVOPS,
        left_for=LEFT_TO_DEVOPS * unhealthy,
        working=node.is_working,
        withdrawn=node.disabled,
    )


def _phase(node: Node, recycles: bool, now: datetime) -> Phase:
    if node.is_being_deleted:
        return Phase.DELETING
    if node.state in _REIMAGING or (node.state in _NEW and not node.online):
        return Phase.BOOTING
    if node.state not in (*_NEW, *_ACTIVE, *_LOST) or not (node.agent or node.state in _LOST):
        return Phase.UNKNOWN
    between_jobs = recycles and not node.online and now - (node.changed or now) < RECYCLES_WITHIN
    return Phase.BOOTING if between_jobs else Phase.SERVING


def count_jobs(nodes: list[Node], jobs: list[Json] | None, now: datetime) -> tuple[int, int]:
    """The jobs that call for an agent, and those that more agents would not start.

    The latter wait beside an idle agent. They count as one, so that the idle agent stays.
    """
    running = {node.job for node in nodes if node.job is not None}
    unfinished = {job["requestId"]: job for job in jobs or () if not job.get("result")}
    has_spare = any(
        node.takes_jobs
        and not node.is_working
        and now - (node.changed or now) >= IDLE_FOR_SURE_AFTER
        for node in nodes
        if node.state == "idle"
    )
    blocked = {
        number
        for number, job in unfinished.items()
        if has_spare and not (job.get("assignTime") or job.get("receiveTime") or number in running)
        if now - (_time(job.get("queueTime")) or now) >= PASSED_OVER_AFTER
    }
    wanted = len((running | unfinished.keys()) - blocked) + bool(blocked)
    return max(wanted, sum(node.is_working for node in nodes)), len(blocked)


def disabled_in_the_way(nodes: list[Node], jobs: list[Json], now: datetime) -> list[str]:
    """The disabled agents that stand idle while a job has long waited for one."""
    waits = any(
        now - (_time(job.get("queueTime")) or now) >= DISABLED_TOO_LONG
        for job in jobs
        if not (job.get("result") or job.get("assignTime") or job.get("receiveTime"))
    )
    idle = [node for node in nodes if node.state == "idle" and not node.is_working]
    if not waits or any(node.takes_jobs for node in idle):
        return []
    return [node.name for node in idle if node.disabled]


def as_reading(count: int, rows: int, now: datetime) -> Reading:
    """Exactly 200 rows may be a truncated list. More show that DevOps applied no cap."""
    capped = f"may be above {count}: Azure DevOps lists only {MOST_JOBS_LISTED}"
    return Reading((Point(now, count),), problem=capped if rows == MOST_JOBS_LISTED else None)


def latest_problem(logs: list[Json]) -> str | None:
    """`logs` ends with the newest."""
    problems = [entry for entry in logs if entry["level"] in ("error", "warning")]
    return one_line(problems[-1]["message"][:300]) if problems else None


def _time(text: str | None) -> datetime | None:
    return assume_utc(datetime.fromisoformat(text)) if text else None

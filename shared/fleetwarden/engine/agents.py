"""Finds the serving instances whose agent is silent, for `doctor` and for the pass."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from fleetwarden.config.error_text import first_few
from fleetwarden.decide.pool.status import PoolStatus
from fleetwarden.model.heartbeat import KEPT_FOR, Heartbeats
from fleetwarden.model.kinds import kind_of
from fleetwarden.model.reason import Reason
from fleetwarden.model.snapshot import Instance, Phase
from fleetwarden.model.state import PoolState
from fleetwarden.model.units import HOUR, MINUTE, show_duration
from fleetwarden.store.backend import StoreError
from fleetwarden.store.documents import Store
from fleetwarden.store.format import pool_key

QUIET_AFTER = 3 * HOUR
"""Two heartbeats have then been missed."""
TIME_TO_START = 15 * MINUTE
READ_EVERY = 5 * MINUTE
INSTALLED_WITHIN = 5 * MINUTE
"""How long a pool's other agents may follow its first."""
NAMES_SHOWN = 20

CHECK_THE_AGENT = (
    "check that the agent runs there, is recent enough to send heartbeats, and may send to the "
    "events queue; its log says what fails"
)

log = logging.getLogger(__name__)


class Silence(NamedTuple):
    quiet: dict[str, datetime]
    """By name, with when each was last heard."""
    never: list[str]

    def describe_quiet(self, now: datetime) -> str:
        ages = ((name, (now - last) // MINUTE * MINUTE) for name, last in self.quiet.items())
        names = [f"{name} ({show_duration(age)})" for name, age in ages]
        return f"the agent has gone quiet on {first_few(names, NAMES_SHOWN)}"

    def describe_never(self) -> str:
        return f"no agent has been heard on {first_few(self.never, NAMES_SHOWN)}"


def find_silence(
    instances: Iterable[Instance], heartbeats: Heartbeats, state: PoolState, now: datetime
) -> Silence:
    silence = Silence({}, [])
    for instance in instances:
        started = state.running_since.get(instance.uid) or instance.created
        if instance.phase is not Phase.SERVING or (started and now - started < TIME_TO_START):
            continue
        if (last := _last_heard(instance, heartbeats)) is None:
            silence.never.append(instance.name)
        elif now - last > QUIET_AFTER:
            silence.quiet[instance.name] = last
    return silence


def _last_heard(instance: Instance, heartbeats: Heartbeats) -> datetime | None:
    last = heartbeats.heard.get(instance.name.lower())
    return None if last and instance.created and last < instance.created else last  # Names recur.


class _Read(NamedTuple):
    at: datetime
    heartbeats: Heartbeats


class AgentWatch:
    """One for each worker. It keeps what it has read, so that a quiet fleet costs few reads.

    An old read can only make an agent seem silent. So a pool's heartbeats are read again only
    when one does: at once if that is news, and else every few minutes.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._listed: datetime | None = None
        self._with_agents: set[str] = set()
        self._reads: dict[str, _Read] = {}
        self._silent: dict[str, set[str]] = {}

    async def find_pools(self, now: datetime) -> None:
        """One listing tells which pools have ever had a heartbeat."""
        if self._listed and self._listed <= now < self._listed + READ_EVERY:
            return
        if self._listed and now < self._listed:  # The clock has gone back.
            self._reads.clear()
        self._listed = now
        try:
            self._with_agents = set(await self._store.pools_with_heartbeats())
        except StoreError as error:
            log.warning("which pools have agents is looked up later: %s", error)

    async def check(self, pool: PoolStatus) -> list[Reason]:
        resource, state, now = pool.policy.resource, pool.state, pool.now
        if not kind_of(resource).runs_agent or (key := pool_key(resource)) not in self._with_agents:
            return []
        instances = [replace(each.instance, phase=each.phase) for each in pool.instances]
        read = self._reads.get(key)
        silent = _names(find_silence(instances, read.heartbeats, state, now)) if read else set()
        news = silent - self._silent.get(key, set())
        if read is None or news or (silent and now - read.at >= READ_EVERY):
            try:
                heartbeats, _ = await self._store.heartbeats(resource).load()
            except StoreError as error:
                log.warning("the heartbeats of %s are read later: %s", resource.name, error)
                if read is None or news:
                    return []
            else:
                read = self._reads[key] = _Read(now, heartbeats)
        silence = find_silence(instances, read.heartbeats, state, now)
        self._silent[key] = _names(silence)
        return _alert(silence, instances, read.heartbeats, state, now)


def _names(silence: Silence) -> set[str]:
    return {*silence.quiet, *silence.never}


def _alert(
    silence: Silence,
    instances: list[Instance],
    heartbeats: Heartbeats,
    state: PoolState,
    now: datetime,
) -> list[Reason]:
    heard = filter(None, (_last_heard(each, heartbeats) for each in instances))
    ages = [now - last for last in heard if now - last < KEPT_FOR]
    if not ages:  # The pool has no agents, or no longer has.
        return []
    standing = state.last and any(each.code == "agent_quiet" for each in state.last.reasons)
    texts = [silence.describe_quiet(now)] if silence.quiet else []
    if silence.never and (standing or max(ages) >= INSTALLED_WITHIN):
        texts.append(silence.describe_never())
    text = f"{', and '.join(texts)}, so Azure's notices may be missed"
    return [Reason(code="agent_quiet", text=text, alert=True)] if texts else []

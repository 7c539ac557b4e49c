"""Everything that is read about a pool or a service before it is checked."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

from fleetwarden.cloud.autoscale import list_settings, targeting
from fleetwarden.cloud.errors import CloudError, or_failure
from fleetwarden.cloud.quota import QuotaReader
from fleetwarden.cloud.shared_reads import SharedReads
from fleetwarden.cloud.signals import SignalReader
from fleetwarden.decide import Decision
from fleetwarden.engine.context import Context
from fleetwarden.engine.observe import Observation, Observer
from fleetwarden.model.doctor import ScaleSetSetup, Severity, SizeQuotas
from fleetwarden.model.failure import Cause, Failure
from fleetwarden.model.heartbeat import Heartbeats
from fleetwarden.model.kinds import kind_of
from fleetwarden.model.policy import Fleet, Policy, Service
from fleetwarden.model.resource import ResourceId
from fleetwarden.model.snapshot import Ownership, Snapshot, members_in, with_members
from fleetwarden.model.state import PoolState


@dataclass(frozen=True)
class PoolFacts:
    """Of a pool, or of one member of a service."""

    member: str
    """Empty for a pool."""
    weight: int
    policy: Policy
    snapshot: Snapshot
    state: PoolState
    heartbeats: Heartbeats
    setup: ScaleSetSetup | None
    subnets: list[str]
    """Those that a write to the pool names."""
    autoscale_setting: str | None
    """The id of an enabled autoscale setting."""
    now: datetime


@dataclass(frozen=True)
class WholeFacts:
    """Of what is sized as one: a service, or a pool, which is its own only member."""

    name: str
    policy: Policy
    state: PoolState
    decision: Decision
    """What a pass would decide now, in active mode and with no other autoscaler."""
    members: Mapping[str, PoolFacts]
    """Those that were read."""
    unread: Mapping[str, Failure]
    quotas: Mapping[str, SizeQuotas | Failure]
    """For each regular member, if there is also a Spot one."""
    now: datetime

    @property
    def spot(self) -> list[PoolFacts]:
        return [each for each in self.members.values() if each.snapshot.evictable]


def once_active(policy: Policy) -> Severity:
    """The severity of a problem that matters only in active mode."""
    return Severity.ERROR if policy.mode == "active" else Severity.WARNING


class FactReader:
    def __init__(self, context: Context, fleet: Fleet) -> None:
        self._context, self._fleet = context, fleet
        self._shared, self._quotas = SharedReads(), QuotaReader(context.azure)

    async def read(self, name: str) -> WholeFacts:
        context, policy = self._context, self._fleet.pools[name]
        observer = Observer(context, policy, self._shared, self._fleet.pools)
        seen = await observer.observe(*await context.store.pool(policy.resource).load())
        seen = await observer.with_signals(seen, SignalReader(context.azure, seen.at, ()))
        decision = await self._decide_as_if_active(policy, observer, seen)

        async def facts(member: str, snapshot: Snapshot) -> PoolFacts:
            own, driver = observer.members[member], observer.drivers[member]
            return PoolFacts(
                member,
                policy.members[member].weight if isinstance(policy, Service) else 1,
                own,
                snapshot,
                seen.state.of(own.resource),
                heartbeats=await context.store.heartbeats(own.resource).read(),
                setup=await driver.read_setup(),
                subnets=driver.subnets,
                autoscale_setting=await self._autoscale_setting(own.resource, snapshot),
                now=seen.at,
            )

        members = {member: await facts(member, each) for member, each in seen.read.items()}
        unread = {
            m: each for m, each in members_in(seen.snapshot).items() if isinstance(each, Failure)
        }
        regular = [each for each in members.values() if not each.snapshot.evictable]
        falls_back = len(regular) < len(members)
        quotas = {each.member: await self._read_quotas(each) for each in regular if falls_back}
        return WholeFacts(name, policy, seen.state, decision, members, unread, quotas, seen.at)

    async def _read_quotas(self, facts: PoolFacts) -> SizeQuotas | Failure:
        if (size := facts.snapshot.vm_size) is None:
            text = "Azure chooses each VM's size, and so its quota"
            return Failure(cause=Cause.UNKNOWN, code="InstanceMix", message=text)
        subscription = facts.policy.resource.subscription
        return await or_failure(self._quotas.read(subscription, facts.snapshot.region, size.name))

    async def _decide_as_if_active(
        self, policy: Policy, observer: Observer, seen: Observation
    ) -> Decision:
        active, pauses = policy.but(mode="active"), await self._context.sync_fleet()
        handed_over = {
            member: replace(each, ownership=Ownership())
            for member, each in seen.read.items()
            if not (isinstance(each.ownership, Ownership) and each.ownership.exclusive)
        }
        snapshot = with_members(seen.snapshot, handed_over)
        decision, _, _ = await observer.decide(
            active, snapshot, seen.state, pauses, lambda: seen.at
        )
        return decision

    async def _autoscale_setting(self, pool: ResourceId, snapshot: Snapshot) -> str | None:
        owner, subscription = snapshot.ownership, pool.subscription
        has_rival = isinstance(owner, Ownership) and owner.rival and not owner.exclusive
        if not (has_rival and kind_of(pool).autoscale_target):
            return None
        settings = self._shared.once(
            f"settings/{subscription}", lambda: list_settings(self._context.azure, subscription)
        )
        with suppress(CloudError):  # The finding then goes without its command.
            for setting in targeting(await settings, pool):
                if setting["properties"].get("enabled"):
                    return setting.get("id")
        return None

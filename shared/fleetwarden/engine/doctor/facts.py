"""Everything that is read about a pool before it is checked."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

from fleetwarden.cloud.autoscale import list_settings, targeting
from fleetwarden.cloud.errors import CloudError
from fleetwarden.cloud.pools import Driver, driver_for
from fleetwarden.cloud.shared_reads import SharedReads
from fleetwarden.cloud.signals import SignalReader
from fleetwarden.cloud.signals.by_instance import with_each_instance
from fleetwarden.decide import Decision
from fleetwarden.decide.pool.workload import wants_each_instance
from fleetwarden.engine.context import Context
from fleetwarden.engine.reconcile import Observation, Reconciler, WarmStarts, decide_with_inspection
from fleetwarden.model.doctor import ScaleSetSetup, Severity
from fleetwarden.model.failure import Failure
from fleetwarden.model.heartbeat import Heartbeats
from fleetwarden.model.kinds import kind_of
from fleetwarden.model.policy import Fleet, Policy
from fleetwarden.model.resource import ResourceId
from fleetwarden.model.snapshot import Ownership, Snapshot
from fleetwarden.model.state import PoolState


@dataclass(frozen=True)
class PoolFacts:
    name: str
    policy: Policy
    snapshot: Snapshot
    state: PoolState
    decision: Decision
    """What a pass would decide now, in active mode and with no other autoscaler."""
    heartbeats: Heartbeats
    setup: ScaleSetSetup | None
    subnets: list[str]
    """Those that a write to the pool names."""
    autoscale_setting: str | None
    """The id of an enabled autoscale setting."""
    now: datetime


def once_active(policy: Policy) -> Severity:
    """The severity of a problem that matters only in active mode."""
    return Severity.ERROR if policy.mode == "active" else Severity.WARNING


class FactReader:
    def __init__(self, context: Context, fleet: Fleet) -> None:
        self._context, self._fleet = context, fleet
        self._shared = SharedReads()

    async def read(self, name: str) -> PoolFacts | Failure:
        context, policy = self._context, self._fleet.pools[name]
        azure, pool = context.azure, policy.resource
        driver = driver_for(policy, azure, self._shared, self._fleet.pools)
        reconciler = Reconciler(context, name, policy, driver, WarmStarts(azure))
        seen = await reconciler.observe(*await reconciler.load())
        if isinstance(seen.snapshot, Failure):
            return seen.snapshot
        signals = SignalReader(azure, seen.at, ())
        readings = await signals.read(policy, driver, seen.snapshot.metric_home)
        snapshot = replace(seen.snapshot, readings=readings.signals, rule_readings=readings.rules)
        if wants_each_instance(policy, snapshot, seen.state, seen.at):
            snapshot = await with_each_instance(readings.scoped, policy, snapshot)
        return PoolFacts(
            name,
            policy,
            snapshot,
            seen.state,
            await self._decide_as_if_active(policy, driver, snapshot, seen),
            heartbeats=await context.store.heartbeats(pool).read(),
            setup=await driver.read_setup(),
            subnets=driver.subnets,
            autoscale_setting=await self._autoscale_setting(pool, snapshot),
            now=seen.at,
        )

    async def _decide_as_if_active(
        self, policy: Policy, driver: Driver, snapshot: Snapshot, seen: Observation
    ) -> Decision:
        active, pauses = policy.but(mode="active"), await self._context.sync_fleet()
        if not (isinstance(snapshot.ownership, Ownership) and snapshot.ownership.exclusive):
            snapshot = replace(snapshot, ownership=Ownership())
        decision, _, _ = await decide_with_inspection(
            driver, active, snapshot, seen.state, pauses, lambda: seen.at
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

"""How the fleet stood after its last pass, from the store alone."""

import asyncio
from collections.abc import Mapping
from datetime import datetime

from fleetwarden.config.error_text import did_you_mean, first_few, quoted
from fleetwarden.decide.pool.request_text import describe_pauses, describe_term
from fleetwarden.engine.engine import Engine
from fleetwarden.model.base import ConfigError
from fleetwarden.model.cost import FleetCost
from fleetwarden.model.open_drains import OpenDrains
from fleetwarden.model.policy import Policy
from fleetwarden.model.reason import Reason
from fleetwarden.model.report import FleetStatus, PoolSummary
from fleetwarden.model.state import ConfigState, FleetState, PoolState
from fleetwarden.model.units import HOUR, MINUTE, MOST_SKEW, is_ahead, show_duration, show_time
from fleetwarden.store.backend import Damaged, StoreError
from fleetwarden.store.documents import Document, V

OVERDUE_AFTER = 5 * MINUTE
READS_AT_ONCE = 32


class NoSuchPool(ConfigError):
    """fleet.yaml does not list it."""


async def read_status(engine: Engine, pool: str | None, entries: int) -> FleetStatus:
    """With `pool`, only that one, and its last journal entries."""
    store, now = engine.context.store, engine.context.clock()
    if pool is None:
        pools = (await engine.source.current(remember=False)).pools
    else:
        pools = {pool: await find_pool(engine, pool)}
    slots = asyncio.Semaphore(READS_AT_ONCE)

    async def read(policy: Policy) -> PoolSummary:
        try:
            async with slots:
                return status_of(await store.pool(policy.resource).read(), now)
        except StoreError as error:
            return PoolSummary(notes=(Reason(code="error", text=str(error), alert=True),))

    summaries = dict(zip(pools, await asyncio.gather(*map(read, pools.values())), strict=True))
    journal = []
    if pool:
        last = summaries[pool].last
        until = max(now, last.at if last else now) + MOST_SKEW
        journal = await store.journal.recent(pools[pool].resource, entries, until)
    return FleetStatus(
        at=now,
        notes=tuple(await fleet_notes(engine)),
        pools=summaries,
        journal=tuple(journal),
        cost=None if pool else await _fleet_cost(engine, summaries),
    )


async def _fleet_cost(engine: Engine, pools: Mapping[str, PoolSummary]) -> FleetCost:
    cost = FleetCost.of({name: p.last.cost if p.last else None for name, p in pools.items()})
    try:
        prices = await engine.context.store.prices.read()
    except StoreError as error:
        return cost.but(price_problem=f"Stored list prices cannot be read: {error}.")
    # A failure that passes have stopped retrying is of a price that no pool needs any more.
    passes = (each.last.at for each in pools.values() if each.last)
    if prices.failed is None or max(passes, default=prices.failed) - prices.failed > 2 * HOUR:
        return cost
    text = f"List prices could not be read at {show_time(prices.failed)}: {prices.problem}."
    return cost.but(price_problem=f"{text} Any from before still stand.")


async def find_pool(engine: Engine, name: str) -> Policy:
    pools = (await engine.source.current(remember=False)).pools
    if name not in pools:
        raise NoSuchPool(f"fleet.yaml has no pool {quoted(name)}{did_you_mean(name, pools)}")
    return pools[name]


async def fleet_notes(engine: Engine) -> list[Reason]:
    store, now = engine.context.store, engine.context.clock()
    notes = []

    async def read(document: Document[V], empty: V) -> V:
        try:
            return await document.read()
        except Damaged as error:
            notes.append(Reason(code="error", text=str(error), alert=True))
            return empty

    if problem := engine.source.problem or (await read(store.config, ConfigState())).problem:
        notes.append(Reason(code="bad_config", text=problem, alert=True))
    if copies := await store.set_aside():
        named = first_few(copies, 3)
        text = f"damaged state was set aside as {named}; delete each copy once you are done with it"
        notes.append(Reason(code="set_aside", text=text, alert=True))
    for key in await store.draining_pools():
        drains = (await read(store.open_drains(key), OpenDrains())).drains.values()
        problems = (f"{each.pool}: {each.problem}" for each in drains if each.problem)
        notes += (Reason(code="drain_left", text=text, alert=True) for text in problems)
    overrides = (await read(store.fleet, FleetState())).overrides
    return notes + describe_pauses(overrides, "every pool", now)


def status_of(state: PoolState, now: datetime) -> PoolSummary:
    notes = [
        Reason(code="protected", text=f"instance {key} is protected{describe_term(protection)}")
        for key, protection in state.overrides.protected.items()
        if protection.holds(now)
    ]
    if state.last is None:
        notes.append(Reason(code="no_pass", text="no pass has been recorded"))
    elif now - state.last.at > OVERDUE_AFTER:
        text = (
            f"no pass for {show_duration(now - state.last.at)}; is the app running? "
            "If it is, Azure's limits may be putting this pool off"
        )
        notes.append(Reason(code="overdue", text=text, alert=True))
    elif is_ahead(state.last.at, now):
        text = "the last pass is dated in the future: its clock was ahead, or this one is behind"
        notes.append(Reason(code="clock_ahead", text=text))
    would_run = state.shadow.size if state.shadow else None
    return PoolSummary(last=state.last, notes=tuple(notes), would_run=would_run)


def present(state: PoolState, now: datetime) -> datetime:
    """The clock of whoever made the last pass may be ahead of ours."""
    return max(now, state.last.at) if state.last else now

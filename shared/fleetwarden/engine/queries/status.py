"""How the fleet stood after its last pass, from the store alone."""

import asyncio
from collections.abc import Mapping
from datetime import datetime

from fleetwarden.config.error_text import did_you_mean, first_few, quoted
from fleetwarden.config.times import check_has_come
from fleetwarden.decide.pool.request_text import describe_pauses, describe_term
from fleetwarden.engine.engine import Engine
from fleetwarden.engine.queries.requests import fleet_requests, pool_requests
from fleetwarden.model.base import ConfigError
from fleetwarden.model.cost import FleetCost
from fleetwarden.model.open_drains import OpenDrains
from fleetwarden.model.policy import Policy
from fleetwarden.model.reason import Reason
from fleetwarden.model.report import FleetStatus, PoolSummary, StandingRequest
from fleetwarden.model.series import Moment
from fleetwarden.model.state import ConfigState, FleetState, PoolState
from fleetwarden.model.units import (
    HOUR,
    MINUTE,
    MOST_SKEW,
    floor_time,
    is_ahead,
    show_duration,
    show_time,
)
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
                return status_of(policy, await store.pool(policy.resource).read(), now)
        except StoreError as error:
            return PoolSummary(notes=(Reason(code="error", text=str(error), alert=True),))

    summaries = dict(zip(pools, await asyncio.gather(*map(read, pools.values())), strict=True))
    journal = []
    if pool:
        last = summaries[pool].last
        until = max(now, last.at if last else now) + MOST_SKEW
        journal = await store.journal.recent(pools[pool].resource, entries, until)
    notes, requests = await read_fleet(engine)
    last_pass = max((each.last.at for each in summaries.values() if each.last), default=None)
    return FleetStatus(
        at=now,
        notes=tuple(notes),
        pools=summaries,
        journal=tuple(journal),
        cost=None if pool else await _fleet_cost(engine, summaries),
        last_pass=last_pass,
        stopped=_stopped(summaries, last_pass, now),
        requests=requests,
    )


def _stopped(
    pools: Mapping[str, PoolSummary], last_pass: datetime | None, now: datetime
) -> Reason | None:
    late = [n for each in pools.values() for n in each.notes if n.code in ("no_pass", "overdue")]
    if not late or (last_pass and now - last_pass <= OVERDUE_AFTER):
        return None
    if len(pools) == 1:  # Others may be getting their passes.
        return late[0].but(alert=True)
    if last_pass is None:
        text = "no pass has been recorded: the app has never run, or it writes to another store"
        return Reason(code="no_pass", text=text, alert=True)
    text = (
        f"no pool has had a pass for {show_duration(floor_time(now) - floor_time(last_pass))}, "
        f"since {show_time(last_pass)}; is the app running? Until it is, nothing is scaled or "
        "repaired, and all figures are from then"
    )
    return Reason(code="overdue", text=text, alert=True)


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


async def read_fleet(engine: Engine) -> tuple[list[Reason], tuple[StandingRequest, ...]]:
    """What concerns every pool."""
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
    return notes + describe_pauses(overrides, "every pool", now), fleet_requests(overrides, now)


def status_of(policy: Policy, state: PoolState, now: datetime) -> PoolSummary:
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
    moment = state.series[-1] if state.series else Moment(0)
    return PoolSummary(
        last=state.last,
        notes=tuple(notes),
        would_run=state.shadow.size if state.shadow else None,
        demand=moment.demand,
        saturated=moment.pegged,
        requests=pool_requests(policy, state, now),
    )


def present(state: PoolState, now: datetime) -> datetime:
    """The clock of whoever made the last pass may be ahead of ours."""
    return max(now, state.last.at) if state.last else now


def time_asked(at: datetime | None, flag: str, state: PoolState, now: datetime) -> datetime:
    """By default the present."""
    if at:
        check_has_come(at, flag, present(state, now))
    return at or present(state, now)

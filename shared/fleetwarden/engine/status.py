"""How the fleet stood after its last pass, from the store alone."""

import asyncio

from fleetwarden.config.mistakes import did_you_mean, quoted
from fleetwarden.decide.orders import describe_term
from fleetwarden.engine.engine import Engine
from fleetwarden.model.action import Reason
from fleetwarden.model.base import ConfigError
from fleetwarden.model.policy import Policy
from fleetwarden.model.report import FleetStatus, PoolStatus
from fleetwarden.model.units import MINUTE, show_duration
from fleetwarden.store.backend import StoreError

OVERDUE_AFTER = 5 * MINUTE


async def read_status(engine: Engine, pool: str | None, entries: int) -> FleetStatus:
    """With `pool`, only that one, and its last journal entries."""
    store, now = engine.context.store, engine.context.clock()
    stored_problem = (await store.config.read()).problem
    pools = (await engine.source.current()).pools
    if pool is not None and pool not in pools:
        raise ConfigError(f"fleet.yaml has no pool {quoted(pool)}{did_you_mean(pool, pools)}")
    names = list(pools) if pool is None else [pool]

    notes = []
    if problem := engine.source.problem or stored_problem:
        notes.append(Reason(code="bad_config", text=problem, alert=True))
    pause = (await store.fleet.read()).orders.pause
    if pause and pause.holds(now):
        notes.append(Reason(code="paused", text=f"every pool is paused{describe_term(pause)}"))
    statuses = await asyncio.gather(*(_pool_status(engine, pools[name]) for name in names))
    return FleetStatus(
        at=now,
        notes=tuple(notes),
        pools=dict(zip(names, statuses, strict=True)),
        journal=tuple(await store.journal.recent(pools[pool].resource, entries)) if pool else (),
    )


async def _pool_status(engine: Engine, policy: Policy) -> PoolStatus:
    now = engine.context.clock()
    try:
        state = await engine.context.store.pool(policy.resource).read()
    except StoreError as error:
        return PoolStatus(notes=(Reason(code="error", text=str(error), alert=True),))
    notes = [
        Reason(code="protected", text=f"instance {key} is protected{describe_term(protection)}")
        for key, protection in state.orders.protected.items()
        if protection.holds(now)
    ]
    if state.last is None:
        notes.append(Reason(code="no_pass", text="no pass has been recorded"))
    elif now - state.last.at > OVERDUE_AFTER:
        text = f"no pass for {show_duration(now - state.last.at)}; is the app running?"
        notes.append(Reason(code="overdue", text=text, alert=True))
    return PoolStatus(last=state.last, notes=tuple(notes))

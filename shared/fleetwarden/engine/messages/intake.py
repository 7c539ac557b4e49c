"""Finds a message's pool, checks it and stores it. After that, no failure of Azure can lose it."""

import logging
from datetime import datetime
from typing import TypeVar

from fleetwarden.config.error_text import did_you_mean, quoted
from fleetwarden.config.event_body import NotForUs
from fleetwarden.config.request_body import BadRequest
from fleetwarden.decide.pool import scheduled_events
from fleetwarden.decide.pool.admission import Admission, admit
from fleetwarden.decide.sizing.boot_time import boot_time
from fleetwarden.decide.sizing.schedules import in_force
from fleetwarden.engine.context import Context
from fleetwarden.engine.messages.parse import Message
from fleetwarden.model.backing_set import pool_behind
from fleetwarden.model.base import one_line
from fleetwarden.model.event import VmEvent
from fleetwarden.model.heartbeat import Heartbeat
from fleetwarden.model.kinds import kind_of
from fleetwarden.model.policy import Fleet, Policy, Service, members_of
from fleetwarden.model.pool_resource import has_unlisted_vms, listed_resources
from fleetwarden.model.repair_policy import Step
from fleetwarden.model.report import RequestReport
from fleetwarden.model.request import EVERY_POOL, Pause, Request, Resume, Verdict
from fleetwarden.model.resource import VM, ResourceId
from fleetwarden.model.state import FleetState, PoolState
from fleetwarden.store.backend import StoreError

State = TypeVar("State", PoolState, FleetState)

log = logging.getLogger(__name__)


def pool_of(message: Message, fleet: Fleet) -> str | None:
    content = message.content
    if isinstance(content, VmEvent):
        return _pool_for(content.resource, fleet) or pool_behind(content.resource, fleet.pools)
    if isinstance(content, BadRequest | Heartbeat):
        return None
    return content.pool if content.pool in fleet.pools else None


async def store_message(context: Context, message: Message, fleet: Fleet) -> RequestReport:
    request = message.content
    if isinstance(request, BadRequest):
        return await reject(context, message, request)
    if isinstance(request, VmEvent):
        return await _store_event(context, message, request, fleet)
    if isinstance(request, Heartbeat):
        verdict, detail = await _store_heartbeat(context, request, message.sent, fleet)
        return RequestReport(at=context.clock(), id=message.id, status=verdict, detail=detail)
    policy = fleet.pools.get(request.pool)
    if policy is None and not (request.pool == EVERY_POOL and isinstance(request, Pause | Resume)):
        hint = did_you_mean(request.pool, fleet.pools)
        problem = BadRequest(f"fleet.yaml has no pool {quoted(request.pool)}{hint}")
        return await reject(context, message, problem)
    if policy and (refusal := _refusal_of(request, policy)):
        return await _record(context, message, fleet, Verdict.REJECTED, refusal)
    admission = await _admit(context, message, request, policy)
    detail = admission.detail
    if policy and policy.mode == "observe" and admission.verdict is Verdict.ACCEPTED:
        detail += "; the pool is in observe mode, so nothing is changed"
    return await _record(context, message, fleet, admission.verdict, detail)


async def reject(context: Context, message: Message, problem: BadRequest) -> RequestReport:
    if isinstance(problem, NotForUs):  # Too many to journal: they come for a whole subscription.
        log.debug("message %s is ignored: %s", message.id, problem)
        return RequestReport(
            at=context.clock(), id=message.id, status=Verdict.IGNORED, detail=str(problem)
        )
    return await _record(context, message, Fleet(pools={}), Verdict.REJECTED, str(problem))


async def _store_event(
    context: Context, message: Message, event: VmEvent, fleet: Fleet
) -> RequestReport:
    name, problem = pool_of(message, fleet), NotForUs if event.from_event_grid else BadRequest
    if name is None:
        return await reject(
            context, message, problem(f"fleet.yaml has no pool for {event.resource}")
        )
    pool = _member_for(event.resource, fleet.pools[name])
    kind = kind_of(pool)
    if not kind.takes_events:
        return await reject(context, message, problem(f"{kind.title} takes no events"))
    if isinstance(adapted := kind.adapt_event(event), str):
        return await reject(context, message, NotForUs(adapted))

    def change(state: PoolState) -> tuple[PoolState, tuple[Verdict, str]]:
        state, verdict, detail = scheduled_events.admit(
            state, adapted, message.sent, context.clock()
        )
        return state, (verdict, detail)

    _, outcome = await context.store.part(pool).apply(change)
    return await _record(context, message, fleet, *outcome)


async def _admit(
    context: Context, message: Message, request: Request, policy: Policy | None
) -> Admission:
    def change(state: State) -> tuple[State, Admission]:
        now, present = context.clock(), policy
        if policy and isinstance(state, PoolState):
            present = in_force(policy, now, boot_time(policy, state)).policy
        admission = admit(
            state.overrides, request, present, request_id=message.id, sent=message.sent, now=now
        )
        return state.but(overrides=admission.overrides), admission

    if policy:
        _, admission = await context.store.pool(policy.resource).apply(change)
    else:
        _, admission = await context.store.fleet.apply(change)
    return admission


async def _record(
    context: Context, message: Message, fleet: Fleet, verdict: Verdict, detail: str
) -> RequestReport:
    content, pool = message.content, pool_of(message, fleet)
    report = RequestReport(
        at=context.clock(),
        id=message.id,
        status=verdict,
        detail=one_line(detail),
        request=None if isinstance(content, BadRequest | VmEvent | Heartbeat) else content,
        event=content if isinstance(content, VmEvent) else None,
        pool=pool,
    )
    entry = message.limits.entry_for(report) if message.limits else report
    if entry is None:
        return report
    level = logging.ERROR if verdict is Verdict.REJECTED else logging.INFO
    log.log(level, "message %s %s: %s", report.id, verdict, report.detail)
    try:
        await context.store.journal.add(fleet.pools[pool].resource if pool else None, entry)
    except StoreError as error:
        log.error("message %s is not in the journal: %s", report.id, error)
    return report


async def _store_heartbeat(
    context: Context, heartbeat: Heartbeat, sent: datetime, fleet: Fleet
) -> tuple[Verdict, str]:
    """A heartbeat starts no reconcile, and leaves nothing in the journal."""
    pool, at = _pool_for(heartbeat.resource, fleet), min(sent, context.clock())
    if pool is None:
        return Verdict.IGNORED, f"fleet.yaml has no pool for {heartbeat.resource}"
    document = context.store.heartbeats(_member_for(heartbeat.resource, fleet.pools[pool]))
    try:
        await document.update(lambda heartbeats: heartbeats.with_heartbeat(heartbeat.name, at))
    except StoreError as error:  # Not worth a retry, since the agent will send another.
        log.warning("a heartbeat from %s is dropped: %s", pool, error)
        return Verdict.IGNORED, str(error)
    return Verdict.ACCEPTED, f"heard the agent on {heartbeat.name}, of {pool}"


def _pool_for(resource: ResourceId, fleet: Fleet) -> str | None:
    """An unlisted VM goes to the one pool that could have it, which ignores it if it does not."""
    possible = []
    for name, policy in fleet.pools.items():
        pool = policy.resource
        if resource in listed_resources(pool):
            return name
        if has_unlisted_vms(pool) and pool.group_path.lower() == resource.group_path.lower():
            possible.append(name)
    return possible[0] if len(possible) == 1 and resource.type == VM else None


def _member_for(resource: ResourceId, policy: Policy) -> ResourceId:
    """The member of a service that it is, or else the pool."""
    members = (each.resource for each in members_of(policy).values())
    return next((each for each in members if each == resource), policy.resource)


def _refusal_of(request: Request, policy: Policy) -> str | None:
    kind = kind_of(policy.resource)
    if isinstance(policy, Service) and (number := getattr(request, "instance", "")).isdecimal():
        example = f"{next(iter(policy.members.values())).resource.name}_{number}"
        return f"each member of a service numbers its own VMs; give the name, such as {example}"
    if request.action == "repair" and not {Step.RESTART, *policy.repair.steps} & {*kind.steps}:
        return f"{kind.refusal(Step.RESTART)}; ask for {kind.steps[0]}, or list it in repair.steps"
    return kind.refusal(request.action)

"""Takes a message as far as stored state. From there on, no failure of Azure can lose it."""

import hashlib
import logging
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar

from fleetwarden.config.mistakes import did_you_mean, quoted
from fleetwarden.config.request_body import BadRequest, parse_request, read_fields
from fleetwarden.decide.requests import Admission, admit
from fleetwarden.engine.context import Context
from fleetwarden.model.base import one_line
from fleetwarden.model.envelope import Envelope
from fleetwarden.model.policy import Fleet, Policy
from fleetwarden.model.report import RequestReport
from fleetwarden.model.request import EVERY_POOL, Pause, Request, Resume, Verdict
from fleetwarden.model.resource import ResourceId
from fleetwarden.model.state import FleetState, PoolState
from fleetwarden.store.backend import StoreError

log = logging.getLogger(__name__)

State = TypeVar("State", PoolState, FleetState)


@dataclass(frozen=True)
class Letter:
    """A message, read as far as it can be."""

    id: str
    sent: datetime
    reply_to: str | None
    request: Request | BadRequest


def open_letter(envelope: Envelope, now: datetime) -> Letter:
    fields: dict[str, Any] = {}
    sent = envelope.enqueued or now
    request: Request | BadRequest
    try:
        fields = read_fields(envelope.body)
        request = parse_request(fields)
        # A sender's fast clock must not put its request above every later one.
        sent = min(sent, request.time or sent)
    except BadRequest as error:
        request = error
    given_id = fields.get("id") if isinstance(fields.get("id"), str | int) else envelope.id
    request_id = one_line(str(given_id if given_id is not None else "")[:512])
    reply_to = fields.get("reply_to")
    return Letter(
        id=request_id or hashlib.sha256(envelope.body).hexdigest()[:32],
        sent=sent,
        reply_to=reply_to.strip() if isinstance(reply_to, str) else envelope.reply_to,
        request=request,
    )


async def take_in(context: Context, letter: Letter, fleet: Fleet) -> RequestReport:
    request = letter.request
    if isinstance(request, BadRequest):
        return await reject(context, letter, str(request))
    policy = fleet.pools.get(request.pool)
    if policy is None and not (request.pool == EVERY_POOL and isinstance(request, Pause | Resume)):
        hint = did_you_mean(request.pool, fleet.pools)
        return await reject(context, letter, f"fleet.yaml has no pool {quoted(request.pool)}{hint}")
    admission = await _admit(context, letter, request, policy)
    detail = admission.detail
    if policy and policy.mode == "observe" and admission.verdict is Verdict.ACCEPTED:
        detail += "; the pool is in observe mode, so nothing is changed"
    resource = policy.resource if policy else None
    return await _record(context, letter, resource, admission.verdict, detail)


async def reject(context: Context, letter: Letter, why: str) -> RequestReport:
    return await _record(context, letter, None, Verdict.REJECTED, why)


async def _admit(
    context: Context, letter: Letter, request: Request, policy: Policy | None
) -> Admission:
    admissions: list[Admission] = []

    def change(state: State) -> State:
        admission = admit(
            state.orders,
            request,
            policy,
            request_id=letter.id,
            sent=letter.sent,
            now=context.clock(),
        )
        admissions.append(admission)
        return state.but(orders=admission.orders)

    if policy:
        await context.store.pool(policy.resource).update(change)
    else:
        await context.store.fleet.update(change)
    return admissions[-1]


async def _record(
    context: Context, letter: Letter, resource: ResourceId | None, verdict: Verdict, detail: str
) -> RequestReport:
    request = None if isinstance(letter.request, BadRequest) else letter.request
    report = RequestReport(
        at=context.clock(), id=letter.id, status=verdict, detail=one_line(detail), request=request
    )
    level = logging.ERROR if verdict is Verdict.REJECTED else logging.INFO
    log.log(level, "request %s %s: %s", report.id, verdict, report.detail)
    try:
        await context.store.journal.add(resource, report)
    except StoreError as error:
        log.error("request %s is not in the journal: %s", report.id, error)
    return report

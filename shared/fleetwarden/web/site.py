"""Answers a request for a page, or for its JSON. Nothing here writes, or calls Azure."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from http import HTTPStatus
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, Field, ValidationError

from fleetwarden.config.times import BadTime, parse_at
from fleetwarden.engine import Engine
from fleetwarden.engine.queries.history import read_history
from fleetwarden.engine.queries.instance_history import NoSuchInstance, read_instance
from fleetwarden.engine.queries.status import NoSuchPool, find_pool, read_status, time_asked
from fleetwarden.model.base import FleetwardenError, Value
from fleetwarden.model.history import InstanceHistory, PoolHistory
from fleetwarden.model.report import FleetStatus
from fleetwarden.model.state import PoolState
from fleetwarden.model.units import DAY, HOUR, Duration, duration_between, floor_time
from fleetwarden.model.urls import without_secrets
from fleetwarden.report import status_page
from fleetwarden.store.backend import StoreError

_EXPECTED = {
    "span": "a duration from 1h to 31d",
    "format": "html or json",
}


class Query(BaseModel):
    pool: str | None = None
    span: Annotated[Duration, duration_between(HOUR, 31 * DAY)] | None = None
    at: str = ""
    instance: str | None = None
    uid: str | None = None
    """Picks one of several VMs that have had the instance's name."""
    format: Literal["html", "json"] = "html"
    code: str | None = Field(default=None, repr=False)
    """The function key. The host has checked it; it is only passed on to our own links."""


class Problem(Value):
    error: str


class Reply(NamedTuple):
    status: HTTPStatus
    headers: dict[str, str]
    body: bytes


async def respond(engine: Engine, parameters: Mapping[str, str]) -> Reply:
    as_json, links = parameters.get("format") == "json", status_page.Links(parameters.get("code"))

    def problem(status: HTTPStatus, text: str) -> Reply:
        text = without_secrets(text)
        if as_json:
            return _reply(status, "application/json", Problem(error=text).model_dump_json())
        return _reply(status, "text/html", status_page.problem(status, text, links, parameters))

    try:
        query = Query.model_validate(dict(parameters))
    except ValidationError as error:
        key = str(error.errors()[0]["loc"][0])
        return problem(HTTPStatus.BAD_REQUEST, f"{key} takes {_EXPECTED.get(key, 'text')}")
    if query.instance and query.pool is None:
        return problem(HTTPStatus.BAD_REQUEST, "instance goes only with pool")
    try:
        at = parse_at(query.at, "at", engine.context.clock()) if query.at.strip() else None
        found = await _read(engine, query, at)
    except BadTime as error:
        return problem(HTTPStatus.BAD_REQUEST, str(error))
    except (NoSuchPool, NoSuchInstance) as error:
        return problem(HTTPStatus.NOT_FOUND, str(error))
    except FleetwardenError as error:
        return problem(HTTPStatus.SERVICE_UNAVAILABLE, str(error))
    if as_json:
        return _reply(HTTPStatus.OK, "application/json", found.model_dump_json())
    past = at if at and floor_time(at) <= found.at else None
    # In a thread, since a pass may share this event loop.
    page = await asyncio.to_thread(status_page.page, found, links, past)
    return _reply(HTTPStatus.OK, "text/html", page)


async def _read(
    engine: Engine, query: Query, at: datetime | None
) -> FleetStatus | PoolHistory | InstanceHistory:
    if query.pool is None:
        return await read_status(engine, None, 0)
    if not query.instance:
        return await read_history(engine, query.pool, query.span, at)
    store, policy, state = engine.context.store, await find_pool(engine, query.pool), PoolState()
    with suppress(StoreError):  # The journal alone will do.
        state = await store.pool(policy.resource).read()
    at = time_asked(at, "at", state, engine.context.clock())
    return await read_instance(store.journal, query.pool, policy, query.instance, at, query.uid)


def _reply(status: HTTPStatus, kind: str, body: str) -> Reply:
    headers = {
        "Content-Type": f"{kind}; charset=utf-8",
        "Content-Security-Policy": status_page.security_policy(),
        "X-Content-Type-Options": "nosniff",
        # The address can hold the key.
        "Referrer-Policy": "no-referrer",
        "Cache-Control": "no-store",
    }
    return Reply(status, headers, body.encode(errors="replace"))

"""`send` and `test-notification`."""

import asyncio
import json
import logging
import os
import uuid
from pathlib import Path
from typing import Annotated

import typer

from fleetwarden.cli import common
from fleetwarden.cloud.network import Network
from fleetwarden.cloud.webhook import Webhook
from fleetwarden.config import request_body
from fleetwarden.config.text import read_file
from fleetwarden.engine import wall_clock
from fleetwarden.engine.wiring import send_request
from fleetwarden.model.base import ConfigError
from fleetwarden.model.notification import Notification
from fleetwarden.model.settings import Settings


def send(
    action: Annotated[
        str | None, typer.Argument(help="Such as scale, release, protect, restart or pause.")
    ] = None,
    pool: Annotated[str | None, typer.Argument(help="Leave out for the fleet-wide pause.")] = None,
    instances: Annotated[int | None, typer.Option(help="scale: to exactly this size.")] = None,
    by: Annotated[int | None, typer.Option(help="scale: by this step, up or down.")] = None,
    at_least: Annotated[int | None, typer.Option(help="scale: to this size or more.")] = None,
    instance: Annotated[str | None, typer.Option(help="One instance's id or name.")] = None,
    only: Annotated[str | None, typer.Option(help="repair; for resume also rollout.")] = None,
    name: Annotated[
        str | None, typer.Option(help="Only a request of the same name replaces or lifts it.")
    ] = None,
    ttl: Annotated[str | None, typer.Option(help="How long it holds, such as 2h.")] = None,
    reason: Annotated[str | None, typer.Option(help="Why, for the journal.")] = None,
    reply_to: Annotated[str | None, typer.Option(help="A queue for the outcome.")] = None,
    request_id: Annotated[str | None, typer.Option("--id", help="The same id acts once.")] = None,
    file: Annotated[Path | None, typer.Option(help="Take the request from this file.")] = None,
    only_print: Annotated[bool, typer.Option("--print", help="Print it; send nothing.")] = False,
) -> None:
    """Send a request to the queue. For example: send scale web --instances 12 --ttl 2h"""
    flags = {
        "pool": pool,
        "action": action,
        "instances": instances,
        "by": by,
        "at_least": at_least,
        "instance": instance,
        "only": only,
        "name": name,
        "ttl": ttl,
        "reason": reason,
        "reply_to": reply_to,
        "id": request_id,
    }
    try:
        body = read_file(file, request_body.MAX_BYTES) if file else b"{}"
        fields = {"id": str(uuid.uuid4())} | request_body.read_fields(body)
        fields |= {key: value for key, value in flags.items() if value is not None}
        request = request_body.parse_request(fields)
    except request_body.BadRequest as error:
        raise ConfigError(f"not sent: {error}") from None
    if only_print:
        print(json.dumps(fields))
        return
    settings = Settings.load(os.environ)
    common.start_logging(logging.ERROR)
    asyncio.run(send_request(settings, json.dumps(fields).encode()))
    print(f"sent request {request.id} to {settings.requests_queue}")


def send_test() -> None:
    """Send a test message to the webhook in FLEETWARDEN_NOTIFY_URL."""
    settings, now = Settings.load(os.environ), wall_clock()
    network = Network(loopback_only=settings.endpoint is not None)
    webhook = Webhook(settings, network)
    detail = "Alerts will arrive here, once when they start and once when they end."
    test = Notification(id=uuid.uuid4().hex[:16], status="test", since=now, at=now, detail=detail)

    async def send() -> None:
        try:
            await webhook.send(test)
        finally:
            await network.close()

    asyncio.run(send())
    print(f"the webhook took a test notification in the {webhook.format} format")

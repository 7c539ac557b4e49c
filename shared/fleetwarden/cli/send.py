"""`send` and `test-notification`."""

import asyncio
import json
import logging
import os
import sys
import uuid
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Annotated, TextIO

import typer

from fleetwarden.cli import common, wait
from fleetwarden.cloud.network import Network
from fleetwarden.cloud.webhook import Webhook
from fleetwarden.config import request_body
from fleetwarden.config.text import read_file
from fleetwarden.engine import open_engine, wall_clock
from fleetwarden.engine.queries.waiting.request import RequestWatch
from fleetwarden.engine.wiring import send_request
from fleetwarden.model.base import ConfigError
from fleetwarden.model.envelope import Envelope
from fleetwarden.model.notification import Notification
from fleetwarden.model.report import RequestReport
from fleetwarden.model.request import Request, Verdict
from fleetwarden.model.settings import Settings
from fleetwarden.model.waiting import WaitResult
from fleetwarden.report import terminal
from fleetwarden.store.backend import StoreError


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
    waits: Annotated[
        bool, typer.Option("--wait", help="Wait for its whole effect, and fail if it has none.")
    ] = False,
    timeout: wait.Timeout = None,
    config: common.Config = None,
    state: common.State = None,
    endpoint: Annotated[
        str | None,
        typer.Option(metavar="URL", help="The simulator. With no queue set, it is handled here."),
    ] = None,
    as_json: common.AsJson = False,
) -> None:
    """Send a request to the queue. For example: send scale web --instances 12 --ttl 2h"""
    if waits and only_print:
        raise ConfigError("give --wait or --print, not both")
    if not waits and (timeout is not None or as_json):
        raise ConfigError("--timeout and --json go with --wait")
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
    if waits and not isinstance(fields["id"], str):  # Its outcome is found by its id.
        fields["id"] = request.id or str(uuid.uuid4())
        request = request.but(id=fields["id"])
    settings = Settings.load(os.environ, config=config, state=state, endpoint=endpoint)
    delivery = _Delivery(settings, request, json.dumps(fields).encode(), endpoint is not None)
    if waits:
        longest = wait.parse_timeout(timeout)
        common.start_logging(logging.CRITICAL)
        wait.finish(asyncio.run(delivery.send_and_wait(longest)), longest, as_json)
    common.start_logging(logging.ERROR)
    outcome = asyncio.run(delivery.send(sys.stdout))
    raise typer.Exit(1 if outcome and outcome.status is Verdict.REJECTED else 0)


@dataclass(frozen=True)
class _Delivery:
    settings: Settings
    request: Request
    body: bytes
    on_the_simulator: bool

    async def send(self, output: TextIO) -> RequestReport | None:
        """Gives the outcome, if it was handled here."""
        settings = self.settings
        if settings.bus_host or not self.on_the_simulator:
            await send_request(settings, self.body)
            print(f"sent request {self.request.id} to {settings.requests_queue}", file=output)
            return None
        common.check_state(settings.state)
        async with open_engine(settings) as engine:
            await engine.source.current()  # With no queue, it could not be put off for this.
            outcome = await engine.handle(Envelope(self.body))
        assert outcome is not None
        print(terminal.request(outcome).plain, file=output)
        return outcome

    async def send_and_wait(self, longest: timedelta) -> WaitResult:
        common.check_state(self.settings.state)
        async with open_engine(self.settings, acts=False, keeps_last_good=True) as engine:
            try:
                fleet = await engine.source.current(remember=False)
                watch = RequestWatch(
                    engine, fleet, self.request, wait.describe_state(self.settings)
                )
                await watch.before_sending()
            except (ConfigError, StoreError) as error:
                needs = "--wait reads the app's fleet.yaml (--config) and state (--state)"
                raise type(error)(f"not sent, as {needs}: {error}") from None
            await self.send(sys.stderr)
            return await wait.keep_looking(watch.look, longest)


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

"""Handles a request from the queue. Returning completes the message."""

import os

import azure.functions as func

from fleetwarden.model.envelope import Envelope
from fleetwarden.model.settings import BUS, Settings
from functions.app_engine import app_engine

blueprint = func.Blueprint()

# Not Settings.load: a bad setting elsewhere would leave the app with no functions to report it.
_QUEUE = os.environ.get("FLEETWARDEN_REQUESTS_QUEUE", "").strip() or Settings.requests_queue


@blueprint.service_bus_queue_trigger(arg_name="message", queue_name=_QUEUE, connection=BUS)
async def handle_request(message: func.ServiceBusMessage) -> None:
    envelope = Envelope.delivered(
        message.get_body(),
        message.message_id,
        message.enqueued_time_utc,
        message.reply_to,
        message.application_properties or message.user_properties,
    )
    await (await app_engine()).handle(envelope)

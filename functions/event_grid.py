"""Handles Event Grid's events, from a queue that no VM can send to."""

import os

import azure.functions as func

from fleetwarden.model.settings import BUS, EVENT_GRID_QUEUE
from functions.app_engine import flushed_engine
from functions.queues import envelope

blueprint = func.Blueprint()

# A deployment without the queue gets no trigger, which could only fail.
if _QUEUE := os.environ.get(EVENT_GRID_QUEUE, "").strip():

    @blueprint.service_bus_queue_trigger(arg_name="message", queue_name=_QUEUE, connection=BUS)
    async def handle_event_grid(message: func.ServiceBusMessage) -> None:
        async with flushed_engine() as engine:
            await engine.handle_event_grid(envelope(message))

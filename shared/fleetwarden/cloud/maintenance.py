"""Tells Azure to go ahead with a scheduled event."""

from fleetwarden.cloud.access import Azure
from fleetwarden.model.action import Acknowledge

API = {"api-version": "2023-10-01-preview"}


async def acknowledge_event(azure: Azure, errand: Acknowledge) -> None:
    event = f"{errand.resource}/providers/Microsoft.Maintenance/scheduledevents/{errand.event_id}"
    await azure.write("POST", f"{event}/acknowledge", API)

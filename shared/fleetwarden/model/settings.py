"""Where things are: the app's settings, which flags may override."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from fleetwarden.model.alerts import RUNBOOK
from fleetwarden.model.base import ConfigError
from fleetwarden.model.urls import is_loopback, is_url

BUS = "FLEETWARDEN_BUS"
"""The name of the Service Bus connection, shared with the trigger's binding."""
REQUESTS_QUEUE = "FLEETWARDEN_REQUESTS_QUEUE"
EVENTS_QUEUE = "FLEETWARDEN_EVENTS_QUEUE"
EVENT_GRID_QUEUE = "FLEETWARDEN_EVENT_GRID_QUEUE"
BATCHES_QUEUE = "FLEETWARDEN_BATCHES_QUEUE"
FAN_OUT_ABOVE = "FLEETWARDEN_FAN_OUT_ABOVE"
LIST_PRICES = "FLEETWARDEN_LIST_PRICES"
NOTIFY_URL = "FLEETWARDEN_NOTIFY_URL"
NOTIFY_FORMAT = "FLEETWARDEN_NOTIFY_FORMAT"
RUNBOOK_URL = "FLEETWARDEN_RUNBOOK_URL"
HEADER_PREFIX = "FLEETWARDEN_HEADER_"
INSIGHTS = "APPLICATIONINSIGHTS_CONNECTION_STRING"
INSIGHTS_IDENTITY = "APPLICATIONINSIGHTS_AUTHENTICATION_STRING"

_VARIABLES = {
    "config": "FLEETWARDEN_CONFIG",
    "state": "FLEETWARDEN_STATE",
    "cloud": "FLEETWARDEN_CLOUD",
    "endpoint": "FLEETWARDEN_ENDPOINT",
    "requests_queue": REQUESTS_QUEUE,
    "events_queue": EVENTS_QUEUE,
    "event_grid_queue": EVENT_GRID_QUEUE,
    "rejected_queue": "FLEETWARDEN_REJECTED_QUEUE",
    "batches_queue": BATCHES_QUEUE,
    "fan_out_above": FAN_OUT_ABOVE,
    "list_prices": LIST_PRICES,
    "bus_connection": BUS,
    "bus_namespace": f"{BUS}__fullyQualifiedNamespace",
    "client_id": "AZURE_CLIENT_ID",
    "notify_url": NOTIFY_URL,
    "notify_format": NOTIFY_FORMAT,
    "runbook_url": RUNBOOK_URL,
    "insights": INSIGHTS,
    "insights_identity": INSIGHTS_IDENTITY,
    "app_name": "WEBSITE_SITE_NAME",
}


def _pairs(connection_string: str) -> list[tuple[str, str]]:
    parts = [part.partition("=") for part in connection_string.split(";") if part.strip()]
    return [(key.strip().lower(), value.strip()) for key, _, value in parts]


def read_pairs(connection_string: str) -> dict[str, str]:
    """By key, in lower case."""
    return dict(_pairs(connection_string))


@dataclass(frozen=True)
class Settings:
    config: str = field(default="fleet.yaml", repr=False)
    state: str = field(default=".fleetwarden", repr=False)
    cloud: str = "AzureCloud"
    endpoint: str | None = None
    requests_queue: str = "fleetwarden-requests"
    events_queue: str = "fleetwarden-events"
    event_grid_queue: str | None = None
    rejected_queue: str = "fleetwarden-rejected"
    batches_queue: str | None = None
    fan_out_above: str = "200"
    list_prices: str = "on"
    bus_connection: str | None = field(default=None, repr=False)
    bus_namespace: str | None = None
    client_id: str | None = None
    notify_url: str | None = field(default=None, repr=False)
    notify_format: str | None = None
    runbook_url: str = RUNBOOK
    insights: str | None = field(default=None, repr=False)
    insights_identity: str | None = None
    app_name: str = "fleetwarden"
    hosted: bool = False
    """Running in Azure, with a managed identity."""
    header_values: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)
    """The settings that a signal may send as headers."""

    @classmethod
    def load(cls, environment: Mapping[str, str], **flags: str | None) -> Self:
        given = {name: environment.get(key, "").strip() for name, key in _VARIABLES.items()}
        chosen = {name: value for name, value in given.items() if value}
        # An empty flag is kept, and refused: an unset shell variable must not mean real Azure.
        chosen |= {name: value for name, value in flags.items() if value is not None}
        headers = {k: v.strip() for k, v in environment.items() if k.startswith(HEADER_PREFIX)}
        return cls(**chosen, hosted="IDENTITY_ENDPOINT" in environment, header_values=headers)

    def __post_init__(self) -> None:
        if not (self.config and self.state):
            raise ConfigError("the config and state locations must not be empty")
        if re.search(
            r"(?i)AccountName=|AccountKey=|UseDevelopmentStorage=", self.config + self.state
        ):
            raise ConfigError("the config and state are paths or URLs, not connection strings")
        self._check_queues()
        if self.list_prices.lower() not in ("on", "off"):
            raise ConfigError(f"{LIST_PRICES} must be on or off")
        if self.endpoint is None:
            return
        if not is_loopback(self.endpoint):
            raise ConfigError(
                "the endpoint must be a loopback address, such as http://127.0.0.1:8640"
            )
        # What a simulator shows must never reach a real fleet's state or queue.
        for name, place in ("config", self.config), ("state", self.state):
            if is_url(place) and not is_loopback(place):
                raise ConfigError(f"with an endpoint, the {name} must be local or on loopback")
        if self.bus_host and not is_loopback(f"http://{self.bus_host}"):
            raise ConfigError(f"with an endpoint, {BUS} must be unset or on loopback")

    def _check_queues(self) -> None:
        queues = [self.requests_queue, self.events_queue, self.rejected_queue]
        queues += filter(None, [self.event_grid_queue, self.batches_queue])
        if len({queue.lower() for queue in queues}) < len(queues):
            raise ConfigError(
                "the requests, events, Event Grid, rejected and batches queues must differ"
            )
        if not re.fullmatch("[0-9]{1,9}", self.fan_out_above):
            raise ConfigError(f"{FAN_OUT_ABOVE} must be a number of pools, such as 200")

    @property
    def reads_list_prices(self) -> bool:
        return self.list_prices.lower() == "on"

    @property
    def bus_host(self) -> str | None:
        if not self.bus_connection:
            return self.bus_namespace
        hosts = [value for key, value in _pairs(self.bus_connection) if key == "endpoint"]
        if len(hosts) != 1:  # Of two, we might check one and call the other.
            raise ConfigError(f"{BUS} is not a Service Bus connection string")
        return hosts[0].removeprefix("sb://").rstrip("/")

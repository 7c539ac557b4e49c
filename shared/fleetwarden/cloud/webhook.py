"""Posts a notification to Teams, Slack or a plain webhook.

The URL is a secret, so never quote it. Each format sends the text as plain text, never as markup.
"""

import html
import re
from collections.abc import Callable
from urllib.parse import urlsplit

from yarl import URL

from fleetwarden.cloud.network import HOOK_SECONDS, REFUSED, Network, NotAsked
from fleetwarden.model.base import ConfigError, FleetwardenError
from fleetwarden.model.notification import Notification
from fleetwarden.model.settings import NOTIFY_FORMAT, NOTIFY_URL, Settings
from fleetwarden.model.units import show_time
from fleetwarden.model.urls import is_loopback

_HOSTS = {
    "slack": (".slack.com", ".slack-gov.com"),
    "teams": (".powerplatform.com", ".logic.azure.com", ".logic.azure.us", ".webhook.office.com"),
}

Body = dict[str, object]


class NotDelivered(FleetwardenError):
    """The webhook did not take a notification."""


class Webhook:
    def __init__(self, settings: Settings, network: Network) -> None:
        self._url, self._network = settings.notify_url or "", network
        self._runbook, host = settings.runbook_url, _host(self._url)
        if settings.endpoint and not is_loopback(self._url):
            raise ConfigError(f"with an endpoint, {NOTIFY_URL} must be on loopback")
        usual = next((name for name, ends in _HOSTS.items() if host.endswith(ends)), "webhook")
        self.format = (settings.notify_format or usual).lower()
        if self.format not in BODIES:
            raise ConfigError(f"{NOTIFY_FORMAT} must be one of {', '.join(BODIES)}")

    async def send(self, notification: Notification) -> None:
        body = BODIES[self.format](notification, _link(notification, self._runbook))
        exact = URL(self._url, encoded=True)  # Respelling its escapes could break a signature.
        try:
            status = await self._network.post(exact, body, verify_tls=True)
        except NotAsked as error:
            raise NotDelivered(f"the webhook cannot be called: {error}") from None
        if status is None:
            raise NotDelivered(f"the webhook gave no answer in {HOOK_SECONDS} s")
        if status == REFUSED:
            raise NotDelivered("the connection to the webhook was refused, lost or not trusted")
        if not 200 <= status < 300:
            raise NotDelivered(f"the webhook answered {status} to the {self.format} format")


def _host(url: str) -> str:
    if not url:
        raise ConfigError(f"set {NOTIFY_URL} to a Teams, Slack or plain webhook's URL")
    if url.startswith("@Microsoft.KeyVault"):
        raise ConfigError(f"{NOTIFY_URL} is a Key Vault reference that Azure has not resolved")
    if not re.fullmatch("[!-~]+", url):
        raise ConfigError(f"{NOTIFY_URL} holds a space, a line break or a character outside ASCII")
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts.hostname.encode("idna").decode()
    except ValueError:
        pass
    raise ConfigError(f"{NOTIFY_URL} is not an http or https URL")


def _link(notification: Notification, runbook: str) -> str | None:
    return notification.alert and f"{runbook}#{notification.alert.replace('_', '-')}"


def _footer(notification: Notification, link: str | None) -> str:
    parts = show_time(notification.at), notification.resource, notification.code, link
    return " | ".join(filter(None, parts))


def _plain(notification: Notification, link: str | None) -> Body:
    return {"title": notification.title, **notification.model_dump(mode="json"), "runbook": link}


def _slack(notification: Notification, link: str | None) -> Body:
    def plain(text: str) -> Body:
        return {"type": "plain_text", "text": text, "emoji": False}

    return {
        "text": html.escape(notification.title, quote=False),
        "mrkdwn": False,
        "blocks": [
            {"type": "header", "text": plain(notification.title)},
            {"type": "section", "text": plain(notification.detail)},
            {"type": "context", "elements": [plain(_footer(notification, link))]},
        ],
    }


def _teams(notification: Notification, link: str | None) -> Body:
    def plain(text: str, **style: object) -> Body:
        # A TextRun, unlike a TextBlock, takes no Markdown. It does expand {{DATE(...)}}.
        run = {"type": "TextRun", "text": re.sub(r"\{(?=\{)", "{ ", text), **style}
        return {"type": "RichTextBlock", "inlines": [run]}

    colour = "Attention" if notification.status == "started" else "Good"
    card = {
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": [
            plain(notification.title, weight="Bolder", size="Medium", color=colour),
            plain(notification.detail),
            plain(_footer(notification, link), size="Small", isSubtle=True),
        ],
    }
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
    return {"type": "message", "attachments": [attachment]}


BODIES: dict[str, Callable[[Notification, str | None], Body]] = {
    "teams": _teams,
    "slack": _slack,
    "webhook": _plain,
}

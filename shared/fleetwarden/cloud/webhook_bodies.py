"""A notification in each receiver's format. Its text is never taken for markup."""

import html
import re
from collections.abc import Callable

from fleetwarden.model.notification import Notification
from fleetwarden.model.units import show_time

Body = dict[str, object]


def _footer(notification: Notification) -> str:
    runbook = notification.alert and f"docs/runbook.md#{notification.alert.replace('_', '-')}"
    return " | ".join(filter(None, [show_time(notification.at), notification.resource, runbook]))


def _plain(notification: Notification) -> Body:
    return {"title": notification.title, **notification.model_dump(mode="json")}


def _slack(notification: Notification) -> Body:
    def plain(text: str) -> Body:
        return {"type": "plain_text", "text": text, "emoji": False}

    return {
        "text": html.escape(notification.title, quote=False),
        "mrkdwn": False,
        "blocks": [
            {"type": "header", "text": plain(notification.title)},
            {"type": "section", "text": plain(notification.detail)},
            {"type": "context", "elements": [plain(_footer(notification))]},
        ],
    }


def _teams(notification: Notification) -> Body:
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
            plain(_footer(notification), size="Small", isSubtle=True),
        ],
    }
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
    return {"type": "message", "attachments": [attachment]}


BODIES: dict[str, Callable[[Notification], Body]] = {
    "teams": _teams,
    "slack": _slack,
    "webhook": _plain,
}

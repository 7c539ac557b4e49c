"""Failures to inject into chosen calls."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from fleetwarden.sim.limits import LIST_VMS, REMAINING, throttling_error
from fleetwarden.sim.messages import Refusal, Request, Response
from fleetwarden.sim.series import value_at


@dataclass(eq=False)
class Fault:
    method: str | None = None
    path: str = ""  # a regular expression, searched without regard to case
    status: int | None = 500  # None lets the call go on, after `before`
    code: str = "InternalServerError"
    message: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    body: Any = None  # replaces the error: a JSON value, text, or a function of the time
    times: int | None = None
    until: datetime | None = None
    applied: bool = False  # the call takes effect, and only its reply is replaced
    drop: bool = False  # the connection closes with no reply
    before: Callable[[], object] | None = None

    def matches(self, request: Request, now: datetime) -> bool:
        return (
            (self.times is None or self.times > 0)
            and (self.until is None or now < self.until)
            and (self.method is None or self.method.upper() == request.method)
            and re.search(self.path, request.path, re.IGNORECASE) is not None
        )

    def fire(self) -> None:
        if self.times is not None:
            self.times -= 1
        if self.before:
            self.before()

    def reply(self, now: datetime) -> Response | None:
        if self.drop or not self.status:
            return None
        body = value_at(self.body, now)
        if body is None:
            body = Refusal(self.status, self.code, self.message).wrapped().body
        headers = {name.lower(): text for name, text in self.headers.items()}
        return Response(self.status, body, headers)


def throttled(seconds: int, **fault_fields: Any) -> Fault:
    """Compute's 429, asking for a wait of `seconds`. Set `times` or `until` to make it end."""
    group, allowed = LIST_VMS.name, LIST_VMS.per_subscription
    headers = {"retry-after": str(seconds), REMAINING: f"Microsoft.Compute/{group};0"}
    fields: dict[str, Any] = {
        "status": 429,
        "body": lambda now: throttling_error(group, allowed, now, seconds),
        **fault_fields,
        "headers": headers | fault_fields.get("headers", {}),
    }
    return Fault(**fields)

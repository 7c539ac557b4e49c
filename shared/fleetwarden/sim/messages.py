"""HTTP requests and replies, free of any transport."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

Document = dict[str, Any]


class Request:
    """One HTTP request. `url` is absolute; links in the reply point at its origin."""

    def __init__(
        self, method: str, url: str, headers: Mapping[str, str] | None = None, body: bytes = b""
    ) -> None:
        self.origin, self.path, query = _parse_url(url)
        self.method, self.query = method.upper(), dict(query)
        self.headers = {name.lower(): value for name, value in (headers or {}).items()}
        self.body = _parse_json(body)
        self._options = {name.lower(): value for name, value in self.query.items()}

    def option(self, name: str, default: str = "") -> str:
        """A query parameter, by its lower-case name."""
        return self._options.get(name) or default

    def document(self) -> Document:
        if not isinstance(self.body, dict):
            raise Refusal(400, "InvalidRequestContent", "The body must be a JSON object.")
        return self.body


@dataclass
class Response:
    """`body` is a JSON value, text, or None. Header names are in lower case."""

    status: int
    body: Any = None
    headers: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if isinstance(self.body, dict | list):
            self.headers.setdefault("content-type", "application/json; charset=utf-8")

    @property
    def content(self) -> bytes:
        if self.body is None:
            return b""
        return (self.body if isinstance(self.body, str) else json.dumps(self.body)).encode()


@dataclass(frozen=True, slots=True)
class Call:
    """A request as received. `status` is None when the connection was dropped instead."""

    at: datetime
    method: str
    path: str
    query: dict[str, str]
    headers: dict[str, str]
    body: Any
    status: int | None


class Refusal(Exception):
    """Raised wherever Azure would say no; the route decides how the error is written."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code, self.message = status, code, message

    def wrapped(self) -> Response:
        return Response(self.status, {"error": self.bare().body})

    def bare(self) -> Response:
        return Response(self.status, {"code": self.code, "message": self.message})


def bad_request(message: str) -> Refusal:
    return Refusal(400, "BadRequest", message)


def invalid(message: str) -> Refusal:
    return Refusal(400, "InvalidParameter", message)


def not_allowed(message: str) -> Refusal:
    return Refusal(409, "OperationNotAllowed", message)


@lru_cache(maxsize=1024)  # Most calls are made again each minute.
def _parse_url(url: str) -> tuple[str, str, list[tuple[str, str]]]:
    parts = urlsplit(url)
    # Clients that put a resource id after a slash send two, which ARM accepts.
    path = "/" + unquote(parts.path).strip("/")
    return f"{parts.scheme}://{parts.netloc}", path, parse_qsl(parts.query, keep_blank_values=True)


def _parse_json(body: bytes) -> Any:
    try:
        return json.loads(body) if body else None
    except ValueError:
        return None

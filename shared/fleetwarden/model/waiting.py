"""What `wait` and `send --wait` have found."""

from typing import Literal, Self

from fleetwarden.model.base import Value
from fleetwarden.model.report import PoolReport, RequestReport


class WaitResult(Value):
    status: Literal["done", "failed", "not_yet"]
    """`failed` is final. `not_yet` is what stands when the time is up."""
    code: str
    """Stable, for programs."""
    text: str
    serving: int | None = None
    """Healthy and staying; for a service, in weights. None without a recent pass that read it."""
    last: PoolReport | None = None
    """The pool's last pass, however old."""
    outcome: RequestReport | None = None
    """Of the request. For a retry, that of its first delivery."""

    @classmethod
    def done(cls, code: str, text: str) -> Self:
        return cls(status="done", code=code, text=text)

    @classmethod
    def failed(cls, code: str, text: str) -> Self:
        return cls(status="failed", code=code, text=text)

    @classmethod
    def not_yet(cls, code: str, text: str) -> Self:
        return cls(status="not_yet", code=code, text=text)

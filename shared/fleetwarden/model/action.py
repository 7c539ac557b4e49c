"""What a pass does to a pool, and the words that explain it."""

from typing import Annotated, Literal

from pydantic import Field

from fleetwarden.model.base import Value


class Reason(Value):
    code: str
    """Stable, for programs."""
    text: str
    alert: bool = False
    """Someone should look."""


class Grow(Value):
    kind: Literal["grow"] = "grow"
    count: Annotated[int, Field(gt=0)]
    capacity: int
    """The capacity to write."""
    size: int
    """The pool's size once they have all arrived."""
    etag: str | None = None

    def __str__(self) -> str:
        return f"add {self.count}"


class Member(Value):
    id: Annotated[str, Field(pattern=r"^[^*]+$")]  # To Azure, "*" can mean every instance.
    uid: str
    name: str


class Remove(Value):
    kind: Literal["remove"] = "remove"
    instances: Annotated[tuple[Member, ...], Field(min_length=1)]
    force: bool = False

    def __str__(self) -> str:
        names = [member.name for member in self.instances]
        more = f" and {len(names) - 8} more" if len(names) > 8 else ""
        return f"remove {', '.join(names[:8])}{more}"


Action = Annotated[Grow | Remove, Field(discriminator="kind")]

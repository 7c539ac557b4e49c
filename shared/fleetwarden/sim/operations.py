"""Work that Azure has accepted and finishes later."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

PREEMPTED = "OperationPreempted"


@dataclass(eq=False)
class Operation:
    name: str
    started: datetime
    ended: datetime | None = None
    error_code: str | None = None

    @property
    def status(self) -> Literal["InProgress", "Succeeded", "Failed", "Canceled"]:
        if not self.ended:
            return "InProgress"
        if self.error_code == PREEMPTED:
            return "Canceled"
        return "Failed" if self.error_code else "Succeeded"

    def end(self, now: datetime, error_code: str | None) -> None:
        """The first ending stands: a preempted operation stays so when its work is done."""
        if not self.ended:
            self.ended, self.error_code = now, error_code


@dataclass
class Upgrade:
    started: datetime
    ends: datetime

"""What reads of a scale set show, which may be how it was a while ago."""

from collections import deque
from dataclasses import dataclass, replace
from datetime import datetime

from fleetwarden.sim.vm import VM


@dataclass(frozen=True)
class View:
    capacity: int
    etag: str
    provisioning: str
    vms: list[VM]


class PastViews:
    def __init__(self) -> None:
        self._views: deque[tuple[datetime, View]] = deque()

    def record(self, since: datetime, view: View) -> None:
        if not self._views or self._views[-1][1] != view:
            self._views.append((since, replace(view, vms=[replace(vm) for vm in view.vms])))

    def forget_before(self, moment: datetime) -> None:
        while len(self._views) > 1 and self._views[1][0] <= moment:
            self._views.popleft()

    def at(self, moment: datetime) -> View:
        """The view in force at `moment`; the oldest one stands for all earlier times."""
        self.forget_before(moment)
        return self._views[0][1]

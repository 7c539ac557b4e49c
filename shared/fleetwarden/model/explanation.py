"""Why a pool was as it was, and what a decision comes to when it is made again."""

from pydantic import computed_field

from fleetwarden.model.base import Value
from fleetwarden.model.reason import Reason
from fleetwarden.model.report import PoolReport
from fleetwarden.model.units import Time


class Wait(Value):
    reason: Reason
    since: Time
    or_earlier: bool = False
    """The journal was read no further back."""


class Change(Value):
    ours: bool
    decision: PoolReport
    """The decision that made the change or, if it was not ours, the first that saw it."""
    before: PoolReport | None = None
    """The last decision before a change that was not ours."""


class Explanation(Value):
    pool: str
    at: Time
    notes: tuple[Reason, ...] = ()
    decision: PoolReport | None = None
    """The one in force. Passes that decided alike are not journaled."""
    last_pass: Time | None = None
    would_run: int | None = None
    demand: float | None = None
    saturated: bool = False
    """Both as in a `PoolSummary`."""
    change: Change | None = None
    waits: tuple[Wait, ...] = ()


class Rerun(Value):
    journaled: PoolReport
    replayed: PoolReport
    changed_keys: tuple[str, ...] = ()
    """The keys of the policy that differ from the recorded one."""
    unrecorded: tuple[Reason, ...] = ()
    """What the changed policy needs, and was not read at the time."""
    by_earlier_release: bool = False
    """Its reasons may be worded otherwise, so only their codes are compared."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def same(self) -> bool:
        if self.by_earlier_release:
            return _without_words(self.journaled) == _without_words(self.replayed)
        return self.journaled == self.replayed


def _without_words(report: PoolReport) -> PoolReport:
    reasons, events = ({r.code for r in each} for each in (report.reasons, report.events))
    return report.but(reasons=reasons, events=events)


class Replay(Value):
    pool: str
    notes: tuple[Reason, ...] = ()
    decisions: tuple[Rerun, ...]
    """More than one if the pass decided again at the same time."""

    @property
    def failed(self) -> bool:
        return bool(self.notes) or any(
            each.unrecorded or not (each.same or each.changed_keys) for each in self.decisions
        )

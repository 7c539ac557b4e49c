"""A request that the app has stored, and what can keep any such request from having effect."""

from dataclasses import dataclass
from datetime import datetime

from fleetwarden.decide.pool.admission import admit
from fleetwarden.decide.pool.request_text import describe_pauses
from fleetwarden.engine.queries.waiting.pool import Look
from fleetwarden.model.reason import Reason
from fleetwarden.model.report import RequestReport
from fleetwarden.model.request import Request, Verdict
from fleetwarden.model.state import Overrides
from fleetwarden.model.units import show_time
from fleetwarden.model.waiting import WaitResult


@dataclass(frozen=True)
class Admitted:
    request: Request
    sent: datetime
    outcome: RequestReport | None
    """None if the journal does not have it."""
    look: Look | None
    """None for a request to every pool."""
    fleet: Overrides
    now: datetime

    @property
    def pool(self) -> Look:
        assert self.look, "only a pause or a resume can be for every pool"
        return self.look

    @property
    def overrides(self) -> Overrides:
        return self.look.state.overrides if self.look else self.fleet

    @property
    def detail(self) -> str:
        return self.outcome.detail if self.outcome else "the request is stored"

    @property
    def has_had_a_pass(self) -> bool:
        last = self.pool.state.last
        return bool(last and last.at >= (self.outcome.at if self.outcome else self.sent))

    @property
    def doubt(self) -> WaitResult | None:
        """Why the last pass does not show what came of it."""
        if self.pool.doubt or self.has_had_a_pass:
            return self.pool.doubt
        text = f"the request is stored, and {self.pool.name} has had no pass since"
        return WaitResult.not_yet("no_pass", text)

    @property
    def pauses(self) -> list[Reason]:
        own = describe_pauses(self.overrides, self.look.name, self.now) if self.look else []
        return describe_pauses(self.fleet, "every pool", self.now) + own

    @property
    def ended(self) -> WaitResult | None:
        """A request stands for as long as a first delivery of it would be admitted."""
        policy = self.look.policy if self.look else None
        again = admit(
            self.overrides, self.request, policy, request_id="", sent=self.sent, now=self.now
        )
        if again.verdict is Verdict.SUPERSEDED:
            return WaitResult.failed(again.verdict, f"the request was superseded: {again.detail}")
        if again.verdict is Verdict.EXPIRED and (ttl := getattr(self.request, "ttl", None)):
            text = f"the request expired: its ttl ran out at {show_time(self.sent + ttl)}"
            return WaitResult.failed(again.verdict, text)
        return None

    @property
    def observed(self) -> WaitResult | None:
        # The app's word counts, and not our copy of fleet.yaml. A retry's outcome may be old.
        if self.has_had_a_pass:
            observes = self.pool.last.mode == "observe"
        else:
            observes = self.detail.endswith("observe mode, so nothing is changed")
        text = f"{self.pool.name} is in observe mode, so nothing is changed"
        return WaitResult.failed("observe_mode", text) if observes else None

    @property
    def paused(self) -> WaitResult | None:
        if not (pauses := [each.text for each in self.pauses if each.code == "paused"]):
            return None
        text = "; ".join([*pauses, "the request stands, and acts only after a resume"])
        return WaitResult.failed("paused", text)

"""In observe mode, what ran against what we would have run."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from fleetwarden.decide.sizing.shadow import unscalable_rule
from fleetwarden.model.estimate import is_compared, is_enough
from fleetwarden.model.history import Comparison, Timeline, Usage
from fleetwarden.model.policy import Policy
from fleetwarden.model.reason import Reason
from fleetwarden.model.series import Moment, minute_of
from fleetwarden.model.state import PoolState
from fleetwarden.model.units import MINUTE, show_duration


def compare(moments: Sequence[Moment], timeline: Timeline) -> Comparison | None:
    if not (observed := [each for each in moments if each.would_run is not None]):
        return None
    compared, first = list(filter(is_compared, observed)), minute_of(timeline.start)
    demand = [timeline.demand[each.minute - first] or 0 for each in compared]

    def usage(counts: list[tuple[int | None, int | None]]) -> Usage:
        pairs = zip(demand, counts, strict=True)
        above = sum(max(0, load - (serving or 0)) for load, (_, serving) in pairs)
        return Usage(
            vm_hours=sum(size or 0 for size, _ in counts) / 60,
            above_target=above / sum(demand) if any(demand) else None,
        )

    no_signal, no_pass = len(observed) - len(compared), _minutes_unread(moments)
    return Comparison(
        minutes=len(compared),
        ran=usage([(each.size, each.serving) for each in compared]),
        would_run=usage([(each.would_run, each.would_serve) for each in compared]),
        no_signal_minutes=no_signal,
        no_pass_minutes=no_pass,
        enough=is_enough(len(compared) / 60, (no_signal + no_pass) / 60),
    )


def _minutes_unread(moments: Sequence[Moment]) -> int:
    """From each pass in observe mode to the next that read the pool, or to the last of all."""
    read = [each for each in moments if each.size is not None]
    return sum(
        following.minute - each.minute - 1
        for each, following in pairwise([*read, Moment(moments[-1].minute + 1)])
        if each.would_run is not None
    )


def caveats(policy: Policy, state: PoolState, moments: Sequence[Moment]) -> Iterator[Reason]:
    """They go with the comparison, which stays for as long as the span has observed minutes."""
    if policy.mode == "observe" and (why := _why_no_estimate(policy, state)):
        yield Reason(code="no_estimate", text=f"there is no estimate: {why}")
    if all(each.would_run is None for each in moments):
        return
    if pegged := sum(each.pegged and is_compared(each) for each in moments):
        text = (
            f"the pool was saturated for {show_duration(pegged * MINUTE)}, which hid demand: "
            "we would have run more than this shows"
        )
        yield Reason(code="saturated", text=text, alert=True)
    if not (policy.signals or policy.every_rule):
        text = "the pool has no signals or rules, so we would only keep it within its limits"
        yield Reason(code="bounds_only", text=text)
    for label in dict.fromkeys(
        signal.label
        for signal in (*policy.signals, *(rule.signal for rule in policy.every_rule))
        if signal.is_total(policy.resource) or not signal.azure_metric
    ):
        text = f"{label} is taken as it was; if it is a backlog, another size would have changed it"
        yield Reason(code="taken_as_it_was", text=text)


def _why_no_estimate(policy: Policy, state: PoolState) -> str | None:
    if rule := unscalable_rule(policy):
        return f"{rule.signal.label} cannot be told for another size"
    if state.last and state.last.mode == "observe" and not (state.last.failed or state.shadow):
        return "this pool's size is fixed, or set by its own service"
    return None

"""Observe mode's comparison in words, alike for VM-hours and for money."""

from collections.abc import Iterator

from fleetwarden.model.estimate import VERDICT_AFTER
from fleetwarden.model.history import Comparison
from fleetwarden.model.units import MINUTE, show_duration


def show_hours(hours: float) -> str:
    minutes = round(60 * hours)
    return show_duration(minutes * MINUTE) if minutes else "0m"


def show_share(share: float | None) -> str:
    if share is None:
        return "unknown"
    return "under 0.01%" if 0 < share < 0.0001 else f"{share:.2%}"


def shortfall(ours: float | None, theirs: float | None) -> str:
    if ours is None or theirs is None:
        return "with no demand measured in that time"
    return f"with {show_share(ours)} of demand above target, against {show_share(theirs)} as it ran"


def saturated(hours: float) -> str:
    return f"saturation hid demand for {show_hours(hours)}, so we would have run more than this"


def no_verdict(hours: float, left_out_hours: float) -> str:
    compared, observed = show_hours(hours), show_hours(hours + left_out_hours)
    if left_out_hours and not hours:
        return (
            f"no verdict, as demand was not measured in the {observed} observed; that takes a "
            "signal that can be read, or a scale-out rule on an average for each instance"
        )
    part = compared if compared == observed else f"{compared} of the {observed} observed"
    return (
        f"no verdict, as only {part} could be compared; it takes at least "
        f"{show_duration(VERDICT_AFTER)}, and half of the time observed"
    )


def verdict(comparison: Comparison) -> str:
    ran, ours, hours = comparison.ran, comparison.would_run, comparison.minutes / 60
    if not comparison.enough:
        left_out = comparison.no_signal_minutes + comparison.no_pass_minutes
        return f"There is {no_verdict(hours, left_out / 60)}."
    change = ours.vm_hours - ran.vm_hours
    if not ran.vm_hours:
        amount = f"{change:,.1f} more"
    elif (share := abs(change) / ran.vm_hours) > 0.005:
        amount = f"{share:.0%} {'fewer' if change < 0 else 'more'}"
    else:
        amount = "as many"
    return (
        f"In {show_hours(hours)} compared, we would have run {amount} VM-hours, "
        f"{shortfall(ours.above_target, ran.above_target)}."
    )


def left_out(comparison: Comparison) -> Iterator[str]:
    for minutes, lack in (
        (comparison.no_signal_minutes, "no measured demand"),
        (comparison.no_pass_minutes, "no pass that could read the pool"),
    ):
        if minutes:
            yield f"{show_hours(minutes / 60)} with {lack}"

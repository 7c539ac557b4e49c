"""Adds each pass in observe mode to what following us would have saved, and to its shortfall."""

from fleetwarden.model.cost import Spending
from fleetwarden.model.estimate import Estimate, is_compared
from fleetwarden.model.series import LONGEST_GAP_FILLED, Moment, minute_of
from fleetwarden.model.units import HOUR


def with_estimate(before: Spending | None, after: Spending, moment: Moment | None) -> Spending:
    """`after` has this pass's rates, and the other totals."""
    # Before format 7 the total counted time with no signal, so such a one starts again.
    saved = before.total.would_save if before and before.estimate else None
    if moment is None or moment.would_run is None:
        return after.but(total=after.total.but(would_save=saved), unsettled=())
    earlier = before.unsettled if before else ()
    oldest = moment.minute - moment.demand_age - LONGEST_GAP_FILLED
    unsettled = [each for each in earlier if oldest <= each.minute < moment.minute]
    unsettled += [moment] if is_compared(moment) else []

    parts = [after.estimate] if after.estimate else []
    if before:
        hours = (after.at - before.at) / HOUR
        first, last = before.hourly.would_save, after.hourly.would_save
        is_unbroken = minute_of(after.at) - minute_of(before.at) - 1 <= LONGEST_GAP_FILLED
        if before.estimate and is_unbroken and first is not None and last is not None:
            saved = (saved or 0) + hours * (first + last) / 2
            parts.append(_compare(hours, moment, unsettled))
        else:
            parts.append(Estimate(left_out_hours=hours))
    return after.but(
        total=after.total.but(would_save=saved),
        estimate=Estimate.total(parts),
        unsettled=tuple(unsettled),
    )


def _compare(hours: float, moment: Moment, unsettled: list[Moment]) -> Estimate:
    """Demand is known only minutes later, so it is held against what served then."""
    time = Estimate(hours=hours, saturated_hours=hours * moment.pegged)
    then = [each for each in unsettled if each.minute <= moment.minute - moment.demand_age]
    if not (then and (demand := moment.demand)):
        return time
    return time.but(
        demand=demand * hours,
        above_target=max(0, 1 - (then[-1].serving or 0) / demand),
        would_be_above_target=max(0, 1 - (then[-1].would_serve or 0) / demand),
    )

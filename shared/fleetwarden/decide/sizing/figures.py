"""The figures of one pass that the charts are drawn from."""

from collections.abc import Iterator
from dataclasses import replace

from fleetwarden.decide.pool.status import PoolStatus
from fleetwarden.decide.sizing.boot_time import boot_time
from fleetwarden.decide.sizing.rules.evaluate import Trigger
from fleetwarden.decide.sizing.rules.windows import RECENT
from fleetwarden.decide.sizing.shadow import rises_with_load, serving_at
from fleetwarden.decide.sizing.signals import Answer, answer, is_pegged
from fleetwarden.decide.sizing.targets import Sizing
from fleetwarden.model.reading import Reading
from fleetwarden.model.series import Moment, minute_of
from fleetwarden.model.signal import SUMS, Signal
from fleetwarden.model.snapshot import Phase
from fleetwarden.model.units import MINUTE


def moment_of(pool: PoolStatus, sizing: Sizing) -> Moment:
    ledger, state, now = pool.ledger, pool.state, pool.now
    serving = pool.unread + sum(
        each.shown in (Phase.SERVING, Phase.LEAVING) for each in pool.instances
    )
    moment = Moment(minute_of(now), ledger.size, serving)
    if shadow := state.shadow:
        would_serve = serving_at(shadow, now, boot_time(pool.policy, state))
        moment = moment._replace(would_run=shadow.size, would_serve=would_serve)
    if demand := _demand(pool, sizing):
        moment = moment._replace(demand=round(demand[0], 2), demand_age=demand[1])
    if advice := sizing.advice:
        lead = advice.minute - moment.minute
        moment = moment._replace(forecast=round(advice.expected, 2), forecast_lead=lead)
    newest = [(signal, each.points[-1].value) for signal, each in _measures(pool) if each.points]
    return moment._replace(pegged=any(is_pegged(*each, pool.policy) for each in newest))


def _demand(pool: PoolStatus, sizing: Sizing) -> tuple[float, int] | None:
    """The largest load that Azure will not revise, and its age. Unknown if any is in doubt."""
    loads, now = [], pool.now
    for signal, given in _answers(pool, sizing):
        if given.doubted:
            return None
        if settled := [minute for minute in given.loads if minute <= now]:
            loads.append((given.loads[max(settled)], signal.delay(pool.policy.resource) // MINUTE))
    return max(loads, default=None)


def _answers(pool: PoolStatus, sizing: Sizing) -> Iterator[tuple[Signal, Answer]]:
    policy, now = pool.policy, pool.now
    yield from zip(policy.signals, sizing.answers, strict=True)
    for signal, reading in () if policy.signals else _measures(pool):
        since = now - RECENT - 2 * reading.grain
        recent = replace(reading, points=tuple(p for p in reading.points if p.start >= since))
        yield signal, answer(signal, recent, policy, pool.state, now)


def _measures(pool: PoolStatus) -> Iterator[tuple[Signal, Reading]]:
    """With no signals, a scale-out rule's threshold stands for the target."""
    policy, snapshot = pool.policy, pool.snapshot
    yield from zip(policy.signals, snapshot.readings, strict=True)
    for rule in () if policy.signals else policy.rules:
        trigger = Trigger(rule)
        is_a_limit = trigger.grows and rises_with_load(rule) and trigger.threshold > 0
        per_instance = rule.divides == rule.signal.is_total(policy.resource)
        if is_a_limit and per_instance and rule.aggregation not in SUMS:
            yield rule.signal.but(target=trigger.threshold), snapshot.rule_readings[rule.source]

"""A zone's outage: most of one zone is unhealthy at once, and the rest of the pool is not.

Its instances are made up for and left alone, since no repair brings a zone back.

    down ──> back, and its instances have time to recover ──> rebalanced ──> forgotten
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from fleetwarden.decide.pool.health import is_mass_failure
from fleetwarden.decide.pool.instances import InstanceStatus
from fleetwarden.model.instance_state import ZoneOutage
from fleetwarden.model.reason import Reason
from fleetwarden.model.snapshot import Phase
from fleetwarden.model.state import PoolState
from fleetwarden.model.units import HOUR, MINUTE, show_time

AT_LEAST = 2
SHARE = 0.75
TOGETHER = 30 * MINUTE
"""Instances that fell ill longer ago than this are no sign of a new outage."""
CHANCE_LASTS = 2 * HOUR
"""Two instances can fail together by chance. If that is all, repair goes on after this."""
RECOVERY = 15 * MINUTE
REBALANCE_FOR = 6 * HOUR


@dataclass
class _Zone:
    ill: list[InstanceStatus] = field(default_factory=list)
    well: int = 0
    unread: int = 0
    """Those of them whose health could not be read, which is no sign that the zone is back."""
    unclear: int = 0

    @property
    def is_mostly_ill(self) -> bool:
        return len(self.ill) >= SHARE * (len(self.ill) + self.well)


def _by_zone(instances: Sequence[InstanceStatus]) -> dict[str, _Zone]:
    zones: dict[str, _Zone] = defaultdict(_Zone)
    for each in instances:
        if not (name := each.instance.zone) or each.phase in (Phase.DEALLOCATED, Phase.DELETING):
            continue
        if each.is_ill:
            zones[name].ill.append(each)
        elif each.in_order and not each.instance.reads_unhealthy:
            zones[name].well += 1
            zones[name].unread += each.instance.is_unread
        else:
            zones[name].unclear += 1
    return dict(zones)


def _rest_is_well(zones: Mapping[str, _Zone]) -> bool:
    rest = [each for each in zones.values() if not each.is_mostly_ill]
    ill, well = sum(len(each.ill) for each in rest), sum(each.well for each in rest)
    return well > ill and not is_mass_failure(ill, ill + well)


def advance(
    state: PoolState, instances: Sequence[InstanceStatus], now: datetime
) -> tuple[PoolState, list[Reason]]:
    if not (state.zone_outages or state.records):
        return state, []
    zones, outages, events = _by_zone(instances), {}, []
    whole_list = len(instances) >= (state.capacity or 0)
    for name in sorted(zones.keys() | state.zone_outages.keys()):
        zone, outage = zones.get(name, _Zone()), state.zone_outages.get(name)
        recovering = outage and outage.back and now - outage.back < RECOVERY
        if outage and recovering and zone.ill and zone.well <= outage.well:
            outage = outage.but(back=None)  # It was only a flicker.
        if outage and not outage.back:
            outage = outage.but(ill=len(zone.ill) or outage.ill)
            if over := _end(outage, zone, whole_list, now):
                outage, why = outage.but(back=over[0]), over[1]
                events.append(Reason(code="zone_outage_ended", text=f"zone {name}: {why}"))
        elif _has_just_failed(zone, outage, state, now) and _rest_is_well(zones):
            outage = ZoneOutage(since=now, ill=len(zone.ill), well=zone.well)
        if outage and now - (outage.back or now) < REBALANCE_FOR:
            outages[name] = outage
    return state.but(zone_outages=outages), events


def _has_just_failed(zone: _Zone, last: ZoneOutage | None, state: PoolState, now: datetime) -> bool:
    # A zone can take the whole pool down for a while, and only then show as the cause.
    since = (state.breaker.opened if state.breaker else now) - TOGETHER
    since = max(since, last.back) if last and last.back else since
    lately = [each for each in zone.ill if (each.record.since or now) > since]
    # New instances that fail by themselves point to their image.
    had_served = any(not each.health.launched for each in lately)
    return len(lately) >= AT_LEAST and had_served and zone.is_mostly_ill


def _end(
    outage: ZoneOutage, zone: _Zone, whole_list: bool, now: datetime
) -> tuple[datetime, str] | None:
    """From when its time to recover runs, and why the outage is over."""
    if zone.well - zone.unread > outage.well:
        return now, "an instance there is healthy again, so it is back"
    if whole_list and not (zone.ill or zone.unclear or zone.unread):
        return now, "no instance there is unhealthy any more"
    if outage.ill <= AT_LEAST and now - outage.since >= CHANCE_LASTS:
        return (
            now - RECOVERY,
            "only two failed, which may be chance, so they are repaired after all",
        )
    return None


def down(state: PoolState) -> set[str]:
    return {name for name, each in state.zone_outages.items() if not each.back}


def to_rebalance(state: PoolState, now: datetime) -> set[str]:
    outages = state.zone_outages.items()
    return {name for name, each in outages if each.back and now - each.back >= RECOVERY}


def _down_or_recovering(state: PoolState, now: datetime) -> set[str]:
    return state.zone_outages.keys() - to_rebalance(state, now)


def are_held(state: PoolState, now: datetime) -> bool:
    """Whether any zone is down, or its instances may yet recover."""
    return bool(_down_or_recovering(state, now))


def affected(state: PoolState, instances: Sequence[InstanceStatus], now: datetime) -> set[str]:
    """The instances that are unhealthy, or have not come up, for their zone's sake."""
    held = _down_or_recovering(state, now)
    return {
        each.uid
        for each in (instances if held else ())
        if each.instance.zone in held and (each.record.symptom or each.health.launched)
    }


def explain_mass_failure(
    state: PoolState, instances: Sequence[InstanceStatus], now: datetime
) -> bool:
    """An outage that is over, and kept only to even out the zones, explains nothing."""
    return are_held(state, now) and _rest_is_well(_by_zone(instances))


def describe(state: PoolState, now: datetime) -> Iterator[Reason]:
    for name, outage in state.zone_outages.items():
        if not outage.back:
            text = (
                f"zone {name} looks down since {show_time(outage.since)}: {outage.ill} instances "
                "there are unhealthy, and the other zones are well. They are left alone, while "
                "others are added in their place"
            )
            yield Reason(code="zone_outage", text=text, alert=True)
        elif now < (until := outage.back + RECOVERY):
            text = f"zone {name}'s instances have until {show_time(until)} to recover by themselves"
            yield Reason(code="zone_recovering", text=text)

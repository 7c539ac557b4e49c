"""A seeded scale set or service that gets a new image, under a calendar."""

from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from tests.rig import MINUTE, START
from tests.soak import outages
from tests.soak.pools import ScaleSet
from tests.soak.record import IN_FLIGHT, is_well
from tests.soak.shop import Shop, unfilled
from tests.soak.workers import MOST_SKEW

WORK = "recycle", "maintenance", "scale_in", "repair"
DAY = 1440 * MINUTE


class Closed(NamedTuple):
    """A freeze, or the time between two maintenance windows."""

    start: datetime
    end: datetime
    stops: tuple


@outages.outage(minutes=(20, 40))
def new_image(run, pool):
    """A bad one ends with a fix."""
    image = pool.chance.choice(pool.images)
    dies_after = pool.chance.randint(1, 12) * MINUTE
    run.note(f"the image is {image}")
    run.tally[f"{image} images"] += 1
    pool.publish(image, dies_after)
    yield
    if image != "good":
        pool.publish("good", dies_after)


def _times(start, end):
    return {"start": f"{start:%Y-%m-%d %H:%M}", "end": f"{end:%Y-%m-%d %H:%M}"}


class Rolling:
    rolls_out = True
    images = "good", "good", "dead", "failed", "dying", "dying"
    bake_minutes = 2, 8

    def __init__(self, rig, streams, setup):
        self.bad_images, self.published = set(), START + DAY
        super().__init__(rig, streams, replace(setup, outages=(*setup.outages, new_image)))
        pick = self.chance
        self.canary, self.bake = pick.choice((1, 1, 2)), pick.randint(*self.bake_minutes) * MINUTE
        self.repairs = pick.random() < 0.75
        keys = {"rollout": {"canary": self.canary, "bake": f"{self.bake // MINUTE}m"}}
        if not self.repairs:
            keys["repair"] = rig.pools[self.name]["repair"] | {"enabled": False}
        rig.configure(self.name, **keys, **self._draw_calendar(pick))

    def build(self, size):
        self.surge = max(self.surge, 1)  # Else a pool at its maximum could not begin.
        return super().build(size)

    def _draw_calendar(self, pick):
        start = START + pick.randint(3, 30) * MINUTE
        end, kind = start + pick.randint(8, 25) * MINUTE, pick.random()
        if kind < 0.4:
            stops = pick.choice((WORK, WORK[:2], tuple(pick.sample(WORK, 2))))
            self.closed = Closed(start, end, stops)
            return {"freezes": [{**_times(start, end), "stops": list(stops)}]}
        if kind < 0.6:
            self.closed = Closed(start, end, WORK[:2])
            return {"maintenance_windows": [_times(START - DAY, start), _times(end, end + DAY)]}
        return {}

    def publish(self, image, dies_after):
        self.published = self.azure.now
        for each in self.sets:
            each.publish_image(image, dies_after)

    def holds(self, work, for_at_least=IN_FLIGHT):
        closed, now = self.closed, self.azure.now
        is_closed = closed and closed.start + for_at_least < now < closed.end - MOST_SKEW
        return bool(is_closed and work in closed.stops)

    def member(self, vm):
        """Other faults change the model too, and leave its image as bad as it was."""
        vms = self.set_of(vm)
        if vms.bad_image or vms.image_dies_after:
            self.bad_images.add((vms.name, vms.image_version))
        image = vms.name, vm.image_version
        return super().member(vm)._replace(has_bad_image=image in self.bad_images)

    def misplaced(self, alerts):
        members = self.members().values()
        room = self.most + self.surge - sum(not each.parked for each in members)
        left = sum(is_well(each) and each.outdated for each in members)
        is_stuck = room < self.room_to_go_on() and "rollout_stalled" in alerts
        return (not is_stuck and f"has {left} outdated") if left else super().misplaced(alerts)

    def room_to_go_on(self):
        return self.canary

    def steps_in(self, run, alerts):
        """The image is good by now, so other faults must have stopped it."""
        if alerts & {"rollout_stopped", "rollout_stalled"} and self.azure.now.minute % 10 == 0:
            run.start(run.requests.overrule(self))

    @property
    def launches_fail(self):
        return super().launches_fail or any(each.bad_image for each in self.sets)


class RollingSet(Rolling, ScaleSet):
    pass


class RollingShop(Rolling, Shop):
    def room_to_go_on(self):
        """A member's growth asks for all of its unfilled capacity."""
        behind = (s for s in self.sets if any(self.member(vm).outdated for vm in s.serving))
        return max(self.canary, min(map(unfilled, behind), default=0))


for _kind, _usual in (RollingSet, ScaleSet), (RollingShop, Shop):
    outages.OUTAGES[_kind] = [each for each in outages.OUTAGES[_usual] if each != outages.bad_image]


def kinds_for(seed):
    """Mostly one scale set, since a service takes twice as long."""
    return [RollingShop if seed % 5 == 4 else RollingSet]

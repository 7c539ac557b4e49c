"""A seeded service: Spot members and a regular one, under one load.

The faults of a scale set befall one member, `vms`. Those here befall any member, or all.
"""

from contextlib import ExitStack
from functools import partial

from tests.rig import MINUTE, START, load, scale_set_id
from tests.soak import outages
from tests.soak.pools import ScaleSet
from tests.soak.record import is_well
from tests.soak.service import SETTLES_WITHIN
from tests.soak.troubles import setting


def eviction_wave(run, shop):
    """One market goes, or all do, with a notice or none."""
    pick = shop.extras.choice
    lost, notice = pick((shop.spot, [pick(shop.spot)])), pick((True, False))
    for each in lost:
        each.set_room(pick((0, 0, 1)), notice)
        for event in (event for event in each.events if event.type == "Preempt"):
            run.start(run.requests.relay(shop, event.relayed()["event"], event.relayed()))
    yield
    for each in lost:
        each.set_room(None)


def no_regular_capacity(run, shop):
    with setting(shop.sets[-1], "room", len(shop.sets[-1].in_room())):
        yield


def no_spot_quota(run, shop):
    with setting(run.azure.quotas, "spot", shop.extras.randint(0, 12)):
        yield


def sickness_anywhere(run, shop):
    serving = [vm for each in shop.sets for vm in each.serving]
    for vm in shop.extras.sample(serving, min(len(serving), shop.extras.randint(1, 6))):
        shop.sicken(vm)
    yield


def false_alarm_everywhere(run, shop):
    with ExitStack() as stack:
        stack.enter_context(shop.false_alarm(True))
        for each in (each for each in shop.sets if each is not shop.vms):
            stack.enter_context(setting(each, "false_alarm", True))
        yield


def _past_size(size, at):
    """A forecast needs a day of history, and would read two weeks."""
    return size * (at > START - 26 * 60 * MINUTE)


def unfilled(scale_set):
    """The capacity is never lowered, so any growth asks for all of these."""
    return scale_set.capacity - len(scale_set.vms)


class Shop(ScaleSet):
    sets = ()
    troubles = (
        *(eviction_wave, no_regular_capacity, no_spot_quota),
        *(sickness_anywhere, false_alarm_everywhere),
    )

    def build(self, size):
        pick, forecasts = self.random.choice, self.setup.sizing == "forecast"
        self.regular, self.warm = pick((0, 1, 2)), pick((0, 0, 2))
        names = [*(f"spot-{n}" for n in range(pick((1, 2, 2, 3)))), "regular"]
        homes = [pick(names) for _ in range(size)]
        self.sets = [self._add_member(name, homes.count(name)) for name in names]
        self.spot, self.vms = self.sets[:-1], self.sets[names.index(pick(homes))]
        self.path = self.vms.id
        self.load = self.azure.share_load(self.sets, demand=load(size - 0.3) * forecasts)
        for each in self.sets if forecasts else ():
            each.cpu.past_size = partial(_past_size, len(each.vms))
        return {name: {"resource": each.id} for name, each in zip(names, self.sets, strict=True)}

    def _add_member(self, name, size):
        pick = self.random.choice
        options = {"flexible": pick((True, False)), "event_grid": self.event_grid}
        options |= {"spot": pick(("Delete", "Deallocate"))} if "spot" in name else {}
        return self.azure.add_scale_set(scale_set_id(name), size, health_extension=True, **options)

    def keys(self, members, limits):
        return {
            "members": members,
            "instances": limits | {"regular": self.regular, "warm": self.warm},
        }

    def set_of(self, vm):
        return next(each for each in self.sets if any(vm is own for own in each.vms))

    def member(self, vm):
        """One that Azure could not allocate takes no room, or there could be no fallback."""
        has_no_host = vm.refused and vm.provisioning in ("Failed", "Deleting")
        parked = vm.power == "deallocated" or has_no_host
        return super().member(vm, regular=not self.set_of(vm).options.spot, parked=parked)

    @property
    def size(self):
        return sum(each.capacity for each in self.sets)

    @property
    def busy_vms(self):
        return self.load.demand

    def put_load(self):
        self.load.demand = load(self.demand - 0.3)

    @property
    def metrics_until(self):
        """An empty member has no metrics to miss."""
        return self.vms.metrics_until if self.vms.serving else None

    def most_wanted(self, moment):
        """With a shortfall budget, the hedge may take all the room."""
        return self.most if self.setup.sizing == "forecast" else super().most_wanted(moment)

    def moves(self, moment):
        """Regular VMs above the floor go to Spot, and Spot ones to regular below it."""
        regular = [each for each in moment.members.values() if each.regular]
        over = sum(not each.parked for each in regular) - self.regular
        return max(over, self.regular - sum(map(is_well, regular)))

    def misplaced(self, alerts):
        regular = sum(is_well(each) and each.regular for each in self.members().values())
        may_hedge = self.setup.sizing == "forecast"
        is_wrong = regular < self.regular or (regular > self.regular and not may_hedge)
        room = self.most + self.surge - sum(not each.parked for each in self.members().values())
        takers = self.spot if regular > self.regular else self.sets[-1:]
        needs_a_person = all(unfilled(each) > room for each in takers)
        can_move = room > 0 and not (needs_a_person and "pinned_at_maximum" in alerts)
        return (
            is_wrong and can_move and f"has {regular} on regular VMs, for a floor of {self.regular}"
        )

    @property
    def launches_fail(self):
        """One member's refusals excuse nothing while another would take the growth."""
        troubled = super().launches_fail
        return all(each.room is not None or (troubled and each is self.vms) for each in self.sets)

    def room(self, members):
        azure, quotas = self.azure, self.azure.quotas
        # No read says at once that a failed growth left no VM.
        lately = {
            call.path.lower() for call in azure.writes if azure.now - call.at <= SETTLES_WITHIN
        }
        unsettled = sum(max(0, unfilled(each)) for each in self.sets if each.id.lower() in lately)

        def fits(scale_set):
            spot = scale_set.options.spot
            alike = self.spot if spot else [scale_set]
            used = sum(len(each.vms) * each.options.cores for each in alike)
            quota = quotas.spot if spot and quotas.spot is not None else azure.core_quota
            rooms = [self.most - sum(not each.parked for each in members) - unsettled]
            if unfilled(scale_set) > rooms[0]:
                return 0
            if quota is not None:
                rooms.append((quota - used) // scale_set.options.cores)
            if scale_set.room is not None:
                rooms.append(scale_set.room - len(scale_set.in_room()))
            if scale_set.subnet_room is not None:
                rooms.append(scale_set.subnet_room - len(scale_set.vms))
            return min(rooms)

        return max(map(fits, self.sets)) - bool(self.stray)

    def obstacle(self, members):
        return None if self.active else "observe"

    def is_named_in(self, path):
        return any(self._names(each, path) for each in self.sets)

    def writes_the_troubled(self, request):
        return self._names(self.vms, request.path.lower())

    def asks_for_more(self, request):
        size = (request.body or {}).get("sku", {}).get("capacity") or 0
        return request.path.endswith("/start") or bool(size)

    @staticmethod
    def _names(scale_set, path):
        return scale_set.id.lower() in path or f"/virtualmachines/{scale_set.name}_" in path


outages.OUTAGES[Shop] = [each for each in outages.OUTAGES[ScaleSet] if not each.zonal]

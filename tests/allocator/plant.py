"""Markets that evict and refuse on request, for an allocator to run against."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from fleetwarden import Allocator, Holding, Market
from fleetwarden.model.state import ServiceState

START = datetime(2026, 1, 5, tzinfo=UTC)
BOOT = 5
SPOT, REGULAR = Market(0.3, spot=True), Market(1.0)


class Plant:
    """With `like_the_engine`, each step has a new allocator with stored memory, refusals come a
    step late, and removals take the oldest VMs, two at a time."""

    def __init__(self, markets, wanted=10, start=None, like_the_engine=False, **settings):
        self.markets, self.settings, self.like_the_engine = markets, settings, like_the_engine
        self.allocator = Allocator(markets, **settings)
        self.wanted, self.demand, self.minute = wanted, None, 0
        self.vms = {name: [0] * (start or {}).get(name, 0) for name in markets}
        self.room = dict.fromkeys(markets, 10_000)
        self.refusals: set[tuple[int, str]] = set()
        self.asked: dict[str, int] = {}
        self.launches, self.unserved, self.demanded = 0, 0.0, 0.0

    @property
    def sizes(self):
        return {name: len(vms) for name, vms in self.vms.items()}

    @property
    def total(self):
        return sum(len(vms) * self.markets[name].weight for name, vms in self.vms.items())

    @property
    def serving(self):
        return sum(self._serving(name) * market.weight for name, market in self.markets.items())

    def texts(self, code):
        return [reason.text for reason in self.allocator.reasons if reason.code == code]

    def step(self):
        self.minute += 1
        holdings = {}
        for name, vms in self.vms.items():
            evicted = max(0, len(vms) - self.room[name])
            del vms[:evicted]
            refused = (self.minute, name) in self.refusals
            holdings[name] = Holding(len(vms), self._serving(name), evicted, refused)
        if self.like_the_engine:
            stored = ServiceState(markets=self.allocator.memory).model_dump_json()
            memory = ServiceState.model_validate_json(stored).markets
            self.allocator = Allocator(self.markets, **self.settings, memory=memory)
        demand = self.wanted if self.demand is None else self.demand
        self.serving_before = self.serving
        now = START + timedelta(minutes=self.minute)
        self.asked = self.allocator.step(now, self.wanted, demand, holdings)
        for name, count in self.asked.items():
            self._resize(name, count)
        # An evicted VM serves for half a minute more.
        was_eviction = any(held.evicted for held in holdings.values())
        self.unserved += max(0, demand - self.serving) / (2 if was_eviction else 1)
        self.demanded += demand
        return self.asked

    def minutes(self, count) -> Iterator[dict[str, int]]:
        return (self.step() for _ in range(count))

    def run(self, count):
        for _ in range(count):
            self.step()
        return self.sizes

    def _serving(self, name):
        return sum(ready <= self.minute for ready in self.vms[name])

    def _resize(self, name, count):
        vms = self.vms[name]
        if count > self.room[name]:
            self.refusals.add((self.minute + 1 + self.like_the_engine, name))
        if (new := min(count, self.room[name]) - len(vms)) > 0:
            vms += [self.minute + BOOT] * new
            self.launches += new
        elif self.like_the_engine:
            del vms[: min(2, len(vms) - min(count, len(vms)), self._serving(name))]
        else:
            del vms[count:]

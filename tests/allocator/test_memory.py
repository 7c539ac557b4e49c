"""What is stored between passes, and what is refused as input."""

import math
from datetime import timedelta

import pytest

from fleetwarden import Allocator, Holding, Market
from fleetwarden.model.state import ServiceState
from fleetwarden.model.units import DAY
from fleetwarden.store.rewind import rewind
from tests.allocator.plant import REGULAR, SPOT, START, Plant

MARKETS = {"a": SPOT, "b": SPOT, "r": REGULAR}
EMPTY = dict.fromkeys(MARKETS, Holding(0, 0))


def after_an_eviction():
    plant = Plant(MARKETS, shortfall=0.01)
    plant.run(60)
    plant.room["a"] = 0
    plant.run(2)
    return plant


def test_an_allocator_made_from_stored_memory_decides_the_same():
    kept, renewed = after_an_eviction(), after_an_eviction()
    kept.room["a"] = renewed.room["a"] = 100
    for _ in range(90):
        stored = ServiceState(markets=renewed.allocator.memory).model_dump_json()
        memory = ServiceState.model_validate_json(stored).markets
        renewed.allocator = Allocator(MARKETS, 0.01, memory=memory)
        assert renewed.step() == kept.step()
    assert renewed.allocator.memory == kept.allocator.memory
    assert len(stored) < 1000


def test_markets_may_change_and_the_memory_given_does_not():
    memory = after_an_eviction().allocator.memory
    before = memory.copy()
    markets = {"a": Market(0.2, spot=True), "new": REGULAR}
    allocator = Allocator(markets, 0.01, memory=memory)
    asked = allocator.step(memory.at, 5, 5, dict.fromkeys(markets, Holding(0, 0)))
    assert asked == {"a": 0, "new": 5}
    assert allocator.memory.markets.keys() == markets.keys()
    assert memory == before


def test_stored_times_move_when_the_clock_goes_back():
    memory = after_an_eviction().allocator.memory
    moved = rewind(ServiceState(markets=memory), memory.at, START - DAY).markets
    assert moved.markets["a"].failed_at < moved.at <= START - DAY


@pytest.mark.parametrize("days", [0.3, 5000])
def test_a_gap_is_not_charged_to_the_budget_as_one_long_outage(days):
    allocator = after_an_eviction().allocator
    before = allocator.memory
    allocator.step(before.at + days * DAY, 10, 10, EMPTY | {"b": Holding(9, 9)})
    assert allocator.memory.balance >= before.balance - 1


def test_a_time_with_no_zone_is_utc():
    allocator = Allocator(MARKETS)
    allocator.step(START.replace(tzinfo=None), 1, 1, EMPTY)
    assert allocator.memory.at == START


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Market(-1), "price"),
        (lambda: Market(math.nan), "price"),
        (lambda: Market(1, weight=0), "weight"),
        (lambda: Holding(1.5, 1), "size"),
        (lambda: Holding(1, 2), "above size"),
        (lambda: Holding(1, 1, evicted=-1), "evicted"),
        (lambda: Holding(1, 1, least=2, most=1), "most"),
        (lambda: Allocator({}), "at least one"),
        (lambda: Allocator({"a": 0.3}), "Markets"),
        (lambda: Allocator(MARKETS, shortfall=1), "0.01 is 1%"),
        (lambda: Allocator(MARKETS, boot=5), "timedelta"),
        (lambda: Allocator(MARKETS, boot=timedelta(-1)), "timedelta"),
        (lambda: Allocator(MARKETS, surge=-1), "surge"),
        (lambda: Allocator(MARKETS, regular=3, maximum=2), "above maximum"),
        (lambda: Allocator({"a": SPOT}, regular=1), "every market is Spot"),
        (lambda: Allocator(MARKETS, memory={}), "memory"),
        (lambda: Allocator(MARKETS).step(0, 1, 1, EMPTY), "datetime"),
        (lambda: Allocator(MARKETS).step(START, -1, 1, EMPTY), "wanted"),
        (lambda: Allocator(MARKETS).step(START, 1, math.nan, EMPTY), "demand"),
        (lambda: Allocator(MARKETS).step(START, 1, 1, {"a": EMPTY["a"]}), "nothing for b, r"),
        (lambda: Allocator(MARKETS).step(START, 1, 1, EMPTY | {"x": EMPTY["a"]}), "has x"),
        (lambda: Allocator(MARKETS).step(START, 1, 1, EMPTY | {"a": 3}), "must be a Holding"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()

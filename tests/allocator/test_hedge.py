"""Spending a shortfall budget."""

import random

import pytest

from fleetwarden import Market
from tests.allocator.plant import REGULAR, SPOT, Plant

THREE = {"a": SPOT, "b": SPOT, "c": SPOT, "r": REGULAR}
DAY = 1440


def storm(plant, minutes, hourly, seed=1):
    """Loses each market at its hourly rate, for half an hour on average. Returns the mean sizes."""
    dice, sums = random.Random(seed), dict.fromkeys(plant.markets, 0)
    for _ in range(minutes):
        for name, rate in hourly.items():
            if dice.random() < (rate / 60 if plant.room[name] else 1 / 30):
                plant.room[name] = 0 if plant.room[name] else 1000
        plant.step()
        sums = {name: sums[name] + size for name, size in plant.sizes.items()}
    plant.room = dict.fromkeys(plant.markets, 1000)
    return {name: total / minutes for name, total in sums.items()}


def test_with_no_budget_there_is_no_spare():
    plant = Plant(THREE, 20, {"r": 20})
    storm(plant, 600, dict.fromkeys("abc", 0.5))
    assert sum(plant.run(60).values()) == 20
    assert plant.allocator.forecast_shortfall is None


def test_a_tighter_budget_is_kept_at_a_higher_cost():
    costs = []
    for shortfall in 0.03, 0.003:
        plant = Plant(THREE, 20, {"r": 20}, shortfall=shortfall)
        means = storm(plant, 4 * DAY, dict.fromkeys("abc", 0.3))
        assert plant.unserved <= 1.1 * shortfall * plant.demanded
        costs.append(sum(THREE[name].price * mean for name, mean in means.items()) / 20)
    assert costs[0] < 0.4 < costs[1] < 0.8


def test_it_learns_which_market_is_lost():
    plant = Plant(THREE, 20, {"r": 20}, shortfall=0.005)
    means = storm(plant, 2 * DAY, {"a": 1})
    assert means["a"] < 2 < 15 < means["b"] + means["c"]


def test_it_pays_a_little_more_for_a_safer_market():
    markets = {"a": SPOT, "b": Market(0.35, spot=True), "r": REGULAR}
    means = storm(Plant(markets, 20, {"r": 20}, shortfall=0.005), DAY, {"a": 1})
    assert means["b"] > 15


def test_markets_that_go_together_are_no_hedge_for_each_other():
    plant = Plant(THREE, 20, {"r": 20}, shortfall=0.005)
    for _ in range(30):
        plant.run(150)
        plant.room |= dict.fromkeys("abc", 0)
        plant.run(20)
        plant.room |= dict.fromkeys("abc", 100)
    assert plant.unserved <= 1.25 * 0.005 * plant.demanded


@pytest.mark.parametrize("shortfall", [0.01, 0.001])
def test_the_hedge_fades_where_nothing_is_evicted(shortfall):
    plant = Plant(THREE, 20, {"r": 20}, shortfall=shortfall)
    plant.run(2 * DAY)
    assert (plant.total, plant.sizes["r"], plant.allocator.reasons) == (20, 0, ())
    assert plant.allocator.forecast_shortfall == shortfall


def test_it_fades_after_a_storm_even_if_the_forecast_overspends():
    plant = Plant(THREE, 20, {"r": 20}, shortfall=0.01)
    storm(plant, 600, dict.fromkeys("abc", 0.5))
    assert plant.allocator.forecast_shortfall == 0.005
    plant.demand = 22
    plant.run(6 * DAY)
    assert (plant.total, plant.sizes["r"], plant.allocator.reasons) == (20, 0, ())
    assert plant.allocator.forecast_shortfall > 0.009


def test_demand_that_the_forecast_missed_makes_it_warier():
    totals = []
    for demand in 20, 60:
        plant = Plant(THREE, 20, {"r": 20}, shortfall=0.01)
        plant.run(240)
        plant.demand = demand
        plant.run(60)
        plant.demand = 20
        plant.run(10)
        totals.append(sum(THREE[name].price * size for name, size in plant.sizes.items()))
    assert totals[0] < totals[1]


def test_spare_explains_itself_and_outlives_the_loss():
    zones = {name: Market(0.3, spot=True, label=f"zone {name}") for name in "12"}
    plant = Plant(zones | {"r": REGULAR}, 6, {"r": 6}, shortfall=0.003)
    assert plant.run(100) == {"1": 6, "2": 6, "r": 0}
    assert plant.texts("hedge") == ["6 spare in zone 1, to outlive the loss of zone 2"]
    plant.room["2"] = 0
    plant.run(10)
    assert plant.unserved == 0


def test_with_one_spot_market_the_hedge_is_regular_and_not_fallback():
    plant = Plant({"a": SPOT, "r": REGULAR}, 8, shortfall=0.0001)
    assert plant.run(30) == {"a": 0, "r": 8}
    assert plant.texts("hedge") == ["8 in r, not on Spot, to keep unserved demand within 0.01%"]
    assert plant.allocator.fallback == 0


def test_with_no_regular_the_hedge_is_spare_spot_within_the_maximum():
    markets = dict.fromkeys("abc", SPOT)
    assert Plant(markets, 20, shortfall=0.001).run(20) == dict.fromkeys("abc", 20)
    assert Plant(markets, 20, shortfall=0.001, maximum=27).run(20) == dict.fromkeys("abc", 9)


def test_with_no_spot_a_budget_changes_nothing():
    plant = Plant({"r": REGULAR, "dear": Market(2)}, shortfall=0.001)
    assert plant.run(20) == {"r": 10, "dear": 0}


def test_a_size_far_above_demand_is_its_own_spare():
    plant = Plant(THREE, 21, {"r": 21}, shortfall=0.001)
    plant.demand = 3
    assert plant.run(20) == {"a": 7, "b": 7, "c": 7, "r": 0}


def test_a_lost_market_is_fallback_even_though_it_would_be_risky_at_first():
    plant = Plant({"a": SPOT, "r": REGULAR}, start={"a": 10}, shortfall=0.01)
    plant.run(60)
    plant.room["a"] = 0
    plant.run(10)
    assert plant.allocator.fallback == 10


def test_spare_at_the_maximum_makes_room_for_a_trial():
    plant = Plant(dict.fromkeys("abc", SPOT), 20, shortfall=0.001, maximum=30)
    plant.room["a"] = 0
    assert plant.run(10) == {"a": 0, "b": 15, "c": 15}
    plant.room["a"] = 100
    assert plant.run(60) == dict.fromkeys("abc", 10)

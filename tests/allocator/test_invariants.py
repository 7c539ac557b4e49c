"""What must hold for any markets and settings, on seeded random ones."""

import math
import random

import pytest

from fleetwarden import Allocator, Holding, Market
from fleetwarden.model.units import MINUTE
from tests.allocator.plant import START, Plant


def service(dice):
    markets = {}
    for name in "abcde"[: dice.randint(1, 5)]:
        spot, weight = dice.random() < 0.6, dice.choice([1, 1, 1, 2, 4, 1.5])
        price = dice.choice([0, 0.2, 0.3, 0.3, 0.31, 0.5] if spot else [0.4, 1, 1, 1.3])
        markets[name] = Market(price * weight, spot, weight)
    return markets, {
        "shortfall": dice.choice([None, 0.01, 0.001]),
        "regular": 0 if all(m.spot for m in markets.values()) else dice.choice([0, 0, 3]),
        "maximum": dice.choice([None, 34, 45]),
        "surge": dice.choice([0, 4]),
    }


@pytest.mark.parametrize("seed", range(40))
def test_through_any_trouble_there_is_no_dip_and_then_it_settles(seed):
    dice = random.Random(seed)
    markets, settings = service(dice)
    plant = Plant(markets, like_the_engine=seed % 2 == 0, **settings)
    ceiling = (settings["maximum"] or math.inf) + settings["surge"]
    for _ in range(150):
        if dice.random() < 0.1:
            plant.room[dice.choice(list(markets))] = dice.choice([0, 3, 1000])
        if dice.random() < 0.1:
            plant.wanted = dice.randint(0, 30)
        plant.step()
        assert plant.serving >= min(plant.wanted, plant.serving_before)
        assert plant.total <= ceiling
        regular = sum(
            n * markets[name].weight for name, n in plant.asked.items() if not markets[name].spot
        )
        assert 0 <= plant.allocator.fallback <= regular
        assert all(reason.text for reason in plant.allocator.reasons)

    plant.room = dict.fromkeys(markets, 1000)
    plant.run(100)
    launches = plant.launches
    plant.run(60)
    assert plant.serving >= plant.wanted
    if settings["shortfall"]:  # The hedge may change once, as it fades.
        assert plant.launches - launches <= 2 * plant.wanted
    else:
        assert plant.launches == launches
        assert plant.total < max(plant.wanted, settings["regular"]) + 4


@pytest.mark.parametrize("seed", range(20))
def test_any_holdings_get_counts_within_their_bounds(seed):
    dice = random.Random(seed)
    markets, settings = service(dice)
    allocator, now = Allocator(markets, **settings), START
    for _ in range(100):
        now += dice.choice([0, 0.1, 1, 20, 600, -30]) * MINUTE
        holdings = {}
        for name in markets:
            size = dice.choice([0, 1, 5, 20])
            least, most = dice.choice([(0, None), (0, None), (size, size), (0, size), (2, 3)])
            evicted, refused = dice.choice([0, 0, 0, 4]), dice.random() < 0.2
            holdings[name] = Holding(size, dice.randint(0, size), evicted, refused, least, most)
        asked = allocator.step(now, dice.randint(0, 50), dice.choice([0, 5, 40]), holdings)
        for name, held in holdings.items():
            assert type(asked[name]) is int
            assert held.least <= asked[name] <= (math.inf if held.most is None else held.most)
        assert allocator.fallback >= 0
        assert all(reason.text for reason in allocator.reasons)
        if budget := settings["shortfall"]:
            assert budget / 2 <= allocator.forecast_shortfall <= budget

"""What is bought, with no budget and nothing going wrong."""

import pytest

from fleetwarden import Allocator, Holding, Market
from tests.allocator.plant import REGULAR, SPOT, START, Plant


def first_step(markets, wanted, held=None, **settings):
    holdings = dict.fromkeys(markets, Holding(0, 0)) | (held or {})
    return Allocator(markets, **settings).step(START, wanted, wanted, holdings)


def test_the_cheapest_for_its_weight_is_bought():
    markets = {"small": SPOT, "large": Market(0.5, spot=True, weight=2), "regular": REGULAR}
    assert first_step(markets, 10) == {"small": 0, "large": 5, "regular": 0}


def test_spot_is_not_bought_when_regular_is_as_cheap():
    assert first_step({"a": Market(1, spot=True), "r": REGULAR}, 4) == {"a": 0, "r": 4}


def test_the_floor_stays_on_the_cheapest_regular():
    plant = Plant({"a": SPOT, "dear": Market(2), "r": REGULAR}, regular=3)
    assert plant.run(10) == {"a": 7, "dear": 0, "r": 3}
    assert plant.texts("regular_floor") == ["a floor of 3 is kept off Spot"]
    assert plant.allocator.fallback == 0


@pytest.mark.parametrize("wanted", [1, 10, 11, 100_000])
def test_equal_prices_spread_evenly(wanted):
    sizes = first_step(dict.fromkeys("abc", SPOT), wanted).values()
    assert sum(sizes) == wanted
    assert max(sizes) - min(sizes) <= 1


def test_equal_prices_spread_by_weight():
    markets = {"a": Market(0.1, spot=True), "b": Market(0.3, spot=True, weight=3)}
    assert first_step(markets, 12) == {"a": 6, "b": 2}


@pytest.mark.parametrize(
    ("wanted", "large", "small"), [(1, 0, 1), (8, 1, 0), (9, 1, 1), (15, 2, 0), (17, 2, 1)]
)
def test_a_remainder_is_covered_the_cheaper_way(wanted, large, small):
    markets = {"large": Market(2, weight=8), "small": Market(0.3)}
    assert first_step(markets, wanted) == {"large": large, "small": small}


def test_fractional_weights_do_not_buy_an_extra_vm():
    assert first_step({"a": Market(1, weight=0.1)}, 3) == {"a": 30}


@pytest.mark.parametrize(("price", "moved"), [(0.29, 0), (0.2, 10)])
def test_only_a_real_saving_moves_vms(price, moved):
    plant = Plant({"a": SPOT, "b": Market(price, spot=True)}, start={"a": 10})
    assert plant.run(30) == {"a": 10 - moved, "b": moved}


def test_scale_in_takes_the_dearest_first():
    held = {"a": Holding(6, 6, most=6), "r": Holding(4, 4)}
    assert first_step({"a": SPOT, "r": REGULAR}, 7, held) == {"a": 6, "r": 1}


def test_others_grow_for_a_member_that_cannot_be_read():
    held = {"a": Holding(4, 4, least=4, most=4)}
    assert first_step({"a": SPOT, "r": REGULAR}, 10, held) == {"a": 4, "r": 6}
    assert first_step({"a": SPOT, "r": REGULAR}, 1, held) == {"a": 4, "r": 0}


def test_the_maximum_outranks_the_size_wanted():
    assert first_step({"a": SPOT}, 30, maximum=20, surge=5) == {"a": 20}
    assert first_step({"a": Market(1, weight=3)}, 10, maximum=10) == {"a": 3}

"""Evictions and refusals, and the way back."""

import pytest

from fleetwarden import Allocator, Holding, Market
from fleetwarden.model.units import HOUR, MINUTE
from tests.allocator.plant import REGULAR, SPOT, START, Plant

TWO = {"a": Market(0.3, spot=True, label="zone 1"), "r": REGULAR}
NONE, REFUSED = Holding(0, 0), Holding(0, 0, refused=True)


def test_an_eviction_falls_back_in_the_same_step():
    plant = Plant(TWO, start={"a": 8, "r": 2}, regular=2)
    plant.room["a"] = 0
    assert plant.step() == {"a": 0, "r": 10}
    assert plant.allocator.fallback == 8
    assert plant.texts("market_avoided") == [
        "zone 1 had an eviction at 00:01 UTC, so it is avoided until 00:16 UTC"
    ]


def test_other_spot_comes_before_regular_and_is_not_fallback():
    plant = Plant(TWO | {"b": Market(0.5, spot=True)}, start={"a": 10})
    plant.room["a"] = 4
    assert plant.step() == {"a": 4, "b": 6, "r": 0}
    assert plant.allocator.fallback == 0


def test_refusals_within_one_minute_go_through_every_market():
    allocator = Allocator(TWO | {"dear": Market(2)})
    empty = dict.fromkeys(["a", "r", "dear"], NONE)
    assert allocator.step(START, 5, 5, empty)["a"] == 5
    assert allocator.step(START, 5, 5, empty | {"a": REFUSED}) == {"a": 0, "r": 5, "dear": 0}
    assert allocator.step(START, 5, 5, empty | {"r": REFUSED}) == {"a": 0, "r": 0, "dear": 5}
    assert allocator.fallback == 5


@pytest.mark.parametrize("has_room", "abr")
def test_an_avoided_market_is_the_last_resort(has_room):
    plant = Plant({"a": SPOT, "b": SPOT, "r": REGULAR})
    plant.room = dict.fromkeys("abr", 0)
    plant.run(5)
    assert "no other market has room" in plant.texts("market_trial")[0]
    plant.room[has_room] = 100
    assert plant.run(3)[has_room] == 10


def test_a_lone_market_is_asked_again_at_once():
    asked = Allocator({"a": SPOT}).step(START, 10, 10, {"a": Holding(0, 0, evicted=10)})
    assert asked == {"a": 10}


def test_a_lost_market_is_tried_with_one_vm_now_and_then():
    plant = Plant(TWO, start={"a": 10})
    plant.room["a"] = 0
    trials = [asked["a"] for asked in plant.minutes(120) if asked["a"]]
    assert trials == [1] * 7
    assert plant.sizes["r"] == plant.allocator.fallback == 10


@pytest.mark.parametrize("like_the_engine", [False, True])
@pytest.mark.parametrize("shortfall", [None, 0.01])
def test_it_goes_back_within_an_hour_with_no_dip(like_the_engine, shortfall):
    plant = Plant(TWO, start={"a": 10}, like_the_engine=like_the_engine, shortfall=shortfall)
    plant.demand = 8
    plant.run(600)
    plant.room["a"] = 0
    plant.run(300)
    plant.room["a"], codes = 100, set()
    for _ in plant.minutes(60):
        assert plant.serving >= 10
        codes |= {reason.code for reason in plant.allocator.reasons}
    assert plant.sizes == {"a": 10, "r": 0}
    assert {"market_trial", "moving_back"} <= codes
    assert (plant.allocator.reasons, plant.allocator.fallback) == ((), 0)


def test_a_market_with_a_quota_keeps_what_it_has_and_still_shrinks():
    plant = Plant(TWO)
    plant.room["a"] = 6
    assert plant.run(100) == {"a": 6, "r": 4}
    assert plant.launches == 10
    plant.wanted = 3
    assert plant.step() == {"a": 3, "r": 0}


def test_spot_covers_a_floor_that_regular_refuses_until_it_has_room():
    plant = Plant(TWO, regular=4)
    plant.room["r"] = 0
    assert plant.run(10) == {"a": 10, "r": 0}
    assert "only 0 can be had" in plant.texts("regular_floor")[0]
    plant.room["r"] = 100
    assert plant.run(40) == {"a": 6, "r": 4}


def test_a_move_at_the_maximum_goes_by_the_surge():
    plant = Plant(TWO, start={"r": 10}, maximum=10, surge=2)
    for _ in plant.minutes(40):
        assert plant.serving >= 10
        assert plant.total <= 12
        assert not plant.texts("move_blocked")
    assert plant.sizes == {"a": 10, "r": 0}


def test_with_no_surge_a_move_at_the_maximum_is_blocked_and_says_so():
    plant = Plant(TWO, start={"r": 10}, maximum=10)
    assert plant.run(10) == {"a": 0, "r": 10}
    assert "Raise the maximum or the surge" in plant.texts("move_blocked")[0]


def test_vms_still_booting_are_not_counted_on_to_be_the_ones_removed():
    holdings = {"a": Holding(5, 5, most=5), "r": Holding(10, 5)}
    assert Allocator(TWO).step(START, 10, 10, holdings) == {"a": 5, "r": 10}


def test_a_member_that_may_not_grow_causes_fallback():
    allocator = Allocator(TWO)
    allocator.step(START, 10, 10, {"a": Holding(3, 3, most=3), "r": NONE})
    assert allocator.fallback == 7


@pytest.mark.parametrize(("jump", "then"), [(9 * HOUR, 0 * MINUTE), (-9 * HOUR, 15 * MINUTE)])
def test_a_trial_follows_a_jump_of_the_clock(jump, then):
    allocator, held = Allocator(TWO), {"a": NONE, "r": Holding(10, 10)}
    allocator.step(START, 10, 10, held | {"a": REFUSED})
    allocator.step(START + jump, 10, 10, held)
    assert allocator.step(START + jump + then, 10, 10, held) == {"a": 1, "r": 10}

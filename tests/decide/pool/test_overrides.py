from hypothesis import given
from hypothesis import strategies as st

from fleetwarden.decide.pool.admission import MAX_REMEMBERED, admit
from fleetwarden.model.policy import Policy
from fleetwarden.model.request import Scale
from fleetwarden.model.state import Overrides
from fleetwarden.model.units import SECOND
from tests.rig import MINUTE, START, scale_set_id

POLICY = Policy(resource=scale_set_id(), instances={"min": 0, "max": 100})


def deliver(orders, number, **size):
    request = Scale(pool="web", action="scale", **size)
    sent, now = START + number * SECOND, START + 50 * MINUTE
    return admit(orders, request, POLICY, request_id=str(number), sent=sent, now=now)


@given(st.lists(st.integers(1, 9), min_size=1))
def test_the_newest_size_wins_whatever_the_order_and_repeats(deliveries):
    orders = Overrides()
    for number in deliveries:
        orders = deliver(orders, number, instances=number).overrides
    assert orders.size.floor == orders.size.ceiling == max(deliveries)


@given(st.lists(st.integers(1, 9), min_size=1))
def test_each_step_counts_once_whatever_the_order_and_repeats(deliveries):
    orders = Overrides()
    for number in deliveries:
        orders = deliver(orders, number, by=number).overrides
    assert orders.size.step == sum(set(deliveries))


def test_memory_of_requests_is_bounded_and_a_forgotten_one_cannot_act_again():
    orders = Overrides()
    for number in range(MAX_REMEMBERED + 50):
        orders = deliver(orders, number, by=1).overrides
    assert len(orders.seen) == MAX_REMEMBERED
    again = deliver(orders, 3, by=1)
    assert (again.verdict, again.overrides.size.step) == ("expired", MAX_REMEMBERED + 50)

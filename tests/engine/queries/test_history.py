import pytest

from fleetwarden.engine.queries.history import read_history
from fleetwarden.engine.queries.status import read_status
from fleetwarden.model import estimate as thresholds
from fleetwarden.model.resource import ResourceId
from fleetwarden.model.series import Moment, minute_of
from fleetwarden.report import estimate, money
from fleetwarden.sim import Fault
from fleetwarden.store import series
from tests.rig import CPU, MINUTE, START, load, scale_set_id

OBSERVE = {"mode": "observe"}
RULE = {"metric": "Percentage CPU", "window": "2m", "cooldown": "3m"}
POLICIES = {
    "signal": {"scale_in": {"after": "5m"}, "disruption": "50%"},
    "rules": {
        "signals": [],
        "rules": [RULE | {"above": 70, "add": 2}, RULE | {"below": 45, "remove": 1}],
    },
}


async def history(rig, name="web"):
    return await read_history(rig.engine, name, None, rig.azure.now - MINUTE)


def known(values):
    return [each for each in values if each is not None]


@pytest.mark.parametrize("policy", POLICIES)
async def test_what_we_would_have_run_is_what_an_active_pool_runs(rig, policy):
    """The observed pool is made three times too large, and never follows our advice."""
    rig.add(8, "active", needs=4.4, policy=POLICIES[policy])
    web = rig.add(8, needs=4.4, policy=POLICIES[policy] | OBSERVE)
    await rig.run(1)
    web.resize(15)
    await rig.run(17)
    truth, found = known((await history(rig, "active")).timeline.size), await history(rig)
    assert truth[-1] == found.timeline.would_run[-1] < 7
    assert found.comparison.minutes == 18
    assert found.comparison.ran.vm_hours == (8 + 17 * 15) / 60
    assert found.comparison.would_run.vm_hours == pytest.approx(sum(truth) / 60, rel=0.06)
    target = CPU["target"] if policy == "signal" else 70
    assert known(found.timeline.demand)[-1] == pytest.approx(100 * load(4.4) / target, abs=0.01)


async def test_an_observed_pool_that_is_short_is_compared_on_service_too(rig):
    rig.add(4, needs=6, policy=OBSERVE | {"price": 6})
    money_says = (await rig.run(14))[-1].cost.estimate
    found = (await history(rig)).comparison
    assert (found.ran.vm_hours, found.would_run.vm_hours) == (4 * 14 / 60, 6 * 14 / 60)
    assert found.ran.above_target == pytest.approx(1 / 3)
    # Demand is known for ten of the minutes, and ours would have booted for five.
    assert found.would_run.above_target == pytest.approx(1 / 6)
    shares = money_says.above_target, money_says.would_be_above_target
    assert shares == pytest.approx((1 / 3, 1 / 6), abs=1e-5)


async def test_time_with_no_signal_or_no_pass_is_no_saving(rig, monkeypatch):
    """Someone else triples both pools. One has no signal by then, so ours would not have grown."""
    monkeypatch.setattr(thresholds, "VERDICT_AFTER", 5 * MINUTE)
    policy = OBSERVE | {"price": 6}
    sets = [rig.add(4, name, needs=3.9, policy=policy) for name in ("web", "blind")]
    await rig.run(6)
    rig.azure.inject(Fault("GET", "blind/providers/microsoft.insights/metrics", status=403))
    rig.azure.inject(Fault("POST", "metrics:getBatch", status=403))
    for each in sets:
        each.resize(12)
    await rig.run(7)
    rig.azure.advance(4 * MINUTE)
    await rig.run(1)

    web, blind = [(await history(rig, name)).comparison for name in ("web", "blind")]
    assert (web.minutes, web.no_signal_minutes, web.no_pass_minutes) == (14, 0, 4)
    assert "fewer VM-hours, with 0.00% of demand above target, against" in estimate.verdict(web)
    assert (blind.minutes, blind.no_signal_minutes, blind.ran) == (6, 8, blind.would_run)
    assert estimate.verdict(blind).startswith("There is no verdict, as only 6m of the 18m")

    status = await read_status(rig.engine, None, 0)
    web, blind = (status.pools[name].last.cost for name in ("web", "blind"))
    assert (blind.so_far.would_save, blind.monthly.would_save) == (0, None)
    assert "no verdict" in next(money.would_save(blind))
    assert next(money.would_save(web)) == (
        "following us would save: 5.20 in 12m compared, or 18,980.00 a month, with 0.00% of "
        "demand above target, against 0.00% as it ran; 5m with no measured demand or no pass is "
        "left out"
    )
    assert (status.cost.estimate, status.cost.no_verdict) == (web.estimate, ("blind",))


async def test_a_saturated_pool_is_said_to_hide_demand_even_once_it_is_active(rig, monkeypatch):
    monkeypatch.setattr(thresholds, "VERDICT_AFTER", MINUTE)
    rig.add(4, needs=30, policy=OBSERVE | {"price": 6})
    await rig.run(2)
    rig.configure(mode="active")
    cost = (await rig.run(2))[-1].cost
    (caveat,) = (await history(rig)).caveats
    assert caveat.text.startswith("the pool was saturated for 2m")
    assert "saturation hid demand for 1m" in next(money.would_save(cost))
    assert (cost.estimate.left_out_hours, cost.would_save_a_month) == (0, None)


async def test_there_is_no_estimate_from_a_metric_that_falls_with_load(rig):
    rule = {"metric": "Available Memory Bytes", "below": 1e9, "add": 1}
    rig.add(4, policy=OBSERVE | {"signals": [], "rules": [rule]})
    await rig.once()
    found = await history(rig)
    assert (found.comparison, [each.code for each in found.caveats]) == (None, ["no_estimate"])


async def test_a_forecast_is_drawn_at_the_minute_that_it_is_about(rig):
    rig.add(5, needs=4, policy={"shortfall": "1%"})
    await rig.once()
    rig.azure.advance(9 * MINUTE)
    await rig.once()
    timeline = (await history(rig)).timeline
    assert known(timeline.forecast) == [pytest.approx(4, abs=0.1)]
    assert timeline.forecast[(START + 5 * MINUTE - timeline.start) // MINUTE]


async def test_figures_outlast_a_store_that_refuses_them_for_a_while(rig):
    rig.add(4)
    await rig.once()
    (rig.state / "series").touch()
    for _ in range(2):
        rig.azure.advance(7 * 60 * MINUTE)
        assert not (await rig.once()).failed
    (rig.state / "series").unlink()
    rig.azure.advance(60 * MINUTE)
    await rig.once()
    assert known((await history(rig)).timeline.size) == [4] * 4
    state = await rig.engine.context.store.pool(ResourceId.parse(scale_set_id())).read()
    assert len(state.series) == 1


def test_a_fleets_figures_are_filed_once_an_hour_and_not_all_at_once():
    pools = [ResourceId.parse(scale_set_id(f"web{n}")) for n in range(1000)]
    minutes = range(minute_of(START), minute_of(START) + 60)
    writes = [sum(bool(series.due(p, [Moment(m - 1), Moment(m)])) for p in pools) for m in minutes]
    assert sum(writes) == 1000
    assert max(writes) < 40

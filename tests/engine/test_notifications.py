"""From a simulated pool's trouble to a loopback webhook."""

import asyncio
import logging

import pytest

from fleetwarden.sim import Fault
from tests.contract.elastic_pool import ElasticPool
from tests.contract.test_every_kind import ADAPTERS
from tests.rig import MINUTE, load

SMALL = {"instances": {"min": 2, "max": 4}}
QUICK_REPAIR = {"signals": [], "repair": {"grace": "1m", "unhealthy_for": "1m"}}


@pytest.fixture
def told(rig, receiver):
    """Makes passes, some minutes apart, and gives all that the webhook has taken."""

    async def passes(count=1, every=1):
        if not rig.engine:
            await rig.restart(notify_url=receiver.url)
        for _ in range(count):
            await rig.engine.run_pass()
            await rig.engine.telemetry.flush()
            rig.azure.advance(every * MINUTE)
        return [(each["alert"], each["status"]) for each in receiver.taken]

    return passes


def start_and_end(alert):
    return [(alert, "started"), (alert, "ended")]


async def test_two_workers_and_restarts_tell_of_the_maximum_once(rig, receiver, told):
    web = rig.add(4, needs=6, policy=SMALL)
    for _ in range(2):
        workers = [await rig.worker(notify_url=receiver.url) for _ in range(2)]
        await asyncio.gather(*(each.run_pass() for each in workers))
        await asyncio.gather(*(each.telemetry.flush() for each in workers))
    web.demand = load(4)
    assert await told(8, every=4) == start_and_end("pinned_at_maximum")
    start, end = receiver.taken
    assert start["detail"] == (
        "demand needs 6, but instances.max is 4. "
        "What to do: If the load is real, raise instances.max in fleet.yaml."
    )
    assert (start["code"], start["runbook"]) == ("at_maximum", "docs/runbook.md#pinned-at-maximum")
    assert (start["pool"], start["resource"], start["id"]) == ("web", web.id, end["id"])


async def test_quota(rig, told):
    rig.add(4, needs=6)
    rig.azure.core_quota = 8
    assert await told(4) == [("quota", "started")]
    rig.azure.core_quota = None
    assert await told(8, every=4) == start_and_end("quota")


@pytest.mark.parametrize("adapter", ADAPTERS)
async def test_every_kind_tells_of_its_maximum_and_of_quota(rig, told, adapter):
    pool = adapter(rig, 5, 7)
    usual = {"resource": pool.resource, "mode": "active", "signals": list(pool.signals)}
    rig.azure.core_quota = 1
    if adapter is ElasticPool:
        pool.pool.scale_set.fail_growth = "QuotaExceeded"
    rig.configure(**usual, instances={"min": 3, "max": 6})
    assert await told(8, every=2) == [("pinned_at_maximum", "started"), ("quota", "started")]


async def test_an_open_breaker(rig, told):
    web = rig.add(3, health_extension=True, policy=QUICK_REPAIR)
    await told(2)
    for vm in web.vms:
        vm.health = "unhealthy"
    assert await told(4) == [("breaker_open", "started")]
    for vm in web.vms:
        vm.health = "healthy"
    assert await told(5, every=4) == start_and_end("breaker_open")


async def test_a_stuck_operation(rig, told):
    rig.add(4, policy={"signals": [], "instances": {"min": 5, "max": 5}}).stall_operations = True
    assert await told(3, every=10) == [("short_of_capacity", "started")]
    assert (await told(2))[1:] == [("stuck_operation", "started")]


async def test_a_repair_given_up_does_not_end_with_a_pause(rig, told):
    web = rig.add(4, health_extension=True, policy=QUICK_REPAIR)
    await told(2)
    web.break_vm("3", "reimage")
    assert await told(10, every=2) == [("repair_given_up", "started")]
    await rig.ask("pause")
    assert await told(3, every=10) == [("repair_given_up", "started")]


@pytest.mark.parametrize("unreadable", ["virtualMachineScaleSets", "metrics"])
async def test_what_cannot_be_read_has_not_ended(rig, told, unreadable):
    rig.add(4, needs=6, policy=SMALL)
    await told()
    rig.azure.inject(Fault(path=unreadable))
    await told(3, every=10)
    rig.azure.faults.clear()
    assert [each for each in await told(2) if "pinned" in each[0]] == [
        ("pinned_at_maximum", "started")
    ]


async def test_a_message_tells_at_once_and_ends_nothing_of_other_pools(rig, receiver, told):
    rig.add(4, "api", needs=6, policy=SMALL)
    web = rig.add(4, policy=SMALL)
    await told()
    web.demand = load(6)
    for _ in range(2):
        rig.azure.advance(11 * MINUTE)
        await rig.ask("release")
        await rig.engine.telemetry.flush()
    assert [(each["pool"], each["status"]) for each in receiver.taken] == [
        ("api", "started"),
        ("web", "started"),
    ]


@pytest.mark.parametrize("status", [302, 429, 500])
async def test_what_fails_is_sent_later_in_order_and_the_url_is_kept_secret(
    rig, receiver, told, status, caplog
):
    caplog.set_level(logging.DEBUG, "fleetwarden")
    rig.add(4, needs=6, policy=SMALL)
    receiver.status = status
    await told()
    rig.configure(instances={"min": 2, "max": 6})
    assert await told(4, every=5) == []
    stored = "".join(path.read_text() for path in rig.state.rglob("*.json*"))
    receiver.status, rig.engine = 200, None
    assert await told(2) == start_and_end("pinned_at_maximum")
    assert f"answered {status}" in caplog.text
    assert not any(part in stored + caplog.text for part in ("s3cret", receiver.address))


async def test_a_webhook_that_hangs_holds_up_no_pass_and_is_called_once(rig, receiver, told):
    rig.add(3, needs=6, policy=SMALL)
    receiver.answering.clear()
    await rig.restart(notify_url=receiver.url)
    await rig.run(2)
    assert (rig.capacities, receiver.taken) == ([4], [])
    receiver.answering.set()
    assert await told() == [("pinned_at_maximum", "started")]


async def test_the_outbox_of_a_worker_that_died_is_taken_over(rig, receiver, told):
    rig.add(4, needs=6, policy=SMALL)
    receiver.status = 500
    await told()
    claimed = {"held_until": rig.azure.now + 2 * MINUTE}
    await rig.engine.context.store.notifications.update(lambda state: state.but(**claimed))
    receiver.status = 200
    assert (await told(2), len(await told())) == ([], 1)


async def test_after_a_day_it_is_dropped_and_that_is_logged(rig, receiver, told, caplog):
    rig.add(4, needs=6, policy=SMALL)
    receiver.status = 404
    await told(2, every=24 * 60)
    assert caplog.text.count("and kept: web: pinned at maximum") == 1
    assert "dropped after a day of tries: web: pinned at maximum" in caplog.text


async def test_a_plan_sends_nothing(rig, receiver, told):
    rig.add(4, needs=6, policy=SMALL)
    await rig.restart(acts=False, notify_url=receiver.url, insights=receiver.connection_string)
    await told()
    assert receiver.requests == []


async def test_a_bad_setting_or_damaged_record_stops_no_pool(rig, receiver, told, caplog):
    rig.add(2, needs=6, policy=SMALL)
    await rig.restart(notify_url="@Microsoft.KeyVault(SecretUri=s3cret)")
    await told()
    assert (rig.capacities, "Key Vault reference" in caplog.text) == ([4], True)
    (rig.state / "notifications.json").write_text("{")
    await rig.restart(notify_url=receiver.url)
    assert not (await rig.once()).failed
    assert "notifications.json is damaged" in caplog.text


async def test_a_failed_allocation_is_told_as_a_shortage_with_its_cause(rig, receiver, told):
    web = rig.add(6, policy={"signals": [], "instances": {"min": 30, "max": 30}})
    web.fail_growth = "AllocationFailed"
    assert "short_of_capacity" not in {alert for alert, _ in await told(15)}
    news = await told(60)
    assert ("short_of_capacity", "started") in news
    assert not [each for each in news if each[0] == "pinned_at_maximum" or each[1] == "ended"]
    [detail] = [each["detail"] for each in receiver.taken if each["alert"] == "short_of_capacity"]
    assert "6 instances carry load, and 30 are needed" in detail
    assert "AllocationFailed" in detail
    web.fail_growth = None
    assert ("short_of_capacity", "ended") in await told(45)


@pytest.mark.parametrize(
    ("request_", "policy", "cause"),
    [
        ({"action": "pause"}, {}, "this pool is paused"),
        ({"action": "scale", "instances": 4}, {}, "a request asks for exactly 4"),
        (None, {"mode": "observe"}, "observe mode"),
        (None, SMALL, "instances.max is 4"),
    ],
)
async def test_a_shortage_is_told_whatever_its_cause(rig, receiver, told, request_, policy, cause):
    web = rig.add(4, policy=policy)
    await told()
    if request_:
        await rig.ask(**request_)
    web.demand = load(6)
    await told(12, every=2)
    [detail] = [each["detail"] for each in receiver.taken if each["alert"] == "short_of_capacity"]
    assert cause in detail


async def test_a_signal_that_blinks_does_not_restart_a_shortage(rig, told):
    rig.add(4, needs=6, policy=SMALL)
    await told(10)
    rig.azure.inject(Fault(path="metrics"))
    await told()
    rig.azure.faults.clear()
    assert ("short_of_capacity", "started") in await told(6)


async def test_keeping_up_with_a_long_rise_is_no_shortage(rig, told):
    web = rig.add(20)
    for minute in range(40):
        web.demand = load(20 + minute / 2)
        assert await told() == []


async def test_a_pool_that_stays_unreadable_is_told_and_a_blip_is_not(rig, told):
    rig.add(4)
    for minutes, news in (5, []), (12, [("unreadable", "started")]):
        rig.azure.inject(Fault(path="virtualMachineScaleSets"))
        await told(minutes)
        rig.azure.faults.clear()
        assert await told(2) == news


async def test_a_lasting_mismatch(rig, told):
    rig.add(4).add_stray_vm()
    assert await told(4) == []
    assert await told(4) == [("mismatch", "started")]


async def test_failing_launches(rig, told):
    rig.add(4, needs=6, health_extension=True).bad_image = "unhealthy"
    news = await told(45, every=2)
    assert sorted(news) == [("launch_failing", "started"), ("short_of_capacity", "started")]


async def test_a_zones_outage_is_told_once(rig, told):
    web = rig.add(8, health_extension=True, zones=("1", "2"))
    await told(2)
    web.fail_zone("1")
    assert await told(45) == [("zone_outage", "started")]
    web.restore_zone("1")
    assert await told(15) == start_and_end("zone_outage")


async def test_a_drain_that_timed_out(rig, told, hook):
    drain = {"url": hook.url, "timeout": "2m"}
    rig.add(4, needs=3, policy={"drain": drain, "scale_in": {"after": "0s"}})
    hook.status = 202
    assert await told(6) == [("drain_timed_out", "started")]

"""Ways in which other autoscalers have failed in public."""

import asyncio
import itertools
import random
from itertools import pairwise

import pytest
import yaml

from fleetwarden.cloud.pools.scale_set.driver import ScaleSetDriver
from fleetwarden.sim import Fault, Quirks, Request, throttled
from fleetwarden.store.folder import Folder
from tests.config.importers.test_autoscale import imported, profile, rule, setting
from tests.rig import MINUTE, START, alerts, codes, load, resource, says, scale_set_id

AT_ONCE = {"scale_in": {"after": "0s"}}
QUEUE = resource("Microsoft.ServiceBus/namespaces/shop/queues/jobs")
BY_QUEUE = {"signals": [{"queue": QUEUE, "target": 1}]}


async def test_an_unknown_size_is_never_used_as_a_number(rig):
    rig.add(200, needs=204, policy={"instances": {"min": 3, "max": 300}})
    rig.azure.inject(throttled(30, method="GET"))
    await rig.ask("scale", by=4)
    reports = await rig.run(3)
    assert not rig.azure.writes
    assert all(each.size is None and says(each, "size is unknown") for each in reports)
    rig.azure.faults.clear()
    await rig.once()
    assert rig.capacities == [204]


@pytest.mark.parametrize("needs", [53, 91])
async def test_deletes_that_timed_out_leave_no_stale_size(rig, needs):
    web = rig.add(86, policy=AT_ONCE | BY_QUEUE | {"disruption": 38})
    rig.azure.set_queue(QUEUE, 48)
    rig.azure.inject(Fault("POST", "/delete", drop=True, times=1))
    await rig.once()
    assert len(rig.deletes[0]) == 38
    before = {vm.instance_id for vm in web.vms}
    rig.azure.set_queue(QUEUE, needs)
    await rig.run(12)
    assert rig.capacities == ([91] if needs == 91 else [])
    assert before - {vm.instance_id for vm in web.vms} <= set(itertools.chain(*rig.deletes[1:]))
    assert len(web.serving) == needs


@pytest.mark.parametrize("lag", [1, 4])
@pytest.mark.parametrize("reply_lost", [False, True])
async def test_deletes_in_flight_are_counted_across_restarts(rig, lag, reply_lost):
    web = rig.add(3, needs=1, policy=AT_ONCE)
    web.read_lag = lag * MINUTE
    if reply_lost:
        rig.azure.inject(Fault("POST", "/delete", drop=True, applied=True))
    for _ in range(12):
        await rig.restart()
        await rig.once()
    assert (len(rig.deletes), web.capacity) == (1, 2)


async def test_a_redeployment_that_resets_the_count_is_reported_and_undone(rig):
    web = rig.add(20)
    await rig.run(5)
    web.resize(5)
    report = await rig.once()
    assert says(report, "from 20 to 5")
    assert rig.capacities == [20]


async def test_an_outside_write_between_our_read_and_write_is_replanned(rig):
    web = rig.add(20, needs=24)
    rig.azure.inject(Fault("PATCH", status=None, times=1, before=lambda: web.resize(30)))
    report = await rig.once()
    assert [call.status for call in rig.azure.writes] == [412]
    assert web.capacity == 30
    assert {"refused", "outside_change"} <= codes(report)
    assert not report.failed


async def test_retry_after_holds_across_pools_workers_and_restarts(rig):
    rig.add(4, needs=6)
    rig.add(4, "api", needs=6)
    rig.add(4, "elsewhere", needs=6, subscription="sub-2")
    other_worker = await rig.worker()
    rig.azure.inject(throttled(600, path="sub-1.*/web$", times=1))
    await rig.tick()
    rig.azure.calls.clear()
    for _ in range(9):
        await other_worker.run_pass()
        await rig.restart()
        await rig.ask("scale", "api", at_least=7)
        reports = await rig.tick()
    assert not rig.calls("sub-1")
    assert says(reports["api"], "until 2026-03-03 12:10")
    assert reports["elsewhere"].counts == {"serving": 6}
    assert not (await rig.once()).failed


async def test_a_throttled_write_is_not_resent_early_by_any_pool(rig):
    rig.add(4, needs=6)
    api = rig.add(4, "api")
    rig.azure.inject(throttled(600, method="PATCH", times=1))
    await rig.tick()
    api.demand = load(6)
    await rig.run(12)
    assert [call.at - START for call in rig.azure.writes] == [0 * MINUTE, 10 * MINUTE, 10 * MINUTE]


async def test_one_sets_own_bucket_holds_back_only_that_set(rig):
    web = rig.add(4)
    rig.add(4, "api")
    url = f"http://arm{web.id}?api-version=2025-04-01"
    stranger = Request("GET", url, {"authorization": "Bearer x"})
    for _ in range(36):
        rig.azure.handle(stranger)
    for _ in range(3):
        await rig.ask("release")
    assert len([call for call in rig.azure.calls if call.status == 429]) == 1
    reports = await rig.tick()
    assert (reports["api"].failed, codes(reports["api"]) & {"read_later"}) == (False, set())
    assert reports["web"].failed


async def test_quota_gives_what_fits_is_reported_once_and_backs_off(rig, caplog):
    web = rig.add(2, policy=BY_QUEUE, cores=8)
    rig.azure.core_quota = 2 * 8 + 14
    rig.azure.set_queue(QUEUE, 10)
    await rig.once()
    assert (rig.capacities, web.capacity) == ([10, 3], 3)
    reports = await rig.run(60)
    assert all("backoff_quota" in alerts(report) for report in reports)
    warned = [record.code for record in caplog.records if record.levelname == "WARNING"]
    assert warned == ["backoff_quota", "shortage"]
    assert [(c.at - START) // MINUTE for c in rig.azure.writes] == [0, 0, 2, *range(6, 61, 8)]
    rig.azure.core_quota = None
    last = (await rig.run(40))[-1]
    assert (web.capacity, alerts(last)) == (10, set())


@pytest.mark.parametrize("quirks", [Quirks(failed_growth_leaves_vms=on) for on in (True, False)])
async def test_a_late_allocation_failure_is_recorded_uncounted_and_backed_off(rig):
    web = rig.add(6, needs=9)
    web.fail_growth = "OverconstrainedAllocationRequest"
    await rig.once()
    report = await rig.once()
    assert says(report, "OverconstrainedAllocationRequest")
    assert (report.size, report.actions) == (6, ())
    await rig.run(20)
    times = [call.at for call in rig.azure.writes if call.method == "PATCH"]
    waits = [later - earlier for earlier, later in pairwise(times)]
    assert 2 <= len(waits) <= 3
    assert waits == sorted(set(waits))
    web.fail_growth = None
    last = (await rig.run(50))[-1]
    assert (last.counts, web.capacity, alerts(last)) == ({"serving": 9}, 9, set())


async def test_an_endless_operation_alerts_is_not_resent_and_other_pools_go_on(rig):
    web = rig.add(4, policy=BY_QUEUE)
    api = rig.add(4, "api")
    web.stall_operations = True
    rig.azure.set_queue(QUEUE, 6)
    await rig.once()
    rig.azure.inject(Fault("PATCH", "/web$", status=409, code="OperationNotAllowed"))
    rig.azure.set_queue(QUEUE, 8)
    api.demand = load(6)
    reports = await rig.run(40)
    assert "operation_stuck" not in alerts(reports[25])
    assert "operation_stuck" in alerts(reports[-1])
    assert len([call for call in rig.azure.writes if call.status == 409]) <= 7
    assert len(api.serving) == 6


@pytest.mark.parametrize("most", [3, 10])
async def test_failed_instances_do_not_hold_the_minimum(rig, most):
    web = rig.add(3, policy={"signals": [], "instances": {"min": 3, "max": most}})
    for vm in web.vms[:2]:
        vm.provisioning, vm.power, vm.error_code = "Failed", None, "OSProvisioningTimedOut"
    assert (await rig.once()).size == 1
    await rig.run(25)
    assert len(web.serving) == len(web.vms) == 3
    assert max(rig.capacities) <= most


async def test_repair_false_leaves_failed_instances_alone(rig):
    web = rig.add(3, policy={"signals": [], "repair": False})
    web.vms[0].provisioning, web.vms[0].error_code = "Failed", "OSProvisioningTimedOut"
    await rig.run(15)
    assert not rig.deletes


async def test_parked_instances_are_neither_capacity_nor_sick(rig):
    web = rig.add(10, policy=BY_QUEUE | {"instances": {"min": 1, "max": 10}})
    for vm in web.vms[1:]:
        vm.power, vm.health = "deallocated", "unhealthy"
    rig.azure.set_queue(QUEUE, 4)
    last = (await rig.run(15))[-1]
    assert (last.counts, alerts(last), rig.deletes) == ({"serving": 4, "deallocated": 9}, set(), [])


@pytest.mark.parametrize("level", [3.9, 10, 19.5])
@pytest.mark.parametrize("noise", [0.03, 0.08])
async def test_steady_noisy_load_does_not_flap_and_every_wait_says_why(rig, level, noise):
    web = rig.add(12, policy={"scale_in": {"after": "3m"}}, boot=4 * MINUTE)
    web.demand = lambda at: load(level) * random.Random(f"{at}").uniform(1 - noise, 1 + noise)
    settled = (await rig.run(150))[45:]
    assert len({action.kind for report in settled for action in report.actions}) <= 1
    withheld = [report for report in settled if report.wanted < report.size and not report.actions]
    assert all(codes(each) & {"scale_in_delay", "recent_peak", "busy"} for each in withheld)


async def test_a_burst_is_met_in_one_step(rig):
    rig.add(0, policy=BY_QUEUE | {"instances": {"min": 0, "max": 50}})
    rig.azure.set_queue(QUEUE, 40)
    await rig.run(6)
    assert rig.capacities == [40]


@pytest.mark.parametrize("needs", [8, 14])
@pytest.mark.parametrize("store", ["folder", "blob"])
async def test_overlapping_ticks_and_a_message_double_nothing(rig, request, store, needs):
    rig.add(10, needs=needs, policy=AT_ONCE)
    place = {"state": request.getfixturevalue("container_url")} if store == "blob" else {}
    await rig.restart(**place)
    workers = [await rig.worker(**place) for _ in range(2)]
    await asyncio.gather(rig.ask("release"), *(worker.run_pass() for worker in workers))
    await rig.run(6)
    assert len(rig.azure.writes) == 1


class Crash(BaseException):
    """Passes through every handler, as the end of the process would."""


@pytest.mark.parametrize("needs", [8, 14])
@pytest.mark.parametrize("step", range(4))
async def test_a_crash_after_any_step_doubles_nothing(rig, monkeypatch, step, needs):
    web = rig.add(10, needs=needs, policy=AT_ONCE)
    steps = itertools.count()

    def crashing(method):
        async def then_crash(*arguments):
            result = await method(*arguments)
            if next(steps) == step:
                raise Crash
            return result

        return then_crash

    with monkeypatch.context() as patch:
        for owner, name in (
            (Folder, "write"),
            (Folder, "append"),
            (ScaleSetDriver, "grow"),
            (ScaleSetDriver, "remove"),
        ):
            patch.setattr(owner, name, crashing(getattr(owner, name)))
        with pytest.RaisesGroup(Crash):
            await rig.tick()
    await rig.restart()
    await rig.run(12)
    assert (len(rig.azure.writes), len(web.serving)) == (1, needs)


async def test_a_worker_that_stalls_after_recording_does_not_send(rig, monkeypatch):
    rig.add(10, needs=8, policy=AT_ONCE)
    append = Folder.append

    async def stall(*arguments):
        rig.azure.advance(10 * MINUTE)
        return await append(*arguments)

    monkeypatch.setattr(Folder, "append", stall)
    assert says(await rig.once(), "stalled")
    assert not rig.azure.writes


@pytest.mark.parametrize("quirks", [Quirks(new_vms_listed_late=True)])
async def test_unlisted_growth_and_stuck_deletes_both_count_against_the_maximum(rig):
    web = rig.add(6, policy={"signals": [], "instances": {"min": 3, "max": 10}, "disruption": 3})
    web.stall_operations = True
    for size in 3, 7, 9:
        await rig.ask("scale", instances=size)
    assert (rig.capacities, len(web.vms)) == ([7], 10)


async def test_a_growth_whose_reply_is_lost_is_not_repeated(rig):
    web = rig.add(4, needs=6)
    web.read_lag = MINUTE
    rig.azure.inject(Fault("PATCH", status=504, applied=True, times=1))
    last = (await rig.run(12))[-1]
    assert (rig.capacities, last.counts) == ([6], {"serving": 6})


async def test_one_pools_trouble_stays_its_own(rig):
    rig.add(4, needs=6)
    for name in "gone", "denied", "newer":
        rig.add(4, name)
    await rig.ask("release", "newer")
    next(rig.state.glob("pools/newer-*.json")).write_text('{"format": 99}')
    rig.azure.inject(Fault(path="/gone", status=404, code="ResourceNotFound"))
    rig.azure.inject(Fault(path="/denied/", status=403, code="AuthorizationFailed"))
    rig.expects_errors = True
    reports = await rig.tick()
    assert [name for name, report in reports.items() if not report.failed] == ["web"]
    assert rig.capacities == [6]
    assert next(rig.state.glob("pools/newer-*.json")).read_text() == '{"format": 99}'


@pytest.mark.parametrize(("keys", "waits"), [({}, 5), ({"cooldown_of": "last_rule"}, 60)])
async def test_an_imported_rule_waits_out_its_own_cooldown(rig, keys, waits):
    window = {"timeWindow": "PT1M"}
    add = rule(cooldown="PT5M", **window)
    remove = rule("Decrease", cooldown="PT1H", operator="LessThan", threshold=30, **window)
    limits = {"minimum": "2", "maximum": "20", "default": "2"}
    *_, result = imported(setting(profile(rules=[add, remove]) | {"capacity": limits}))
    web = rig.azure.add_scale_set(scale_set_id(), 10, demand=1)
    rig.configure(**yaml.safe_load(result.text)["pools"]["web"] | keys | {"mode": "active"})
    await rig.once()
    web.demand = 100
    await rig.run(waits + 1)
    removal, growth = rig.azure.writes
    assert (removal.path, growth.method) == (f"{web.id}/delete", "PATCH")
    assert growth.at - removal.at == waits * MINUTE

"""Late reads, lost replies and failed writes, where they meet."""

import pytest

from fleetwarden.sim import Fault, Quirks
from fleetwarden.store.backend import StoreError
from fleetwarden.store.folder import Folder
from tests.rig import MINUTE, alerts, load, says

NO_SIGNALS = {"signals": []}


@pytest.mark.parametrize(
    "quirks",
    [Quirks(failed_growth_leaves_vms=False, capacity_drops_at_once=on) for on in (True, False)],
)
async def test_scale_in_after_a_failed_growth_does_not_freeze_the_pool(rig):
    web = rig.add(10, policy=NO_SIGNALS)
    web.fail_growth = "AllocationFailed"
    await rig.ask("scale", instances=14)
    await rig.run(1)
    web.fail_growth = None
    await rig.ask("scale", instances=8)
    await rig.run(20)
    assert len(web.vms) == 8
    await rig.ask("scale", instances=20)
    await rig.run(6)
    assert len(web.serving) == 20


@pytest.mark.parametrize("quirks", [Quirks(failed_growth_leaves_vms=False)])
async def test_a_failed_growth_with_a_lost_reply_and_late_reads_is_tried_again(rig):
    web = rig.add(10, needs=14)
    web.read_lag, web.fail_growth = 3 * MINUTE, "AllocationFailed"
    rig.azure.inject(Fault("PATCH", drop=True, applied=True, times=1))
    await rig.run(1)
    web.fail_growth = None
    await rig.run(30)
    assert len(web.serving) == 14


async def test_a_growth_that_never_arrived_is_sent_again_soon(rig):
    web = rig.add(4, needs=6)
    rig.azure.inject(Fault("PATCH", status=500, times=1))
    await rig.run(3)
    assert (rig.capacities, web.capacity) == ([6, 6], 6)


async def test_failures_are_backed_off_even_when_operations_cannot_be_polled(rig):
    web = rig.add(4, needs=6)
    web.fail_growth = "AllocationFailed"
    rig.azure.inject(Fault(path="/operations/", status=403))
    reports = await rig.run(9)
    assert rig.capacities == [6, 7]
    assert "poll_denied" in alerts(reports[1])


@pytest.mark.parametrize("quirks", [Quirks(new_vms_listed_late=True)])
async def test_pending_deletes_do_not_hide_a_growth_that_is_not_listed_yet(rig):
    rig.add(50, policy=NO_SIGNALS, delete_time=5 * MINUTE)
    await rig.ask("scale", instances=40)
    for _ in range(3):
        await rig.ask("scale", instances=45)
    assert rig.capacities == [45]


@pytest.mark.parametrize("quirks", [Quirks(deletes_change_etag=False)])
async def test_growth_waits_for_a_read_from_after_our_own_delete(rig):
    web = rig.add(50, policy=NO_SIGNALS)
    web.read_lag = 2 * MINUTE
    await rig.ask("scale", instances=40)
    await rig.ask("scale", instances=41)
    await rig.run(10)
    assert rig.capacities == [41]


async def test_a_stale_etag_is_not_resent_within_a_pass(rig):
    web = rig.add(4, needs=6)
    web.read_lag = 3 * MINUTE
    rig.azure.advance(MINUTE)
    web.resize(5)
    await rig.once()
    assert [call.status for call in rig.azure.writes] == [412]


async def test_a_running_vm_is_serving_whatever_its_last_operation_says(rig):
    web = rig.add(4, policy={"instances": {"min": 4, "max": 4}})
    for vm in web.vms:
        vm.provisioning, vm.error_code = "Failed", "OSProvisioningTimedOut"
    last = (await rig.run(15))[-1]
    assert (last.counts, rig.azure.writes) == ({"serving": 4}, [])


@pytest.mark.parametrize("power", [None, "deallocated"])
async def test_an_old_vm_that_failed_to_start_is_made_up_for_and_not_deleted(rig, power):
    web = rig.add(4, policy=NO_SIGNALS | {"instances": {"min": 4, "max": 4 if power else 5}})
    await rig.once()
    vm = web.vms[0]
    vm.provisioning, vm.power, vm.error_code = "Failed", power, "AllocationFailed"
    await rig.run(15)
    assert len(web.serving) == 4
    assert vm in web.vms


async def test_a_journal_outage_does_not_stop_scaling(rig, monkeypatch, caplog):
    async def broken(*arguments):
        raise StoreError("the disk is full")

    monkeypatch.setattr(Folder, "append", broken)
    rig.add(2).demand = load(3)
    await rig.run(4)
    assert rig.capacities == [3]
    assert "the disk is full" in caplog.text


async def test_a_partial_list_does_not_make_later_metrics_look_partial(rig):
    web = rig.add(6, policy={"scale_in": {"after": "1m"}, "disruption": "100%"})
    web.hidden = {"0", "1", "2"}
    await rig.run(6)
    web.hidden, web.demand = set(), load(3.5)
    await rig.run(12)
    web.demand = load(1)
    await rig.run(12)
    assert len(web.vms) == 2


@pytest.mark.parametrize("quirks", [Quirks(deleting_during_notice=False)])
async def test_those_that_a_rival_is_removing_count_against_the_maximum(rig):
    policy = NO_SIGNALS | {"instances": {"min": 2, "max": 10}}
    web = rig.add(10, policy=policy, overprovision=True, terminate_notice=10 * MINUTE)
    await rig.once()
    web.resize(7)
    await rig.ask("scale", instances=10)
    assert len(web.vms) == 10
    await rig.run(20)
    assert len(web.serving) == 10


async def test_deletions_do_not_make_room_for_those_that_a_list_skips(rig):
    policy = NO_SIGNALS | {"instances": {"min": 2, "max": 10}}
    web = rig.add(10, policy=policy, delete_time=15 * MINUTE)
    await rig.ask("scale", instances=8)
    await rig.run(6)
    web.hidden = {web.serving[0].instance_id}
    await rig.ask("scale", instances=10)
    assert len(web.vms) == 10


@pytest.mark.parametrize("quirks", [Quirks(failed_growth_leaves_vms=False)])
async def test_spares_do_not_hide_what_a_later_growth_failed_to_make(rig):
    web = rig.add(4, policy=NO_SIGNALS, overprovision=True)
    await rig.ask("scale", instances=5)
    web.fail_growth = "AllocationFailed"
    await rig.ask("scale", instances=6)
    await rig.ask("scale", instances=5)
    web.fail_growth = None
    assert not any("mismatch" in alerts(report) for report in await rig.run(12))


async def test_a_list_that_stays_partial_after_a_growth_is_a_mismatch(rig):
    web = rig.add(6, needs=7)
    await rig.run(2)
    web.hidden = {"0", "1"}
    assert "mismatch" in alerts((await rig.run(12))[-1])
    web.hidden = set()
    await rig.run(15)
    assert (rig.capacities, rig.deletes) == ([7], [])


@pytest.mark.parametrize("quirks", [Quirks(writes_preempt=True, steps_update_the_set=True)])
async def test_a_preempted_step_that_reads_do_not_show_yet_still_takes_the_budget(rig):
    web = rig.add(5, policy=NO_SIGNALS | {"disruption": 1})
    await rig.once()
    web.read_lag = 3 * MINUTE
    await rig.ask("reimage", instance="0")
    await rig.ask("reimage", instance="1")
    await rig.ask("scale", instances=6)
    await rig.run(3)
    assert rig.repairs == [("reimage", "0")]
    assert any(says(report, "reimage web_0 failed") for report in await rig.run(12))
    assert rig.repairs == [("reimage", "0"), ("reimage", "1")]


@pytest.mark.parametrize("quirks", [Quirks(failed_growth_leaves_vms=False)])
async def test_an_eviction_does_not_hide_a_failed_growth_whose_reply_was_lost(rig):
    web = rig.add(3, policy=NO_SIGNALS, spot="Delete")
    web.fail_growth = "AllocationFailed"
    rig.azure.inject(Fault("PATCH", drop=True, applied=True, times=1))
    await rig.ask("scale", instances=5)
    web.evict("0")
    web.fail_growth = None
    await rig.run(15)
    assert len(web.serving) == 5

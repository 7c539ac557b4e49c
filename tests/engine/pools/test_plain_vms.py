"""Pools of VMs that are only ever started and deallocated."""

from collections import Counter

import pytest

from fleetwarden.sim import Fault
from tests.rig import CPU, GROUP, MINUTE, QUIRKS, alerts, codes, load, says

ZONES = ("1", "2", "3")
either_way = pytest.mark.parametrize("quirks", QUIRKS.values(), ids=QUIRKS)


def add(rig, count, running, needs, policy=(), **options):
    names = [f"vm{number}" for number in range(count)]
    vms = rig.azure.add_vms(GROUP, names, demand=load(needs), health_extension=True, **options)
    vms.park(*names[running:])
    usual = {
        "resource": [vms.id_of(vm) for vm in vms.vms],
        "mode": "active",
        "instances": {"min": 1, "max": count},
        "signals": [CPU],
        "scale_in": {"after": "0s"},
        "repair": {"grace": "3m", "unhealthy_for": "1m"},
    }
    rig.configure(**usual | dict(policy))
    return vms


def calls(rig, verb):
    return [c.path.split("/")[-2].lower() for c in rig.azure.writes if c.path.endswith(f"/{verb}")]


@either_way
async def test_parked_vms_are_neither_capacity_nor_sick_and_start_when_demand_returns(rig):
    vms = add(rig, 10, 10, 0.5, {"disruption": "100%"})
    reports = await rig.run(9)
    assert len(calls(rig, "deallocate")) == len(rig.azure.writes) == 9
    assert (reports[-1].size, reports[-1].counts["deallocated"]) == (1, 9)
    assert not any(alerts(report) for report in reports)
    await rig.restart()
    vms.demand = load(1.5)
    await rig.run(8)
    assert len(vms.serving) == 2
    assert len(rig.azure.writes) == 10


async def test_it_keeps_zones_and_fault_domains_even_both_ways(rig):
    vms = add(rig, 12, 12, 6, {"disruption": "100%"}, zones=ZONES, fault_domains=2)
    await rig.run(3)
    assert Counter((vm.zone, vm.fault_domain) for vm in vms.serving).most_common(1)[0][1] == 1
    await rig.ask("scale", instances=9)
    await rig.run(4)
    assert Counter(vm.zone for vm in vms.serving) == dict.fromkeys(ZONES, 3)


@either_way
async def test_a_start_that_cannot_be_allocated_moves_on_to_another_zone(rig):
    vms = add(rig, 9, 3, 4, zones=ZONES)
    vms.no_capacity = {"1"}
    reports = await rig.run(6)
    assert [vms.vm(name).zone for name in calls(rig, "start")] == ["1", "2"]
    assert len(vms.serving) == 4
    assert any(says(report, "ZonalAllocationFailed") for report in reports)


@either_way
async def test_when_no_vm_can_be_allocated_it_alerts_backs_off_and_stops_none(rig):
    vms = add(rig, 4, 2, 3, availability_set="web")
    vms.no_capacity = {"vm2", "vm3"}
    reports = await rig.run(12)
    assert "backoff_allocation" in alerts(reports[-1])
    assert len(calls(rig, "start")) == len(rig.azure.writes) <= 6
    vms.no_capacity = set()
    await rig.run(10)
    assert len(vms.serving) == 3


@pytest.mark.parametrize("power", ["stopped", "deallocated"])
async def test_a_vm_that_someone_else_stopped_is_left_alone_until_it_runs(rig, power):
    vms = add(rig, 4, 3, 3, {"instances": {"min": 3, "max": 4}})
    await rig.once()
    vms.vm("vm0").power = power
    await rig.restart()
    assert "stopped_by_others" in codes((await rig.run(7))[-1])
    assert [call.path.split("/")[-2:] for call in rig.azure.writes] == [["vm3", "start"]]
    vms.vm("vm0").power = "running"
    assert "stopped_by_others" not in codes(await rig.once())


async def test_an_evicted_spot_vm_is_started_again(rig):
    vms = add(rig, 2, 2, 2, {"instances": {"min": 2, "max": 2}}, spot="Deallocate")
    await rig.once()
    vms.vm("vm0").power = "deallocated"
    await rig.run(2)
    assert calls(rig, "start") == ["vm0"]


async def test_a_tagged_vm_is_never_started_stopped_or_repaired(rig):
    vms = add(rig, 4, 3, 0.5, {"disruption": "100%"})
    for name in "vm1", "vm2", "vm3":
        vms.tags[name]["Fleetwarden-Protected"] = ""
    vms.break_vm("vm1")
    await rig.run(5)
    await rig.ask("scale", instances=4)
    assert "none_to_start" in alerts((await rig.run(4))[-1])
    assert {call.path.split("/")[-2] for call in rig.azure.writes} == {"vm0"}


async def test_a_lists_protections_and_parked_vms_survive_editing_it(rig):
    vms = add(rig, 5, 5, 0.5, {"disruption": "100%"})
    ids = rig.pools["web"]["resource"]
    rig.configure(resource=ids[:4], mode="observe")
    await rig.ask("protect", instance="VM3")
    rig.configure(resource=ids[:0:-1], mode="active")
    await rig.run(3)
    assert [vm.name for vm in vms.serving] == ["vm0", "vm3"]


async def test_a_vm_that_two_pools_could_claim_is_left_alone_by_both(rig):
    vms = add(rig, 3, 3, 0.5, {"disruption": "100%", "instances": {"min": 0, "max": 3}})
    vms.tags["vm2"]["role"] = "api"
    tagged = {"group": GROUP.upper(), "tag": "Role = api"}
    rig.configure("api", resource=tagged, mode="active", instances={"min": 0, "max": 0})
    for _ in range(3):
        reports = await rig.tick()
    assert all("shared_instance" in alerts(report) for report in reports.values())
    assert [vm.name for vm in vms.serving] == ["vm2"]


async def test_the_ladder_reimages_only_if_that_is_listed(rig):
    repair = {"grace": "1m", "unhealthy_for": "0s", "steps": ["restart", "redeploy"]}
    vms = add(rig, 3, 3, 2.5, {"repair": repair}, reimage_time=MINUTE)
    vms.break_vm("vm0", "reimage")
    assert "repair_given_up" in alerts((await rig.run(10))[-1])
    assert rig.repairs == [("restart", "vm0"), ("redeploy", "vm0")]
    assert "never created or deleted" in (await rig.ask("replace", instance="vm0")).detail
    await rig.ask("reimage", instance="vm0")
    await rig.run(3)
    assert len(vms.serving) == 3


@pytest.mark.parametrize("batches", [True, False])
async def test_the_average_is_over_the_vms_that_run(rig, batches):
    rig.azure.batch_allowed = batches
    add(rig, 6, 3, 4)
    assert says(await rig.once(), "Percentage CPU is 80% on 3 instances")
    assert len(rig.calls("insights/metrics")) == (0 if batches else 6)


async def test_one_vms_unreadable_metric_holds_scale_in(rig):
    rig.azure.batch_allowed = False
    add(rig, 4, 4, 1)
    rig.azure.inject(Fault(path="vm1/providers/Microsoft.Insights"))
    assert says((await rig.run(2))[-1], "cannot be read for 1 instances")
    assert not rig.azure.writes


async def test_a_listed_vm_that_is_gone_is_reported_and_the_rest_go_on(rig):
    vms = add(rig, 4, 2, 3)
    vms.vms.pop()
    assert "no_such_instance" in alerts(await rig.once())
    assert calls(rig, "start") == ["vm2"]


async def test_a_vm_drains_before_it_is_parked_and_is_told_when_it_is_to_serve_again(rig, hook):
    vms = add(rig, 2, 2, 0.5, {"drain": {"url": f"http://{{ip}}:{hook.port}/"}})
    await hook.listen_on_each(vms.vms)
    await rig.run(3)
    assert hook.told("drain") == calls(rig, "deallocate") == ["vm1"]
    assert not hook.told("cancel")
    await rig.ask("scale", instances=2)
    await rig.run(4)
    assert hook.told("cancel")[-1:] == ["vm1"]


async def test_a_notice_for_one_vm_reaches_its_pool_and_starts_another(rig):
    vms = add(rig, 3, 2, 2, spot="Deallocate", availability_set="web")
    rig.configure(resource=vms.id)
    await rig.once()
    notice = vms.preempt("vm0").relayed() | {"resource": vms.id_of(vms.vm("vm0"))}
    notice["event"]["Resources"] = ["vm0"]
    assert (await rig.deliver(notice)).status == "accepted"
    assert calls(rig, "start") == ["vm2"]


@pytest.mark.parametrize("power", ["stopped", "deallocated"])
async def test_an_old_failure_does_not_make_someone_elses_stop_ours_to_undo(rig, power):
    vms = add(rig, 3, 3, 3, {"instances": {"min": 3, "max": 3}})
    vm = vms.vm("vm0")
    vm.provisioning, vm.error_code = "Failed", "VMExtensionProvisioningError"
    await rig.once()
    vm.power = power
    last = (await rig.run(5))[-1]
    assert not rig.azure.writes
    assert "stopped_by_others" in codes(last)


async def test_a_vm_that_our_own_repair_left_off_is_still_ours(rig):
    repair = {"grace": "1m", "unhealthy_for": "0s", "steps": ["restart", "redeploy"]}
    vms = add(rig, 3, 3, 2.5, {"repair": repair})
    vms.break_vm("vm0", "redeploy")
    for _ in range(10):
        if not rig.repairs or vms.vm("vm0").operation:
            await rig.once()
    vms.vm("vm0").power, vms.vm("vm0").provisioning = "stopped", "Failed"
    await rig.run(4)
    assert rig.repairs == [("restart", "vm0"), ("redeploy", "vm0")]


async def test_a_sick_vm_is_kept_for_inspection_while_a_spare_can_start(rig):
    repair = {"grace": "0s", "unhealthy_for": "0s", "keep": "1h"}
    vms = add(rig, 4, 3, 2.5, {"repair": repair, "instances": {"min": 3, "max": 4}})
    vms.break_vm("vm0")
    await rig.run(2)
    assert rig.repairs == [("start", "vm3")]


async def test_vms_that_something_else_keeps_starting_alert_rather_than_fight(rig):
    vms = add(rig, 4, 2, 1.5, {"disruption": "100%"})
    await rig.once()
    for _ in range(3):
        assert len(vms.serving) == 2
        for vm in vms.vms:
            vm.power = "running"
        reports = await rig.run(6)
        assert ["outside_change" in codes(each) for each in reports] == [True, *[False] * 5]
    assert "contested" in alerts(reports[-1])
    assert len(vms.serving) == 4


@pytest.mark.parametrize(("needs", "verb"), [(4, "start"), (1.5, "deallocate")])
async def test_a_preempted_call_is_not_sent_again_while_reads_lag(rig, needs, verb):
    vms = add(rig, 5, 3, needs)
    vms.read_lag = 2 * MINUTE
    preempted = {"status": "Canceled", "error": {"code": "OperationPreempted"}}
    rig.azure.inject(Fault(path="/operations/", status=200, body=preempted))
    reports = await rig.run(5)
    assert len(calls(rig, verb)) == len(rig.azure.writes) == 1
    assert not {"stopped_by_others", "outside_change"} & set().union(*map(codes, reports))


@pytest.mark.parametrize(("status", "code"), [(409, "ScopeLocked"), (400, "OperationNotAllowed")])
async def test_a_vm_that_refuses_deallocation_is_passed_over(rig, hook, status, code):
    vms = add(rig, 3, 3, 0.5, {"drain": {"url": hook.url}})
    rig.azure.inject(Fault("POST", "vm2/deallocate", status=status, code=code))
    reports = await rig.run(12)
    assert calls(rig, "deallocate") == ["vm2", "vm1", "vm0"]
    assert ([vm.name for vm in vms.serving], hook.told("cancel")) == (["vm2"], ["vm2"])
    passed = [r.text for report in reports for r in report.reasons if r.code == "passed_over"]
    assert passed[0].startswith("vm2 goes last until 2026-03-03 18:00 UTC")
    assert code in passed[0]


async def test_when_every_vm_refuses_it_backs_off_and_tries_them_again(rig):
    vms = add(rig, 2, 2, 0.5)
    rig.azure.inject(Fault("POST", "/deallocate", status=403, times=2))
    assert "backoff_denied" in alerts((await rig.run(5))[-1])
    assert calls(rig, "deallocate") == ["vm1", "vm0"]
    await rig.run(4)
    assert len(vms.serving) == 1


async def test_a_start_that_may_never_arrive_does_not_widen_the_budget(rig):
    add(rig, 9, 7, 7, {"disruption": "40%", "signals": []})
    rig.azure.inject(Fault("POST", "/start", 500, times=1))
    await rig.ask("scale", instances=8)
    await rig.ask("scale", instances=1)
    assert len(calls(rig, "deallocate")) == 3


async def test_a_deallocation_that_cannot_be_polled_holds_the_budget_until_it_ends(rig):
    add(rig, 5, 5, 5, {"disruption": 1, "signals": []}).stall_operations = True
    rig.azure.inject(Fault("GET", "operations/", 404))
    await rig.ask("scale", instances=1)
    await rig.run(8)
    assert len(calls(rig, "deallocate")) == 1


async def test_a_refused_reimage_says_what_azure_needs(rig):
    add(rig, 3, 3, 2.5, custom_data=True)
    await rig.ask("reimage", instance="vm0")
    entries = " ".join(each.model_dump_json() for each in await rig.journal())
    assert "original password and custom data" in entries

"""What both agents promise. PowerShell is slow to start, so related cases share a process."""

import json

import pytest

from tests.agent.vm import SCALE_SET, TOKEN, event
from tests.parts.launch import PATIENCE_SECONDS

OUTAGE = (503, b"")


def test_an_event_is_hooked_relayed_and_approved_once(vm):
    text = "$(touch injected); `touch injected` \"%PATH%\" 'é' \\ 雲 🌩\n"
    scheduled = event("A1", Description=text, Novel={"nested": [[1], {"deep": [None, True]}]})
    vm.events = [scheduled]
    vm.start()
    vm.wait_until(lambda: vm.approved and vm.relayed)

    assert json.loads((vm.folder / "A1.input").read_text("ascii")) == scheduled
    assert set((vm.folder / "A1.environment").read_text().splitlines()) >= {
        "FLEETWARDEN_VM_NAME=web_1",
        "FLEETWARDEN_EVENT_ID=A1",
        "FLEETWARDEN_EVENT_TYPE=Terminate",
        "FLEETWARDEN_EVENT_STATUS=Scheduled",
        "FLEETWARDEN_EVENT_NOT_BEFORE=Tue, 03 Mar 2026 12:01:30 GMT",
    }
    assert not (vm.folder / "injected").exists()
    (send,) = vm.accepted["send"]
    assert send.path == "/fleetwarden-events/messages"
    assert send.headers["Authorization"] == f"Bearer {TOKEN}"
    assert json.loads(send.headers["BrokerProperties"]) == {"MessageId": "a1:Scheduled"}
    assert vm.accepted["token"][0].query["resource"] == "https://servicebus.azure.net/"

    started = scheduled | {"EventId": "a1", "EventStatus": "Started", "NotBefore": ""}
    vm.events = []
    vm.settle()
    vm.events = [started]
    vm.wait_until(lambda: "a1 relay Started" in vm.state)
    vm.settle()
    assert vm.relayed == [{"resource": SCALE_SET, "event": each} for each in (scheduled, started)]
    assert vm.hooked == vm.approved == ["A1"]
    assert TOKEN not in vm.state_file.read_text()


def test_only_known_events_for_this_vm_count(vm):
    kinds = ["Freeze", "Preempt", "Reboot", "Redeploy", "Terminate"]
    vm.events = [
        event("longer", Resources=["web_10"]),
        event("shorter", Resources=["web_"]),
        event("nobody", Resources=[]),
        event("unknown", "Rebalance"),
        *(None, 7, "text", [], {}, event(None), event("listed", ["Reboot"])),
        *(event("malformed", Resources=odd) for odd in (None, "web_1", [None, 1])),
        *(event(kind, kind, Resources=["WEB_1"]) for kind in kinds),
    ]
    vm.start(service_bus_url=None)
    vm.wait_until(lambda: len(vm.approved) >= len(kinds))
    vm.settle()
    assert vm.hooked == vm.approved == kinds
    assert not vm.attempts["token"]


def test_shared_started_and_failed_events_are_relayed_but_not_approved(vm):
    vm.events = [
        event("failing"),
        event("shared", "Freeze", Resources=["web_1", "web_2"]),
        event("unclear", Resources=["web_1", None]),
        event("started", "Reboot", EventStatus="Started", NotBefore=""),
    ]
    (vm.folder / "failing.fail").touch()
    vm.start()
    vm.wait_until(lambda: len(vm.state) == 8)
    vm.settle()
    assert vm.hooked == ["failing", "shared", "started", "unclear"]
    assert len(vm.relayed) == 4
    assert not vm.approved


def test_a_preempt_waits_for_neither_a_long_drain_nor_a_hung_relay(vm):
    vm.events = [event("reboot", "Reboot")]
    (vm.folder / "reboot.hold").touch()
    vm.hanging.add("send")
    vm.start()
    vm.wait_until(lambda: vm.hooked and vm.attempts["send"])

    vm.events = [*vm.events, event("preempt", "Preempt")]
    vm.wait_until(lambda: vm.approved)
    assert vm.approved == ["preempt"]
    assert "try again" not in vm.log, "the agent sat out the relay's timeout"

    (vm.folder / "reboot.hold").unlink()
    vm.wait_until(lambda: vm.approved == ["preempt", "reboot"])


def test_a_cancelled_event_is_not_approved(vm):
    vm.events = [event("a")]
    (vm.folder / "a.hold").touch()
    vm.start(service_bus_url=None)
    vm.wait_until(lambda: vm.hooked)
    vm.events = []
    vm.wait_for_more("poll", 2)
    (vm.folder / "a.hold").unlink()
    vm.wait_until(lambda: "a hook" in vm.state)
    vm.settle()
    assert not vm.approved


def test_the_relay_is_retried_through_every_failure(vm):
    vm.events = [event("a")]
    vm.faults = {"token": OUTAGE}
    vm.start()
    vm.wait_until(lambda: vm.approved)
    for route, fault in [
        ("token", (200, f'{{"access_token": "{TOKEN}'.encode())),
        ("token", (200, {"access_token": f"{TOKEN}\nmore"})),
        ("send", (401, b"")),
        ("send", (302, b"")),
    ]:
        vm.faults = {route: fault}
        vm.wait_for_more(route, 2)
    assert not vm.relayed
    vm.faults = {}
    vm.wait_until(lambda: vm.relayed)


def test_bad_metadata_replies_are_outlasted(vm):
    vm.faults = {"compute": OUTAGE}
    vm.start()
    vm.wait_for_more("compute", 2)
    vm.faults = {"compute": (200, {"name": ""})}
    vm.wait_for_more("compute", 2)
    for body in (b"", b"<html>", b"\xff\xfe{", b"null", [], {}, {"Events": None}, {"Events": 1}):
        vm.faults = {"poll": (200, body)}
        vm.wait_for_more("poll", 2)
    vm.faults = {"poll": (429, b"")}
    vm.wait_for_more("poll", 5)
    assert sum("HTTP" in line and "429" in line for line in vm.log.splitlines()) == 1

    vm.events = [event("a")]
    vm.faults = {}
    vm.wait_until(lambda: vm.approved)


def test_a_restart_resumes_only_what_was_unfinished(vm):
    vm.events = [event("done"), event("failed")]
    (vm.folder / "failed.fail").touch()
    (vm.folder / "interrupted.hold").touch()
    vm.start()
    vm.wait_until(lambda: len(vm.state) == 5)
    vm.faults = {"approve": OUTAGE, "send": OUTAGE}
    vm.events = [*vm.events, event("interrupted"), event("unsent")]
    vm.wait_until(lambda: "interrupted" in vm.hooked and "unsent hook" in vm.state)
    vm.wait_for_more("approve", 2)
    vm.cut_power()

    (vm.folder / "interrupted.hold").unlink()
    vm.start()
    vm.wait_until(lambda: vm.hooked.count("interrupted") == 2)
    vm.faults = {}
    vm.wait_until(lambda: len(vm.state) == 11)
    assert vm.hooked == ["done", "failed", "interrupted", "interrupted", "unsent"]
    assert vm.approved == ["done", "interrupted", "unsent"]
    assert len(vm.relayed) == 4


@pytest.mark.parametrize("damage", [b'{"a hook": "succ\xff', b'["a hook"]'], ids=["cut", "list"])
def test_a_damaged_state_file_is_replaced(vm, damage):
    vm.state_file.parent.mkdir()
    vm.state_file.write_bytes(damage)
    vm.events = [event("a")]
    vm.start(service_bus_url=None)
    vm.wait_until(lambda: vm.approved)
    assert vm.state["a hook"] == "succeeded"


def test_an_unwritable_state_file_does_not_stop_a_drain(vm):
    vm.state_file.parent.write_text("a file in the folder's place, which stops even root")
    vm.events = [event("a")]
    vm.start()
    vm.wait_until(lambda: vm.approved and vm.relayed)
    vm.settle()
    assert vm.hooked == vm.approved == ["a"]
    assert "cannot write the state file" in vm.log


def test_the_state_file_forgets_its_oldest_steps(vm):
    old = [f"{number} hook" for number in range(1000)]
    vm.state_file.parent.mkdir()
    vm.state_file.write_text(json.dumps(dict.fromkeys(old, "succeeded")))
    vm.events = [event("a")]
    vm.start(service_bus_url=None)
    vm.wait_until(lambda: "a approval" in vm.state)
    assert list(vm.state) == [*old[2:], "a hook", "a approval"]


def test_without_a_hook_a_flexible_vm_only_relays(vm):
    vm.compute = {"name": "web_1a2b3c4d", "virtualMachineScaleSet": {"id": f"{SCALE_SET}-flex"}}
    vm.events = [event("a", Resources=["web_1a2b3c4d"])]
    vm.start(hook=None, state_file=None)
    vm.wait_until(lambda: vm.relayed)
    vm.settle()
    assert [message["resource"] for message in vm.relayed] == [f"{SCALE_SET}-flex"]
    assert not vm.approved


def test_a_vm_outside_a_scale_set_drains_once_its_hook_can_start(vm):
    vm.compute |= {"vmScaleSetName": "", "virtualMachineScaleSet": {"id": ""}}
    # More than a pipe holds, for a hook that reads none of it.
    vm.events = [event("a", Description="x" * 100_000)]
    late_hook = vm.folder / "installed-late"
    vm.start(hook=late_hook)
    vm.wait_until(lambda: "a hook: will try again" in vm.log and "in no scale set" in vm.log)
    assert not vm.approved
    vm.hook.write_text("#!/bin/sh\n")
    vm.hook.rename(late_hook)
    vm.wait_until(lambda: vm.approved)
    assert not vm.relayed


def test_settings_override_instance_metadata(vm):
    vm.events = [event("a", Resources=["other"]), event("b")]
    vm.start(vm_name="other", scale_set_id="/given", queue="notices", client_id="c-1")
    vm.wait_until(lambda: vm.approved and vm.relayed)
    assert vm.hooked == ["a"]
    assert vm.relayed[0]["resource"] == "/given"
    assert vm.accepted["send"][0].path == "/notices/messages"
    assert vm.accepted["token"][0].query["client_id"] == "c-1"
    assert not vm.attempts["compute"]


def test_a_queue_url_unfit_for_a_token_is_refused(vm):
    vm.start(service_bus_url=vm.bus.url.replace("http", "ftp"))
    assert vm.agent.wait(PATIENCE_SECONDS) == 2
    assert "must be https" in vm.log
    assert not vm.attempts


@pytest.mark.parametrize("vm", ["powershell"], indirect=True)
def test_a_powershell_script_can_be_the_hook(vm):
    script = vm.folder / "drain hook.ps1"
    script.write_text(
        "$notice = [Console]::In.ReadToEnd() | ConvertFrom-Json\n"
        "if ($notice.EventType -ne 'Preempt') { exit 1 }\n"
    )
    vm.events = [event("a", "Preempt")]
    vm.start(hook=script, service_bus_url=None, log_file=vm.folder / "own.log")
    vm.wait_until(lambda: vm.approved)
    assert "a hook: succeeded" in (vm.folder / "own.log").read_text()


def test_heartbeats_repeat_outlast_an_outage_and_stop_when_polling_does(vm):
    plain_vm = SCALE_SET.replace("virtualMachineScaleSets/web", "virtualMachines/web_1")
    vm.compute = {"name": "web_1", "vmScaleSetName": "", "resourceId": plain_vm}
    vm.faults = {"send": OUTAGE}
    vm.start(heartbeat_seconds=0.2)
    vm.wait_for_more("send", 2)
    vm.faults = {}
    vm.wait_until(lambda: len(vm.relayed) >= 2)
    assert vm.relayed[:2] == [{"resource": plain_vm, "heartbeat": {"name": "web_1"}}] * 2
    assert len({each.headers["BrokerProperties"] for each in vm.accepted["send"][:2]}) == 2

    vm.faults = {"poll": OUTAGE}
    vm.settle()
    sent = len(vm.relayed)
    vm.wait_for_more("poll", 20)
    assert len(vm.relayed) <= sent + 1  # One may have been on its way.
    assert vm.state == {}

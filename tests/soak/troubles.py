"""The faults. Each is a generator: it starts its trouble, yields, and then ends it."""

import asyncio
import re
from contextlib import contextmanager
from email.utils import format_datetime

from fleetwarden.sim import Fault, Request, throttled
from tests.rig import MINUTE

WRITES = ("PUT", "PATCH", "POST")
HELD_BACK_SECONDS = 300
TROUBLES = []


def trouble(function):
    TROUBLES.append(function)
    return function


@contextmanager
def setting(target, name, value):
    before = getattr(target, name)
    setattr(target, name, value)
    yield
    setattr(target, name, before)


@contextmanager
def injected(run, *faults):
    run.azure.faults += faults
    yield
    for fault in faults:
        run.azure.faults.remove(fault)


def _some(pool, most):
    serving = pool.vms.serving
    return pool.random.sample(serving, min(len(serving), pool.random.randint(1, most)))


@trouble
def server_errors(run, pool):
    method, status = pool.random.choice((None, "GET", *WRITES)), pool.random.choice((500, 503))
    with injected(
        run, Fault(method, re.escape(pool.path), status, times=pool.random.randint(1, 9))
    ):
        yield


@trouble
def throttling(run, pool):
    with injected(run, throttled(HELD_BACK_SECONDS, path=re.escape(pool.path), times=1)):
        yield


@trouble
def greedy_neighbour(run, pool):
    """Someone else spends most of the set's own reads, each minute."""
    path = pool.vms.id + pool.random.choice(("", "/virtualMachines"))
    url = f"http://arm{path}?api-version=2025-04-01"
    calls, over = pool.random.randint(8, 30), asyncio.Event()

    async def read():
        while not over.is_set():
            for _ in range(calls):
                run.azure.handle(Request("GET", url, {"authorization": "Bearer neighbour"}))
            run.checker.of(pool).hinder(run.now + 2 * MINUTE)
            await asyncio.sleep(60)

    run.start(read())
    yield
    over.set()


@trouble
def lost_replies(run, pool):
    how = {"applied": pool.random.random() < 0.8, "drop": pool.random.random() < 0.5, "times": 2}
    with injected(run, *(Fault(method, re.escape(pool.path), **how) for method in WRITES)):
        pool.need(pool.random.randint(1, pool.most))
        yield


@trouble
def lost_polls(run, pool):
    with injected(run, Fault("GET", "operations/", pool.random.choice((404, 500)))):
        yield


@trouble
def no_kubernetes(run, pool):
    with injected(run, Fault(pool.random.choice((None, "PATCH")), "/api/v1/")):
        yield


@trouble
def stale_reads(run, pool):
    lag = pool.random.randint(1, 4) * MINUTE
    with setting(pool.vms, "read_lag", lag):
        yield


@trouble
def partial_list(run, pool):
    with setting(pool.vms, "hidden", {vm.instance_id for vm in _some(pool, 2)}):
        yield


@trouble
def endless_operations(run, pool):
    with setting(pool.vms, "stall_operations", True):
        yield


@trouble
def no_quota(run, pool):
    with setting(run.azure, "core_quota", pool.random.randint(0, 60)):
        yield


@trouble
def no_allocation(run, pool):
    name, value = "fail_growth", "AllocationFailed"
    if hasattr(pool.vms, "no_capacity"):
        name, value = "no_capacity", {vm.name for vm in pool.vms.vms[::2]}
    with setting(pool.vms, name, value):
        pool.need(pool.most)
        yield


@trouble
def sickness(run, pool):
    for vm in _some(pool, 2):
        pool.sicken(vm)
    yield


@trouble
def sick_zone(run, pool):
    """Its present VMs, and not those that land there later. With no zones, the whole pool."""
    zone = pool.random.choice(pool.vms.vms).zone if pool.vms.vms else None
    down = [vm for vm in pool.vms.serving if vm.zone == zone]
    for vm in down:
        pool.vms.break_vm(vm.instance_id, cure=None)
    yield
    for vm in down:
        vm.defect = None


@trouble
def false_alarm(run, pool):
    with pool.false_alarm(True):
        yield


@trouble
def evictions(run, pool):
    for vm in _some(pool, 4) if pool.vms.options.spot else ():
        pool.vms.evict(vm.instance_id)
    yield


@trouble
def metric_gap(run, pool):
    with setting(pool.vms, "metrics_until", run.azure.now):
        pool.need(1)
        yield


@trouble
def unreadable_signals(run, pool):
    with injected(run, Fault(path=pool.signal_path)):
        pool.need(1)
        yield


@trouble
def store_outage(run, pool):
    with setting(run.memory, "down", True):
        yield


@trouble
def rival_writer(run, pool):
    pool.rival(pool.random.randint(pool.least, pool.most))
    run.checker.of(pool).rival_wrote = run.now
    yield


@trouble
def protection(run, pool):
    chosen = _some(pool, 4)
    for vm in chosen:
        pool.protect(vm, True)
    pool.need(1)
    yield
    for vm in chosen:
        pool.protect(vm, False)


@trouble
def hold_request(run, pool):
    working = [(uid, each) for uid, each in pool.members().items() if each.works]
    for uid, member in pool.random.sample(working, min(2, len(working))):
        run.start(run.requests.hold(pool, uid, member.name))
    pool.need(1)
    yield


@trouble
def pause_request(run, pool):
    run.start(run.requests.pause(pool))
    yield


@trouble
def scale_requests(run, pool):
    run.start(run.requests.scale(pool))
    yield


@trouble
def restart_request(run, pool):
    working = [(uid, each) for uid, each in pool.members().items() if each.works]
    if working and "restart" in pool.steps and pool.repairs:
        uid, member = pool.random.choice(working)
        run.start(run.requests.restart(pool, uid, member.name))
    yield


@trouble
def notices(run, pool):
    for vm in _some(pool, 3) if pool.recycles else ():
        if pool.vms.options.spot:
            event = pool.vms.preempt(vm.instance_id)
        else:
            event = pool.vms.schedule("Reboot", [vm.instance_id], 5 * MINUTE)
        run.start(run.requests.relay(pool, event.relayed()["event"], event.relayed()))
    yield


@trouble
def forged_notice(run, pool):
    """Any VM can send one, about every VM."""
    event = {
        "EventId": f"forged-{run.now:%H%M}",
        "EventType": pool.random.choice(("Terminate", "Preempt", "Redeploy")),
        "EventStatus": pool.random.choice(("Scheduled", "Started")),
        "Resources": [vm.name for vm in _some(pool, 9)] or ["nobody"],
        "NotBefore": format_datetime(run.now + MINUTE, usegmt=True),
    }
    run.start(run.requests.relay(pool, event, {"resource": pool.vms.id, "event": event}))
    yield


@trouble
def new_model(run, pool):
    if pool.recycles:
        pool.vms.update_model()
    yield


def failing_hook(run, pool):
    actions = pool.extras.choice((["drain"], ["cancel"], ["drain", "cancel"]))
    with setting(pool.hook, "failing", dict.fromkeys(actions, pool.extras.choice((500, None)))):
        yield


def maintenance(run, pool):
    """Only Event Grid tells of it."""
    pick, serving = pool.extras.choice, pool.vms.serving
    for _ in range(pick((1, 1, 2, 3)) if serving else 0):
        named = {pick(serving).instance_id for _ in range(pick((1, 1, 2)))}
        notice = pick((5, 10, 15, 2 * 1440, 7 * 1440)) * MINUTE
        pool.vms.schedule(pick(("Reboot", "Redeploy", "Freeze")), sorted(named), notice)
    yield


def probes_cut_off(run, pool):
    with setting(pool.probes, "cut_off", True):
        yield


def extra_troubles(pool):
    """Those that only some pools can have. They are not in TROUBLES, which every seed draws on."""
    return [failing_hook] * bool(pool.hook) + [maintenance] * pool.event_grid + [*pool.troubles]


FLEET_WIDE = (no_quota, store_outage, lost_polls, no_kubernetes)

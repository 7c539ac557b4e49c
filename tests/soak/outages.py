"""Faults that last long enough to leave demand unserved. Each is a generator, as a trouble is."""

import asyncio
import re
from uuid import UUID

from fleetwarden.sim import Fault
from fleetwarden.sim.compute.events import Event
from tests.rig import MINUTE
from tests.soak.pools import KINDS, AgentPool, ElasticPool, NodeType, PlainVms, ScaleSet
from tests.soak.troubles import injected, setting

OUTAGES = {kind: [] for kind in KINDS}
WITH_VM_HEALTH = ScaleSet, PlainVms, NodeType


def outage(*kinds, minutes=(12, 32), zonal=False):
    def register(function):
        function.minutes, function.zonal = minutes, zonal
        for kind in kinds:
            OUTAGES[kind].append(function)
        return function

    return register


def _under_load(pool):
    return pool.steady_demand(pool.chance.randint(pool.least + 1, pool.most + 1))


@outage(*KINDS)
def dead_vms(run, pool):
    """A few, most or all. Whether they report idle CPU or none is in the pool's setup."""
    serving = pool.vms.serving
    dead = pool.chance.sample(serving, round(len(serving) * pool.chance.uniform(0.25, 1)))
    cure = pool.chance.choice(("restart", None))
    for vm in dead:
        pool.kill(vm, cure)
    with _under_load(pool):
        yield
    for vm in dead:
        vm.defect = None


@outage(*WITH_VM_HEALTH, minutes=(36, 42))
def lasting_mass_failure(run, pool):
    """It outlasts the wait for the trial restart, which heals nothing."""
    most = {vm.instance_id for vm in pool.vms.vms[1:]}
    if pool.chance.random() < 0.5:
        with pool.false_alarm(pool.chance.choice((True, most))):
            yield
    else:
        dead = pool.vms.serving[1:]
        for vm in dead:
            pool.kill(vm, None)
        yield
        for vm in dead:
            vm.defect = None


@outage(ScaleSet, AgentPool, zonal=True)
def failed_zone(run, pool):
    zone = pool.chance.choice(pool.vms.options.zones)
    pool.vms.fail_zone(zone)
    with _under_load(pool):
        yield
    pool.vms.restore_zone(zone)


@outage(ScaleSet, AgentPool)
def bad_image(run, pool):
    """It ends with a rollback."""
    pool.vms.update_model()
    # A stuck creation ends only by a delete, which AKS would refuse for ever.
    how = pool.chance.choice(("unhealthy", "failed", "stuck" if pool.recycles else "unhealthy"))
    with setting(pool.vms, "bad_image", how), _under_load(pool):
        yield
    pool.vms.update_model()


@outage(ScaleSet, NodeType, AgentPool)
def full_subnet(run, pool):
    room = len(pool.vms.vms) + pool.chance.randint(0, 3)
    with setting(pool.vms, "subnet_room", room), pool.steady_demand(pool.most):
        yield


@outage(ScaleSet)
def stray_vm(run, pool):
    vm = pool.vms.add_stray_vm()
    with setting(pool, "stray", vm), _under_load(pool):
        yield
    pool.vms.remove([vm])


@outage(*KINDS)
def unreadable_pool(run, pool):
    path = "/agentPools" if isinstance(pool, AgentPool) else re.escape(pool.path)
    with injected(run, Fault("GET", path, 503)), setting(pool, "unreadable", True):
        yield


@outage(*KINDS)
def floor_request(run, pool):
    run.start(run.requests.at_least(pool, pool.chance.randint(pool.least + 1, pool.most)))
    yield


@outage(ElasticPool)
def many_jobs(run, pool):
    with _under_load(pool):
        yield


@outage(ScaleSet, PlainVms, AgentPool)
def forged_event_grid(run, pool):
    kind = pool.chance.choice(("Reboot", "Redeploy", "Terminate", "Preempt"))
    yield from _keep_forging(run, pool, kind, Event.envelope)


@outage(ScaleSet, PlainVms)
def forged_freeze(run, pool):
    for vm in pool.vms.serving[: pool.chance.randint(0, 3)]:
        pool.kill(vm, "restart")
    shape = pool.chance.choice((Event.envelope, Event.relayed))
    yield from _keep_forging(run, pool, "Freeze", shape)


def _keep_forging(run, pool, kind, shape):
    """A VM sends a notice about every VM, and a new one before that lapses."""
    status, over = pool.chance.choice(("Scheduled", "Started")), asyncio.Event()

    async def forge():
        while not over.is_set():
            event = Event(
                id=str(UUID(int=pool.chance.getrandbits(128))),
                type=kind,
                source="Platform",
                status=status,
                names=[vm.name for vm in pool.vms.vms] or ["nobody"],
                not_before=run.azure.now + MINUTE,
                changed=run.azure.now,
                resource=pool.vms.resource,
                quirks=run.azure.quirks,
                on_acknowledged=None,
                on_canceled=None,
            )
            run.start(run.requests.relay(pool, event.relayed()["event"], shape(event)))
            await asyncio.sleep(8 * 60)

    run.start(forge())
    with _under_load(pool):
        yield
    over.set()

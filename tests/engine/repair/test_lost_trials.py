"""In a mass failure, a step whose reply is lost proves nothing."""

import pytest

from fleetwarden.decide.pool import breaker
from fleetwarden.sim import Fault
from tests.contract.node_type import NodeType
from tests.contract.scale_set import ScaleSet
from tests.contract.vms import PlainVms
from tests.rig import MINUTE, codes, says


@pytest.fixture(autouse=True)
def _early_trial(monkeypatch):
    monkeypatch.setattr(breaker, "TRIAL_AFTER", 3 * MINUTE)


async def fail_all(rig, kind=ScaleSet, cure="restart", size=3):
    pool = kind(rig, size, size)
    repair = {"grace": "1m", "unhealthy_for": "0s", "steps": ["restart"]}
    limits = {"min": size, "max": size}
    rig.configure(resource=pool.resource, mode="active", instances=limits, repair=repair)
    await rig.once()
    for vm in pool.pool.serving:
        pool.pool.break_vm(vm.instance_id, cure)


def restarted(rig):
    return [str((call.path, call.body)) for call in rig.calls("/restart")]


@pytest.mark.parametrize("kind", [NodeType, PlainVms])
async def test_a_trial_that_never_arrived_is_made_again_on_another_instance(rig, kind):
    await fail_all(rig, kind)
    rig.azure.inject(Fault("POST", "/restart", drop=True, times=1))
    await rig.run(4)
    rig.azure.advance(MINUTE / 10)  # Passes are never exactly a minute apart.
    assert "mass_failure" not in codes((await rig.run(17))[-1])
    lost, again, *_ = restarted(rig)
    assert lost != again


async def test_a_lost_step_after_a_good_trial_does_not_end_repair(rig):
    await fail_all(rig, size=5)
    await rig.run(4)
    assert len(restarted(rig)) == 1
    rig.configure(disruption=1)
    rig.azure.inject(Fault("POST", "/restart", drop=True, until=rig.azure.now + 6 * MINUTE))
    reports = await rig.run(24)
    assert any(says(report, "a trial worked") for report in reports)
    assert "mass_failure" not in codes(reports[-1])


async def test_a_trial_that_took_effect_and_failed_is_not_made_again(rig):
    await fail_all(rig, cure=None)
    rig.azure.inject(Fault("POST", "/restart", drop=True, applied=True))
    assert says((await rig.run(24))[-1], "no trial has worked")
    assert len(restarted(rig)) == 1


async def test_no_instance_gets_a_second_trial(rig):
    await fail_all(rig)
    rig.azure.inject(Fault("POST", "/restart", drop=True))
    assert says((await rig.run(36))[-1], "no trial has worked")
    assert len(restarted(rig)) == len(set(restarted(rig))) == 3

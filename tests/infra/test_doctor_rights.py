"""What `doctor` asks for, against the module's roles."""

from fleetwarden.engine.doctor.permissions import needs_of
from fleetwarden.model.kinds import kind_of
from fleetwarden.model.permissions import Need
from fleetwarden.model.policy import Policy
from fleetwarden.model.pool_permissions import QUOTA_READS, Layout
from fleetwarden.model.pool_resource import parse_pool
from tests.infra.rights import ROLES, matches
from tests.infra.test_roles import QUEUES, UNUSED
from tests.rig import CPU, GROUP, resource, scale_set_id

POOLS = [
    scale_set_id(),
    resource("Microsoft.ContainerService/managedClusters/aks/agentPools/apps"),
    resource("Microsoft.ServiceFabric/managedClusters/fabric/nodeTypes/actors"),
    resource("Microsoft.Compute/availabilitySets/legacy"),
    [resource("Microsoft.Compute/virtualMachines/one")],
]


def every_need():
    yield Need("monitor", "/subscriptions/sub-1", QUOTA_READS)
    for pool in POOLS:
        own = [{"metric": name, "target": 1} for name in kind_of(parse_pool(pool)).measures]
        policy = Policy(
            resource=pool,
            instances={"min": 1, "max": 2, "warm": 1},
            signals=[*own, CPU, *({"queue": queue, "target": 1} for queue in QUEUES)],
            health={"probe": "tcp://{ip}:80"},
            repair={"steps": kind_of(parse_pool(pool)).steps},
        )
        for flexible in False, True:
            yield from needs_of(policy, Layout(flexible, backing_group=GROUP))


def test_the_role_that_doctor_names_has_each_action_that_it_asks_for():
    asked = {(need.role, action) for need in every_need() for action in need.actions}
    assert {(role, action) for role, action in asked if not ROLES[role].allows(action)} == set()


def test_doctor_asks_for_every_action_in_those_roles():
    asked = [action for need in every_need() for action in need.actions]
    granted = {action for need in every_need() for action in ROLES[need.role].actions}
    assert {each for each in granted if not any(matches(a, [each]) for a in asked)} == UNUSED

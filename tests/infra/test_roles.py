"""Every call that the real engine makes, on every kind of pool, against the roles."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from fleetwarden.cloud.pools import driver_for
from fleetwarden.cloud.pools.driver import Driver
from fleetwarden.engine.doctor import check_pools
from fleetwarden.model.kinds import KINDS, kind_of
from fleetwarden.model.pool_permissions import QUOTA_READS
from fleetwarden.model.pool_resource import parse_pool
from tests.aks_rig import withhold_kubeconfig
from tests.contract.agent_pool import AgentPool
from tests.contract.elastic_pool import ElasticPool
from tests.contract.node_type import NodeType
from tests.contract.scale_set import ScaleSet
from tests.contract.vms import PlainVms
from tests.infra.rights import ROLES, UnknownRoute, denied, matches, needs
from tests.rig import CPU, GROUP, MINUTE, resource, scale_set_id
from tests.service_rig import SPOT, Shop

SIZE = 4
WORKSPACE = "11111111-2222-3333-4444-555555555555"
QUEUES = [
    resource("Microsoft.ServiceBus/namespaces/shop/queues/orders"),
    resource("Microsoft.ServiceBus/namespaces/shop/topics/news/subscriptions/mail"),
    resource("Microsoft.Storage/storageAccounts/shop/queueServices/default/queues/jobs"),
]
NOTICES = {"health_extension": True, "event_grid": True, "approves_restarts": False}
VERBS = {name for name, each in vars(Driver).items() if callable(each) and name[0] != "_"}
VERBS -= {"read_setup"}  # Only `doctor` calls it, never a pass.
# The simulator's links are of the other form, but Azure may give either.
UNUSED = {"Microsoft.ContainerService/locations/operationresults/read"}


class Flexible(ScaleSet):
    def build(self, size):
        azure = self.rig.azure
        self.pool = azure.add_scale_set(scale_set_id("flex"), size, flexible=True, **NOTICES)
        return self.pool.id


class ListedVms(ScaleSet):
    def build(self, size):
        names = [f"listed-{number}" for number in range(size)]
        self.pool = self.rig.azure.add_vms(GROUP, names, **NOTICES)
        return [self.pool.id_of(vm) for vm in self.pool.vms]


class Fleet:
    """One pool of each kind, set up to need every read that its driver has."""

    def __init__(self, rig, mode):
        self.rig, self.mode = rig, mode
        kinds = ScaleSet, Flexible, AgentPool, NodeType, ElasticPool, PlainVms, ListedVms
        self.pools = {kind.__name__: kind(rig, SIZE, 0) for kind in kinds}
        for name, each in self.pools.items():
            rig.configure(
                name,
                resource=each.resource,
                mode=mode,
                instances={"min": 2, "max": 8},
                signals=list(each.signals),
                scale_in={"after": "1m"},
                repair={"grace": "2m", "unhealthy_for": "1m", "steps": list(each.steps)},
            )
        for name in "ScaleSet", "Flexible":
            rig.configure(name, instances={"min": 2, "max": 8, "warm": 1})
        self._add_signals()
        self._add_health()

    def _add_signals(self):
        azure = self.rig.azure
        for queue in QUEUES:
            azure.set_queue(queue, 0)
        azure.set_query_result(WORKSPACE, [("Count", "long")], [[0]])
        totals = [{"workspace": WORKSPACE, "query": "T | count"}, *({"queue": q} for q in QUEUES)]
        self.rig.configure("ScaleSet", signals=[CPU, *(each | {"target": 1} for each in totals)])
        self.rig.configure("AgentPool", signals=[{"metric": "nodes_for_pods", "target": 1}])

    def _add_health(self):
        for name in "ScaleSet", "Flexible":
            balancer = resource(f"Microsoft.Network/loadBalancers/{name}")
            self.pools[name].pool.add_load_balancer(balancer)
            self.rig.configure(name, health={"load_balancer": balancer})
        options = self.pools["ScaleSet"].pool.options
        options.automatic_repairs, options.upgrade_mode = "Replace", "Rolling"

    async def settle(self):
        for minutes in (0, 5, 8, 5) if self.mode == "active" else (5,):
            await self.rig.tick()
            self.rig.azure.advance(minutes * MINUTE)

    async def exercise(self):
        for name in self.pools:
            await self.rig.ask("scale", name, instances=SIZE + 1, ttl="1d")
        await self.settle()
        for step in "restart", "redeploy", "reimage", "replace":
            for name, each in self.pools.items():
                if step in kind_of(parse_pool(each.resource)).steps:
                    await self.rig.ask(step, name, instance=each.serving()[0])
            await self.settle()
        for name in "ScaleSet", "Flexible", "NodeType":
            vm = self.pools[name].pool.serving[0]
            vm.power = "stopped"
            await self.rig.ask("restart", name, instance=vm.name)
        await self.settle()
        for name in self.pools:
            await self.rig.ask("scale", name, instances=SIZE - 1)
        await self.settle()
        for name in "ScaleSet", "Flexible":  # Each starts the VM that it kept warm.
            await self.rig.ask("scale", name, instances=SIZE)
        await self.settle()
        # Without Kubernetes, an agent pool shrinks by another call.
        withhold_kubeconfig(self.rig)
        self.rig.configure("AgentPool", signals=[])
        await self.rig.restart()
        await self.rig.ask("scale", "AgentPool", instances=2)

    def needed(self):
        calls = self.rig.azure.calls
        assert len(calls) < calls.maxlen
        return {need for call in calls for need in needs(call, GROUP.lower())}


@pytest.fixture
def unused_verbs(monkeypatch):
    """Each verb that a kind's driver implements, until the engine calls it."""
    unused = set()

    def watch(driver, verb):
        original = getattr(driver, verb)

        def watched(self, *arguments):
            unused.discard((driver.__name__, verb))
            return original(self, *arguments)

        unused.add((driver.__name__, verb))
        monkeypatch.setattr(driver, verb, watched)

    policies = [SimpleNamespace(resource=SimpleNamespace(type=kind)) for kind in KINDS]
    for driver in {type(driver_for(policy, None, None, {})) for policy in policies}:
        for verb in VERBS & vars(driver).keys():
            watch(driver, verb)
    return unused


async def test_observe_mode_needs_only_the_observe_role(rig):
    fleet = Fleet(rig, "observe")
    await fleet.exercise()
    needed = fleet.needed()
    assert denied(needed, "observe", GROUP.lower()) == set()
    assert unneeded("observe", needed) == set()


async def test_active_mode_needs_the_operate_role_all_of_it_and_no_more(rig, unused_verbs):
    fleet = Fleet(rig, "active")
    await fleet.exercise()
    assert unused_verbs == set()
    needed = fleet.needed()
    # Only a group that is named in `flexible_groups` may have a reimage sent to a whole set.
    (reimage,) = denied(needed, "operate", GROUP.lower())
    assert reimage[1].endswith("scalesets/reimage/action")
    assert ROLES["flexible"].allows(reimage[1])
    needed.remove(reimage)
    assert unneeded("operate", needed) | unneeded("monitor", needed) == {*UNUSED, *QUOTA_READS}

    # Without any one of its lines, the role would fail this test.
    operate = ROLES["operate"]
    for action in operate.actions:
        rest = [each for each in operate.actions if each != action]
        lacking = ROLES | {"operate": replace(operate, actions=rest)}
        # A node type's reads are under its wildcard too.
        assert denied(needed, "operate", GROUP.lower(), lacking) or matches(action, rest)


@pytest.mark.parametrize("flexible", [False, True], ids=["uniform", "flexible"])
async def test_a_service_and_doctors_read_of_its_quota_need_no_other_role(rig, flexible):
    mode, keys = {"flexible": flexible}, {"regular": {"instances": {"warm": 1}}}
    shop = Shop(rig, {"spot": (0, SPOT | mode), "regular": (2, mode)}, keys=keys)
    await shop.until(lambda: shop.sizes == {"spot": 2, "regular": 0}, within=30)
    await check_pools(rig.engine.context, await rig.engine.source.current(), ["shop"])
    await shop.run(3)
    shop["spot"].set_room(0)
    await shop.until(lambda: shop.serving == {"spot": 0, "regular": 2}, within=10)

    # Whoever runs doctor reads the rights, not the app.
    calls = (each for each in rig.azure.calls if "Microsoft.Authorization" not in each.path)
    needed = {need for each in calls for need in needs(each, GROUP.lower())}
    assert denied(needed, "operate", GROUP.lower()) == set()
    for action in *QUOTA_READS, "*/deallocate/action", "*/start/action":
        assert any(matches(each, [action]) for _, each in needed), action


def unneeded(role, needed):
    granted = ROLES[role].actions
    return {each for each in granted if not any(matches(action, [each]) for _, action in needed)}


def call(method, path, status=200):
    return SimpleNamespace(method=method, path=path, query={}, status=status)


@pytest.mark.parametrize(
    ("role", "method", "path"),
    [
        ("observe", "PATCH", scale_set_id()),
        ("observe", "POST", f"{scale_set_id()}/delete"),
        ("operate", "DELETE", scale_set_id()),
        ("operate", "POST", f"{scale_set_id()}/reimage"),
        ("operate", "DELETE", resource("Microsoft.Compute/virtualMachines/one")),
        ("operate", "GET", scale_set_id().replace("Shop", "Unlisted")),
        ("operate", "PATCH", scale_set_id().replace("Shop", "SFC_1")),
        ("operate", "DELETE", "/cluster/api/v1/nodes/one"),
    ],
)
def test_a_call_beyond_the_role_is_caught(role, method, path):
    assert denied(needs(call(method, path), GROUP.lower()), role, GROUP.lower())


@pytest.mark.parametrize("made", [call("GET", "/v2/new"), call("GET", scale_set_id(), status=501)])
def test_an_unknown_route_is_caught(made):
    with pytest.raises(UnknownRoute):
        needs(made, GROUP.lower())


@pytest.mark.parametrize(
    "action",
    [
        "Microsoft.Compute/virtualMachineScaleSets/delete",
        "Microsoft.Compute/availabilitySets/delete",
        "Microsoft.ContainerService/managedClusters/delete",
        "Microsoft.ContainerService/managedClusters/agentPools/delete",
        "Microsoft.ServiceFabric/managedClusters/delete",
        "Microsoft.ServiceFabric/managedClusters/nodeTypes/delete",
        "Microsoft.Resources/subscriptions/resourceGroups/delete",
        "Microsoft.Authorization/roleAssignments/write",
    ],
)
def test_no_role_can_delete_a_pool_or_grant_that_right(action):
    assert [name for name, role in ROLES.items() if role.allows(action)] == []


@pytest.mark.parametrize("role", ["observe", "monitor"])
def test_the_roles_of_observe_mode_only_read(role):
    assert [each for each in ROLES[role].actions if not each.endswith("/read")] == []

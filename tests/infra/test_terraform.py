"""The module under the real provider, and what it plans held against the code."""

import json
import re

import pytest

from fleetwarden.config.fleet_file import parse_fleet
from fleetwarden.engine.doctor import check_pools
from fleetwarden.model.kinds import KINDS, kind_of
from fleetwarden.model.settings import BUS, Settings
from tests.infra.rights import ROLES
from tests.infra.templates import Deployment
from tests.parts import terraform
from tests.parts.install import ROOT
from tests.rig import MINUTE, load, scale_set_id

LOG_ALERT = "azurerm_monitor_scheduled_query_rules_alert_v2"
METRIC_ALERT = "azurerm_monitor_metric_alert"
ASSIGNMENT = "azurerm_role_assignment"
EXAMPLES = sorted(path.parent.name for path in ROOT.glob("infra/examples/*/main.tf"))
HOST_SETTINGS = {
    "AzureWebJobsStorage__accountName",
    *(
        f"{name}__{key}"
        for name in ("AzureWebJobsStorage", BUS)
        for key in ("credential", "clientId")
    ),
}


class Watched(dict):
    """An environment that notes what is asked of it."""

    def __init__(self, settings):
        super().__init__(settings)
        self.asked = set()

    def get(self, key, default=None):
        self.asked.add(key)
        return super().get(key, default)


@pytest.fixture
def app(planned):
    return planned("everything", "azurerm_function_app_flex_consumption")[0]


@pytest.mark.parametrize(
    "command",
    [
        "terraform fmt -check -recursive",
        # It covers the examples too, as the tests name them.
        "terraform validate -no-color",
        "tflint --recursive --no-color",
    ],
)
def test_the_tools_find_nothing(module, command):
    done = terraform.run(module, *command.split())
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Warning" not in done.stdout


def test_every_app_setting_is_one_that_the_code_or_the_host_reads(app):
    environment = Watched(app["app_settings"])
    Settings.load(environment)
    assert environment.keys() - environment.asked == HOST_SETTINGS


@pytest.mark.parametrize(
    "added",
    [
        {},
        {"AzureWebJobsStorage": ""},
        {
            "AzureWebJobsStorage": "AccountKey=",
            "DEPLOYMENT_STORAGE_CONNECTION_STRING": "AccountKey=",
        },
    ],
)
def test_every_apply_removes_the_connection_strings_and_nothing_else(planned, app, added):
    (removal,) = planned("everything", "azurerm_subscription_template_deployment")
    given = {
        name: each["value"] for name, each in json.loads(removal["parameters_content"]).items()
    }
    assert re.fullmatch(r"\d{4}-.+Z", given["planned"])
    found = {"Microsoft.Web/sites/config": {"properties": app["app_settings"] | added}}
    deployment = Deployment(
        json.loads(removal["template_content"]), given, "/subscriptions/s", found
    )
    deployment.run()
    site = "/subscriptions/s/resourceGroups/warden/providers/Microsoft.Web/sites/warden"
    written = {each["id"]: each["properties"] for each in deployment.made}
    assert written == ({f"{site}/config/appsettings": app["app_settings"]} if added else {})


def test_the_functions_for_requests_and_events_are_always_ready_unless_turned_off(planned, app):
    (usual,) = planned("defaults", "azurerm_function_app_flex_consumption")
    functions = re.findall(r"async def (\w+)", (ROOT / "functions/queues.py").read_text())
    ready = {each["name"]: each["instance_count"] for each in usual["always_ready"]}
    assert (ready, app["always_ready"]) == ({f"function:{name}": 1 for name in functions}, [])


def test_event_grids_function_is_always_ready_where_it_has_work(planned):
    (app,) = planned("event_grid", "azurerm_function_app_flex_consumption")
    (function,) = re.findall(r"async def (\w+)", (ROOT / "functions/event_grid.py").read_text())
    assert f"function:{function}" in [each["name"] for each in app["always_ready"]]


def test_the_settings_lead_the_code_to_what_the_module_makes(planned, app):
    settings = Settings.load(app["app_settings"])
    (blob,) = planned("everything", "azurerm_storage_blob")
    (namespace,) = planned("everything", "azurerm_servicebus_namespace")
    (identity,) = planned("everything", "azurerm_user_assigned_identity")
    (account,) = planned("everything", "azurerm_storage_account")
    blobs = account["primary_blob_endpoint"]
    containers = {blobs + c["name"] for c in planned("everything", "azurerm_storage_container")}

    assert settings.config == f"{blobs}{blob['storage_container_name']}/{blob['name']}"
    used = settings.state, settings.config.rpartition("/")[0], app["storage_container_endpoint"]
    assert set(used) == containers
    assert settings.bus_host == f"{namespace['name']}.servicebus.windows.net"
    assert settings.client_id == identity["client_id"]
    assert (app["runtime_name"], app["runtime_version"]) == ("python", "3.12")


def test_the_queues_have_the_names_that_the_app_and_the_command_line_expect(planned, app):
    made = {queue["name"] for queue in planned("defaults", "azurerm_servicebus_queue")}
    deployed, usual = (
        (each.requests_queue, each.events_queue, each.rejected_queue)
        for each in (Settings.load(app["app_settings"]), Settings())
    )
    assert deployed == usual
    settings = Settings.load(app["app_settings"])
    assert made == {*usual, settings.event_grid_queue, settings.batches_queue}


def test_azure_gets_the_roles_that_the_engine_is_tested_against(planned):
    made = {
        role["name"].split()[-1]: (rights["actions"], rights["not_actions"] or [])
        for role in planned("defaults", "azurerm_role_definition")
        for rights in role["permissions"]
    }
    assert made == {n: (role.actions, role.not_actions) for n, role in ROLES.items() if role.custom}


def test_each_alert_links_to_its_runbook_entry(planned):
    alerts = planned("everything", LOG_ALERT) + planned("everything", METRIC_ALERT)
    links = {alert["description"].split()[-1] for alert in alerts}
    entries = re.findall(r"(?m)^## (.+)", (ROOT / "docs/runbook.md").read_text())
    anchors = {entry.lower().replace(" ", "-") for entry in entries}
    assert len(links) == len(alerts)
    assert links <= {f"https://example.com/docs/runbook.md#{anchor}" for anchor in anchors}


def criteria_of(planned, name):
    (alert,) = (each for each in planned("defaults", LOG_ALERT) if each["name"].endswith(name))
    return alert["criteria"][0]


async def test_a_pass_logs_the_line_whose_absence_is_alerted(planned, rig, caplog):
    criteria = criteria_of(planned, "no-heartbeat")
    start = re.fullmatch(r'traces \| where message startswith "(.+)"', criteria["query"])[1]
    rig.add(2)
    with caplog.at_level("INFO", "fleetwarden"):
        await rig.tick()
    assert sum(line.startswith(start) for line in caplog.messages) == 1
    assert (criteria["operator"], criteria["threshold"]) == ("LessThan", 1)


async def test_the_alert_on_failing_pools_tells_a_sound_pass_from_one_that_is_not(
    planned, rig, caplog
):
    start, sound, batch = re.findall(r'"(.+?)"', criteria_of(planned, "failing-pools")["query"])
    rig.add(2)
    with caplog.at_level("INFO", "fleetwarden"):
        await rig.tick()
        rig.configure("gone", resource=scale_set_id("gone"), instances={"min": 1, "max": 2})
        await rig.tick()
    assert [sound in line for line in caplog.messages if line.startswith(start)] == [True, False]
    with caplog.at_level("INFO", "fleetwarden"):
        rig.engine.telemetry.log_heartbeat({}, 1, batch=12)
    assert re.findall(batch, caplog.messages[-1]) == ["12"]


def test_the_example_that_users_deploy_takes_every_input_of_the_module(planned):
    inputs = re.findall(r'(?m)^variable "(\w+)"', (ROOT / "infra/variables.tf").read_text())
    example = (ROOT / "infra/examples/existing-pools/main.tf").read_text()
    assert set(inputs) - set(re.findall(r"(?m)^  (\w+) += var\.\1$", example)) == {"fleet"}
    scopes = [grant.get("scope", "") for grant in planned("existing-pools", ASSIGNMENT)]
    assert any(scope.endswith("/namespaces/orders") for scope in scopes)


def test_the_examples_attach_every_kind_of_pool(planned):
    pools = [
        pool
        for example in EXAMPLES
        for blob in planned(example, "azurerm_storage_blob")
        for pool in parse_fleet(blob["source_content"], example).pools.values()
    ]
    assert {kind_of(pool.resource).title for pool in pools} == {k.title for k in KINDS.values()}


async def test_doctor_finds_no_fault_in_the_service_example(planned, rig):
    """Its scale sets, as planned, are set up in the simulator."""
    members = planned("service", "azurerm_linux_virtual_machine_scale_set")
    for each in members:
        (address,) = each["network_interface"][0]["ip_configuration"]
        rig.azure.add_scale_set(
            each["id"],
            each["instances"],
            demand=load(each["instances"] - 0.2),
            zones=each["zones"],
            spot=each["eviction_policy"],
            backend_pools=address["load_balancer_backend_address_pool_ids"],
            health_extension=any("Health" in one["type"] for one in each["extension"]),
            terminate_notice=10 * MINUTE if each.get("termination_notification") else None,
        )
    (blob,) = planned("service", "azurerm_storage_blob")
    rig.config.write_text(blob["source_content"].replace("mode: observe", "mode: active"))
    engine = await rig.worker(acts=False)
    fleet = await engine.source.current()
    assert fleet.pools.keys() == fleet.services.keys() == {"shop"}
    report = await check_pools(engine.context, fleet, fleet.pools)
    # No agent runs in the simulator, and Spot never has terminate notices.
    found = {each.code for each in report.pools["shop"].findings}
    assert found == {"agent_unheard", "terminate_impossible"}

    grants = [each for each in planned("service", ASSIGNMENT) if isinstance(each["index"], str)]
    needed = [(role, each["id"]) for each in members for role in ("operate", "events", "monitor")]
    for role, path in *needed, ("join", address["load_balancer_backend_address_pool_ids"][0]):
        scopes = (each["scope"] for each in grants if each["index"].startswith(f"{role} "))
        assert any(path.startswith(f"{scope}/") for scope in scopes), (role, path)


def test_no_example_takes_the_size_back():
    sized = [
        (size, block)
        for path in ROOT.glob("infra/examples/*/*.tf")
        for block in re.findall(r"(?ms)^resource .*?^}", path.read_text())
        for size in re.findall(r"(?m)^ +(instances|node_count|vm_instance_count) +=", block)
    ]
    assert {size for size, _ in sized} == {"instances", "node_count", "vm_instance_count"}
    for size, block in sized:
        assert re.search(rf"ignore_changes = \[.*\b{size}\b", block), block


def test_the_docs_name_every_variable_and_output():
    source = "".join(path.read_text() for path in ROOT.glob("infra/*.tf"))
    docs = (ROOT / "docs/reference/deployment.md").read_text()
    names = re.findall(r'(?m)^(?:variable|output) "(\w+)"', source)
    assert names
    assert [name for name in names if f"`{name}`" not in docs] == []

"""What is uploaded, and that it runs on the deployed Python with requirements.txt alone."""

import asyncio
import json
import os
import re
import shutil
from pathlib import Path
from subprocess import PIPE, run
from tempfile import TemporaryDirectory

import pytest
import yaml

from fleetwarden.model.settings import Settings
from tests.parts.isolation import GUARD_FOLDER
from tests.parts.launch import installed
from tests.parts.publish import uploaded

LOAD_AND_PASS = """
import asyncio, importlib, importlib.util, json, pkgutil, sys
rivals = [name for name in ("fleetwarden", "functions", "shared") if importlib.util.find_spec(name)]
sys.path.append(".")
import function_app, fleetwarden
at_load = sorted(sys.modules)
for module in pkgutil.walk_packages(fleetwarden.__path__, "fleetwarden."):
    if module.name != "fleetwarden.__main__":
        importlib.import_module(module.name)
functions = {each.get_function_name(): each for each in function_app.app.get_functions()}
asyncio.run(functions["reconcile_fleet"].get_user_function()(None))
print(json.dumps([sys.version_info[:2], rivals, at_load]))
"""
LOCALLY_BUILT = ".python_packages/lib/site-packages/azure/core/__init__.py"
SLOW = (
    "azure.servicebus",
    "azure.storage",
    "azure.mgmt",
    "azure.monitor",
    "opentelemetry.sdk",
    "jinja2",
)


def zipped_by_azd(root):
    """It reads .funcignore as git would, but for a ** inside a name, and never sends that file."""
    lines = [".funcignore", *(root / ".funcignore").read_text().splitlines()]
    rules = [f"--exclude={line}" for line in lines if not re.search(r"^#|\*\*[^/]", line)]
    with TemporaryDirectory() as empty:
        run(["git", "init", "--quiet", "--bare", empty], check=True)
        listing = ["ls-files", "--others", *rules]
        done = run(["git", "--git-dir", empty, "--work-tree=.", *listing], cwd=root, stdout=PIPE)
    return set(map(Path, done.stdout.decode().splitlines()))


@pytest.mark.parametrize("upload", [uploaded, zipped_by_azd])
def test_only_the_app_is_uploaded_from_a_checkout_that_has_been_worked_in(
    pytestconfig, app, upload
):
    clean = set(upload(pytestconfig.rootpath))
    assert clean == set(uploaded(pytestconfig.rootpath))
    assert {path.parts[0] for path in clean} - {"fleet.yaml", ".python_packages"} == {
        "function_app.py",
        "functions",
        "host.json",
        "requirements.txt",
        "shared",
    }
    assert not {"sim", "cli", "agent", "selftest"} & {part for path in clean for part in path.parts}
    shutil.copy(pytestconfig.rootpath / ".funcignore", app)
    for litter in (
        ".azure/prod/.env",
        ".env",
        ".env.prod",
        "fleetwarden_env/bin/python",
        "selftest-20260303-120000.json",
        ".venv-3.12/bin/python",
        ".fleetwarden/fleet.json",
        "__blobstorage__/1",
        "functions/__pycache__/timer.pyc",
        "infra/examples/.terraform/provider",
        "deploy/terraform.tfstate.backup",
        "terraform.tfvars",
        "local.settings.json",
        "local.settings.prod.json",
        "fleet.yaml",
        LOCALLY_BUILT,
    ):
        (app / litter).parent.mkdir(parents=True, exist_ok=True)
        (app / litter).touch()
    assert set(map(str, upload(app))) == {*map(str, clean), "fleet.yaml", LOCALLY_BUILT}


async def test_python_312_loads_it_lightly_imports_all_of_it_and_makes_a_pass(app, rig):
    rig.add(4, policy={"signals": [], "instances": {"min": 6, "max": 20}})
    shutil.copy(rig.config, app)
    python = installed("deployed", needs="Python 3.12 or micromamba") / "bin/python"
    settings = {"PYTHONPATH": GUARD_FOLDER, "FLEETWARDEN_ENDPOINT": rig.endpoint}
    process = await asyncio.create_subprocess_exec(
        python, "-P", "-c", LOAD_AND_PASS, cwd=app, env=os.environ | settings, stdout=PIPE
    )
    version, rivals, at_load = json.loads((await process.communicate())[0])
    assert (version, rivals, rig.capacities) == ([3, 12], [], [6])
    assert [name for name in at_load if name.startswith(SLOW)] == []


def test_the_host_samples_no_heartbeat_away(app):
    logging = json.loads((app / "host.json").read_text())["logging"]
    assert logging["applicationInsights"]["samplingSettings"] == {"isEnabled": False}
    assert logging["logLevel"]["Function"] == "Information"


def test_the_emulator_has_the_queues_and_the_port_that_the_app_uses(pytestconfig):
    root = pytestconfig.rootpath
    compose = yaml.safe_load((root / "local/compose.yaml").read_text())["services"]["bus"]
    (config,) = (root / "local" / volume.split(":")[0] for volume in compose["volumes"])
    (namespace,) = json.loads(config.read_text())["UserConfig"]["Namespaces"]
    queues = {queue["Name"]: queue["Properties"] for queue in namespace["Queues"]}
    settings = Settings.load(
        json.loads((root / "local.settings.example.json").read_text())["Values"]
    )
    usual = {settings.requests_queue, settings.events_queue, settings.rejected_queue}
    assert set(queues) == usual | {settings.event_grid_queue}
    assert not any(queue["RequiresSession"] for queue in queues.values())
    assert compose["ports"] == [f"{settings.bus_host}:5672"]

import gc
import json
from pathlib import Path

import pytest
from hypothesis import settings

from tests.parts.isolation import isolate
from tests.parts.reference import reference_folder

pytest_plugins = [
    "tests.conformance.plugin",
    "tests.parts.azurite",
    "tests.parts.broker",
    "tests.parts.browser",
    "tests.parts.json_server",
    "tests.parts.kubernetes",
    "tests.parts.receiver",
    "tests.parts.worker",
    "tests.rig",
    "tests.parts.prometheus",  # It imports the rig, which pytest must be the first to do.
]

isolate()
gc.set_threshold(50_000)  # A pass makes many short-lived values, and few cycles.

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than the cores, since many tests mostly wait for a server or a timeout."""
    return (yield) + 1


@pytest.fixture(scope="session")
def reference(pytestconfig) -> Path:
    """The folder of recorded Azure responses and demand traces, kept outside the repository."""
    folder = reference_folder(pytestconfig)
    if not folder.is_dir():
        pytest.skip(f"no reference data in {folder}: set FLEETWARDEN_REFERENCE to its folder")
    return folder


@pytest.fixture
def recorded(reference):
    def responses(pattern):
        files = sorted((reference / "azure/recorded").glob(f"{pattern}.json"))
        assert files
        exchanges = [each for file in files for each in json.loads(file.read_text())["exchanges"]]
        return [each["response"] for each in exchanges]

    return responses

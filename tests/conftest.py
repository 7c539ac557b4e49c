import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.parts.isolation import isolate

pytest_plugins = ["tests.parts.azurite", "tests.parts.broker", "tests.parts.worker", "tests.rig"]

isolate()

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")


@pytest.fixture(scope="session")
def reference(pytestconfig) -> Path:
    """The folder of recorded Azure responses and demand traces, kept outside the repository."""
    folder = pytestconfig.rootpath / os.environ.get("FLEETWARDEN_REFERENCE", "../shared")
    if not folder.is_dir():
        pytest.skip(f"no reference data in {folder}: set FLEETWARDEN_REFERENCE to its folder")
    return folder.resolve()

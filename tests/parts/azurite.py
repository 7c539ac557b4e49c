"""Blob storage, from Microsoft's emulator."""

from uuid import uuid4

import pytest

from tests.parts.launch import installed, serving

ACCOUNT = "devstoreaccount1"
# Published by Microsoft, and the same in every Azurite.
DEVELOPMENT_KEY = (
    "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw=="
)
CREDENTIAL = {"account_name": ACCOUNT, "account_key": DEVELOPMENT_KEY}


def running(folder):
    """A context that gives the port."""
    return serving(
        installed("azurite", needs="Node.js and npm") / "node_modules/.bin/azurite-blob",
        *("--blobHost", "127.0.0.1", "--blobPort", "0"),
        *("--disableTelemetry", "--inMemoryPersistence", "--silent", "--skipApiVersionCheck"),
        cwd=folder,
    )


def new_container(port) -> str:
    """The URL of an empty container, which accepts CREDENTIAL."""
    from azure.storage.blob import ContainerClient  # slow to import, and most tests do without

    url = f"http://127.0.0.1:{port}/{ACCOUNT}/test-{uuid4().hex}"
    with ContainerClient.from_container_url(url, CREDENTIAL) as container:
        container.create_container()
    return url


@pytest.fixture(scope="session")
def azurite_port(tmp_path_factory):
    with running(tmp_path_factory.mktemp("azurite")) as port:
        yield port


@pytest.fixture
def container_url(azurite_port) -> str:
    return new_container(azurite_port)

"""Chromium, which can resolve no name and so reaches only loopback."""

import shutil

import pytest

from tests.parts.launch import PATIENCE_SECONDS, give_up

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture
async def browser():
    from playwright.async_api import async_playwright

    if not (program := shutil.which("chromium")):
        give_up("chromium is not on the PATH")
    async with async_playwright() as playwright:
        chromium = await playwright.chromium.launch(
            executable_path=program, args=FLAGS, timeout=1000 * PATIENCE_SECONDS
        )
        yield chromium
        await chromium.close()

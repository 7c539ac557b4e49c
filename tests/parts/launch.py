"""Finds an installed part, and runs one as a server."""

import os
import re
import socket
import subprocess
from contextlib import ExitStack, contextmanager

import pytest

from tests.parts.install import STAMP, TOOLS

PATIENCE_SECONDS = 900
"""Only for ending a test that hangs. No machine is so busy that one which works needs it."""


def give_up(why):
    (pytest.fail if os.environ.get("FLEETWARDEN_REQUIRE_PARTS") == "1" else pytest.skip)(why)


def installed(part, needs):
    """The part's folder. Without it the test skips, or fails where parts are required."""
    folder = TOOLS / part
    if not (folder / STAMP).exists():
        give_up(f"the {part} part is missing: install {needs}, then run `make test`")
    return folder


@contextmanager
def serving(*command, cwd=None):
    """Yields the port that the server announces. It picks its own, so test runs never collide."""
    with subprocess.Popen(command, cwd=cwd, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield announced_port(server)
        finally:
            server.kill()


def free_ports(count):
    """For a server that cannot announce a port of its own choice."""
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


def announced_port(server):
    output = ""
    for line in server.stdout:
        if address := re.search(r"listens on \w+://127\.0\.0\.1:(\d+)", line):
            return int(address[1])
        output += line
    raise RuntimeError(f"{server.args} ended before it listened:\n{output}")

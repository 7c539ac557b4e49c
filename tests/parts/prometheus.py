"""A real Prometheus, with a past that ends at the rig's start."""

import struct
import subprocess
import time
from contextlib import suppress
from datetime import timedelta
from urllib.request import Request, urlopen

import pytest
import yaml

from tests.parts.launch import PATIENCE_SECONDS, free_ports, installed
from tests.rig import MINUTE, START

DAY = timedelta(days=1)
RUSH = START + 30 * MINUTE
WARNS = '{storage="down"}'
"""A query with this selector also asks a remote storage, which does not answer."""


def sessions(at):
    return 1000 if (at - RUSH) % DAY < 120 * MINUTE else 275


def series():
    """Each one's labels and samples, the oldest first: Prometheus refuses much older ones."""

    def sampled(first, last, value):
        times = (first + each * MINUTE for each in range((last - first) // MINUTE + 1))
        return [(at, value(at)) for at in times]

    recent, end = START - 30 * MINUTE, START + 60 * MINUTE
    yield {"__name__": "sessions"}, sampled(START - 29 * DAY, end, sessions)
    for vm in "a", "b":  # 200 requests a second each.
        counted = sampled(recent, end, lambda at: 200 * (at - recent).total_seconds())
        yield {"__name__": "http_requests_total", "vm": vm}, counted
    yield {"__name__": "stopped"}, sampled(recent, START - 6 * MINUTE, lambda at: 1)
    yield {"__name__": "half", "storage": "down"}, sampled(recent, end, lambda at: 400)
    yield {"__name__": "odd", "path": 'a&b=c+d %20#é"'}, sampled(recent, end, lambda at: 400)


def varint(number):
    low, rest = number & 127, number >> 7
    return bytes([low | 128]) + varint(rest) if rest else bytes([low])


def field(number, content):
    return bytes([number << 3 | 2]) + varint(len(content)) + content


def write_request():
    """Remote write's protobuf, as one Snappy literal. This build has no promtool to backfill."""
    message = b""
    for labels, samples in series():
        pairs = (field(1, k.encode()) + field(2, v.encode()) for k, v in sorted(labels.items()))
        points = (
            struct.pack("<BdB", 9, value, 16) + varint(int(at.timestamp() * 1000))
            for at, value in samples
        )
        parts = [*(field(1, each) for each in pairs), *(field(2, each) for each in points)]
        message += field(1, b"".join(parts))
    return varint(len(message)) + struct.pack("<BI", 63 << 2, len(message) - 1) + message


def wait_until_ready(server, url, log):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(OSError), urlopen(f"{url}/-/ready"):
            return
        if server.poll() is not None:
            break
        time.sleep(0.05)
    raise RuntimeError(f"Prometheus did not start:\n{log.read_text()}")


@pytest.fixture(scope="session")
def prometheus(tmp_path_factory):
    """Its address."""
    program = installed("prometheus", needs="micromamba") / "prefix/bin/prometheus"
    folder, (port,) = tmp_path_factory.mktemp("prometheus"), free_ports(1)
    url, log = f"http://127.0.0.1:{port}", folder / "log"
    remote = {"url": f"{url}/none", "read_recent": True, "required_matchers": {"storage": "down"}}
    (folder / "prometheus.yml").write_text(yaml.safe_dump({"remote_read": [remote]}))
    flags = [
        f"--web.listen-address=127.0.0.1:{port}",
        "--web.enable-remote-write-receiver",
        "--storage.tsdb.min-block-duration=100d",  # Or it would cut the past into blocks.
        "--storage.tsdb.max-block-duration=100d",
    ]
    with (
        log.open("w") as errors,
        subprocess.Popen([program, *flags], cwd=folder, stderr=errors) as server,
    ):
        try:
            wait_until_ready(server, url, log)
            urlopen(Request(f"{url}/api/v1/write", write_request())).close()
            yield url
        finally:
            server.kill()

"""The guard is judged on values alone: no test here opens a socket or looks up a name."""

import subprocess
import sys

import pytest

from tests.parts.isolation import would_leak_in
from tests.parts.offline.loopback_only import LeftLoopback, refuse_remote, stays_local


def events_for(host):
    address = (host, 443)
    return [
        ("socket.connect", (None, address)),
        ("socket.sendto", (None, address)),
        ("socket.sendmsg", (None, address)),
        ("socket.getaddrinfo", (host, 443, 0, 0, 0)),
        ("socket.gethostbyname", (host,)),
        ("socket.gethostbyaddr", (host,)),
        ("socket.getnameinfo", (address,)),
    ]


@pytest.mark.parametrize("host", ["127.0.0.1", "127.0.0.9", "::1", "localhost", b"localhost"])
def test_loopback_is_allowed(host):
    assert all(stays_local(*event) for event in events_for(host))


def test_unix_sockets_are_allowed():
    assert stays_local("socket.connect", (None, "app.sock"))


@pytest.mark.parametrize("host", ["192.0.2.1", "2001:db8::1", "localhost.invalid", b"a.invalid"])
def test_every_other_host_is_refused(host):
    for event in events_for(host):
        with pytest.raises(LeftLoopback):
            refuse_remote(*event)


def test_subprocesses_inherit_the_guard():
    script = "import socket; print(socket.socket.connect.__module__)"
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b"loopback_only"


def test_settings_and_proxies_are_cleared_but_test_controls_stay():
    assert all(map(would_leak_in, ["FLEETWARDEN_CONFIG", "AZURE_CLIENT_ID", "https_proxy"]))
    assert not any(map(would_leak_in, ["FLEETWARDEN_REFERENCE", "PATH"]))

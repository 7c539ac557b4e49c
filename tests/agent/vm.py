"""A VM as an agent sees it: a metadata service, a queue and a hook, all on loopback."""

import json
import os
import signal
import subprocess
import threading
import time
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from tests.parts.launch import PATIENCE_SECONDS

AGENT_FOLDER = Path(__file__).resolve().parents[2] / "shared/fleetwarden/agent"
PYTHON_AGENT = AGENT_FOLDER / "fleetwarden_agent.py"
POWERSHELL_AGENT = AGENT_FOLDER / "FleetwardenAgent.ps1"

SCALE_SET = (
    "/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/virtualMachineScaleSets/web"
)
TOKEN = "very.secret.token"

ROUTES = {
    ("GET", "/metadata/instance/compute"): "compute",
    ("GET", "/metadata/scheduledevents"): "poll",
    ("POST", "/metadata/scheduledevents"): "approve",
    ("GET", "/metadata/identity/oauth2/token"): "token",
}

# Files named for the event tell it to wait or to fail.
HOOK = """#!/bin/sh
cd "$(dirname "$0")"
id=$FLEETWARDEN_EVENT_ID
cat > "$id.input"
env > "$id.environment"
echo "$id" >> hooked
while [ -e "$id.hold" ]; do sleep 0.05; done
[ ! -e "$id.fail" ]
"""


def event(event_id, kind="Terminate", **fields):
    return {
        "EventId": event_id,
        "EventType": kind,
        "EventStatus": "Scheduled",
        "ResourceType": "VirtualMachine",
        "Resources": ["web_1"],
        "NotBefore": "Tue, 03 Mar 2026 12:01:30 GMT",
        "DurationInSeconds": -1,
    } | fields


@dataclass(frozen=True)
class Request:
    path: str
    query: dict
    headers: Message
    body: dict | None


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        query = dict(parse_qsl(url.query))
        request = Request(url.path, query, self.headers, json.loads(data) if data else None)
        status, reply = self.server.answer(self.command, request)
        reply = (
            reply if isinstance(reply, bytes) else json.dumps(reply, ensure_ascii=False).encode()
        )
        with suppress(ConnectionError):  # tests kill agents in mid-request
            self.send_response(status)
            self.send_header("Content-Length", str(len(reply)))
            if status in range(300, 400):
                self.send_header("Location", "/redirected")
            self.end_headers()
            self.wfile.write(reply)

    do_POST = do_GET

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), Handler)
        self.answer = answer
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()


class Vm:
    """Routes are those of ROUTES, `send` for the queue, and `stray` for anything else."""

    def __init__(self, folder, command_for):
        self.folder = folder
        self.events = []
        self.compute = {
            "name": "web_1",
            "subscriptionId": "s",
            "resourceGroupName": "g",
            "vmScaleSetName": "web",
        }
        self.faults = {}  # by route, the status and body to answer with
        self.hanging = set()
        self.attempts = Counter()
        self.accepted = defaultdict(list)

        self.hook = folder / "drain hook"
        self.hook.write_text(HOOK)
        self.hook.chmod(0o755)
        self.state_file = folder / "state/agent.json"
        self.metadata = Server(self._answer_metadata)
        self.bus = Server(self._answer_bus)
        self.proxy = Server(lambda _, request: self._answer("stray", request))
        self._command_for = command_for
        self._log = folder / "log"
        self.agent = None

    def start(self, **settings):
        defaults = {
            "metadata_url": self.metadata.url,
            "service_bus_url": self.bus.url,
            "hook": self.hook,
            "state_file": self.state_file,
            "poll_seconds": 0.03,
            "heartbeat_seconds": "0",
        }
        given = {name: str(value) for name, value in (defaults | settings).items() if value}
        with self._log.open("a") as log:
            self.agent = subprocess.Popen(
                self._command_for(given),
                env=os.environ | {"http_proxy": self.proxy.url, "HTTP_PROXY": self.proxy.url},
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def cut_power(self):
        """Kills the agent and its hooks."""
        if self.agent and self.agent.returncode is None:
            os.killpg(self.agent.pid, signal.SIGKILL)
            self.agent.wait()

    def close(self):
        self.cut_power()
        self.hanging.clear()
        for server in (self.metadata, self.bus, self.proxy):
            server.shutdown()
            server.server_close()

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            assert self.agent.poll() is None, f"the agent ended:\n{self.log}"
            assert time.monotonic() < deadline, f"waited in vain:\n{self.log}"
            time.sleep(0.01)

    def wait_for_more(self, route, count):
        target = self.attempts[route] + count
        self.wait_until(lambda: self.attempts[route] >= target)

    def settle(self):
        """Gives the agent time, by its own pace, to do what it should not."""
        self.wait_for_more("poll", 8)

    @property
    def log(self):
        return self._log.read_text()

    @property
    def state(self):
        return json.loads(self.state_file.read_text()) if self.state_file.exists() else {}

    @property
    def hooked(self):
        record = self.folder / "hooked"
        return sorted(record.read_text().split()) if record.exists() else []

    @property
    def approved(self):
        starts = (request.body["StartRequests"] for request in self.accepted["approve"])
        return sorted(each["EventId"] for start in starts for each in start)

    @property
    def relayed(self):
        return [request.body for request in self.accepted["send"]]

    def _answer_metadata(self, method, request):
        if request.headers["Metadata"] != "true" or "api-version" not in request.query:
            return 400, b""
        return self._answer(ROUTES.get((method, request.path), "stray"), request)

    def _answer_bus(self, method, request):
        is_send = method == "POST" and request.path.endswith("/messages")
        return self._answer("send" if is_send else "stray", request)

    def _answer(self, route, request):
        fault = self.faults.get(route)
        self.attempts[route] += 1
        while route in self.hanging:
            time.sleep(0.01)
        if fault:
            return fault
        self.accepted[route].append(request)
        return {
            "compute": (200, self.compute),
            "poll": (200, {"DocumentIncarnation": 1, "Events": self.events}),
            "approve": (200, b""),
            "token": (200, {"access_token": TOKEN, "token_type": "Bearer"}),
            "send": (201, b""),
            "stray": (404, b""),
        }[route]

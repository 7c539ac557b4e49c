"""The health endpoints that our probes ask, and the webhook that is notified."""

from fleetwarden.sim import Response

NEVER_DIALLED = "http://127.0.0.1:9"


class Probes:
    def __init__(self, pool):
        self._pool, self._path, self.cut_off = pool, f"/health/{pool.name}/", False
        self.policy = {"probe": f"{NEVER_DIALLED}{self._path}{{name}}"}

    def takes(self, request):
        return request.path.startswith(self._path)

    def fails(self, vm):
        return vm.power == "running" and vm.provisioning != "Creating" and not vm.is_serving

    def handle(self, request):
        """None if it does not answer."""
        name = request.path.removeprefix(self._path)
        vm = next((vm for vm in self._pool.all_vms if vm.name == name), None)
        if self.cut_off or not vm or vm.power != "running" or vm.zone_is_down:
            return None
        return Response(200 if vm.is_serving else 503)


class Webhook:
    path = "/notify"
    url = NEVER_DIALLED + path

    def __init__(self):
        self._heard = {}  # by id and status, since one may come twice

    def hear(self, notification):
        """Whether it is news."""
        key = notification["id"], notification["status"]
        return self._heard.setdefault(key, notification) is notification

    def open(self, pool):
        """The alerts that have started and not ended."""
        return {
            each["alert"]
            for (key, _), each in self._heard.items()
            if each["pool"] == pool.name and (key, "ended") not in self._heard
        }

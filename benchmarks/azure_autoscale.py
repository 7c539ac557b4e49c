"""Azure Monitor autoscale with the usual pair of CPU rules, as its documentation describes them.

It shares no code with fleetwarden's own rules, and reads the metric that fleetwarden reads. Where
the documentation is silent it is given the quicker choice: it runs every 30 seconds, a part of a
window is enough, steps round up, and a cooldown runs from the start of an action.
"""

import json
import math
from datetime import datetime, timedelta
from statistics import fmean
from typing import Any
from urllib.parse import urlencode

from fleetwarden.sim import Request, Response, ScaleSet, SimulatedAzure

INTERVAL = timedelta(seconds=30)
COOLDOWN = timedelta(minutes=5)
ADD_ABOVE, ADD_WINDOW = 70, timedelta(minutes=5)
REMOVE_BELOW, REMOVE_WINDOW = 30, timedelta(minutes=10)


class AzureAutoscale:
    def __init__(
        self, azure: SimulatedAzure, web: ScaleSet, least: int, most: int, step_percent: int
    ) -> None:
        self._azure, self._web = azure, web
        self._least, self._most, self._step_percent = least, most, step_percent
        self._acted: datetime | None = None
        web.clock.after(INTERVAL, self._run)

    def _run(self) -> None:
        self._web.clock.after(INTERVAL, self._run)
        size = max(self._least, min(self._most, self._wanted(self._web.capacity)))
        if size != self._web.capacity:
            body = {"sku": {"capacity": size}}
            if self._call("PATCH", "", {"api-version": "2025-04-01"}, body).status == 200:
                self._acted = self._azure.now

    def _wanted(self, size: int) -> int:
        if self._acted and self._azure.now < self._acted + COOLDOWN:
            return size
        if (cpu := self._cpu(ADD_WINDOW)) is not None and cpu > ADD_ABOVE:
            return size + math.ceil(size * self._step_percent / 100)
        if (cpu := self._cpu(REMOVE_WINDOW)) is not None and cpu < REMOVE_BELOW:
            flaps = cpu * size > ADD_ABOVE * (size - 1)
            return size if flaps else size - 1
        return size

    def _cpu(self, window: timedelta) -> float | None:
        now = self._azure.now
        query = {
            "api-version": "2024-02-01",
            "metricnames": "Percentage CPU",
            "timespan": f"{(now - window).isoformat()}/{now.isoformat()}",
        }
        reply = json.loads(
            self._call("GET", "/providers/Microsoft.Insights/metrics", query).content
        )
        points = [point for each in reply["value"][0]["timeseries"] for point in each["data"]]
        values: list[float] = [point["average"] for point in points if "average" in point]
        return fmean(values) if values else None

    def _call(self, method: str, path: str, query: dict[str, str], body: Any = None) -> Response:
        url = f"http://127.0.0.1{self._web.id}{path}?{urlencode(query)}"
        content = json.dumps(body).encode() if body else b""
        return self._azure.handle(Request(method, url, {"Authorization": "Bearer none"}, content))

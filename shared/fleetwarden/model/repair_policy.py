"""The parts of a policy about health, repair and leaving gracefully."""

import re
from enum import StrEnum
from typing import Annotated, Literal
from urllib.parse import quote, urlsplit

from pydantic import AfterValidator, Field, field_validator

from fleetwarden.model.base import Value
from fleetwarden.model.resource import Resource, ResourceId
from fleetwarden.model.units import DAY, MINUTE, SECOND, Duration, duration_between


class Step(StrEnum):
    """Mildest first."""

    RESTART = "restart"
    REDEPLOY = "redeploy"
    REIMAGE = "reimage"
    REPLACE = "replace"

    @property
    def rank(self) -> int:
        return list(Step).index(self)


def fill_url(template: str, *, ip: str, name: str, instance: str) -> str:
    values = {"ip": ip, "name": name, "instance": instance}
    return re.sub(r"\{(ip|name|instance)\}", lambda key: quote(values[key[1]], safe=""), template)


def _url_template(*schemes: str) -> AfterValidator:
    def check(template: str) -> str:
        filled = fill_url(template, ip="127.0.0.1", name="name", instance="0")
        if re.search(r"[{}\s]", filled):
            raise ValueError("a URL has no spaces, and may hold only {ip}, {name} and {instance}")
        url = urlsplit(filled)
        if url.scheme not in schemes or not url.hostname or url.username or url.port == 0:
            raise ValueError(
                f"expected a URL with no user that starts with {':// or '.join(schemes)}://"
            )
        if url.scheme == "tcp" and not url.port:
            raise ValueError("a tcp:// probe needs a port")
        return template

    return AfterValidator(check)


class HealthPolicy(Value):
    """Sources of health, beside what Azure itself reports of each instance."""

    probe: Annotated[str, _url_template("http", "https", "tcp")] | None = None
    """Such as http://{ip}:8080/health or tcp://{ip}:5432."""
    timeout: Annotated[Duration, duration_between(SECOND / 10, 10 * SECOND)] = 3 * SECOND
    load_balancer: Resource | None = None
    """A load balancer whose probes of the instances count too."""

    @field_validator("probe")
    @classmethod
    def _tells_instances_apart(cls, probe: str | None) -> str | None:
        if probe and "{" not in probe:
            raise ValueError("it must hold {ip}, {name} or {instance}, to tell instances apart")
        return probe

    @field_validator("load_balancer")
    @classmethod
    def _is_a_load_balancer(cls, resource: ResourceId | None) -> ResourceId | None:
        if resource and resource.type != "microsoft.network/loadbalancers":
            raise ValueError("expected an id that ends in Microsoft.Network/loadBalancers/<name>")
        return resource


class RepairPolicy(Value):
    enabled: bool = True
    grace: Annotated[Duration, duration_between(0 * MINUTE, DAY)] = 10 * MINUTE
    """From an instance's creation, or the end of its last repair."""
    unhealthy_for: Annotated[Duration, duration_between(0 * MINUTE, DAY)] = 2 * MINUTE
    make_up_after: Annotated[Duration, duration_between(0 * MINUTE, DAY)] | None = None
    """Starts a stand-in sooner than `unhealthy_for`, at the price of one for each blip."""
    steps: tuple[Step, ...] = (Step.RESTART,)
    """Tried in turn. Those that destroy a disk must be listed."""
    keep: Annotated[Duration, duration_between(MINUTE, 30 * DAY)] | None = None
    """Sets one sick instance aside, untouched, for this long."""

    @field_validator("steps")
    @classmethod
    def _mildest_first(cls, steps: tuple[Step, ...]) -> tuple[Step, ...]:
        if steps != tuple(step for step in Step if step in steps):
            raise ValueError(f"list each step once, in the order {', '.join(Step)}")
        return steps


class DrainPolicy(Value):
    url: Annotated[str, _url_template("http", "https"), Field(exclude_if=lambda url: not url)] = ""
    """May hold {ip}, {name} and {instance}. Required, unless the pool's kind drains itself."""
    timeout: Annotated[Duration, duration_between(SECOND, DAY)] = 10 * MINUTE
    on_timeout: Literal["proceed", "hold"] = "proceed"
    """`hold` keeps asking and alerts. A sick instance is held only while it has work."""
    verify_tls: bool = True

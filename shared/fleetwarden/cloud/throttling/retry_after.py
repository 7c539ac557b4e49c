"""Which calls Azure has told us to hold back, and until when."""

import re
from collections.abc import Awaitable, Callable, Mapping
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urlsplit

from fleetwarden.cloud.throttling.limits import aks_limit, limits_of
from fleetwarden.model.failure import Failure
from fleetwarden.model.units import is_ahead

_ARM_ITSELF = ("SubscriptionRequestsThrottled", "TenantRequestsThrottled")


class RetryDeadlines:
    """The Retry-After deadline of each scope. `save` stores new ones for other workers."""

    def __init__(self, save: Callable[[str, datetime], Awaitable[None]]) -> None:
        self._until: dict[str, datetime] = {}
        self._save = save
        self._checked: datetime | None = None

    def check_clock(self, now: datetime) -> None:
        """Forgets every deadline if the clock has gone back. The store has them, corrected."""
        if self._checked and is_ahead(self._checked, now):
            self._until.clear()
        self._checked = now

    def learn(self, deadlines: Mapping[str, datetime]) -> None:
        for scope, until in deadlines.items():
            self._until[scope] = max(until, self._until.get(scope, until))

    def until(self, scopes: tuple[str, ...], now: datetime) -> datetime | None:
        self.check_clock(now)
        if not self._until:
            return None
        ends = (self._until.get(scope, now) for scope in scopes)
        return max((end for end in ends if end > now), default=None)

    async def impose(self, scope: str, until: datetime) -> None:
        self.learn({scope: until})
        await self._save(scope, until)


class Scopes(NamedTuple):
    """The buckets that one call draws on, widest first."""

    service: str
    provider: str
    resource: str

    @classmethod
    def of(cls, service: str, method: str, url: str) -> "Scopes":
        return cls._of_path(service, method, urlsplit(url).path.lower())

    @classmethod
    @lru_cache(maxsize=4096)  # Each pass makes the same calls.
    def _of_path(cls, service: str, method: str, path: str) -> "Scopes":
        account = re.search(r"^/subscriptions/[^/]+|/[^/]+(?=/_apis/distributedtask/)", path)
        wide = service + (account[0] if account else "")
        if service != "arm":
            return cls(wide, wide, wide)
        wide += "/reads" if method == "GET" else "/writes"
        provider = f"{wide}/{path.rpartition('/providers/')[2].partition('/')[0]}"
        if account and provider.endswith("/microsoft.containerservice"):
            # AKS's refusal does not say which bucket is empty, but each call has only one.
            limit = limits_of(method, path)[-1]
            if limit != aks_limit(limit.owner):
                provider += f"/{limit.calls}/{limit.owner}"
        return cls(wide, provider, "/".join([provider, *path.split("/")[3:9]]))

    def exhausted(self, failure: Failure, headers: Mapping[str, str]) -> str:
        """The provider's bucket for the whole subscription, unless the reply says otherwise."""
        remaining = {
            name.lower(): value.strip()
            for name, value in headers.items()
            if name.lower().startswith("x-ms-ratelimit-remaining-")
        }
        policies = remaining.pop("x-ms-ratelimit-remaining-resource", "").split(",")
        empty = [policy.strip() for policy in policies if policy.strip().endswith(";0")]
        if failure.code in _ARM_ITSELF or "0" in remaining.values():
            return self.service
        if empty and all(policy.endswith("Resource;0") for policy in empty):
            return self.resource
        return self.provider

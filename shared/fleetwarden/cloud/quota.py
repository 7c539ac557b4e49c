"""Reads the vCPU quotas that regular VMs count against. Only `doctor` asks."""

from functools import partial

from fleetwarden.cloud.access import Azure, Json
from fleetwarden.cloud.errors import CloudError, make_failure, reading_reply
from fleetwarden.cloud.pools.scale_set.parsing import API
from fleetwarden.cloud.shared_reads import SharedReads
from fleetwarden.model.doctor import Quota, SizeQuotas
from fleetwarden.model.failure import Cause

SKUS_API = {"api-version": "2021-07-01"}
REGIONAL = "cores"


class QuotaReader:
    """Each region of each subscription is read once."""

    def __init__(self, azure: Azure) -> None:
        self._azure, self._shared = azure, SharedReads()

    async def read(self, subscription: str, region: str, size: str) -> SizeQuotas:
        compute = f"/subscriptions/{subscription}/providers/Microsoft.Compute"
        usages = await self._list(f"{compute}/locations/{region}/usages", API)
        in_region = SKUS_API | {"$filter": f"location eq '{region}'"}
        skus = await self._list(f"{compute}/skus", in_region)

        def quota(name: str) -> Quota:
            usage = next((u for u in usages if _same(u["name"]["value"], name)), None)
            if usage is None:
                raise _not_listed(f"the quota {name}", region)
            title = usage["name"].get("localizedValue") or name
            used, limit = int(usage["currentValue"]), int(usage["limit"])
            return Quota(subscription.lower(), region, title, used, limit)

        with reading_reply():
            sizes = (each for each in skus if each["resourceType"] == "virtualMachines")
            sku = next((each for each in sizes if _same(each["name"], size)), None)
            if sku is None:
                raise _not_listed(f"the size {size}", region)
            vcpus = int({each["name"]: each["value"] for each in sku["capabilities"]}["vCPUs"])
            if vcpus < 1:
                raise ValueError(f"{size} has {vcpus} vCPUs")
            return SizeQuotas(vcpus, (quota(REGIONAL), quota(sku["family"])))

    async def _list(self, path: str, query: dict[str, str]) -> list[Json]:
        key = f"{path}?{query}".lower()
        return await self._shared.once(key, partial(self._azure.get_all, path, query))


def _same(one: str, other: str) -> bool:
    """The two lists need not spell a family alike."""
    return one.replace(" ", "").lower() == other.replace(" ", "").lower()


def _not_listed(what: str, region: str) -> CloudError:
    text = f"Azure does not list {what} in {region}"
    return CloudError(make_failure(Cause.NOT_FOUND, "NotListed", text))

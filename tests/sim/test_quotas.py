import pytest

from tests.sim.client import SUBSCRIPTION, WEB, Client, refusal
from tests.sim.shapes import capacity_sample, unrecorded

USAGES = f"{SUBSCRIPTION}/providers/Microsoft.Compute/locations/eastus/usages"
SKUS = f"{SUBSCRIPTION}/providers/Microsoft.Compute/skus"
FAMILY = "standardDSv5Family"


def estate(**options):
    """Beside web's 6 cores: 8 on Spot, 4 in another family, and some in another region."""
    client = Client(**options)
    client.azure.add_scale_set(f"{WEB}-spot", 4, spot="Deallocate").evict("0")
    client.azure.add_scale_set(f"{WEB}-memory", 1, family="E", cores=4)
    client.azure.add_scale_set(f"{WEB}-far", 50, location="westus")
    client.web.vm("0").power = "deallocated"
    return client


@pytest.mark.parametrize(
    ("spot", "quota", "used", "named"),
    [
        (None, "cores", 10, "Total Regional Cores"),
        (None, "families", 6, f"{FAMILY} Cores"),
        ("Deallocate", "spot", 14, "LowPriorityCores"),
    ],
)
def test_each_quota_refuses_by_its_name_and_counts_deallocated_vms(spot, quota, used, named):
    client, limit = estate(spot=spot), used + 2
    setattr(client.azure.quotas, quota, {FAMILY: limit} if quota == "families" else limit)
    reply = client.patch(5)
    assert refusal(reply) == (409, "OperationNotAllowed")
    message = reply.body["error"]["message"]
    assert f"exceeding approved {named} quota" in message
    assert f"Limit: {limit}, Current Usage: {used}, Additional Required: 4," in message
    assert client.patch(4).status == 200
    assert client.step("start").status == 202


def test_spot_and_regular_do_not_share_a_quota():
    spot, regular = estate(spot="Delete"), estate()
    spot.azure.quotas.cores, spot.azure.quotas.families[FAMILY] = 0, 0
    regular.azure.quotas.spot = 0
    assert (spot.patch(9).status, regular.patch(9).status) == (200, 200)


def test_usages_show_each_quota():
    client = estate()
    client.azure.quotas.spot, client.azure.quotas.families[FAMILY] = 20, 30
    rows = client.get(USAGES).body["value"]
    assert {row["name"]["value"]: (row["currentValue"], row["limit"]) for row in rows} == {
        "cores": (10, 100_000),
        "lowPriorityCores": (8, 20),
        FAMILY: (6, 30),
        "standardESv5Family": (4, 100_000),
    }


def test_skus_give_each_sizes_cores_and_family():
    client = estate()
    rows = client.get(SKUS, {"$filter": "location eq 'EastUS'"}).body["value"]
    sizes = [
        (row["name"], row["family"], row["capabilities"][0])
        for row in rows
        if row["resourceType"] == "virtualMachines"
    ]
    assert sizes == [
        ("Standard_D2s_v5", FAMILY, {"name": "vCPUs", "value": "2"}),
        ("Standard_E4s_v5", "standardESv5Family", {"name": "vCPUs", "value": "4"}),
    ]
    assert len(client.get(SKUS).body["value"]) == 2 * len(rows)
    assert client.get(SKUS, {"$filter": "name eq 'Standard_D2s_v5'"}).status == 400


@pytest.mark.parametrize(("path", "name"), [(USAGES, "compute-usages"), (SKUS, "compute-skus")])
def test_they_have_only_recorded_fields(reference, path, name):
    assert not unrecorded(estate().get(path).body, [capacity_sample(reference, name)])

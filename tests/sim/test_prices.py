from urllib.parse import urlencode

import pytest

from fleetwarden.sim import Fault
from tests.sim.client import EXPAND, IN_WEB, ORIGIN, PLAIN_VMS, WEB, Client
from tests.sim.shapes import capacity_sample, fields

SIZE = "Standard_D2s_v5"
OURS = f"armRegionName eq 'eastus' and armSkuName eq '{SIZE}'"
PRODUCT = {"user-agent": "fleetwarden"}  # The conformance check then holds the request too.


def ask(client, text=OURS, version="2023-01-01-preview", **query):
    query = urlencode({"api-version": version, "$filter": text, **query})
    return client.send("GET", f"{ORIGIN}/api/retail/prices?{query}", headers=PRODUCT)


def hourly(client):
    rows = ask(client, f"{OURS} and priceType eq 'Consumption'").body["Items"]
    return {(row["productName"], row["meterName"]): row["retailPrice"] for row in rows}


def linux(client):
    prices = hourly(client)
    product = "Virtual Machines DSv5 Series"
    return prices.get((product, "D2s v5")), prices.get((product, "D2s v5 Spot"))


def test_a_size_has_a_price_for_each_system_and_priority():
    assert hourly(Client()) == {
        ("DSv5 Series Cloud Services", "D2s v5"): 0.21,
        ("Virtual Machines DSv5 Series", "D2s v5"): 0.1,
        ("Virtual Machines DSv5 Series", "D2s v5 Spot"): 0.03,
        ("Virtual Machines DSv5 Series", "D2s v5 Low Priority"): 0.02,
        ("Virtual Machines DSv5 Series Windows", "D2s v5"): 0.18,
        ("Virtual Machines DSv5 Series Windows", "D2s v5 Spot"): 0.054,
        ("Virtual Machines DSv5 Series Windows", "D2s v5 Low Priority"): 0.036,
    }


def test_the_misleading_rows_come_before_the_regular_one():
    first, *others, regular = ask(Client()).body["Items"]
    assert first["productName"].endswith("Cloud Services")
    assert (regular["retailPrice"], regular["isPrimaryMeterRegion"]) == (0.1, False)
    assert "DevTestConsumption" in {row["type"] for row in others}
    reserved = next(row for row in others if row["type"] == "Reservation")
    assert (reserved["unitOfMeasure"], reserved["retailPrice"]) == ("1 Hour", 569)


def test_a_reply_has_the_recorded_fields(reference):
    samples = [capacity_sample(reference, "prices-d2als-v7-reservations")]
    assert fields(ask(Client()).body) == fields(*samples)


def test_a_price_can_be_set_removed_and_reset():
    client = Client()
    prices = client.azure.prices
    prices.set(SIZE, spot=0.07)
    assert linux(client) == (0.1, 0.07)
    prices.set(SIZE, regular=0.5)
    prices.remove(SIZE, only_spot=True)
    assert linux(client) == (0.5, None)
    prices.remove(SIZE)
    assert (ask(client).body["Items"], prices.of(SIZE)) == ([], None)
    prices.reset(SIZE)
    assert linux(client) == (0.1, 0.03)


def test_pages_follow_one_another_and_keep_the_filter():
    client = Client()
    client.azure.add_scale_set(f"{WEB}-big", 1, cores=8)
    whole, client.azure.prices.page_size = ask(client).body["Items"], 4
    pages = [ask(client).body]
    while link := pages[-1]["NextPageLink"]:
        pages.append(client.send("GET", link, headers=PRODUCT).body)
    assert [page["Count"] for page in pages] == [4, 4, 3]
    assert [row for page in pages for row in page["Items"]] == whole


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("", 11),
        ("armRegionName eq 'westus'", 0),
        (f"armSkuName eq '{SIZE.lower()}'", 0),
        (f"{OURS} and (priceType eq 'Reservation' or priceType eq 'DevTestConsumption')", 4),
        ("priceType eq 'Reservation' or contains(meterName, 'Spot') and skuName eq 'x'", 2),
        ("contains(meterName, 'Spot')", 3),
    ],
)
def test_filters(text, count):
    assert ask(Client(), text).body["Count"] == count


def test_without_the_preview_version_case_is_ignored_and_there_are_no_savings_plans():
    rows = ask(Client(), f"armSkuName eq '{SIZE.lower()}'", version="").body["Items"]
    assert (len(rows), "savingsPlan" in rows[-1]) == (11, False)


@pytest.mark.parametrize(
    "wrong",
    [
        {"version": "2025-04-01"},
        {"$skip": "-1"},
        *({"text": each} for each in ("priceType eq 'Spot'", "colour eq 'red'", "skuName eq D2")),
        *({"text": each} for each in (f"{OURS} and", f"({OURS}", f"{OURS})", "(" * 5000)),
    ],
)
def test_a_wrong_request_gets_a_400(wrong):
    assert ask(Client(), **wrong).status == 400


def test_faults_reach_it():
    client = Client()
    client.azure.inject(Fault(path="/retail/prices", status=503, times=1))
    assert [ask(client).status for _ in range(2)] == [503, 200]


def test_a_set_and_its_vms_show_what_their_price_depends_on():
    client = Client(flexible=True, spot="Delete", windows=True, cores=4)
    scale_set = client.get().body
    vm = client.get(PLAIN_VMS, EXPAND | IN_WEB).body["value"][0]["properties"]
    assert scale_set["sku"]["name"] == vm["hardwareProfile"]["vmSize"] == "Standard_D4s_v5"
    for each in vm, scale_set["properties"]["virtualMachineProfile"]:
        assert (each["priority"], each["storageProfile"]["osDisk"]["osType"]) == ("Spot", "Windows")

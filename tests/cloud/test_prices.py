"""The Retail Prices API, with its misleading rows."""

import json
from datetime import UTC, datetime

import pytest

from fleetwarden.cloud.prices import PricesUnread, RetailPrices, retail_prices
from fleetwarden.model.base import ConfigError
from fleetwarden.model.cost import ListPrices
from fleetwarden.model.settings import Settings
from fleetwarden.sim import Fault
from tests.rig import START

D2, D4 = "Standard_D2s_v5", "Standard_D4s_v5"
ROW = {
    "armRegionName": "eastus",
    "armSkuName": D2,
    "productName": "Virtual Machines Dsv5 Series",
    "meterName": "D2s v5",
    "type": "Consumption",
    "unitOfMeasure": "1 Hour",
    "currencyCode": "USD",
    "retailPrice": 0.5,
    "effectiveStartDate": "2025-01-01T00:00:00Z",
}


def read(rig, *sizes, now=START):
    return RetailPrices(rig.endpoint, use_proxy=False).read("eastus", sizes, now)


def answer(rig, *rows, **more):
    rig.azure.inject(Fault(status=200, body={"Items": list(rows), **more}))


async def test_each_price_is_found_among_the_rows_of_many_pages_with_no_token(rig):
    rig.add(2)
    rig.add(2, "big", cores=4)
    rig.azure.prices.page_size = 3
    rig.azure.prices.remove(D4, only_spot=True)
    assert await read(rig, D2, D4, "Standard_E9s_v5") == {
        D2: ListPrices(linux=0.1, linux_spot=0.03, windows=0.18, windows_spot=0.054),
        D4: ListPrices(linux=0.2, windows=0.36),
    }
    assert len(rig.azure.calls) == 4
    assert not any("authorization" in call.headers for call in rig.azure.calls)


@pytest.mark.parametrize(
    "other",
    [
        {"type": "Reservation"},
        {"type": "DevTestConsumption"},
        {"productName": "Dsv5 Series Cloud Services"},
        {"meterName": "D2s v5 Low Priority"},
        {"unitOfMeasure": "1 Month"},
        {"currencyCode": "EUR"},
        {"armRegionName": "westus"},
        {"retailPrice": 0},
        {"effectiveStartDate": "2024-01-01T00:00:00Z"},
        {"effectiveStartDate": "2026-04-01T00:00:00Z"},
    ],
    ids=str,
)
async def test_another_row_does_not_replace_the_price(rig, other):
    answer(rig, ROW, ROW | {"retailPrice": 9} | other)
    assert await read(rig, D2) == {D2: ListPrices(linux=0.5)}


async def test_a_next_page_at_another_address_is_not_followed(rig, receiver):
    answer(rig, ROW, NextPageLink=f"{receiver.address}/api/retail/prices")
    with pytest.raises(PricesUnread, match="another address"):
        await read(rig, D2)
    assert not receiver.requests


@pytest.mark.parametrize(
    ("fault", "why"),
    [
        ({"status": 429}, "answered 429"),
        ({"status": 302, "headers": {"location": "/elsewhere"}}, "answered 302"),
        ({"drop": True}, "cannot be reached"),
        ({"status": 200, "body": "<html>Sign in</html>"}, "not answer with a list"),
        ({"status": 200, "body": {"Items": [ROW | {"retailPrice": "?"}]}}, "not answer with"),
    ],
)
async def test_a_failure_says_why(rig, fault, why):
    rig.azure.inject(Fault(**fault))
    with pytest.raises(PricesUnread, match=why):
        await read(rig, D2)


async def test_pages_without_end_give_no_part_of_the_list(rig):
    answer(rig, ROW, NextPageLink=f"{rig.endpoint}/api/retail/prices?$skip=1")
    with pytest.raises(PricesUnread, match="over 10 pages"):
        await read(rig, D2)


def test_only_the_public_cloud_is_asked_and_only_if_that_is_on():
    assert retail_prices(Settings())
    assert not retail_prices(Settings(cloud="AzureChinaCloud"))
    assert not retail_prices(Settings(cloud="AzureUSGovernment"))
    assert not retail_prices(Settings.load({"FLEETWARDEN_LIST_PRICES": "Off"}))
    with pytest.raises(ConfigError, match="on or off"):
        Settings.load({"FLEETWARDEN_LIST_PRICES": "no"})


async def test_a_recorded_reply(rig, reference):
    file = reference / "capacity/recorded/prices-d2s-v3.json"
    if not file.is_file():
        pytest.skip(f"there is no {file}")
    rows = json.loads(file.read_text())["exchanges"][0]["response"]["body"]["Items"]
    answer(rig, *rows)
    (found,) = (await read(rig, "Standard_D2s_v3", now=datetime(2027, 1, 1, tzinfo=UTC))).values()
    assert found.linux_spot < found.windows_spot < found.linux < found.windows
    for_batch = {row["retailPrice"] for row in rows if "Low Priority" in row["meterName"]}
    assert not for_batch & set(found.model_dump().values())

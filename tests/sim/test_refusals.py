import pytest

from tests.sim.client import (
    EXPAND,
    GROUP,
    IN_WEB,
    MINUTE,
    ORIGIN,
    PLAIN_VMS,
    WEB,
    Client,
    refusal,
)


@pytest.mark.parametrize("header", [None, "Bearer", "Basic abc"])
def test_a_call_without_a_bearer_token_is_refused(header):
    headers = {"Authorization": header} if header else {}
    reply = Client().send("GET", f"{ORIGIN}{WEB}?api-version=2026-04-01", headers=headers)
    assert refusal(reply) == (401, "AuthenticationFailed")


def test_a_call_without_an_api_version_is_refused():
    assert refusal(Client().send("GET", ORIGIN + WEB)) == (400, "MissingApiVersionParameter")


@pytest.mark.parametrize(
    ("path", "code"),
    [
        (f"{WEB}2", "ResourceNotFound"),
        (WEB.replace("shop", "sho"), "ResourceGroupNotFound"),
        (PLAIN_VMS.replace("shop", "other"), "ResourceGroupNotFound"),
        (f"{WEB}2/virtualMachines", "ParentResourceNotFound"),
        (f"{WEB}/virtualMachines/9", "NotFound"),
        (f"{WEB}/rollingUpgrades/latest", "NotFound"),
        (f"{PLAIN_VMS}/web_0", "ResourceNotFound"),
        (f"{GROUP}/providers/Microsoft.ServiceBus/namespaces/bus/queues/q", "ResourceNotFound"),
    ],
)
def test_a_404_says_what_is_missing(path, code):
    assert refusal(Client().get(path)) == (404, code)


def test_a_call_that_is_not_simulated_is_not_mistaken_for_a_404():
    assert refusal(Client().call("POST", f"{WEB}/restart")) == (501, "NotSimulated")


def test_paths_match_in_any_case():
    assert Client().get(WEB.upper()).body["id"] == WEB


def test_a_stale_etag_is_refused_and_changes_nothing():
    client = Client()
    etag = client.get().headers["etag"]
    client.web.resize(4)
    assert refusal(client.patch(9, {"If-Match": etag})) == (412, "PreconditionFailed")
    assert client.capacity() == 4
    assert client.patch(9, {"If-Match": client.get().body["etag"]}).status == 200


@pytest.mark.parametrize(
    ("path", "query"), [(f"{WEB}/instanceView", {}), (f"{WEB}/virtualMachines", EXPAND)]
)
def test_only_a_uniform_set_gives_instance_views_in_bulk(path, query):
    assert Client().get(path, query).status == 200
    assert refusal(Client(flexible=True).get(path, query)) == (400, "BadRequest")


def test_the_groups_vm_list_expands_only_with_the_filter():
    client = Client(flexible=True)
    assert client.get(PLAIN_VMS, EXPAND).status == 400
    assert client.get(PLAIN_VMS, {"$filter": "name eq 'web'"}).status == 400
    assert len(client.get(PLAIN_VMS, EXPAND | IN_WEB).body["value"]) == 3


@pytest.mark.parametrize("ids", [None, [], "1", ["web_1"], ["*"], ["1", "7"]])
def test_a_delete_must_name_active_instances_by_number(ids):
    client = Client()
    body = {} if ids is None else {"instanceIds": ids}
    assert refusal(client.call("POST", f"{WEB}/delete", body=body)) == (400, "InvalidParameter")
    assert len(client.web.serving) == 3


def test_an_instance_being_deleted_is_not_active():
    client = Client()
    client.delete("1")
    assert "not an active" in client.delete("1").body["error"]["message"]


@pytest.mark.parametrize(
    ("options", "limit"),
    [({"single_placement_group": True}, 100), ({"managed_image": True}, 600), ({}, 1000)],
)
def test_capacity_stops_at_the_sets_size_limit(options, limit):
    client = Client(**options)
    assert refusal(client.patch(limit + 1)) == (400, "InvalidParameter")
    assert client.patch(limit).status == 200


@pytest.mark.parametrize("capacity", [-1, 2.5, "4", True])
def test_capacity_must_be_a_count(capacity):
    assert refusal(Client().patch(capacity)) == (400, "InvalidParameter")


def test_quota_is_shared_in_a_region_and_the_refusal_gives_its_figures():
    client = Client()
    client.azure.add_scale_set(f"{WEB}-near", 1, cores=4)
    client.azure.add_scale_set(f"{WEB}-far", 50, location="westus")
    client.azure.core_quota = 10
    reply = client.patch(4)
    assert refusal(reply) == (409, "OperationNotAllowed")
    assert reply.body["error"]["message"].endswith(
        "Location: eastus, Current Limit: 10, Current Usage: 10, Additional Required: 2, "
        "(Minimum) New Limit Required: 12."
    )
    client.azure.core_quota = 12
    assert client.patch(4).status == 200


@pytest.mark.parametrize(("spot", "status"), [("Deallocate", 409), (None, 200)])
def test_a_deallocated_vm_uses_quota_only_if_it_is_spot(spot, status):
    client = Client(spot=spot)
    client.azure.core_quota = 6
    client.web.vm("0").power = "deallocated"
    assert client.patch(4).status == status


def test_a_set_that_refuses_force_takes_the_same_delete_unforced():
    client = Client(refuses_force=True)
    forced = client.delete("1", query={"forceDeletion": "true"})
    assert refusal(forced) == (409, "OperationNotAllowed")
    assert client.delete("1", query={"forceDeletion": "false"}).status == 202


def test_scaling_may_be_refused_until_an_upgrade_ends():
    client = Client(quirks={"refuses_scaling_during_upgrade": True})
    client.web.start_upgrade(10 * MINUTE)
    assert (client.patch(4).status, client.delete("0").status) == (409, 409)
    client.azure.advance(10 * MINUTE)
    assert client.patch(4).status == 200


def test_a_poll_url_must_be_used_whole():
    client = Client()
    url = client.patch(4).headers["azure-asyncoperation"]
    assert client.send("GET", url.partition("&")[0]).status == 400
    assert client.send("GET", url).status == 200

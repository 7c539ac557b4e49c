import pytest

from tests.sim.client import (
    EXPAND,
    IN_WEB,
    MINUTE,
    PLAIN_VMS,
    SECOND,
    SUBSCRIPTION,
    WEB,
    Client,
)


@pytest.mark.parametrize(
    ("flexible", "path", "query"),
    [(False, f"{WEB}/virtualMachines", EXPAND), (True, PLAIN_VMS, EXPAND | IN_WEB)],
)
def test_next_links_page_through_every_vm_with_the_same_query(flexible, path, query):
    client = Client(5, flexible=flexible)
    client.azure.add_scale_set(f"{WEB}2", 1, flexible=True)
    client.azure.page_size = 2
    pages = [client.get(path, query).body]
    while "nextLink" in pages[-1]:
        pages.append(client.send("GET", pages[-1]["nextLink"]).body)
    vms = [vm for page in pages for vm in page["value"]]
    assert len(pages) == 3
    assert [vm["name"] for vm in vms] == [vm.name for vm in client.web.vms]
    assert all("instanceView" in vm["properties"] for vm in vms)


def test_hidden_vms_are_left_out_of_lists():
    client = Client()
    client.web.hidden = {"1"}
    assert (client.capacity(), client.ids()) == (3, ["0", "2"])


def test_new_vms_may_be_listed_a_minute_late():
    client = Client(quirks={"new_vms_listed_late": True})
    client.patch(4)
    assert len(client.ids()) == 3
    client.azure.advance(MINUTE)
    assert len(client.ids()) == 4


def test_lagging_reads_show_the_past_while_writes_meet_the_truth():
    client = Client()
    client.web.read_lag = MINUTE
    client.delete("1")
    client.azure.advance(59 * SECOND)
    assert client.capacity() == 3
    assert client.members()[1]["properties"]["provisioningState"] == "Succeeded"
    assert client.patch(4, {"If-Match": client.get().body["etag"]}).status == 412
    client.azure.advance(SECOND)
    assert (client.capacity(), client.ids()) == (2, ["0", "1", "2"])
    client.azure.advance(MINUTE)
    assert client.ids() == ["0", "2"]


@pytest.mark.parametrize("listed", [True, False])
def test_a_flexible_members_protection_is_sure_only_on_its_own_route(listed):
    client = Client(1, {"flexible_list_has_protection": listed}, flexible=True)
    (vm,) = client.web.vms
    vm.protect_from_scale_in = True
    assert ("protectionPolicy" in str(client.members({}))) == listed
    assert "protectionPolicy" in client.get(f"{WEB}/virtualMachines/{vm.name}").body["properties"]
    assert "protectionPolicy" not in str(client.get(PLAIN_VMS, EXPAND | IN_WEB).body)


@pytest.mark.parametrize("listed", [True, False])
def test_a_flexible_members_health_is_sure_only_in_its_own_instance_view(listed):
    client = Client(1, {"flexible_list_has_health": listed}, flexible=True)
    (vm,) = client.web.vms
    vm.health = "unhealthy"
    assert ("vmHealth" in str(client.get(PLAIN_VMS, EXPAND | IN_WEB).body)) == listed
    view = client.get(f"{PLAIN_VMS}/{vm.name}/instanceView").body
    assert view["vmHealth"]["status"]["code"] == "HealthState/unhealthy"


def test_a_surge_upgrade_lists_vms_beyond_capacity_until_it_completes():
    def seen():
        upgrade = client.get(f"{WEB}/rollingUpgrades/latest").body["properties"]
        return upgrade["runningStatus"]["code"], client.capacity(), len(client.ids())

    client = Client()
    client.web.start_upgrade(10 * MINUTE, surge=2)
    assert seen() == ("RollingForward", 3, 5)
    client.azure.advance(10 * MINUTE)
    assert seen() == ("Completed", 3, 3)


def test_autoscale_settings_are_listed_for_their_own_subscription():
    client = Client()
    client.azure.add_autoscale_setting("ours", WEB, enabled=False)
    client.azure.add_autoscale_setting("theirs", WEB.replace("/sub/", "/sub2/"))
    reply = client.get(f"{SUBSCRIPTION}/providers/Microsoft.Insights/autoscalesettings")
    (setting,) = (each["properties"] for each in reply.body["value"])
    assert (setting["targetResourceUri"], setting["enabled"]) == (WEB, False)

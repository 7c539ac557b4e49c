import pytest

from tests.sim.client import MINUTE, Client, refusal

BY_VM = {"$filter": "VMName eq '*'"}


def cpu(client, **query):
    """The newest settled minute of each series."""
    found = client.metrics(minutes=3, **query).body["value"][0]["timeseries"]
    return {
        "".join(label["value"] for label in each["metadatavalues"]): each["data"][0]["average"]
        for each in found
    }


def test_a_dead_vm_that_reports_thins_the_average():
    client = Client(3, demand=1.0)
    client.web.idle_vms_report = True
    client.web.break_vm("0")
    client.azure.advance(5 * MINUTE)
    assert cpu(client, **BY_VM) == {"web_0": 1, "web_1": 50, "web_2": 50}
    assert cpu(client) == {"": pytest.approx(101 / 3)}


def test_a_booting_vm_can_report_a_load_of_its_own():
    client = Client(1, demand=0.5)
    client.web.boot_cpu = 100
    client.patch(2)
    client.azure.advance(4 * MINUTE)
    assert (cpu(client, **BY_VM), cpu(client)) == ({"web_0": 50, "web_1": 100}, {"": 75})


@pytest.mark.parametrize(("avoids", "serving"), [(False, 2), (True, 3)])
def test_nothing_cures_a_failed_zone_but_its_return(avoids, serving):
    client = Client(2, zones=["1", "2"], health_extension=True)
    client.web.avoids_failed_zones = avoids
    client.web.fail_zone("1")
    client.step("reimage", "0")
    client.patch(4)
    client.azure.advance(10 * MINUTE)
    assert (len(client.serving()), client.health().count("unhealthy")) == (serving, 4 - serving)
    client.web.restore_zone("1")
    assert (len(client.serving()), client.health()) == (4, ["healthy"] * 4)


def test_a_full_subnet_refuses_the_whole_growth():
    client = Client(3)
    client.web.subnet_room = 5
    assert (refusal(client.patch(6)), client.capacity()) == ((400, "SubnetIsFull"), 3)
    assert client.patch(5).status == 200


def test_a_stray_vm_stays_beyond_the_capacity():
    client = Client(2)
    client.web.add_stray_vm()
    client.patch(4)
    client.azure.advance(10 * MINUTE)
    assert (client.capacity(), len(client.ids()), len(client.serving())) == (4, 5, 5)


def test_a_slow_app_is_unhealthy_on_a_new_or_reimaged_vm():
    client = Client(2, health_extension=True)
    client.web.healthy_after = 20 * MINUTE
    client.step("reimage", "0")
    client.patch(3)
    client.azure.advance(23 * MINUTE)
    assert (client.health(), client.serving()) == (["unhealthy", "healthy", "unhealthy"], ["1"])
    client.azure.advance(2 * MINUTE)
    assert client.serving() == ["0", "1", "2"]


@pytest.mark.parametrize("managed_image", [False, True])
def test_a_new_model_has_another_image(managed_image):
    client = Client(managed_image=managed_image)
    before = client.get().body["properties"]["virtualMachineProfile"]
    client.web.update_model()
    assert client.get().body["properties"]["virtualMachineProfile"] != before

import pytest

from tests.sim.client import MINUTE, Client, status_codes


def test_the_extension_reports_running_vms_healthy_new_ones_too():
    client = Client(2, health_extension=True)
    client.web.vm("1").power = "stopped"
    client.patch(3)
    assert client.health() == ["healthy", None, None]
    client.azure.advance(4 * MINUTE)
    assert client.health() == ["healthy", None, "healthy"]


@pytest.mark.parametrize("shows", ["unhealthy", "unknown", "silent", "healthy"])
def test_a_broken_vm_leaves_its_load_to_the_others_whatever_it_shows(shows):
    client = Client(2, demand=0.5, health_extension=True)
    client.web.break_vm("0", shows=shows)
    client.azure.advance(5 * MINUTE)
    assert client.health() == [None if shows == "silent" else shows, "healthy"]
    (series,) = client.metrics(**{"$filter": "VMName eq '*'"}).body["value"][0]["timeseries"]
    assert (series["metadatavalues"][0]["value"], series["data"][0]["average"]) == ("web_1", 50)
    client.web.heal_vm("0")
    assert (client.health(), client.serving()) == (["healthy"] * 2, ["0", "1"])


def test_a_false_alarm_changes_only_what_is_reported():
    client = Client(2, health_extension=True)
    client.web.false_alarm = {"1"}
    assert client.health() == ["healthy", "unhealthy"]
    client.web.false_alarm = True
    client.patch(3)
    client.azure.advance(4 * MINUTE)
    assert (client.health(), len(client.serving())) == (["unhealthy"] * 3, 3)


def grown_from(image):
    client = Client(1, health_extension=True)
    client.web.bad_image = image
    accepted = client.patch(2)
    client.azure.advance(4 * MINUTE)
    return client, accepted


def test_nothing_cures_a_vm_from_an_unhealthy_image():
    client, accepted = grown_from("unhealthy")
    client.step("reimage", "1")
    client.azure.advance(5 * MINUTE)
    assert (client.outcome(accepted), client.health()) == ("Succeeded", ["healthy", "unhealthy"])


def test_a_failing_image_fails_the_vm_and_its_operation():
    client, accepted = grown_from("failed")
    assert client.poll(accepted).body["error"]["code"] == "OSProvisioningTimedOut"
    assert status_codes(client.members()[1]) == ["ProvisioningState/failed/OSProvisioningTimedOut"]


def test_a_stuck_vm_holds_its_operation_until_it_is_deleted():
    client, accepted = grown_from("stuck")
    client.web.bad_image = None
    client.azure.advance(120 * MINUTE)
    assert (client.web.vm("1").provisioning, client.outcome(accepted)) == ("Creating", "InProgress")
    client.delete("1")
    client.azure.advance(MINUTE)
    assert (client.outcome(accepted), client.state()) == ("Canceled", "Succeeded")


def test_only_vms_made_after_a_model_update_have_the_latest_model():
    client = Client(1)
    client.web.update_model()
    client.patch(2)
    assert [vm["properties"]["latestModelApplied"] for vm in client.members()] == [False, True]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"spot": "Delete", "terminate_notice": 5 * MINUTE}, "Spot"),
        ({"terminate_notice": 16 * MINUTE}, "5 to 15"),
        ({"spot_restore": 60 * MINUTE}, "Spot"),
        ({"automatic_repairs": "Replace"}, "health source"),
    ],
)
def test_settings_that_azure_refuses_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        Client(**options)

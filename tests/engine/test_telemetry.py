import asyncio
import logging
import ssl
from datetime import timedelta
from ipaddress import ip_address

import pytest
from azure.core.credentials import AccessToken
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from fleetwarden.cloud.insights import Insights
from fleetwarden.engine import wall_clock
from fleetwarden.model.settings import Settings
from fleetwarden.sim import Fault
from tests.parts.launch import PATIENCE_SECONDS
from tests.parts.receiver import KEY


@pytest.fixture
def tls(tmp_path, monkeypatch):
    """A token goes only over HTTPS."""
    key, now = ec.generate_private_key(ec.SECP256R1()), wall_clock()
    name, day = x509.Name.from_rfc4514_string("CN=ingestion"), timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = draft.add_extension(address, critical=False).sign(key, hashes.SHA256())
    pem, file = serialization.Encoding.PEM, tmp_path / "ingestion.pem"
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    file.write_bytes(certificate.public_bytes(pem) + private)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(file))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file)
    return context


async def test_it_is_sent_as_the_managed_identity(receiver, tls, monkeypatch, tmp_path):
    class Identity:
        def __init__(self, client_id):
            self.client_id = client_id

        def get_token(self, scope, **_):
            return AccessToken(f"{self.client_id} for {scope}", 2**31 - 1)

    monkeypatch.setattr("azure.identity.ManagedIdentityCredential", Identity)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    await receiver.listen(tls)
    environment = {
        "APPLICATIONINSIGHTS_CONNECTION_STRING": receiver.connection_string,
        "APPLICATIONINSIGHTS_AUTHENTICATION_STRING": "ClientId=ours;Authorization=AAD",
        "WEBSITE_SITE_NAME": "warden-prod",
    }
    exporting = Insights(Settings.load(environment))
    logging.getLogger("fleetwarden.engine").warning("hello")
    await exporting.close()
    (request,), ((item,),) = receiver.requests, receiver.taken
    assert request.headers["Authorization"] == "Bearer ours for https://monitor.azure.com//.default"
    assert item["tags"]["ai.cloud.role"] == "warden-prod"


async def test_an_unreadable_pool_has_no_size_and_an_outage_fails_no_pass(rig, receiver):
    rig.add(4)
    rig.azure.inject(Fault("GET"))
    await rig.restart(insights=receiver.connection_string)
    await rig.once()
    await rig.engine.telemetry.flush()
    points = [point for each in receiver.telemetry("MetricData") for point in each["metrics"]]
    assert {point["name"]: point["value"] for point in points if ".pool." in point["name"]} == {
        "fleetwarden.pool.failed": 1,
        "fleetwarden.pool.alerts": 1,
    }
    rig.azure.faults.clear()
    receiver.status = 503
    assert not (await rig.once()).failed
    await rig.engine.telemetry.flush()


async def test_an_endpoint_that_hangs_is_not_waited_for(rig, receiver, monkeypatch):
    monkeypatch.setattr("fleetwarden.cloud.insights.FLUSH_SECONDS", 0.05)
    rig.add(4, needs=6)
    receiver.answering.clear()
    await rig.restart(insights=receiver.connection_string)
    await rig.once()
    await rig.engine.telemetry.flush()
    assert (rig.capacities, receiver.taken) == ([6], [])
    receiver.answering.set()


async def test_a_count_made_during_another_functions_flush_is_flushed_too(receiver):
    exporting = Insights(Settings(endpoint=receiver.address, insights=receiver.connection_string))
    counter = exporting.meter.create_counter("handled")
    receiver.answering.clear()
    counter.add(1)
    first = asyncio.create_task(exporting.flush())
    await asyncio.wait_for(receiver.asked.wait(), PATIENCE_SECONDS)
    counter.add(2)
    second = asyncio.create_task(exporting.flush())
    receiver.answering.set()
    await asyncio.gather(first, second)
    sent = [each["metrics"][0]["value"] for each in receiver.telemetry("MetricData")]
    await exporting.close()
    assert sent == [1, 2]


@pytest.mark.parametrize(
    ("connection_string", "cause"),
    [
        (f"InstrumentationKey={KEY}", "must name a loopback IngestionEndpoint"),
        ("IngestionEndpoint=http://127.0.0.1:1", "is not a connection string"),
    ],
)
async def test_a_bad_setting_exports_nothing_and_stops_no_pool(
    rig, caplog, connection_string, cause
):
    rig.add(4, needs=6)
    await rig.restart(insights=connection_string)
    await rig.once()
    assert (rig.capacities, rig.engine.telemetry.exports, cause in caplog.text) == (
        [6],
        False,
        True,
    )


async def test_an_exporter_that_cannot_start_stops_no_pool(rig, receiver, monkeypatch, caplog):
    monkeypatch.setenv("OTEL_METRIC_EXPORT_INTERVAL", "0")
    rig.add(4, needs=6)
    await rig.restart(insights=receiver.connection_string)
    await rig.once()
    assert (rig.capacities, rig.engine.telemetry.exports) == ([6], False)
    assert "no telemetry is exported: ValueError" in caplog.text


async def test_each_pass_beats_even_if_a_pool_fails_but_no_message_or_plan_does(rig, caplog):
    caplog.set_level(logging.INFO, "fleetwarden")
    rig.add(4)
    await rig.once()
    await rig.ask("scale", instances=5)
    await (await rig.worker(acts=False)).run_pass()
    rig.azure.inject(Fault("GET"))
    await rig.once()
    beats = [each for each in caplog.records if each.message.startswith("fleetwarden heartbeat")]
    assert [beat.failed for beat in beats] == [0, 1]


async def test_an_alert_of_one_pass_alone_is_logged_and_counted(rig, caplog):
    rig.add(4)
    await rig.ask("pause")
    await rig.ask("restart", instance="0", ttl="1m")
    with caplog.at_level("INFO", "fleetwarden"):
        await rig.run(2)
    assert any(each.levelname == "WARNING" and "undone" in each.message for each in caplog.records)
    assert any("alerting=1" in line for line in caplog.messages)

from datetime import UTC, datetime, timedelta

import pytest
from azure.servicebus import ServiceBusClient, ServiceBusMessage
from azure.servicebus.exceptions import (
    MessageSizeExceededError,
    MessagingEntityNotFoundError,
    ServiceBusError,
)

from tests.parts.launch import PATIENCE_SECONDS


def texts(messages):
    return [str(message) for message in messages]


async def test_a_message_keeps_its_fields(broker):
    fields = {"message_id": "m", "correlation_id": "c", "reply_to": "r", "content_type": "a/b"}
    before = datetime.now(UTC) - timedelta(seconds=1)  # The broker drops microseconds.
    await broker.send("jobs", b"\xff\x00", application_properties={"n": 1, "s": "x"}, **fields)
    (message,) = await broker.take("jobs")
    assert b"".join(message.body) == b"\xff\x00"
    assert {name: getattr(message, name) for name in fields} == fields
    assert message.application_properties == {b"n": 1, b"s": b"x"}
    assert before <= message.enqueued_time_utc <= datetime.now(UTC)
    assert await broker.take("jobs", expected=0) == []


async def test_fields_left_out_stay_empty(broker):
    await broker.send("jobs", b"")
    (message,) = await broker.take("jobs")
    assert str(message) == ""
    assert (message.correlation_id, message.reply_to, message.content_type) == (None, None, None)


async def test_a_batch_from_the_sync_client_arrives_in_order(broker):
    bodies = [str(number) for number in range(50)]
    client = ServiceBusClient.from_connection_string(broker.connection_string)
    with client, client.get_queue_sender("jobs") as sender:
        sender.send_messages([ServiceBusMessage(body) for body in bodies])
    assert texts(await broker.take("jobs", len(bodies))) == bodies


async def test_messages_may_be_up_to_256_kb(broker):
    await broker.send("jobs", "x" * 255 * 1024)
    assert texts(await broker.take("jobs")) == ["x" * 255 * 1024]
    with pytest.raises(MessageSizeExceededError):
        await broker.send("jobs", "x" * 257 * 1024)


async def test_an_unsettled_message_returns_when_its_link_drops(broker):
    await broker.send("jobs", "job")
    async with broker.client() as client, client.get_queue_receiver("jobs") as receiver:
        (first,) = await receiver.receive_messages(max_wait_time=PATIENCE_SECONDS)
        assert await broker.take("jobs", expected=0) == []
    (second,) = await broker.take("jobs")
    assert (first.delivery_count, second.delivery_count) == (0, 1)


async def test_ten_deliveries_dead_letter_a_message(broker):
    await broker.send("jobs", "poison")
    client = ServiceBusClient.from_connection_string(broker.connection_string)
    with client, client.get_queue_receiver("jobs") as receiver:
        for _ in range(10):
            receiver.abandon_message(*receiver.receive_messages(max_wait_time=PATIENCE_SECONDS))
    (message,) = await broker.take("jobs/$deadletterqueue")
    assert message.dead_letter_reason == "MaxDeliveryCountExceeded"


async def test_a_receiver_can_dead_letter_with_a_reason(broker):
    await broker.send("jobs", "bad")
    async with broker.client() as client, client.get_queue_receiver("jobs") as receiver:
        (message,) = await receiver.receive_messages(max_wait_time=PATIENCE_SECONDS)
        await receiver.dead_letter_message(message, reason="unreadable")
    (message,) = await broker.take("jobs/$deadletterqueue")
    assert message.dead_letter_reason == "unreadable"


async def test_a_scheduled_message_waits_until_due_or_released(broker):
    for body, seconds in [("later", 3600), ("soon", 1)]:
        due = datetime.now(UTC) + timedelta(seconds=seconds)
        await broker.send("jobs", body, scheduled_enqueue_time_utc=due)
    assert texts(await broker.take("jobs")) == ["soon"]
    await broker.release_scheduled()
    assert texts(await broker.take("jobs")) == ["later"]


async def test_a_missing_queue_is_refused(broker):
    with pytest.raises(MessagingEntityNotFoundError):
        await broker.send("missing-jobs", "job")
    with pytest.raises(MessagingEntityNotFoundError):
        await broker.take("missing-jobs")


async def test_management_operations_fail_rather_than_hang(broker):
    async with broker.client() as client, client.get_queue_sender("jobs") as sender:
        with pytest.raises(ServiceBusError, match="not-implemented"):
            await sender.schedule_messages(ServiceBusMessage("job"), datetime.now(UTC))

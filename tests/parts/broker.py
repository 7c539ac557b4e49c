"""Service Bus queues, from a broker of the test's own, since Microsoft's emulator needs Docker."""

import asyncio
from pathlib import Path

import pytest
from azure.servicebus import ServiceBusMessage, ServiceBusReceivedMessage
from azure.servicebus.aio import ServiceBusClient

from tests.parts.launch import PATIENCE_SECONDS, installed, serving


class Broker:
    """A queue exists once used, unless its name starts with "missing"."""

    def __init__(self, port):
        self.connection_string = (
            f"Endpoint=sb://127.0.0.1:{port};SharedAccessKeyName=test;SharedAccessKey=test;"
            "UseDevelopmentEmulator=true"
        )

    def client(self) -> ServiceBusClient:
        return ServiceBusClient.from_connection_string(self.connection_string, retry_total=0)

    async def send(self, queue, body: bytes | str, **fields):
        async with self.client() as client, client.get_queue_sender(queue) as sender:
            await sender.send_messages(ServiceBusMessage(body, **fields))

    async def take(self, queue, expected=1) -> list[ServiceBusReceivedMessage]:
        """Waits for as many as are expected, and also takes any more that are there."""
        messages = []
        async with (
            asyncio.timeout(PATIENCE_SECONDS),
            self.client() as client,
            client.get_queue_receiver(queue) as receiver,
        ):
            while True:
                for message in await receiver.receive_messages(1000, max_wait_time=0.3):
                    await receiver.complete_message(message)
                    messages.append(message)
                if len(messages) >= expected:
                    return messages

    async def release_scheduled(self):
        await self.send("$release-scheduled", "now")


@pytest.fixture
def broker():
    python = installed("broker", needs="a C compiler and Python's headers") / "bin/python"
    with serving(python, "-P", Path(__file__).with_name("broker_process.py")) as port:
        yield Broker(port)

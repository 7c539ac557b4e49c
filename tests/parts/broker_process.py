"""An AMQP broker that behaves enough like Service Bus queues for the real SDK.

Locks never expire, every token is accepted, and there are no sessions, duplicate detection or
management operations (peek, defer, renew, schedule_messages).
"""

import itertools
import time
from collections import defaultdict, deque
from secrets import token_hex
from urllib.parse import urlsplit

from proton import (
    Condition,
    Data,
    Delivery,
    Described,
    Message,
    Terminus,
    int32,
    symbol,
    timestamp,
    uint,
    ulong,
)
from proton.handlers import MessagingHandler
from proton.reactor import Container

MAX_DELIVERIES = 10
MAX_MESSAGE_BYTES = 256 * 1024
LOCK_MILLISECONDS = 60_000
DEAD_LETTERS = "/$deadletterqueue"
TOKENS = "$cbs"
RELEASE_SCHEDULED = "$release-scheduled"
# The SDK waits for ever on a rejection that has no info.
TOO_LARGE = Condition("amqp:link:message-size-exceeded", "Too large.", {symbol("limit"): "256 KB"})
NOT_IMPLEMENTED = {
    "statusCode": int32(501),
    "statusDescription": "The test broker has no management operations.",
    "errorCondition": symbol("amqp:not-implemented"),
}

HEADER_SECTION = 0x70
DATA_SECTION = 0x75
SECTION_STARTS = tuple(bytes([0x00, 0x53, code]) for code in range(0x70, 0x78))


def now():
    return int(time.time() * 1000)


def queue_of(link):
    terminus = link.remote_source if link.is_sender else link.remote_target
    return urlsplit(terminus.address).path.lstrip("/").lower()


def is_missing(link):
    return queue_of(link).startswith("missing")


def annotate(message, name, value):
    message.annotations = {**(message.annotations or {}), symbol(name): value}


def data_sections(encoded):
    while encoded:
        data = Data()
        encoded = encoded[data.decode(encoded) :]
        data.rewind()
        data.next()
        section = data.get_object()
        if section.descriptor == DATA_SECTION:
            yield bytes(section.value)


def messages_in(transfer):
    # Proton hides the format flag of a batch, so a batch is known by holding whole messages.
    sections = list(data_sections(transfer))
    is_batch = sections and all(section.startswith(SECTION_STARTS) for section in sections)
    for encoded in sections if is_batch else [transfer]:
        message = Message()
        message.decode(encoded)
        yield message


def transfer_of(message):
    # Proton leaves a delivery count of 0 out of the header, which the SDK then reports as None.
    header = Data()
    fields = [None, None, None, None, uint(message.delivery_count)]
    header.put_object(Described(ulong(HEADER_SECTION), fields))
    encoded = message.encode()
    return header.encode() + encoded[Data().decode(encoded) :]


class Queues:
    """Where messages wait, apart from how they travel."""

    def __init__(self):
        self.ready = defaultdict(deque)
        self.scheduled = []
        self.sequence = itertools.count(1)

    def add(self, queue, message):
        due = (message.annotations or {}).get("x-opt-scheduled-enqueue-time", 0)
        self.scheduled.append((due, queue, message))
        self.release(until=now())

    def release(self, until):
        waiting, self.scheduled = self.scheduled, []
        for due, queue, message in waiting:
            if due > until:
                self.scheduled.append((due, queue, message))
                continue
            annotate(message, "x-opt-sequence-number", next(self.sequence))
            annotate(message, "x-opt-enqueued-time", timestamp(now()))
            self.ready[queue].append(message)

    def put_back(self, queue, message):
        message.delivery_count += 1
        if message.delivery_count < MAX_DELIVERIES or queue.endswith(DEAD_LETTERS):
            self.ready[queue].appendleft(message)
        else:
            self.dead_letter(queue, message, {"DeadLetterReason": "MaxDeliveryCountExceeded"})

    def dead_letter(self, queue, message, details):
        given = {str(name): value for name, value in details.items() if value is not None}
        message.properties = {**(message.properties or {}), **given}
        self.ready[queue + DEAD_LETTERS].append(message)


class Broker(MessagingHandler):
    def __init__(self):
        super().__init__(prefetch=100, auto_settle=False)
        self.queues = Queues()
        self.locks = {}  # a consumer's link -> {lock token: message}

    def on_start(self, event):
        acceptor = event.container.listen("127.0.0.1:0")
        # Proton has no public way to ask which port it was given.
        host, port = acceptor._selectable.getsockname()
        print(f"listens on amqp://{host}:{port}", flush=True)
        self.on_timer_task(event)

    def on_timer_task(self, event):
        self.queues.release(until=now())
        self.deliver()
        event.container.schedule(0.05, self)

    def on_link_opening(self, event):
        link = event.link
        if is_missing(link):
            link.source.type = link.target.type = Terminus.UNSPECIFIED
            return
        link.source.copy(link.remote_source)
        link.target.copy(link.remote_target)
        link.snd_settle_mode = link.remote_snd_settle_mode
        link.rcv_settle_mode = link.remote_rcv_settle_mode
        link.max_message_size = MAX_MESSAGE_BYTES
        if link.is_sender:
            self.locks[link] = {}

    def on_link_local_open(self, event):
        # A refusal is an attach and then a detach, and Proton attaches after on_link_opening.
        link = event.link
        if is_missing(link):
            reason = f"The messaging entity '{queue_of(link)}' could not be found."
            link.condition = Condition("amqp:not-found", reason)
            link.close()

    def on_delivery(self, event):
        # Not on_message, by which time Proton has kept only the last message of a batch.
        link, delivery = event.link, event.delivery
        if link.is_sender or not delivery.readable or delivery.partial:
            return
        transfer = link.recv(delivery.pending)
        link.advance()
        if len(transfer) > MAX_MESSAGE_BYTES:
            delivery.local.condition = TOO_LARGE
            delivery.update(Delivery.REJECTED)
        else:
            for message in messages_in(transfer):
                self.route(link, message)
            delivery.update(Delivery.ACCEPTED)
        delivery.settle()
        self.deliver()

    def route(self, link, message):
        queue = queue_of(link)
        if queue == TOKENS:
            self.reply(link, message, {"status-code": int32(202), "status-description": "Accepted"})
        elif queue.endswith("$management"):
            self.reply(link, message, NOT_IMPLEMENTED)
        elif queue == RELEASE_SCHEDULED:
            self.queues.release(until=float("inf"))
        else:
            self.queues.add(queue, message)

    def reply(self, asker, request, status):
        for link in self.locks:
            if link.connection == asker.connection and queue_of(link) == queue_of(asker):
                link.send(Message(correlation_id=request.id, properties=status)).settle()

    def on_sendable(self, event):
        self.deliver()

    def deliver(self):
        for link, locked in self.locks.items():
            ready = self.queues.ready[queue_of(link)]
            while ready and link.credit:
                message, token = ready.popleft(), token_hex(8)  # read by the SDK as a 16-byte UUID
                annotate(message, "x-opt-locked-until", timestamp(now() + LOCK_MILLISECONDS))
                link.delivery(token)
                link.stream(transfer_of(message))
                link.advance()
                if link.snd_settle_mode != link.SND_SETTLED:  # else it is receive-and-delete
                    locked[token] = message
            if link.drain_mode:
                link.drained()

    def on_outcome(self, event):
        link, delivery = event.link, event.delivery
        message = self.locks.get(link, {}).pop(delivery.tag, None)
        if message is None:
            return
        if delivery.remote_state == Delivery.REJECTED:
            self.queues.dead_letter(queue_of(link), message, delivery.remote.condition.info or {})
        elif delivery.remote_state != Delivery.ACCEPTED:
            self.queues.put_back(queue_of(link), message)
        delivery.update(delivery.remote_state)
        delivery.settle()
        self.deliver()

    on_accepted = on_rejected = on_released = on_outcome

    def on_link_closing(self, event):
        self.unlock([event.link])

    def on_disconnected(self, event):
        self.unlock([link for link in self.locks if link.connection == event.connection])

    on_link_error = on_link_closing
    on_connection_closing = on_connection_error = on_disconnected

    def unlock(self, links):
        for link in links:
            for message in reversed(self.locks.pop(link, {}).values()):
                self.queues.put_back(queue_of(link), message)
        self.deliver()


if __name__ == "__main__":
    Container(Broker()).run()

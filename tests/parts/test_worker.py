import asyncio
from datetime import UTC, datetime

import pytest

from tests.parts.launch import PATIENCE_SECONDS
from tests.parts.worker import WorkerError

APP = """
import asyncio, importlib.util, logging, os, socket
import azure.functions as func

app = func.FunctionApp()
message_seen = asyncio.Event()

@app.timer_trigger(arg_name="timer", schedule="0 * * * * *")
async def tick(timer: func.TimerRequest):
    await message_seen.wait()
    print("printing does no harm")
    logging.info(os.environ["GREETING"])

@app.timer_trigger(arg_name="timer", schedule="0 * * * * *")
def surroundings(timer: func.TimerRequest):
    logging.info("%s %s", importlib.util.find_spec("fleetwarden"), socket.socket.connect.__module__)

@app.service_bus_queue_trigger(arg_name="m", queue_name="jobs", connection="BUS")
async def consume(m: func.ServiceBusMessage):
    message_seen.set()
    for seen in (
        int(m.get_body()), m.message_id, m.enqueued_time_utc, m.reply_to,
        m.application_properties, m.delivery_count,
    ):
        logging.warning(seen)
"""


@pytest.fixture
def app_dir(tmp_path):
    (tmp_path / "function_app.py").write_text(APP)
    return tmp_path


async def test_overlapping_calls_share_a_loop_and_keep_their_own_logs(worker, app_dir):
    enqueued = datetime(2026, 1, 2, tzinfo=UTC)
    async with worker(app_dir, {"GREETING": "hello"}) as host, asyncio.timeout(PATIENCE_SECONDS):
        tick, consume = await asyncio.gather(
            host.timer("tick"), host.service_bus("consume", b"7", "m2", enqueued, "r", {"a": 1}, 3)
        )
    assert host.functions["consume"][0]["queueName"] == "jobs"
    assert (tick.ok, tick.logs) == (True, ["INFO hello"])
    assert consume.logs == [f"WARNING {seen}" for seen in (7, "m2", enqueued, "r", {"a": 1}, 3)]


async def test_an_exception_fails_the_call(worker, app_dir):
    async with worker(app_dir, {}) as host:
        result = await host.service_bus("consume", b"not a number")
    assert not result.ok
    assert result.error.startswith("ValueError")


async def test_the_worker_is_guarded_and_has_no_fleetwarden(worker, app_dir):
    async with worker(app_dir, {}) as host:
        assert (await host.timer("surroundings")).logs == ["INFO None loopback_only"]


async def test_an_indexing_failure_raises_the_workers_message(worker, app_dir):
    (app_dir / "function_app.py").write_text(APP.replace('arg_name="m"', 'arg_name="wrong"'))
    with pytest.raises(WorkerError, match="cannot load the consume function"):
        async with worker(app_dir, {}):
            pass

import asyncio
import os
import sys
from subprocess import PIPE
from types import SimpleNamespace

import pytest

from fleetwarden.cli import common, main
from tests.parts.launch import PATIENCE_SECONDS


@pytest.fixture
async def start(tmp_path):
    """Starts the real command in the rig's folder."""
    started = []

    async def starting(*arguments, env=()):
        command = sys.executable, "-m", "fleetwarden", *map(str, arguments)
        pipes = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE}
        options = {"cwd": tmp_path, "env": os.environ | dict(env)}
        started.append(await asyncio.create_subprocess_exec(*command, **pipes, **options))
        return started[-1]

    yield starting
    for process in started:
        if process.returncode is None:
            process.kill()
            await process.wait()


@pytest.fixture
def cli(start):
    async def running(*arguments, env=(), typed=""):
        process = await start(*arguments, env=env)
        streams = await asyncio.wait_for(process.communicate(typed.encode()), PATIENCE_SECONDS)
        out, err = (stream.decode() for stream in streams)
        assert "Traceback" not in err, err
        return SimpleNamespace(status=process.returncode, out=out, err=err)

    return running


@pytest.fixture
def in_process(tmp_path, monkeypatch, capsys):
    """As `cli`, without the cost of starting Python. The rig serves while it runs."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(common, "start_logging", lambda level: None)

    def exit_status():
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code

    async def running(*arguments):
        monkeypatch.setattr(sys, "argv", ["fleetwarden", *map(str, arguments)])
        status = await asyncio.to_thread(exit_status)
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return running

import sys

import pytest

from tests.agent.vm import POWERSHELL_AGENT, PYTHON_AGENT, TOKEN, Vm
from tests.parts.powershell import powershell


def python_command(settings):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    return [sys.executable, PYTHON_AGENT, *flags]


def powershell_command(settings):
    command = [*powershell(), "-File", POWERSHELL_AGENT]
    for name, value in settings.items():
        command += [f"-{name.title().replace('_', '')}", value]
    return command


COMMANDS = {"python": python_command, "powershell": powershell_command}


@pytest.fixture(params=COMMANDS)
def vm(request, tmp_path):
    vm = Vm(tmp_path, COMMANDS[request.param])
    yield vm
    vm.close()
    assert not vm.attempts["stray"], "the agent used a proxy, a redirect or an unknown route"
    assert not vm.agent or TOKEN not in vm.log

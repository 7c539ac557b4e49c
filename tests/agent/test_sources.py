"""What can be checked without starting an agent, and so without any request."""

import ast
import re
import subprocess
import sys

import pytest

from fleetwarden.agent.fleetwarden_agent import is_safe_for_token, read_settings
from tests.agent.vm import POWERSHELL_AGENT, PYTHON_AGENT
from tests.parts.powershell import powershell

SAFE_FOR_TOKEN = {
    "https://bus.invalid": True,
    "http://127.0.0.1:8080": True,
    "http://[::1]:8080": True,
    "http://localhost": True,
    "http://bus.invalid": False,
    "http://127.0.0.1.bus.invalid": False,
    "http://localhost@bus.invalid": False,
    "bus.invalid": False,
}


def test_python_trusts_only_https_and_loopback_with_a_token():
    assert {url: is_safe_for_token(url) for url in SAFE_FOR_TOKEN} == SAFE_FOR_TOKEN


def test_powershell_trusts_only_https_and_loopback_with_a_token(tmp_path):
    check = re.search(r"(?ms)^function Test-SafeForToken.*?^}", POWERSHELL_AGENT.read_text())[0]
    script = tmp_path / "check.ps1"
    script.write_text("\n".join([check, *(f"Test-SafeForToken '{url}'" for url in SAFE_FOR_TOKEN)]))
    verdicts = subprocess.check_output([*powershell(), "-File", script], text=True).split()
    assert verdicts == [str(safe) for safe in SAFE_FOR_TOKEN.values()]


def test_the_metadata_url_has_no_default(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["agent"])
    with pytest.raises(SystemExit):
        read_settings()
    assert "required: --metadata-url" in capsys.readouterr().err
    assert re.search(r"Mandatory = \$true.*\$MetadataUrl,", POWERSHELL_AGENT.read_text())
    assert "169.254" not in PYTHON_AGENT.read_text() + POWERSHELL_AGENT.read_text()


def test_the_python_agent_needs_only_python_38_syntax_and_the_standard_library():
    nodes = list(ast.walk(ast.parse(PYTHON_AGENT.read_text(), feature_version=(3, 8))))
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {name.name for node in nodes if isinstance(node, ast.Import) for name in node.names}
    assert {module.split(".")[0] for module in modules} <= sys.stdlib_module_names


def test_the_powershell_agent_is_ascii():
    # Windows PowerShell reads a file without a byte order mark in the local code page.
    assert POWERSHELL_AGENT.read_bytes().isascii()

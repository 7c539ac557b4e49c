"""PowerShell 7, which stands in for the Windows PowerShell 5.1 that Linux cannot run."""

from tests.parts.launch import installed

# Otherwise it calls Microsoft, and the loopback guard covers only Python.
OFFLINE = {
    "POWERSHELL_TELEMETRY_OPTOUT": "1",
    "POWERSHELL_UPDATECHECK": "Off",
    "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
}


def powershell() -> list:
    """The start of a command line; add `-File` and a script."""
    pwsh = installed("powershell", needs="micromamba") / "prefix/bin/pwsh"
    offline = [f"{name}={value}" for name, value in OFFLINE.items()]
    return ["env", *offline, pwsh, "-NoProfile", "-NonInteractive"]

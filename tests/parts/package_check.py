"""Installs the project as users do, from a wheel and from git, and runs the demo from each."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import CalledProcessError, run
from tempfile import TemporaryDirectory
from zipfile import ZipFile

ROOT = Path(__file__).resolve().parents[2]
APP_FOLDERS = {"shared", "functions"}
TWO_SCREENS = 66
"""In lines, at the 80 columns of a pipe."""


def run_quietly(*command, cwd):
    return run(command, cwd=cwd, check=True, capture_output=True, text=True).stdout


def build_wheel(folder):
    run_quietly(sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT, cwd=folder)
    (wheel,) = folder.glob("*.whl")
    with ZipFile(wheel) as archive:
        top_level = {name.split("/")[0] for name in archive.namelist()}
    if leaked := top_level & APP_FOLDERS:
        sys.exit(f"the wheel would install {sorted(leaked)} as top-level packages")
    return wheel


def install(source, venv, *installer):
    run_quietly(sys.executable, "-m", "venv", "--without-pip", venv, cwd=venv.parent)
    run_quietly(sys.executable, "-m", *installer, source, cwd=venv.parent)


def contents(venv):
    """Our files, and which release of everything else."""
    (packages,) = venv.glob("lib/*/site-packages")
    files = filter(Path.is_file, (packages / "fleetwarden").rglob("*"))
    releases = {path.name.lower() for path in packages.glob("*.dist-info")}
    return {path.relative_to(packages): path.read_bytes() for path in files}, releases


def check(folder):
    from_git, from_wheel = folder / "git", folder / "wheel"
    pip = "pip", "--python", from_git / "bin/python", "install", "--no-compile"
    uv = "uv", "pip", "install", "--python", from_wheel
    with ThreadPoolExecutor() as pool:
        installing = pool.submit(install, f"git+{ROOT.as_uri()}", from_git, *pip)
        install(build_wheel(folder), from_wheel, *uv)
        installing.result()
    # The same code need not live through the whole day twice.
    second = ["--days", "0.01"] if contents(from_git) == contents(from_wheel) else []
    for venv, flags in (from_git, []), (from_wheel, second):
        lines = run_quietly(venv / "bin/fleetwarden", "demo", *flags, cwd=folder).splitlines()
        if len(lines) > TWO_SCREENS:
            sys.exit(f"the demo prints {len(lines)} lines, and is to fit in {TWO_SCREENS}")
        print("installed from", venv.name, "it runs: fleetwarden demo", *flags)


if __name__ == "__main__":
    try:
        with TemporaryDirectory() as folder:
            check(Path(folder))
    except CalledProcessError as failure:
        sys.exit(f"{failure}\n{failure.stdout}{failure.stderr}")

"""Installs the project as users do, from a wheel and from git, and runs the demo from each."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import CalledProcessError, run
from tempfile import TemporaryDirectory
from zipfile import ZipFile

ROOT = Path(__file__).resolve().parents[2]
APP_FOLDERS = {"shared", "functions"}


def run_quietly(*command, cwd):
    run(command, cwd=cwd, check=True, capture_output=True, text=True)


def build_wheel(folder):
    run_quietly(sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT, cwd=folder)
    (wheel,) = folder.glob("*.whl")
    with ZipFile(wheel) as archive:
        top_level = {name.split("/")[0] for name in archive.namelist()}
    if leaked := top_level & APP_FOLDERS:
        sys.exit(f"the wheel would install {sorted(leaked)} as top-level packages")
    return wheel


def install_and_demo(source):
    with TemporaryDirectory() as folder:
        scripts = Path(folder, "venv/bin")
        run_quietly(sys.executable, "-m", "venv", scripts.parent, cwd=folder)
        run_quietly(scripts / "pip", "install", "--no-compile", source, cwd=folder)
        run_quietly(scripts / "fleetwarden", "demo", cwd=folder)
    print(f"the demo runs when installed from {source}")


if __name__ == "__main__":
    try:
        with TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
            list(pool.map(install_and_demo, [build_wheel(Path(folder)), f"git+{ROOT.as_uri()}"]))
    except CalledProcessError as failure:
        sys.exit(f"{failure}\n{failure.stdout}{failure.stderr}")

"""A local folder as the store. Several processes on one machine may share it."""

import asyncio
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from filelock import FileLock

from fleetwarden.store.backend import Conflict, Stored, StoreError

LOCK_SECONDS = 20

T = TypeVar("T")


class Folder:
    def __init__(self, root: Path) -> None:
        self._root = root.expanduser()

    async def read(self, key: str) -> Stored | None:
        return await self._run(lambda: _read(self._root / key))

    async def write(self, key: str, data: bytes, version: str | None) -> str:
        def replace() -> str:
            path = self._root / key
            with _lock(path):
                current = _read(path)
                if (current.version if current else None) != version:
                    raise Conflict(f"{key} was changed by another worker")
                draft = path.with_name(f".{path.name}.draft")
                with draft.open("wb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(path)
            return _version(data)

        return await self._run(replace)

    async def append(self, key: str, data: bytes, limit: int) -> bool:
        def extend() -> bool:
            path = self._root / key
            with _lock(path), path.open("a+b") as file:
                size = file.seek(0, os.SEEK_END)
                if size + len(data) > limit:
                    return False
                # A line cut short by a crash must not take the next one with it.
                file.seek(max(0, size - 1))
                file.write(data if file.read(1) in (b"", b"\n") else b"\n" + data)
            return True

        return await self._run(extend)

    async def keys(self, prefix: str) -> list[str]:
        def walk() -> list[str]:
            files = (path for path in (self._root / prefix).rglob("[!.]*") if path.is_file())
            return sorted(path.relative_to(self._root).as_posix() for path in files)

        return await self._run(walk)

    async def delete(self, key: str) -> None:
        await self._run(lambda: (self._root / key).unlink(missing_ok=True))

    async def close(self) -> None:
        """Nothing stays open."""

    async def _run(self, work: Callable[[], T]) -> T:
        try:
            return await asyncio.to_thread(work)
        except OSError as error:
            raise StoreError(f"cannot use the state folder {self._root}: {error}") from error


def _lock(path: Path) -> FileLock:
    path.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(path.parent / ".lock", timeout=LOCK_SECONDS, poll_interval=0.005)


def _read(path: Path) -> Stored | None:
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        return None
    return Stored(data, _version(data))


def _version(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()

"""A local folder as the store. Several processes on one machine may share it.

Files are used without threads. Each use is brief, and a thread would wait for the interpreter after
every system call of it, for as long as a pass keeps the processor busy.
"""

import asyncio
import hashlib
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from filelock import AsyncFileLock

from fleetwarden.store.backend import Conflict, Stored, StoreError

LOCK_SECONDS = 20


class Folder:
    def __init__(self, root: Path) -> None:
        self._root = root.expanduser()

    async def read(self, key: str) -> Stored | None:
        with self._as_store_errors():
            return _read(self._root / key)

    async def write(self, key: str, data: bytes, version: str | None) -> None:
        async with self._locked(key) as path:
            current = _read(path)
            if (current.version if current else None) != version:
                raise Conflict(f"{key} was changed by another worker")
            _replace(path, data)

    async def append(self, key: str, data: bytes, limit: int) -> bool:
        async with self._locked(key) as path:
            return _extend(path, data, limit)

    async def keys(self, prefix: str) -> list[str]:
        def walk() -> list[str]:
            files = (path for path in (self._root / prefix).rglob("[!.]*") if path.is_file())
            return sorted(path.relative_to(self._root).as_posix() for path in files)

        with self._as_store_errors():
            return await asyncio.to_thread(walk)  # This alone can be long.

    async def delete(self, key: str) -> None:
        with self._as_store_errors():
            (self._root / key).unlink(missing_ok=True)

    async def close(self) -> None:
        """Nothing stays open."""

    @asynccontextmanager
    async def _locked(self, key: str) -> AsyncIterator[Path]:
        path = self._root / key
        with self._as_store_errors():
            path.parent.mkdir(parents=True, exist_ok=True)
            lock = AsyncFileLock(
                path.parent / ".lock", LOCK_SECONDS, poll_interval=0.005, run_in_executor=False
            )
            async with lock:
                yield path

    @contextmanager
    def _as_store_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(f"cannot use the state folder {self._root}: {error}") from error


def _read(path: Path) -> Stored | None:
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        return None
    return Stored(data, hashlib.sha256(data).hexdigest())


def _replace(path: Path, data: bytes) -> None:
    draft = path.with_name(f".{path.name}.draft")
    with draft.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def _extend(path: Path, data: bytes, limit: int) -> bool:
    with path.open("a+b") as file:
        size = file.seek(0, os.SEEK_END)
        if size + len(data) > limit:
            return False
        # A line cut short by a crash must not take the next one with it.
        file.seek(max(0, size - 1))
        file.write(data if file.read(1) in (b"", b"\n") else b"\n" + data)
    return True

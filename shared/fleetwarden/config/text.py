"""Files as bytes and as text, within a size limit."""

import codecs
from pathlib import Path

from fleetwarden.model.base import ConfigError


def read_file(path: Path, limit: int) -> bytes:
    """Reads one byte past the limit, so that the caller can tell the file is over it."""
    try:
        with path.open("rb") as file:
            return file.read(limit + 1)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None


def decode(data: bytes, source: str, limit: int) -> str:
    if len(data) > limit:
        raise ConfigError(f"{source} is over the limit of {limit // 1024**2} MB")
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{source}:{line}: not UTF-8; save the file as UTF-8") from None


def read_text(path: Path, limit: int) -> str:
    return decode(read_file(path, limit), str(path), limit)

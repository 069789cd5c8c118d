"""OpenTelemetry's file ID: SHA-256 of a file's first and last 4 KiB and its size."""

import hashlib
import os


def file_id(path: str | os.PathLike[str]) -> str:
    """All 32 hex digits."""
    with open(path, "rb") as file:
        head = file.read(4096)
        size = file.seek(0, os.SEEK_END)
        file.seek(size - len(head))
        return hashlib.sha256(head + file.read() + size.to_bytes(8, "big")).hexdigest()[:32]


def file_key(path: str | os.PathLike[str]) -> int:
    """The 64-bit key under which the maps hold the file."""
    return int(file_id(path)[:16], 16)

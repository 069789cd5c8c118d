"""Read BPF maps with the bpf system call itself, so that libbpf is not its own witness."""

import ctypes
import errno
import os
import platform
import struct
from dataclasses import dataclass

SYS_BPF = {"x86_64": 321, "aarch64": 280}[platform.machine()]
OBJ_GET, MAP_GET_FD_BY_ID, OBJ_GET_INFO_BY_FD, MAP_LOOKUP_BATCH = 7, 14, 15, 24
MAP_DELETE_ELEM = 3
MAP_CREATE, MAP_UPDATE_ELEM, PROG_LOAD, OBJ_PIN, PROG_TEST_RUN = 0, 2, 5, 6, 10
HASH, ARRAY, LPM_TRIE, HASH_OF_MAPS = 1, 2, 11, 13
NO_PREALLOC = 1

libc = ctypes.CDLL(None, use_errno=True)


@dataclass(frozen=True)
class Map:
    """A map's description and contents at one moment."""

    type: int
    id: int
    key_size: int
    value_size: int
    max_entries: int
    flags: int
    name: str
    keys: bytes
    values: bytes

    def items(self) -> dict[bytes, bytes]:
        keys = struct.iter_unpack(f"{self.key_size}s", self.keys)
        values = struct.iter_unpack(f"{self.value_size}s", self.values)
        return {key: value for (key,), (value,) in zip(keys, values)}


def bpf(command: int, attr: bytes, tolerate: int = 0) -> tuple[int, bytes]:
    """The call's result, and its attributes as the kernel left them."""
    buffer = ctypes.create_string_buffer(attr, len(attr))
    result: int = libc.syscall(ctypes.c_long(SYS_BPF), ctypes.c_long(command), buffer,
                               ctypes.c_long(len(attr)))
    if result < 0 and (code := ctypes.get_errno()) != tolerate:
        raise OSError(code, f"bpf command {command}: {os.strerror(code)}")
    return result, buffer.raw


def read_and_close(fd: int) -> Map:
    try:
        info = ctypes.create_string_buffer(40)
        bpf(OBJ_GET_INFO_BY_FD, struct.pack("IIQ", fd, len(info), ctypes.addressof(info)))
        kind, map_id, key_size, value_size, entries, flags, name = struct.unpack("6I16s", info)

        keys = ctypes.create_string_buffer(key_size * entries)
        values = ctypes.create_string_buffer(value_size * entries)
        token = ctypes.create_string_buffer(max(key_size, 8))
        buffers = (ctypes.addressof(buffer) for buffer in (token, keys, values))
        # ENOENT only says that the batch reached the end of the map.
        _, attr = bpf(MAP_LOOKUP_BATCH, struct.pack("4Q2I2Q", 0, *buffers, entries, fd, 0, 0),
                      tolerate=errno.ENOENT)
        count, = struct.unpack_from("I", attr, 32)
    finally:
        os.close(fd)
    return Map(kind, map_id, key_size, value_size, entries, flags, name.rstrip(b"\0").decode(),
               keys.raw[:count * key_size], values.raw[:count * value_size])


def open_pinned(path: str | os.PathLike[str]) -> int:
    name = ctypes.create_string_buffer(os.fsencode(path))
    return bpf(OBJ_GET, struct.pack("QII", ctypes.addressof(name), 0, 0))[0]


def read_pinned(path: str | os.PathLike[str]) -> Map:
    return read_and_close(open_pinned(path))


def pin_new(path: str | os.PathLike[str], kind: int, key_size: int, value_size: int, entries: int,
            flags: int = 0) -> None:
    name = ctypes.create_string_buffer(os.fsencode(path))
    fd, _ = bpf(MAP_CREATE, struct.pack("5I", kind, key_size, value_size, entries, flags))
    try:
        bpf(OBJ_PIN, struct.pack("QII", ctypes.addressof(name), fd, 0))
    finally:
        os.close(fd)


def read_by_id(map_id: int) -> Map:
    return read_and_close(bpf(MAP_GET_FD_BY_ID, struct.pack("3I", map_id, 0, 0))[0])


def update_and_close(fd: int, key: bytes, value: bytes) -> None:
    buffers = [ctypes.create_string_buffer(data) for data in (key, value)]
    try:
        bpf(MAP_UPDATE_ELEM, struct.pack("I4x3Q", fd, *map(ctypes.addressof, buffers), 0))
    finally:
        os.close(fd)


def update_pinned(path: str | os.PathLike[str], key: bytes, value: bytes) -> None:
    update_and_close(open_pinned(path), key, value)


def delete_pinned(path: str | os.PathLike[str], key: bytes) -> None:
    held = ctypes.create_string_buffer(key)
    with os.fdopen(open_pinned(path)) as pinned:
        bpf(MAP_DELETE_ELEM, struct.pack("I4xQ", pinned.fileno(), ctypes.addressof(held)))


def update_by_id(map_id: int, key: bytes, value: bytes) -> None:
    update_and_close(bpf(MAP_GET_FD_BY_ID, struct.pack("3I", map_id, 0, 0))[0], key, value)

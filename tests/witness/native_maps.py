"""What pinned maps of the native layout say, read by format-spec/maps.md alone."""

import os
import struct
from functools import cache
from pathlib import Path
from typing import NamedTuple

from . import bpf
from .ranges import Range, Tally, compare, extend
from .readelf import Machine

TABLES = "deltac_tables"
CHUNK, BUCKET, RULE_BYTES, RULES_PER_CHUNK = 4096, 1024, 40, 102
KINDS = ("none", "frame", "stop", "signal", "plt", "unsupported")
REASONS = ("other", "cfa", "ra", "fp", "sp", "sve", "opcode", "nesting", "switch", "false-cfi")
SOURCES_OF_CODE = {5: " inferred", 6: " repaired"}


def place_text(machine: Machine, record: bytes) -> str:
    place, number, offset = struct.unpack("<BB2xi", record)
    register = machine.registers[number]
    return ("untracked", "same", "undefined", f"[cfa{offset:+}]", f"[{register}{offset:+}]",
            register)[place]


@cache
def rule_text(machine: Machine, record: bytes) -> str:
    kind, source, reason, form, base, index, scale, offset, addend = struct.unpack_from(
        "<3Bx4B2i", record)
    text = KINDS[kind]
    if text == "unsupported":
        text += f" {REASONS[reason]}"
    elif text == "frame":
        cfa = f"{machine.registers[base]}{offset:+}"
        if scale:
            cfa += f"+{machine.registers[index]}*{scale}"
        if form:
            cfa = f"[{cfa}]{addend:+}"
        text = (f"cfa={cfa} ra={place_text(machine, record[16:24])} "
                f"fp={place_text(machine, record[24:32])}")
    return text + SOURCES_OF_CODE.get(source, "")


class Table:
    def __init__(self, key: int, inner: bpf.Map) -> None:
        self.data = inner.values
        own_key, self.row_size, self.first_rule = struct.unpack_from("<QII", self.data)
        if (inner.type, inner.value_size, own_key) != (bpf.ARRAY, CHUNK, key):
            raise ValueError(f"the inner map of {key:x} is not its table")
        # (first address, buckets, offset of the index)
        self.spans = [span for span in struct.iter_unpack("<QII", self.data[16:144]) if span[1]]
        # (digest, code digest)
        self.digests = struct.unpack_from("<QQ", self.data, 144)

    def read(self, at: int, size: int) -> bytes:
        if at % CHUNK + size > CHUNK or at >= len(self.data):
            raise ValueError(f"{size} bytes at {at} are not inside a chunk")
        return self.data[at:at + size]

    def rule(self, number: int) -> bytes:
        chunk, place = divmod(self.first_rule + number, RULES_PER_CHUNK)
        return self.read(chunk * CHUNK + place * RULE_BYTES, RULE_BYTES)

    def rows(self, at: int) -> list[tuple[int, int]]:
        """A bucket's rows, as (low address, rule number)."""
        more = int.from_bytes(self.read(at, 4), "little") % BUCKET
        data = self.read(at, more * self.row_size + 4)
        words = [int.from_bytes(data[i * self.row_size:(i + 1) * self.row_size], "little")
                 for i in range(more + 1)]
        return [(word % BUCKET if i else 0, word // BUCKET) for i, word in enumerate(words)]


class Inode(NamedTuple):
    """An entry of deltac_inodes. A segment is (file offset, size, ELF address)."""

    number: int
    subvolume: int
    device: int
    file: int
    digests: tuple[int, ...]
    size: int
    mtime_ns: int
    ctime_ns: int
    segments: list[tuple[int, ...]]


def read_inodes(folder: str | os.PathLike[str]) -> list[Inode]:
    """Those of files, and so neither the vDSO's entry nor the one about btrfs."""
    inodes = []
    for key, value in bpf.read_pinned(Path(folder, "deltac_inodes")).items().items():
        number, subvolume, device = struct.unpack("<QQI4x", key)
        file, *digests, size, mtime, ctime, mtime_nsec, ctime_nsec, count = struct.unpack_from(
            "<4Q2q2I10xB", value)
        if device:
            inodes.append(Inode(number, subvolume, device, file, tuple(digests), size,
                                mtime * 10**9 + mtime_nsec, ctime * 10**9 + ctime_nsec,
                                list(struct.iter_unpack("<3Q", value[80:80 + 24 * count]))))
    return inodes


class NativePins:
    """A snapshot of the maps in a pin folder. Opening inner maps takes root."""

    def __init__(self, folder: str | os.PathLike[str], machine: Machine) -> None:
        self.machine = machine
        self.maps = {TABLES: bpf.read_pinned(Path(folder, TABLES))}
        ids = {int.from_bytes(key, "little"): int.from_bytes(value, "little")
               for key, value in self.maps[TABLES].items().items()}
        self.tables = {key: Table(key, bpf.read_by_id(inner)) for key, inner in ids.items()}

    def keys(self) -> set[int]:
        return set(self.tables)

    def ranges(self, key: int) -> list[Range]:
        """Every answer but `none`."""
        table = self.tables[key]
        ranges: list[Range] = []
        for first, buckets, index_at in table.spans:
            for bucket in range(buckets):
                start = first + bucket * BUCKET
                rows = table.rows(int.from_bytes(table.read(index_at + 4 * bucket, 4), "little"))
                for (low, number), (high, _) in zip(rows, [*rows[1:], (BUCKET, 0)]):
                    if low >= high:
                        raise ValueError(f"the rows at {start:#x} do not ascend")
                    if (text := rule_text(self.machine, table.rule(number))) != "none":
                        extend(ranges, start + low, start + high, text)
        return ranges

    def lookup(self, key: int, address: int) -> str:
        return next((text for start, end, text in self.ranges(key) if start <= address < end),
                    "none")

    def compare(self, key: int, expected: list[Range]) -> Tally:
        return compare(expected, self.ranges(key))

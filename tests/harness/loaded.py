"""Small files and edited blobs to load, and a check of all that a pin folder holds."""

import ctypes
import json
import mmap
import os
import struct
from contextlib import contextmanager
from functools import cache

from witness import bpf
from witness.file_id import file_key
from witness.otel_maps import IS_COMMAND
from witness.ranges import Verdict
from witness.readelf import expected_ranges

from .inputs import assemble, patched
from .kernel import KernelTest

NOBODY = 65534
CODE = 0x10000
SMALL_MAPS = ("--max-files", "16", "--max-pages", "64", "--max-rules", "256")

# Offsets in a blob's header.
CHECKSUM, CHECKED, MACHINE, SIZE, IDENTITY, COVERAGE, REVISION = 8, 16, 18, 20, 24, 56, 96
BUILD_ID = 100
SECTION_PATH, SECTION_EXCERPT = 0x81, 0x84

rules_of = cache(expected_ranges)

xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
xxh3.restype = ctypes.c_uint64
xxh3.argtypes = (ctypes.c_char_p, ctypes.c_size_t)


def frames(*sizes, step=32, name=None):
    """A library with a row of `step` bytes for each frame size, from CODE on.

    Those with one name and as many rows differ only far from both ends, and so share an ID.
    """
    rows = "".join(f".cfi_def_cfa_offset {size}\n.fill {step}, 1, 0x90\n" for size in sizes)
    return assemble(f"""
        .cfi_startproc
        {rows}
        .cfi_endproc
        .data
        .fill 8192, 1, 0
        .asciz "{name or (sizes, step)}"
    """, link_flags=("-shared", "-s", "-znoexecstack", f"-Ttext={CODE:#x}"))


def key_text(elf):
    return f"{file_key(elf):016x}"


def excerpt_at(blob):
    """Where the digest of the excerpt is, in a blob that has no path."""
    at = BUILD_ID + blob[BUILD_ID - 1]
    assert blob[at:at + 2] == bytes([SECTION_EXCERPT, 4])
    return at + 2


def sealed(blob):
    """An edited blob, with its size and checksum put right."""
    blob = patched(blob, SIZE, struct.pack("<I", len(blob)))
    return patched(blob, CHECKSUM, struct.pack("<Q", xxh3(blob[CHECKED:], len(blob) - CHECKED)))


def with_path(blob, path):
    """A blob made into the sidecar of the file at `path`."""
    name = os.fsencode(path)
    length = [len(name)] if len(name) < 128 else [len(name) & 127 | 128, len(name) >> 7]
    return sealed(blob + bytes([SECTION_PATH, *length]) + name)


class LoaderTest(KernelTest):
    def on_pins(self, command, *args, **options):
        if command == "load" and self.layout != "native":
            args = ("--layout", self.layout, *args)
        return self.deltac(command, "--pin-dir", self.pin_dir, *args, **options)

    def report(self, command, *args, **options):
        return json.loads(self.on_pins(command, "--json", *args, **options).stdout)

    def listed(self):
        """The path of each loaded file, by key."""
        return {int(file["id"], 16): file["path"] for file in self.report("list")["files"]}

    def install(self, name, elf):
        return self.write(name, elf.read_bytes())

    @staticmethod
    @contextmanager
    def mapped(path):
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0,
                                                prot=mmap.PROT_READ | mmap.PROT_EXEC):
            yield

    def blob(self, elf):
        return self.build(elf).read_bytes()

    def revised(self, elf, rules_from, newer_by=1):
        """The blob for `elf` of a later compiler, which finds the rules of another file in it."""
        own = self.blob(elf)
        revision, = struct.unpack_from("<H", own, REVISION)
        blob = patched(self.blob(rules_from), IDENTITY, own[IDENTITY:COVERAGE])
        blob = patched(blob, excerpt_at(blob), own[excerpt_at(own):][:4])
        return sealed(patched(blob, REVISION, struct.pack("<H", revision + newer_by)))

    def cover_sidecars(self):
        """An empty /usr/lib/deltac, whether or not the system has one. Returns its path."""
        upper, work = self.dir / "layer/upper", self.dir / "layer/work"
        upper.parent.mkdir()
        self.mount("tmpfs", upper.parent)
        (upper / "deltac").mkdir(parents=True)
        work.mkdir()
        self.mount("overlay", "/usr/lib", f"lowerdir=/usr/lib,upperdir={upper},workdir={work}")
        self.mount("tmpfs", "/usr/lib/deltac", "mode=755")
        return "/usr/lib/deltac"

    def assert_rules(self, pins, key, elf):
        tally = pins.compare(key, rules_of(elf))
        self.assertEqual(tally.counts[Verdict.WRONG] + tally.counts[Verdict.MISSING], 0, tally)
        self.assertGreater(tally.counts[Verdict.EXACT], 0, tally)

    def assert_holds(self, *elves, by_key=()):
        """The maps hold these files' rules, and no page, inner map, entry or rule besides."""
        wanted = {**{file_key(elf): elf for elf in elves}, **dict(by_key)}
        pins = self.pins()
        self.assertEqual(pins.keys(), set(wanted))
        self.assert_records("deltac_files", wanted)
        for key, elf in wanted.items():
            self.assert_rules(pins, key, elf)
        if self.layout == "native":
            return
        self.assertEqual(sorted(key for _, key in pins.inner), sorted(wanted))
        self.assert_records("deltac_slots", wanted)
        used = {info for (key, _), (first, count, bucket) in pins.pages.items()
                for _, info in pins.deltas[bucket, key][first:first + count] if info < IS_COMMAND}
        self.assertEqual({slot for slot, rule in enumerate(pins.rules) if any(rule)}, used)

    def assert_records(self, name, wanted):
        keys = bpf.read_pinned(self.pin_dir / name).items()
        self.assertEqual({int.from_bytes(key, "little") for key in keys}, set(wanted), name)

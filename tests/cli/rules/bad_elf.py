"""A file that cannot be compiled gets one line, exit status 1, and leaves nothing behind."""

import os
import random
import subprocess

from harness.command import DELTAC, HANG_SECONDS, CommandTest
from harness.inputs import LIBC, fixture, patched, section_bounds

FRAMES = "x86_64/frames.s"
EI_CLASS, EI_DATA, E_TYPE, E_MACHINE = 4, 5, 16, 18
CUT_SHORT = "cut short|truncated"

# (name, what becomes of a good file's bytes, cause)
BAD_FILES = [
    ("empty", lambda good: b"", "empty"),
    ("script", lambda good: b"#!/bin/sh\nexit 0\n" * 10, "not an? ELF"),
    ("magic only", lambda good: good[:4], CUT_SHORT),
    ("half a header", lambda good: good[:32], CUT_SHORT),
    ("header only", lambda good: good[:64], CUT_SHORT),
    ("half", lambda good: good[:len(good) // 2], CUT_SHORT),
    ("all but a byte", lambda good: good[:-1], CUT_SHORT),
    ("RISC-V", lambda good: patched(good, E_MACHINE, b"\xf3\0"), "(?i)risc-?v"),
    ("unknown machine", lambda good: patched(good, E_MACHINE, b"\x39\x30"), "12345|0x3039"),
    ("x32", lambda good: patched(good, EI_CLASS, b"\1"), "32"),
    ("big-endian", lambda good: patched(good, EI_DATA, b"\2"), "big-endian"),
    ("object file", lambda good: patched(good, E_TYPE, b"\1\0"), "relocatable"),
]


class BadElf(CommandTest):
    def assert_refused_by_all(self, name, cause):
        blob = self.build(fixture(FRAMES), "good.deltac")
        for args in (["build", name], ["build", name, "-o", "new.deltac"], ["info", name],
                     ["dump", name], ["lookup", name, "0"], ["validate", blob, "--against", name]):
            done = self.assert_refused(args, name, cause)
            if args[0] != "build":
                self.assertEqual(done.stdout, "")
        self.assertEqual(list(self.dir.rglob("*.deltac*")), [blob])

    def test_contents(self):
        good = fixture(FRAMES).read_bytes()
        for name, spoil, cause in BAD_FILES:
            with self.subTest(name):
                self.assert_refused_by_all(self.write("input", spoil(good)), cause)

    def test_missing(self):
        self.assert_refused_by_all("absent", "No such file")

    def test_fifo_is_not_waited_for(self):
        os.mkfifo(self.dir / "pipe")
        self.assert_refused_by_all("pipe", "regular file")

    def test_folder_where_a_file_is_needed(self):
        (self.dir / "tree").mkdir()
        self.assert_refused(["dump", "tree"], "tree", "regular file|directory|folder")

    def test_library_cut_inside_its_cfi(self):
        offset, size = section_bounds(LIBC, ".eh_frame")
        self.assert_refused_by_all(self.write("libc", LIBC.read_bytes()[:offset + size // 2]),
                                   CUT_SHORT)

    def test_old_output_survives(self):
        old = self.write("out.deltac", b"old")
        self.assert_refused(["build", self.write("input", b"text"), "-o", old], "input", "ELF")
        self.assertEqual(old.read_bytes(), b"old")

    def test_damage_never_crashes(self):
        """Whatever is made of a damaged file, every blob that is written is well formed."""
        elf = fixture("x86_64/expressions.s")
        good = elf.read_bytes()
        offset, size = section_bounds(elf, ".eh_frame")
        section_headers = int.from_bytes(good[40:48], "little")
        chance = random.Random(1)
        for at in [*range(64), *range(offset, offset + size), *range(section_headers, len(good))]:
            # The tail gives each file its own ID.
            self.write(f"damaged/{at}", patched(good, at, chance.randbytes(1)) + b"%d" % at)

        done = subprocess.run([DELTAC, "build", "damaged"], cwd=self.dir, env=self.env,
                              capture_output=True, timeout=HANG_SECONDS)
        self.assertIn(done.returncode, (0, 1), done.stderr[-4000:])
        self.deltac("validate", *self.stored_blobs())

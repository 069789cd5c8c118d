"""Where the functions of a stripped file begin: from its FDEs, or from its blob."""
# Needs: gcc-aarch64-linux-gnu libc6-dev-arm64-cross

import shutil
import struct

import zstandard

from harness.inputs import patched
from harness.loaded import REVISION, sealed
from harness.names import NamesTest
from harness.programs import SOURCES
from harness.recipes import ONLY_DEBUG_FRAME, addresses, make
from harness.targets import StackTest
from witness import blob as reader

NO_CFI = "-fno-asynchronous-unwind-tables -fno-unwind-tables"
FUNCTIONS = ("handler", "compare", "descend", "main")


def deep(flags, tools=""):
    """deep.c with its symbols, and stripped of them but with a link to debug/a.debug."""
    full = make(f"{tools}gcc {flags} {SOURCES}/deep.c")
    return full, make(f"mkdir debug; {tools}objcopy --only-keep-debug a.out debug/a.debug;"
                      f"{tools}objcopy --strip-all --add-gnu-debuglink=debug/a.debug a.out", full)


def uleb(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + uleb(value >> 7)


def with_sections(data, change):
    """The blob with change(tag, contents) for each section's contents, or without it for None."""
    stream = reader.Stream(data)
    out = stream.take(reader.HEADER.size + data[reader.HEADER.size - 1])
    while stream.left():
        tag = stream.u8()
        contents = change(tag, stream.take(stream.uleb()))
        if contents is not None:
            out += bytes([tag]) + uleb(len(contents)) + contents
    return sealed(out)


def with_starts(data, section):
    return with_sections(data, lambda tag, old: section if tag == reader.STARTS else old)


def starts_section(distances, count=None, shift=0):
    column = b"".join(map(uleb, distances))
    return (uleb(len(distances) if count is None else count) + bytes([shift]) + uleb(len(column))
            + zstandard.compress(column))


def older(data, by):
    """The blob as a compiler that knew no starts would have written it."""
    revision, = struct.unpack_from("<H", data, REVISION)
    return with_starts(patched(data, REVISION, struct.pack("<H", revision - by)), None)


class Starts(NamesTest, StackTest):
    def assert_named(self, full, stripped, *options):
        starts = [addresses(full)[name] for name in FUNCTIONS]
        self.assertEqual(self.functions(stripped, [start + 4 for start in starts], *options),
                         [f"a.out+{start:#x}" for start in starts])

    def assert_stored(self, full, stripped):
        starts = reader.starts(reader.read(self.stored_blob(stripped).read_bytes()))
        known = addresses(full)
        self.assertLessEqual({known[name] for name in FUNCTIONS}, set(starts))
        self.assertLessEqual({start for start in starts if start >= known["main"]},
                             set(known.values()))

    def test_symbolize_keeps_the_starts_that_it_infers(self):
        for flags, tools in [("-O2", ""), ("-Os", ""), ("-O0", ""), ("-O2", "aarch64-linux-gnu-")]:
            with self.subTest(flags=flags, tools=tools):
                full, stripped = deep(f"{flags} {NO_CFI}", tools)
                for _ in ("cold", "warm"):
                    self.assert_named(full, stripped)
                    self.assert_stored(full, stripped)

    def test_fdes_need_no_blob(self):
        for flags in ("-O2", "-O2 -Wl,--no-eh-frame-hdr"):
            with self.subTest(flags):
                self.assert_named(*deep(flags))
                self.assertFalse(self.stored_blobs())

    def test_names_come_from_the_stored_blob(self):
        full, stripped = deep(f"-O2 {NO_CFI}")
        self.deltac("build", stripped)
        data = self.stored_blob(stripped).read_bytes()
        planted = addresses(full)["descend"] + 1
        marks = sorted({planted, *reader.read(data).exceptions})
        self.stored_blob(stripped).unlink()
        self.write(self.stored_blob(stripped), with_starts(
            data, starts_section([b - a for a, b in zip([0, *marks], marks)])))
        self.assertEqual(self.functions(stripped, [planted + 1]), [f"a.out+{planted:#x}"])
        [thread] = self.whole_stacks(self.start(stripped, "sleep").pid)
        self.assertEqual([frame["name"] for frame in thread["frames"]].count(f"a.out+{planted:#x}"),
                         100)

    def test_no_infer_hides_the_rules_but_not_the_names(self):
        full, stripped = deep(f"-O2 {NO_CFI}")
        pid = self.start(stripped, "sleep").pid
        for _ in ("cold", "warm"):
            [thread] = self.stacks("--no-infer", pid)
            last = thread["frames"][-1]
            start = max(at for at in addresses(full).values() if at < int(last["offset"], 16))
            self.assertEqual((thread["end"], last["name"]), ("no-rule", f"a.out+{start:#x}"))
            self.assert_stored(full, stripped)

    def test_store_catches_up(self):
        full, stripped = deep(f"-O2 {NO_CFI}")
        data = self.build(stripped).read_bytes()
        for by in (1, 0):
            with self.subTest(by):
                self.deltac("validate", self.write(self.stored_blob(stripped), older(data, by)))
                self.assert_named(full, stripped)
                self.assertEqual(self.stored_blob(stripped).read_bytes(), data)

    def test_starts_outlive_the_debug_file(self):
        full, stripped = deep(ONLY_DEBUG_FRAME)
        debug = ["--debug-dir", stripped.parent / "debug"]
        data = self.build(stripped, options=debug).read_bytes()
        plain = self.build(stripped, options=[*debug, "--no-infer"]).read_bytes()
        for name, blob in [("current", data), ("without inference", plain),
                           ("older", older(data, 1))]:
            with self.subTest(name):
                self.write(self.stored_blob(stripped), blob)
                self.assert_named(full, stripped)
                self.assert_stored(full, stripped)
                self.assertIn("debug_file", self.deltac("dump", "--long", stripped).stdout)

    def test_damaged_rows_are_noticed_late(self):
        full, stripped = deep(f"-O2 {NO_CFI}")
        data = self.build(stripped).read_bytes()
        damaged = with_sections(data, lambda tag, old: old[:-1] if tag == reader.ROWS else old)
        self.write(self.stored_blob(stripped), damaged)
        self.assert_named(full, stripped)
        self.assertEqual(self.stored_blob(stripped).read_bytes(), data)

        asked = [hex(addresses(full)[name]) for name in ("main", "handler")]
        answers = self.deltac("lookup", self.stored_blob(stripped), *asked).stdout
        self.write(self.stored_blob(stripped), damaged)
        self.assert_refused(["lookup", self.stored_blob(stripped), *asked],
                            self.stored_blob(stripped), "damaged blob")
        done = self.deltac("lookup", stripped, *asked)
        self.assertRegex(done.stderr, r"\A.*ignored: damaged blob.*\n\Z")
        self.assertEqual((done.stdout, self.stored_blob(stripped).read_bytes()), (answers, data))

        shutil.rmtree(self.store)
        self.write(self.stored_blob(stripped), damaged)
        done = self.deltac("stack", str(self.start(stripped, "sleep").pid))
        self.assertRegex(done.stderr, r"\A.*ignored: damaged blob.*\n\Z")
        self.assertIn("reached the root", done.stdout)
        self.assertEqual(self.stored_blob(stripped).read_bytes(), data)

    def test_damaged_starts_are_refused(self):
        data = self.build(deep(f"-O2 {NO_CFI}")[1]).read_bytes()
        self.deltac("validate", self.write("good", with_starts(data, starts_section([0, 1]))))
        for blob in [with_starts(data, section) for section in (
                starts_section([1, 0]), starts_section([1, 2], count=1),
                starts_section([1, 2], count=3), starts_section([1], shift=1),
                starts_section([1, 2**64 - 1]), starts_section([1, 2**62], shift=2),
                starts_section([1], count=2**23 + 1))] + [sealed(data + bytes([reader.STARTS, 0]))]:
            path = self.write("bad", blob)
            self.assert_refused(["validate", path], path, "damaged blob")
            self.assertRaises(reader.Refused, reader.read, blob)

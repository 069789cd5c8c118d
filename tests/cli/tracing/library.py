"""libdeltac's functions, called by tests/tools/library.c."""
# Needs: binutils-aarch64-linux-gnu

import re
import subprocess
from pathlib import Path

from harness.command import DELTAC, ROOT
from harness.consumers import EXACT, GUESS, NOT_LOADED, TraceTest
from harness.inputs import LIBC, TESTDATA, fixture
from harness.loaded import LoaderTest, frames, key_text
from harness.programs import deep
from harness.recipes import addresses, make
from witness.file_id import file_key
from witness.native_maps import read_inodes

A, B = frames(512, 528), frames(544)
LIBRARY = DELTAC.parent / "tests/tools/library"
WALKER = LIBRARY.with_suffix(".bpf.o")
SYSTEM, WRONG_TYPE, CORRUPT, MISMATCH = 1, 2, 5, 8


class LibraryTest(LoaderTest):
    def call(self, *words):
        return subprocess.check_output([LIBRARY, *map(str, words)], cwd=self.dir, env=self.env,
                                       text=True)


class Blobs(LibraryTest):
    def test_golden_blobs_open_whole_and_survive_a_save(self):
        for blob in sorted((TESTDATA / "golden").glob("*.deltac")):
            with self.subTest(blob.name):
                rows = self.deltac("dump", blob).stdout
                self.assertEqual(self.call("open", blob, "rows", "save", "copy"), rows)
                self.assertEqual(self.deltac("dump", "--long", "copy").stdout,
                                 blob.with_suffix(".dump").read_text())

    def test_saved_blob_is_the_commands(self):
        for elf in (fixture("x86_64/frames.s"), fixture("aarch64/frames.s")):
            self.assertEqual(self.call("compile", elf, "save", "saved"), "")
            self.assertEqual((self.dir / "saved").read_bytes(), self.blob(elf))

    def test_save_writes_through_a_link(self):
        (self.dir / "link").symlink_to(target := self.write("target", b""))
        self.call("compile", A, "save", "link")
        self.assertEqual(target.read_bytes(), self.blob(A))

    def test_failures(self):
        good = self.blob(A)
        self.write("damaged", good[:-1] + bytes([good[-1] ^ 1]))
        for words, code, cause in [(["open", "absent"], SYSTEM, "No such file"),
                                   (["open", A], WRONG_TYPE, "blob"),
                                   (["open", "damaged"], CORRUPT, "checksum"),
                                   (["compile", A, "save", "absent/a"], SYSTEM, "cannot write")]:
            with self.subTest(cause):
                self.assertRegex(self.call(*words), rf"\A\w+ failed with code {code}: .*{cause}")


class Starts(LibraryTest):
    def ask(self, elf, *pairs):
        """(start, offset, function) for each of the pairs of a verb and an address."""
        words = [word for verb, at in pairs for word in (verb, f"{key_text(elf)}:{at:x}")]
        printed = self.call("symbolizer", 1, "starts", "file", elf, *words)
        return [(int(start, 16), int(offset, 16), name)
                for start, offset, name in re.findall(r"^(\w+)\+(\w+) (\S+)", printed, re.M)]

    def test_they_are_those_of_nm(self):
        listing = subprocess.check_output(["nm", "--print-size", deep()], text=True)
        functions = re.findall(r"^(\w+) (\w+) [tT] (\S+)", listing, re.M)
        self.assertGreater(len(functions), 5)
        for start, size, name in functions:
            start, size = int(start, 16), int(size, 16)
            # A call that never returns can be a function's last instruction.
            self.assertEqual(
                self.ask(deep(), ("name", start), ("name", start + size - 1),
                         ("frame", start | EXACT), ("frame", start + size | GUESS)),
                [(start, offset, name) for offset in (0, size - 1, 0, size)])

    def test_without_symbols_they_are_those_of_the_cfi(self):
        stripped = make("strip a.out", deep())
        start = addresses(deep())["descend"]
        self.assertIn(f"pc={start:016x}..",
                      subprocess.check_output(["readelf", "-wf", stripped], text=True))
        self.assertEqual(self.ask(stripped, ("name", start + 5)), [(start, 5, f"a.out+{start:#x}")])

    def test_the_fields_of_0_2_0_keep_their_places(self):
        places = dict(function=0, system_name=8, source=16, line=24, path=32, caller=40)
        checks = "".join(f'_Static_assert(offsetof(struct deltac_symbol, {name}) == {at}, "");'
                         for name, at in places.items())
        subprocess.run(["gcc", "-fsyntax-only", f"-I{ROOT}/include", "-include", "deltac.h", "-xc",
                        "-"], input=checks, text=True, check=True)


class LateStarts(TraceTest, LibraryTest):
    def test_a_frame_from_before_its_file_was_loaded(self):
        self.mount("bpf", "/sys/fs/bpf")
        self.pin_dir = Path("/sys/fs/bpf/deltac/native")
        self.load(LIBC)
        consumer = self.consume(self.at_probed)
        self.run_program("call", 1)
        tag, frame = consumer.traces()[0].raw[0]
        self.assertTrue(frame & NOT_LOADED)
        self.load_program()
        self.assertRegex(self.call("symbolizer", 1, "starts", "frame", f"{tag:x}:{frame:x}"),
                         rf"\A{addresses(self.program)['probed']:x}\+0 probed ")


class Maps(LibraryTest):
    def test_unload(self):
        self.load(B)
        self.assertEqual(self.call("pins", self.pin_dir, "compile", A, "load"), "")
        self.assert_holds(A, B)
        self.assertEqual(
            self.call("pins", self.pin_dir, "unload", key_text(B), "unload", key_text(B)),
            f"unload failed with code {MISMATCH}: not loaded\n")
        self.assert_holds(A)

    def test_load_after_unload_on_one_handle(self):
        self.load(B)
        self.assertEqual(self.call("pins", self.pin_dir, "compile", A, "load", "unload",
                                   key_text(A), "load"), "")
        self.assert_holds(A, B)

    def test_a_process_is_loaded_for_a_bound_object(self):
        self.load(B)
        for maps in (("pins", self.pin_dir), ("private", self.layout)):
            with self.subTest(maps[0]):
                self.assertEqual(self.call(*maps, "bind", WALKER, "walk", "add", 0, "walk",
                                           "remove", 0, "walk"),
                                 "not-loaded\n" + "root, as libgcc\n" * 2)

    def test_files_are_loaded_one_by_one(self):
        listing = subprocess.check_output(["ldd", LIBRARY], text=True)
        libraries = [word for path in re.findall(r"/\S+/lib(?:c|bpf|asan)\.so\S*", listing)
                     for word in ("enter", path)]
        self.assertEqual(self.call("private", self.layout, "bind", WALKER, *libraries, "walk",
                                   "enter", LIBRARY, "walk"), "not-loaded\nroot, as libgcc\n")


class MapsNative(Maps):
    layout = "native"

    def test_an_entered_file_serves_any_program(self):
        self.load(self.build(B))
        self.assertEqual(self.call("pins", self.pin_dir, "enter", A), "")
        self.assertEqual([(inode.number, inode.file) for inode in read_inodes(self.pin_dir)],
                         [(A.stat().st_ino, file_key(A))])

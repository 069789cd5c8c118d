"""libdeltac's functions, called by tests/tools/library.c."""

import os
import subprocess

from harness.command import DELTAC
from harness.inputs import TESTDATA, fixture
from harness.loaded import LoaderTest, frames, key_text

A, B = frames(512, 528), frames(544)
SYSTEM, WRONG_TYPE, CORRUPT, MISMATCH = 1, 2, 5, 8


class LibraryTest(LoaderTest):
    def call(self, *words):
        return subprocess.check_output([DELTAC.parent / "tests/tools/library", *map(str, words)],
                                       cwd=self.dir, env=self.env, text=True)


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

    def test_remove_process(self):
        self.load(B)
        own, parent = os.getpid(), os.getppid()
        said = self.call("pins", self.pin_dir, "remove", own,
                         "bind", DELTAC.parent / "examples/registered.bpf.o",
                         "add", own, "known", own,
                         "remove", parent, "known", own, "remove", own, "known", own)
        self.assertEqual(said, f"{own} is known\n" * 2 + f"{own} is unknown\n")


class MapsNative(Maps):
    layout = "native"

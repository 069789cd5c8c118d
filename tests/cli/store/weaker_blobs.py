"""A blob without inference, or from an older compiler, gives way to what can be compiled now."""

import json
from pathlib import Path

from harness.loaded import LoaderTest, frames, key_text, with_path
from harness.recipes import ONLY_DEBUG_FRAME, make
from witness.file_id import file_key

A, B = frames(336, 352), frames(368)
WITHOUT_CFI = make("gcc -O2 -fno-asynchronous-unwind-tables hello.c")
STRIPPED = make("mkdir debug; objcopy --only-keep-debug a.out debug/hello.debug;"
                "objcopy --strip-all --add-gnu-debuglink=debug/hello.debug a.out",
                make(f"gcc {ONLY_DEBUG_FRAME} hello.c"))


class Weaker(LoaderTest):
    def sources(self, blob):
        return json.loads(self.deltac("info", "--json", blob).stdout)["files"][0]["sources"]

    def loaded_sources(self):
        return self.report("list")["files"][0]["sources"]

    def test_without_inference(self):
        whole = self.deltac("dump", WITHOUT_CFI).stdout
        self.assertIn("inferred", whole)
        for targets in ([WITHOUT_CFI], []):
            with self.subTest(named=bool(targets)):
                self.deltac("build", "--force", "--no-infer", WITHOUT_CFI)
                self.assertEqual(self.deltac("dump", WITHOUT_CFI).stdout, whole)
                self.load("--no-infer", *targets)
                self.assertNotIn("inferred", self.loaded_sources())
                self.assertEqual(self.report("load", *targets)["replaced"], 1)
                self.assertIn("inferred", self.loaded_sources())
                self.assertEqual(self.deltac("dump", self.stored_blob(WITHOUT_CFI)).stdout, whole)
                self.assertEqual(self.report("load", "--no-infer", *targets)["replaced"], 1)
                self.assertNotIn("inferred", self.loaded_sources())
                self.on_pins("unload", "--all")

    def test_older_compiler(self):
        for options, targets in [([], [A]), ([], []), (["--no-infer"], [])]:
            with self.subTest(options=options, named=bool(targets)):
                self.deltac("build", A)
                self.load(*options, self.write(self.stored_blob(A), self.revised(A, B, -1)))
                self.assert_holds(by_key={file_key(A): B})
                self.load(*options, *targets)
                self.assert_holds(A)
                self.on_pins("unload", "--all")

    def test_older_blob_serves_while_its_file_is_elsewhere(self):
        self.write(self.stored_blob(A), self.revised(A, B, newer_by=-1)).chmod(0o644)
        self.load()
        self.assert_holds(by_key={file_key(A): B})

    def test_older_sidecar(self):
        sidecar = Path(self.cover_sidecars(), "package", f"{key_text(A)}.deltac")
        self.write(sidecar, with_path(self.revised(A, B, newer_by=-1), A)).chmod(0o644)
        self.assertEqual(self.load().stderr, "")
        self.assert_holds(A)
        self.assertEqual(self.report("load")["replaced"], 0)

    def test_debug_file_that_arrives_later(self):
        self.load(elf := self.install("hello", STRIPPED))
        self.install("hello.debug", STRIPPED.parent / "debug/hello.debug")
        self.load(elf)
        self.assertIn("debug_file", self.loaded_sources())

    def test_rows_of_a_debug_file_that_is_gone_are_kept(self):
        debug = ("--debug-dir", STRIPPED.parent / "debug")
        whole = self.deltac("dump", "--long", *debug, STRIPPED).stdout
        self.assertRegex(whole, "(?s)inferred.*debug_file")
        self.deltac("build", "--no-infer", *debug, STRIPPED)
        self.load(STRIPPED)
        self.assertEqual(self.deltac("dump", "--long", self.stored_blob(STRIPPED)).stdout, whole)

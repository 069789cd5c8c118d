"""CFI that was moved to a separate debug file is found, and used only for its own binary."""
# Needs: llvm

import json
import re
import subprocess

from harness.recipes import AT_ENTRY, ONLY_DEBUG_FRAME, RulesTest, addresses, make
from witness.file_id import file_id

WITH_ID = f"gcc {ONLY_DEBUG_FRAME} hello.c -Wl,--build-id"
WITHOUT_ID = f"{WITH_ID}=none"
AT_ADDRESS = WITH_ID + "=0x0123456789abcdef,-Ttext-segment={:#x} -shared -fPIC"
ANOTHER = " '-DPADDING=\"3\"'"
LINKED = "--add-gnu-debuglink=hello.debug"
OPTIONS = ("--debug-dir", "absent", "--debug-dir", "debug")

BY_ID = "debug/.build-id/{id}.debug"
BESIDE = "bin/hello.debug"

# name: (recipe, objcopy's flags for the binary and for the debug file, the debug file's place)
FOUND = {
    "by build ID": (WITH_ID, "", "", BY_ID),
    "by build ID, zlib": (WITH_ID, "", "--compress-debug-sections=zlib", BY_ID),
    "by build ID, zstd": (WITH_ID, "", "--compress-debug-sections=zstd", BY_ID),
    "by link, beside the binary": (WITH_ID, LINKED, "", BESIDE),
    "by link, with no build ID": (WITHOUT_ID, LINKED, "", BESIDE),
    "by link, in .debug": (WITHOUT_ID, LINKED, "", "bin/.debug/hello.debug"),
    "by link, in the named folder": (WITHOUT_ID, LINKED, "", "debug/hello.debug"),
    "by link, under the binary's path": (WITHOUT_ID, LINKED, "", "debug/{bin}/hello.debug"),
}

FOREIGN = {
    "by build ID": (WITH_ID, "", BY_ID),
    "by link": (WITH_ID, LINKED, BESIDE),
    "by link, with no build ID": (WITHOUT_ID, LINKED, BESIDE),
}


def split(recipe, binary_flags="", debug_flags=""):
    """The stripped binary and its debug file."""
    binary = make(f"objcopy --only-keep-debug {debug_flags} a.out hello.debug;"
                  f"objcopy --strip-all {binary_flags} a.out", make(recipe))
    return binary, binary.with_name("hello.debug")


class DebugFiles(RulesTest):
    def install(self, binary):
        return self.write("bin/hello", binary.read_bytes())

    def install_debug(self, data, place):
        notes = subprocess.check_output(["readelf", "-n", self.dir / "bin/hello"], text=True)
        match = re.search(r"Build ID: (\w\w)(\w+)", notes)
        return self.write(place.format(id=match and f"{match[1]}/{match[2]}",
                                       bin=self.dir.resolve() / "bin"), data)

    def compile(self):
        return self.deltac("build", "--no-infer", *OPTIONS, "bin/hello", "-o", "blob")

    def test_found(self):
        for name, (recipe, binary_flags, debug_flags, place) in FOUND.items():
            with self.subTest(name):
                self.setUp()
                binary, debug = split(recipe, binary_flags, debug_flags)
                self.install(binary)
                self.install_debug(debug.read_bytes(), place)
                self.compile()
                self.assertEqual(self.rows("blob"), self.assert_exact(make(recipe)))
                info = self.info("blob")
                self.assertEqual(info["sources"], ["eh_frame", "debug_file"])
                self.assertEqual(info["id"], file_id(binary)[:16])
                self.deltac("validate", "--strict", *OPTIONS, "blob", "--against", "bin/hello")

    def test_another_binarys_is_not_used(self):
        for name, (recipe, binary_flags, place) in FOREIGN.items():
            with self.subTest(name):
                self.setUp()
                self.install(split(recipe, binary_flags)[0])
                wrong = self.install_debug(split(recipe + ANOTHER)[1].read_bytes(), place)
                self.assertIn(wrong.name, self.compile().stderr)
                self.assert_answers("blob", addresses(make(recipe)),
                                    {"main": "none", "_start": "stop"})

    def test_moved_binary(self):
        """As after prelink, the debug file has the addresses of before."""
        _, debug = split(AT_ADDRESS.format(0))
        moved = make(AT_ADDRESS.format(0x3000000000))
        binary, _ = split(AT_ADDRESS.format(0x3000000000))
        self.install(binary)
        self.install_debug(debug.read_bytes(), BY_ID)
        for binary in binary, make("llvm-objcopy --strip-sections a.out", binary):
            self.install(binary)
            self.compile()
            self.assertEqual(self.rows("blob"), self.assert_exact(moved))
            self.deltac("validate", "--strict", *OPTIONS, "blob", "--against", "bin/hello")

    def test_one_whose_layout_does_not_fit(self):
        self.install(split(AT_ADDRESS.format(0))[0])
        self.install_debug(split(AT_ADDRESS.format(0) + " -O0")[1].read_bytes(), BY_ID)
        self.assertIn("its layout does not fit", self.compile().stderr)
        self.assertEqual(self.info("blob")["sources"], ["eh_frame"])

    def test_a_damaged_one_costs_only_its_own_rules(self):
        binary, debug = split(WITH_ID)
        self.install(binary)
        damaged = self.install_debug(debug.read_bytes()[:1000], BY_ID)
        self.assertIn(damaged.name, self.compile().stderr)
        self.assertEqual(self.info("blob")["sources"], ["eh_frame"])

    def test_one_that_turns_up_later(self):
        def build():
            done = self.deltac("build", "--json", *OPTIONS, "bin/hello")
            built, = json.loads(done.stdout)["files"]
            return built["status"], "debug_file" in built["sources"]

        binary, debug = split(WITH_ID)
        self.install(binary)
        self.assertEqual([build(), build()], [("built", False), ("current", False)])
        installed = self.install_debug(debug.read_bytes(), BY_ID)
        self.assertEqual([build(), build()], [("built", True), ("current", True)])
        installed.unlink()
        self.assertEqual(build(), ("current", True))
        self.assert_answers("bin/hello", addresses(make(WITH_ID)), {"main": AT_ENTRY})

    def test_rules_from_an_absent_one_are_unchecked(self):
        binary, debug = split(WITH_ID)
        self.install(binary)
        installed = self.install_debug(debug.read_bytes(), BY_ID)
        self.compile()
        installed.unlink()
        check = ["validate", "blob", "--against", "bin/hello"]
        self.assertRegex(self.deltac(*check).stdout, r" [1-9]\d* unchecked, 0 wrong")
        self.assert_refused([*check, "--strict"], "blob", "no witness")

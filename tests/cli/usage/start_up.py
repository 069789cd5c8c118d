"""A command loads only the shared libraries that it needs."""

from harness.command import CommandTest
from harness.recipes import make


class StartUp(CommandTest):
    def spoil(self, *libraries):
        """The dynamic loader finds these files first, and cannot load them."""
        for library in libraries:
            self.write(f"spoilt/{library}", b"")
        self.env["LD_LIBRARY_PATH"] = str(self.dir / "spoilt")

    def test_build_needs_no_library_of_other_commands(self):
        elf = make("gcc -s hello.c")
        usual = self.build(elf, "usual.deltac").read_bytes()
        self.spoil("libdw.so.1", "libbpf.so.1", "libdebuginfod.so.1", "libelf.so.1", "libz.so.1",
                   "libjansson.so.4", "libZydis.so.4.0", "libZydis.so.4.1")
        self.deltac("build", elf)
        self.assertEqual(self.stored_blob(elf).read_bytes(), usual)

    def test_a_library_that_cannot_be_loaded_is_named(self):
        elf = make("gcc hello.c")
        blob = self.build(elf)
        self.spoil("libdw.so.1")
        self.assert_refused(["validate", blob, "--against", elf], "libdw.so.1", "file too short")

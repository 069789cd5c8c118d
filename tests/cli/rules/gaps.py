"""Coverage figures are true, and low ones come with a warning and a remedy."""
# Needs: binutils-aarch64-linux-gnu llvm musl-tools

from pathlib import Path

from harness.inputs import LIBC, assemble
from harness.recipes import RulesTest, make

REMEDY = "debug package.*--debug-dir.*-fasynchronous-unwind-tables"


def program(covered=0, unsupported=0, bare=0):
    """A library with so many bytes of each kind of code."""
    def described(size, directive):
        return f".cfi_startproc\n{directive}\n.fill {size}, 1, 0x90\n.cfi_endproc\n" if size else ""

    return assemble(described(covered, "") + described(unsupported, ".cfi_register %rsp, %r8") +
                    f".fill {bare}, 1, 0x90\n")


class Gaps(RulesTest):
    def reports(self, elf):
        """What `build` and `info` say."""
        return [self.deltac("build", "--no-infer", elf, "-o", "blob"), self.deltac("info", "blob")]

    def test_shares(self):
        elf = program(covered=8500, unsupported=500, bare=1000)
        self.assertEqual(self.info(elf)["coverage"], {
            "code_bytes": 10000, "covered_bytes": 8500, "inferred_bytes": 0, "none_bytes": 1000,
            "unsupported_bytes": 500, "by_source": {"eh_frame": 8500}, "by_reason": {"sp": 500}})
        for done in self.reports(elf):
            self.assertRegex(done.stdout,
                             r"85\.0+% covered, 10\.0+% none, 5\.0+% unsupported \(sp 5\.0+%\)")

    def test_warnings(self):
        static_musl = "musl-gcc -O2 -static hello.c"
        for name, elf, warning in [
            ("a little CFI, as in Haskell", program(covered=100, bare=9900), r"only 1\.0+%"),
            ("no CFI", program(bare=100), "no CFI was found"),
            ("no CFI, aarch64", assemble("ret\n", "aarch64"), "no CFI was found"),
            ("musl", Path("/lib/x86_64-linux-musl/libc.so"), r"only 0\.\d+%"),
            ("neither sections nor header",
             make(f"{static_musl}; llvm-objcopy --strip-sections a.out"), "no CFI was found"),
        ]:
            with self.subTest(name):
                for done in self.reports(elf):
                    self.assertRegex(done.stderr, f"{warning}.*{REMEDY}")

    def test_no_false_alarm(self):
        for name, elf in [("libc", LIBC), ("start-up code", make("gcc -O2 hello.c")),
                          ("no code", program())]:
            with self.subTest(name):
                self.assertEqual([done.stderr for done in self.reports(elf)], ["", ""])

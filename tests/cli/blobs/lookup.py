"""deltac lookup and dump: the forms of an address, of a target and of the output."""
# Needs: strace

import os
import subprocess

from harness.command import DELTAC, HANG_SECONDS, CommandTest
from harness.inputs import LIBC, assemble, fixture
from witness.ranges import parse_dump

RULE = "cfa=rsp+8 ra=[cfa-8] fp=same"
ONE_FUNCTION = ".cfi_startproc\n.fill 16, 1, 0x90\n.cfi_endproc\n"

INSIDE = f"0xabc0 {RULE}\n"
OUTSIDE = "0xabd0 none\n"

# (name, standard input, output)
LISTS = [
    ("plain", "0xabc0\n0xabd0\n", INSIDE + OUTSIDE),
    ("no prefix", "abc0\n", INSIDE),
    ("capitals", "0XABC0\nABD0\n", INSIDE + OUTSIDE),
    ("CRLF", "0xabc0\r\n0xabd0\r\n", INSIDE + OUTSIDE),
    ("blank lines", "\n0xabc0\n\r\n  \n0xabd0\n\n", INSIDE + OUTSIDE),
    ("padded", "  0xabc0\t\n000000000000abd0\n", INSIDE + OUTSIDE),
    ("no final newline", "0xabc0", INSIDE),
    ("falling and repeated", "abd0\nabc0\nabc0\n", OUTSIDE + INSIDE + INSIDE),
    ("extremes", "0\nffffffffffffffff\n", "0x0 none\n0xffffffffffffffff none\n"),
    ("same low 32 bits", "10000abc0\n", "0x10000abc0 none\n"),
    ("empty", "", ""),
]

NOT_ADDRESSES = ["main", "0x", "12g4", "-1", "+1", "0x0x1", "1.5", "10000000000000000"]


class Addresses(CommandTest):
    def setUp(self):
        super().setUp()
        self.elf = assemble(ONE_FUNCTION, link_flags=("-shared", "-Ttext=0xabc0"))

    def test_arguments(self):
        self.assertEqual(self.deltac("lookup", self.elf, "0xabc0", "ABD0").stdout, INSIDE + OUTSIDE)

    def test_lists(self):
        for name, text, output in LISTS:
            with self.subTest(name):
                self.assertEqual(self.deltac("lookup", self.elf, "-", stdin=text).stdout, output)

    def test_bad_line_is_named_and_the_rest_answered(self):
        for word in NOT_ADDRESSES:
            with self.subTest(word):
                done = self.assert_refused(["lookup", self.elf, "-"], word, "address",
                                           stdin=f"abc0\n{word}\nabd0\n")
                self.assertEqual(done.stdout, INSIDE + OUTSIDE)

    def test_dump_format(self):
        self.assertEqual(self.deltac("dump", self.elf).stdout, f"0xabc0 0xabd0 {RULE}\n")


class LostOutput(CommandTest):
    """SIGPIPE stays ignored, as Python and systemd leave it."""

    def closed_pipe(self):
        reader, writer = os.pipe()
        os.close(reader)
        self.addCleanup(os.close, writer)
        return writer

    def test_lookup_stops_reading(self):
        """The second - changes errno after the write has failed; the cause is still the write's."""
        elf = assemble(ONE_FUNCTION)
        full = self.enterContext(open("/dev/full", "w"))
        for cause, output in ("Broken pipe", self.closed_pipe()), ("No space left", full):
            for form in [], ["--json"]:
                with self.subTest(f"{cause} {form}"), subprocess.Popen(
                        [DELTAC, "lookup", *form, elf, "-", "-"], env=self.env, text=True,
                        stdin=subprocess.PIPE, stdout=output, stderr=subprocess.PIPE,
                        restore_signals=False) as lookup:
                    print("1000", file=lookup.stdin, flush=True)
                    self.assertEqual(lookup.wait(HANG_SECONDS), 1)
                    self.assertRegex(lookup.stderr.read(),
                                     rf"\A.*write to standard output: {cause}.*\n\Z")

    def test_dump_stops_writing(self):
        self.env["ASAN_OPTIONS"] = self.env.get("ASAN_OPTIONS", "") + ":detect_leaks=0"
        self.assert_refused(["dump", self.build(LIBC)], "standard output", "Broken pipe",
                            stdout=self.closed_pipe(), restore_signals=False,
                            wrapper=("strace", "-o", "trace", "-e", "write"))
        self.assertLessEqual((self.dir / "trace").read_text().count("EPIPE"), 2)


class AgreesWithDump(CommandTest):
    def test_both_ends_of_every_row(self):
        for name, elf in [("libc", LIBC), ("page edges", fixture("x86_64/pages.s"))]:
            with self.subTest(name):
                blob = self.build(elf)
                rows = parse_dump(self.deltac("dump", blob).stdout)
                self.assertEqual([row[1] for row in rows[:-1]], [row[0] for row in rows[1:]])

                asked = [(at, answer) for start, end, answer in rows for at in (start, end - 1)]
                asked += [(rows[0][0] - 1, "none"), (rows[-1][1], "none")]
                said = self.deltac("lookup", blob, "-",
                                   stdin="".join(f"{at:x}\n" for at, _ in asked)).stdout
                for line, (at, answer) in zip(said.splitlines(), asked, strict=True):
                    self.assertEqual(line, f"{at:#x} {answer}")

    def test_every_kind_of_target(self):
        elf = fixture("x86_64/frames.s")
        rows = self.deltac("dump", self.build(elf)).stdout
        self.assertIn(RULE, rows)
        self.assertEqual(self.deltac("dump", elf).stdout, rows)
        self.deltac("build", elf)
        self.assertEqual(self.deltac("dump", elf).stdout, rows)
        self.write(self.stored_blob(elf), b"damaged")
        self.assertEqual(self.deltac("dump", elf).stdout, rows)

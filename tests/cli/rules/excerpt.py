"""A build reads only the excerpt of a file's code, unless the rules need more."""
# Needs: strace

import json
import re
import subprocess

import xxhash

from harness.command import DELTAC
from harness.inputs import LIBC, assemble, section_bounds, symbols
from harness.recipes import AFTER_PUSH, AT_ENTRY, RulesTest
from witness.file_id import file_id

PIECE = 65536
# Each is followed by seven bytes of padding.
BULK = (".p2align 4; .rept 10000; .cfi_startproc; push %rbx; .cfi_def_cfa_offset 16\n"
        ".fill 86, 1, 0xfc; pop %rbx; .cfi_def_cfa_offset 8; ret; .cfi_endproc\n"
        ".p2align 4; .endr\n")
SHORT = ".cfi_startproc; .fill 8, 1, 0xfc; ret; .cfi_endproc\n"


def library(text, needed=(LIBC,)):
    """With enough on both sides that its ID does not depend on the text."""
    return assemble(f"{BULK}{text}\n{BULK}.data; .fill 8192\n", link_flags=("-shared", *needed))


def digest(*ranges):
    result = 0
    for code in ranges:
        for at in range(0, len(code), PIECE):
            result = xxhash.xxh3_64_intdigest(code[at:at + PIECE], seed=result)
    return result | 1


def flat(first):
    return library(f"flat: .cfi_startproc; {first}; a: .fill 61, 1, 0xfc; pop %rax; ret\n"
                   ".cfi_endproc" if "push" in first else
                   f"flat: .cfi_startproc; {first}; a: .fill 62, 1, 0xfc; ret; .cfi_endproc")


def bare(first, last):
    return library(f".type bare, @function; bare: {first}; a: .fill 70013, 1, 0xfc; {last}; ret")


class Excerpt(RulesTest):
    def header(self, elf):
        return json.loads(self.deltac("info", "--json", elf).stdout)["files"][0]

    def test_the_digests_are_as_specified(self):
        for elf, name, size, has_repair in [(bare("push %rbx", "pop %rbx"), "bare", 70016, False),
                                            (flat("cld"), "flat", 64, False),
                                            (flat("push %rax"), "flat", 64, True)]:
            with self.subTest(name, has_repair=has_repair):
                start, total = section_bounds(elf, ".text")
                data, at = elf.read_bytes(), symbols(elf)[name]
                header = self.header(elf)
                # A gap begins with the padding before it, and that after the last FDE is one too.
                excerpt = digest(data[at - 7 * (name == "bare"):at + size],
                                 data[start + total - 7:start + total])
                self.assertEqual(header["excerpt_digest"], f"{excerpt & 0xffffffff:08x}")
                self.assertEqual(header["code_digest"], f"{digest(data[start:start + total]):016x}"
                                 if has_repair else None)

    def test_little_of_the_code_is_read(self):
        elf = flat("cld")
        for attempt in "to compile", "to match":
            with self.subTest(attempt):
                subprocess.run(["strace", "-fo", "calls", "-P", elf, "-e", "pread64", DELTAC,
                                "build", "-q", elf], cwd=self.dir, check=True,
                               env=self.env | {"ASAN_OPTIONS": "detect_leaks=0"})
                read = sum(map(int, re.findall(r"(?m) = (\d+)$", (self.dir / "calls").read_text())))
                self.assertLess(read - section_bounds(elf, ".eh_frame")[1], 100_000)

    def test_files_that_need_other_rules_are_told_apart(self):
        pairs = [(flat("cld"), flat("push %rax")),
                 (bare("cld", "cld"), bare("push %rbx", "pop %rbx"))]
        for plain, pushing in pairs:
            self.assertEqual(file_id(plain), file_id(pushing))
            for stored, asked, frame in (plain, pushing, "rsp+16"), (pushing, plain, "rsp+8"):
                self.deltac("build", "--force", stored)
                answer, = self.answers(asked, [symbols(asked)["a"]], ())
                self.assertIn(f"cfa={frame} ", answer)

    def test_a_thorough_blob_rests_on_all_the_code(self):
        plain, pushing = (library(f".cfi_startproc; {first}; a: {last}; ret; .cfi_endproc")
                          for first, last in [("cld", "cld"), ("push %rax", "pop %rax")])
        self.assertEqual(file_id(plain), file_id(pushing))
        self.deltac("build", "--thorough", plain)
        self.assert_answers(pushing, symbols(pushing), {"a": f"{AFTER_PUSH} repaired"},
                            ["--thorough"])

    def test_a_short_gap_is_read_if_something_leads_to_it(self):
        tiny = "tiny: push %rbx; a: .fill 4, 1, 0xfc; pop %rbx; ret\n"
        for lead, text in {
                "a symbol": f"{SHORT}.type tiny, @function; {tiny}",
                "a pointer": f"{SHORT}{tiny}.data; .quad tiny; .text",
                "a call": f".type f, @function; f: push %rax; call tiny; pop %rax; ret; "
                          f".p2align 5; {SHORT}{tiny}"}.items():
            with self.subTest(lead):
                elf = library(text)
                self.assert_answers(elf, symbols(elf), {"tiny": f"{AT_ENTRY} inferred",
                                                        "a": f"{AFTER_PUSH} inferred"}, ())
                self.assertIsNotNone(self.header(elf)["code_digest"])

    def test_padding_that_was_read_is_digested(self):
        """A file that needs no library may hold libc, so all its gaps are read."""
        padded, filled = (library(SHORT + gap, needed=()) for gap in
                          [".fill 7, 1, 0xcc", "push %rbx; .fill 4, 1, 0xfc; pop %rbx; ret"])
        self.assertEqual(file_id(padded), file_id(filled))
        after_push = section_bounds(filled, ".text")[0] + 10000 * 96 + 10
        for stored, asked, rule in [(padded, filled, f"{AFTER_PUSH} inferred"),
                                    (filled, padded, "none")]:
            self.deltac("build", "--force", stored)
            self.assert_answers(asked, {"a": after_push}, {"a": rule}, ())

    def test_the_code_of_a_damaged_fde_is_inferred(self):
        elf = library(".type f, @function; f: .cfi_startproc; push %rbx; .cfi_escape 0x0b; "
                      "a: pop %rbx; ret; .cfi_endproc")
        self.assert_answers(elf, symbols(elf), {"a": f"{AFTER_PUSH} inferred"}, ())

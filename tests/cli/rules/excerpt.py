"""A build reads only the excerpt of a file's code, unless the rules need more."""
# Needs: golang-go strace

import json
import re
import struct
import subprocess

import xxhash

from harness.command import DELTAC
from harness.inputs import LIBC, assemble, section_bounds, symbols
from harness.names import go
from harness.recipes import AFTER_PUSH, AT_ENTRY, RulesTest
from witness.file_id import file_id

PIECE = 65536
# Each is followed by seven bytes of padding.
BULK = (".p2align 4; .rept 10000; .cfi_startproc; push %rbx; .cfi_def_cfa_offset 16\n"
        ".fill 86, 1, 0xfc; pop %rbx; .cfi_def_cfa_offset 8; ret; .cfi_endproc\n"
        ".p2align 4; .endr\n")
SMALL_BULK = BULK.replace("10000", "5000")
# They push the symbols before them, and their names, out of the file's last 4 KiB.
LABELS = "".join(f"label_number_{i}:\n" for i in range(500))
SHORT = ".cfi_startproc; .fill 8, 1, 0xfc; ret; .cfi_endproc\n"


def library(text, needed=(LIBC,), bulk=BULK):
    """With enough on both sides that its ID does not depend on the text."""
    return assemble(f"{bulk}{text}\n{bulk}.data; .fill 8192\n", link_flags=("-shared", *needed))


def digest(*ranges, seed=0):
    for code in ranges:
        for at in range(0, len(code), PIECE):
            seed = xxhash.xxh3_64_intdigest(code[at:at + PIECE], seed=seed)
    return seed | 1


def digested_data(elf, with_all):
    """What the excerpt digest takes in after the code, in a file with few relocations."""
    data = elf.read_bytes()
    phoff, shoff, phnum, shnum, names = struct.unpack_from("<32x2Q8xH2x2H", data)
    sections = [struct.unpack_from("<2IQ8x2Q", data, shoff + 64 * i) for i in range(shnum)]
    parts = [data[phoff:phoff + 56 * phnum], data[shoff:shoff + 64 * shnum]]
    parts += [data[at:at + size] for _, kind, _, at, size in sections if kind == 6]
    for name_at, kind, flags, at, size in sections:
        name = data[sections[names][3] + name_at:][:16]
        is_data = flags & 6 == 2 and kind != 8 and not name.startswith(b".eh_frame")
        if kind in (2, 3, 4, 11, 14, 15) or name.startswith(b".plt") or with_all and is_data:
            parts.append(data[at:at + size])
    return parts


def switch(case, section=".rodata"):
    """`a` is a case of a switch that has no frame, or of one that has."""
    def jump(table):
        return (f"cmp $1, %edi; ja 1f; lea {table}(%rip), %rdx; mov %edi, %edi\n"
                "movslq (%rdx,%rdi,4), %rax; add %rdx, %rax; jmp *%rax; 1:")
    first, second = ("a", "pop") if case == "first" else ("out", "a")
    return library(f".type f, @function; f: {jump('T')} push %rbx; {jump('U')}\n"
                   "pop: pop %rbx; out: ret; a: cld; cld; ud2; .p2align 4; end:\n"
                   f".section {section}; .fill 9000; T: .long out - T, {first} - T\n"
                   f"U: .long pop - U, {second} - U; .fill 9000; .text")


def patched(elf, old, new, path):
    data = elf.read_bytes()
    assert len(old) == len(new) and old in data
    path.write_bytes(data.replace(old, new))
    return path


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
                excerpt = digest(*digested_data(elf, False), seed=excerpt)
                self.assertEqual(header["excerpt_digest"], f"{excerpt & 0xffffffff:08x}")
                self.assertEqual(header["code_digest"], f"{digest(data[start:start + total]):016x}"
                                 if has_repair else None)

    def test_all_data_is_digested_if_there_is_a_switch(self):
        elf = switch("first")
        start, total = section_bounds(elf, ".text")
        data, labels = elf.read_bytes(), symbols(elf)
        code = digest(data[labels["f"] - 7:labels["end"]], data[start + total - 7:start + total])
        self.assertEqual(self.header(elf)["excerpt_digest"],
                         f"{digest(*digested_data(elf, True), seed=code) & 0xffffffff:08x}")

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

    def assert_told_apart(self, one, other):
        """Each is a file and its rule."""
        self.assertEqual(file_id(one[0]), file_id(other[0]))
        for (stored, _), (asked, rule) in (one, other), (other, one):
            self.deltac("build", "--force", stored)
            self.assert_answers(asked, symbols(asked), {"a": rule}, ())

    def test_files_that_differ_in_a_jump_table_are_told_apart(self):
        for section in ".rodata", ".data":
            with self.subTest(section):
                self.assert_told_apart((switch("first", section), f"{AT_ENTRY} inferred"),
                                       (switch("second", section), f"{AFTER_PUSH} inferred"))

    def test_files_that_differ_in_a_symbol_are_told_apart(self):
        def typed(kind):
            return library(f".type s, @{kind}; s: push %rbx; a: .fill 29, 1, 0xfc; pop %rbx; ret\n"
                           f".size s, 32\n{LABELS}")
        self.assert_told_apart((typed("function"), f"{AFTER_PUSH} inferred"),
                               (typed("object"), "none"))

    def test_files_that_differ_in_the_name_of_an_import_are_told_apart(self):
        exported = "".join(f".globl exported{i}; exported{i} = 1\n" for i in range(500))
        returning = library(f"{exported}.type f, @function; f: push %rbx; call alarm@PLT\n"
                            f"a: cld; ud2; .p2align 5\n{LABELS}")
        ending = patched(returning, b"alarm\0", b"abort\0", self.dir / "ending")
        self.assert_told_apart((returning, f"{AFTER_PUSH} inferred"),
                               (ending, "none"))

    def test_data_that_no_rule_can_rest_on_is_left_out(self):
        one = library(".type f, @function; f: mov (%rdi,%rsi,4), %eax; .fill 28, 1, 0xfc; ret\n"
                      '.section .rodata; .fill 9000; .ascii "Monday"; .fill 9000; .text')
        other = patched(one, b"Monday", b"Friday", self.dir / "other")
        self.assertEqual(file_id(one), file_id(other))
        self.deltac("build", one, other)

    def test_go_is_told_apart_by_its_code_without_inference(self):
        one = go()
        # The push of rbp in Go's prologues, old and new, becomes one of rbx.
        data = bytearray(one.read_bytes())
        start, size = section_bounds(one, ".text")
        prologue = re.compile(rb"\x48\x89(\x6c)\x24|(\x55)\x48\x89\xe5")
        found = prologue.search(data, start + size // 2)
        data[found.start(found.lastindex)] = 0x5c if found[1] else 0x53
        other = self.write("other", data)
        self.assertEqual(file_id(one), file_id(other))
        self.assert_refused(["validate", self.build(one, "one.deltac", ["--no-infer"]), "--against",
                             other], other, "their digests differ")

    def test_a_short_gap_that_only_code_with_cfi_leads_to(self):
        for transfer in "call", "jmp":
            with self.subTest(transfer):
                elf = library(f".cfi_startproc; {transfer} tiny; ret; .cfi_endproc\n"
                              "tiny: push %rbx; a: cld; pop %rbx; ret\n", bulk=SMALL_BULK)
                self.assert_answers(elf, symbols(elf), {"tiny": f"{AT_ENTRY} inferred",
                                                        "a": f"{AFTER_PUSH} inferred"}, ())
                self.assertIsNotNone(self.header(elf)["code_digest"])
        self.assertIsNone(self.header(library(SHORT, bulk=SMALL_BULK))["code_digest"])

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

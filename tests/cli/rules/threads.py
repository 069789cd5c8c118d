"""A large file is read and compiled by several threads, and gets the bytes that one gives it."""

import json

import xxhash

from harness.inputs import assemble, section_bounds
from harness.recipes import AFTER_PUSH, AT_ENTRY, RulesTest, addresses

PIECE = 65536


def function(name, body_bytes):
    """It has no CFI."""
    return (f".type {name}, @function; {name}: push %rbx; .fill {body_bytes // 5}, 5, 0x05\n"
            f"{name}_end: pop %rbx; ret\n")


def with_cfi(count):
    """Each is followed by seven bytes of padding."""
    return (f".p2align 4; .rept {count}; .cfi_startproc; push %rbx; .cfi_def_cfa_offset 16\n"
            ".fill 86, 1, 0xfc; pop %rbx; .cfi_def_cfa_offset 8; ret; .cfi_endproc\n"
            ".p2align 4; .endr\n")


class Threads(RulesTest):
    def test_same_blob_and_the_specified_code_digest(self):
        elf = assemble(function("first", 5) + with_cfi(20_000) + function("long", 600_000)
                       + with_cfi(20_000) + function("last", 5))
        blobs = [self.build(elf, f"{jobs}.deltac", [f"-j{jobs}"]) for jobs in (1, 2, 7)]
        self.assertEqual(len({blob.read_bytes() for blob in blobs}), 1)
        self.assert_answers(blobs[-1], addresses(elf), dict.fromkeys(
            ["first_end", "long_end", "last_end"], f"{AFTER_PUSH} inferred"), ())

        start, size = section_bounds(elf, ".text")
        code, digest = elf.read_bytes()[start:start + size], 0
        self.assertGreater(size, 4 << 20)
        for at in range(0, size, PIECE):
            digest = xxhash.xxh3_64_intdigest(code[at:at + PIECE], seed=digest)
        info = json.loads(self.deltac("info", "--json", blobs[-1]).stdout)["files"][0]
        self.assertEqual(info["code_digest"], f"{digest | 1:016x}")

    def test_code_of_the_size_of_the_usual_padding(self):
        elf = assemble(with_cfi(3) + ".cfi_startproc; .fill 8, 1, 0xfc; ret; .cfi_endproc\n"
                       ".type tiny, @function; tiny: .fill 6, 1, 0xfc; ret\n" + with_cfi(3))
        self.assert_answers(elf, addresses(elf), {"tiny": f"{AT_ENTRY} inferred"}, ())

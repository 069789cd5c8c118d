"""A large file is read and compiled by several threads, and gets the bytes that one gives it."""

from harness.inputs import assemble
from harness.recipes import AFTER_PUSH, RulesTest, addresses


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
    def test_same_blob(self):
        elf = assemble(function("first", 5) + with_cfi(20_000) + function("long", 5_000_000)
                       + with_cfi(20_000) + function("last", 5))
        blobs = [self.build(elf, f"{jobs}.deltac", [f"-j{jobs}"]) for jobs in (1, 2, 7)]
        self.assertEqual(len({blob.read_bytes() for blob in blobs}), 1)
        self.assert_answers(blobs[-1], addresses(elf), dict.fromkeys(
            ["first_end", "long_end", "last_end"], f"{AFTER_PUSH} inferred"), ())

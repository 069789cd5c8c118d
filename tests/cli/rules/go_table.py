"""Go tables and code that the Go toolchain would not write."""
# Needs: binutils-aarch64-linux-gnu gcc-aarch64-linux-gnu libc6-dev-arm64-cross llvm

import struct

from harness.inputs import patched, section_bounds
from harness.recipes import AT_ENTRY, SHARED, RulesTest, addresses, make


def with_code(text, go=20):
    """gotable.S, with more x86-64 functions at its end."""
    return make(f"gcc {SHARED} -DGO={go} '-DMORE={text}' gotable.S")


class GoTable(RulesTest):
    def test_any_constant_in_the_frame_pointer(self):
        elf = with_code("function main.odd, ASSEMBLY; first: movabs $1 << 63, %rbp; "
                        "second: nop; frame 0")
        self.assert_answers(elf, addresses(elf),
                            {"first": AT_ENTRY, "second": "cfa=rsp+8 ra=[cfa-8] fp=undefined"})

    def test_tables_before_go_1_18(self):
        """They have no flags, and in a library their addresses are relocated."""
        for compiler in "gcc", "aarch64-linux-gnu-gcc":
            new = make(f"{compiler} {SHARED} gotable.S")
            for go in 2, 16:
                with self.subTest(f"{compiler} 1.{go}"):
                    old = make(f"{compiler} {SHARED} -DGO={go} gotable.S")
                    rules = [[rule for _, _, rule in self.rows(elf)] for elf in (
                        new, old, make("llvm-objcopy --strip-sections a.out", old))]
                    self.assertEqual(rules[1:], rules[:1] * 2)
                    done = self.deltac("symbolize", make("llvm-strip a.out", old),
                                       hex(addresses(old)["text"]))
                    self.assertEqual(done.stdout.split()[1:], ["main.small"])

    def test_old_call_of_the_vdso(self):
        elf = with_code("function runtime.nanotime; first: mov %rsp, %rbp; mov %rdx, %rsp; "
                        "calls: call *%rax; mov %rbp, %rsp; ret; frame 0", go=2)
        self.assert_answers(elf, addresses(elf),
                            {"first": AT_ENTRY, "calls": "cfa=rbp+8 ra=[cfa-8] fp=undefined"})

    def test_negative_frame_size(self):
        elf = with_code("function main.odd; push %rbp; frame 0; mov %rsp, %rbp; nop; frame 8; "
                        "below: nop; frame -16; pop %rbp; frame 8; ret; frame 0")
        answer, = self.answers(elf, [addresses(elf)["below"]])
        self.assertRegex(answer, "^unsupported")

    def test_the_byte_before_a_signal_return_has_to_be_code(self):
        elf = with_code("before: int3; function main.back; back: mov $15, %rax; syscall; frame 0; "
                        '.pushsection .spare, "ax"; .fill 9; .popsection')
        where, data = addresses(elf), elf.read_bytes()
        self.assert_answers(elf, where, {"before": "signal", "back": "signal"})

        # End .text before that byte, and move .spare onto the trampoline.
        text, spare = (data.rindex(struct.pack("<QQ", *section_bounds(elf, name)))
                       for name in (".text", ".spare"))
        data = patched(data, text + 8, struct.pack("<Q", where["before"] - where["text"]))
        data = patched(data, spare - 8, struct.pack("<Q", where["back"]))
        self.assert_answers(self.write("split", data), where, {"before": "none", "back": "signal"})

"""bench/inference accepts another wording of a rule only with a proof."""

import subprocess
import sys
import unittest

from harness.command import DELTAC, ROOT, CommandTest
from harness.inputs import assemble

sys.path.append(str(ROOT / "bench"))
from equivalence import AARCH64, X86_64, Instruction, analyse, proves  # noqa: E402

ENTRY = {X86_64: "cfa=rsp+8 ra=[cfa-8] fp=same", AARCH64: "cfa=sp+0 ra=x30 fp=same"}
FRAME_RECORD = "stp\tx29, x30, [sp, #-16]!; mov\tx29, sp"

# Instructions of one byte each, as objdump prints them; a claim about the state after them.
CLAIMS = [
    (X86_64, "mov %rsp,%rax; push %rbx", "cfa", "rax+8", True),
    (X86_64, "mov %rsp,%rax; push %rbx", "cfa", "rsp+8", False),
    (X86_64, "mov %rsp,%rax; xor %eax,%eax", "cfa", "rax+8", False),
    (X86_64, "mov %rsp,%rax; mul %rbx", "cfa", "rax+8", False),
    (X86_64, "mov %rsp,%rax; call 99 <f>", "cfa", "rax+8", False),
    (X86_64, "mov %rsp,%rax; je 3 <f>; inc %rax", "cfa", "rax+8", False),
    (X86_64, "mov %rsp,%rax; sub %rdi,%rsp; mov %rax,0x8(%rsp)", "cfa", "[rsp+8]+8", True),
    (X86_64, "mov %rsp,%rax; sub %rdi,%rsp; mov %rax,0x8(%rsp); movaps %xmm0,(%rsp)",
     "cfa", "[rsp+8]+8", False),
    (X86_64, "push %rbp; xor %ebp,%ebp", "fp", "[cfa-16]", True),
    (X86_64, "push %rbp; xor %ebp,%ebp", "fp", "same", False),
    (X86_64, "push %rbp; xor %ebp,%ebp; pop %rbp", "fp", "same", True),
    (X86_64, "push %rbp; xor %ebp,%ebp; pop %rbp", "fp", "[cfa-16]", False),
    (AARCH64, f"{FRAME_RECORD}; str\tx19, [sp, #-32]!", "cfa", "sp+48", True),
    (AARCH64, f"{FRAME_RECORD}; str\tx19, [sp, #-32]!", "cfa", "sp+16", False),
    (AARCH64, f"{FRAME_RECORD}; sub\tsp, sp, x0", "cfa", "sp+16", False),
    (AARCH64, f"{FRAME_RECORD}; bl\t99 <f>", "ra", "[cfa-8]", True),
    (AARCH64, f"{FRAME_RECORD}; bl\t99 <f>", "ra", "x30", False),
]


class Proofs(unittest.TestCase):
    def test_only_true_claims_are_proven(self):
        for machine, source, field, text, is_true in CLAIMS:
            with self.subTest(f"{source}: {field}={text}"):
                code = [Instruction(*pair) for pair in enumerate([*source.split("; "), "ret"])]
                answers = [ENTRY[machine]] + ["none"] * (len(code) - 1)
                facts = analyse(machine, code, answers, False)[-1]
                self.assertEqual(proves(machine, facts, field, text), is_true)


class Counts(CommandTest):
    def test_each_instruction_is_in_one_column(self):
        elf = assemble("""
            .globl f; .type f, @function
        f:  .cfi_startproc
            mov %rsp, %rax                  # same
            .cfi_def_cfa_register %rax
            push %rbp                       # cfa
            .cfi_def_cfa %rsp, 16
            nop                             # skipped
            inc %eax                        # copy: the CFI has not noticed the push yet
            .cfi_def_cfa_offset 24
            pop %rbp                        # differs
            .cfi_def_cfa_offset 8
            ret                             # same
            .cfi_endproc
        """)
        report = subprocess.run([ROOT / "bench/inference", "--deltac", DELTAC, elf], env=self.env,
                                stdout=subprocess.PIPE, text=True, check=True).stdout
        self.assertEqual(dict(zip(*(line.split() for line in report.splitlines()[:2]))), {
            "SKIPPED": "1", "SAME": "2", "CFA": "1", "COPY": "1", "NO-FP": "0", "DIFFERS": "1",
            "NONE": "0"})

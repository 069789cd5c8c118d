"""Which code before an interrupted frame's return address lets the walk go on, in made-up cores."""
# Needs: binutils-aarch64-linux-gnu golang-go

import struct

from harness import cores
from harness.inputs import assemble, symbols
from harness.names import go, in_handle
from harness.recipes import addresses
from harness.targets import StackTest

BASE, SP = 0x550000000000, 0x7ffe00000000
# For each machine: a call, an instruction that is none, how to make a frame, and a root's CFI.
MACHINES = {
    "x86_64": ("call leaf", "mov %rdi, %rax", "push %rbx; .cfi_def_cfa_offset 16", "%rip"),
    "aarch64": ("bl leaf", "mov x1, x0",
                "str x30, [sp, -16]!; .cfi_def_cfa_offset 16; .cfi_offset x30, -16", "x30"),
}
EXPLAINED = {
    "x86_64": [
        "call leaf", "addr32 call leaf", "call *%rax", "call *%r11",
        ".byte 0xf2; call leaf",  # bnd
        "notrack call *%rdx", "call *(%rbx)", "call *(%rsp)", "call *8(%rbx)", "call *8(%r12)",
        "call *(%rax,%rcx,8)", "call *1000(%rbx)", "call *1000(%rsp)", "call *0x10(,%rax,8)",
        "call *leaf(%rip)", "call *%fs:0x10", "call leaf; nop",
        # A uprobe or a debugger has set a breakpoint on the call.
        "int3; .long -64", "int3; .byte 0xd0", "int3; .byte 0x53, 8",
        "jmp leaf", "{disp32} jmp leaf", "jmp *%rax", "jmp *leaf(%rip)", "push %rax; ret",
        "jmp *%rax; ud2", "jmp *%rax; .fill 15, 1, 0xcc",
        *(f"jmp *%rax; .nops {size}" for size in range(1, 16))],
    "aarch64": [
        "bl leaf", "blr x1", "blraa x1, x2", "blrab x1, sp", "blraaz x1", "blrabz x30", "brk 5",
        "b leaf", "br x16", "braa x16, x17", "ret x1", "br x1; nop; nop; nop", "b leaf; brk 1000"],
}
UNEXPLAINED = {
    "x86_64": ["", "mov leaf(%rip), %eax", "push (%rax)", "je leaf", "syscall", "nop",
               ".fill 8, 1, 0xcc"],
    "aarch64": ["", "b.eq leaf", "cbz x0, leaf", "svc 0", "nop", "paciasp"],
}


def source(machine, code, is_framed=True, is_described=True):
    """`back` follows the code, in a function that _start has called."""
    call, other, frame, link = MACHINES[machine]
    body = f"{f'{other};' * 4} {code}\nback: {other}"
    middle = f".cfi_startproc; {frame * is_framed}; {body}; .cfi_endproc" if is_described else body
    return (f"{'.arch armv8.3-a' * (machine == 'aarch64')}\n"
            f"leaf: .cfi_startproc; {other}; {other}; {other}; .cfi_endproc\n{middle}\n"
            f"_start: .cfi_startproc; .cfi_undefined {link}; {call}; in_start: {other};"
            ".cfi_endproc\n")


class ReturnAddresses(StackTest):
    def walk(self, machine, elf, base, leaf, back, beyond, *options, memory=()):
        """The end and the depth of a walk from `leaf`, whose return address is `back`."""
        stack = [back, 0, beyond] if machine == "x86_64" else [beyond, 0]
        notes = (cores.thread_note(machine, 77, leaf, SP, link=back) +
                 cores.auxv_note(SP + 0x1000) +
                 cores.files_note([(base, elf.stat().st_size + 4095 & -4096, bytes(elf))]))
        core = self.write("core", cores.core_file(machine, notes, [
            *memory, (SP, cores.PF_W, struct.pack(f"<{len(stack)}Q", *stack))]))
        [thread] = self.stacks("--core", core, "--root", "/", *options)
        return thread["end"], len(thread["frames"])

    def walk_over(self, machine, text, is_dumped=True, skew=0):
        elf = assemble(text, machine)
        leaf, back, in_start = (symbols(elf)[name] for name in ("leaf", "back", "in_start"))
        code = BASE + leaf, cores.PF_X, elf.read_bytes()[leaf:in_start]
        return self.walk(machine, elf, BASE, BASE + leaf, BASE + back + skew, BASE + in_start,
                         "--no-infer", memory=[code] * is_dumped)

    def test_calls_and_jumps_keep_the_stack(self):
        for machine, codes in EXPLAINED.items():
            for code in codes:
                with self.subTest(f"{machine}: {code}"):
                    self.assertEqual(self.walk_over(machine, source(machine, code)), ("root", 3))

    def test_other_code_ends_the_walk(self):
        for machine, codes in UNEXPLAINED.items():
            for code in codes:
                with self.subTest(f"{machine}: {code}"):
                    self.assertEqual(self.walk_over(machine, source(machine, code)), ("no-call", 1))

    def test_address_within_an_instruction(self):
        self.assertEqual(self.walk_over("aarch64", source("aarch64", "bl leaf"), skew=2),
                         ("no-call", 1))

    def test_function_that_follows_a_return(self):
        for machine in MACHINES:
            with self.subTest(machine):
                self.assertEqual(self.walk_over(machine, source(machine, "ret", is_framed=False)),
                                 ("no-call", 1))

    def test_code_without_rules_gets_no_verdict(self):
        for machine in MACHINES:
            with self.subTest(machine):
                self.assertEqual(self.walk_over(machine, source(machine, "", is_described=False)),
                                 ("no-rule", 2))

    def test_code_that_is_not_dumped_is_read_from_its_file(self):
        # A tracer may have written a call over the nop.
        for machine, (call, *_) in MACHINES.items():
            for code, expected in [(call, ("root", 3)), ("", ("no-call", 1)), ("nop", ("root", 3))]:
                with self.subTest(f"{machine}: {code}"):
                    self.assertEqual(self.walk_over(machine, source(machine, code), False),
                                     expected)

    def test_go_injects_calls_anywhere(self):
        elf = go()
        leaf = addresses(elf)["runtime.asyncPreempt.abi0"]
        for back in in_handle(elf)[1:12]:
            with self.subTest(hex(back)):
                self.assertGreaterEqual(self.walk("x86_64", elf, 0x400000, leaf, back, 0)[1], 2)

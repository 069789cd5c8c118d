"""False CFI gives way to rules that are true of the code, and true CFI stays."""
# Needs: binutils-aarch64-linux-gnu libc6-arm64-cross libssl3t64

import json
import re
import shutil

from harness.inputs import ARM_LIBC, LIBC, assemble, symbols
from harness.recipes import RulesTest

ENTRY = {"x86_64": "cfa=rsp+8 ra=[cfa-8] fp=same", "aarch64": "cfa=sp+0 ra=x30 fp=same"}
CFI = None  # the rule is the CFI's own
NO_RULE = "unsupported false-cfi"
WORK = ".fill 64, 1, 0xfc"
PUSH = "push %rbx; .cfi_adjust_cfa_offset 8"
POP = "pop %rbx; .cfi_adjust_cfa_offset -8"
# An FDE that begins with the frame of all its code, as LuaJIT's does.
INTERPRETER = ".cfi_def_cfa_offset 32; .cfi_offset rbp, -16; .fill 4096, 1, 0xfc; jmp *%rax"


def x86(size, fp="same"):
    return f"cfa=rsp+{size} ra=[cfa-8] fp={fp}"


# name: (the body of an FDE, the answers at its labels). `other` is a sound function.
X86_64 = {
    "pushes": ("push %rbp; a: push %rdi; mov $3, %ebp; b: pop %rdi; pop %rbp; c: ret",
               {"a": x86(16, "[cfa-16]"), "b": x86(24, "[cfa-16]"), "c": CFI}),
    "no return": ("push %rbx; a: mov $34, %eax; syscall; b: jmp a", {"a": x86(16), "b": x86(16)}),
    "fp as a counter": ("a: xor %ebp, %ebp; b: ret", {"a": CFI, "b": x86(8, "undefined")}),
    "fp lost on one path": ("jz a; xor %ebp, %ebp; a: ret", {"a": x86(8, "undefined")}),
    "fp in a register": ("mov %rbp, %r8; xor %ebp, %ebp; a: mov %r8, %rbp; b: ret",
                         {"a": x86(8, "r8"), "b": CFI}),
    "fp lost in a callee": ("a: call 1f; b: ret; .cfi_endproc; .cfi_startproc; "
                            "1: xor %ebp, %ebp; ret", {"b": x86(8, "undefined")}),
    "return after the FDE": ("xor %ebp, %ebp; cld; .cfi_endproc; a: ret; .cfi_startproc; ud2",
                             {"a": x86(8, "undefined")}),
    "call for the pc": ("call a; a: pop %rax; b: ret", {"a": x86(16), "b": CFI}),
    "realigned": ("push %rbp; mov %rsp, %rbp; and $-32, %rsp; a: leave; b: ret",
                  {"a": "cfa=rbp+16 ra=[cfa-8] fp=[cfa-16]", "b": CFI}),
    "realigned through r10": ("mov %rsp, %r10; and $-16, %rsp; a: mov %r10, %rsp; b: ret",
                              {"a": "cfa=r10+8 ra=[cfa-8] fp=same", "b": CFI}),
    "late": (f"{PUSH}; sub $8, %rsp; .cfi_adjust_cfa_offset 8; add $8, %rsp; a: test %al, %al; "
             "b: .cfi_adjust_cfa_offset -8; " + POP + "; ret", {"a": x86(16), "b": CFI}),
    "early": ("cld; .cfi_adjust_cfa_offset 8; a: push %rbx; b: " + POP + "; ret",
              {"a": x86(8), "b": CFI}),
    "no epilogue": ("push %rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16; mov %rsp, %rbp; "
                    ".cfi_def_cfa_register rbp; a: pop %rbp; b: ret", {"a": CFI, "b": x86(8)}),
    "state not restored": (f"{PUSH}; 1: jz a; {POP}; ret; a: dec %eax; jmp 1b", {"a": x86(16)}),
    "push under an expression": (
        "mov %rsp, %rax; .cfi_def_cfa rax, 8; sub %rdi, %rsp; mov %rax, 8(%rsp); "
        ".cfi_escape 0x0f, 5, 0x77, 8, 0x06, 0x23, 8; pushf; a: popf; b: mov 8(%rsp), %rsp; "
        ".cfi_def_cfa rsp, 8; ret", {"a": "cfa=[rsp+16]+8 ra=[cfa-8] fp=same", "b": CFI}),
    "computed jump": ("push %rbx; jmp *%rax; a: cld; jmp *%rcx; b: pop %rbx; ret; "
                      "c: cld; jmp other", {"a": NO_RULE, "b": x86(16), "c": CFI}),
    "realigned through rax": ("mov %rsp, %r11; lea -256(%rsp), %rax; and $-64, %rax; "
                              "mov %rax, %rsp; a: mov %r11, %rsp; b: ret",
                              {"a": "cfa=r11+8 ra=[cfa-8] fp=same", "b": CFI}),
    "enter": ("enter $16, $0; a: leave; ret", {"a": NO_RULE}),
    "fp popped": (f"{PUSH}; pop %rbp; .cfi_adjust_cfa_offset -8; a: ret",
                  {"a": x86(8, "undefined")}),
    "fp kept in a vector register": (
        f"{PUSH}; a: call 1f; b: {POP}; ret; .cfi_endproc; .cfi_startproc; "
        "1: movq %rbp, %xmm5; xor %ebp, %ebp; movq %xmm5, %rbp; ret", {"a": CFI, "b": CFI}),
    "exit of clone's child": (f"{PUSH}; syscall; test %eax, %eax; jnz b; pop %rax; pop %rdi; "
                              f"a: call *%rax; syscall; b: {POP}; c: ret",
                              {"a": NO_RULE, "b": CFI, "c": CFI}),
    "helper of an interpreter": (f"{INTERPRETER}; a: call b; jmp *%rax; b: jmp other",
                                 {"a": CFI, "b": x86(8)}),
    "entries of an interpreter": (
        f"{INTERPRETER}; a: push %rbp; b: sub $16, %rsp; c: jmp *%rax; d: cld; ret",
        {"a": x86(8), "b": x86(16, "[cfa-16]"), "c": CFI, "d": x86(8)}),
    "exit of an interpreter": (f"{INTERPRETER}; a: add $16, %rsp; b: pop %rbp; c: ret",
                               {"a": CFI, "b": x86(16, "[cfa-16]"), "c": x86(8)}),
    "push in a loop": ("1: push %rax; a: loop 1b; b: ret", {"a": NO_RULE, "b": NO_RULE}),
    "unknown size": ("a: sub %rdi, %rsp; b: add %rdi, %rsp; ret", {"a": CFI, "b": NO_RULE}),
    "child of clone": (
        "push %rbx; push %rbx; syscall; test %eax, %eax; jnz b; pop %rax; a: call *%rax; hlt; "
        "b: add $16, %rsp; ret", {"a": NO_RULE, "b": x86(24)}),
    "swapcontext": ("mov (%rdi), %rsp; a: cld; b: push %rcx; c: cld; ret",
                    {"a": "unsupported sp", "b": "unsupported sp", "c": CFI}),
    "raise": ("a: mov (%r14), %rsp; b: pop (%r14); c: pop %r11; jmp *%r11",
              {"a": CFI, "b": "unsupported sp", "c": "unsupported sp"}),
}
AARCH64 = {
    "record": ("stp x29, x30, [sp, -32]!; a: mov x29, sp; b: bl other; ldp x29, x30, [sp], 32; "
               "c: ret", {"a": "cfa=sp+32 ra=[cfa-24] fp=[cfa-32]",
                          "b": "cfa=sp+32 ra=[cfa-24] fp=[cfa-32]", "c": CFI}),
    "no epilogue": ("stp x29, x30, [sp, -16]!; mov x29, sp; .cfi_def_cfa x29, 16; "
                    ".cfi_offset x29, -16; .cfi_offset x30, -8; a: ldp x29, x30, [sp], 16; b: ret",
                    {"a": CFI, "b": ENTRY["aarch64"]}),
    "link in a register": ("mov x22, x30; a: bl other; mov x30, x22; b: ret",
                           {"a": "cfa=sp+0 ra=x22 fp=same", "b": CFI}),
    "link in a scratch register": ("mov x9, x30; a: bl other; mov x30, x9; b: ret",
                                   {"a": NO_RULE, "b": CFI}),
    "fp as a counter": ("mov x29, 0; a: ret", {"a": "cfa=sp+0 ra=x30 fp=undefined"}),
    "link as a counter": ("fmov d7, x30; mov x30, 8; a: cbz x30, a; fmov x30, d7; b: ret",
                          {"a": NO_RULE, "b": CFI}),
    "shadow call stack": ("stp x29, x30, [sp, -16]!; bl other; ldp x29, x30, [sp], 16; "
                          "ldr x30, [x18, -8]!; a: ret", {"a": CFI}),
    "entered with a frame": (".cfi_offset x30, 8; a: bl other; ldp x17, x30, [sp], 16; br x16",
                             {"a": "cfa=sp+16 ra=[cfa-8] fp=same"}),
}

# CFI that is odd but true.
SOUND = {
    "cold part": ".cfi_def_cfa_offset 32; call other; .cfi_def_cfa_offset 48; call other; ud2",
    "unreachable": (f"{PUSH}; jz 1f; .cfi_remember_state; {POP}; 1: ret; .cfi_restore_state; "
                    "mov %eax, 0; .cfi_def_cfa_offset 64; call other"),
    "retpoline": "call 2f; 1: pause; lfence; jmp 1b; 2: .cfi_def_cfa_offset 16; "
                 "mov %rax, (%rsp); ret",
    "retpoline without CFI": "call 2f; 1: pause; lfence; jmp 1b; 2: mov %r11, (%rsp); ret",
    "jump by return": f"{PUSH}; ret",
    "coroutine": f"{PUSH}; mov %rsp, (%rdi); mov (%rsi), %rsp; {POP}; ret",
    "longjmp": ".cfi_def_cfa rdi, 0; .cfi_offset rip, 56; mov 8(%rdi), %rbp; mov 48(%rdi), %rsp; "
               "mov 56(%rdi), %rdi; jmp *%rdi",
    "signal frame": ".cfi_signal_frame; .cfi_def_cfa rbx, 16; mov %rdi, %rbx; mov %rdi, %rbp; ret",
    "vfork": "pop %rdi; .cfi_def_cfa_offset 0; .cfi_register rip, rdi; syscall; push %rdi; "
             ".cfi_def_cfa_offset 8; .cfi_offset rip, -8; ret",
}


def library(body, machine="x86_64", around=("", "")):
    return assemble(f"{around[0]}; .cfi_startproc; {body}; .cfi_endproc; {around[1]}\n"
                    "other: .cfi_startproc; ret; .cfi_endproc\n", machine)


FLAT = library(f"push %rbp; a: {WORK}; pop %rbp; ret")
INLINE = library(f"{PUSH}; {WORK}; pushf; a: popf; {POP}; ret")


class Repair(RulesTest):
    def at_a(self, target, elf, *options):
        return self.answers(target, [symbols(elf)["a"]], options)[0]

    def checked(self, target):
        return json.loads(self.deltac("info", "--json", target).stdout)["files"][0]["cfi_checked"]

    def test_false_cfi(self):
        for machine, cases in ("x86_64", X86_64), ("aarch64", AARCH64):
            for name, (body, answers) in cases.items():
                with self.subTest(f"{machine} {name}"):
                    elf = library(body, machine)
                    where = symbols(elf)
                    self.assert_answers(elf, where, {
                        label: f"{answer} repaired" if answer else
                        self.answers(elf, [where[label]])[0]
                        for label, answer in answers.items()}, ["--thorough"])

    def test_true_cfi_stays(self):
        """Also where a fault elsewhere in the function has it analysed."""
        for name, body in SOUND.items():
            for fault in "", "; .cfi_def_cfa rsp, 8; ud2; a: pushf; popf; ret":
                with self.subTest(name, fault=bool(fault)):
                    elf = library(body + fault)
                    end = symbols(elf).get("a", symbols(elf)["other"])
                    rows = self.deltac("dump", "--thorough", elf).stdout.splitlines()
                    self.assertEqual([row for row in rows if row.endswith(" repaired") and
                                      int(row.split()[0], 16) < end], [])

    def test_a_default_build_checks_assembly_and_what_is_near_a_fault(self):
        self.assertEqual(self.at_a(FLAT, FLAT), f"{x86(16, '[cfa-16]')} repaired")
        self.assertEqual(self.at_a(INLINE, INLINE), x86(16))
        both = library(f"{PUSH}; pushf; a: popf; {POP}; ret; .cfi_endproc; .cfi_startproc; "
                       f"push %rax; {WORK}; pop %rax; ret")
        self.assertEqual(self.at_a(both, both), f"{x86(24)} repaired")

    def test_debug_frame(self):
        elf = library(f"push %rax; a: {WORK}; pop %rax; ret",
                      around=(".cfi_sections .debug_frame", ""))
        self.assertEqual(self.at_a(elf, elf), f"{x86(16)} repaired")

    def test_a_thorough_blob_replaces_a_default_one_and_stays(self):
        blob = self.stored_blob(INLINE)
        for options, checked in [(["--no-infer"], "none"), ([], "assembly"),
                                 (["--thorough"], "all"), ([], "all"), (["--no-infer"], "all")]:
            self.deltac("build", *options, INLINE)
            self.assertEqual(self.checked(blob), checked)
        self.assertEqual(self.at_a(INLINE, INLINE), f"{x86(24)} repaired")

    def test_sidecars_are_thorough(self):
        (self.dir / "root").mkdir()
        shutil.copy(INLINE, self.dir / "root")
        self.deltac("sidecar", "--package", "p", "root")
        blob, = (self.dir / "root").rglob("*.deltac")
        self.assertEqual(self.at_a(blob, INLINE), f"{x86(24)} repaired")

    def test_no_infer_has_the_cfi_although_the_store_has_the_repair(self):
        self.deltac("build", FLAT)
        self.assertEqual(self.at_a(FLAT, FLAT, "--no-infer"), ENTRY["x86_64"])
        self.assertEqual(self.at_a(self.stored_blob(FLAT), FLAT, "--no-infer"), "none")
        self.assertIn("repaired", self.at_a(self.stored_blob(FLAT), FLAT))

    def test_validate_counts_repairs_apart(self):
        done = self.deltac("validate", "--json", self.build(FLAT), "--against", FLAT)
        verdict = json.loads(done.stdout)["files"][0]["libdw"]
        self.assertEqual([verdict[f"{name}_bytes"] for name in ("exact", "repaired", "wrong")],
                         [3, 65, 0])

    def test_audit_says_what_became_of_each_fault(self):
        for elf, options, said, repaired in [
                (FLAT, [], "; repaired\n", True), (FLAT, ["--no-infer"], "; not repaired\n", False),
                (INLINE, [], "; repaired with --thorough\n", False),
                (INLINE, ["--thorough"], "; repaired\n", True)]:
            with self.subTest(options=options, said=said):
                self.assertIn(said, self.deltac("audit", *options, elf).stdout)
                report = json.loads(self.deltac("audit", "--json", *options, elf).stdout)
                self.assertEqual([c["repaired"] for c in report["files"][0]["contradictions"]],
                                 [repaired])

    def test_ocaml_keeps_no_frame_pointer(self):
        """A function that never touches rbp may be tail-called by one that has."""
        names = "camlMain__code_begin camlMain__code_end caml_system__code_begin " \
                "caml_system__code_end".split()
        elf = assemble(f".globl caml_program, {', '.join(names)}\n"
                       f"caml_program: {names[0]}: .cfi_startproc; a: ret; "
                       f".cfi_endproc; {names[1]}: {names[2]}: .cfi_startproc; push %rbp; "
                       ".cfi_adjust_cfa_offset 8; b: call *%rax; pop %rbp; "
                       f".cfi_adjust_cfa_offset -8; ret; .cfi_endproc; {names[3]}: .cfi_startproc; "
                       "c: ret; .cfi_endproc\n")
        self.assert_answers(elf, symbols(elf), {"a": f"{x86(8, 'undefined')} repaired",
                                                "b": f"{x86(16, '[cfa-16]')} repaired",
                                                "c": x86(8)}, ())

    def test_debians_libraries(self):
        for elf, rule in [(LIBC.with_name("libcrypto.so.3"), x86(8, "undefined")),
                          (ARM_LIBC.with_name("ld-linux-aarch64.so.1"), r"cfa=sp+224 ra=[cfa-8]")]:
            with self.subTest(elf.name):
                self.assertRegex(self.deltac("dump", elf).stdout, re.escape(rule) + ".* repaired")

"""deltac audit FILE|DIR."""
# Needs: binutils-aarch64-linux-gnu gcc-aarch64-linux-gnu libc6-dev-arm64-cross

import json

from harness.command import CommandTest
from harness.inputs import LIBSTDCXX, assemble, symbols
from harness.programs import SOURCES
from harness.recipes import make


def function(name, body, described=True):
    body = f".cfi_startproc; {body}; .cfi_endproc" if described else body
    return f".p2align 4; .type {name}, %function; {name}: {body}; .size {name}, . - {name}\n"


SOUND = function("sound", "push %rbx; .cfi_adjust_cfa_offset 8; pop %rbx; "
                          ".cfi_adjust_cfa_offset -8; ret")
# 3 bytes with a rule, 3 whose rule can be inferred, 4 and 10 with none, and 5 unsupported.
HOLES = (SOUND + function("bare", "push %rax; pop %rax; ret", False) +
         function("small", "mov %rdi, %rsp; ret", False) +
         function("large", ".fill 9, 1, 0x50; ret", False) +
         function("odd", ".cfi_escape 0x0f, 3, 0x77, 0, 0x1f; .fill 4, 1, 0xfc; ret"))

# (machine, code with the fault at `here`, what is said of it)
FAULTS = [
    ("x86_64", "here: push %rbx; ud2", r"changes by \+8 bytes, but by \+0"),
    ("x86_64", "here: sub $24, %rsp; .cfi_adjust_cfa_offset 16; ud2",
     r"by \+24 bytes, but by \+16"),
    ("x86_64", ".cfi_def_cfa_offset 16; here: ret", "returns while the CFI has a frame"),
    ("x86_64", "here: mov %rdi, %rbp; ret", "changes the frame pointer"),
    ("aarch64", "here: stp x29, x30, [sp, -32]!; brk 0", r"changes by \+32 bytes, but by \+0"),
    ("aarch64", ".cfi_def_cfa_offset 16; here: ret", "returns while the CFI has a frame"),
    ("aarch64", "here: mov x29, x0; ret", "changes the frame pointer"),
]


class AuditFiles(CommandTest):
    def audit(self, *args, **options):
        return json.loads(self.deltac("audit", "--json", *args, **options).stdout)

    def test_gaps_come_largest_first(self):
        report, = self.audit(assemble(function("small", "push %rax; ret", False) + SOUND +
                                      function("large", ".fill 40, 1, 0x50; ret", False)))["files"]
        self.assertEqual([gap["function"] for gap in report["gaps"]], ["large", "small"])
        self.assertEqual(report["gaps"][0]["bytes"], 41)

    def test_unsupported_rules_have_a_reason(self):
        elf = assemble(HOLES)
        self.assertEqual(self.audit(elf)["files"][0]["unsupported"], [
            {"address": hex(symbols(elf)["odd"]), "function": "odd", "bytes": 5, "reason": "cfa"}])
        self.assertRegex(self.deltac("audit", elf).stdout,
                         r"no rule:\n.* small\+0x0: \d+ bytes\n"
                         r"  unsupported:\n.* odd\+0x0: 5 bytes, for reason cfa\n")

    def test_long_lists_are_cut(self):
        elf = assemble("".join(function(f"bad{i}", "push %rax; ret", False) +
                               function(f"good{i}", "ret") for i in range(12)))
        self.assertIn("10 of 12", self.deltac("audit", elf).stdout)
        self.assertEqual(self.deltac("audit", "--long", elf).stdout.count(" bad"), 12)

    def test_contradictions_fail_only_when_strict(self):
        for machine, code, fault in FAULTS:
            with self.subTest(code):
                elf = assemble(function("faulty", code), machine)
                found, = self.audit(elf)["files"][0]["contradictions"]
                self.assertEqual((found["address"], found["function"]),
                                 (hex(symbols(elf)["here"]), "faulty"))
                self.assertRegex(found["fault"], fault)
                self.assertRegex(self.deltac("audit", "--strict", elf, status=1).stdout, fault)

    def test_compilers_raise_no_alarm(self):
        programs = [make(f"{compiler} -O2 {SOURCES}/deep.c")
                    for compiler in ("gcc", "clang", "aarch64-linux-gnu-gcc")]
        self.assertEqual(self.audit("--strict", LIBSTDCXX, *programs) | {"files": None},
                         {"files": None, "audited": 4, "failed": 0, "below_minimum": 0,
                          "contradictions": 0, "repaired": 0})

    def test_minimum_counts_inferred_rules_but_no_padding(self):
        elf = assemble(SOUND + function("bare", "push %rax; pop %rax; ret", False))
        self.deltac("audit", "--min-coverage", "100", elf)
        self.deltac("audit", "--no-infer", "--min-coverage", "50", elf)
        self.assert_refused(["audit", "--no-infer", "--min-coverage", "50.1", elf], elf,
                            r"only 50\.00% .* minimum of 50\.1%")

    def test_folder(self):
        self.write("tree/sound", assemble(SOUND).read_bytes())
        self.write("tree/below/holes", assemble(HOLES).read_bytes())
        self.write("tree/notes.txt", b"not a program")
        report = self.audit("--min-coverage", "99", "tree", status=1)
        self.assertEqual({file["path"]: file["status"] for file in report["files"]
                          if file["status"] != "skipped"},
                         {"tree/sound": "ok", "tree/below/holes": "failed"})
        self.assertIn("2 audited, 0 failed, 0 below", self.deltac("audit", "tree").stdout)

    def test_bad_input(self):
        self.assert_refused(["audit", self.write("notes.txt", b"text" * 50)], "notes.txt", "ELF")
        self.assert_refused(["audit", "absent"], "absent", "No such file")
        for minimum in ("101", "-1", "most", "nan"):
            self.deltac("audit", f"--min-coverage={minimum}", assemble(SOUND), status=2)

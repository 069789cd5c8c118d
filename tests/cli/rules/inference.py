"""Rules for code that has no CFI: true where they are given, and `none` where in doubt."""
# Needs: binutils-aarch64-linux-gnu gcc-aarch64-linux-gnu libc6-dev-arm64-cross lld mold musl-tools

import json
import re
import subprocess

from harness.command import DELTAC, ROOT
from harness.inputs import assemble, expectations, fixture, fixture_names, symbols
from harness.programs import SOURCES
from harness.recipes import AFTER_PUSH, AT_ENTRY, RulesTest, addresses, make

ARM_GCC = "aarch64-linux-gnu-gcc"
ARM_CLANG = "clang --target=aarch64-linux-gnu"
ARM_AT_ENTRY = "cfa=sp+0 ra=x30 fp=same"
AFTER_TWO_PUSHES = "cfa=rsp+24 ra=[cfa-8] fp=same"


def flagged(answer):
    return answer if answer == "none" else f"{answer} inferred"


def instructions(elf, section, machine="x86_64"):
    """(address, text) of each."""
    listing = subprocess.run([f"{machine}-linux-gnu-objdump", "-d", "--no-show-raw-insn", "-j",
                              section, elf], stdout=subprocess.PIPE, text=True, check=True).stdout
    return [(int(at, 16), text) for at, text in re.findall(r"^ *(\w+):\t(.*)", listing, re.M)]


class Labels(RulesTest):
    def check(self, *link_flags, options=(), shown=flagged):
        names = fixture_names("inferred/*")
        self.assertTrue(names)
        for name in names:
            with self.subTest(name):
                entry = ("-e_start",) if name.endswith("roots.s") else ()
                labels = expectations(name, *entry)
                self.assert_answers(fixture(name, *entry, *link_flags),
                                    {label: at for label, at, _ in labels},
                                    {label: shown(answer) for label, _, answer in labels}, options)

    def test_with_symbols(self):
        self.check()

    def test_stripped(self):
        self.check("-s")

    def test_left_out_on_request(self):
        self.check(options=("--no-infer",), shown=lambda _: "none")

    def test_cfi_wins_even_when_wrong(self):
        elf = assemble("described: .cfi_startproc; push %rax; pushed: pop %rax; ret; .cfi_endproc\n"
                       "bare: push %rax; also_pushed: pop %rax; ret\n")
        self.assert_answers(elf, symbols(elf), {"pushed": AT_ENTRY,
                                                "also_pushed": flagged(AFTER_PUSH)}, ())
        info, = json.loads(self.deltac("info", "--json", elf).stdout)["files"]
        self.assertEqual(info["coverage"]["by_source"], {"eh_frame": 3, "inferred": 3})


class Stubs(RulesTest):
    def assert_code(self, elf, code, expected):
        self.assertEqual(self.answers(elf, [at for at, _ in code], ()),
                         list(map(flagged, expected)))

    def plt(self, recipe, machine="x86_64"):
        elf = make(f"{recipe} -O2 -Wl,-z,lazy hello.c")
        code = instructions(elf, ".plt", machine)
        return elf, [(at, text) for at, text in code if not re.search("nop|int3|xchg", text)]

    def test_classic_plts(self):
        """The header is entered with one word pushed, and each slot jumps, pushes and jumps."""
        for linker in ("-fuse-ld=lld", "-Wl,--no-ld-generated-unwind-info"):
            with self.subTest(linker):
                elf, code = self.plt(f"gcc {linker}")
                self.assert_code(elf, code, [AFTER_PUSH, AFTER_TWO_PUSHES] +
                                 [AT_ENTRY, AT_ENTRY, AFTER_PUSH] * (len(code) // 3))

    def test_mold_plt(self):
        """Only the header pushes."""
        elf, code = self.plt("gcc -fuse-ld=mold")
        self.assert_code(elf, code, [AT_ENTRY, AT_ENTRY, AFTER_PUSH, AFTER_TWO_PUSHES] +
                         [AT_ENTRY] * (len(code) - 4))

    def test_aarch64_plts(self):
        for recipe in (ARM_GCC, f"{ARM_CLANG} -fuse-ld=lld"):
            with self.subTest(recipe):
                elf, code = self.plt(recipe, "aarch64")
                self.assert_code(elf, code, [ARM_AT_ENTRY] + ["cfa=sp+16 ra=[cfa-8] fp=same"] * 4 +
                                 [ARM_AT_ENTRY] * (len(code) - 5))

    def test_entries_and_threads_are_roots(self):
        """Each thread-making function has some bytes for the parent and some for the child."""
        for compiler, tools, at_entry in (("gcc", "", AT_ENTRY), ("musl-gcc", "", AT_ENTRY),
                                          (ARM_GCC, "aarch64-linux-gnu-", ARM_AT_ENTRY)):
            with self.subTest(compiler):
                elf = make(f"{compiler} -O2 -static -Wl,-u,__clone hello.c; "
                           f"{tools}objcopy -R .eh_frame a.out 2>/dev/null")
                where = addresses(elf)
                self.assert_answers(elf, where, {"_start": "stop inferred",
                                                 "__clone": flagged(at_entry)}, ())
                end = min(at for at in where.values()
                          if at > where.get("thread_start", where["__clone"]))
                self.assertIn("stop inferred", self.answers(elf, range(where["__clone"], end), ()))

    def test_start_up_code(self):
        for compiler, answer, names in (
                ("gcc", AT_ENTRY, ("_init", "_fini", "frame_dummy", "register_tm_clones")),
                (ARM_GCC, ARM_AT_ENTRY, ("_init", "_fini"))):
            with self.subTest(compiler):
                elf = make(f"{compiler} -O2 hello.c")
                self.assert_answers(elf, addresses(elf), dict.fromkeys(names, flagged(answer)), ())


class Compilers(RulesTest):
    def test_removed_cfi_is_found_again(self):
        for compiler, options in (("gcc -O2", ()), ("gcc -Os -fstack-clash-protection", ()),
                                  ("clang -O2", ()), (f"{ARM_GCC} -O2", ()),
                                  (f"{ARM_CLANG} -O2", ("--calls-only",))):
            with self.subTest(compiler):
                report = subprocess.run(
                    [ROOT / "bench/inference", "--deltac", DELTAC, "--show", "differs", *options,
                     make(f"{compiler} {SOURCES}/deep.c")],
                    stdout=subprocess.PIPE, text=True, check=True, env=self.env).stdout
                _, *right, no_fp, differs, none = map(int, report.splitlines()[-2].split()[:-1])
                self.assertGreater(sum(right), 15)
                self.assertGreaterEqual(sum(right) / (sum(right) + none), 0.95, report)
                self.assertEqual((no_fp, differs), (0, 0), report)


class AwkwardCode(RulesTest):
    """Each would overflow the stack or fill memory, were the analysis not bounded."""

    def answer_after(self, body):
        elf = assemble(f"{body}\n.p2align 4\n.globl last\n.type last, @function\nlast: ret\n")
        return self.answers(elf, [symbols(elf)["last"]], ())

    def test_the_rest_of_the_file_is_unharmed(self):
        for name, body in {
            "deep calls": ".rept 20000\npush %rax; call 1f; pop %rax; ret; 1:\n.endr\nret",
            "many joins": ".rept 100000\nje 1f; inc %eax; 1:\n.endr\nret",
            "one byte": ".fill 300000, 1, 0x74",
            "endless pushes": ".fill 300000, 1, 0x50",
        }.items():
            with self.subTest(name):
                self.assertEqual(self.answer_after(body), [flagged(AT_ENTRY)])

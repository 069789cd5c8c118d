"""Go programs get exact rules from .gopclntab. $DELTAC_TEST_GO names another go to test with."""
# Needs: binutils-aarch64-linux-gnu gcc-aarch64-linux-gnu golang-go libc6-dev-arm64-cross llvm

import os
import re
import shlex
from bisect import bisect_right
from collections import Counter
from functools import cache

from harness.command import DELTAC
from harness.inputs import patched, section_bounds
from harness.names import with_go_records_changed
from harness.recipes import AT_ENTRY, RulesTest, addresses, make
from witness.go_code import follow, functions, places
from witness.readelf import expected_ranges

GO = os.environ.get("DELTAC_TEST_GO", "go")
TRIPLETS = {"amd64": "x86_64-linux-gnu", "arm64": "aarch64-linux-gnu"}
# The first garbles the section names of what Go 1.19 linked itself; the program still runs.
LLVM_STRIPS = ("llvm-objcopy --strip-all a.out", "llvm-objcopy --strip-sections a.out")

# name: (architecture, source, flags of `go build`, flags of its linker)
PROGRAMS = {
    f"{arch} {kind}": (arch, *recipe) for arch in TRIPLETS for kind, recipe in {
        "pure": ("pure.go", "", ""),
        "PIE": ("pure.go", "-buildmode=pie", ""),
        "cgo": ("cgo.go", "", "-linkmode=external"),
    }.items()
}

ROOTS = ("runtime.goexit", "runtime.mstart", "runtime.rt0_go")
# What these call through a register or by this name runs at the base of another stack.
# morestack does so for a goroutine, so it is no root.
NEW_STACKS = {"runtime.mcall": ("", "stop"), "runtime.clone": ("", "stop"),
              "runtime.morestack": ("runtime.newstack", "unsupported switch")}
# These call on another stack and come back.
SWITCHES = ("runtime.systemstack", "runtime.asmcgocall")
RULE = re.compile(r"cfa=(\w+)\+(\d+) ra=(\S+) fp=(\S+)")


def program(name, linker_flags=""):
    arch, source, flags, own_linker_flags = PROGRAMS[name]
    return make(f"GOCACHE={shlex.quote(str(DELTAC.parent / 'go-cache'))} GOFLAGS= GOENV=off "
                f"GOTOOLCHAIN=local GOARCH={arch} CGO_ENABLED={int(source == 'cgo.go')} "
                f"CC={TRIPLETS[arch]}-gcc {shlex.quote(GO)} build -trimpath {flags} "
                f"-ldflags='{own_linker_flags} {linker_flags}' -o a.out {source}")


@cache
def go_functions(elf):
    """An assembly function takes the plain name from its wrapper, which is left as NAME.wrapper."""
    found = dict(functions(elf))
    return {f"{name}.wrapper" if f"{name}.abi0" in found else name.removesuffix(".abi0"): code
            for name, code in found.items()}


def answerer(ranges):
    starts = [start for start, _, _ in ranges]

    def answer(at):
        start, end, text = ranges[bisect_right(starts, at) - 1]
        return text if start <= at < end else "none"
    return answer


class Go(RulesTest):
    def judge(self, elf, rows, is_arm):
        """Count the instructions of Go functions by outcome; give each function's first error."""
        ours, theirs = answerer(rows), answerer(expected_ranges(elf))
        text = range(addresses(elf)["runtime.text"], addresses(elf)["runtime.etext"])
        counts, wrong = Counter(), {}

        @cache
        def stated_depth(at):
            return int(match[2]) if (match := RULE.match(theirs(at))) else 0

        for name, code in go_functions(elf).items():
            if not code or code[0][0] not in text or theirs(code[0][0]) == "none":
                continue
            for at, (depth, held) in follow(code, is_arm, stated_depth).items():
                rule = RULE.fullmatch(ours(at))
                if theirs(at) == "none":
                    continue
                if not rule:
                    counts[f"{name}: {ours(at)}"] += 1
                    continue
                fp, ra = places(held, "fp") or {"undefined"}, places(held, "ra")
                # The frame pointer points at the slot of its caller's.
                cfa_is_right = (int(rule[2]) == depth if rule[1] in ("rsp", "sp")
                                else rule[4] == f"[cfa-{rule[2]}]")
                if cfa_is_right and rule[3] in ra and rule[4] in fp:
                    counts["exact" if depth == stated_depth(at) else f"{name}: corrected"] += 1
                else:
                    wrong.setdefault(name, f"{at:#x} {name}: {rule[0]}; the code says "
                                           f"+{depth} ra={ra} fp={fp}")
        return counts, wrong

    def test_every_instruction(self):
        for name, (arch, *_) in PROGRAMS.items():
            with self.subTest(name):
                counts, wrong = self.judge(program(name), self.rows(program(name)), arch == "arm64")
                print(f"# {name}: {counts['exact']} of {counts.total()} instructions exact")
                self.assertEqual(len(wrong), 0, "\n".join(["", *wrong.values()]))
                self.assertGreater(counts["exact"], 0.99 * counts.total(), counts)
                self.assertEqual([kind for kind in counts if kind.endswith(": none")], [])

    def test_stripped(self):
        for name in PROGRAMS:
            whole = program(name)
            for change in (f"{TRIPLETS[PROGRAMS[name][0]]}-strip a.out", *LLVM_STRIPS):
                with self.subTest(f"{name}: {change}"):
                    self.assertEqual(self.go_rows(make(change, whole)), self.go_rows(whole))

    def go_rows(self, elf):
        rows = [row for row in self.rows(elf, "--long") if row[2].endswith(" go")]
        self.assertTrue(rows)
        return rows

    def test_stripped_by_the_linker(self):
        for name in ("amd64 pure", "arm64 pure"):
            with self.subTest(name):
                elf = program(name, "-s -w")
                self.assertEqual(self.go_rows(elf), self.go_rows(program(name)))
                self.assertEqual(self.deltac("build", "--no-infer", elf).stderr, "")

    def test_debug_frame_stands_in_for_an_unknown_table(self):
        for name in ("amd64 pure", "arm64 pure", "amd64 cgo"):
            elf = program(name)
            unknown = patched(elf.read_bytes(), section_bounds(elf, ".gopclntab")[0], b"\xf7")
            for change, data in (("magic", unknown), ("records", with_go_records_changed(elf, 16))):
                with self.subTest(f"{name}: {change}"):
                    changed = self.write("changed", data)
                    self.assertEqual(self.go_rows(changed), self.go_rows(elf))
                    self.deltac("validate", self.build(changed), "--against", changed)

    def test_unknown_table_and_no_debug_frame(self):
        elf = self.write("changed", with_go_records_changed(program("amd64 pure", "-s -w"), 16))
        done = self.deltac("dump", "--no-infer", elf)
        self.assertEqual(done.stdout, "")
        self.assertIn("of an unknown version", done.stderr)

    def test_roots_switches_and_signal_returns(self):
        for name, (arch, *_) in PROGRAMS.items():
            with self.subTest(name):
                answer = answerer(self.rows(program(name)))
                found = {function: {answer(at) for at, _, _ in code}
                         for function, code in go_functions(program(name)).items()
                         if function in ROOTS + SWITCHES or "sigreturn" in function}
                for function in ROOTS:
                    self.assertIn("stop", found[function], function)
                for function in SWITCHES:
                    self.assertRegex("\n".join(found[function]),
                                     "unsupported switch|cfa=(rbp|x29)", function)
                if arch == "amd64":
                    trampoline, = (f for f in found if f.startswith("runtime.sigreturn"))
                    self.assertIn("signal", found[trampoline])

    def test_calls_at_the_base_of_a_new_stack(self):
        for name in ("amd64 pure", "arm64 pure"):
            answer = answerer(self.rows(program(name)))
            for function, (callee, expected) in NEW_STACKS.items():
                with self.subTest(f"{name} {function}"):
                    pattern = f"<{callee}" if callee else r"^(\*%r\w+|x\d+)$"
                    calls = [at for at, mnemonic, operands in go_functions(program(name))[function]
                             if mnemonic in ("call", "bl", "blr") and re.search(pattern, operands)]
                    self.assertEqual(set(map(answer, calls)), {expected})

    def test_cgo_has_both_sources(self):
        for name, entry in (("amd64 cgo", AT_ENTRY), ("arm64 cgo", "cfa=sp+0 ra=x30 fp=same")):
            with self.subTest(name):
                elf = make("llvm-objcopy --strip-all a.out", program(name))
                self.assert_answers(elf, addresses(program(name)),
                                    {"in_c": f"{entry} eh_frame", "main.leaf": f"{entry} go"},
                                    ("--no-infer", "--long"))
                self.deltac("validate", self.build(elf), "--against", elf)

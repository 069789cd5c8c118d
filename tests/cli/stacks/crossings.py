"""Stacks that need more than sp and fp: assumed registers, other stacks, coroutines and clone.

$DELTAC_TEST_GO names another go to test with.
"""
# Needs: binutils-aarch64-linux-gnu gcc-aarch64-linux-gnu gdb golang-go libboost-context-dev
# Needs: libc6-dev-arm64-cross musl-tools

import os
import re
import shlex
import struct
import subprocess

import xxhash

from harness.command import DELTAC, HANG_SECONDS
from harness.programs import ANY, FLAGS, MAIN, SOURCES, ProfileTest, named
from harness.recipes import addresses, make
from harness.targets import StackTest, functions, wait_until
from witness import blob

LAYOUTS = ("native", "otel-2024", "otel-2026")
GUESS = r"_\[fp\]"
GUESSED_MAIN = f"_start{GUESS};(?:[^;]+{GUESS};){{2}}main{GUESS}"
HINTS_SECTION = 0x82
ATTEMPTS = 20

# scene: (how the walk ends, the callers of forever)
SCENES = {
    "kept": ("root", f"{GUESSED_MAIN};cfa_in_register;relay"),
    "kept-ra": ("root", f"{GUESSED_MAIN};ra_in_register;relay"),
    "clobbered": ("no-register", "cfa_in_register;relay"),
    # These frames are false, and no check can tell; none may pass for sure.
    "stale": ("bad-address", f"(?:bygone{GUESS};)+cfa_in_register;relay"),
    "lower": ("root", f"{MAIN};marked;managed;marked"),
    "unmarked": ("no-progress", "unmarked"),
    "saved-sp": ("root", f"{GUESSED_MAIN};marked{GUESS};managed{GUESS};saved_sp"),
    "loop": ("no-progress", "looping(?:;looping){1,7}"),
    "coroutine": ("root", f"{ANY}body"),
    "planted": ("root", "plant;body"),
    "damaged": ("no-rule", f"{ANY}body"),
    # Here the interrupted frame's own return address follows no call.
    "pushed": ("root", f"{MAIN};by_jump"),
    "handler": ("root", f"{MAIN}(?:;[^;]+)+"),
    "context": ("root", "[^;]+"),
}
FALSE_SCENES = ("false-cfi", "false-entry")


def crossings(compiler="gcc", flags=""):
    return named("crossings", f"{compiler} {FLAGS} {flags} -D_GNU_SOURCE {SOURCES}/crossings.c")


def spawner(compiler):
    return named("spawner", f"{compiler} {FLAGS} -pthread {SOURCES}/spawner.c")


def switches():
    cache = shlex.quote(str(DELTAC.parent / "go-cache"))
    go = shlex.quote(os.environ.get("DELTAC_TEST_GO", "go"))
    return make(f"GOCACHE={cache} GOFLAGS= GOENV=off GOTOOLCHAIN=local CGO_ENABLED=1 CC=gcc "
                f"{go} build -o switches {SOURCES}/switches.go").with_name("switches")


class Stack(StackTest):
    def in_leaf(self, *command, options=()):
        """The only thread, once it has come to forever()."""
        child = self.start(*command, states="R")
        wait_until(lambda: functions(self.stacks(*options, child.pid)[0])[0] == "forever")
        # That run may have read the mappings before the last was made.
        [thread] = self.stacks(*options, child.pid)
        child.kill()
        return thread

    def check(self, program, scene):
        end, callers = SCENES[scene]
        thread = self.in_leaf(program, scene)
        folded = ";".join(f"{frame['function']}{'_[fp]' * frame['guessed']}"
                          for frame in reversed(thread["frames"]))
        self.assertRegex(folded, rf"\A{callers};forever\Z")
        self.assertEqual(thread["end"], end)

    def test_scenes(self):
        for scene in SCENES:
            with self.subTest(scene):
                self.check(crossings(), scene)

    def test_false_return_address_gives_no_caller(self):
        for scene in FALSE_SCENES:
            with self.subTest(scene):
                thread = self.in_leaf(crossings(), scene, options=["--no-infer"])
                self.assertEqual((thread["end"], functions(thread)), ("no-call", ["forever"]))

    def test_generated_code_may_set_any_return_address(self):
        thread = self.in_leaf(crossings(), "generated")
        self.assertEqual(functions(thread)[:3], ["forever", None, "from_generated_code"])

    def test_coroutine_in_a_static_program(self):
        self.check(crossings(flags="-static"), "coroutine")

    def test_boost_context(self):
        for link in ("-lboost_context", "-l:libboost_context.a"):
            with self.subTest(link):
                thread = self.in_leaf(make(f"g++ {FLAGS} {SOURCES}/fiber.cc {link}"))
                self.assertEqual(thread["end"], "root")
                self.assertEqual(functions(thread)[-1], "make_fcontext")

    def test_parent_asleep_in_clone(self):
        child = self.start(crossings(), "vfork", states="D")
        [thread] = self.whole_stacks(child.pid)
        self.assertRegex(" ".join(map(str, functions(thread))), r"\A\w*clone main .* _start\Z")

    def test_both_threads_just_after_clone(self):
        script = ("catch syscall clone clone3", "run", "continue", "gcore parent", "delete",
                  "break *$pc if $rax == 0", "continue", "gcore child")
        for compiler in ("gcc", "musl-gcc"):
            with self.subTest(compiler):
                subprocess.run(["gdb", "-nx", "-batch", *(f"-ex={line}" for line in script),
                                spawner(compiler)], cwd=self.dir, env={"PATH": "/usr/bin"},
                               capture_output=True, check=True, timeout=HANG_SECONDS)
                at_call = self.stacks("--core", "parent")
                parent = next(thread for thread in at_call if "main" in functions(thread))
                child = next(thread for thread in self.stacks("--core", "child")
                             if thread["tid"] != parent["tid"]
                             and thread["frames"][0] == parent["frames"][0])
                self.assertEqual((parent["end"], child["end"], len(child["frames"])),
                                 ("root", "root", 1))


class Blobs(StackTest):
    def test_hints_are_in_an_optional_section(self):
        """The spec's reader skips it, as 0.1.0's does, though two rules differ only by a hint."""
        for compiler in ("gcc", "aarch64-linux-gnu-gcc"):
            with self.subTest(compiler):
                elf = crossings(compiler)
                path = self.build(elf)
                read = blob.read(path.read_bytes())
                self.assertIn(HINTS_SECTION, read.tags)
                self.assertEqual(read.header.version, 1)
                self.deltac("validate", path, "--against", elf)

    def with_hints(self, contents):
        """The blob of a file without hints, with a hints section added."""
        data = bytearray(self.build(make("gcc -O2 hello.c")).read_bytes())
        data += bytes([HINTS_SECTION, len(contents)]) + contents
        struct.pack_into("<I", data, 20, len(data))
        struct.pack_into("<Q", data, 8, xxhash.xxh3_64_intdigest(data[16:]))
        return self.write("hinted.deltac", data)

    def test_unknown_and_unsuited_hints_change_nothing(self):
        for hint in (0, 3, 200):
            with self.subTest(hint):
                hinted = self.with_hints(bytes([0, 0xff, 0xff, 0x7f, hint]))
                self.assertEqual(self.deltac("dump", hinted).stdout,
                                 self.deltac("dump", "out.deltac").stdout)

    def test_damaged_hints(self):
        for name, contents in (("cut short", b"\x01\x01"), ("empty", b"\x01\x00\x01"),
                               ("too far", b"\xff" * 9 + b"\x01\x01\x01")):
            with self.subTest(name):
                hinted = self.with_hints(contents)
                self.assert_refused(["dump", hinted], hinted, "a hint's range is impossible")

    def test_root_before_the_trampoline_of_each_machine(self):
        for compiler, name in (("gcc", "__start_context"),
                               ("aarch64-linux-gnu-gcc", "__startcontext")):
            with self.subTest(compiler):
                elf = crossings(compiler, "-static")
                tools = compiler.removesuffix("gcc")
                at, answer = addresses(elf)[name] - 1, "stop inferred"
                # From glibc 2.41, aarch64's trampoline calls the coroutine, and its CFI has a root.
                code = subprocess.check_output(
                    [f"{tools}objdump", f"--disassemble={name}", elf], text=True)
                if call := re.search(r"(\w+):.*\tblr\tx20", code):
                    at, answer = int(call[1], 16) + 3, "stop"
                stripped = make(f"{tools}strip a.out", elf)
                self.assertEqual(self.deltac("lookup", stripped, hex(at)).stdout,
                                 f"{at:#x} {answer}\n")


class Profile(ProfileTest):
    def sample(self, command, mark, *options):
        """Stacks of a running process, some of which have the mark."""
        child = self.start(*command)
        # On a busy host it may not run at all in so short a time.
        for _ in range(ATTEMPTS):
            _, stacks = self.profile(*options, "-F", "4999", "--pid", str(child.pid),
                                     "--duration", "0.2")
            if any(re.search(mark, stack) for stack in stacks):
                break
        child.kill()
        return stacks

    def check(self, scene, end, callers, *options):
        stacks = self.sample([crossings(), scene], "forever$", *options)
        lost = "" if end == "root" else rf"\[incomplete: {end}\];"
        self.assert_stacks(stacks, "forever$", f"crossings;{lost}{callers};forever")

    def test_scenes(self):
        for scene, (end, callers) in SCENES.items():
            with self.subTest(scene):
                self.check(scene, end, callers)

    def test_false_return_address_gives_no_caller(self):
        for scene in FALSE_SCENES:
            with self.subTest(scene):
                stacks = self.sample([crossings(), scene], "forever$", "--no-infer")
                self.assert_stacks(stacks, "forever$", r"crossings;\[incomplete: no-call\];forever")

    def test_generated_code_may_set_any_return_address(self):
        self.assert_stacks(self.sample([crossings(), "generated"], "forever$"), "forever$",
                           rf"crossings;.*from_generated_code{GUESS};\[unknown\];forever")

    def test_opentelemetry_layouts(self):
        for layout in LAYOUTS[1:]:
            for scene in ("kept", "clobbered", "coroutine", "planted", "context"):
                with self.subTest(f"{layout} {scene}"):
                    self.check(scene, *SCENES[scene], "--layout", layout)
            # They hold no hints, so a step down the stack is a guess.
            with self.subTest(f"{layout} lower"):
                self.check("lower", "root", f"{MAIN};marked;managed{GUESS};marked",
                           "--layout", layout)

    def test_clone(self):
        for compiler, layout in (*(("gcc", layout) for layout in LAYOUTS), ("musl-gcc", "native")):
            with self.subTest(f"{compiler} {layout}"):
                stacks = self.sample([spawner(compiler)], r"kernel_clone_\[k\]", "--layout", layout)
                self.assert_stacks(stacks, r"kernel_clone_\[k\]",
                                   f"spawner;[^[].*;main;{ANY}*pthread_create.*")

    def go_stacks(self, scene, mark):
        stacks = self.sample([switches(), scene], mark)
        return {re.sub(r"\.abi0|runtime\.", "", stack): count for stack, count in stacks.items()}

    def test_go_morestack(self):
        stacks = self.go_stacks("morestack", "main.grower;.*copystack")
        self.assert_stacks(stacks, "^switches;[^[].*copystack",
                           r"switches;goexit;.*;morestack;newstack;.*")
        self.assert_stacks(stacks, r"main\.deep.*copystack",
                           rf"switches;goexit;{ANY}main\.grower;(?:main\.deep;)*main\.deep{GUESS};"
                           "morestack;newstack;copystack.*")
        self.assertEqual([stack for stack in stacks if stack.startswith("switches;morestack")], [])

    def test_go_systemstack(self):
        stacks = self.go_stacks("systemstack", "readmemstats_m")
        self.assert_stacks(stacks, "readmemstats_m",
                           r"switches;goexit;main;main\.main;main\.readStats;ReadMemStats;"
                           r"systemstack;ReadMemStats\.func1;readmemstats_m.*")

    def test_go_cgocall(self):
        self.assert_stacks(self.go_stacks("cgocall", "in_c$"), ";in_c$",
                           r"switches;goexit;main;main\.main;main\.callC;main\._Cfunc_in_c;cgocall;"
                           f"asmcgocall;{ANY}*in_c")

"""Ruby's frames in `profile`, `stack` and deltac_trace are those of its own backtraces."""
# Needs: gdb golang-go ruby

import re
import subprocess
from functools import cache
from pathlib import Path

from harness.command import HANG_SECONDS, ROOT
from harness.inputs import LIBC
from harness.programs import named, samples_in
from harness.runtimes import (AT_POINTS, RuntimeProfileTest, RuntimeStackTest, RuntimeTraceTest,
                              for_each_build, interpreted_frames)

RUBY = "/usr/bin/ruby"
POINTS = ROOT / "tests/ruby/points.rb"
BUSY = ROOT / "tests/ruby/busy.rb"
YJIT = "--yjit-call-threshold=1", "--yjit-exec-mem-size=16"
NATIVE = r"(?:[^;]+(?<!_\[rb\]);)"


@cache
def ask(ruby, expression):
    return subprocess.check_output([ruby, *YJIT, "-e", f"print(({expression}))"],
                                   stderr=subprocess.DEVNULL, text=True)


def modes(ruby):
    """The command for the interpreter alone; and for YJIT, if the build has it."""
    has_yjit = ask(ruby, "defined?(RubyVM::YJIT) && RubyVM::YJIT.enabled?") == "true"
    return [(ruby,), (ruby, *YJIT)][:1 + has_yjit]


def library(ruby):
    return Path(ask(ruby, r"File.read('/proc/self/maps')[%r{/\S*/libruby\S*}]"))


def ruby_frames(stack):
    return re.findall(r"(?:^|;)([^;]+) \([^;]*\)_\[rb\](?=;|$)", stack)


def loop_of(stacks):
    """A pattern for rb_vm_exec. Where that has no symbol, it is the function that runs <main>."""
    text = "\n".join(stacks)
    if "rb_vm_exec" in text:
        return "rb_vm_exec"
    [name] = set(re.findall(r";(libruby[^;]*);(?:block \(2 levels\) in )?<main> ", text))
    return re.escape(name)


@for_each_build(RUBY)
class Profiles(RuntimeProfileTest):
    def test_known_points(self):
        for command in modes(self.interpreter):
            stacks = self.check_points(*command, POINTS)
            # Frames stand under the call of vm_exec that runs them, and so around C's callbacks.
            self.assert_stacks(
                stacks, "through_qsort",
                rf".*;Array#sort \(points.rb\)_\[rb\];{NATIVE}*qsort_r[^;]*;{NATIVE}*"
                rf"{loop_of(stacks)};block in Scenes.through_qsort \(points.rb\)_\[rb\];"
                r"Object#point .*getppid")
            self.assert_stacks(stacks, "in_a_fiber", rf"{NATIVE}+block in Scenes.in_a_fiber .*")

    def test_a_fiber_under_an_extension_that_is_not_loaded_yet(self):
        child = self.start_held(self.interpreter, "-rstringio", "-e", """
            Fiber.new { StringIO.new("a").each_line { Process.ppid } }.resume; puts; $stdout.flush
            $stdin.read""")
        profiler = self.attach_at_points(child)
        self.run_script(child, profiler, is_late=True)
        summary, stacks = self.finish(profiler)
        self.assertEqual((summary["whole"], summary["finished_in_user_space"]), (1, 1), stacks)
        self.assertEqual([len(ruby_frames(stack)) for stack in stacks], [4])

    def test_yjit_under_an_extension_that_is_not_loaded_yet(self):
        """The process has left YJIT's code by the time that the walk is finished."""
        for command in modes(self.interpreter)[1:]:
            child = self.start_held(*command, "-rstringio", "-e", """
                def inner = StringIO.new("a").each_line { Process.ppid }
                def outer = [1].map { inner }
                3.times { outer }; puts; $stdout.flush; $stdin.read""")
            profiler = self.attach_at_points(child)
            self.run_script(child, profiler, is_late=True)
            summary, stacks = self.finish(profiler)
            self.assertEqual((summary["whole"], summary["guessed"],
                              summary["finished_in_user_space"]), (3, 0, 3), stacks)
            self.assert_stacks(stacks, "",
                               r"[^;]+;_start;.*;Object#outer .*;Object#inner .*getppid")

    def test_embedded_and_loaded_late(self):
        source = ("void *dlopen(char *, int), *dlsym(void *, char *); void *ruby;"
                  "void *call(char *name, void *a, void *b) {"
                  "return ((void *(*)(void *, void *))dlsym(ruby, name))(a, b); }"
                  f'int main(int n, char **v) {{ ruby = dlopen("{library(self.interpreter)}", 257);'
                  'call("ruby_init_stack", &n, 0); call("ruby_init", 0, 0);'
                  'call("ruby_run_node", call("ruby_options", (void *)(long)n, v), 0); }')
        self.check_points(named("embedder", f"echo '{source}' | gcc -xc -"), POINTS)

    def test_any_instruction(self):
        chains = [chain.split(", ") for chain in (
            "Object#a1, Array#each, block in Object#a1, Object#a2, Object#a3, Enumerable#sum, "
            "block in Object#a3, Object#a4, Object#a5, Array#each, block in Object#a5",
            "Object#b1, Integer#times, block in Object#b1, Object#b2, Kernel#catch, "
            "block in Object#b2, Object#b3, Array#sort, block in Object#b3, Object#b4, Object#b5")]
        for command in modes(self.interpreter):
            _, stacks = self.profile("-F", "4999", "--", *command, "--disable-gems", BUSY, "0.4")
            working = {stack: count for stack, count in stacks.items() if "Object#work" in stack}
            self.assertGreater(sum(working.values()), 0.7 * stacks.total())
            self.assertLess(samples_in(working, r"\[incomplete"), 0.01 * stacks.total())
            loop = loop_of(stack for stack in working if "[incomplete" not in stack)
            for stack in working:
                frames = ruby_frames(stack)
                self.assertRegex(";".join(frames), r"\A(block \(2 levels\) in )?<main>;Object#work")
                frames = frames[4:]
                # The last that is the script's own may call some of Ruby's.
                while frames and "Object#" not in frames[-1]:
                    frames.pop()
                if frames[-1:] == ["rescue in Object#a4"]:
                    frames.pop()
                self.assertIn(frames, [chain[:len(frames)] for chain in chains], stack)
                # In the midst of a longjmp, the leaf has taken the place of its target.
                if "Object#b3" in frames and not re.search(r"\[incomplete|\[rb\]$", stack):
                    self.assertRegex(stack, rf"Kernel#catch \(busy.rb\)_\[rb\];{NATIVE}+{loop};"
                                            r"block in Object#b2 \(busy.rb\)_\[rb\];Object#b3 ")

    def test_a_forked_child_has_not_mapped_rubys_constants(self):
        _, stacks = self.profile("-F", "999", "--", self.interpreter, "--disable-gems", "-e",
                                 "def work = (i = 0; i += 1 while i < 20_000_000)\n"
                                 "Process.wait fork { work }")
        self.assertGreater(samples_in(stacks, ";<main> .*Object#work"),
                           0.5 * samples_in(stacks, "Object#work"))

    def test_code_that_yjit_is_writing_to(self):
        """Its pages are then not executable."""
        for command in modes(self.interpreter)[1:]:
            # A walk that meets Ruby's file first is finished without Ruby's frames.
            child = self.start(*command, "--disable-gems", "-e",
                               f"$stdout.syswrite(%(ready\\n)); $stdin.sysread(1); load '{BUSY}'",
                               "0.001")
            profiler = self.attach(child, "--probe", f"{LIBC}:mprotect")
            child.stdin.write(b"\n")
            summary, stacks = self.finish(profiler)
            self.assertEqual(summary["whole"], summary["samples"])
            self.assertGreater(samples_in(stacks, "Object#b5"), 0)

    def test_other_versions_get_one_warning_and_native_stacks(self):
        original = library(self.interpreter)
        version = ask(self.interpreter, "RUBY_VERSION").encode()
        # The second has the code of one series and the number of another.
        other = b"3.1.0" if version >= b"3.2" else b"3.4.0"
        copy = self.dir / original.name
        for claim, cause in (b"9.9.9", "does not know"), (other, "does not fit"):
            copy.write_bytes(original.read_bytes().replace(version + b"\0", claim + b"\0"))
            done = self.deltac("profile", "--json", "-o", "out.folded", *AT_POINTS, "--",
                               "env", f"LD_PRELOAD={copy}", f"LD_LIBRARY_PATH={original.parent}",
                               self.interpreter, "--disable-gems", "-e", "Process.ppid")
            self.assertRegex(done.stderr, rf"\A.*: warning: its Ruby frames .*{cause}.*\n\Z")
            self.assert_stacks(self.results(done.stdout)[1], "", rf"{NATIVE}+getppid")


@for_each_build(RUBY)
class Stacks(RuntimeStackTest):
    def test_every_thread_live_and_in_a_core(self):
        for _, others in self.check_threads(*modes(self.interpreter)[-1], POINTS):
            self.assertEqual([frame[0] for frame in others.pop(self.pid)], ["IO#sysread", "<main>"])
            self.assertFalse(any(others.values()), "Ruby's own threads run no Ruby code")
        self.assertRegex(self.deltac("stack", str(self.pid)).stdout,
                         rf"\n   Object#point at {POINTS}:\d+ \[rb\]\n(   .*\n)*#\d+ 0x")

    def test_core_of_a_crash(self):
        """Ruby's handler of SIGSEGV ends the process, on an alternate stack."""
        script = self.write("crash.rb", b"def fall = Process.kill(:SEGV, $$)\n[1].each { fall }\n")
        subprocess.run(["gdb", "-nx", "-batch", "-ex", "run", "-ex", "continue",
                        "-ex", "gcore crash", "--args", self.interpreter, "--disable-gems", script],
                       cwd=self.dir, check=True, capture_output=True, timeout=HANG_SECONDS)
        frames = interpreted_frames(self.whole_stacks("--core", "crash")[0])
        self.assertEqual([(function, line) for function, _, line in frames],
                         [("Process.kill", 1), ("Object#fall", 1), ("block in <main>", 2),
                          ("Array#each", 2), ("<main>", 2)])


@for_each_build(RUBY)
class Traces(RuntimeTraceTest):
    def test_flag_with_a_watcher(self):
        self.check_traces("rb", self.interpreter, POINTS)

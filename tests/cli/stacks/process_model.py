"""`profile` and `stack` in processes whose mappings, threads or clocks are unusual."""
# Needs: btrfs-progs gdb lld

import json
import os
import platform
import subprocess

from harness.consumers import TraceTest, shared_page
from harness.programs import ANY, MAIN, ProfileTest, plugin
from harness.targets import functions, wait_for_state

SPIN = r"act;spin(?:;.*)?"
AT_REST = "act;rest;[^;]*pause"
if tuple(map(int, platform.libc_ver()[1].split("."))) >= (2, 41):
    # A cancellable system call is made in two more functions, or three once there are threads.
    AT_REST += "(;(None|[^;]*syscall_cancel[^;]*)){2,3}"
THREAD = f"{ANY}{{2}}"


class ModelTest(TraceTest, ProfileTest):
    def libraries(self, kind):
        return self.with_one_inode_number(kind, plugin("one", 200), plugin("two", 600))

    def probe_returns(self):
        """Another tracer's return probes."""
        self.consume(*(f"uretprobe:{self.program}:{name}" for name in ("descend", "act")))


class Profile(ModelTest):
    def check(self, scenes, pattern, *options, **how):
        """Most samples are in spin(), and each of those has the stack. Returns the summary."""
        summary, stacks = self.profile(*options, "--", self.program, *map(str, scenes),
                                       "spin", "300", **how)
        self.assertGreater(self.assert_stacks(stacks, r";act;spin", f"witnessed;{pattern};{SPIN}"),
                           100)
        return summary

    def test_one_inode_number(self):
        for kind in ("overlay", "btrfs"):
            with self.subTest(kind):
                one, two = self.libraries(kind)
                self.check(["library", one, "library", two],
                           f"{MAIN};next;library;through;one;next;library;through;two;next")
                # The second comes to the address that the first had.
                _, stacks = self.profile("--", self.program, "library", one, "spin", "100", "then",
                                         "library", two, "clock", "100")
                self.assert_stacks(stacks, ";act;spin", f"witnessed;{MAIN};{ANY}{{3}}one;next;.*")
                self.assert_stacks(stacks, ";ask_clock", f"witnessed;{MAIN};{ANY}{{3}}two;next;.*")

    def test_main_thread_exited(self):
        pattern = f"{THREAD}survive;next"
        self.check(["orphan"], pattern)
        program = self.start_program("orphan", "each", "spin", 100)
        profiler = self.attach(program)
        program.act()
        program.stop()
        self.assert_stacks(self.finish(profiler)[1], ";spin",
                           f"witnessed;{pattern};each;next;{SPIN}")

    def test_return_probes(self):
        self.probe_returns()
        self.check(["recurse", 2], f"{MAIN};next;recurse;(?:descend;){{3}}next")

    def test_samples_just_after_a_breakpoint(self):
        self.consume(self.at_probed, name="nobody")
        program = self.start_program("each", "call", 100000)
        profiler = self.attach(program)
        program.act()
        program.stop()
        stacks = self.finish(profiler)[1]
        self.assertGreater(self.assert_stacks(stacks, ";call;probed", f"witnessed;{MAIN};.*"),
                           0.95 * self.assert_stacks(stacks, ";probed", ".*"))

    def test_shared_page(self):
        self.check(["library", shared_page()], f"{MAIN};next;library;through;near;far;next")

    def test_anonymous_text(self):
        self.check(["copied"], f"{MAIN};next;copied;hot;next")
        self.check(["altered"], r"\[incomplete: no-rule\];(?!hot)[^;]+;next")

    def test_700_libraries(self):
        for number in range(1, 701):
            self.install(f"many/{number}.so", plugin())
        program = self.start_program("libraries", "many/", 700, "each", "spin", 200)
        profiler = self.attach(program)
        program.act()
        program.stop()
        summary, stacks = self.finish(profiler)
        self.assert_stacks(stacks, ";spin",
                           f"witnessed;{MAIN};next;libraries;through;plugin;next;each;next;{SPIN}")
        self.assertEqual(summary["finished_in_user_space"], 0)

    def test_time_namespace(self):
        """Samples must not wait for our clock: the library is loaded while the command runs."""
        for offset in ("-20", "1000"):
            with self.subTest(offset):
                summary = self.check(["library", plugin()], f"{MAIN};{ANY}{{3}}plugin;next",
                                     wrapper=("unshare", "--time", "--monotonic", offset))
                self.assertLess(summary["finished_in_user_space"], summary["samples"])


class Crowd(ModelTest):
    """More threads than the profiler may have descriptors for each CPU."""

    def profile_crowd(self, *options, action):
        program = self.start_program("crowd", 600, "each", "child", *action, "then")
        bystander = self.start_program("recurse", 1, "each", *action)
        profiler = self.attach(program, *options)
        self.assertLess(len(os.listdir(f"/proc/{profiler.pid}/fd")),
                        700 if options else 64 + os.cpu_count())
        bystander.act()
        program.act()
        program.stop()
        stacks = self.finish(profiler)[1]
        self.assertFalse([stack for stack in stacks if "recurse" in stack])
        return stacks

    def test_samples_of_a_child(self):
        self.assert_stacks(self.profile_crowd(action=("spin", 100)), ";spin",
                           f"witnessed;{MAIN};next;crowd;next;each;next;child;next;{SPIN}")

    def test_probe_in_a_child(self):
        stacks = self.profile_crowd("--probe", f"{self.program}:probed", action=("call", 7))
        self.assertEqual(stacks.total(), 7)
        self.assert_stacks(stacks, "",
                           f"witnessed;{MAIN};next;crowd;next;each;next;child;next;act;call;probed")

    def test_too_few_descriptors_to_probe(self):
        program = self.start_program("crowd", 600, "each", "call", 1)
        done = self.deltac("profile", "--pid", str(program.pid), "--probe",
                           f"{self.program}:probed", status=1, wrapper=("prlimit", "--nofile=256"))
        self.assertRegex(done.stderr, "for its threads.*ulimit -n")


class Stack(ModelTest):
    def at_rest(self, *scenes):
        program = self.start_program(*scenes, "each", "sleep", 0)
        program.process.stdin.write(b"\n")
        program.process.stdout.readline()
        wait_for_state(program.pid, "SZ")
        return str(program.pid)

    def check(self, args, end, pattern):
        [thread] = json.loads(self.deltac("stack", "--json", *args).stdout)["threads"]
        self.assertEqual(thread["end"], end)
        self.assertRegex(";".join(map(str, reversed(functions(thread)))),
                         rf"\A{pattern};next;each;next;{AT_REST}\Z")

    def test_one_inode_number_and_a_shared_page(self):
        for kind in ("overlay", "btrfs"):
            with self.subTest(kind):
                one, two = self.libraries(kind)
                pid = self.at_rest("library", one, "library", two, "library", shared_page())
                self.check([pid], "root", MAIN + "".join(f";next;library;through;{name}"
                                                         for name in ("one", "two", "near;far")))

    def test_main_thread_exited(self):
        self.check([self.at_rest("orphan")], "root", f"{THREAD}survive")

    def test_return_probe(self):
        self.consume(f"uretprobe:{self.program}:descend")
        self.check([self.at_rest("recurse", 0)], "return-probe", "None;descend")

    def test_anonymous_text(self):
        for scene, end, pattern in (("copied", "root", f"{MAIN};next;copied;hot"),
                                    ("altered", "no-rule", "None")):
            pid = self.at_rest(scene)
            subprocess.run(["gcore", "-o", self.dir / "core", pid], check=True, capture_output=True,
                           env={**os.environ, "DEBUGINFOD_URLS": ""})
            for args in ([pid], ["--core", f"core.{pid}"]):
                with self.subTest(scene, core=len(args) > 1):
                    self.check(args, end, pattern)

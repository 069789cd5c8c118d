"""deltac stack PID."""
# Needs: elfutils strace

import json
import os
import re
import shutil
import signal
import subprocess
import unittest

from harness.command import DELTAC
from harness.inputs import LIBC, symbols
from harness.targets import (StackTest, addresses, eu_stack, functions, program, status_of,
                             wait_for_state, wait_until)
from harness.watching import children

needs_root = unittest.skipUnless(os.geteuid() == 0, "needs root")
NOBODY = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")


class SameAsEuStack(StackTest):
    def compare(self, child):
        threads = self.whole_stacks(child.pid)
        self.assertEqual(addresses(threads), eu_stack("-p", str(child.pid)))
        return threads

    def test_python(self):
        [thread] = self.compare(self.start_python())
        self.assertIn("_PyEval_EvalFrameDefault", functions(thread))

    def test_threads(self):
        first, *others = self.compare(self.start(program("threads.cc")))
        self.assertIn("std::thread::join()", functions(first))
        self.assertEqual([functions(thread).count("work::run(int, long)") for thread in others],
                         [1, 1, 1])

    def test_signal_handler(self):
        for stack in [], ["alternate"]:
            with self.subTest(stack):
                child = self.start(program("deep.c"), "sleep", "0", *stack)
                self.assert_deep(child.pid)
                self.compare(child)


class Report(StackTest):
    def test_text_says_what_json_does(self):
        deep = program("deep.c", "-no-pie")
        pid = self.start(deep, "sleep").pid
        head, *lines = self.deltac("stack", str(pid)).stdout.splitlines()
        self.assertEqual(head, f"thread {pid} (a.out): reached the root")
        frames = self.assert_deep(pid)["frames"]
        self.assertEqual([line for line in lines if not line.startswith("   ")], [
            f"#{number} {int(frame['address'], 16):#018x} {frame['function'] or '??'}+"
            f"{frame['offset']} ({frame['path']})" for number, frame in enumerate(frames)])
        starts = {frame["function"]: int(frame["address"], 16) - int(frame["offset"], 16)
                  for frame in frames if frame["path"] == str(deep)}
        self.assertEqual(starts, {name: symbols(deep)[name] for name in
                                  ("rest", "handler", "compare", "descend", "main", "_start")})

    def test_incomplete_stack_has_a_reason(self):
        pid = self.start(program("waits.c"), "lost").pid
        self.assertRegex(self.deltac("stack", str(pid)).stdout,
                         r"^thread \d+ \S+: incomplete: no-rule\n#0 \w+ \?\?\+\w+ \(no file\)\n$")
        self.assertEqual([(thread["whole"], thread["end"]) for thread in self.stacks(pid)],
                         [(False, "no-rule")])

    def test_frame_pointers_are_marked(self):
        deep = program("deep.c", "-fno-omit-frame-pointer -fno-asynchronous-unwind-tables")
        text = self.deltac("stack", "--no-infer", str(self.start(deep, "sleep").pid)).stdout
        self.assertRegex(text, r" handler\+.* \[fp\]\n")

    def test_running_thread(self):
        for mode, tip in ("spin", "spin"), ("syscall", "read_zeros"):
            with self.subTest(mode):
                child = self.start(program("deep.c"), mode, states="R")
                wait_until(lambda: tip in functions(self.assert_deep(child.pid)))
                child.kill()

    def test_first_thread_has_ended(self):
        child = self.start(program("waits.c"), "orphan", states="SZ")
        [thread] = self.whole_stacks(child.pid)
        self.assertIn("outlive", functions(thread))

    def test_id_of_a_thread_names_its_process(self):
        threads = self.stacks(self.start(program("threads.cc")).pid)
        self.assertEqual(self.stacks(threads[-1]["tid"]), threads)


class SeveralProcesses(StackTest):
    def setUp(self):
        super().setUp()
        self.a = self.start(program("deep.c"), "sleep").pid
        self.b = self.start(program("threads.cc")).pid

    def test_each_once_in_the_order_given(self):
        alone = self.stacks(self.b) + self.stacks(self.a)
        self.assertEqual([thread["pid"] for thread in alone], [self.b] * 4 + [self.a])
        for args in ([self.b, self.a], ["--pid", self.b, "--pid", self.a],
                     ["--pid", self.b, self.a, alone[2]["tid"], self.a]):
            self.assertEqual(self.stacks(*args), alone)

    def test_text_has_headings(self):
        a, b = (self.deltac("stack", str(pid)).stdout for pid in (self.a, self.b))
        self.assertEqual(self.deltac("stack", str(self.a), str(self.b)).stdout,
                         f"process {self.a}:\n{a}\nprocess {self.b}:\n{b}")
        self.assertEqual(self.deltac("stack", str(self.a), str(self.a)).stdout, a)

    def test_others_are_read_when_one_fails(self):
        report = json.loads(self.assert_refused(["stack", "--json", "2147483647", str(self.a)],
                                                "2147483647", "no such process").stdout)
        self.assertEqual((report["pid"], report["threads"]), (self.a, self.stacks(self.a)))
        self.assertEqual({process["pid"]: process["status"] for process in report["processes"]},
                         {2147483647: "failed", self.a: "ok"})


class ChangesMeanwhile(StackTest):
    """strace holds deltac when it comes to one thread, while the process changes."""

    SCRIPT = """if True:
        import os, sys, threading
        done = threading.Event()
        for _ in range(int(sys.argv[1])):
            threading.Thread(target=done.wait).start()
        os.write(1, b"ready\\n")
        if os.read(0, 1) == b"x":
            os.execv(sys.executable, sys.orig_argv)
        done.set()
        os.read(0, 1)
    """

    def read_during(self, change, others, held_at, wrapper=()):
        child = self.start(*wrapper, "/usr/bin/python3", "-ISc", self.SCRIPT, str(others),
                           bufsize=0)
        tid = sorted(map(int, os.listdir(f"/proc/{child.pid}/task")))[held_at]
        trace = self.write("trace", b"")
        self.env["ASAN_OPTIONS"] = self.env.get("ASAN_OPTIONS", "") + ":detect_leaks=0"
        with subprocess.Popen(
                ["strace", "-o", trace, "-P", f"/proc/{child.pid}/task/{tid}/status", "-e",
                 "inject=openat:signal=STOP:when=1", DELTAC, "stack", "--json", str(child.pid)],
                env=self.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as strace:
            wait_until(lambda: "--- stopped by" in trace.read_text())
            change(child)
            os.kill(int(children(strace.pid)[0]), signal.SIGCONT)
            printed, said = strace.communicate()
        report = json.loads(printed)
        [process] = report["processes"]
        self.assertEqual(len(report["threads"]) + process["missing_threads"], others + 1)
        self.assertTrue(all(thread["whole"] for thread in report["threads"]))
        return strace.returncode, process["status"], process["missing_threads"], said

    def test_killed(self):
        def kill(child):
            child.kill()
            wait_until(lambda: status_of(child.pid, "Threads") == "1")
            wait_for_state(child.pid, "Z")

        for others, held_at, missing in (4, 2, 3), (4, 4, 1), (0, 0, 1):
            with self.subTest(f"at thread {held_at} of {others + 1}"):
                *result, said = self.read_during(kill, others, held_at)
                self.assertEqual(result, [1, "ended", missing])
                self.assertIn(f"ended while it was being read: missing {missing} of", said)

    def test_exec(self):
        def run_again(child):
            child.stdin.write(b"x")
            self.assertEqual(child.stdout.readline(), b"ready\n")
            wait_for_state(child.pid, "S")

        for others, held_at, missing, wrapper in (4, 2, 3, ()), (0, 0, 1, ("setarch", "-R")):
            with self.subTest(f"{others + 1} threads {wrapper}"):
                *result, said = self.read_during(run_again, others, held_at, wrapper)
                self.assertEqual(result, [1, "exec", missing])
                self.assertIn("called exec while it was being read", said)

    def test_threads_that_end_are_a_warning(self):
        def end_threads(child):
            child.stdin.write(b"t")
            wait_until(lambda: status_of(child.pid, "Threads") == "1")

        *result, said = self.read_during(end_threads, 4, 2)
        self.assertEqual(result, [0, "ok", 3])
        self.assertIn("warning: 3 of its 5 threads ended", said)


@needs_root
class Files(StackTest):
    def test_deleted_and_replaced(self):
        deep = shutil.copy(program("deep.c"), self.dir / "deep")
        libc = shutil.copy(LIBC, self.dir / LIBC.name)
        pid = self.start(deep, "sleep", env={"LD_LIBRARY_PATH": self.dir}).pid
        deep.unlink()
        libc.unlink()
        shutil.copy(program("waits.c"), deep)
        self.assertEqual({frame["path"] for frame in self.assert_deep(pid)["frames"]},
                         {f"{deep} (deleted)", f"{libc} (deleted)"})

    def test_container(self):
        """Its program's path is another file's on the host."""
        decoy = self.write("inside/deep", program("waits.c").read_bytes())
        child = self.start("unshare", "--mount", "sh", "-ec", """
            mount -t tmpfs tmpfs inside; cp "$0" "$1"; exec "$1" sleep""", program("deep.c"), decoy)
        self.assert_deep(child.pid)
        self.assertFalse(self.stored_blob(program("deep.c")).exists())

    def test_container_with_its_own_root_and_ids(self):
        child = self.start("unshare", "--mount", "--pid", "--kill-child", "sh", "-ec", """
            mkdir root; mount -t tmpfs tmpfs root; cd root; cp "$0" deep; mkdir old
            PATH=$PATH:/sbin pivot_root . old; exec /deep sleep""", program("deep.c", "-static"))
        with open(f"/proc/{child.pid}/task/{child.pid}/children") as children:
            pid = int(children.read())
        self.assertEqual(self.assert_deep(pid)["frames"][-1]["path"], "/deep")


class TargetGoesOn(StackTest):
    def strace(self, *options):
        self.env["ASAN_OPTIONS"] = self.env.get("ASAN_OPTIONS", "") + ":detect_leaks=0"
        return "strace", "-f", "-o", self.dir / "trace", *options

    def assert_unharmed(self, child):
        wait_until(lambda: status_of(child.pid, "TracerPid") == "0")
        child.stdin.write(b"!")
        child.stdin.flush()
        self.assertEqual(child.wait(), 0)

    def test_sleeping_thread_is_not_woken(self):
        child = self.start(program("waits.c"), "epoll")
        self.assertIn("in_epoll", functions(self.whole_stacks(child.pid, wrapper=self.strace())[0]))
        self.assertNotIn("ptrace(", (self.dir / "trace").read_text())
        self.assert_unharmed(child)

    def test_epoll_wait_does_not_fail(self):
        child = self.start(program("waits.c"), "framed")
        self.assertIn("framed", functions(self.whole_stacks(child.pid, wrapper=self.strace())[0]))
        self.assertIn("PTRACE_INTERRUPT", (self.dir / "trace").read_text())
        self.assert_unharmed(child)

    def test_no_file_is_touched_during_a_stop(self):
        child = self.start(program("deep.c"), "spin", states="R")
        self.assert_deep(child.pid, wrapper=self.strace("-e", "ptrace,%file,read,pread64,write"))
        stops = re.findall(r"PTRACE_INTERRUPT(.*?)PTRACE_DETACH", (self.dir / "trace").read_text(),
                           re.S)
        self.assertEqual({call for stop in stops for call in re.findall(r"(\w+)\(", stop)},
                         {"ptrace"})
        self.assertTrue(self.stored_blob(program("deep.c")).exists())

    def test_no_signal_is_lost(self):
        child = self.start(program("waits.c"), "signals", states="RS")
        for _ in range(30):
            self.assertIn("signal_self", functions(self.whole_stacks(child.pid)[0]))
        self.assert_unharmed(child)

    def test_stopped_process_stays_stopped(self):
        child = self.start(program("waits.c"), "lost")
        child.send_signal(signal.SIGSTOP)
        wait_for_state(child.pid, "T")
        self.assertEqual(self.stacks(child.pid, wrapper=self.strace())[0]["end"], "no-rule")
        self.assertIn("PTRACE_GETREGSET", (self.dir / "trace").read_text())
        wait_for_state(child.pid, "T")
        child.send_signal(signal.SIGCONT)
        self.assert_unharmed(child)

    def test_thread_that_cannot_be_stopped(self):
        child = self.start(program("waits.c"), "vfork", states="D")
        [thread] = self.stacks(child.pid)
        self.assertIn("clone", functions(thread)[0])
        self.assertFalse(thread["whole"])
        self.assert_unharmed(child)

    def test_deltac_killed_at_each_request(self):
        """strace holds the tracer at a request, until deltac has been killed."""
        for request in range(1, 5):
            with self.subTest(request):
                child = self.start(program("waits.c"), "framed")
                wrapper = self.strace("-e", "ptrace", "-e",
                                      f"inject=ptrace:signal=STOP:when={request}")
                trace = self.write("trace", b"")
                with subprocess.Popen([*wrapper, DELTAC, "stack", str(child.pid)], env=self.env,
                                      stdout=subprocess.DEVNULL) as strace:
                    tracer = int(wait_until(lambda: re.search(
                        r"(\d+) +--- stopped by SIGSTOP", trace.read_text()))[1])
                    self.assertEqual(status_of(child.pid, "TracerPid"), str(tracer))
                    os.kill(int(status_of(tracer, "PPid")), signal.SIGKILL)
                    os.kill(tracer, signal.SIGCONT)
                self.assertEqual(strace.returncode, -signal.SIGKILL)
                self.assert_unharmed(child)

    def test_tracer_killed_too(self):
        child = self.start(program("waits.c"), "signals", states="RS")
        for request in range(2, 5):
            self.deltac("stack", str(child.pid), status=-signal.SIGKILL,
                        wrapper=self.strace("-e", f"inject=ptrace:signal=KILL:when={request}"))
        self.assert_unharmed(child)


class Messages(StackTest):
    def test_no_such_process(self):
        self.assert_refused(["stack", "2147483647"], "2147483647", "no such process.*ps -e")

    def test_ended_process(self):
        child = self.start(program("deep.c"), "sleep")
        child.kill()
        wait_for_state(child.pid, "Z")
        self.assert_refused(["stack", str(child.pid)], child.pid, "has ended")

    @needs_root
    def test_another_user(self):
        pid = self.start(program("deep.c"), "sleep").pid
        self.assert_refused(["stack", str(pid)], pid, "permission denied.*sudo", wrapper=(
            *NOBODY, "--inh-caps=+dac_override", "--ambient-caps=+dac_override"))

    def test_another_tracer(self):
        child = self.start(program("deep.c"), "spin", states="R")
        with subprocess.Popen(["strace", "-qq", "-e", "none", "-p", str(child.pid)]) as strace:
            try:
                wait_until(lambda: status_of(child.pid, "TracerPid") != "0")
                # While strace holds it in a system call, its stack can be read all the same.
                done = wait_until(lambda: subprocess.run(
                    [DELTAC, "stack", str(child.pid)], env=self.env, capture_output=True,
                    text=True).stderr)
            finally:
                strace.terminate()
        self.assertIn(f"process {strace.pid} is tracing it already: detach", done)

    def test_wrong_calls(self):
        for args in [], ["x"], ["0"], ["2147483647", "--core", "c"], ["2147483647", "--root", "."]:
            with self.subTest(args):
                self.assertEqual(self.deltac("stack", *args, status=2).stdout, "")

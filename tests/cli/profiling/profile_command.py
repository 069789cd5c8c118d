"""deltac profile leaves a command its streams, its signals and its exit status, as time(1) does."""

import json
import os
import pty
import signal
import subprocess

from harness.command import DELTAC, HANG_SECONDS
from harness.inputs import PYTHON
from harness.programs import ProfileTest, deep
from harness.targets import wait_until

SUMMARY = r"\d+ samples? in "
# It reports each signal, and ends with status 7 once it has read a line.
STUBBORN = """
import os, signal
for number in signal.SIGINT, signal.SIGTERM:
    signal.signal(number, lambda number, _: os.write(1, b"%d\\n" % number))
os.write(1, b"ready\\n")
os.read(0, 1)
os._exit(7)
"""


class Streams(ProfileTest):
    def test_output_is_the_commands(self):
        for options in [], ["-o", "out.svg"]:
            with self.subTest(options):
                done = self.deltac("profile", *options, "--", "cat", stdin="a\0b")
                self.assertEqual(done.stdout, "a\0b")
                self.assertRegex(done.stderr, SUMMARY)

    def test_json_is_alone(self):
        done = self.deltac("profile", "--json", "--", "sh", "-c", "echo '{'; exit 3", status=3)
        self.assertIn("samples", json.loads(done.stdout))
        self.assertTrue(done.stderr.startswith("{\n"), done.stderr)

    def test_child_that_outlives_the_command_is_mentioned(self):
        os.mkfifo(self.dir / "fifo")
        done = self.deltac("profile", "--", "sh", "-c", "cat fifo >/dev/null 2>&1 & echo $!")
        (self.dir / "fifo").write_text("")
        self.assertRegex(done.stderr, f"1 of its children still ran.*--pid {done.stdout}")
        self.assertNotIn("children", self.deltac("profile", "--", "sh", "-c", "ls & wait").stderr)

    def test_want_of_descriptors_is_not_blamed_on_the_kernel(self):
        errors = "".join(
            subprocess.run(["prlimit", f"--nofile={limit}", DELTAC, "profile", "--", "true"],
                           env=self.env, capture_output=True, text=True).stderr
            for limit in range(16, 33, 2))
        self.assertIn("ulimit -n", errors)
        self.assertNotIn("needs root", errors)

    def test_summary_without_a_command(self):
        done = self.deltac("profile", "-d", "0.01", "--pid", str(self.start(deep(), "sleep").pid))
        self.assertRegex(done.stdout, SUMMARY)

    def test_closed_pipe_does_not_cost_the_profile(self):
        reader, writer = os.pipe()
        os.close(reader)
        self.addCleanup(os.close, writer)
        self.deltac("profile", "-F", "1", "-o", "out.svg", "--", "echo", stdout=writer,
                    stderr=writer, status=128 + signal.SIGPIPE)
        self.assertTrue((self.dir / "out.svg").exists())
        self.deltac("profile", "-qo", "pid.svg", "-d", "0.01", "--pid",
                    str(self.start(deep(), "sleep").pid), stderr=writer)
        self.assertTrue((self.dir / "pid.svg").exists())


class Statuses(ProfileTest):
    def test_status_is_the_commands(self):
        for script, status in ("exit 0", 0), ("exit 3", 3), ("kill -KILL $$", 137):
            with self.subTest(script):
                self.deltac("profile", "-o", f"{status}.svg", "--", "sh", "-c", script,
                            status=status)
                self.assertTrue((self.dir / f"{status}.svg").exists())

    def test_command_that_cannot_run(self):
        self.write("text", b"no program\n")
        for name, status, cause in ("./absent", 127, "No such file"), ("./text", 126, "denied"):
            with self.subTest(name):
                self.assertRegex(self.deltac("profile", "--", name, status=status).stderr,
                                 rf"\Adeltac: {name}: cannot run: .*{cause}.*\n\Z")

    def test_duration_ends_a_command(self):
        done = self.deltac("profile", "--duration", "0.2", "--", "sh", "-c",
                           "echo $$; exec sleep 1000")
        self.assertRaises(ProcessLookupError, os.kill, int(done.stdout), 0)


class Signals(ProfileTest):
    def launch(self, *command, wrapper=(), stdin=subprocess.PIPE):
        profiler = subprocess.Popen(
            [*wrapper, DELTAC, "profile", "-q", "-o", "out.folded", "--", *command], cwd=self.dir,
            env=self.env, stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, bufsize=0)
        self.addCleanup(profiler.communicate)
        self.addCleanup(profiler.kill)
        self.assertEqual(profiler.stdout.readline(), b"ready\n")
        return profiler

    def test_ctrl_c_is_the_commands(self):
        """It gets the signal once, and what it does afterwards is in the profile."""
        keyboard, terminal = pty.openpty()
        self.addCleanup(os.close, terminal)
        self.addCleanup(os.close, keyboard)
        script = STUBBORN.replace("os._exit(7)",
                                  f"os.system('{deep()} spin 200 >&2'); os._exit(7)")
        profiler = self.launch(PYTHON, "-ISc", script, wrapper=("setsid", "--ctty"), stdin=terminal)
        os.write(keyboard, b"\x03")
        self.assertEqual(profiler.stdout.readline(), b"2\n")
        os.write(keyboard, b"\n")
        self.assertEqual((profiler.stdout.read(), profiler.wait(HANG_SECONDS)), (b"", 7))
        self.assertIn(";spin ", (self.dir / "out.folded").read_text())

    def test_signal_is_passed_on_and_the_command_awaited(self):
        profiler = self.launch(PYTHON, "-ISc", STUBBORN)
        profiler.terminate()
        self.assertEqual(profiler.stdout.readline(), b"15\n")
        wait_until((self.dir / "out.folded").exists)
        profiler.stdin.write(b"\n")
        self.assertEqual(profiler.wait(HANG_SECONDS), 7)

    def test_interrupt_ends_a_background_job(self):
        profiler = self.launch(deep(), "sleep", wrapper=("env", "--ignore-signal=INT"))
        profiler.send_signal(signal.SIGINT)
        self.assertEqual(profiler.wait(HANG_SECONDS), 128 + signal.SIGTERM)

    def test_ignored_signals_do_not_end_a_profile_of_a_process(self):
        keyboard, terminal = pty.openpty()
        self.addCleanup(os.close, terminal)
        self.addCleanup(os.close, keyboard)
        child = self.start("sh", "-c", f"echo ready; read _; exec {deep()} spin 300")
        profiler = subprocess.Popen(
            ["setsid", "--ctty", "env", "--ignore-signal=HUP,INT,TERM", DELTAC, "profile", "--json",
             "-o", "out.folded", "--pid", str(child.pid)],
            cwd=self.dir, env=self.env, stdin=terminal, stdout=subprocess.PIPE, text=True)
        self.addCleanup(profiler.communicate)
        self.addCleanup(profiler.kill)
        self.await_sleep(profiler)
        profiler.send_signal(signal.SIGHUP)
        profiler.terminate()
        os.write(keyboard, b"\x03")
        self.assertEqual(os.read(keyboard, 2), b"^C")
        self.await_sleep(profiler)
        child.stdin.write(b"\n")
        self.assertGreater(self.assert_stacks(self.finish(profiler)[1], ";spin$", "deep;.*"), 150)

    def test_dispositions_are_inherited(self):
        wrapper = "env", "--ignore-signal=HUP,INT,CHLD"
        command = "grep", "^Sig[IB]", "/proc/self/status"
        alone = subprocess.run([*wrapper, *command], stdout=subprocess.PIPE, text=True).stdout
        self.assertEqual(self.deltac("profile", "--", *command, wrapper=wrapper).stdout, alone)

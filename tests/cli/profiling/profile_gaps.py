"""deltac profile loses as few samples as it can, and accounts for the rest."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

from harness.inputs import PYTHON
from harness.programs import DEEP, QUIET_RATE, ProfileTest, deep, scenes
from harness.targets import wait_for_state

NOBODY = 65534


class PrivilegedExec(ProfileTest):
    def setUp(self):
        super().setUp()
        # The temporary folder itself may be mounted nosuid.
        (self.dir / "bin").mkdir()
        self.mount("tmpfs", self.dir / "bin", "mode=755")

    def privileged(self, program, mode=0o4755):
        copy = shutil.copy(program, self.dir / "bin")
        os.chown(copy, NOBODY, NOBODY)
        os.chmod(copy, mode)
        return copy

    def test_sampling_goes_on(self):
        for name, mode, wrapper in (("setuid", 0o4755, []), ("setgid", 0o2755, []),
                                    ("in a child", 0o4755, ["sh", "-c", '"$@"; true', "sh"])):
            with self.subTest(name):
                done = self.deltac("profile", "--json", "-o", "out.folded", "--", *wrapper,
                                   self.privileged(deep(), mode), "spin", "400")
                summary, stacks = self.results(done.stdout)
                self.assertEqual(summary["unfollowed_ns"], 0)
                self.assertEqual(summary["privileged_execs"], 1)
                spun = self.assert_stacks(stacks, r";spin\b", f"deep;{DEEP};spin.*")
                self.assertGreater(spun + summary["missed"], 350)

    def test_children_of_the_gap_are_followed_once(self):
        """The profiler is held until the setuid shell has started its child."""
        script = f"""sh -c 'kill -STOP $$; exec {deep()} spin 400' &
                     echo $!; read _; kill -CONT $!; wait"""
        child = self.start("sh", "-c", 'echo ready; read _; exec "$@"', "sh",
                           self.privileged("/bin/sh"), "-c", script)
        profiler = self.attach(child)
        profiler.send_signal(signal.SIGSTOP)
        wait_for_state(profiler.pid, "T")
        child.stdin.write(b"\n")
        wait_for_state(int(child.stdout.readline()), "T")
        profiler.send_signal(signal.SIGCONT)
        self.await_sleep(profiler)
        child.stdin.write(b"\n")
        summary, stacks = self.finish(profiler)
        spun = self.assert_stacks(stacks, "spin$", f"deep;{DEEP};spin")
        self.assertGreater(spun + summary["missed"], 300)
        self.assertLess(spun, 600)

    def test_probe_goes_on(self):
        program = self.privileged(deep())
        done = self.deltac("profile", "--json", "-o", "out.folded", "--probe", f"{program}:probed",
                           "--duration", "1", "--", program, "call")
        _, stacks = self.results(done.stdout)
        self.assertRegex(done.stderr, r"deep: warning: .*setuid.*after 1 such exec,")
        self.assertGreater(self.assert_stacks(stacks, "", f"deep;{DEEP};call;probed"), 1)

    def test_ordinary_execs_are_not_taken_for_it(self):
        spin = "perl -e '1 while (times)[0] < 0.3'"
        done = self.deltac("profile", "--json", "-o", "out.folded", *QUIET_RATE, "--", "sh", "-c",
                           f"for i in $(seq 20); do setpriv --reuid={NOBODY} true; done; {spin}")
        self.assertEqual((self.results(done.stdout)[0]["privileged_execs"], done.stderr), (0, ""))


# Each of 400 children or threads spins for 2 ms of its own CPU time, under the name "brief".
BRIEF = """
import os, sys, threading, time
def spin():
    with open("/proc/thread-self/comm", "w") as name:
        name.write("brief")
    end = time.thread_time() + 0.002
    while time.thread_time() < end: pass
print("ready", file=sys.stdout, flush=True)
sys.stdin.read(1)
for _ in range(400):
    if sys.argv[1] == "threads":
        thread = threading.Thread(target=spin)
        thread.start()
        thread.join()
    elif os.fork():
        os.wait()
    else:
        spin()
        os._exit(0)
"""


class ShortThreads(ProfileTest):
    """None runs for a period of 5 ms, and together they run for at least 160."""

    RATE = "-F", "200"

    def assert_sampled(self, stacks):
        brief = sum(count for stack, count in stacks.items() if stack.startswith("brief;"))
        self.assertGreater(brief, 100)

    def test_command(self):
        for kind in "children", "threads":
            with self.subTest(kind):
                self.assert_sampled(
                    self.profile(*self.RATE, "--", PYTHON, "-ISc", BRIEF, kind, stdin="")[1])

    def test_process(self):
        child = self.start(PYTHON, "-ISc", BRIEF, "children")
        profiler = self.attach(child, *self.RATE)
        child.stdin.write(b"!")
        self.assert_sampled(self.finish(profiler)[1])

    def test_in_a_pid_namespace(self):
        self.assert_sampled(
            self.profile(*self.RATE, "--", PYTHON, "-ISc", BRIEF, "children", stdin="",
                         wrapper=("unshare", "--pid", "--fork", "--mount-proc"))[1])

    def test_other_processes_are_left_out(self):
        stranger = subprocess.Popen([deep(), "spin"], stdout=subprocess.DEVNULL)
        self.addCleanup(stranger.wait)
        self.addCleanup(stranger.kill)
        summary, stacks = self.profile("-F", "5000", "--", "sleep", "0.3")
        self.assertEqual([stack for stack in stacks if not stack.startswith("sleep;")], [])
        self.assertEqual(sum(summary["kernel_ends"].values()), summary["samples"])


def page_migrations():
    return [line for line in Path("/proc/vmstat").read_text().splitlines() if "pgmigrate" in line]


class HeldProfiler(ProfileTest):
    """A stopped profiler registers no process, so every sample comes with a copy of its stack."""

    def calls_while_held(self, count, tries=5):
        """BPF cannot read a page while the kernel migrates it, so such a run is repeated."""
        child = self.start(scenes(), "0", "late", "exec", deep(), "call", str(count))
        profiler = self.attach(child, "--probe", f"{deep()}:probed")
        profiler.send_signal(signal.SIGSTOP)
        wait_for_state(profiler.pid, "T")
        before = page_migrations()
        child.stdin.write(b"!")
        child.wait()
        is_disturbed = page_migrations() != before
        profiler.send_signal(signal.SIGCONT)
        results = self.finish(profiler)
        return self.calls_while_held(count, tries - 1) if is_disturbed and tries > 1 else results

    def test_copies_of_a_large_stack_fit(self):
        summary, stacks = self.calls_while_held(2000)
        self.assertEqual(self.assert_stacks(stacks, "", f"deep;{DEEP};call;probed"), 2000)
        self.assertEqual(summary["finished_in_user_space"], 2000)

    def test_each_call_is_accounted_for_when_the_ring_is_full(self):
        summary, stacks = self.calls_while_held(20000)
        whole = self.assert_stacks(stacks, "_start", f"deep;{DEEP};call;probed")
        self.assertEqual(summary["ends"], {"root": whole, "unreadable": summary["cut_copies"]})
        self.assertEqual(whole + summary["cut_copies"] + summary["dropped"], 20000)

"""JIT code is walked through, and named by perf maps and jitdumps."""

import json
import subprocess

from harness.command import DELTAC
from harness.inputs import LIBC, PYTHON
from harness.programs import ProfileTest
from harness.pythons import SCRIPTS
from harness.targets import functions, wait_for_state
from harness.watching import children

AT_CALLS = "--probe", f"{LIBC}:getpgrp"
# With its own PIDs, and its own /tmp for a working folder.
CONTAINED = "unshare", "-mpf", "sh", "-c", 'mount -t tmpfs tmp /tmp && cd /tmp && exec "$@"', "sh"
FIRST = r"first <b>\x3b\x1b[1m_[j]"
PLANTED = """
function planted(n) { let sum = 0; while (n--) sum = (sum + n * n) % 999983; return sum; }
const end = process.cpuUsage().user + 500000;
while (process.cpuUsage().user < end) planted(1000000);
"""


class JitTest(ProfileTest):
    def command(self, *steps):
        return *CONTAINED, PYTHON, "-ISc", (SCRIPTS / "jit.py").read_text(), *steps

    def leaves(self, stacks):
        """The callers of getpgrp, each of which has a whole stack."""
        self.assert_stacks(stacks, "", r"python3;_start;.*;call \(<string>\)_\[py\];.*;getpgrp")
        found = {}
        for stack, count in stacks.items():
            found[stack.split(";")[-2]] = found.get(stack.split(";")[-2], 0) + count
        return found

    def run_steps(self, *steps):
        """Runs them with the profiler in step. Returns the leaves, and sets what it said."""
        command = self.command(*steps[:-1], "await_profiler", steps[-1], "await_profiler")
        profiler = subprocess.Popen(
            [DELTAC, "profile", "--json", "-o", "out.folded", *AT_CALLS, "--", *command],
            cwd=self.dir, env=self.env, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            stderr=subprocess.PIPE)
        self.addCleanup(profiler.kill)
        for _ in range(2):
            self.assertEqual(profiler.stderr.readline(), "ready\n")
            self.await_sleep(profiler)
            print(file=profiler.stdin, end="\n", flush=True)
        printed, self.warnings = profiler.communicate()
        self.summary, stacks = self.results(printed)
        return self.leaves(stacks)


class PerfMaps(JitTest):
    NAMED = {FIRST: 2, "second, with no newline_[j]": 3}

    def test_in_a_container(self):
        self.assertEqual(self.run_steps("perf_map"), self.NAMED)
        self.assertEqual((self.warnings, self.summary["unnamed_jit"]), ("", 0))

    def test_code_in_shared_memory(self):
        self.assertEqual(self.run_steps("shared_memory", "perf_map"), self.NAMED)

    def test_written_at_exit(self):
        self.assertEqual(self.run_steps("map_at_exit"), {"late_[j]": 5})

    def test_refused(self):
        for step, cause in (("linked_map", "it is a symbolic link"),
                            ("foreign_map", "it is another user's"),
                            ("huge_map", "it is past the limit of 1 GiB")):
            with self.subTest(step):
                self.assertEqual(self.run_steps(step), {"[unknown]": 5})
                self.assertRegex(self.warnings, rf"\Adeltac: /tmp/perf-1.map: .*: {cause}\n\Z")

    def test_advice(self):
        printed = self.deltac("profile", *AT_CALLS, "--", *self.command("unannounced")).stderr
        self.assertIn("100.00% is in JIT code without names: have its runtime", printed)


class Jitdumps(JitTest):
    def test_code_has_the_name_of_its_time(self):
        self.assertEqual(self.run_steps("jitdump", "replaced_code"), {"old_[j]": 2, "new_[j]": 7})

    def test_unwinding_information(self):
        self.assertEqual(self.run_steps("jitdump", "unwinding_info"), {"frameless_[j]": 3})
        self.assertEqual(self.summary["guessed"], 0)

    def test_damage_costs_only_what_follows(self):
        self.assertEqual(self.run_steps("jitdump", "damaged_dump"), {"intact_[j]": 1})
        self.assertRegex(self.warnings, r"\A.*jit-1.dump: .* has an impossible size\n\Z")

    def test_stack(self):
        child = subprocess.Popen(self.command("jitdump", "waiting", "unwinding_info"), cwd=self.dir,
                                 stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.addCleanup(child.communicate)
        child.stdout.readline()
        [pid] = children(child.pid)
        wait_for_state(pid, "S")
        [thread] = json.loads(self.deltac("stack", "--json", str(pid)).stdout)["threads"]
        frame = thread["frames"][functions(thread).index("frameless")]
        self.assertEqual((thread["end"], frame["jit"], frame["offset"]), ("root", True, "0x9"))
        self.assertFalse([frame for frame in thread["frames"] if frame["guessed"]])


class Runtimes(JitTest):
    def test_trampolines_need_no_guess(self):
        self.assertEqual(self.run_steps("trampolines"), {"[unknown]": 2})
        self.assertEqual(self.summary["guessed"], 0)

    def test_node(self):
        for flag in "--perf-basic-prof", "--perf-prof":
            with self.subTest(flag):
                summary, _ = self.profile("--", *CONTAINED, "node", flag, "-e", PLANTED)
                self.assertRegex(summary["functions"][0]["function"], r":\*planted ")
                self.assertGreaterEqual(summary["whole"], 0.99 * summary["samples"])
        self.assertIn("run it as `node --perf-basic-prof`",
                      self.deltac("profile", "--", "node", "-e", PLANTED).stderr)

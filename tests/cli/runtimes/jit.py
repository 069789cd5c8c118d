"""JIT code is walked through, and named by perf maps and jitdumps."""
# Needs: nodejs

import json
import subprocess

from harness.command import DELTAC, ROOT
from harness.inputs import LIBC, PYTHON
from harness.programs import ProfileTest, scenes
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
        return *CONTAINED, PYTHON, "-ISc", (ROOT / "tests/python/jit.py").read_text(), *steps

    def leaves(self, stacks):
        """The callers of getpgrp, each of which has a whole stack."""
        self.assert_stacks(stacks, "", r"python3;_start;.*;call \(<string>\)_\[py\];.*;getpgrp")
        found = {}
        for stack, count in stacks.items():
            found[stack.split(";")[-2]] = found.get(stack.split(";")[-2], 0) + count
        return found

    def stacks_of_steps(self, *steps):
        """Runs them with the profiler in step. Returns the stacks, and sets what it said."""
        command = self.command(*steps[:-1], "await_profiler", steps[-1], "await_profiler")
        with open(self.dir / "out.json", "w+") as printed, subprocess.Popen(
                [DELTAC, "profile", "--json", "-o", "out.folded", *AT_CALLS, "--", *command],
                cwd=self.dir, env=self.env, text=True, stdin=subprocess.PIPE, stdout=printed,
                stderr=subprocess.PIPE) as profiler:
            self.warnings = ""
            for line in profiler.stderr:
                if line == "ready\n":
                    self.await_sleep(profiler)
                    print(file=profiler.stdin, end="\n", flush=True)
                else:
                    self.warnings += line
            self.assertEqual(profiler.wait(), 0, self.warnings)
            printed.seek(0)
            self.summary, stacks = self.results(printed.read())
        return stacks

    def run_steps(self, *steps):
        return self.leaves(self.stacks_of_steps(*steps))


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

    def test_no_stale_name_once_it_cannot_be_read(self):
        self.assertEqual(self.run_steps("outgrown_map"), {"[unknown]": 1})

    def test_full_log_keeps_the_newest(self):
        self.assertEqual(self.run_steps("crowded_map"), {"current_[j]": 2, "[unknown]": 1})
        self.assertRegex(self.warnings, r"\A.*no names for the oldest .* 2097152 entries.*\n\Z")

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

    def test_no_stale_name(self):
        for step in "damage_hides_a_load", "move_of_unknown_code":
            with self.subTest(step):
                self.assertEqual(self.run_steps("jitdump", step), {"[unknown]": 1})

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


class Forks(JitTest):
    def check(self, step, wanted, *before):
        for kind in [], ["jitdump"]:
            with self.subTest(kind):
                self.assertEqual(self.run_steps(*before, *kind, step), wanted)

    def test_descendants_inherit_names(self):
        self.check("descendants", {"inherited_[j]": 5})

    def test_parents_later_code_is_not_the_childs(self):
        self.check("parent_replaces", {"old_[j]": 2, "new_[j]": 3})
        self.check("parent_adds", {"[unknown]": 2})

    def test_childs_code_is_not_the_parents(self):
        self.check("child_replaces", {"own_[j]": 2, "old_[j]": 3})

    def test_not_after_exec(self):
        self.check("child_execs", {"[unknown]": 5}, "fixed_address")

    def test_worker_that_runs_already(self):
        for kind in [], ["jitdump"]:
            with self.subTest(kind):
                master = self.start(*self.command(*kind, "worker"))
                [pid] = [pid for pid in children(master.pid) if not children(pid)]
                wait_for_state(pid, "S")
                [thread] = json.loads(self.deltac("stack", "--json", str(pid)).stdout)["threads"]
                at = functions(thread).index("inherited")
                self.assertIsNone(functions(thread)[at + 1])
                _, stacks = self.profile("--off-cpu", "--duration", "0.01", "--pid", str(pid))
                self.assert_stacks(stacks, "", r".*;\[unknown\][^;]*;inherited_\[j\];.*")


class Runtimes(JitTest):
    def test_first_frame_of_an_erlang_process_is_a_root(self):
        stacks = self.stacks_of_steps("jitdump", "erlang_process")
        self.assert_stacks(stacks, "", r"python3;([^;]+_\[py\];)*erts_beamasm:[^;]+;getpgrp")
        self.assertEqual(self.summary["whole"], 2)

    def test_flags_that_were_given_are_not_advised(self):
        for runtime, step, flag, advice in [
                ("beam.smp", "unannounced", "", "erl +JPperf true"),
                ("beam.smp", "unannounced", "+JPperf true", None),
                ("beam.smp", "frameless", "", None)]:
            with self.subTest(f"{runtime} {step} {flag}"):
                self.env.update(RUNTIME=runtime, OPTIONS=flag)
                self.stacks_of_steps(step)
                self.assertEqual(self.summary["jit_advice"], advice)

    def test_word_that_is_no_address_of_code_is_not_jit_code(self):
        summary, _ = self.profile("--probe", f"{scenes()}:probed", "--", scenes(), "0",
                                  "no-mapping")
        self.assertEqual((summary["ends"], summary["unnamed_jit"]), ({"no-mapping": 1}, 0))

    def test_trampolines_need_no_guess(self):
        self.assertEqual(self.run_steps("trampolines"), {"[unknown]": 2})
        self.assertEqual(self.summary["guessed"], 0)

    def test_nodes_own_frames_take_the_place_of_its_perf_files(self):
        for flag in "--perf-basic-prof", "--perf-prof":
            with self.subTest(flag):
                summary, _ = self.profile("--", *CONTAINED, "node", flag, "-e", PLANTED)
                self.assertGreater(summary["whole"], 0.95 * summary["samples"])
                self.assertEqual(summary["interpreted"][0]["function"], "planted")

"""deltac audit --run."""

import json
import os
import pty
import signal
import subprocess
from pathlib import Path

from harness.command import DELTAC, CommandTest
from harness.inputs import symbols
from harness.targets import program

COUNTS = ("right", "wrong", "no_rule", "unchecked")


def static(source):
    return program(source, "-static")


def counts(report):
    return [report[name] for name in COUNTS]


class AuditTest(CommandTest):
    def setUp(self):
        super().setUp()
        # The C library takes hundreds of steps over each variable.
        self.env = {name: value for name, value in self.env.items()
                    if name in ("DELTAC_STORE", "ASAN_OPTIONS", "UBSAN_OPTIONS")}

    def audit(self, *command, status=0, options=()):
        """The report, with its functions by name. The command must succeed."""
        done = self.deltac("audit", "--run", "--json", *options, "--", *command, status=status)
        self.assertEqual(done.stderr, "")
        report = json.loads(done.stdout)
        self.assertEqual(counts(report), [*map(sum, zip(*map(counts, report["functions"])))])
        self.assertTrue(report["finished"])
        report["functions"] = {function["function"]: function for function in report["functions"]}
        return report


class Claims(AuditTest):
    def function(self, name, status, options=()):
        report = self.audit(static("claims.c"), name, status=status, options=options)
        self.assertEqual(report["wrong"], report["functions"][name]["wrong"])
        return report["functions"][name]

    def test_sound(self):
        self.assertEqual(counts(self.function("sound", 0)), [6, 0, 0, 0])

    def test_no_rule_is_no_failure(self):
        self.assertEqual(counts(self.function("bare", 0, ["--no-infer"])), [0, 0, 6, 0])

    def test_frame_8_bytes_short(self):
        claims = static("claims.c")
        text = self.deltac("audit", "--run", "--no-infer", "--", claims, "short_frame",
                           status=1).stdout
        self.assertEqual([line.split() for line in text.splitlines()[:3]], [
            "RIGHT WRONG NO RULE UNCHECKED FUNCTION".split(),
            ["5", "1", "0", "0", "short_frame", f"({claims})"],
            f"""{symbols(claims)['short_frame'] + 10:#x}: cfa=rsp+24 ra=[cfa-8] fp=[cfa-16],
                from eh_frame: the CFA is 8 bytes too low""".split()])
        self.assertRegex(text, r"\d+ instructions: \d+ right, 1 wrong, \d+ without a rule")

    def test_forgotten_rbp(self):
        function = self.function("forgets_fp", 1, ["--no-infer"])
        self.assertEqual(counts(function), [3, 3, 0, 0])
        self.assertEqual({(fault["fault"], fault["source"]) for fault in function["faults"]},
                         {("the caller's frame pointer is wrong", "eh_frame")})

    def test_repaired_rules_are_right(self):
        for name in "short_frame", "forgets_fp":
            with self.subTest(name):
                self.assertEqual(counts(self.function(name, 0, ["--thorough"])), [6, 0, 0, 0])

    def test_false_root(self):
        self.assertEqual([fault["fault"] for fault in self.function("false_root", 1)["faults"]],
                         ["the frame is of another kind"])

    def test_fault_in_a_child(self):
        report = self.audit(static("flows.c"), "--spawn", static("claims.c"), "short_frame",
                            status=1, options=["--no-infer"])
        self.assertEqual(counts(report["functions"]["short_frame"]), [5, 1, 0, 0])


class Flows(AuditTest):
    def test_every_way_is_followed(self):
        """Each way runs 3 times. It leads to landed(), which has 2 instructions."""
        for way, events in {
            "call": {},
            "tail-call": {},
            "signal": {"signals": 3},
            "sigtrap": {"signals": 3},
            "alternate-stack": {"signals": 3},
            "longjmp": {"long_jumps": 3},
            "fault": {"signals": 3, "long_jumps": 3},
            "thread": {"threads": 4},
            "fork": {"threads": 4},
            "vfork": {"threads": 4},
            "exec": {},
            "exec-in-thread": {"threads": 2},
            "generated-code": {},
        }.items():
            with self.subTest(way):
                report = self.audit(static("flows.c"), way)
                events = {"threads": 1, "signals": 0, "long_jumps": 0, "stack_switches": 0,
                          "unchecked": 0, **events}
                self.assertEqual({name: report[name] for name in events}, events)
                self.assertEqual(counts(report["functions"]["landed"]), [6, 0, 0, 0])

    def test_swapcontext_is_followed_in_part(self):
        text = self.deltac("audit", "--run", "--long", "--", static("flows.c"),
                           "swapcontext").stdout
        self.assertRegex(text, r" 6 +0 +0 +0  landed ")
        self.assertRegex(text, r" 0 +0 +0 +[1-9]\d*  coroutine ")
        self.assertRegex(text, "12 changes of stack\nunchecked instructions ran")

    def test_exceptions(self):
        """With plain -static, the first throw would sort every FDE."""
        report = self.audit(program("threads.cc", "-static-pie"), "1")
        self.assertEqual(report["threads"], 4)
        # One jump to each cleanup, and one to each handler.
        self.assertEqual(report["long_jumps"], 9)
        right, *others = counts(report["functions"]["__cxa_begin_catch"])
        self.assertEqual((right > 0, others), (True, [0, 0, 0]))

    def test_dynamic_program(self):
        report = self.audit(program("flows.c"), "signal")
        self.assertEqual(counts(report["functions"]["landed"]), [6, 0, 0, 0])
        self.assertEqual(Path(report["functions"]["raise"]["path"]).name, "libc.so.6")


class Control(AuditTest):
    def test_max_steps(self):
        done = self.deltac("audit", "--run", "--json", "--max-steps", "1234", "--",
                           static("flows.c"), "never")
        report = json.loads(done.stdout)
        self.assertEqual((report["steps"], report["finished"]), (1234, False))
        self.assertRegex(done.stderr, "stopped after 1234 steps.*--max-steps")

    def start_endless(self, **options):
        audit = subprocess.Popen([DELTAC, "audit", "--run", "--", static("flows.c"), "never"],
                                 env=self.env, stdout=subprocess.PIPE, text=True, **options)
        self.addCleanup(audit.communicate)
        self.addCleanup(audit.kill)
        self.assertEqual(audit.stdout.readline(), "ready\n")
        return audit

    def test_progress_and_interruption(self):
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        audit = self.start_endless(stderr=theirs)
        self.assertRegex(os.read(ours, 4096), rb"\d+ of at most \d+ steps")
        audit.send_signal(signal.SIGINT)
        self.assertRegex(audit.stdout.read(), r"instructions: \d+ right, 0 wrong")
        self.assertEqual(audit.wait(), 0)

    def test_command_does_not_outlive_deltac(self):
        audit = self.start_endless()
        audit.kill()
        self.assertEqual(audit.stdout.read(), "")

    def test_json_is_kept_apart_from_the_commands_output(self):
        done = self.deltac("audit", "--run", "--json", "--", static("deep.c"), "call", "1")
        self.assertEqual((json.loads(done.stdout)["signals"], done.stderr), (1, "ready\n"))

    def test_failed_command_is_mentioned(self):
        self.assertRegex(self.deltac("audit", "--run", "--", static("claims.c")).stderr,
                         "status 2")

    def test_missing_command(self):
        self.assert_refused(["audit", "--run", "--", "./absent"], "./absent", "No such file")

"""A static musl program with neither CFI nor frame pointers still has whole stacks."""
# Needs: musl-tools

import json

from harness.command import CommandTest
from harness.programs import FLAGS, SOURCES, ProfileTest, named
from harness.targets import StackTest

WHOLE = r"deep;_start;(?:[^;]+;)*main;(?:descend;){100}(?:[^;]+;)+compare;(?:[^;]+;)+handler;spin"


def bare():
    return named("deep", f"musl-gcc -static {FLAGS} -fno-asynchronous-unwind-tables "
                         f"{SOURCES}/deep.c")


class Stack(StackTest):
    def test_asleep(self):
        for stack in [], ["alternate"]:
            with self.subTest(stack):
                pid = self.start(bare(), "sleep", "0", *stack).pid
                self.assert_deep(pid)
                [thread] = self.stacks("--no-infer", pid)
                self.assertFalse(thread["whole"])


class Profile(ProfileTest):
    def test_spinning(self):
        child = self.start(bare(), "spin")
        _, stacks = self.whole_profile("--pid", str(child.pid), "-F", "499", "--duration", "1")
        self.assert_stacks(stacks, ";spin", f"{WHOLE}(?:;.*)?")


class Run(CommandTest):
    def test_every_step(self):
        done = self.deltac("audit", "--run", "--json", "--", bare(), "call", "1")
        report = json.loads(done.stdout[done.stdout.index("{"):])
        self.assertEqual((report["finished"], report["wrong"]), (True, 0))
        self.assertGreater(report["right"], 1000)
        self.assertLess(report["no_rule"], report["right"] / 100)

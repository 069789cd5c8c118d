"""Help, wrong calls, and output that cannot be written."""

import re

from harness.command import CommandTest
from harness.inputs import fixture

COMMANDS = ["build", "id", "info", "dump", "lookup", "validate", "load"]

WRONG_CALLS = [
    [],
    ["frobnicate"],
    ["--frobnicate"],
    *([command, "--frobnicate", "file"] for command in COMMANDS),
    *([command] for command in COMMANDS if command != "load"),
    ["build", "file", "-o"],
    ["build", "one", "two", "-o", "out"],
    ["build", "-j", "0", "file"],
    ["build", "-j", "many", "file"],
    ["build", "-j", "2x", "file"],
    ["dump", "one", "two"],
    ["lookup", "file"],
    ["load", "--layout", "nonesuch", "--pin-dir", "pins", "file"],
]


class Usage(CommandTest):
    def test_help_lists_every_command(self):
        words = re.findall(r"^ +(\w+) ", self.deltac("--help").stdout, re.M)
        self.assertLessEqual(set(COMMANDS), set(words))

    def test_each_command_has_help(self):
        for command in COMMANDS:
            with self.subTest(command):
                done = self.deltac(command, "--help")
                self.assertIn(f"deltac {command}", done.stdout)
                self.assertEqual(done.stderr, "")

    def test_version(self):
        self.assertRegex(self.deltac("--version").stdout, r"^deltac \d+\.\d+")

    def test_wrong_calls(self):
        for args in WRONG_CALLS:
            with self.subTest(" ".join(args)):
                done = self.deltac(*args, status=2)
                self.assertEqual(done.stdout, "")
                self.assertIn("deltac", done.stderr)

    def test_full_disk_on_standard_output(self):
        for command in ("id", "info", "dump"):
            with self.subTest(command), open("/dev/full", "w") as full:
                done = self.deltac(command, fixture("x86_64/frames.s"), status=1, stdout=full)
                self.assertIn("No space left", done.stderr)

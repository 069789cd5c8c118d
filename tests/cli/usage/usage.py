"""Help, wrong calls, the keys of JSON, and output that cannot be written."""

import json
import re

from harness.command import ROOT, CommandTest
from harness.inputs import fixture

NEED_NO_ARGUMENT = ["load", "list", "gc", "watch"]
COMMANDS = ["build", "id", "info", "dump", "lookup", "validate", "unload", "sidecar", "profile",
            "stack", "symbolize", "audit", "wrap", *NEED_NO_ARGUMENT]

WRONG_CALLS = [
    [],
    ["frobnicate"],
    ["--frobnicate"],
    *([command, "--frobnicate", "file"] for command in COMMANDS),
    *([command] for command in COMMANDS if command not in NEED_NO_ARGUMENT),
    ["build", "file", "-o"],
    ["build", "one", "two", "-o", "out"],
    ["build", "-j", "0", "file"],
    ["build", "-j", "many", "file"],
    ["build", "-j", "2x", "file"],
    ["dump", "one", "two"],
    ["lookup", "file"],
    ["symbolize", "file"],
    ["symbolize", "file", "main"],
    ["symbolize", "-", "10"],
    ["profile", "--off-cpu", "-F", "99", "--", "true"],
    ["profile", "--cgroup", "web", "--", "true"],
    ["profile", "--every", "1", "--", "true"],
    ["profile", "--every", "0", "-o", "%s.svg", "--", "true"],
    ["profile", "--label", "region", "--", "true"],
    ["profile", "--label", "pid=1", "--", "true"],
    ["profile", "--label", "a=1", "--label", "a=2", "--", "true"],
    ["profile", "--user", "no such user", "--", "true"],
    ["audit", "--max-steps", "1", "file"],
    ["audit", "--run", "--strict", "true"],
    ["load", "--layout", "nonesuch", "--pin-dir", "pins", "file"],
]


class Usage(CommandTest):
    def test_help_lists_every_command(self):
        words = re.findall(r"^ +(\w+) ", self.deltac("--help").stdout, re.M)
        self.assertEqual(set(COMMANDS), set(words))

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

    def test_missing_arguments_are_named_in_their_usual_form(self):
        for command, form in ("symbolize", "FILE|ID ADDRESS...|-"), ("audit", "FILE|DIR..."):
            self.assertEqual(self.deltac(command, status=2).stderr.splitlines()[0],
                             f"deltac {command}: expected {form}")

    def test_full_disk_on_standard_output(self):
        for command in ("id", "info", "dump"):
            with self.subTest(command), open("/dev/full", "w") as full:
                done = self.deltac(command, fixture("x86_64/frames.s"), status=1, stdout=full)
                self.assertIn("No space left", done.stderr)

    def test_quiet(self):
        blob = self.build(fixture("x86_64/frames.s"))
        for args in (["build"], ["validate", blob, "--against"]):
            with self.subTest(args[0]):
                self.assertEqual(self.deltac(*args, fixture("x86_64/frames.s"), "-q").stdout, "")


def keys_in(value):
    if isinstance(value, dict):
        return set(value) | keys_in([value[key] for key in value if not key.startswith("by_")])
    return set().union(*map(keys_in, value)) if isinstance(value, list) else set()


class Documented(CommandTest):
    page = (ROOT / "docs/commands.md").read_text()

    def test_every_command(self):
        self.assertEqual(set(re.findall(r"(?m)^\| `([a-z]+)", self.page.partition("## Exit")[0])),
                         set(COMMANDS))

    def test_every_option(self):
        documented = {(command, option) for option, commands
                      in re.findall(r"(?m)^\| `(--[\w-]+).*?\| (.*?) \|", self.page)
                      for command in commands.split(", ")}
        taken = {(command, option) for command in COMMANDS
                 for option in re.findall(r"\[(--[\w-]+)", self.deltac(command, "--usage").stdout)
                 if option not in ("--help", "--usage")}
        self.assertEqual(documented, taken)

    def test_json_keys(self):
        elf = self.write("root/usr/lib/frames.so", fixture("x86_64/frames.s").read_bytes())
        documented = set(re.findall(r"`(\w+)`", self.page.partition("## JSON")[2]))
        for args in (["build", elf], ["id", elf], ["info", elf], ["dump", elf],
                     ["lookup", elf, "0"], ["validate", self.build(elf), "--against", elf],
                     ["sidecar", "--package", "frames", "root"], ["audit", elf],
                     ["symbolize", elf, "0"]):
            with self.subTest(args[0]):
                keys = keys_in(json.loads(self.deltac(*args, "--json").stdout))
                self.assertGreater(len(keys), 1)
                self.assertLessEqual(keys, documented)

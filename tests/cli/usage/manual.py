"""The manual page and the bash completion keep in step with --help."""

import re
import subprocess
import sys

from harness.command import DELTAC, ROOT, CommandTest

COMPLETE = """
    source "$1"
    COMP_WORDS=("${@:2}")
    COMP_CWORD=$(($# - 2))
    _deltac "$2" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
    echo "${COMPREPLY[@]}"
"""


class Help(CommandTest):
    def options_by_command(self):
        commands = re.findall(r"^  (\w+) ", self.deltac("--help").stdout, re.M)
        self.assertIn("sidecar", commands)
        return {command: set(re.findall(r"\[(--[\w-]+)", self.deltac(command, "--usage").stdout))
                for command in commands}

    def complete(self, *words):
        return set(subprocess.check_output(
            ["bash", "-c", COMPLETE, "bash", ROOT / "packaging/deltac.bash", DELTAC, *words],
            text=True).split())

    def test_manual_is_current(self):
        page = ROOT / "packaging/deltac.1.in"
        fresh = subprocess.check_output([sys.executable, ROOT / "scripts/manual", DELTAC, page],
                                        text=True)
        self.assertEqual(page.read_text(), fresh, "run `make -C build/release update-manual`")
        sections = dict(re.findall(r'(?ms)^\.SS "deltac (\w+)(.*?)(?=^\.S[SH])', fresh))
        for command, options in self.options_by_command().items():
            described = re.findall(r"\.TP\n.*?(--[\w-]+)", sections[command].replace(r"\-", "-"))
            self.assertEqual({*described, "--help", "--usage"}, options)

    def test_commands_and_options_are_completed(self):
        commands = self.options_by_command()
        self.assertEqual(self.complete(""), {*commands, "--help", "--version"})
        for command, options in commands.items():
            self.assertEqual(self.complete(command, "--"), options)

    def test_words_are_completed(self):
        for words, replies in (
                (["side"], {"sidecar"}),
                (["load", "--json", "--max-f"], {"--max-files"}),
                (["load", "--layout", "otel"], {"otel-2024", "otel-2026"}),
                (["load", "--layout", "=", "otel"], {"otel-2024", "otel-2026"}),
                (["load", "--layout", "="], self.complete("load", "--layout", "")),
                (["load", "--layout", "t"], set()),
                (["load", "--group", "roo"], {"root"}),
                (["build", "-o", "-"], set()),
                (["build", "--", "-"], set()),
                (["build", ""], set()),
                (["nonesuch", "-"], set())):
            with self.subTest(" ".join(words)):
                self.assertEqual(self.complete(*words), replies)

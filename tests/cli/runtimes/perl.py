"""Perl's frames in `profile`, `stack` and deltac_trace are those of its own caller()."""
# Needs: gdb golang-go

import re
import subprocess
from functools import cache
from pathlib import Path

from harness.command import ROOT
from harness.programs import named, samples_in
from harness.runtimes import (RuntimeProfileTest, RuntimeStackTest, RuntimeTraceTest, calls_in,
                              for_each_build)

PERL = Path("/usr/bin/perl")
POINTS = ROOT / "tests/perl/points.pl"
BUSY = ROOT / "tests/perl/busy.pl"
LOOP = "Perl_runops_standard"


@cache
def config(perl, name):
    return subprocess.check_output([perl, "-MConfig", "-e", f"print $Config{{{name}}}"], text=True)


def embedder():
    """A program that has Perl as a library, and its own copy of some of its variables."""
    return named("embedder", f"gcc -O2 -no-pie -fno-pie -w {config(PERL, 'cppflags')} "
                             f"-I{config(PERL, 'archlibexp')}/CORE "
                             f"{POINTS.with_name('embedder.c')} -l:{config(PERL, 'libperl')}")


def outline(stack):
    """A folded stack as Perl's functions, with `|` for a run loop and the callers of callbacks."""
    words = []
    for frame in stack.split(";"):
        if frame.endswith("_[pl]"):
            words.append(frame.split(" ")[0].removeprefix("main::"))
        elif frame == LOOP:
            words.append("|")
        elif frame in ("perl_parse", "Perl_call_sv", "Perl_amagic_call", "Perl_regexec_flags"):
            words.append(frame.lower().removeprefix("perl_").upper())
    return " ".join(words)


@for_each_build(PERL)
class Profiles(RuntimeProfileTest):
    def test_known_points(self):
        self.check_outlines(self.check_points(self.interpreter, POINTS))

    def test_known_points_under_modules_that_are_not_loaded_yet(self):
        self.check_outlines(self.check_points(self.interpreter, POINTS, is_late=True))

    def check_outlines(self, stacks):
        outlines = {outline(stack) for stack in stacks}
        scene = "| (main) __ANON__ "
        for expected in (
            "PARSE (main) CALL_SV | (eval) BEGIN point",
            scene + "| point",
            scene + "| by_name point",
            scene + "| __ANON__ | __ANON__ | by_name point",
            scene + "AMAGIC_CALL | __ANON__ Overloaded::__ANON__ point",
            scene + "| | __ANON__ after_eval (eval) point",
            scene + "| | __ANON__ | | __ANON__ after_eval point",
            scene + "CALL_SV | Tied::FETCH point",
            scene + "CALL_SV | (eval) Guard::DESTROY point",
            scene + "(eval) unwinds | | CALL_SV | (eval) Guard::DESTROY point",
            scene + "run (eval) CALL_SV | (eval) BEGIN point",
            scene + "REGEXEC_FLAGS | point",
            "CALL_SV | (eval) END point",
        ):
            self.assertIn(expected, outlines)

    def test_samples_at_any_instruction(self):
        calls = calls_in(BUSY, " # ")
        summary, stacks = self.profile("-o", "out.pb.gz", "-F", "9999", "--", self.interpreter,
                                       BUSY, "0.3")
        self.assertGreater(summary["whole"], 0.99 * summary["samples"])
        self.assertGreater(samples_in(stacks, "main::work "), 0.8 * summary["samples"])
        for stack in stacks:
            self.assertNotRegex(stack, r"_\[pl\];(?:.*;)?_start;")
        for _, places in self.pprof_stacks():
            frames = [re.fullmatch(r"(\S+) (.*):(\d+)", place).groups() for place in places]
            names = [name.removeprefix("main::") for name, _, _ in frames]
            if "work" in names:
                self.assertEqual(names[-1], "(main)")
                for callee, (_, _, line) in zip(names, frames[1:]):
                    self.assertIn(callee, calls[int(line)], places)


class OtherBuilds(RuntimeProfileTest):
    def test_libperl(self):
        self.check_points(embedder(), POINTS)

    def test_an_unknown_version_gets_one_warning_and_native_stacks(self):
        source = ("char PL_revision = 5, PL_version = 98; int getppid(void);"
                  f"int {LOOP}(void) {{ return getppid() + getppid(); }}"
                  f"int main(void) {{ return !{LOOP}(); }}")
        self.check_refusal(source, r"its Perl frames .*5\.98.*", rf"impostor;[^(]*;{LOOP};getppid")


@for_each_build(PERL)
class Stacks(RuntimeStackTest):
    def test_every_thread_live_and_in_a_core(self):
        for _, others in self.check_threads(self.interpreter, POINTS):
            self.assertEqual([[frame[0] for frame in stack] for stack in others.values()],
                             [["main::finish", "(main)"]] if config(self.interpreter, "useithreads")
                             else [])


@for_each_build(PERL)
class Traces(RuntimeTraceTest):
    def test_flag_with_a_watcher(self):
        self.check_traces("pl", self.interpreter, POINTS)

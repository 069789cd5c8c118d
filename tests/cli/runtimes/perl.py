"""Perl's frames in `profile`, `stack` and deltac_trace are those of its own caller()."""
# Needs: gdb golang-go

import re
import subprocess
from functools import cache
from pathlib import Path

from harness.command import ROOT
from harness.programs import ProfileTest, named
from harness.runtimes import (AT_POINTS, RuntimeProfileTest, RuntimeStackTest, RuntimeTraceTest,
                              for_each_build)

PERL = Path("/usr/bin/perl")
POINTS = ROOT / "tests/perl/points.pl"
LOOP = "Perl_runops_standard"


@cache
def config(perl, name):
    return subprocess.check_output([perl, "-MConfig", "-e", f"print $Config{{{name}}}"], text=True)


def embedder(perl):
    """A program that has this Perl as a library, and its own copy of some of its variables."""
    core = Path(config(perl, "archlibexp"), "CORE")
    library = core / "libperl.so"
    if not library.exists():
        library = Path("/usr/lib", config(perl, "archname").split("-thread")[0],
                       config(perl, "libperl"))
    defines = " ".join(re.findall(r"(?<!\S)-D\S+", config(perl, "cppflags")))
    return named("embedder", f"gcc -O2 -no-pie -fno-pie -w {defines} -I{core} "
                             f"-idirafter {perl.parents[1]}/include "
                             f"{POINTS.with_name('embedder.c')} {library} -Wl,-rpath,{core}")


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
        stacks = self.check_points(self.interpreter, POINTS)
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

    def test_libperl(self):
        self.check_points(embedder(self.interpreter), POINTS)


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

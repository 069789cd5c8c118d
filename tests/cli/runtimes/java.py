"""Java's frames in `profile`, `stack` and deltac_trace are those of the JVM's own stack traces."""
# Needs: default-jdk-headless gdb golang-go

import re

from harness.command import ROOT
from harness.programs import named, samples_in
from harness.runtimes import (RuntimeProfileTest, RuntimeStackTest, RuntimeTraceTest, calls_in,
                              for_each_build)

SOURCES = ROOT / "tests/java"
for_each_jvm = for_each_build("/usr/bin/java")
SMALL = ("-Xmx32m", "-XX:ReservedCodeCacheSize=16m", "-XX:CompressedClassSpaceSize=16m",
         "-XX:-UsePerfData", "-XX:+IgnoreUnrecognizedVMOptions",
         "--enable-native-access=ALL-UNNAMED")
NOT_INLINED = "-XX:-Inline", "-Xbatch"
# The interpreter alone, C1 and C2, each with the rounds that it needs.
MODES = {("-Xint",): "1", ("-Xbatch", "-XX:TieredStopAtLevel=1"): "300",
         ("-Xbatch", "-XX:-TieredCompilation", "-XX:CompileThreshold=200"): "300"}


def java(interpreter, *options):
    jar = named("tests.jar", f"/usr/bin/javac -encoding UTF-8 --release 11 -d . {SOURCES}/*.java "
                             "&& jar() { /usr/bin/jar cf $2 *.class; } && jar")
    return interpreter, *SMALL, *options, "-cp", jar


def points(interpreter, mode):
    library = named("native.so", f"gcc -O2 -fno-optimize-sibling-calls -shared -fPIC "
                                 f"{SOURCES}/native.c")
    return *java(interpreter, *mode), "Points", library, MODES[mode]


@for_each_jvm
class Profiles(RuntimeProfileTest):
    def test_known_points(self):
        for mode in MODES:
            stacks = self.check_points(*points(self.interpreter, mode))
            self.assert_stacks(stacks, "callBack", r".*;JavaMain;(?:.*;Points.callBack [^;]*;"
                               r"Java_Points_callBack;.*){2};Java_Points_act;.*")
            self.assertEqual(bool(samples_in(stacks, r";Points\.\w+_\[i\];")),
                             "-Xint" not in mode)

    def test_samples_at_any_instruction(self):
        calls = calls_in(SOURCES / "Busy.java", " // ")
        for mode in ("-Xint",), ("-XX:TieredStopAtLevel=3",), NOT_INLINED:
            _, stacks = self.profile("-o", "out.pb.gz", "-F", "4999", "--",
                                     *java(self.interpreter, *mode), "Busy", "400")
            self.assertLess(samples_in(stacks, r"\[incomplete|_\[fp\]"), 0.02 * stacks.total())
            self.assertGreater(samples_in(stacks, r"JavaMain;.*;Busy.work"), 0.4 * stacks.total())
            for _, places in self.pprof_stacks():
                frames = [re.fullmatch(r"(\S+) (.*):(\d+)", place).groups() for place in places]
                for (callee, source, _), (caller, _, line) in zip(frames, frames[1:]):
                    if source == "Busy.java" and "<" not in callee:
                        self.assertIn(callee.split(".")[-1], calls[int(line)], places)

    def test_an_inlined_slow_method_is_first(self):
        summary, stacks = self.profile("-F", "999", "--", *java(self.interpreter), "Busy", "1000")
        first = summary["interpreted"][0]
        self.assertEqual((first["function"], first["path"], first["line"], first["language"]),
                         ("Busy.planted", "Busy.java", 15, "j"))
        self.assertGreater(samples_in(stacks, r"Busy.planted_\[i\]"), 0.5 * first["self"])


class OtherBuilds(RuntimeProfileTest):
    def test_tables_that_are_not_known_get_one_warning_and_native_stacks(self):
        source = "long table[9], *gHotSpotVMStructs = table; int main(void) { return !getppid(); }"
        self.check_refusal(source, "its Java frames .*11 to 25")


@for_each_jvm
class Stacks(RuntimeStackTest):
    def test_every_thread_live_and_in_a_core(self):
        self.check_threads("env", "MALLOC_ARENA_MAX=1", *points(self.interpreter, list(MODES)[1]))


@for_each_jvm
class Traces(RuntimeTraceTest):
    def test_flag_with_a_watcher(self):
        self.check_traces("j", *points(self.interpreter, list(MODES)[2]), language="JAVA")

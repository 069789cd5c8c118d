"""JavaScript's frames in `profile`, `stack` and deltac_trace are those of V8's own stack traces."""
# Needs: gdb golang-go nodejs

import re

from harness.command import ROOT
from harness.programs import samples_in
from harness.runtimes import (RuntimeProfileTest, RuntimeStackTest, RuntimeTraceTest, calls_in,
                              for_each_build)

POINTS, BUSY = ROOT / "tests/node/points.js", ROOT / "tests/node/busy.js"
for_each_node = for_each_build("/usr/bin/node")
# A module that calls the function that it imports, from the one that it exports.
WASM = ("0061736d0100000001040160000002070101610162000003020100070501016600010a0601040010000b")


def points(interpreter, tier):
    return interpreter, "--allow-natives-syntax", "--sparkplug", POINTS, tier


class NodeProfileTest(RuntimeProfileTest):
    def busy_profile(self, *options):
        child = self.start_held(self.interpreter, *options, BUSY, "600")
        profiler = self.attach(child, "-o", "out.pb.gz", "-F", "4999", "--no-inline")
        child.stdin.write(b"\n")
        return self.finish(profiler)


@for_each_node
class Profiles(NodeProfileTest):
    def test_known_points(self):
        for tier in "interpreted", "baseline", "optimised":
            stacks = self.check_points(*points(self.interpreter, tier))
            self.assertEqual(bool(samples_in(stacks, r";inner_\[i\];")), tier == "optimised")
            self.assertTrue(samples_in(stacks, r"_\[j\];.*JsonStringif.*;point"))

    def test_samples_at_any_instruction(self):
        calls = calls_in(BUSY, " // ")
        for options in ["--no-opt", "--sparkplug"], []:
            _, stacks = self.busy_profile(*options)
            self.assertLess(samples_in(stacks, r"\[incomplete"), 0.01 * stacks.total())
            self.assertGreater(samples_in(stacks, r";main \(busy.js"), 0.6 * stacks.total())
            wrong = 0
            for (_, places), count in self.pprof_stacks().items():
                frames = [re.fullmatch(r"(.*?) (\S*):(\d+)", place).groups() for place in places]
                ours = [(name, int(line)) for name, source, line in frames if source == str(BUSY)]
                wrong += count * any(callee not in calls[line]
                                     for (callee, _), (_, line) in zip(ours, ours[1:]))
            self.assertLess(wrong, 0.01 * stacks.total(), options)

    def test_an_inlined_slow_function_is_first(self):
        summary, stacks = self.busy_profile()
        first = summary["interpreted"][0]
        self.assertEqual((first["function"], first["path"], first["line"], first["language"]),
                         ("planted", str(BUSY), 7, "j"))
        self.assertGreater(samples_in(stacks, r"planted_\[i\]"), 0.3 * first["self"])

    def test_webassembly_does_not_end_the_walk(self):
        child = self.start_held(self.interpreter, "-e", f"""
            function inner() {{ process.ppid; }}
            const code = new WebAssembly.Module(Buffer.from('{WASM}', 'hex'));
            const instance = new WebAssembly.Instance(code, {{ a: {{ b: inner }} }});
            (function outer() {{ instance.exports.f(); }})();
            fs.writeSync(1, 'done\\n');
            fs.readSync(0, Buffer.alloc(1));
            """)
        profiler = self.attach_at_points(child)
        self.run_script(child, profiler)
        self.assert_stacks(self.finish(profiler)[1], "",
                           r"[^;]+;_start;.*;outer .*;inner .*getppid")


class OtherBuilds(RuntimeProfileTest):
    def test_an_unknown_version_gets_one_warning_and_native_stacks(self):
        source = ("int v8dbg_SmiTagMask = 1, _ZN2v88internal7Version6major_E = 99;"
                  "int main(void) { return !getppid(); }")
        self.check_refusal(source, "its JavaScript frames .*V8 99.*")


@for_each_node
class Stacks(RuntimeStackTest):
    def test_workers(self):
        self.check_threads(*points(self.interpreter, "optimised"), in_core=False)


@for_each_node
class Traces(RuntimeTraceTest):
    def test_flag_with_a_watcher(self):
        self.check_traces("j", *points(self.interpreter, "optimised"), language="NODE")

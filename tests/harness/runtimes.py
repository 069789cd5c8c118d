"""Checks of a runtime's frames against its own backtraces, as tests/NAME/points.* notes them.

With the argument `call`, that script calls getppid at each of its points. With `wait`, a thread
stays at each, and the main thread reads its standard input. Either way it prints one line of JSON,
`[[thread ID, [[function, source, line], ...]], ...]`, with each stack's innermost frame first.
"""

import json
import os
import re
import subprocess
from collections import Counter
from pathlib import Path

from .command import HANG_SECONDS
from .consumers import consumer_object
from .inputs import LIBC
from .programs import ProfileTest, warnings_in
from .targets import StackTest, wait_for_state
from .watching import WatchTest

AT_POINTS = "--probe", f"{LIBC}:getppid"
INTERPRETED = 1 << 61


def for_each_build(system_build):
    """A class decorator: each test becomes a subtest for each build, as self.interpreter.

    scripts/test-runtimes lists others in place of the system's.
    """
    builds = os.environ.get("DELTAC_INTERPRETERS", str(system_build)).split()

    def repeated(test):
        def run(self):
            for build in builds:
                self.interpreter = Path(build).resolve()
                with self.subTest(self.interpreter.parents[1].name):
                    test(self)
        return run

    def decorate(test_class):
        for name, test in list(vars(test_class).items()):
            if name.startswith("test_"):
                setattr(test_class, name, repeated(test))
        return test_class
    return decorate


def backtraces(printed):
    """What the script has seen: each thread's ID with a stack."""
    return [(tid, tuple(map(tuple, frames))) for tid, frames in json.loads(printed.split("\n")[0])]


def interpreted_frames(thread):
    """Of a thread in the output of `stack --json`, in the form of a backtrace."""
    groups = [frame["interpreted"] for frame in thread["frames"]] + [thread["interpreted"]]
    return tuple((frame["function"], frame["source"], frame["line"] or 0)
                 for group in groups for frame in group)


class RuntimeProfileTest(ProfileTest):
    def pprof_stacks(self):
        """The interpreted frames of out.pb.gz, by thread, as `go tool pprof` reads them."""
        raw = subprocess.run(["go", "tool", "pprof", "-symbolize=none", "-raw", "out.pb.gz"],
                             cwd=self.dir, env=self.env, check=True, capture_output=True,
                             text=True).stdout
        places = dict(re.findall(r"^ *(\d+): 0x0 M=\d+ (.+?:\d+)(?::\d+)? s=", raw, re.M))
        stacks = Counter()
        for count, numbers, tid in re.findall(r"^ +(\d+): ([\d ]+)\n(?:.*\n)*?.*tid:\[(\d+)", raw,
                                              re.M):
            frames = tuple(places[number] for number in numbers.split() if number in places)
            stacks[int(tid), frames] += int(count)
        return stacks

    def check_points(self, *command):
        """Runs the script with `call`. Returns the folded stacks, and sets self.pid."""
        done = self.deltac("profile", "--json", "-o", "out.pb.gz", "-o", "out.folded", *AT_POINTS,
                           "--", *command, "call")
        summary, stacks = self.results(done.stdout)
        self.assertEqual((summary["whole"], summary["guessed"], warnings_in(done.stderr)),
                         (summary["samples"], 0, ""))
        expected = backtraces(done.stderr)
        self.assertEqual(self.pprof_stacks(), Counter(
            (tid, tuple("%s %s:%d" % frame for frame in stack)) for tid, stack in expected))
        self.pid = expected[0][0]
        return stacks


class RuntimeStackTest(StackTest):
    def check_threads(self, *command):
        """Runs the script with `wait`, and checks its points in the process and in a core.

        Sets self.pid. For each of the two, returns all threads and the frames of those at no point.
        """
        child = subprocess.Popen([*command, "wait"], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                 text=True)
        self.addCleanup(child.communicate, "\n")
        expected = dict(backtraces(child.stdout.readline()))
        self.assertTrue(expected)
        self.pid = child.pid
        wait_for_state(child.pid, "S")
        subprocess.run(["gcore", "-o", self.dir / "core", str(child.pid)], check=True,
                       capture_output=True, timeout=HANG_SECONDS)
        results = []
        for subject in [child.pid], ["--core", f"core.{child.pid}"]:
            threads = self.whole_stacks(*subject)
            found = {thread["tid"]: interpreted_frames(thread) for thread in threads}
            self.assertEqual({tid: found.pop(tid) for tid in expected}, expected)
            self.assertEqual([thread for thread in threads if thread["interpreted"]], [],
                             "no native frame runs these")
            results.append((threads, found))
        return results


class RuntimeTraceTest(WatchTest):
    def check_traces(self, mark, *command):
        """Runs the script with `call` under deltac_trace, with and without DELTAC_INTERPRETED.

        Each thread must bear the name of the command. Returns the interpreted frames.
        """
        self.enter_namespaces()
        watcher = self.watch()
        name = Path(command[0]).name
        command = [*self.inside, *command, "call"]
        subprocess.run(command, check=True, capture_output=True)
        watcher.settle()
        plain, asking = (self.consume(f"uprobe:{LIBC}:getppid", name=name,
                                      bpf_object=consumer_object(f"-DFLAGS={flags}"))
                         for flags in (0, "DELTAC_INTERPRETED"))
        expected = backtraces(subprocess.check_output(command, text=True))
        traces, natives = asking.traces(), plain.traces()
        self.assertEqual(len(traces), len(expected))
        frames = [frame for trace in traces for frame in trace.frames if frame[1] & INTERPRETED]
        named_frames = json.loads(self.deltac(
            "symbolize", "--json", "--frames", "--pin-dir", self.pin_dir, "-",
            stdin="".join(f"{key:x} {line:x}\n" for key, line in frames)).stdout)["addresses"]
        self.assertEqual([(f["function"], f["source"], f["line"] or 0) for item in named_frames
                          for f in item["frames"] if item["language"] == mark],
                         [frame for trace, (_, stack) in zip(traces, expected)
                          for frame in stack[:sum(a >> 61 for _, a in trace.frames)]])
        for trace, native, (_, stack) in zip(traces, natives, expected):
            rest = [frame for frame in trace.frames if not frame[1] & INTERPRETED]
            if trace.end == "too-deep":
                self.assertEqual((len(trace.frames), rest), (512, native.frames[:len(rest)]))
            else:
                self.assertEqual((trace.end, rest, len(trace.frames) - len(rest)),
                                 ("root", native.frames, len(stack)))
        for stoppable in (plain, asking, watcher):
            stoppable.stop()
        return frames

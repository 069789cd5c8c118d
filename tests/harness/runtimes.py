"""Checks of a runtime's frames against its own backtraces, as tests/NAME/points.* notes them.

With the argument `call`, that script calls getppid at each of its points. With `wait`, a thread
stays at each, and the main thread reads its standard input. Either way it prints one line of JSON,
`[[thread ID, [[function, source, line], ...]], ...]`, with each stack's innermost frame first.
It ends after a line of input, since generated code can be read only while its process lives.
"""

import json
import os
import re
import signal
import subprocess
from collections import Counter
from pathlib import Path

from .command import HANG_SECONDS
from .consumers import consumer_object
from .inputs import LIBC
from .programs import ProfileTest, named, warnings_in
from .targets import StackTest, wait_for_state
from .watching import WatchTest

AT_POINTS = "--probe", f"{LIBC}:getppid"
INTERPRETED = 1 << 61


def for_each_build(system_build):
    """A class decorator: each test is run for each build, which is self.interpreter.

    scripts/test-runtimes lists others in place of the system's.
    """
    builds = os.environ.get("DELTAC_INTERPRETERS", str(system_build)).split()

    def with_build(test, interpreter):
        def run(self):
            self.interpreter = interpreter
            test(self)
        return run

    def decorate(test_class):
        for name, test in list(vars(test_class).items()):
            if name.startswith("test_"):
                delattr(test_class, name)
                for build in map(Path, builds):
                    setattr(test_class, f"{name} [{build.parents[1].name}]",
                            with_build(test, build.resolve()))
        return test_class
    return decorate


def gate():
    """A library that holds a program before its main function, until it gets a line of input."""
    source = ("void write(int, char *, long), read(int, char *, long), unsetenv(char *);"
              "__attribute__((constructor)) static void hold(void) { char line;"
              'unsetenv("LD_PRELOAD"); write(1, "ready\\n", 6); read(0, &line, 1); }')
    return named("gate.so", f"printf %s '{source}' | gcc -shared -fPIC -fno-builtin -xc -")


def backtraces(printed):
    """What the script has seen: each thread's ID with a stack."""
    return [(tid, tuple(map(tuple, frames))) for tid, frames in json.loads(printed.split("\n")[0])]


def calls_in(script, comment):
    """Each line's number with the functions that it may call, which its comment names."""
    return {number: set(line.partition(comment)[2].split())
            for number, line in enumerate(script.read_text().split("\n"), 1)}


def assert_same(found, expected):
    """Each counts stacks. The message has only those that differ."""
    if found != expected:
        raise AssertionError("".join(f"\n{side} {stack}" for side, stacks in (
            ("found", found - expected), ("expected", expected - found)) for stack in stacks))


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

    def start_held(self, *command):
        """A runtime's frames begin once deltac has seen its file, so this lets that come first."""
        return self.start(*command, cwd=self.dir, env={**self.env, "LD_PRELOAD": gate()})

    def attach_at_points(self, child):
        return self.attach(child, "-o", "out.pb.gz", *AT_POINTS, stderr=subprocess.PIPE)

    def run_script(self, child, profiler, is_late=False):
        """Lets it run until it prints a line, which is returned, and then ends the profile.

        A profiler that `is_late` does nothing meanwhile, so it has no file that the script loads.
        """
        if is_late:
            profiler.send_signal(signal.SIGSTOP)
            wait_for_state(profiler.pid, "T")
        child.stdin.write(b"\n")
        printed = child.stdout.readline().decode()
        profiler.send_signal(signal.SIGCONT)
        profiler.send_signal(signal.SIGINT)
        return printed

    def check_points(self, *command, is_late=False):
        """Runs the script with `call`. Returns the folded stacks, and sets self.pid."""
        child = self.start_held(*command, "call")
        profiler = self.attach_at_points(child)
        stacks = self.check_printed(profiler, self.run_script(child, profiler, is_late))
        self.pid = child.pid
        child.stdin.write(b"\n")
        child.wait(HANG_SECONDS)
        return stacks

    def check_refusal(self, source, warning, stack=r"impostor;_start;[^(]*;main;getppid"):
        """A program that exports a runtime's symbols gets this one warning, and native stacks."""
        done = self.deltac("profile", "--json", "-o", "out.folded", *AT_POINTS, "--", named(
            "impostor", f"echo '{source}' | gcc -include unistd.h -rdynamic -xc -"))
        self.assertRegex(done.stderr, rf"\A.*impostor: warning: {warning}\n\Z")
        self.assert_stacks(self.results(done.stdout)[1], "", stack)

    def check_printed(self, profiler, printed):
        summary, stacks = self.finish(profiler)
        self.assertEqual((summary["whole"], summary["guessed"],
                          warnings_in(profiler.stderr.read())), (summary["samples"], 0, ""))
        expected = backtraces(printed)
        assert_same(self.pprof_stacks(), Counter(
            (tid, tuple("%s %s:%d" % frame for frame in stack)) for tid, stack in expected))
        return stacks


class RuntimeStackTest(StackTest):
    def check_threads(self, *command, in_core=True):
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
        if in_core:
            subprocess.run(["gcore", "-o", self.dir / "core", str(child.pid)], check=True,
                           capture_output=True, timeout=HANG_SECONDS)
        results = []
        for subject in [[child.pid], ["--core", f"core.{child.pid}"]][:1 + in_core]:
            threads = self.whole_stacks(*subject)
            found = {thread["tid"]: interpreted_frames(thread) for thread in threads}
            assert_same(Counter((tid, found.pop(tid)) for tid in expected),
                        Counter(expected.items()))
            self.assertEqual([thread for thread in threads if thread["interpreted"]], [],
                             "no native frame runs these")
            results.append((threads, found))
        return results


class RuntimeTraceTest(WatchTest):
    def check_traces(self, mark, *command, language=None):
        """Runs the script with `call` under deltac_trace, with and without DELTAC_INTERPRETED.

        Each thread must bear the name of the command. For a `language` that generates code, the
        plain walk names that one. Returns the interpreted frames.
        """
        self.enter_namespaces()
        watcher = self.watch(infers=True)
        name = Path(command[0]).name
        command = [*self.inside, *command, "call"]
        subprocess.run(command, input="", check=True, capture_output=True)
        watcher.settle()
        plain, asking = (self.consume(f"uprobe:{LIBC}:getppid", name=name,
                                      bpf_object=consumer_object(f"-DFLAGS={flags}"))
                         for flags in (f"0 -DDELTAC_LANGUAGES=DELTAC_{language}" if language else 0,
                                       "DELTAC_INTERPRETED"))
        expected = backtraces(subprocess.check_output(command, input="", text=True))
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
            # Interpreted frames take the place of generated code.
            native = native._replace(frames=[frame for frame in native.frames if frame[0]])
            if trace.end == "too-deep":
                self.assertEqual((len(trace.frames), rest), (512, native.frames[:len(rest)]))
            else:
                self.assertEqual((trace.end, rest, len(trace.frames) - len(rest)),
                                 ("root", native.frames, len(stack)))
        for stoppable in (plain, asking, watcher):
            stoppable.stop()
        return frames

"""Python's frames in `profile`, `stack` and deltac_trace are those of its own tracebacks."""
# Needs: gdb golang-go libpython3-dev

import json
import re
import subprocess
from collections import Counter
from pathlib import Path

from harness.command import HANG_SECONDS
from harness.consumers import consumer_object
from harness.inputs import LIBC
from harness.programs import ProfileTest, named, warnings_in
from harness.pythons import SCRIPTS, ask, embedder, for_each_python, minor_version
from harness.targets import StackTest, wait_for_state
from harness.watching import WatchTest

POINTS = SCRIPTS / "points.py"
AT_POINTS = "--probe", f"{LIBC}:getppid"
INTERPRETED = 1 << 61
LOOP = "_PyEval_EvalFrameDefault"


def tracebacks(printed):
    """What points.py has seen: each thread's ID with a stack, innermost first."""
    return [(tid, tuple(map(tuple, frames))) for tid, frames in json.loads(printed.split("\n")[0])]


def python_frames(thread):
    groups = [frame["interpreted"] for frame in thread["frames"]] + [thread["interpreted"]]
    return tuple((frame["function"], frame["source"], frame["line"])
                 for group in groups for frame in group)


@for_each_python
class Profiles(ProfileTest):
    def pprof_stacks(self):
        """The Python frames of out.pb.gz, by thread, as `go tool pprof` reads them."""
        raw = subprocess.run(["go", "tool", "pprof", "-symbolize=none", "-raw", "out.pb.gz"],
                             cwd=self.dir, env=self.env, check=True, capture_output=True,
                             text=True).stdout
        places = {number: (function, path, int(line)) for number, function, path, line in
                  re.findall(r"^ *(\d+): 0x0 M=\d+ (\S+) (.+?):(\d+)(?::\d+)? s=", raw, re.M)}
        stacks = Counter()
        for count, numbers, tid in re.findall(r"^ +(\d+): ([\d ]+)\n(?:.*\n)*?.*tid:\[(\d+)", raw,
                                              re.M):
            frames = tuple(places[number] for number in numbers.split() if number in places)
            stacks[int(tid), frames] += int(count)
        return stacks

    def check_points(self, *command):
        done = self.deltac("profile", "--json", "-o", "out.pb.gz", "-o", "out.folded", *AT_POINTS,
                           "--", *command, POINTS, "call")
        summary, stacks = self.results(done.stdout)
        self.assertEqual((summary["whole"], summary["guessed"], warnings_in(done.stderr)),
                         (summary["samples"], 0, ""))
        self.assertEqual(self.pprof_stacks(), Counter(tracebacks(done.stderr)))
        self.pid = tracebacks(done.stderr)[0][0]
        return stacks

    def test_known_points(self):
        stacks = self.check_points(self.python, "-I")
        # Between two native frames, Python's are those that the outer one runs.
        loop = rf"(?:{LOOP}[^;]*|python3[.\d]*\+0x\w+)"
        self.assert_stacks(stacks, "through_ctypes",
                           rf".*;through_ctypes \(points.py\)_\[py\];[^(]*;qsort_r;[^(]*;"
                           rf"{loop};(?:\w+_\[i\];)*point \(points.py\)_\[py\];[^(]*;getppid")
        self.assert_stacks(stacks, "", r".*;_start;[^(]*;<module> \(points.py\)_\[py\];.*|"
                                       r"[^(]*;_bootstrap \(threading.py\)_\[py\];.*")
        self.assert_stacks(stacks, "größe", r".*;größe \(a b\\x3b関.py\)_\[py\];.*")
        if minor_version(self.python) >= 12:
            stacks = self.check_points(self.python, "-IXperf")
            Path(f"/tmp/perf-{self.pid}.map").unlink()
            self.assert_stacks(stacks, r";sort_key \(", r".*;py::sort_key:[^;]*points.py_\[j\];.*")

    def test_libpython(self):
        self.env["PYTHONHOME"] = ask(self.python, "sys.prefix")
        self.check_points(embedder(self.python))
        del self.env["PYTHONHOME"]

    def test_hottest_function_and_line(self):
        script = self.write("slow.py", b"import time\ndef dedupe(items, seen):\n"
                                       b"    for item in items:\n"
                                       b"        item in seen or seen.append(item)\n"
                                       b"end = time.process_time() + 0.05\n"
                                       b"while time.process_time() < end: dedupe(range(999), [])\n")
        summary, stacks = self.profile("-F", "4999", "--", self.python, "-IS", script)
        hottest = summary["interpreted"][0]
        self.assertEqual((hottest["function"], hottest["path"], hottest["line"],
                          hottest["language"]), ("dedupe", str(script), 4, "py"))
        self.assertEqual(hottest["total"], self.assert_stacks(
            stacks, "dedupe", r".*;<module> \(slow.py\)_\[py\];(.*;)?dedupe \(slow.py\)_\[py\].*"))
        table = self.deltac("profile", "-F", "4999", "--", self.python, "-IS", script).stderr
        self.assertRegex(table, r"\A.*INTERPRETED FUNCTION.*\n.*%  dedupe \(slow.py:4\)\n")

    def test_waits(self):
        child = self.start(self.python, "-ISc", "import os\ndef stuck(): os.read(0, 1)\n"
                                                "os.write(1, b'ready\\n'); stuck()")
        wait_for_state(child.pid, "S")
        done = self.deltac("profile", "--json", "--off-cpu", "--duration", "0.05", "--pid",
                           str(child.pid))
        self.assertEqual([hot["function"] for hot in json.loads(done.stdout)["interpreted"]],
                         ["stuck", "<module>"])


@for_each_python
class Stacks(StackTest):
    def test_every_thread_live_and_in_a_core(self):
        child = subprocess.Popen([self.python, "-I", POINTS, "wait"], stdin=subprocess.PIPE,
                                 stdout=subprocess.PIPE, text=True)
        self.addCleanup(child.communicate, "\n")
        expected = dict(tracebacks(child.stdout.readline()))
        wait_for_state(child.pid, "S")
        subprocess.run(["gcore", "-o", self.dir / "core", str(child.pid)], check=True,
                       capture_output=True, timeout=HANG_SECONDS)
        for subject in [child.pid], ["--core", f"core.{child.pid}"]:
            threads = {thread["tid"]: thread for thread in self.whole_stacks(*subject)}
            found = {tid: python_frames(thread) for tid, thread in threads.items()}
            self.assertEqual([frame[0] for frame in found.pop(child.pid)], ["<module>"])
            self.assertEqual({tid: found.pop(tid) for tid in expected}, expected)
            self.assertEqual(list(found.values()), [()], "a thread that runs no Python code")
            for thread in threads.values():
                self.assertEqual(thread["interpreted"], [])
                for frame in thread["frames"]:
                    if (frame["function"] or "").startswith(LOOP):
                        self.assertTrue(frame["interpreted"], thread)
        self.assertRegex(self.deltac("stack", str(child.pid)).stdout,
                         rf"\n   point at {POINTS}:\d+ \[py\]\n(   .*\n)*#\d+ 0x")


@for_each_python
class Traces(WatchTest):
    def test_flag_with_a_watcher(self):
        self.enter_namespaces()
        watcher = self.watch()
        command = [*self.inside, self.python, "-I", POINTS, "call"]
        subprocess.run(command, check=True, capture_output=True)
        watcher.settle()
        plain, asking = (self.consume(f"uprobe:{LIBC}:getppid", name=self.python.name,
                                      bpf_object=consumer_object(f"-DFLAGS={flags}"))
                         for flags in (0, "DELTAC_INTERPRETED"))
        expected = tracebacks(subprocess.check_output(command, text=True))
        traces, natives = asking.traces(), plain.traces()
        self.assertEqual(len(traces), len(expected))
        frames = [frame for trace in traces for frame in trace.frames if frame[1] & INTERPRETED]
        named_frames = json.loads(self.deltac(
            "symbolize", "--json", "--frames", "--pin-dir", self.pin_dir, "-",
            stdin="".join(f"{key:x} {line:x}\n" for key, line in frames)).stdout)["addresses"]
        self.assertEqual([(f["function"], f["source"], f["line"]) for item in named_frames
                          for f in item["frames"] if item["language"] == "py"],
                         [frame for trace, (_, stack) in zip(traces, expected)
                          for frame in stack[:sum(a >> 61 for _, a in trace.frames)]])
        for trace, native, (_, stack) in zip(traces, natives, expected):
            rest = [frame for frame in trace.frames if not frame[1] & INTERPRETED]
            if trace.end == "too-deep":
                self.assertEqual((len(trace.frames), rest), (512, native.frames[:len(rest)]))
            else:
                self.assertEqual((trace.end, rest, len(trace.frames) - len(rest)),
                                 ("root", native.frames, len(stack)))
        done = self.deltac("symbolize", "--frames", "--pin-dir", self.pin_dir, "-", status=1,
                           stdin=f"{frames[0][0]:x} {frames[0][1]:x}\n1 {INTERPRETED:x}\n")
        self.assertRegex(done.stdout, rf"\A0x\w+ point at {POINTS}:\d+ \[py\]\n0x0 \[unknown\]\n\Z")
        self.assertIn("the pins do not have this name", done.stderr)
        for stoppable in (plain, asking, watcher):
            stoppable.stop()


def impostor(data, link_flags=""):
    source = (f"{data} int getppid(void); long pthread_self(void);"
              f"int {LOOP}(void) {{ return getppid() + getppid(); }} int main(void) {{"
              "for (int i = 0; i < 99; i++) _PyRuntime[i] = (long)_PyRuntime;"
              f"_PyRuntime[19] = pthread_self(); return !{LOOP}(); }}")
    return named("impostor", f"echo '{source}' | gcc -rdynamic {link_flags} -xc -")


class OtherBuilds(ProfileTest):
    """Programs that export CPython's symbols, with the numbers of one that cannot be read."""

    BUILDS = {
        "a newer CPython": "long Py_Version = 0x036300f0, _PyRuntime[99] = { 1 };",
        "an older CPython": "long _PyRuntime[99] = { 1 };",
        "an alpha or beta": "long Py_Version = 0x030c00b1, _PyRuntime[99] = { 1 };",
        "free-threaded": "long _PyRuntime[99] = { 0x7970677562656478, 0x030d01f0, 1 };",
        "not those of CPython 3.11": "long Py_Version = 0x030b02f0, _PyRuntime[99] = { 1 }, "
                                     "PyCode_Type[99] = { 0, 0, 0, 0, 200 };",
    }
    # Its every pointer leads back to itself, and its thread is ours.
    LOOPED = "long Py_Version = 0x030b02f0, _PyRuntime[99], PyCode_Type[99] = { 0, 0, 0, 0, 184 };"

    def check(self, program):
        done = self.deltac("profile", "--json", "-o", "out.folded", *AT_POINTS, "--", program)
        _, stacks = self.results(done.stdout)
        native = rf"impostor;_start;[^(]*;{LOOP};getppid"
        self.assertEqual(self.assert_stacks(stacks, "", native), 2)
        return done.stderr

    def test_one_warning_and_native_stacks(self):
        for index, (cause, data) in enumerate(self.BUILDS.items()):
            with self.subTest(cause):
                program = impostor(data, f"-Wl,--hash-style={('gnu', 'sysv')[index % 2]}")
                self.assertRegex(self.check(program),
                                 rf"\A.*impostor: warning: its Python frames .*{cause}.*\n\Z")

    def test_no_frame_is_made_up(self):
        self.assertEqual(self.check(impostor(self.LOOPED)), "")


class OtherBuildsInThePins(WatchTest):
    CAUSE = "warning: its Python frames are left out: it is a newer CPython"

    def setUp(self):
        super().setUp()
        self.program = impostor(OtherBuilds.BUILDS["a newer CPython"])

    def test_load_warns_and_a_rescan_does_not(self):
        load = "load", "--pin-dir", self.pin_dir
        self.deltac("build", self.program)
        self.assertRegex(self.deltac(*load, self.program).stderr,
                         rf"\A.*impostor: {self.CAUSE}.*\n\Z")
        self.assertNotIn("Python", self.deltac(*load).stderr)

    def test_watch_warns_once(self):
        watcher = self.watch(infers=True)
        for _ in range(2):
            self.map_files(self.program)
            watcher.settle()
        watcher.await_warning(self.program, self.CAUSE)
        watcher.stop()

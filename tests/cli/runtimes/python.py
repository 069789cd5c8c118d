"""Python's frames in `profile`, `stack` and deltac_trace are those of its own tracebacks."""
# Needs: gdb golang-go libpython3-dev python3-greenlet strace

import json
import re
import subprocess
from functools import cache
from pathlib import Path

from harness.command import DELTAC, ROOT
from harness.inputs import LIBC, PYTHON
from harness.programs import ProfileTest, named, samples_in
from harness.runtimes import (AT_POINTS, INTERPRETED, RuntimeProfileTest, RuntimeStackTest,
                              RuntimeTraceTest, for_each_build)
from harness.targets import wait_for_state
from harness.watching import WatchTest

POINTS = ROOT / "tests/python/points.py"
SCENES, BUSY = POINTS.with_name("scenes.py"), POINTS.with_name("busy.py")
LOOP = "_PyEval_EvalFrameDefault"
# Patterns: a native frame of the loop, with what is inlined there; and other native frames.
IN_LOOP = rf"(?:{LOOP}[^;]*|python3[.\dt]*\+0x\w+);(?:\w+_\[i\];)*"
NATIVE = r"(?:(?![^;]*_\[py\])[^;]+;)*"


@cache
def ask(python, expression):
    return subprocess.check_output([python, "-Ic", f"import sys, sysconfig; print({expression})"],
                                   text=True).strip()


def minor_version(python):
    return int(ask(python, "sys.version_info.minor"))


def has_greenlet(python):
    """conda-forge has none for some builds."""
    return python == PYTHON.resolve() or not subprocess.run([python, "-Ic", "import greenlet"],
                                                            capture_output=True).returncode


def embedder(python):
    """A program that has this Python as a library, and its own copy of PyCode_Type."""
    folder = Path(ask(python, "sysconfig.get_config_var('LIBDIR')"))
    library = folder / "libpython3.{}{}.so.1.0".format(minor_version(python),
                                                       ask(python, "sys.abiflags"))
    # conda-forge has some builds only as a program.
    if python != PYTHON.resolve() and not library.exists():
        return python
    source = ("int Py_BytesMain(int, char **); extern char PyCode_Type[];"
              "int main(int n, char **v) { return PyCode_Type[99] + Py_BytesMain(n, v); }")
    return named("embedder", f"echo '{source}' | gcc -O2 -no-pie -fno-pie -xc - -xnone "
                             f"{library} -Wl,-rpath,{folder}")


@for_each_build(PYTHON)
class Profiles(RuntimeProfileTest):
    def test_known_points(self):
        stacks = self.check_points(self.interpreter, "-I", POINTS)
        # Between two native frames, Python's are those that the outer one runs.
        self.assert_stacks(stacks, "through_ctypes",
                           rf".*;through_ctypes \(points.py\)_\[py\];[^(]*;qsort_r;[^(]*;"
                           rf"{IN_LOOP}point \(points.py\)_\[py\];[^(]*;getppid")
        self.assert_stacks(stacks, "", r".*;_start;[^(]*;<module> \(points.py\)_\[py\];.*|"
                                       r"[^(]*;_bootstrap \(threading.py\)_\[py\];.*")
        self.assert_stacks(stacks, "größe", r".*;größe \(a b\\x3b関.py\)_\[py\];.*")
        if minor_version(self.interpreter) >= 12:
            stacks = self.check_points(self.interpreter, "-IXperf", POINTS)
            Path(f"/tmp/perf-{self.pid}.map").unlink()
            self.assert_stacks(stacks, r";sort_key \(", r".*;py::sort_key:[^;]*points.py_\[j\];.*")

    def test_trampolines_are_read_after_their_thread_has_exited(self):
        """ctypes is not loaded yet, so the walks through it are finished in user space."""
        for script in (POINTS,), (SCENES, "after_the_main_thread"):
            self.check_points(self.interpreter, "-IXperf", *script, is_late=True)
            Path(f"/tmp/perf-{self.pid}.map").unlink(missing_ok=True)

    def test_libpython(self):
        self.env["PYTHONHOME"] = ask(self.interpreter, "sys.prefix")
        self.check_points(embedder(self.interpreter), POINTS)

    def test_libpython_is_found_from_generated_code(self):
        self.env["PYTHONHOME"] = ask(self.interpreter, "sys.prefix")
        _, stacks = self.profile("--probe", f"{LIBC}:getpgrp", "--", embedder(self.interpreter),
                                 "-I", POINTS.with_name("jit.py"), "many_frameless")
        self.assertIn("[incomplete: no-rule];<module> (jit.py)_[py];many_frameless (jit.py)_[py];"
                      "call (jit.py)_[py];[unknown];getpgrp",
                      [stack.split(";", 1)[1] for stack in stacks])

    def test_hottest_function_and_line(self):
        script = self.write("slow.py", b"import time\ndef dedupe(items, seen):\n"
                                       b"    for item in items:\n"
                                       b"        item in seen or seen.append(item)\n"
                                       b"end = time.process_time() + 0.05\n"
                                       b"while time.process_time() < end: dedupe(range(999), [])\n")
        summary, stacks = self.profile("-F", "4999", "--", self.interpreter, "-IS", script)
        hottest = summary["interpreted"][0]
        self.assertEqual((hottest["function"], hottest["path"], hottest["line"],
                          hottest["language"]), ("dedupe", str(script), 4, "py"))
        self.assertEqual(hottest["total"], self.assert_stacks(
            stacks, "dedupe", r".*;<module> \(slow.py\)_\[py\];(.*;)?dedupe \(slow.py\)_\[py\].*"))
        table = self.deltac("profile", "-F", "4999", "--", self.interpreter, "-IS", script).stderr
        self.assertRegex(table, r"\A.*INTERPRETED FUNCTION.*\n.*%  dedupe \(slow.py:4\)\n")

    def test_no_native(self):
        self.deltac("profile", "--no-native", "-o", "out.pb.gz", *AT_POINTS, "--", self.interpreter,
                    "-ISc", "import os\ndef key(_): os.getppid()\nsorted([1], key=key)")
        self.assertEqual([frames for _, frames in self.pprof_stacks()],
                         [("key <string>:2", "<module> <string>:3")])
        _, stacks = self.profile("--no-native", *AT_POINTS, "--", "sh", "-c", '"$@"; :', "sh",
                                 self.interpreter, "-ISc", "import os; os.getppid()")
        self.assertEqual({stack.split(";", 1)[1]: count for stack, count in stacks.items()},
                         {"getppid": 1, "<module> (<string>)_[py]": 1})

    def test_waits(self):
        child = self.start(self.interpreter, "-ISc",
                           "import os\ndef stuck(): os.read(0, 1)\n"
                           "os.write(1, b'ready\\n'); stuck()")
        wait_for_state(child.pid, "S")
        done = self.deltac("profile", "--json", "--off-cpu", "--duration", "0.05", "--pid",
                           str(child.pid))
        self.assertEqual([hot["function"] for hot in json.loads(done.stdout)["interpreted"]],
                         ["stuck", "<module>"])


@for_each_build(PYTHON)
class Scenes(RuntimeProfileTest):
    def check_scene(self, scene):
        stacks = self.check_points(self.interpreter, "-I", SCENES, scene)
        self.assert_stacks(stacks, "", rf".*;{IN_LOOP}(?:[^;]+_\[py\];)*point [^;]+;[^(]*getppid")
        return stacks

    def test_long_functions(self):
        self.check_scene("long_functions")

    def test_subinterpreters(self):
        self.assert_stacks(self.check_scene("subinterpreters"), r"nest \(",
                           rf".*;subinterpreters [^;]+;(?:.*<lambda> [^;]+;{NATIVE}{IN_LOOP}"
                           r"<module> ){2}.*")

    def test_the_list_of_threads_is_searched_once(self):
        self.check_scene("broken_list")

    def test_a_greenlets_first_frame_is_a_root(self):
        if has_greenlet(self.interpreter):
            stacks = self.check_scene("greenlets")
            self.assertEqual(self.assert_stacks(
                stacks, r"task \(", rf"[^;]+;[^;]*(?i:greenlet)[^;]*;{NATIVE}task .*"), 8)
            self.assertEqual(samples_in(stacks, ";_start;"), 8)
            self.check_busy("greenlets", rf"[^;]+;[^;]*(?i:greenlet)[^;]*;{NATIVE}<lambda>")

    def test_calls_from_compiled_code(self):
        self.env["PYTHON_JIT"] = "1"
        self.assert_stacks(self.check_scene("compiled"), "", r"(?!.*\[unknown\]).*")

    def check_busy(self, scene, root):
        """Samples at arbitrary instructions. All that are in crunch's native frame have it."""
        _, stacks = self.profile("-F", "4999", "--", self.interpreter, "-I", BUSY, scene)
        self.assert_stacks(stacks, r"(?:crunch|leaf) \(",
                           rf"{root} \(busy.py\)_\[py\];{NATIVE}outer \(busy.py\)_\[py\];"
                           rf"{NATIVE}{IN_LOOP}crunch \(busy.py\)_\[py\](?:;{NATIVE}leaf [^;]+)?"
                           r"(?:;(?![^;]*(?:_\[py\]|\[unknown\]))[^;]+)*")
        self.assertGreater(samples_in(stacks, r"crunch \("), 0.95 * samples_in(stacks, r"outer \("))

    def test_samples_with_and_without_the_jit(self):
        for self.env["PYTHON_JIT"] in "01" if minor_version(self.interpreter) >= 13 else "0":
            self.check_busy("plain", rf"[^;]+;_start;{NATIVE}<module>")


class Private(RuntimeProfileTest):
    def test_a_stripped_program_that_exports_none_of_its_cpython(self):
        folder = Path(ask(PYTHON, "sysconfig.get_config_var('LIBPL')"))
        library = f"{folder}/libpython3.{minor_version(PYTHON)}"
        source = ("int Py_BytesMain(int, char **);"
                  "int main(int n, char **v) { return Py_BytesMain(n, v); }")
        self.env["PYTHONHOME"] = "/usr"
        # Debian 13's archives lack some hash functions, which the scenes do not call.
        undefined = subprocess.check_output(["nm", "-u", f"{library}.a"], text=True,
                                            stderr=subprocess.DEVNULL)
        stubs = " ".join(f"-Wl,--defsym={name}=main"
                         for name in set(re.findall(r"\w+_Hacl_Hash_SHA2\w+", undefined)))
        for flags in f"-no-pie {library}.a", f"-pie {library}-pic.a":
            program = named("private", f"echo '{source}' | gcc -s -xc - -xnone {flags} "
                                       f"-lm -lz -l:libexpat.so.1 {stubs}")
            self.assertNotIn("Py", subprocess.check_output(["readelf", "-s", program], text=True))
            self.check_points(program, SCENES, "callbacks")


@for_each_build(PYTHON)
class Stacks(RuntimeStackTest):
    def test_reads_grow_in_proportion_to_the_threads(self):
        reads = []
        self.env["ASAN_OPTIONS"] = self.env.get("ASAN_OPTIONS", "") + ":detect_leaks=0"
        for count in 40, 320:
            child = subprocess.Popen(
                [self.interpreter, "-ISc", "import os, threading\n"
                 f"for _ in range({count}):\n"
                 "    threading.Thread(target=threading.Event().wait, daemon=True).start()\n"
                 "os.write(1, b'ready\\n'); os.read(0, 1); os._exit(0)"],
                stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            self.addCleanup(child.communicate, b"\n")
            child.stdout.readline()
            shown = subprocess.check_output(
                ["strace", "-o", "calls", "-e", "process_vm_readv,pread64", DELTAC, "stack",
                 "--json", str(child.pid)], cwd=self.dir, env=self.env, text=True)
            self.assertEqual(len(re.findall('"_bootstrap"', shown)), count)
            reads.append((self.dir / "calls").read_text().count("\n"))
        self.assertLess(reads[1], 9 * reads[0])

    def test_every_thread_live_and_in_a_core(self):
        for threads, others in self.check_threads(self.interpreter, "-I", POINTS):
            self.assertEqual([frame[0] for frame in others.pop(self.pid)], ["<module>"])
            self.assertEqual(list(others.values()), [()], "a thread that runs no Python code")
            for thread in threads:
                for frame in thread["frames"]:
                    if (frame["function"] or "").startswith(LOOP):
                        self.assertTrue(frame["interpreted"], thread)
        self.assertRegex(self.deltac("stack", str(self.pid)).stdout,
                         rf"\n   point at {POINTS}:\d+ \[py\]\n(   .*\n)*#\d+ 0x")


@for_each_build(PYTHON)
class Traces(RuntimeTraceTest):
    def test_flag_with_a_watcher(self):
        key, line = self.check_traces("py", self.interpreter, "-I", POINTS)[0]
        done = self.deltac("symbolize", "--frames", "--pin-dir", self.pin_dir, "-", status=1,
                           stdin=f"{key:x} {line:x}\n1 {INTERPRETED:x}\n")
        self.assertRegex(done.stdout, rf"\A0x\w+ point at {POINTS}:\d+ \[py\]\n0x0 \[unknown\]\n\Z")
        self.assertIn("the pins do not have this name", done.stderr)


class Names(RuntimeTraceTest):
    def test_thousands_stay_in_the_pins(self):
        frames = self.check_traces("py", PYTHON, "-I", SCENES, "many_names")
        self.assertGreater(len({key for key, _ in frames}), 3000)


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
        "not those of CPython 3.13": "long _PyRuntime[99] = { 0x7970677562656478, 0x030d01f0, 1 };",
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

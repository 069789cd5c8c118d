"""`deltac wrap` gives unchanged tools whole stacks, and changes nothing else about them."""
# Needs: bpftrace libbpf-tools musl-tools time

import os
import re
import signal
import subprocess
from pathlib import Path

from harness.command import DELTAC, HANG_SECONDS, ROOT
from harness.consumers import bpf_object
from harness.programs import FLAGS, SOURCES, named, plugin
from harness.recipes import make
from harness.targets import wait_until
from harness.watching import WatchTest, as_user, children

PROGRAMS = ROOT / "tests/guest/programs"
STACKS = ["tail call", "first map", "second map", "callback", "buffer", "the second map's"]
UNREACHED = r"^deltac: \S+: warning: it %s.*<deltac/trace.bpf.h>\n$"
NO_PROGRAM, STATIC = UNREACHED % "loaded no BPF program", UNREACHED % "is static"
INHERITANCE = ("sh", "-c", "env; ls /proc/self/fd; grep -h 'Sig[BI]' /proc/self/status; "
                           "readlink /proc/self/ns/mnt; grep -c memfd /proc/self/maps; true")
# zlib, which ld.so.cache has, calls the allocator.
CHAIN_START = """
#include <zlib.h>
int first();
__attribute__((noipa)) int probed() { return 0; }
void *allocate(void *opaque, unsigned count, unsigned size) { first(); return 0; }
int main() { deflateInit(&(z_stream){ .zalloc = allocate }, 1); }
"""


def c_program(body, flags="", compiler="gcc"):
    return make(f"echo 'int main(int argc, char **argv, char **env) {{ {body} }}' | "
                f"{compiler} -include stdio.h -include unistd.h {flags} -xc -")


class WrapTest(WatchTest):
    def enter_namespaces(self):
        self.mount("tracefs", "/sys/kernel/tracing")
        self.mount("bpf", "/sys/fs/bpf")
        super().enter_namespaces()

    def start(self, *command, wrapper=(), env=(), **options):
        process = subprocess.Popen([*self.inside, *wrapper, *map(str, command)], text=True,
                                   env={**self.env, **dict(env)}, stdin=subprocess.PIPE,
                                   stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)
        self.addCleanup(lambda: process.returncode is None and process.communicate())
        return process

    def finish(self, process, status=0):
        printed, errors = process.communicate(timeout=HANG_SECONDS)
        self.assertEqual(process.returncode, status, errors)
        return printed, errors

    def wrap(self, *words, status=0, **options):
        return self.finish(self.start(DELTAC, "wrap", *words, **options), status)

    def left_behind(self):
        """The processes of the namespace but its first, and the pins."""
        listing = self.finish(self.start("sh", "-c", "echo /proc/[0-9]*; ls -A /sys/fs/bpf"))[0]
        return [word for word in listing.split()[2:] if not word.endswith(".debug")]


class StockTool(WrapTest):
    def setUp(self):
        super().setUp()
        self.stock = [named("stock", f"gcc {FLAGS} '{PROGRAMS}/stock.c' -lbpf"),
                      bpf_object(PROGRAMS / "stock.bpf.c")]

    def facts(self, printed):
        return dict(line.split(": ") for line in printed.splitlines())

    def assert_wrapped(self, printed):
        plain, facts = self.facts(self.finish(self.start(*self.stock))[0]), self.facts(printed)
        self.assertNotIn("whole", plain.values())
        self.assertEqual(facts, {**plain, **dict.fromkeys(STACKS, "whole"), "its size": "1",
                                 "stacks in the first map": "3"})
        self.assertEqual((facts["build ID"], facts["various"]), ("1", "int various(void *ctx)"))

    def test_with_no_set_up(self):
        printed, errors = self.wrap(*self.stock)
        self.assertEqual(errors, "deltac: 7 of 7 user stacks were whole\n")
        self.assert_wrapped(printed)
        self.assertEqual(self.left_behind(), [])

    def test_two_at_once_and_through_env(self):
        for process in [self.start(DELTAC, "wrap", "-q", "env", *self.stock) for _ in range(2)]:
            printed, errors = self.finish(process)
            self.assertEqual(errors, "")
            self.assert_wrapped(printed)

    def test_under_launchers_that_fork(self):
        printed, errors = self.wrap("timeout", HANG_SECONDS, "/usr/bin/time", "-o", "/dev/null",
                                    "unshare", "-pf", "nice", *self.stock)
        self.assertEqual(errors, "deltac: 7 of 7 user stacks were whole\n")
        self.assert_wrapped(printed)

    def test_a_full_map_gives_what_the_kernel_would(self):
        printed, errors = self.wrap(*self.stock, "crowded")
        self.assertEqual(self.facts(printed)["crowded"], "cut")
        self.assertEqual(errors, "deltac: 7 of 7 user stacks were whole; "
                                 "1 did not fit in the tool's stack map\n")

    def test_a_watcher_that_cannot_start(self):
        printed, errors = self.wrap("--max-memory", "1M", *self.stock)
        self.assertRegex(errors, r"too low.*\n.*the tool keeps the kernel's stacks\n"
                                 r"deltac: 0 of 0 user stacks")
        self.assertEqual(self.facts(printed)["first map"], "cut")

    def test_a_stopped_watcher_only_delays_it(self):
        with self.watch().stopped():
            printed, errors = self.wrap("--pin-dir", self.pin_dir, *self.stock)
        self.assertRegex(errors, r"^deltac: 0 of 7 .* 7 ended as not-loaded\n$")
        self.assertEqual(self.facts(printed)["parent"], "1")
        self.watcher.await_warning("/memfd:deltac-wrap.so", "not found")

    def test_a_watcher_finds_the_library_of_a_tool_that_ends_at_once(self):
        self.watch()
        for _ in range(5):
            self.wrap("--pin-dir", self.pin_dir, "true")
        self.assertEqual(self.watcher.settle()["failures_total"], 0)

    def test_with_a_watcher(self):
        self.watch()
        unusable = self.write("no-store", b"")
        printed, errors = self.wrap("--pin-dir", self.pin_dir, "--store", unusable, *self.stock)
        self.assertEqual(errors, "deltac: 7 of 7 user stacks were whole\n")
        self.assert_wrapped(printed)

    def test_a_program_that_cannot_be_rewritten(self):
        """tests/guest/wrap.sh has one that the verifier refuses."""
        printed, errors = self.wrap(*self.stock, "distant")
        self.assertRegex(errors, r"^deltac: warning: the BPF program 'distant' keeps the kernel's "
                                 r"stacks, since it cannot be rewritten: .*\n"
                                 r"deltac: 5 of 5 user stacks were whole; 1 program kept .*\n$")
        facts = self.facts(printed)
        self.assertEqual((facts["distant"], facts["first map"]), ("cut", "whole"))


class Process(WrapTest):
    def test_status_and_streams(self):
        printed, errors = self.wrap("sh", "-c", "echo out; echo err >&2; exit 7", status=7)
        self.assertEqual((printed, errors[:4]), ("out\n", "err\n"))
        self.assertRegex(errors[4:], NO_PROGRAM)
        self.assertIn("cannot run", self.wrap("no-such-tool", status=127)[1])

    def assert_as_unwrapped(self, *command, status=0, env=()):
        """Returns wrap's standard error."""
        printed, errors = self.wrap(*command, status=status, env=env)
        self.assertEqual(printed, self.finish(self.start(*command, env=env), status)[0])
        return errors

    def test_a_tool_that_cannot_take_the_library_sees_nothing_of_it(self):
        body = "while (*env) puts(*env++); return 3;"
        static = c_program(body, "-static")
        script = self.write("a-script", f"#!{static} -x\n".encode())
        script.chmod(0o755)
        set_id = self.install_program("set-id", c_program(body))
        os.chown(set_id, 65534, 65534)
        set_id.chmod(0o6755)
        env = {"PATH": f"{self.env['PATH']}:{self.dir}"}
        for tool in (static, c_program(body, "-static-pie"), script, script.name, set_id,
                     c_program(body, compiler="musl-gcc")):
            with self.subTest(tool):
                self.assertRegex(self.assert_as_unwrapped(tool, status=3, env=env), STATIC)
                self.assertRegex(self.assert_as_unwrapped("env", tool, status=3, env=env),
                                 NO_PROGRAM)

    def test_a_tool_that_cannot_open_the_library_sees_nothing_of_it(self):
        for launcher in as_user(65534), ("unshare", "-pf", "--mount-proc"):
            self.assertRegex(self.assert_as_unwrapped(*launcher, "env"), NO_PROGRAM)

    def test_a_tool_with_a_sanitizer_starts(self):
        self.assertRegex(self.wrap(c_program("return 3;", "-fsanitize=address"), status=3)[1],
                         NO_PROGRAM)

    def test_stacks_from_perf_events_are_out_of_reach(self):
        tool = c_program("struct perf_event_attr a = { PERF_TYPE_SOFTWARE, sizeof(a), "
                         ".sample_type = PERF_SAMPLE_CALLCHAIN }; syscall(SYS_bpf, 5, 0, 0); "
                         "return syscall(SYS_perf_event_open, &a, 0, -1, -1, 0) < 0;",
                         "-include linux/perf_event.h -include sys/syscall.h")
        self.assertRegex(self.wrap(tool)[1], UNREACHED % "took stacks without BPF")

    def test_nothing_is_inherited(self):
        # A deltac that is built with ASan must start beside that library too.
        asan = {"ASAN_OPTIONS": self.env.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"}
        for env in {}, {"LD_PRELOAD": ""}, {"LD_PRELOAD": "libm.so.6", **asan}:
            self.assert_as_unwrapped("env", *INHERITANCE, env=env)
        self.assert_as_unwrapped("timeout", HANG_SECONDS, *INHERITANCE)

    def start_waiting(self, script):
        # In a script's background SIGINT is ignored, and a shell that starts so cannot trap it.
        process = self.start(DELTAC, "wrap", "sh", "-c", f"{script}; echo ready; read line",
                             wrapper=("env", "--default-signal=INT"))
        self.assertEqual(process.stdout.readline(), "ready\n")
        return process, children(process.pid)[0]

    def test_signals_are_the_tools(self):
        for name in "INT", "USR1":
            process, pid = self.start_waiting(f"trap 'exit 9' {name}")
            os.kill(pid, getattr(signal, f"SIG{name}"))
            process.wait(HANG_SECONDS)
            self.finish(process, 9)

    def test_a_fatal_signal_leaves_nothing(self):
        for number in signal.SIGTERM, signal.SIGKILL:
            process, pid = self.start_waiting("true")
            wait_until(lambda: len(children(pid)) > 1)
            os.kill(pid, number)
            process.wait(HANG_SECONDS)
            wait_until(lambda: not self.left_behind())
            self.finish(process, -number)

    def test_without_root_the_tool_still_runs(self):
        deltac = self.install_program("deltac", DELTAC)
        self.dir.chmod(0o755)
        printed, errors = self.finish(self.start(deltac, "wrap", "echo", "ran",
                                                 wrapper=as_user(65534)))
        self.assertEqual(printed, "ran\n")
        self.assertRegex(errors, r"^deltac: echo: warning: it keeps .*needs root.*\n$")


class RealTools(WrapTest):
    def test_bpftrace_on_short_lived_children_and_dlopen(self):
        """No watcher is alive, and the pins have the library but not the program."""
        self.finish(self.start(DELTAC, "load", plugin()))
        # Debian 13's bpftrace probes only the command itself.
        counted, _ = self.finish(self.start("bpftrace", "-e", f"{self.at_probed} {{ @ = count() }}",
                                            "-c", f"{self.program} child call 3"))
        child = "child " * ("@: 3" in counted)
        printed, errors = self.wrap(
            "bpftrace", "-e", f"{self.at_probed} {{ @[ustack] = count(); }}", "-c",
            f"{self.program} {child}signal library {plugin()} recurse 20 call 3")
        self.assertIn("deltac: 3 of 3 user stacks were whole\n", errors)
        libgcc = [int(address[-3:], 16) for address in re.findall(r":([0-9a-f]+) ", printed)]
        # The compiler may have unrolled the loop of calls.
        stacks = re.findall(r"@\[([^]]*)\]: (\d+)", printed)
        self.assertEqual(sum(int(count) for _, count in stacks), 3)
        for frames, _ in stacks:
            # The process has ended, so they are addresses and not names.
            self.assertEqual([int(frame[-3:], 16) for frame in frames.split()][2:], libgcc)
        self.assertGreater(len(libgcc), 30)

    def chain_of_libraries(self):
        """It calls probed() through libraries, each of which is found in another way."""
        for folder in "bin", "by-runpath", "by-rpath", "by-variable":
            (self.dir / folder).mkdir()
        for name, callee, flags in [
                ("by-variable/libthird.so", "probed", "-shared"),
                ("by-rpath/libsecond.so", "third", "-shared -Lby-variable -lthird"),
                ("by-runpath/libfirst.so", "second", "-shared -Lby-rpath -lsecond "
                 f"-Wl,--disable-new-dtags,-rpath,/none:{self.dir}/by-rpath"),
                ("bin/chain", "first", "-rdynamic -Lby-runpath -lfirst -lz "
                 "-Wl,-rpath,$ORIGIN/../by-runpath,-rpath-link,by-rpath:by-variable")]:
            source = (CHAIN_START if name == "bin/chain" else
                      f"int {callee}(); int {Path(name).stem[3:]}() {{ return {callee}() + 1; }}")
            subprocess.run(["gcc", "-O2", "-fPIC", "-xc", "-", "-o", name, *flags.split()],
                           input=source, text=True, cwd=self.dir, check=True)
        return self.dir / "bin/chain"

    def assert_first_walk_is_whole(self, *options):
        program = self.chain_of_libraries()
        errors = self.wrap(*options, "bpftrace", "-e",
                           f"uprobe:{program}:probed {{ @[ustack] = count(); }}", "-c", program,
                           env={"LD_LIBRARY_PATH": str(self.dir / "by-variable")})[1]
        self.assertIn("deltac: 1 of 1 user stack was whole\n", errors)

    def test_a_new_commands_libraries_have_rules_at_once(self):
        self.assert_first_walk_is_whole()

    def test_they_do_with_a_watcher_too(self):
        self.watch()
        self.assert_first_walk_is_whole("--pin-dir", self.pin_dir)

    def test_offcputime(self):
        """The kernel's process IDs are those outside, so the tool is run there."""
        self.watch()
        sleeper = self.start(named("napper", f"gcc {FLAGS} {SOURCES}/napper.c"))
        self.assertEqual(sleeper.stdout.readline(), "ready\n")
        self.watcher.settle()
        tool = next(filter(Path.exists, map(Path, ["/usr/sbin/offcputime-libbpf",
                                                   "/usr/sbin/offcputime"])))
        printed = self.deltac("wrap", "-q", "--pin-dir", self.pin_dir, tool, "-p",
                              str(children(sleeper.pid)[0]), "1").stdout
        self.assertRegex(printed, r"schedule\n(.*\n)+ +inner\n +outer\n +main\n(.*\n){2} +_start\n")

"""`deltac wrap` gives unchanged tools whole stacks, and changes nothing else about them."""
# Needs: bpftrace libbpf-tools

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
UNREACHED = r"^deltac: \S+: warning: it loaded no BPF program .*<deltac/trace.bpf.h>\n$"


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

    def test_with_a_watcher(self):
        self.watch()
        self.finish(self.start(*self.stock))
        self.watcher.settle()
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
        self.assertRegex(errors[4:], UNREACHED)
        self.assertIn("cannot run", self.wrap("no-such-tool", status=127)[1])

    def test_a_static_tool(self):
        tool = make("echo 'int main() { return 3; }' | gcc -static -xc -")
        self.assertRegex(self.wrap(tool, status=3)[1], UNREACHED)

    def test_nothing_is_inherited(self):
        script = ("sh", "-c", "env; ls /proc/self/fd; grep -h 'Sig[BI]' /proc/self/status; "
                              "readlink /proc/self/ns/mnt; grep -c memfd /proc/self/maps; true")
        for env in {}, {"LD_PRELOAD": ""}, {"LD_PRELOAD": "libm.so.6"}:
            self.assertEqual(self.wrap("env", *script, env=env)[0],
                             self.finish(self.start("env", *script, env=env))[0])

    def start_waiting(self, script):
        process = self.start(DELTAC, "wrap", "sh", "-c", f"{script}; echo ready; read line")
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
        """The watcher has met the library, but not the program."""
        self.map_files(plugin())
        printed, errors = self.wrap(
            "bpftrace", "-e", f"{self.at_probed} {{ @[ustack] = count(); }}", "-c",
            f"{self.program} child signal library {plugin()} recurse 20 call 3")
        self.assertIn("deltac: 3 of 3 user stacks were whole\n", errors)
        libgcc = [int(address[-3:], 16) for address in re.findall(r":([0-9a-f]+) ", printed)]
        [frames] = re.findall(r"@\[([^]]*)\]: 3", printed)
        # The process has ended, so they are addresses and not names.
        self.assertEqual([int(frame[-3:], 16) for frame in frames.split()][2:], libgcc)
        self.assertGreater(len(libgcc), 30)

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

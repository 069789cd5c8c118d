"""Stacks as deltac_trace gives them to tests/tools/consumer, and as libgcc gives them.

The traced program is testdata/programs/witnessed.c. A frame is (file ID, ELF address).
"""

import os
import re
import subprocess
from collections import namedtuple
from pathlib import Path

from witness.file_id import file_key

from .command import DELTAC, HANG_SECONDS, ROOT
from .inputs import LIBC
from .loaded import LoaderTest
from .programs import FLAGS, SOURCES, named
from .recipes import make
from .targets import wait_until

CONSUMER = DELTAC.parent / "tests/tools/consumer"
LD_SO = Path("/lib64/ld-linux-x86-64.so.2")
NOT_LOADED, EXACT, GUESS = 1 << 60, 1 << 62, 1 << 63

# `frames` have no flags, and file 0 in place of a tag; `flags` and `raw` have them, frame by frame.
Trace = namedtuple("Trace", "hook pid end is_nested frames flags raw")
# `pids` is the process's ID by the inode of each PID namespace.
Miss = namedtuple("Miss", "device inode subvolume size address pids")


def witnessed(*flags):
    return named("witnessed", f"gcc {FLAGS} {' '.join(flags)} -D_GNU_SOURCE -pthread "
                              f"-static-libgcc {SOURCES}/witnessed.c")


def shared_page():
    """A library for `witnessed library`, whose two segments of code begin in one page."""
    # lld sorts its table for libgcc wrongly if any code comes before it.
    library = named("far.so", f"gcc {FLAGS} -shared -fPIC -nostdlib -fuse-ld=lld "
                              "-Wl,--section-start=.eh_frame_hdr=0x1380 "
                              f"-Wl,--section-start=.far=0x80400 {SOURCES}/far.c")
    listing = subprocess.check_output(["readelf", "-lW", library], text=True)
    if re.findall(r"LOAD +0x(...)... .* R E ", listing) != ["001", "001"]:
        raise RuntimeError(f"the linker has laid it out otherwise: {listing}")
    return library


def twins():
    """Two libraries for `witnessed library`, with one size and file ID but different rules."""
    return [named("twin.so", f"echo '.section .tail; .fill 8192' | gcc {FLAGS} -shared -fPIC "
                             "-Wl,--build-id=none,-znoexecstack -DNAME=plugin "
                             f"-DFRAME_BYTES={size} {SOURCES}/plugin.c -xassembler -")
            for size in (200, 600)]


def bpf_object(source, flags=""):
    """Compiled as the header's users are told to."""
    return make(f"{os.environ.get('CLANG', 'clang')} -target bpf -O2 -g -I'{ROOT}/include' "
                f"-idirafter /usr/include/$(uname -m)-linux-gnu {flags} -c '{source}' -o a.out")


def consumer_object(flags):
    return bpf_object(ROOT / "tests/tools/consumer.bpf.c", flags)


def parse_trace(hook, pid, end, is_nested, *frames):
    pairs = [[int(part, 16) for part in frame.split(":")] for frame in frames]
    return Trace(hook, int(pid), end, is_nested == "1",
                 [(0 if address & NOT_LOADED else file, address % EXACT & ~NOT_LOADED)
                  for file, address in pairs],
                 [address & (EXACT | GUESS) for _, address in pairs], pairs)


def parse_miss(_, *fields):
    return Miss(*map(int, fields[:5]), dict(map(int, pair.split(":")) for pair in fields[5:]))


class Consumer:
    """A running tests/tools/consumer. `misses` has all that it has read from that ring."""

    def __init__(self, test, *args):
        self.misses = []
        path = test.dir / f"traces-{id(self)}"
        with path.open("w") as output:
            self.process = subprocess.Popen([CONSUMER, *args], stdin=subprocess.PIPE,
                                            stdout=output, cwd=test.dir, bufsize=0)
        self.output = path.open()
        test.addCleanup(self.stop)
        self.read()

    def stop(self):
        self.process.stdin.close()
        self.process.wait(HANG_SECONDS)
        self.output.close()

    def read(self):
        text = ""

        def is_drained():
            nonlocal text
            if self.process.poll() is not None:
                raise RuntimeError(f"the consumer ended with status {self.process.returncode}")
            text += self.output.read()
            return "drained\n" in text

        wait_until(is_drained)
        # Samples of a process that still runs may follow the mark, and are dropped.
        lines = [line.split() for line in text.partition("drained\n")[0].splitlines()]
        self.misses += [parse_miss(*line) for line in lines if line[0] == "miss"]
        return [parse_trace(*line) for line in lines if line[0] != "miss"]

    def traces(self):
        """Those since the last call. No traced process may be at work meanwhile."""
        self.process.stdin.write(b"\n")
        return self.read()


class Witness:
    """A running witnessed.c whose scenes include `each`."""

    def __init__(self, test, *command, **options):
        self.test = test
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                        cwd=test.dir, bufsize=0, **options)
        self.pid = self.process.pid
        test.addCleanup(self.stop)
        test.assertEqual(self.process.stdout.readline(), b"ready\n")

    def stop(self):
        if self.process.returncode is None:
            self.process.kill()
            self.process.communicate()

    def act(self, keys=()):
        """Runs the rest of the scenes once, and returns libgcc's stack."""
        self.process.stdin.write(b"\n")
        line = self.process.stdout.readline().decode()
        self.test.assertEqual(self.process.stdout.readline(), b"ready\n")
        return self.test.parse_stack(line, keys)


class TraceTest(LoaderTest):
    """self.program is the test's own copy of witnessed.c, so no other test meets its probes."""

    layout = "native"

    def setUp(self):
        super().setUp()
        self.program = self.install_program("witnessed", witnessed())
        self.at_probed = f"uprobe:{self.program}:probed"

    def install_program(self, name, elf):
        path = self.install(name, elf)
        path.chmod(0o755)
        return path

    def load_program(self, *others, **options):
        return self.load(self.program, LIBC, LD_SO, *others, **options)

    def consume(self, *hooks, name="witnessed", bpf_object=f"{CONSUMER}.bpf.o"):
        self.pin_dir.mkdir(exist_ok=True)
        return Consumer(self, bpf_object, self.pin_dir, name, *hooks)

    def parse_stack(self, line, keys=()):
        """`keys` has the IDs of the files that their paths no longer lead to."""
        frames = [frame.rpartition(":") for frame in line.split()]
        known = dict(keys)
        for path in {path for path, _, _ in frames} - set(known):
            known[path] = file_key(self.dir / path)
        return [(known[path], int(address, 16)) for path, _, address in frames]

    def run_program(self, *words, program=None, wrapper=()):
        """Runs witnessed.c to its end, and returns the last stack that libgcc gave."""
        done = subprocess.run([*wrapper, program or self.program, *map(str, words)], check=True,
                              cwd=self.dir, stdout=subprocess.PIPE, text=True, timeout=HANG_SECONDS)
        return self.parse_stack(done.stdout.splitlines()[-1])

    def start_program(self, *words, program=None, wrapper=(), **options):
        return Witness(self, *wrapper, program or self.program, *map(str, words), **options)

    def assert_whole(self, traces, stack, inner=2):
        """Each trace is libgcc's stack below `inner` frames: 2 for `call` and `syscall`."""
        self.assertTrue(traces)
        for trace in traces:
            self.assertEqual((trace.end, trace.frames[inner:]), ("root", stack))
            self.assertFalse([flag for flag in trace.flags if flag & GUESS])

    def assert_samples(self, traces, stack):
        """The samples in the action have libgcc's stack, and are most of all. Returns them."""
        inside = [trace for trace in traces if stack[0] in trace.frames]
        self.assertGreater(len(inside), len(traces) / 2, traces[-3:])
        for trace in inside:
            self.assert_whole([trace], stack, trace.frames.index(stack[0]))
        return inside

    def assert_cut(self, traces, stack, file, end="not-loaded", inner=2):
        """Each trace is libgcc's up to its first frame in `file`, which has file 0 and ends it."""
        known = [key for key, _ in stack].index(file)
        self.assertTrue(traces)
        for trace in traces:
            self.assertEqual((trace.end, trace.frames[inner:-1], trace.frames[-1][0]),
                             (end, stack[:known], 0))
            self.assertEqual(trace.frames[-1][1] % 4096, stack[known][1] % 4096)

"""Upstream's own unwinder on deltac's pins, through examples/otel-consumer.

This is skipped unless OTEL_2024_OBJECT and OTEL_2026_OBJECT give the paths of upstream's
prebuilt objects; see docs/opentelemetry.md.
"""
# Needs: elfutils

import os
import re
import signal
import subprocess
from itertools import islice, product
from pathlib import Path

from harness.command import DELTAC, HANG_SECONDS, NotApplicable
from harness.inputs import PYTHON
from harness.kernel import KernelTest
from witness.file_id import file_id

CONSUMER = DELTAC.parent / "examples/otel-consumer"
VARIABLES = {"otel-2024": "OTEL_2024_OBJECT", "otel-2026": "OTEL_2026_OBJECT"}
if not all(map(os.environ.get, VARIABLES.values())):
    raise NotApplicable(f"needs upstream's BPF objects in {' and '.join(VARIABLES.values())}")
OBJECTS = {layout: Path(os.environ[variable]) for layout, variable in VARIABLES.items()}

WORK = """
import json, re, time
while time.process_time() < 1:
    sorted(re.findall(r"\\d+", json.dumps([{"n": n} for n in range(999)])), key=lambda n: -int(n))
"""

# Nearly all of its time is spent in the kernel, below libc's read.
READ = """
import os, time
zeros = os.open("/dev/zero", os.O_RDONLY)
buffer = bytearray(1 << 24)
while time.process_time() < 1:
    os.readv(zeros, [buffer])
"""

# Spins for ever in libc, below a callback from qsort, so that the stack stays as it is.
SPIN = """
import ctypes, os, signal
signal.alarm(%d)
libc, lock = ctypes.CDLL(None), (ctypes.c_int * 1)()
libc.pthread_spin_init(lock, 0)
libc.pthread_spin_lock(lock)
def compare():
    os.write(2, b"%%d\\n" %% os.getpid())
    libc.pthread_spin_lock(lock)
libc.qsort((ctypes.c_int * 2)(), 2, 4, ctypes.CFUNCTYPE(None)(compare))
""" % HANG_SECONDS


def frames_by_eu_stack(pid):
    """The process's stack as elfutils finds it, written as the example writes frames."""
    listing = subprocess.run(["eu-stack", "-q", "-p", str(pid)], stdout=subprocess.PIPE, text=True,
                             check=True).stdout
    mappings = [(int(start, 16), int(end, 16), Path(path)) for start, end, path in re.findall(
        r"^(\w+)-(\w+) .*? (/.*)", Path(f"/proc/{pid}/maps").read_text(), re.M)]
    frames = []
    for address in (int(text, 16) for text in re.findall(r"^#\d+ +(\w+)", listing, re.M)):
        path = next(path for start, end, path in mappings if start <= address < end)
        is_movable = path.read_bytes()[16] == 3  # e_type is ET_DYN
        bias = min(start for start, _, other in mappings if other == path) if is_movable else 0
        frames.append(f"{file_id(path)[:16]}+{address - bias:#x}")
    return frames


class Consumer(KernelTest):
    def start(self, layout, upstream_object, program):
        self.pin_dir = self.bpffs / layout
        self.load("--layout", layout, PYTHON)
        return subprocess.Popen([CONSUMER, upstream_object, self.pin_dir, PYTHON, "-c", program],
                                env={**self.env, "PATH": str(DELTAC.parent)}, text=True,
                                stdout=subprocess.PIPE, stderr=subprocess.PIPE)

    def test_python_has_whole_stacks(self):
        for (layout, upstream_object), work in product(OBJECTS.items(), (WORK, READ)):
            with self.subTest(layout), self.start(layout, upstream_object, work) as consumer:
                output, said = consumer.communicate(timeout=HANG_SECONDS)
                self.assertEqual(consumer.returncode, 0, said)
                *stacks, summary = output.splitlines()
                whole = [stack for stack in stacks if "error" not in stack]
                print(f"# {layout}: {summary}")
                self.assertEqual(summary, f"{len(whole)} of {len(stacks)} stacks are whole")
                self.assertGreater(len(whole), 250)
                self.assertEqual(len({stack.split()[-1] for stack in whole}), 1)
                # Only code that is not yet registered may cut a stack short.
                self.assertLessEqual({stack.split()[-1] for stack in stacks if "error" in stack},
                                     {"4012"})

    def test_frames_are_those_of_eu_stack(self):
        for layout, upstream_object in OBJECTS.items():
            with self.subTest(layout), self.start(layout, upstream_object, SPIN) as consumer:
                pid = int(next(line for line in consumer.stderr if line.strip().isdigit()))
                try:
                    # The spin has begun once many samples in a row have the same callers.
                    while len(seen := {tuple(line.split()[1:])
                                       for line in islice(consumer.stdout, 200)}) > 1:
                        pass
                    expected = frames_by_eu_stack(pid)
                finally:
                    os.kill(pid, signal.SIGKILL)
                    consumer.communicate()
                print(f"# {layout}: {len(expected)} frames")
                self.assertEqual(seen, {tuple(expected[1:])})

    def test_other_layout_is_refused(self):
        with self.start("otel-2024", OBJECTS["otel-2026"], "") as consumer:
            self.assertIn("--layout otel-2026", consumer.communicate()[1])
            self.assertEqual(consumer.returncode, 1)

"""A slow reader in the kernel, while the file that it reads is replaced and unloaded."""

import ctypes
import os
import struct
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from harness.loaded import CODE, SMALL_MAPS, LoaderTest, frames
from witness import bpf
from witness.file_id import file_key
from witness.otel_maps import BUCKETS, PAGE_SIZE, PAGES, RULES

SOCKET_FILTER = 1
MAP_LOOKUP, CLOCK = 1, 5
MISS = 0
FRAME_POINTER = 10


def op(code, to=0, source=0, offset=0, value=0):
    return struct.pack("<BBhI", code, source << 4 | to, offset, value % (1 << 32))


def constant(to, value, is_map=False):
    return op(0x18, to, is_map, value=value) + op(0, value=value >> 32)


def call(helper):
    return op(0x85, value=helper)


def store(offset, source):
    return op(0x7b, FRAME_POINTER, source, offset)


def find(key_offset):
    """Look up a key on the stack in the map in r1. A miss ends the program."""
    return (op(0xbf, 2, FRAME_POINTER) + op(0x07, 2, value=key_offset) + call(MAP_LOOKUP) +
            op(0x55, 0, offset=1) + op(0x95))


def dawdle(turns):
    """The verifier follows every turn, and gives up after a million instructions."""
    return (op(0xb7, 6, value=turns) + call(CLOCK) * 100 + op(0x07, 6, value=-1) +
            op(0x55, 6, offset=-102))


def reader(key, page, pages, outer, rules):
    """Returns the frame size in a page's first delta, with a pause before each later map."""
    return b"".join([
        constant(1, key), store(-16, 1), constant(1, page), store(-8, 1),
        constant(1, pages, True), find(-16), op(0x61, 1, 0), store(-24, 1), dawdle(8000),
        constant(1, outer, True), find(-16), op(0xbf, 1, 0), find(-24),
        op(0x69, 1, 0, 2), store(-24, 1), dawdle(1000),
        constant(1, rules, True), find(-24), op(0x61, 0, 0, 4), op(0x95)])


class LiveReader(LoaderTest):
    def load_reader(self, key, page):
        maps = [bpf.open_pinned(self.pin_dir / name) for name in (PAGES, BUCKETS[8], RULES)]
        code = ctypes.create_string_buffer(reader(key, page, *maps))
        licence = ctypes.create_string_buffer(1)
        program, _ = bpf.bpf(bpf.PROG_LOAD, struct.pack(
            "IIQQ", SOCKET_FILTER, len(code) // 8, *map(ctypes.addressof, (code, licence))))
        for fd in (program, *maps):
            self.addCleanup(os.close, fd)
        return program

    def test_never_a_wrong_rule(self):
        # The second page starts with a frame of 48 in both, at another index and in another slot.
        versions = frames(16, 48, 64, step=PAGE_SIZE), frames(80, 96, 48, 112, step=PAGE_SIZE // 2)
        elf = versions[0]
        blobs = [self.write(f"{n}.deltac", self.revised(elf, versions[n % 2], n))
                 for n in range(1, 7)]
        self.load(elf, *SMALL_MAPS)
        program = self.load_reader(file_key(elf), CODE + PAGE_SIZE)
        packet = ctypes.create_string_buffer(64)
        finished = threading.Event()

        def read():
            _, attr = bpf.bpf(bpf.PROG_TEST_RUN, struct.pack(
                "4I2Q2I", program, 0, len(packet), 0, ctypes.addressof(packet), 0, 1, 0))
            return struct.unpack_from("I", attr, 4)[0]

        # On one core, a kernel that does not preempt would let the two take turns.
        cores = os.sched_getaffinity(0)
        self.addCleanup(os.sched_setaffinity, 0, cores)
        os.sched_setaffinity(0, {min(cores)})

        def keep_reading():
            os.sched_setaffinity(0, {max(cores)})
            answers = Counter()
            while not finished.is_set():
                answers[answer := read()] += 1
                if answer == MISS:
                    finished.wait(0.001)
            return answers

        self.assertEqual(read(), 48)
        with ThreadPoolExecutor(1) as pool:
            answers = pool.submit(keep_reading)
            try:
                for _ in range(4):
                    for blob in blobs:
                        self.load(blob)
                    self.on_pins("unload", elf)
            finally:
                finished.set()
        print(f"# answers: {dict(answers.result())}")
        self.assertLessEqual(set(answers.result()), {MISS, 48})
        self.load(blobs[0])
        self.assertEqual(read(), 48)

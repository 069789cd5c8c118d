"""Catch the stacks of short-lived processes with deltac_trace, and compare them with libgcc's.

The caller provides the pins in their default folder, and decides what is loaded in them.
"""

import hashlib
import shutil
import subprocess
import sys
import time
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

TARGETS = ["bench/fleeting", "bench/catcher"]
Frame = tuple[int, int]  # a file ID and an ELF address


@dataclass
class Tally:
    """Each call is in exactly one of the first four counts."""
    equal: int = 0
    wrong: int = 0
    lost: int = 0
    cut: Counter[str] = field(default_factory=Counter)  # by the end of the walk
    seconds: float = 0


@cache
def file_id(path: str) -> int:
    data = Path(path).read_bytes()
    digest = hashlib.sha256(data[:4096] + data[-4096:] + len(data).to_bytes(8, "big")).digest()
    return int.from_bytes(digest[:8], "big")


def is_true_frame(frame: Frame, truth: Frame) -> bool:
    """A frame in file 0 has a run-time address, which shares only its offset in the page."""
    return frame == truth or (frame[0] == 0 and (frame[1] - truth[1]) % 4096 == 0)


def compare(witnessed: str, caught: str, calls: int) -> Tally:
    """witnessed is the output of fleeting.c, and caught that of catcher.c."""
    truths = {}
    for line in witnessed.splitlines():
        serial, *words = line.split("\t")
        truths[serial] = [(file_id(path), int(address, 16))
                          for path, address in zip(words[::2], words[1::2])]
    tally = Tally(lost=len(truths) * calls)
    for line in caught.splitlines():
        serial, count, end, *words = line.split()
        frames = [(int(file, 16), int(address, 16))
                  for file, address in zip(words[::2], words[1::2])]
        truth = truths[serial]
        tally.lost -= int(count)
        if frames == truth and end == "root":
            tally.equal += int(count)
        elif (len(frames) > len(truth) or not all(map(is_true_frame, frames, truth))
              or (end == "root" and len(frames) < len(truth))):
            tally.wrong += int(count)
            print(f"wrong: {line}\nlibgcc:", *(f"{file:x} {address:x}" for file, address in truth),
                  file=sys.stderr)
        else:
            tally.cut["unnamed" if end == "root" else end] += int(count)
    return tally


class Workload:
    """Private copies of the program and its library, in a folder that the caller owns."""

    def __init__(self, tree: Path, folder: Path) -> None:
        self.tree, self.folder = tree, folder
        self.program = Path(shutil.copy(tree / "bench/fleeting", folder))
        self.library = folder / "relay.so"
        subprocess.run(["cc", "-O2", "-fomit-frame-pointer", "-shared", "-fPIC",
                        Path(__file__).with_name("relay.c"), "-o", self.library], check=True)

    def files(self) -> list[str]:
        """The files that its stacks pass through."""
        line = subprocess.check_output([self.program, self.library, "quiet", "1", "1"], text=True)
        return sorted(set(line.split("\t")[1::2]))

    def run(self, disturbance: str, processes: int, calls: int = 1) -> Tally:
        """disturbance is what a second thread does: quiet, mmap or mprotect."""
        caught = self.folder / "caught"
        start = time.perf_counter()
        witnessed = subprocess.check_output(
            [self.tree / "bench/catcher", self.tree / "bench/catcher.bpf.o", caught, self.program,
             self.library, disturbance, str(processes), str(calls)], text=True)
        seconds = time.perf_counter() - start
        tally = compare(witnessed, caught.read_text(), calls)
        tally.seconds = seconds
        return tally

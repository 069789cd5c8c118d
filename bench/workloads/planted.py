"""Does fixed work under 30 Python frames, and prints the CPU time that it took, in ns.

Usage: planted.py COUNT [IDLE_THREADS]. The other planted.* scripts do the same.
"""

import sys
import threading
import time


def planted(count: int) -> int:
    total = 0
    for i in range(count):
        total = (total + i * i) % 999983
    return total


def descend(depth: int, count: int) -> int:
    return descend(depth - 1, count) if depth else planted(count)


for _ in range(int([*sys.argv, "0"][2])):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
start = time.thread_time_ns()
descend(27, int(sys.argv[1]))
print(time.thread_time_ns() - start)

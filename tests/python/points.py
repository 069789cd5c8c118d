"""Passes known points in many kinds of frame, and prints Python's own traceback at each.

points.py call: each point calls getppid, and the tracebacks are printed as JSON at the end.
points.py wait: a thread stays at each point; prints them by thread ID.
Either way it then waits for input.
"""

import _thread
import asyncio
import ctypes
import functools
import json
import os
import sys
import threading
import time
import traceback

WAITS = sys.argv[1] == "wait"
seen = []
arrived = threading.Semaphore(0)
never = os.pipe()[0]
act = functools.partial(os.read, never, 1) if WAITS else os.getppid


def note():
    stack = traceback.StackSummary.extract(traceback.walk_stack(sys._getframe(1)), lookup_lines=0)
    seen.append((threading.get_native_id(), [(f.name, f.filename, f.lineno) for f in stack]))
    arrived.release()


def point(*_):
    return note() or act() and 0


def recursion(depth=150):
    return recursion(depth - 1) if depth else point()


def generators():
    def inner():
        yield 1
        yield point()

    def outer():
        yield from inner()

    return [item for item in outer()]


def thrown_into():
    def catcher():
        try:
            yield
        except KeyError:
            yield point()

    generator = catcher()
    next(generator)
    generator.throw(KeyError())


def coroutines():
    async def leaf():
        await asyncio.sleep(0)
        point()

    async def top():
        await asyncio.create_task(leaf())

    asyncio.run(top())


def sort_key():
    sorted([0], key=lambda n: point())


def through_ctypes():
    compare = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(point)
    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, compare)


def special_methods():
    class Outer:
        def __init__(self):
            self.value

        @property
        def value(self):
            return self[0]

        def __getitem__(self, _):
            return point()

    Outer()


def run(source, path):
    exec(compile(source, path, "exec"), {"point": point})


def odd_names():
    run("def größe(): 関数()\ndef 関数(): 𠮷()\ndef 𠮷(): point()\ngröße()", "/ü/a b;関.py")


def far_lines():
    """Lines go forward and back by more than one entry of a table can say."""
    run("x = 0\n" * 700 + "\n" * 5000 + "print if point(" + "\n" * 400 + "x + 1) else 0", "far.py")


def reused_addresses():
    """Each function is freed before the next is made, which then gets its memory."""
    for number in range(40):
        run("\n" * number + f"def made_{number}(): point()\nmade_{number}()", f"{number}.py")


SCENES = (recursion, generators, thrown_into, coroutines, sort_key, through_ctypes,
          special_methods, odd_names, far_lines, reused_addresses)

for scene in SCENES:
    if not WAITS:
        scene()
    # From 3.14 the kernel is told this name, by which a test's BPF program picks its threads.
    thread = threading.Thread(target=scene, daemon=True, name=os.path.basename(sys.executable))
    thread.start()
    arrived.acquire() if WAITS else thread.join()
if WAITS:
    _thread.start_new_thread(time.sleep, (9999,))
    time.sleep(0.05)
os.write(1, json.dumps(seen).encode() + b"\n")
os.read(0, 1)
os._exit(0)

"""Usage: scenes.py SCENE call. Like points.py, for points that need a process of their own.

It imports no extension module until a scene does, so that a private CPython can run it.
"""

import json
import os
import sys
import threading
import time

NOTES = os.open("notes", os.O_RDWR | os.O_CREAT | os.O_TRUNC)
# A subinterpreter runs this too. Its tracebacks end where it was entered, so it is told the rest.
SHARED = f"NOTES = {NOTES}" + """
import _thread, os, sys
def backtrace(frame):
    return [(frame.f_code.co_name, frame.f_code.co_filename, frame.f_lineno),
            *backtrace(frame.f_back)] if frame else OUTER
def note(stack):
    os.write(NOTES, ascii((_thread.get_native_id(), stack)).encode() + b",")
def point(*_):
    return note(backtrace(sys._getframe())) or os.getppid()
def script(outer, text):
    return f"SHARED, OUTER = {SHARED!r}, {outer!r}; exec(SHARED)\\n{text}"
def new_interpreter():
    api = __import__("_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters")
    made = api.create()
    return lambda text: api.run_string(made, script(backtrace(sys._getframe()), text))
"""
shared = {"SHARED": SHARED, "OUTER": []}
exec(SHARED, shared)
point, new_interpreter = shared["point"], shared["new_interpreter"]


def in_thread(function, *arguments):
    thread = threading.Thread(target=function, args=arguments)
    thread.start()
    thread.join()


def run(source, path):
    exec(compile(source, path, "exec"), {"point": point})


def callbacks():
    sorted([0], key=point)
    in_thread(point)


def long_functions():
    """Their tables have over 64 KiB. Each gets the last one's memory, and differs in one line."""
    lines = [f"    v{i % 50} = {i} + len('a')\n" if i % 500 else "    point()\n"
             for i in range(4001)]
    for gap in 1000, 2000, 3000:
        run("".join(["def long():\n", *lines[:gap], "\n" * 9, *lines[gap:], "long()"]), "long.py")


def subinterpreters():
    enter = new_interpreter()
    enter("point(); sorted([0], key=point)")
    point()
    enter("def nest(): new_interpreter()('point()')\nsorted([0], key=lambda _: nest())")
    # Before 3.13 this thread borrows a state that is not its own. 3.9 has no mark of that.
    if sys.version_info >= (3, 10):
        in_thread(enter, "point()")


def greenlets():
    """They start at several depths, and run while their parents are at others."""
    import greenlet

    def task():
        while True:
            sorted([0], key=point)
            hub.switch()

    def at_depth(depth, function):
        return list(map(at_depth, [depth - 1], [function])) if depth else function()

    hub = greenlet.getcurrent()
    children = [greenlet.greenlet(task) for _ in range(4)]
    for depths in (0, 1, 3, 5), (4, 0, 3, 9):
        for depth, child in zip(depths, children):
            at_depth(depth, child.switch)
            point()


def idle_threads(count):
    threading.stack_size(1 << 17)
    for _ in range(count):
        threading.Thread(target=threading.Event().wait, daemon=True).start()


def broken_list():
    """Once this thread has been found, the list of threads ends before it comes to this one."""
    import ctypes

    ctypes.pythonapi.PyThreadState_Get.restype = ctypes.c_void_p
    state = ctypes.pythonapi.PyThreadState_Get()
    idle_threads(20)
    point()
    for _ in range(5):
        state = ctypes.c_void_p.from_address(state).value
    ctypes.c_void_p.from_address(state + 8).value = None
    point()
    in_thread(point)
    point()


def many_names():
    for number in range(3000):
        run(f"def job_{number}(): point()\njob_{number}()", "jobs.py")
        # The reader's ring holds only some of the traces.
        time.sleep(0.0005)


def compiled():
    """The JIT, where there is one, has compiled the loop by the time that it comes to its point."""
    def loop(calls):
        for call in calls:
            call([0])

    calls = [len] * 50000 + [lambda items: sorted(items, key=point)]
    for _ in range(3):
        loop(calls)


def after_the_main_thread():
    import ctypes
    libc = ctypes.CDLL(None)

    def go_on():
        while b") Z" not in os.pread(status, 999, 0):
            time.sleep(0.001)
        compare = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(point)
        libc.qsort((ctypes.c_int * 2)(), 2, 4, compare)
        finish()

    status = os.open("/proc/self/stat", os.O_RDONLY)
    threading.Thread(target=go_on).start()
    libc.pthread_exit(None)


def finish():
    os.write(1, json.dumps(eval(os.pread(NOTES, 1 << 24, 0))).encode() + b"\n")
    os.read(0, 1)
    os._exit(0)


globals()[sys.argv[1]]()
finish()

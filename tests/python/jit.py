"""A JIT compiler for tests, on x86-64. Its functions call getpgrp, or wait for input.

Each argument is a step. The code of each function is called once it has been announced.
If $RUNTIME is set, a file of that name is mapped as code first.
"""

import ctypes
import mmap
import os
import struct
import sys
import time

# push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret
WITH_FP = bytes.fromhex("55 4889e5 ffd7 5d c3")
OTHER_WITH_FP = b"\x90" + WITH_FP
# The same as the first, with call *%rsi.
CALLS_ON = bytes.fromhex("55 4889e5 ffd6 5d c3")
# push %rbp; sub $32, %rsp; xor %ebp, %ebp; call *%rdi; add $32, %rsp; pop %rbp; ret
WITHOUT_FP = bytes.fromhex("55 4883ec20 31ed ffd7 4883c420 5d c3")
# As under `python -X perf`. They call their fourth argument.
TRAMPOLINES = bytes.fromhex("4883ec08 ffd1 4883c408 c3"), bytes.fromhex("55 4889e5 ffd1 5d c3")
CODE_LOAD, CODE_MOVE, DEBUG_INFO, UNWINDING_INFO = 0, 1, 2, 4
MAP = f"/tmp/perf-{os.getpid()}.map"

if "RUNTIME" in os.environ:
    with open(os.environ["RUNTIME"], "w+b") as library:
        library.truncate(4096)
        runtime = mmap.mmap(library.fileno(), 4096, mmap.MAP_PRIVATE, mmap.PROT_EXEC)
libc = ctypes.CDLL(None)
callee = libc.getpgrp
arena = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, prot=7)
dump, buffered = None, []


def place(code, offset=0):
    arena[offset:offset + len(code)] = code
    return ctypes.addressof(ctypes.c_char.from_buffer(arena, offset))


def call(address, times=1):
    for _ in range(times):
        ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4)(address)(callee, 0, 0, callee)


def record(kind, body):
    buffered.append(struct.pack("<IIQ", kind, 16 + len(body), time.monotonic_ns()) + body)


def flush():
    dump.write(b"".join(buffered))
    buffered.clear()


def load(name, code, offset=0):
    address = place(code, offset)
    record(CODE_LOAD, struct.pack("<I4xQQQQ", os.getpid(), address, address, len(code), 0)
           + name + b"\0" + code)
    return address


def eh_frame():
    """For WITHOUT_FP, if it lies 16 bytes before."""
    cie = struct.pack("<II", 20, 0) + bytes.fromhex("01 7a5200 01 78 10 01 1b 0c0708 9001 0000")
    program = bytes.fromhex("00 41 0e10 8602 44 0e30 48 0e10 41 0e08 c6")
    return cie + struct.pack("<IIiI", 28, 28, -(16 + 32), len(WITHOUT_FP)) + program + bytes(4)


def shared_memory():
    global arena
    fd = os.memfd_create("code")
    os.ftruncate(fd, 4096)
    arena = mmap.mmap(fd, 4096, prot=7)


def waiting():
    global callee
    callee = libc.getchar
    os.write(1, b"ready\n")


def unannounced():
    call(place(WITH_FP), 5)


def trampolines():
    for code in TRAMPOLINES:
        call(place(code))


def write_map(path=MAP):
    first, second = place(WITH_FP), place(WITH_FP, 64)
    with open(path, "wb") as file:
        file.write(b"\r\nno entry\r\n" + b"1 1 " + b"x" * 100000 + b"\n")
        file.write(b"%x 8 replaced\r\n0X%X\t0x8 first <b>;\x1b[1m\r\n" % (first, first))
        file.write(b"%x 8 second, with no newline" % second)
    return first, second


def perf_map():
    first, second = write_map()
    call(first, 2)
    call(second, 3)


def map_at_exit():
    unannounced()
    time.sleep(0.2)
    with open(MAP, "w") as file:
        file.write(f"{place(WITH_FP):x} 8 late\n")


def linked_map():
    write_map("elsewhere")
    os.symlink(os.path.abspath("elsewhere"), MAP)
    unannounced()


def foreign_map():
    write_map()
    os.chown(MAP, 1234, 1234)
    unannounced()


def huge_map():
    with open(MAP, "wb") as file:
        file.truncate(1 << 40)
    unannounced()


def announce(name, code=WITH_FP, offset=0):
    address = place(code, offset)
    if dump:
        load(name, code, offset)
        flush()
    else:
        with open(f"/tmp/perf-{os.getpid()}.map", "ab") as file:
            file.write(b"%x %x %s\n" % (address, len(code), name))
    return address


def outgrown_map():
    address = announce(b"gone")
    await_profiler()
    os.truncate(MAP, 1 << 40)
    call(address)


def crowded_map():
    first, second = announce(b"gone"), announce(b"dropped", offset=64)
    with open(MAP, "ab") as file:
        file.write(b"1000 40 filler\n" * (2 << 20))
    announce(b"current")
    await_profiler()
    time.sleep(0.1)
    call(first, 2)
    call(second)


def in_child(work):
    """Returns a function that lets the child work, and waits for it."""
    reader, writer = os.pipe()
    if not (pid := os.fork()):
        os.read(reader, 1)
        work()
        os._exit(0)
    return lambda: (os.write(writer, b"!"), os.waitpid(pid, 0))


def descendants():
    def child():
        call(address, 2)
        in_child(lambda: call(address, 3))()

    address = announce(b"inherited")
    in_child(child)()


def parent_replaces():
    address = announce(b"old")
    finish = in_child(lambda: call(address, 2))
    await_profiler()
    call(announce(b"new", OTHER_WITH_FP), 3)
    finish()


def child_replaces():
    def child():
        await_profiler()
        call(announce(b"own", OTHER_WITH_FP), 2)
        await_profiler()

    address = announce(b"old")
    in_child(child)()
    call(address, 3)


def parent_adds():
    """The child has other code there, which it does not announce."""
    finish = in_child(lambda: (call(place(OTHER_WITH_FP), 2), await_profiler()))
    await_profiler()
    announce(b"parent's")
    finish()


def fixed_address():
    global arena
    libc.mmap.restype = ctypes.c_void_p
    address = libc.mmap(ctypes.c_void_p(1 << 45), 4096, 7, mmap.MAP_PRIVATE | mmap.MAP_ANON, -1, 0)
    assert address == 1 << 45
    arena = (ctypes.c_char * 4096).from_address(address)


def child_execs():
    announce(b"old")
    in_child(lambda: os.execv(sys.executable,
                              [*sys.orig_argv[:3], "fixed_address", "unannounced"]))()


def worker():
    """A grandchild waits in inherited code, called from code that it has not announced."""
    def grandchild():
        waiting()
        outer = place(CALLS_ON, 64)
        ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 2)(outer)(callee, address)

    address = announce(b"inherited")
    finish = in_child(lambda: in_child(grandchild)())
    announce(b"parent's", OTHER_WITH_FP, 64)
    finish()


def erlang_process():
    call(announce(b"erts_beamasm:normal_exit/0-CodeInfoPrologue", WITHOUT_FP), 2)


def frameless():
    call(announce(b"frameless", WITHOUT_FP), 2)


def many_frameless():
    while time.process_time() < 0.3:
        call(place(WITHOUT_FP))


def jitdump():
    global dump, marker
    dump = open(f"jit-{os.getpid()}.dump", "w+b", buffering=0)
    dump.write(struct.pack("<4I4xIQQ", 0x4a695444, 1, 40, 62, os.getpid(), 0, 0))
    marker = mmap.mmap(dump.fileno(), 40, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_EXEC)


def replaced_code():
    """As V8 does, it writes its records only later."""
    call(load(b"old", WITH_FP), 2)
    record(DEBUG_INFO, bytes(100000))
    address = load(b"new", WITH_FP)
    call(address, 3)
    record(CODE_MOVE, struct.pack("<8x5Q", 0, address, place(WITH_FP, 512), len(WITH_FP), 0))
    call(address + 512, 4)
    flush()


def unwinding_info():
    frames = eh_frame()
    record(UNWINDING_INFO, struct.pack("<QQQ", len(frames) + 20, 20, 0) + frames + bytes(20))
    address = load(b"frameless", WITHOUT_FP)
    flush()
    call(address, 3)


def damaged_dump():
    call(load(b"intact", WITH_FP))
    flush()
    dump.write(bytes(64))


def damage_hides_a_load():
    load(b"gone", WITH_FP)
    buffered.append(bytes(16))
    address = load(b"hidden", WITH_FP)
    flush()
    call(address)


def move_of_unknown_code():
    address = load(b"gone", WITH_FP)
    record(CODE_MOVE, struct.pack("<8x5Q", 0, address + 512, address, len(WITH_FP), 0))
    flush()
    call(address)


def await_profiler():
    """It learns of mappings a little later."""
    os.write(1, b"ready\n")
    os.read(0, 1)


for step in sys.argv[1:]:
    globals()[step]()

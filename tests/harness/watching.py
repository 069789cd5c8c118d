"""A `deltac watch` in PID and mount namespaces that hold only what the test starts in them."""

import ctypes
import os
import select
import shutil
import signal
import struct
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

from witness import bpf
from witness.file_id import file_key
from witness.native_maps import read_inodes

from .command import DELTAC, HANG_SECONDS
from .consumers import LD_SO, TraceTest
from .inputs import LIBC
from .programs import FLAGS, SOURCES, named, plugin
from .targets import wait_for_state, wait_until

FAN_CLOEXEC, FAN_CLASS_CONTENT, FAN_ACCESS_PERM, FAN_MARK_ADD, FAN_ALLOW = 1, 4, 0x20000, 1, 1
SYS_PIDFD_GETFD = 438

libc = ctypes.CDLL(None, use_errno=True)


def as_user(uid):
    return ("setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups")


def children(pid):
    """The processes that one has started, and theirs."""
    parents = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            parents[int(path.parent.name)] = int(path.read_text().rpartition(")")[2].split()[1])
        except (FileNotFoundError, ProcessLookupError):
            pass
    found = [pid]
    for parent in found:
        found += [child for child, its in parents.items() if its == parent]
    return found[1:]


def memlock(fd):
    with open(f"/proc/self/fdinfo/{fd}") as info, os.fdopen(fd):
        return next(int(line.split()[1]) for line in info if line.startswith("memlock:"))


class Gate:
    """Holds up each read of some files, through fanotify. Mapping a file is no read."""

    def __init__(self, test, *paths):
        fd = libc.fanotify_init(FAN_CLOEXEC | FAN_CLASS_CONTENT, os.O_RDONLY)
        if fd < 0:
            test.skipTest("this kernel has no permission events in fanotify")
        self.events = open(fd, "r+b", buffering=0)
        self.waiting = None
        test.addCleanup(self.open)
        for path in paths:
            test.assertEqual(libc.fanotify_mark(fd, FAN_MARK_ADD, ctypes.c_uint64(FAN_ACCESS_PERM),
                                                -1, os.fsencode(path)), 0)

    def has_reader(self, seconds=0):
        """Only the test's own processes count: another test's `gc` reads every mapped file."""
        end = time.monotonic() + seconds
        while not self.waiting and select.select([self.events], [], [],
                                                 max(end - time.monotonic(), 0))[0]:
            self.held, pid = struct.unpack("16xii", self.events.read(24))
            os.close(self.held)
            if pid in children(os.getpid()):
                self.waiting = pid
            else:
                self.let_pass()
        return bool(self.waiting)

    def await_reader(self):
        """The ID of a process that is now stuck."""
        if not self.has_reader(HANG_SECONDS):
            raise TimeoutError("nothing reads the file")
        pid, self.waiting = self.waiting, None
        return pid

    def let_pass(self):
        self.events.write(struct.pack("iI", self.held, FAN_ALLOW))

    def open(self):
        self.events.close()


class Watcher:
    def __init__(self, test, *options, env=()):
        self.log, self.metrics_path = test.dir / f"log-{id(self)}", test.dir / "metrics"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [*test.inside, DELTAC, "watch", "--pin-dir", test.pin_dir, "--metrics",
                 self.metrics_path, *map(str, options)], env={**test.env, **dict(env)},
                stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log, text=True)
        self.test, self.expected_warnings = test, 0
        self.ready_line = self.process.stdout.readline()
        test.assertIn(": ready, with ", self.ready_line, self.warnings())
        self.pid = children(self.process.pid)[0]
        test.addCleanup(self.stop)

    def stop(self, how=signal.SIGTERM):
        """It must end well, and have given only the warnings that the test has awaited."""
        if self.process.returncode is None:
            os.kill(self.pid, how)
            self.end(0 if how == signal.SIGTERM else -how)

    def end(self, status):
        printed, _ = self.process.communicate(timeout=HANG_SECONDS)
        self.test.assertEqual((self.process.returncode, printed), (status, ""), self.warnings())
        self.test.assertEqual(len(self.warnings()), self.expected_warnings, self.warnings())

    @contextmanager
    def stopped(self):
        os.kill(self.pid, signal.SIGSTOP)
        # nsenter stops with its child, and continues it.
        wait_for_state(self.process.pid, "T")
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)
            wait_for_state(self.pid, "RSD")

    def warnings(self):
        return self.log.read_text().splitlines()

    def await_warning(self, path, cause):
        self.expected_warnings += 1
        [line] = wait_until(lambda: [line for line in self.warnings() if f"{path}: " in line])
        self.test.assertRegex(line, cause)

    def metrics(self):
        lines = (line.split() for line in self.metrics_path.read_text().splitlines())
        return {words[0].removeprefix("deltac_watch_"): float(words[1])
                for words in lines if words[0] != "#"}

    def beat(self):
        """Makes this moment its last heartbeat, and returns the period that they had."""
        [number] = [int(fd.name) for fd in Path(f"/proc/{self.pid}/fd").iterdir()
                    if os.path.realpath(fd).endswith("[timerfd]")]
        old = (ctypes.c_long * 4)()
        with open(os.pidfd_open(self.pid)) as process, \
                open(libc.syscall(SYS_PIDFD_GETFD, process.fileno(), number, 0)) as timer:
            libc.timerfd_settime(timer.fileno(), 0, (ctypes.c_long * 4)(0, 0, 0, 1), old)
        self.settle()
        return old[0]

    def is_at_rest(self):
        """It sleeps in ppoll with no timeout, which is the third argument."""
        words = Path(f"/proc/{self.pid}/syscall").read_text().split()
        state = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()[0]
        return state == "S" and words[:1] == ["271"] and words[3] == "0x0"

    def settle(self):
        """Returns the metrics, once it has done all that the processes so far have asked for."""
        calm = 0

        def stays_at_rest():
            nonlocal calm
            calm = calm + 1 if self.is_at_rest() else 0
            return calm > 3

        wait_until(stays_at_rest)
        return self.metrics()


class WatchTest(TraceTest):
    """The test itself and its consumer stay outside; self.inside is a wrapper that enters."""

    def setUp(self):
        super().setUp()
        self.enter_namespaces()

    def enter_namespaces(self):
        """They have the test's mounts as of now."""
        init = subprocess.Popen(["unshare", "-m", "-pf", "--mount-proc", "--kill-child",
                                 "env", "--ignore-signal=CHLD", "cat"], bufsize=0,
                                stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=self.dir)
        self.addCleanup(init.communicate)
        init.stdin.write(b"\n")
        self.assertEqual(init.stdout.readline(), b"\n")
        self.inside = ("nsenter", "-m", "-p", "-w", "-t", str(children(init.pid)[0]))

    def watch(self, *options, infers=False, **more):
        self.watcher = Watcher(self, *options, *([] if infers else ["--no-infer"]), **more)
        return self.watcher

    def run_program(self, *words, wrapper=(), **options):
        return super().run_program(*words, wrapper=(*self.inside, *wrapper), **options)

    def start_program(self, *words, wrapper=(), **options):
        return super().start_program(*words, wrapper=(*self.inside, *wrapper), **options)

    def map_files(self, *paths, wrapper=(), stays=True):
        """A process that maps the files as code without reading them, and keeps them if asked."""
        mapper = self.dir / "mapper"
        if not mapper.exists():
            self.install_program("mapper", named("mapper", f"gcc {FLAGS} {SOURCES}/mapper.c"))
        process = subprocess.Popen([*self.inside, *wrapper, mapper, *paths],
                                   stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.addCleanup(lambda: process.returncode is None and process.communicate())
        self.assertEqual(process.stdout.readline(), b"ready\n")
        if not stays:
            process.communicate()
        return process

    def gate(self, *paths):
        return Gate(self, *paths)

    def library(self, name, owner=0, like=None):
        """A library for `witnessed library`, with an ID of its own."""
        path = self.write(name, (like or plugin()).read_bytes() + name.encode())
        os.chown(path, owner, owner)
        return path

    def fill_root(self, root):
        """Copies /witnessed and its libraries into a container's folder."""
        for file in (LIBC, LD_SO):
            (root / file.relative_to("/")).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, root / file.relative_to("/"))
        shutil.copy(self.program, root)

    def entered(self, *paths):
        """Those of the files whose inodes the pins have."""
        numbers = {(inode.number, inode.file) for inode in read_inodes(self.pin_dir)}
        return [path for path in paths if (path.stat().st_ino, file_key(path)) in numbers]

    def not_loaded(self):
        return {file["path"]: file["cause"] for file in self.report("list")["watch"]["not_loaded"]}

    def kernel_bytes(self):
        """What the kernel says that the pins and their inner maps take."""
        inner = bpf.read_pinned(self.pin_dir / "deltac_tables").items().values()
        pins = filter(Path.is_file, self.pin_dir.iterdir())
        return (sum(memlock(bpf.open_pinned(pin)) for pin in pins)
                + sum(memlock(bpf.bpf(bpf.MAP_GET_FD_BY_ID, number + bytes(8))[0])
                      for number in inner))

    def assert_served(self, *words, **options):
        """After one run has shown the watcher its files, the next has libgcc's stack."""
        self.run_program(*words, "call", 0, **options)
        self.watcher.settle()
        stack = self.run_program(*words, "call", 1, **options)
        self.assert_whole(self.consumer.traces(), stack)

"""The pins' lock is held only while the maps are used; the store's lock guards its lists."""
# Needs: strace

import fcntl
import re
import subprocess
import time
from pathlib import Path

from harness.command import DELTAC, HANG_SECONDS
from harness.loaded import LoaderTest, frames, key_text
from harness.traces import trace_lines, traced

A, B, C = frames(464), frames(480), frames(496)


class PinLock(LoaderTest):
    def test_no_file_is_touched_under_it(self):
        """Any file system can hang, and so can whoever reads the output."""
        self.load(self.install("files/a", A), gone := self.install("gone", B))
        gone.unlink()
        self.install("files/c", C)
        blob = self.build(A)
        for command in (["load", "-j1", "files"], ["load", "-j1"], ["gc", "-j1"], ["list"],
                        ["lookup", "files/a", "0"], ["validate", blob], ["unload", "files"],
                        ["unload", "--destroy"]):
            with self.subTest(" ".join(map(str, command))[:20]):
                self.on_pins(*command, wrapper=traced(self, "%file,%desc"))
                holder, turns, touched = None, 0, []
                for line in trace_lines(self):
                    if taken := re.search(r"flock\((\d+)<.*/deltac_lock>, LOCK_EX", line):
                        holder, turns = taken[1], turns + 1
                    elif f" close({holder}<" in line:
                        holder = None
                    elif holder and re.search(r"files[/>]|store|gone|\.deltac|write\([12]<",
                                              line.replace("deltac_files", "")):
                        touched.append(line)
                self.assertGreater(turns, 0)
                self.assertEqual(touched, [])


class StoreLock(LoaderTest):
    def test_gc_keeps_a_path_that_is_added_while_it_runs(self):
        self.deltac("build", gone := self.install("gone", A), B)
        gone.unlink()
        record = f"{key_text(C)} {C}\0".encode()
        with (self.store / "lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            gc = subprocess.Popen([DELTAC, "gc", "-q", "--pin-dir", self.pin_dir], env=self.env)
            deadline = time.monotonic() + HANG_SECONDS
            waiting = rf"-> FLOCK +\w+ +WRITE {gc.pid} "
            while not re.search(waiting, Path("/proc/locks").read_text()):
                self.assertIsNone(gc.poll(), "gc did not wait for the lock")
                self.assertLess(time.monotonic(), deadline)
                time.sleep(0.01)
            with (self.store / "paths").open("ab") as paths:
                paths.write(record)
        self.assertEqual(gc.wait(), 0)
        self.assertEqual(set((self.store / "paths").read_bytes().split(b"\0")),
                         {record[:-1], f"{key_text(B)} {B}".encode(), b""})

    def test_other_users_cannot_take_it(self):
        self.deltac("build", A, umask=0)
        self.assertEqual((self.store / "lock").stat().st_mode & 0o777, 0o600)

"""`deltac watch` stays within its budget, and no file or user holds it up."""

import os
import re
import signal
import time
from pathlib import Path

from harness.loaded import frames
from harness.targets import status_of, wait_until
from harness.watching import WatchTest, as_user
from witness.file_id import file_key


class Readers(WatchTest):
    def test_a_reader_has_nothing_but_its_file(self):
        watcher = self.watch()
        library = self.library("library.so")
        gate = self.gate(library)
        self.map_files(library)
        pid = gate.await_reader()
        status = Path(f"/proc/{pid}/status").read_text()
        for line in (r"Uid:(\t65533){4}", r"Gid:(\t65533){4}", r"Groups:\s*", r"CapPrm:\t0+",
                     r"CapEff:\t0+", r"NoNewPrivs:\t1", r"Seccomp:\t2"):
            self.assertRegex(status, f"(?m)^{line}$")
        self.assertEqual({re.sub(r":\[\d+]", "", os.readlink(fd))
                          for fd in Path(f"/proc/{pid}/fd").iterdir()}, {str(library), "pipe"})
        self.assertNotIn("bpf", re.sub(".*libbpf.*", "", Path(f"/proc/{pid}/maps").read_text()))
        limits = Path(f"/proc/{pid}/limits").read_text()
        self.assertRegex(limits, r"Max cpu time +20 ")
        self.assertRegex(limits, r"Max address space +\d")

        with self.subTest("its crash costs one warning, until the file changes"):
            os.kill(pid, signal.SIGABRT)
            gate.let_pass()
            watcher.await_warning(library, "its reader crashed: Aborted")
            self.assertEqual(watcher.settle()["failures_total"], 1)
            self.map_files(library)
            watcher.settle()
            self.assertFalse(gate.has_reader())
            self.assertEqual(self.not_loaded(), {str(library): "its reader crashed: Aborted"})
            gate.open()
            os.utime(library)
            self.map_files(library)
            watcher.settle()
            self.assertEqual((self.entered(library), self.not_loaded()), ([library], {}))

    def test_a_file_that_changes_while_it_is_read_is_read_again(self):
        watcher = self.watch()
        library = self.library("library.so")
        gate = self.gate(library)
        self.map_files(library)
        gate.await_reader()
        library.chmod(0o755)
        gate.open()
        watcher.settle()
        self.assertEqual(self.entered(library), [library])

    def test_stuck_files_hold_up_neither_the_ready_line_nor_other_files(self):
        """One user has more of them than may be read at once."""
        stuck = [self.library(f"{i}.so", owner=1001) for i in range(40)]
        self.gate(*stuck)
        self.map_files(*stuck, wrapper=as_user(1001))
        watcher = self.watch("--time-limit", 1000)
        other = self.library("other.so", owner=1002)
        self.map_files(other, wrapper=as_user(1002))
        wait_until(lambda: self.entered(other) and watcher.metrics()["waiting"] == len(stuck))

    def test_a_stuck_file_costs_one_warning_and_is_tried_again(self):
        watcher = self.watch("--time-limit", 3)
        stuck, other = self.library("stuck.so"), self.library("other.so")
        gate = self.gate(stuck)
        self.map_files(stuck)
        reader = gate.await_reader()
        self.map_files(other)
        wait_until(lambda: self.entered(other))
        watcher.await_warning(stuck, "stalled, or took more than 3 s")
        wait_until(lambda: not Path(f"/proc/{reader}").exists())
        self.assertEqual(list(self.not_loaded()), [str(stuck)])
        gate.open()
        wait_until(lambda: self.entered(stuck) and not self.not_loaded())

    def test_a_job_that_is_killed_is_repeated_ever_less_often(self):
        """The kernel's OOM killer may choose the reader, or the process that has started it."""
        watcher = self.watch()
        library = self.library("library.so")
        gate = self.gate(library)
        self.map_files(library)
        reader = gate.await_reader()
        for pause, is_parent in (1, False), (4, True):
            killed = time.monotonic()
            os.kill(int(status_of(reader, "PPid")) if is_parent else reader, signal.SIGKILL)
            if not is_parent:
                watcher.await_warning(library, "its reader got a signal: Killed")
            self.map_files(library)
            reader = gate.await_reader()
            self.assertGreaterEqual(time.monotonic() - killed, pause)
        gate.open()
        self.assertEqual(watcher.settle()["failures_total"], 1)
        self.assertEqual((self.entered(library), self.not_loaded()), ([library], {}))

    def test_a_new_watcher_tries_what_took_too_much_cpu_time(self):
        watcher = self.watch()
        library = self.library("library.so")
        gate = self.gate(library)
        self.map_files(library)
        os.kill(gate.await_reader(), signal.SIGXCPU)
        gate.let_pass()
        watcher.await_warning(library, "more than 20 s of CPU time")
        gate.open()
        self.map_files(library)
        watcher.settle()
        self.assertEqual(self.entered(library), [])
        watcher.stop()
        self.watch("--time-limit", 600).settle()
        self.assertEqual((self.entered(library), self.not_loaded()), ([library], {}))

    def test_users_take_turns(self):
        """Among one user's files the newest goes first, so the other's is asked for earlier."""
        watcher = self.watch()
        many = [self.library(f"{i}.so", owner=1001) for i in range(200)]
        one = self.library("one.so", owner=1002)
        self.map_files()
        watcher.settle()
        gate = self.gate(*many)
        with watcher.stopped():
            self.map_files(one, wrapper=as_user(1002))
            self.map_files(*many, wrapper=as_user(1001))
        wait_until(lambda: self.entered(one))
        self.assertEqual(watcher.metrics()["failures_total"], 0)
        gate.open()

    def test_files_that_are_no_programs(self):
        watcher = self.watch()
        data = self.write("data", bytes(5000))
        cut = self.write("cut\n.so", self.program.read_bytes()[:100])
        self.map_files(data, cut)
        watcher.await_warning(r"cut\012.so", "cut short")
        watcher.settle()
        self.assertEqual(len(self.not_loaded()), 1)


class Budget(WatchTest):
    def setUp(self):
        super().setUp()
        self.map_files()
        self.map_files(wrapper=as_user(1001))
        self.large = frames(*(16 + 8 * (i % 50) for i in range(30000)), step=2)
        self.base = int(self.watch().settle()["bytes"])
        self.use(self.large_file("sample.so"))
        self.each = int(self.watcher.metrics()["bytes"]) - self.base
        self.watcher.stop()

    def large_file(self, name, owner=0):
        return self.library(name, owner, like=self.large)

    def watch_with_room_for(self, files):
        self.budget = self.base + files * self.each + self.each // 2
        return self.watch("--max-memory", self.budget)

    def use(self, *files, stays=False):
        for file in files:
            self.map_files(file, stays=stays)
            self.watcher.settle()

    def assert_within_budget(self):
        """Our count bounds the kernel's, and is within 2% of it."""
        counted, charged = self.watcher.settle()["bytes"], self.kernel_bytes()
        self.assertTrue(charged <= counted <= min(self.budget, charged * 1.02),
                        (charged, counted, self.budget))

    def test_the_least_recently_used_go_first(self):
        by_hand, mapped, a, b, c, d, e = files = [self.large_file(name) for name in "hmabcde"]
        watcher = self.watch_with_room_for(5)
        self.load("--no-infer", by_hand)
        self.use(mapped, stays=True)
        self.use(a, b, c, a, d)
        self.assertEqual(self.entered(*files), [by_hand, mapped, a, c, d])
        self.use(e)
        self.assertEqual(self.entered(*files), [by_hand, mapped, a, d, e])
        self.assertGreaterEqual(watcher.metrics()["evictions_total"], 3)
        self.assertNotIn(file_key(b), self.pins().keys())
        self.assert_within_budget()

        with self.subTest("loading by hand evicts too"):
            self.load("--no-infer", b, c)
            self.assert_within_budget()
            self.assertEqual(self.entered(*files), [by_hand, mapped, b, c, e])

    def test_what_does_not_fit_is_named_once(self):
        """There are more such files than the pins keep the names of."""
        watcher = self.watch_with_room_for(0)
        small = self.library("small.so")
        self.use(small)
        files = [self.large_file(f"{i}.so") for i in range(270)]
        first = self.map_files(*files)
        watcher.settle()
        for file in files:
            watcher.await_warning(file, "do not fit in the .* of --max-memory")
        self.assertEqual(len(self.not_loaded()), 255)
        self.assertIn("It could not load:", self.on_pins("list").stdout)
        first.communicate()
        self.map_files(*files)
        self.assertEqual(watcher.settle()["failures_total"], len(files))
        self.assertEqual(self.entered(small), [small], "it was evicted to no purpose")
        self.assert_within_budget()

    def test_a_user_who_fills_it_gives_way(self):
        greedy = [self.large_file(f"{i}.so", owner=1001) for i in range(4)]
        modest = self.large_file("modest.so", owner=1002)
        watcher = self.watch_with_room_for(4)
        self.use(*greedy, modest, stays=True)
        self.assertEqual(self.entered(modest), [modest])
        [evicted] = set(greedy) - set(self.entered(*greedy))
        watcher.await_warning(evicted, "do not fit")
        self.assert_within_budget()

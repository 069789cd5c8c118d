"""The pins outlive `deltac watch`, and other commands work beside it."""

import signal
import time

from harness.loaded import key_text
from harness.targets import wait_until
from harness.watching import WatchTest
from witness.file_id import file_key


class Beside(WatchTest):
    def refused(self, *options, status=1):
        return self.on_pins("watch", *options, wrapper=self.inside, status=status).stderr

    def test_it_is_killed_and_carries_on(self):
        self.consumer = self.consume(self.at_probed)
        old, new = self.library("old.so"), self.library("new.so")
        watcher = self.watch()
        self.assert_served("library", old)
        self.assertRegex(self.refused(), "another `deltac watch` is already running on these pins")
        self.assertRegex(self.on_pins("list").stdout, r"A watcher is alive, as process \d+")
        watcher.stop(signal.SIGKILL)
        self.assertFalse(self.report("list")["watch"]["alive"])
        stack = self.run_program("library", old, "call", 1)
        self.assert_whole(self.consumer.traces(), stack)

        program = self.start_program("library", new, "each", "call", 1)
        self.assertEqual(self.watch().settle()["loads_total"], 1)
        stack = program.act()
        self.assert_whole(self.consumer.traces(), stack)
        self.assertTrue(self.report("list")["watch"]["alive"])

    def test_the_metrics_tell_whether_it_lives(self):
        started, heartbeat = int(time.time()), "heartbeat_timestamp_seconds"
        watcher = self.watch()
        first = watcher.settle()[heartbeat]
        self.assertTrue(started <= first <= time.time())
        wait_until(lambda: time.time() > first + 1.1)
        self.assertEqual(watcher.beat(), 30)
        self.assertGreater(watcher.metrics()[heartbeat], first)
        self.refused("--metrics", watcher.metrics_path)
        self.assertEqual(watcher.metrics()["up"], 1)
        watcher.stop()
        self.assertEqual(watcher.metrics()["up"], 0)

    def test_load_unload_and_gc(self):
        watcher = self.watch()
        kept, gone = self.library("kept.so"), self.library("gone.so")
        self.map_files(kept, gone, stays=False)
        files, key = watcher.settle()["files"], file_key(gone)
        gone.unlink()
        self.on_pins("gc", wrapper=self.inside)
        self.assertNotIn(key, self.listed())
        self.assertEqual(watcher.settle()["files"], files - 1)

        self.on_pins("unload", kept)
        self.map_files(kept)
        watcher.await_warning(kept, "`deltac unload` has taken it out")
        self.assertEqual(list(self.not_loaded()), [str(kept)])
        self.load(kept)
        self.assertEqual((self.entered(kept), self.not_loaded()), ([kept], {}))
        self.assertEqual([file["id"] for file in self.report("list")["files"]
                          if not file["by_watch"]], [key_text(kept)])

        self.on_pins("unload", "--destroy")
        watcher.await_warning(self.pin_dir, "the pins have been destroyed")
        watcher.end(1)
        self.assertFalse(self.pin_dir.exists())

    def test_pins_that_consumers_cannot_use(self):
        self.load("--max-files", "16", self.program)
        self.assertRegex(self.refused(), "unload --destroy")
        self.assertEqual(set(self.listed()), {file_key(self.program)})
        self.assertRegex(self.refused("--layout", "otel-2024", status=2), "only .* native")

    def test_pins_that_the_rescan_has_filled(self):
        self.load(self.program)
        [file] = self.report("list")["files"]
        room = self.watch("--mode", "660").settle()["max_bytes"] - (128 << 20)
        self.assertIn(room - file["kernel_bytes"], range(1, 4096))
        self.assertEqual({pin.stat().st_mode & 0o777 for pin in self.pin_dir.iterdir()
                          if not pin.is_dir()}, {0o660})

    def test_sizes(self):
        self.assertRegex(self.refused("--max-memory", "1M"), r"too low: the empty maps take \d+")
        for text in ("0", "-1", "M", "64X", "64MiBs", "1e99", "nan"):
            self.assertIn("takes a size such as", self.refused("--max-memory", text, status=2))
        for text, size in ("64M", 64 << 20), ("1G", 1 << 30), ("512MiB", 512 << 20):
            watcher = self.watch("--max-memory", text)
            self.assertEqual(watcher.metrics()["max_bytes"], size)
            watcher.stop()

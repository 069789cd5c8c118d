"""`deltac watch` asks the servers of DELTAC_URLS before it compiles."""
# Needs: nginx openssl

import itertools
import os
import select
import signal
import time
from pathlib import Path

from harness.command import HANG_SECONDS
from harness.consumers import twins
from harness.servers import HTTPS, Mock, Nginx, WithServers, blob_name, certificate, response
from harness.targets import status_of, wait_until
from harness.watching import WatchTest, as_user, children

COUNTS = ("compiles_total", "fetches_total", "fetch_not_found_total", "fetch_failures_total")
CAP_DAC_OVERRIDE = 1


def maps_of(pid):
    return Path(f"/proc/{pid}/maps").read_text()


class FetchingTest(WithServers, WatchTest):
    def watch_with(self, urls, *options, **more):
        """Returns once it has dealt with its own files, libcurl among them."""
        self.env["DELTAC_URLS"] = urls
        watcher = self.watch("--time-limit", 2 * HANG_SECONDS, *options, **more)
        self.map_files(self.library("first.so"), stays=False)
        self.before = watcher.settle()
        return watcher

    def counts(self):
        """The rise of COUNTS since the last call."""
        before, self.before = self.before, self.watcher.settle()
        return tuple(self.before[name] - before[name] for name in COUNTS)

    def only_for(self, files, script):
        """A server that has nothing for other files."""
        names = set(map(blob_name, files))
        return Mock(self, lambda mock, name: (script(mock, name) if name in names
                                              else [response(status=404)]))

    def fetcher(self):
        [pid] = [pid for pid in children(self.watcher.pid) if "libcurl" in maps_of(pid)]
        return pid


class GoodServer(FetchingTest):
    def test_whole_stacks_from_an_empty_store_without_compiling(self):
        library, missing = self.library("library.so", owner=1001), self.library("missing.so")
        self.publish(self.program, library)
        nginx, self.consumer = Nginx(self), self.consume(self.at_probed)
        self.env["CURL_CA_BUNDLE"] = str(certificate())
        self.watch_with(HTTPS, infers=True)
        connections = {request.connection for request in nginx.requests()}

        self.assert_served("library", library)
        self.assertEqual(self.counts(), (0, 2, 0, 0))
        for elf, folder in ((self.program, "watched"), (library, "watched/uid-1001")):
            self.assertEqual((self.store / folder / blob_name(elf)).read_bytes(),
                             self.published(elf))
        self.assertEqual(self.stored_blobs(), set())
        nginx.requests()

        with self.subTest("a missing blob is asked for once, on a connection that is open"):
            self.assert_served("library", missing)
            self.assertEqual(self.counts(), (2, 0, 1, 0))
            [request] = nginx.requests()
            self.assertEqual(request[:2], (f"/{blob_name(missing)}", 404))
            self.assertIn(request.connection, connections)

        with self.subTest("a copy of a loaded file, and a file whose blob is kept, need no server"):
            self.map_files(self.install("copy", self.program), stays=False)
            self.assertEqual(self.counts(), (0, 0, 0, 0))
            self.on_pins("unload", "--all")
            self.assert_served("library", library)
            self.assertEqual(nginx.requests(), [])

    def test_what_it_fetches_counts_against_max_store(self):
        libraries = [self.library(f"{n}.so") for n in range(24)]
        self.publish(*libraries)
        self.watch_with(f"file://{self.www}", "--max-store", "64K")
        self.map_files(*libraries)
        self.assertEqual(self.counts(), (0, 24, 0, 0))
        self.assertEqual(self.entered(*libraries), libraries)
        kept = {blob.name for blob in self.store.rglob("*.deltac")}
        self.assertLessEqual(len(kept), 16)
        self.assertTrue(kept & set(map(blob_name, libraries)))

    def test_only_one_weak_process_has_libcurl(self):
        self.assertEqual(self.watch().settle()["fetch_not_found_total"], 0)
        self.assertEqual(children(self.watcher.pid), [])
        self.watcher.stop()

        library = self.library("library.so")
        self.publish(library)
        watcher = self.watch_with(Mock(self, self.faithful).url)
        self.assertNotIn("libcurl", maps_of(watcher.pid))
        fetcher = self.fetcher()
        self.assertEqual(int(status_of(fetcher, "CapPrm"), 16), 1 << CAP_DAC_OVERRIDE)
        self.assertNotIn("bpf", maps_of(fetcher).replace("libbpf", "") + "".join(
            map(os.readlink, Path(f"/proc/{fetcher}/fd").iterdir())))

        with self.subTest("it is replaced if it dies"):
            os.kill(fetcher, signal.SIGKILL)
            watcher.await_warning("the process that fetches blobs", "has died")
            self.map_files(library, stays=False)
            self.assertEqual(self.counts(), (0, 1, 0, 0))

        with self.subTest("it ends with the watcher"):
            helpers = [os.pidfd_open(pid) for pid in children(watcher.pid)]
            watcher.stop(signal.SIGKILL)
            for helper in helpers:
                self.assertTrue(select.select([helper], [], [], HANG_SECONDS)[0])
                os.close(helper)


class BadServer(FetchingTest):
    def test_a_slow_server_delays_no_other_file(self):
        def stalling(mock, name):
            mock.hold()
            yield from self.faithful(mock, name)

        # They are more than all the jobs that may run at once.
        held = [self.library(f"{n}.so") for n in range(60)]
        stored, refused = self.library("stored.so"), self.library("refused.so", owner=1001)
        self.publish(*held)
        self.deltac("build", stored)
        mock = self.only_for(held, stalling)
        self.watch_with(mock.url)
        self.map_files(wrapper=as_user(1001), stays=False)
        self.counts()
        mock.names.clear()
        self.map_files(*held)
        wait_until(lambda: len(mock.names) == 12)
        self.map_files(stored)
        self.map_files(refused, wrapper=as_user(1001))
        wait_until(lambda: len(self.entered(stored, refused)) == 2)
        self.assertEqual((self.entered(*held), len(mock.names)), ([], 13))
        mock.released.set()
        self.assertEqual(self.counts(), (1, 60, 1, 0))
        self.assertEqual(self.entered(*held), held)

    def test_a_failure_costs_one_warning_and_the_server_is_tried_again(self):
        self.consumer = self.consume(self.at_probed)
        mock = Mock(self, lambda *_: [response(status=503)])
        self.env["DELTAC_TIMEOUT"] = "0.02"
        watcher = self.watch_with(mock.url)
        watcher.await_warning(mock.url, "(HTTP status 503|too slow); going on without it for a")
        self.assert_served("library", self.library("library.so"))
        self.assertEqual(self.before["fetches_total"], 0)
        self.assertGreater(self.before["fetch_failures_total"], 0)

        mock.script = self.faithful
        numbers = itertools.count()

        def fetches_again():
            self.publish(library := self.library(f"later-{next(numbers)}.so"))
            self.map_files(library, stays=False)
            return self.counts()[1] or time.sleep(0.1)

        wait_until(fetches_again)

    def test_a_silent_server_does_not_make_the_ready_line_untrue(self):
        self.map_files(library := self.library("library.so"))
        mock = Mock(self, lambda mock, _: [b""] * mock.hold())
        # That is longer than the ready line waits for a stuck file.
        self.env.update(DELTAC_URLS=mock.url, DELTAC_TIMEOUT="3.3")
        watcher = self.watch()
        self.assertEqual(self.entered(library), [library])
        watcher.await_warning(mock.url, "too slow")

    def test_the_blob_of_a_file_with_the_same_id_is_not_used(self):
        own, other = self.install("own.so", twins()[0]), twins()[1]
        self.publish(other)
        self.consumer = self.consume(self.at_probed)
        watcher = self.watch_with(url := f"file://{self.www}")
        self.assert_served("library", own)
        watcher.await_warning(url, "their digests differ")
        self.assertNotEqual((self.store / "watched" / blob_name(own)).read_bytes(),
                            self.published(own))

    def test_a_file_system_that_hangs(self):
        self.publish(library := self.library("library.so"))
        self.gate(self.www / blob_name(library))
        self.env["DELTAC_TIMEOUT"] = "1"
        watcher = self.watch_with(url := f"file://{self.www}")
        self.map_files(library)
        watcher.await_warning(url, "the file system is too slow")
        self.assertEqual(self.counts()[:2], (1, 0))
        self.assertEqual(self.entered(library), [library])

"""Many builders fill one folder, and hosts take from it only what they need."""
# Needs: nginx openssl parallel strace

import fcntl
import json
import os
import re
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness.archives import ArchiveTest, blob_of, deb, gz, tar, tree_of
from harness.command import DELTAC, HANG_SECONDS, ROOT
from harness.killing import KillingTest
from harness.loaded import SMALL_MAPS, LoaderTest, frames
from harness.recipes import ONLY_DEBUG_FRAME, make
from harness.servers import HTTP, Nginx, WithServers, blob_name
from harness.targets import wait_until
from harness.watching import children

ELVES = [frames(16 * n) for n in range(1, 7)]
ONE, TWO = ELVES[:2]
BY_ID = "usr/lib/debug/.build-id/ab/cdef0123456789.debug"
STRIPPED = make("objcopy --only-keep-debug a.out a.debug; objcopy --strip-all a.out",
                make(f"gcc {ONLY_DEBUG_FRAME} hello.c -Wl,--build-id=0xabcdef0123456789"))
DEBUG = STRIPPED.with_name("a.debug")
WITH_DEBUG = ("--debug-dir", tree_of({BY_ID: DEBUG}))


def package(*elves):
    return deb({f"usr/bin/{n}": elf for n, elf in enumerate(elves)})


class Builders(ArchiveTest):
    killer = KillingTest.killer

    def test_at_once(self):
        """Only one has the debug package, and none of the others may undo its work."""
        self.write("symbols.deb", deb({BY_ID: DEBUG}))
        calls = [[self.write(f"{n}.deb", package(*ELVES[n:], STRIPPED, *ELVES[:n]))]
                 for n in range(6)]
        calls[3].append("symbols.deb")
        for _ in range(5):
            shutil.rmtree(self.store, ignore_errors=True)
            with ThreadPoolExecutor(len(calls)) as pool:
                reports = list(pool.map(lambda args: self.report(*args), calls))
            self.assert_store(*ELVES, STRIPPED, options=WITH_DEBUG)
            self.assertEqual([report["stderr"] for report in reports if report["failed"]], [])
            written = [file["id"] for report in reports for file in report["files"]
                       if file["status"] == "built" and file["id"] != blob_of(STRIPPED)[0][:16]]
            self.assertCountEqual(written, [blob_of(elf)[0][:16] for elf in ELVES])

    def test_the_slower_one_keeps_the_better_blob(self):
        """It has compiled the file when the other starts, and waits for its checksum."""
        data = gz(tar({"a": STRIPPED, "padding": os.urandom(1 << 20)}))
        self.write("both.tar", tar({"a": STRIPPED, BY_ID: DEBUG}))
        with subprocess.Popen([DELTAC, "build", "-j1", "--json", "-"], env=self.env,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE) as slower:
            slower.stdin.write(data[:-8])
            self.assertEqual(self.report("both.tar")["built"], 1)
            report = json.loads(slower.communicate(data[-8:], HANG_SECONDS)[0])
        self.assertEqual((report["built"], report["current"]), (0, 1))
        self.assert_store(STRIPPED, options=WITH_DEBUG)

    def test_killed_at_each_step_of_saving(self):
        self.env["ASAN_OPTIONS"] = self.env.get("ASAN_OPTIONS", "") + ":detect_leaks=0"
        names = [self.write(f"{n}.deb", package(*ELVES[n:n + 2])) for n in (0, 2, 4)]
        for call, saved in (("fchmod", 2), ("/^link(at)?$", 2), ("/^unlink(at)?$", 3)):
            with self.subTest(call):
                shutil.rmtree(self.store, ignore_errors=True)
                self.deltac("build", "-j1", *names, wrapper=self.killer(call, 3),
                            status=-signal.SIGKILL)
                before = {blob: blob.stat().st_ino for blob in self.stored_blobs()}
                report = self.report(*names)
                self.assertEqual((report["current"], report["built"]), (saved, 6 - saved))
                self.assertEqual({blob: blob.stat().st_ino for blob in before}, before)
                leftover, = self.store.glob(".deltac-*")
                leftover.unlink()
                self.assert_store(*ELVES)


class Recipe(ArchiveTest):
    """Runs the lines of docs/archives.md, with a `deltac` that notes its calls."""

    def setUp(self):
        super().setUp()
        self.script, self.pod_script = (
            text.replace("/srv/blobs", str(self.store)).replace("/srv", str(self.dir))
            for text in re.findall(r"(?s)```sh\n(.*?)```", (ROOT / "docs/archives.md").read_text()))
        self.write("bin/deltac", f"""#!/bin/sh
            echo "$*" >>{self.dir}/calls
            case $* in */held/*) flock {self.dir}/hold true ;; esac
            exec {DELTAC} "$@"
        """.encode()).chmod(0o755)
        self.env["PATH"] = f"{self.dir}/bin:{self.env['PATH']}"
        self.env["PARALLEL"] = "--will-cite --jobs 2"

    def start(self):
        return subprocess.Popen(["bash", "-c", self.script], env=self.env, text=True,
                                stdin=subprocess.DEVNULL, stderr=subprocess.PIPE,
                                start_new_session=True)

    def run_recipe(self):
        """Returns its status, the folders that it took up, and its messages."""
        calls = self.write("calls", b"")
        with self.start() as run:
            said = run.communicate(timeout=HANG_SECONDS)[1]
        return run.returncode, sorted(Path(line.split()[-1]).parent.name
                                      for line in calls.read_text().splitlines()), said

    def test_debug_packages_and_a_failure_that_is_mended(self):
        self.write("mirror/debian/pool/main/h/hello/hello_1_amd64.deb", package(STRIPPED))
        self.write("mirror/debian/pool/main/h/hello/hello_1.orig.tar.gz", gz(tar({"a": ELVES[2]})))
        self.write("mirror/debian-debug/pool/main/h/hello/hello-dbgsym_1_amd64.deb",
                   deb({BY_ID: DEBUG}))
        self.write("mirror/debian/pool/main/g/g++/g++_1%3a2~3_amd64.deb", package(ONE))
        cut = self.write("mirror/debian/pool/main/c/cut/cut_1_amd64.deb", package(TWO)[:-40])
        status, folders, said = self.run_recipe()
        self.assertEqual((status, folders), (1, ["cut", "g++", "hello"]))
        self.assertIn("cut_1_amd64.deb: cut short", said)
        self.assert_store(STRIPPED, ONE, options=WITH_DEBUG)
        cut.write_bytes(package(TWO))
        self.assertEqual(self.run_recipe(), (0, ["cut"], ""))
        self.assertEqual(self.run_recipe(), (0, [], ""))
        self.assert_store(STRIPPED, ONE, TWO, options=WITH_DEBUG)

    def test_a_killed_run_resumes(self):
        for name, elf in zip(("a", "b", "held", "x", "y", "z"), ELVES):
            self.write(f"mirror/debian/pool/main/{name[0]}/{name}/{name}.deb", package(elf))
        log = self.dir / "mirror/build.log"
        with self.write("hold", b"").open() as hold:
            fcntl.flock(hold, fcntl.LOCK_EX)
            with self.start() as run:
                wait_until(lambda: log.exists() and log.read_text().count("\n") == 6)
                # GNU parallel gives each job a process group of its own.
                for pid in [run.pid, *children(run.pid)]:
                    os.kill(pid, signal.SIGKILL)
        self.assertEqual(len(self.stored_blobs()), 5)
        self.assertEqual(self.run_recipe(), (0, ["held"], ""))
        self.assert_store(*ELVES)

    def test_the_pods_of_an_indexed_job(self):
        for n, elf in enumerate(ELVES):
            self.write(f"mirror/debian/pool/{n}/a.deb", package(elf))
        self.write("mirror/folders", b"".join(b"pool/%d\n" % n for n in range(6)))
        self.script, shares = self.pod_script, []
        for index in "01230":
            self.env["JOB_COMPLETION_INDEX"] = index
            shares.append(self.run_recipe())
        self.assertEqual(shares, [(0, list(share), "") for share in ("04", "15", "2", "3", "")])
        self.assert_store(*ELVES)


class Hosts(WithServers, LoaderTest):
    def setUp(self):
        super().setUp()
        self.cover_sidecars()
        self.deltac("build", "--store", self.www, self.write("a.deb", package(*ELVES)), umask=0o77)

    def test_the_folder_is_served_as_it_is(self):
        self.assertEqual({path.name: path.stat().st_mode & 0o777
                          for path in (self.www, *self.www.iterdir())},
                         {"www": 0o755, **{blob_name(elf): 0o444 for elf in ELVES}})
        nginx, self.env["DELTAC_URLS"] = Nginx(self), HTTP
        self.assertEqual(self.report("load", *SMALL_MAPS, ONE, TWO)["fetched"], 2)
        self.assertEqual(nginx.statuses(), {f"/{blob_name(elf)}": 200 for elf in (ONE, TWO)})
        self.assert_holds(ONE, TWO)

    def test_a_copy_is_neither_loaded_nor_removed(self):
        subprocess.run(["cp", "-r", self.www, self.store], check=True)
        report = self.report("load", *SMALL_MAPS)
        self.assertEqual((report["loaded"], report["for_other_hosts"]), (0, 6))
        self.assertEqual(self.report("gc")["removed"], 0)

        installed = self.install("one", ONE)
        self.on_pins("load", installed)
        self.on_pins("unload", "--all")
        self.assertIn("left out 5 read-only blobs", self.on_pins("load").stdout)
        self.assert_holds(ONE)

        installed.unlink()
        report = self.report("gc")
        self.assertEqual((report["unloaded"], report["removed"]), (1, 0))
        self.assertEqual(self.report("load")["for_other_hosts"], 6)
        self.assert_holds()
        self.assertEqual(len(self.stored_blobs()), 6)

    def assert_copy_outlives_gc(self, *elves):
        """The copy loses its modes, and the host uses it for files that it then removes."""
        subprocess.run(["cp", "-r", "--no-preserve=mode", self.www, self.store], check=True)
        blobs = self.stored_blobs()
        self.assertEqual(self.report("gc")["removed"], 0)
        installed = [self.install(f"{n}.so", elf) for n, elf in enumerate([*elves, frames(512)])]
        self.load(*SMALL_MAPS, installed[0])
        self.deltac("build", "--force", *installed[1:])
        for file in installed:
            file.unlink()
        self.assertEqual(self.report("gc")["removed"], 1)
        self.assertEqual(self.stored_blobs(), blobs)

    def test_a_copy_that_loses_its_modes(self):
        self.assert_copy_outlives_gc(ONE, TWO)

    def test_a_copy_with_the_builders_paths(self):
        self.deltac("build", "--store", self.www, one := self.install("one", ONE))
        self.deltac("build", "--store", self.www, own := self.install("own", frames(528)))
        self.deltac("build", "--store", self.www, self.write("own.deb", package(own)))
        one.unlink()
        own.unlink()
        self.assert_copy_outlives_gc(ONE)

    def test_export_leaves_nothing_but_blobs(self):
        shutil.rmtree(self.www)
        for elf in (ONE, TWO):
            self.install(f"private-{elf.stat().st_ino}", elf)
        for status in ("built", "current"):
            done = self.deltac("build", "--json", "--export", "--store", self.www,
                               *self.dir.glob("private-*"))
            self.assertEqual((json.loads(done.stdout)[status], done.stderr), (2, ""))
            self.assertEqual({path.name: path.read_bytes() for path in self.www.iterdir()},
                             dict(map(blob_of, (ONE, TWO))))
        self.assertNotIn(b"private", b"".join(map(Path.read_bytes, self.www.iterdir())))
        self.assert_copy_outlives_gc(ONE)
        self.assertIn("`paths' names", self.deltac("build", "--export", ONE).stderr)

    def test_a_pipe_with_little_room_for_temporary_files(self):
        """The store shares that room, and the first file's debug file comes last."""
        (room := self.dir / "room").mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", room], check=True)
        self.addCleanup(subprocess.run, ["umount", room], check=True)
        self.env["TMPDIR"] = str(room)
        files = {str(n): STRIPPED.read_bytes() + b"%02d" % n * 100_000 for n in range(20)}
        data = gz(tar({**files, BY_ID: DEBUG})).decode("utf-8", "surrogateescape")
        done = self.deltac("build", "--json", "--store", room / "store", "-", stdin=data)
        self.assertEqual([(file["status"], "debug_file" in file["sources"])
                          for file in json.loads(done.stdout)["files"]], [("built", True)] * 20)

    def test_a_blob_of_the_builders_own_file_is_kept_once_a_package_has_it(self):
        installed = self.install("one", ONE)
        self.deltac("build", installed, self.install("two", TWO))
        self.deltac("build", self.write("one.deb", package(ONE)))
        installed.unlink()
        (self.dir / "two").unlink()
        self.assertEqual(self.report("gc")["removed"], 1)
        self.assertEqual(self.stored_blobs(), {self.stored_blob(ONE)})

    def test_without_libarchive(self):
        library = Path("/usr/lib/x86_64-linux-gnu/libarchive.so.13").resolve()
        subprocess.run(["mount", "--bind", self.write("empty", b""), library], check=True)
        self.addCleanup(subprocess.run, ["umount", "--lazy", library], check=True)
        self.assert_refused(["build", "a.deb", ONE], "a.deb", "needs libarchive.so.13")
        self.assertEqual(self.stored_blobs(), {self.stored_blob(ONE)})

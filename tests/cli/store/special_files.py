"""No path that another user can choose makes deltac open a device or a FIFO."""
# Needs: strace

import os
import shutil
from pathlib import Path

from harness.loaded import LoaderTest, frames, key_text, with_path
from harness.recipes import ONLY_DEBUG_FRAME, make
from harness.traces import opened, traced

A = frames(304, 320)
LINKED = make("objcopy --only-keep-debug a.out hello.debug;"
              "objcopy --strip-all --add-gnu-debuglink=hello.debug a.out",
              make(f"gcc {ONLY_DEBUG_FRAME} hello.c"))


class NeverOpened(LoaderTest):
    def setUp(self):
        super().setUp()
        self.package = Path(self.cover_sidecars(), "package")
        self.package.mkdir(0o755)
        os.mkfifo(self.dir / "fifo")

    def check(self, place, *commands, status=0):
        for special in (Path("/dev/full"), self.dir / "fifo"):
            for command in commands:
                with self.subTest(command[0], special=special.name):
                    place.unlink(missing_ok=True)
                    place.symlink_to(special)
                    pins = [] if command[0] == "build" else ["--pin-dir", self.pin_dir]
                    self.deltac(*command, *pins, "-q", status=status,
                                wrapper=traced(self, "open,openat,openat2"))
                    self.assertIn("/etc/ld.so.cache", opened(self))
                    self.assertNotIn(str(special), opened(self))

    def test_named(self):
        self.check(self.dir / "named", ["build", "named"], ["load", "named"], ["unload", "named"],
                   status=1)

    def test_debug_link(self):
        self.install("hello", LINKED)
        self.check(self.dir / "hello.debug", ["build", "--force", "hello"], ["load", "hello"])

    def test_file_on_the_stores_list(self):
        self.load(self.install("a", A))
        self.check(self.dir / "a", ["load"], ["gc", "--dry-run"], ["gc"])

    def test_files_of_the_store(self):
        for name in ("paths", "lock", "unloaded", self.stored_blob(A).name):
            shutil.rmtree(self.store, ignore_errors=True)
            self.store.mkdir(0o755)
            self.check(self.store / name, ["build", A], ["load", A], ["load"], ["gc"])

    def test_sidecar(self):
        self.check(self.package / f"{key_text(A)}.deltac", ["load"], ["load", A], ["gc"])

    def test_file_that_a_sidecar_names(self):
        self.write(self.package / f"{key_text(A)}.deltac",
                   with_path(self.blob(A), self.dir / "installed")).chmod(0o644)
        self.check(self.dir / "installed", ["load"])

    def test_without_proc(self):
        self.env["ASAN_OPTIONS"] = self.env.get("ASAN_OPTIONS", "") + ":detect_leaks=0"
        # ASan reads its options from /proc/self/environ, so that one file is made up.
        script = """mount -t tmpfs none /proc && mkdir /proc/self &&
                    env -0 >/proc/self/environ && exec "$@" """
        self.deltac("build", A, wrapper=("unshare", "--mount", "sh", "-c", script, "-"))
        self.assertEqual(self.stored_blobs(), {self.stored_blob(A)})

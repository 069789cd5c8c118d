"""A store shows other users only what they could find without it."""

import os
import shutil
import subprocess
import unittest
from pathlib import Path

from harness.command import DELTAC
from harness.inputs import LIBC
from harness.programs import deep
from harness.recipes import addresses
from harness.targets import StackTest, program
from harness.watching import as_user
from witness.file_id import file_id

NOBODY = as_user(65534)


@unittest.skipUnless(os.geteuid() == 0, "needs root, to act as another user")
class Privacy(StackTest):
    def setUp(self):
        super().setUp()
        self.addCleanup(os.umask, os.umask(0o022))
        self.dir.chmod(0o755)
        self.public = self.write("bin/public", deep().read_bytes())
        self.secret = self.write("home/secret/app", program("deep.c", "-O1").read_bytes())
        self.secret.chmod(0o755)
        (self.dir / "home").chmod(0o711)
        self.command = shutil.copy(DELTAC, self.dir)

    def seen_by_others(self):
        return subprocess.run([*NOBODY, "cat", *self.store.iterdir()], capture_output=True).stdout

    def check(self):
        self.assertNotIn(b"secret", self.seen_by_others())
        done = subprocess.run([*NOBODY, self.command, "symbolize", file_id(self.public)[:16],
                               hex(addresses(deep())["main"])], env=self.env, capture_output=True)
        self.assertEqual((done.stdout.split()[1:], done.stderr), ([b"main"], b""))
        self.assertIn(" main", self.deltac("symbolize", file_id(self.secret)[:16],
                                           hex(addresses(self.secret)["main"])).stdout)

    def test_lists(self):
        self.deltac("build", self.public, self.secret, umask=0o077)
        self.check()
        self.public.chmod(0o600)
        self.deltac("gc", "--pin-dir", "absent")
        self.assertNotIn(bytes(self.public), self.seen_by_others())

    def test_lists_that_an_earlier_release_left_open(self):
        self.deltac("build", self.public, self.secret)
        (self.store / "public-paths").unlink()
        (self.store / "paths").chmod(0o644)
        self.write("store/unloaded", b"0123456789abcdef /secret/pins\0")
        self.deltac("info", self.public)
        self.check()

    def test_info_and_lookup_keep_what_they_compile(self):
        theirs = self.write("bin/theirs", program("deep.c", "-O3").read_bytes())
        os.chown(theirs, 1001, 1001)
        for command, *rest in ("info",), ("lookup", "0x1000"):
            with self.subTest(command):
                shutil.rmtree(self.store, ignore_errors=True)
                self.deltac(command, "--no-infer", self.public, *rest)
                self.assertFalse(self.store.exists())
                for elf in self.public, self.secret, theirs:
                    first = self.deltac(command, elf, *rest)
                    self.assertEqual(self.deltac(command, elf, *rest).stdout, first.stdout)
                self.check()
                self.assertEqual({blob: blob.stat().st_mode & 0o777
                                  for blob in self.store.glob("*.deltac")},
                                 {self.stored_blob(self.public): 0o644,
                                  self.stored_blob(self.secret): 0o600})
                [kept] = self.store.glob("watched/uid-1001/*")
                self.assertEqual(kept.read_bytes(), self.build(theirs).read_bytes())

    def test_info_and_lookup_need_no_store_that_they_can_write(self):
        self.deltac("build", self.secret)
        before = sorted(self.store.iterdir())
        for store in self.store, self.store / "new", self.public / "no-folder":
            for words in ("info", self.public), ("lookup", self.public, "0x1000"):
                done = subprocess.run([*NOBODY, self.command, *words, "--store", store],
                                      env=self.env, capture_output=True, text=True)
                self.assertEqual((done.returncode, done.stderr), (0, ""), store)
        self.assertEqual(sorted(self.store.iterdir()), before)

    def test_blobs(self):
        def mode(elf):
            return self.stored_blob(Path(elf)).stat().st_mode & 0o777

        self.stacks(self.start(self.secret, "sleep").pid)
        self.assertEqual((mode(self.secret), mode(LIBC)), (0o600, 0o644))
        self.public.chmod(0o640)
        self.deltac("build", self.public, self.secret)
        self.assertEqual((mode(self.secret), mode(self.public)), (0o600, 0o600))
        self.deltac("build", "--force", self.secret)
        self.public.chmod(0o644)
        self.deltac("build", self.public)
        self.assertEqual((mode(self.secret), mode(self.public)), (0o600, 0o644))
        self.deltac("build", "--export", self.secret)
        self.assertEqual(mode(self.secret), 0o444)

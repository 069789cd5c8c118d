"""Nothing that lies in a folder, or happens to it, stops the rest of a run."""

import fcntl
import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from harness.command import DELTAC, HANG_SECONDS
from harness.recipes import RulesTest, make, with_records


def has_open(process, path):
    with suppress(FileNotFoundError):
        return any(link.samefile(path) for link in Path(f"/proc/{process.pid}/fd").iterdir())
    return False


class OddFolders(RulesTest):
    def setUp(self):
        super().setUp()
        self.good = self.write("tree/z-good", make("gcc -O2 hello.c").read_bytes())
        self.tree = self.good.parent

    def add_oddities(self):
        os.mkfifo(self.tree / "fifo")
        for name, target in (("loop", "loop"), ("up", ".."), ("dangling", "absent")):
            (self.tree / name).symlink_to(target)

    def build_while(self, change, status):
        """Make a change while deltac has the first file open, held up by a full standard error."""
        first = self.write("tree/a-warns", with_records(VERSION="9").read_bytes())
        reader, writer = os.pipe()
        os.write(writer, b"\n" * fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ))
        with subprocess.Popen([DELTAC, "build", "-j1", self.tree], env=self.env, stderr=writer,
                              stdout=subprocess.DEVNULL) as process, open(reader) as errors:
            os.close(writer)
            deadline = time.monotonic() + HANG_SECONDS
            while not has_open(process, first):
                self.assertIsNone(process.poll())
                self.assertLess(time.monotonic(), deadline)
                time.sleep(0.01)
            change(first)
            said = errors.read().strip()
        self.assertEqual(process.returncode, status, said)
        self.assertIn(self.stored_blob(self.good), self.stored_blobs())
        return said

    def test_found_in_a_folder(self):
        self.add_oddities()
        self.assertRegex(self.deltac("build", "tree").stdout, "1 built, 0 up to date, .* 0 failed")
        self.assertEqual(self.stored_blobs(), {self.stored_blob(self.good)})

    def test_named(self):
        self.add_oddities()
        for name, cause in (("fifo", "not a regular file"), ("loop", "symbolic links"),
                            ("dangling", "No such file")):
            with self.subTest(name):
                self.assert_refused(["build", "--force", f"tree/{name}", self.good],
                                    f"tree/{name}", cause)
                self.stored_blob(self.good).unlink()

    def test_a_file_vanishes(self):
        doomed = self.write("tree/m-doomed", with_records().read_bytes())
        said = self.build_while(lambda _: doomed.unlink(), status=0)
        self.assertRegex(said, "m-doomed: skipped: .*No such file")

    def test_a_file_shrinks_while_it_is_read(self):
        said = self.build_while(lambda first: os.truncate(first, 100), status=1)
        self.assertRegex(said, "a-warns: .*(while it was read|cut short|bad ELF headers)")
        self.assertEqual(len(self.stored_blobs()), 1)

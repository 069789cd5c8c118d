"""deltac build: the store, folders, reproducible bytes, and writes that are cut short."""
# Needs: binutils-aarch64-linux-gnu libc6-arm64-cross strace

import os
import pty
import resource
import shutil
import signal
from contextlib import suppress
from pathlib import Path

from harness.command import CommandTest
from harness.inputs import ARM_LIBC, LIBC, assemble, fixture, fixture_names
from witness.file_id import file_id

FRAMES = "x86_64/frames.s"

ODD_NAMES = ["with space", "-dash", "naïve λ", "quote'\"", "%s%n", "new\nline", "x.deltac",
             os.fsdecode(b"latin\xe9"), "n" * 255]


def identity(path):
    """Changes when a file is rewritten or replaced."""
    status = path.stat()
    return status.st_ino, status.st_mtime_ns


class Store(CommandTest):
    def test_blob_is_stored_under_its_id(self):
        said = self.deltac("build", LIBC).stdout
        self.assertEqual(self.stored_blobs(), {self.stored_blob(LIBC)})
        self.assertIn(file_id(LIBC)[:16], said)
        self.assertRegex(said, r"\d rows")

    def test_stored_file_is_skipped_unless_forced(self):
        elf = fixture(FRAMES)
        self.deltac("build", elf)
        first = identity(self.stored_blob(elf))
        self.deltac("build", elf)
        self.assertEqual(identity(self.stored_blob(elf)), first)
        self.deltac("build", "--force", elf)
        self.assertNotEqual(identity(self.stored_blob(elf)), first)

    def test_damaged_blob_is_replaced(self):
        elf = fixture(FRAMES)
        good = self.build(elf).read_bytes()
        for name, damaged in [("empty", b""), ("cut short", good[:-1]),
                              ("last byte", good[:-1] + bytes([good[-1] ^ 1]))]:
            with self.subTest(name):
                self.write(self.stored_blob(elf), damaged)
                self.deltac("build", elf)
                self.assertEqual(self.stored_blob(elf).read_bytes(), good)

    def test_summary(self):
        self.deltac("build", LIBC)
        said = self.deltac("build", LIBC, ARM_LIBC, "absent", status=1).stdout
        self.assertRegex(said.splitlines()[-1], "^1 built, 1 up to date, 0 skipped, 1 failed")

    def test_option_overrides_environment(self):
        elf = fixture(FRAMES)
        self.deltac("build", "--store", "new/nested", elf)
        self.assertTrue((self.dir / "new/nested" / self.stored_blob(elf).name).is_file())
        self.assertEqual(self.stored_blobs(), set())

    def test_output_file_bypasses_the_store(self):
        self.write("out.deltac", b"old")
        self.deltac("validate", self.build(fixture(FRAMES), "out.deltac"))
        self.assertEqual(self.stored_blobs(), set())

    def test_anyone_can_read_the_blob_of_a_public_file(self):
        self.deltac("build", "/bin/true", umask=0o077)
        self.assertEqual(self.stored_blob(Path("/bin/true")).stat().st_mode & 0o777, 0o644)


class Inputs(CommandTest):
    def test_folder(self):
        elves = [self.write(f"tree/{name}.so", fixture(name).read_bytes())
                 for name in fixture_names()]
        self.write("tree/copy.so", elves[0].read_bytes())
        self.write("tree/notes.txt", b"not a program\n")
        self.write("tree/empty", b"")
        (self.dir / "tree/dangling").symlink_to("nowhere")
        (self.dir / "tree/loop").symlink_to(".")
        os.mkfifo(self.dir / "tree/fifo")

        self.assertNotRegex(self.deltac("build", "tree").stderr, "notes|empty|dangling|loop|fifo")
        self.assertEqual(self.stored_blobs(), {self.stored_blob(elf) for elf in elves})

    def test_bad_file_does_not_stop_the_others(self):
        good = [fixture(FRAMES), fixture("aarch64/frames.s")]
        self.assert_refused(["build", good[0], "absent", good[1]], "absent", "No such file")
        self.assertEqual(self.stored_blobs(), {self.stored_blob(elf) for elf in good})

    def test_file_without_cfi(self):
        blob = self.build(assemble('.data\n.byte 1\n.section .eh_frame, "a"\n.long 0\n'))
        self.deltac("validate", blob)
        self.assertEqual(self.deltac("dump", blob).stdout, "")
        self.assertEqual(self.deltac("lookup", blob, "1000").stdout, "0x1000 none\n")

    def test_odd_names(self):
        elf = fixture(FRAMES)
        rows = self.deltac("dump", elf).stdout
        for name in ODD_NAMES:
            with self.subTest(name[:20]):
                self.write(name, elf.read_bytes())
                self.deltac("build", "--force", "--", name)
                self.assertEqual(self.deltac("dump", "--", name).stdout, rows)
                self.deltac("build", elf, "-o", name)
                self.assertEqual((self.dir / name).read_bytes(), self.stored_blob(elf).read_bytes())

    def test_progress_only_on_a_terminal(self):
        elves = [LIBC, ARM_LIBC]
        self.assertEqual(self.deltac("build", *elves).stderr, "")

        screen, terminal = pty.openpty()
        self.addCleanup(os.close, screen)
        self.deltac("build", "--force", *elves, stderr=terminal)
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # Linux ends a terminal's output with EIO.
            while chunk := os.read(screen, 4096):
                shown += chunk
        self.assertRegex(shown, rb"\r.*\d")


class Reproducible(CommandTest):
    def test_same_bytes(self):
        for elf in (LIBC, ARM_LIBC):
            with self.subTest(str(elf)):
                first = self.build(elf).read_bytes()
                copy = shutil.copy(elf, self.dir / "other name")
                os.utime(copy, (0, 0))
                # glibc then fills new memory, so bytes that were never set would differ.
                self.env["MALLOC_PERTURB_"] = "165"
                self.assertEqual(self.build(copy).read_bytes(), first)
                del self.env["MALLOC_PERTURB_"]

    def test_any_number_of_threads(self):
        elves = [LIBC, ARM_LIBC, *map(fixture, fixture_names())]
        stores = []
        for jobs in ("1", "8"):
            self.deltac("build", "-j", jobs, "--store", jobs, *elves)
            stores.append({blob.name: blob.read_bytes()
                           for blob in (self.dir / jobs).glob("*.deltac")})
        self.assertEqual(len(stores[0]), len(elves))
        self.assertEqual(stores[0], stores[1])


def at_call(calls, action):
    """A wrapper that makes strace interfere with the first of some system calls."""
    # LeakSanitizer cannot work in a traced process.
    return ("env", "ASAN_OPTIONS=exitcode=99:detect_leaks=0", "strace", "-f", "-o", os.devnull,
            "-e", f"inject={calls}:{action}:when=1")


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))


KILL = "error=EIO:signal=KILL"
KILLS = [("before writing", at_call("write", KILL)), ("before renaming", at_call("/^rename", KILL))]

# (name, options of the run, cause)
FAILURES = [
    ("part written", {"preexec_fn": limit_file_size}, "File too large"),
    ("disk full", {"wrapper": at_call("write", "error=ENOSPC")}, "No space left"),
    ("cannot rename", {"wrapper": at_call("/^rename", "error=EIO")}, "Input/output error"),
]


class InterruptedWrite(CommandTest):
    def test_killed_over_old_output(self):
        for name, wrapper in KILLS:
            with self.subTest(name):
                old = self.write("out.deltac", b"old")
                self.deltac("build", LIBC, "-o", old, status=-signal.SIGKILL, wrapper=wrapper)
                self.assertEqual(old.read_bytes(), b"old")

    def test_killed_in_the_store(self):
        for _, wrapper in KILLS:
            self.deltac("build", LIBC, status=-signal.SIGKILL, wrapper=wrapper)
            self.assertEqual(self.stored_blobs(), set())
        self.deltac("build", LIBC)
        self.deltac("validate", self.stored_blob(LIBC))

    def test_failed_write_leaves_only_the_old_file(self):
        for name, options, cause in FAILURES:
            with self.subTest(name):
                old = self.write("out/out.deltac", b"old")
                self.assert_refused(["build", LIBC, "-o", old], old, cause, **options)
                self.assertEqual(list(old.parent.iterdir()), [old])
                self.assertEqual(old.read_bytes(), b"old")

    def test_output_in_a_missing_folder(self):
        self.assert_refused(["build", LIBC, "-o", "absent/out"], "absent/out", "No such file")

    def test_input_is_not_overwritten(self):
        data = fixture(FRAMES).read_bytes()
        elf = self.write("program", data)
        self.assert_refused(["build", "program", "-o", "./program"], "program", "overwrite")
        self.assertEqual(elf.read_bytes(), data)

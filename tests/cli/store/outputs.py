"""`-o` writes as a shell's redirection does; the store writes only files of its own."""

import json
import os
import resource
import subprocess
import threading

from harness.command import CommandTest
from harness.inputs import fixture

ELF = fixture("x86_64/frames.s")


class Output(CommandTest):
    def setUp(self):
        super().setUp()
        self.blob = self.build(ELF, "plain").read_bytes()

    def test_each_of_several(self):
        said = self.deltac("build", ELF, "-o", "one", "-o", "two").stdout
        self.assertRegex(said, "(?s)wrote one .*wrote two ")
        self.assertEqual({(self.dir / name).read_bytes() for name in ("one", "two")}, {self.blob})

    def test_one_that_fails_costs_no_other(self):
        self.assertIn("absent/one",
                      self.deltac("build", ELF, "-o", "absent/one", "-o", "two", status=1).stderr)
        self.assertEqual((self.dir / "two").read_bytes(), self.blob)

    def test_links_are_followed(self):
        self.write("folder/old", b"old" * 1000)
        for target in ("folder/old", "folder/new"):
            with self.subTest(target):
                link = self.dir / f"to-{os.path.basename(target)}"
                link.symlink_to(target)
                self.build(ELF, link)
                self.assertTrue(link.is_symlink())
                self.assertEqual((self.dir / target).read_bytes(), self.blob)

    def test_failure_leaves_the_old_contents(self):
        old = self.write("old", b"old")
        (self.dir / "link").symlink_to("old")
        for name in ("old", "link"):
            self.deltac("build", ELF, "-o", name, status=1,
                        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (16, 16)))
            self.assertEqual(old.read_bytes(), b"old")
        self.assertEqual(list(self.dir.glob(".deltac-*")), [])

    def test_standard_output_gets_the_blob_alone(self):
        (self.dir / "stdout").symlink_to("/proc/self/fd/1")
        with self.write("redirected", b"before").open("ab") as file:
            said = self.deltac("build", "--json", ELF, "-o", "stdout", stdout=file).stderr
        self.assertEqual((self.dir / "redirected").read_bytes(), b"before" + self.blob)
        self.assertEqual(json.loads(said)["built"], 1)
        piped = self.deltac("build", ELF, "-o", "stdout", stdout=subprocess.PIPE)
        self.assertEqual(piped.stdout[1:7], "deltac")
        self.assertNotIn("wrote", piped.stdout)
        self.assertTrue((self.dir / "stdout").is_symlink())

    def test_another_descriptor_keeps_its_file(self):
        with self.write("held", b"").open("r+b") as file:
            self.deltac("build", ELF, "-o", f"/proc/self/fd/{file.fileno()}",
                        pass_fds=[file.fileno()])
            self.assertEqual(file.read(), self.blob)

    def test_fifo(self):
        os.mkfifo(fifo := self.dir / "fifo")
        got = []
        reader = threading.Thread(target=lambda: got.append(fifo.read_bytes()), daemon=True)
        reader.start()
        self.build(ELF, fifo)
        reader.join()
        self.assertEqual(got, [self.blob])

    def test_mode(self):
        for umask, mode in [(0o077, 0o600), (0o002, 0o664)]:
            self.deltac("build", ELF, "-o", f"{umask}", umask=umask)
            self.assertEqual((self.dir / f"{umask}").stat().st_mode & 0o777, mode)
        self.write("private", b"").chmod(0o640)
        self.deltac("build", ELF, "-o", "private", umask=0)
        self.assertEqual((self.dir / "private").stat().st_mode & 0o777, 0o640)


class PlantedInTheStore(CommandTest):
    def test_nothing_is_written_through(self):
        victim = self.write("victim", b"precious")
        os.mkfifo(fifo := self.dir / "fifo")
        reader = os.open(fifo, os.O_RDONLY | os.O_NONBLOCK)
        self.addCleanup(os.close, reader)
        for name in (self.stored_blob(ELF).name, "paths", "lock"):
            for target in (victim, fifo, self.dir / "absent"):
                with self.subTest(name, target=target.name):
                    store = self.dir / f"{name}-{target.name}"
                    store.mkdir()
                    (store / name).symlink_to(target)
                    self.deltac("build", "--store", store, ELF)
                    self.assertFalse((store / self.stored_blob(ELF).name).is_symlink())
                    self.assertEqual(victim.read_bytes(), b"precious")
                    self.assertEqual(os.read(reader, 1), b"")
                    self.assertFalse((self.dir / "absent").exists())

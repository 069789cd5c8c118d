"""`gc` and then a bare `load`, as every package installation runs them."""

import ctypes
import os
import re
import shutil
from pathlib import Path

from harness.inputs import fixture
from harness.loaded import NOBODY, LoaderTest, frames, key_text, with_path
from harness.recipes import make

# No other test file may use the same, since gc keeps what any process has mapped.
OLD, NEW, NEWER, OTHER = (frames(size) for size in (400, 416, 432, 448))


def memlock(pin):
    fd = ctypes.CDLL("libbpf.so.1").bpf_obj_get(bytes(pin))
    with open(fd, "rb", buffering=0):
        return int(re.search(r"memlock:\s*(\d+)", Path(f"/proc/self/fdinfo/{fd}").read_text())[1])


class RescanTest(LoaderTest):
    def rescan(self, *options):
        return self.on_pins("gc").stderr + self.load(*options).stderr

    def upgrade(self, name, elf):
        """As dpkg does it."""
        return self.install("incoming", elf).rename(self.dir / name)


class Upgrades(RescanTest):
    def test_same_path(self):
        for options in ([], ["--no-infer"]):
            with self.subTest(options):
                self.load(*options, self.install("lib/libx.so.1", OLD).parent)
                for elf in (NEW, NEWER):
                    self.upgrade("lib/libx.so.1", elf)
                    self.assertEqual(self.rescan(*options), "")
                    self.assert_holds(elf)
                self.on_pins("unload", "--all")
                shutil.rmtree(self.store)

    def test_while_the_old_file_is_mapped(self):
        self.load(library := self.install("libx.so.1", OLD))
        with self.mapped(library):
            self.upgrade("libx.so.1", NEW)
            self.rescan()
            self.assert_holds(OLD, NEW)
        self.rescan()
        self.assert_holds(NEW)

    def test_without_gc(self):
        self.load(self.install("libx.so.1", OLD))
        self.upgrade("libx.so.1", NEW)
        self.load()
        self.assert_holds(OLD, NEW)

    def test_new_name_under_the_same_link(self):
        for link, old, new, named in [("libx.so.1", "libx.so.1.2.13", "libx.so.1.3", "."),
                                      ("python3", "python3.11", "python3.13", "python3")]:
            with self.subTest(link):
                old = self.install(f"{link}.d/{old}", OLD)
                (link := old.with_name(link)).symlink_to(old.name)
                self.load(old.parent / named)
                old.unlink()
                link.unlink()
                link.symlink_to(new := self.install(old.with_name(new), NEW))
                self.rescan()
                self.assert_holds(NEW)
                self.assertEqual(list(self.listed().values()), [str(new)])
                shutil.rmtree(old.parent)
                self.rescan()
                self.assert_holds()
                self.assertEqual((self.store / "paths").read_bytes(), b"")

    def test_package_that_drops_its_sidecar(self):
        sidecar = Path(self.cover_sidecars(), "package", f"{key_text(OLD)}.deltac")
        self.write(sidecar, with_path(self.blob(OLD), self.install("a", OLD))).chmod(0o644)
        self.rescan()
        sidecar.unlink()
        self.upgrade("a", NEW)
        self.rescan()
        self.assert_holds(NEW)

    def test_file_that_another_user_controls_is_named_once(self):
        self.load(self.install("a", OLD))
        os.chown(self.upgrade("a", NEW), NOBODY, 0)
        self.assertRegex(self.rescan(), r"\A.*/a: warning: it has changed.*\n\Z")
        self.assertEqual(self.rescan(), "")
        self.assert_holds()


class Unloading(RescanTest):
    def test_lasts_until_the_file_is_loaded_by_name(self):
        self.load(OLD, OTHER)
        self.on_pins("unload", OLD)
        self.rescan()
        self.assertEqual(self.report("load")["left_out"], 1)
        self.assert_holds(OTHER)
        self.load(OLD)
        self.on_pins("unload", "--all")
        self.rescan()
        self.assert_holds(OLD, OTHER)

    def test_lasts_through_an_upgrade_and_a_boot(self):
        self.load(self.install("a", OLD))
        self.on_pins("unload", "a")
        self.upgrade("a", NEW)
        self.mount("bpf", self.bpffs)
        self.rescan()
        self.assert_holds()

    def test_sidecar(self):
        sidecar = Path(self.cover_sidecars(), "package", f"{key_text(OLD)}.deltac")
        self.write(sidecar, with_path(self.blob(OLD), OLD)).chmod(0o644)
        self.rescan()
        self.on_pins("unload", key_text(OLD))
        self.rescan()
        self.assert_holds()

    def test_concerns_only_those_pins_and_ends_with_them(self):
        self.load(OLD)
        self.on_pins("unload", OLD)
        self.assertIn("1 loaded", self.deltac("load", "--pin-dir", self.bpffs / "other").stdout)
        self.on_pins("unload", "--destroy")
        self.rescan()
        self.assert_holds(OLD)


class Reports(RescanTest):
    def test_file_that_does_not_fit(self):
        self.load("--max-files", "1", OLD, NEW, status=1)
        self.assertRegex(self.rescan(), rf"\Adeltac: {NEW}: skipped: map \w+ is full.*\n\Z")
        self.on_pins("unload", OLD)
        self.assertEqual(self.rescan(), "")
        self.assert_holds(NEW)

    def test_many_skipped_files_take_one_line(self):
        self.layout = "native"
        objects = {str(self.install(f"tree/{n}.o", make("gcc -c hello.c -o a.out")))
                   for n in range(20)}
        tree = self.install("tree/good", fixture("x86_64/frames.s")).parent
        for command in (["build"], ["audit"], ["load", "--pin-dir", self.pin_dir]):
            with self.subTest(command[0]):
                self.assertRegex(self.deltac(*command, tree).stderr,
                                 r"\A.*skipped 20 files.*--long.*relocatable.*\n\Z")
                listed = self.deltac(*command, "--long", tree).stderr
                self.assertEqual(set(re.findall("deltac: (.*): skipped: ", listed)), objects)
        self.assertEqual({file["path"] for file in self.report("load", tree)["skipped_files"]},
                         objects)

    def test_total_is_what_the_kernel_charges(self):
        for self.layout in ("otel-2024", "native"):
            with self.subTest(self.layout):
                self.pin_dir = self.bpffs / self.layout
                self.load(OLD, NEW)
                report = self.report("list")
                charged = sum(memlock(pin) for pin in self.pin_dir.iterdir() if pin.is_file())
                self.assertEqual(report["fixed_bytes"], charged)
                self.assertEqual(report["kernel_bytes"],
                                 charged + sum(file["kernel_bytes"] for file in report["files"]))
                self.assertIn(f" {report['kernel_bytes']} kernel", self.on_pins("list").stdout)

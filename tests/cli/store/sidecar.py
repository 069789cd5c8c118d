"""`deltac sidecar`, on trees that are about to be packaged."""
# Needs: libc6-arm64-cross

import json
import os
import shutil
import subprocess

from harness.command import CommandTest
from harness.consumers import twins
from harness.inputs import ARM_LIBC, assemble, symbols
from harness.kernel import AS_NOBODY
from harness.loaded import NOBODY, frames
from witness.file_id import file_id

ONLY_DEBUG_FRAME = """
    .cfi_sections .debug_frame
    start: .cfi_startproc
    .cfi_def_cfa_offset 72
    nop
    .cfi_endproc
"""


def contents(folder):
    return {path.relative_to(folder): path.read_bytes()
            for path in folder.rglob("*") if path.is_file()}


class Sidecar(CommandTest):
    def setUp(self):
        super().setUp()
        self.root = self.dir / "root"
        self.folder = self.root / "usr/lib/deltac/toy"
        self.one = self.add("usr/bin/one", frames(16))

    def add(self, name, elf):
        return self.write(self.root / name, elf.read_bytes())

    def sidecar(self, *args, **options):
        return self.deltac("sidecar", "--package", "toy", *args, self.root, **options)

    def blob(self, elf):
        return self.folder / f"{file_id(elf)[:16]}.deltac"

    def assert_covers(self, *elves):
        self.assertEqual(set(self.folder.iterdir()), set(map(self.blob, elves)))
        for elf in elves:
            self.deltac("validate", self.blob(elf), "--against", elf)

    def test_each_file_is_compiled_once_and_left_as_it_is(self):
        two = self.add("opt/odd name\n", frames(24))
        self.add("usr/bin/copy", self.one)
        os.link(self.one, self.root / "usr/bin/hard")
        (self.root / "usr/bin/soft").symlink_to("one")
        self.write(self.root / "usr/bin/script", b"#!/bin/sh\n")
        before = contents(self.root)
        done = self.sidecar("--strict", "--json")
        self.assertEqual((json.loads(done.stdout)["built"], done.stderr), (2, ""))
        self.assert_covers(self.one, two)
        self.assertLessEqual(before.items(), contents(self.root).items())
        self.assertFalse(self.store.exists())

    def test_cross_build(self):
        libc = self.add("lib/libc.so.6", ARM_LIBC)
        self.sidecar("--strict")
        self.assert_covers(self.one, libc)

    def test_no_link_out_of_the_root_is_followed(self):
        outside = self.write("outside/file", frames(24).read_bytes())
        (self.root / "file").symlink_to(outside)
        (self.root / "folder").symlink_to("../outside")
        self.sidecar()
        self.assert_covers(self.one)

    def test_nothing_is_written_through_a_link_out_of_the_root(self):
        (self.dir / "outside").mkdir()
        (self.root / "usr/lib").symlink_to(self.dir / "outside")
        self.assertIn("leads out", self.sidecar(status=1).stderr)
        self.assertEqual(list((self.dir / "outside").iterdir()), [])

    def test_bytes_and_modes_do_not_depend_on_the_builder(self):
        self.add("usr/bin/two", frames(24))
        other = shutil.copytree(self.root, self.dir / "some/where/else")
        self.sidecar("-j1", umask=0o077)
        self.deltac("sidecar", "--package", "toy", "-j4", "some/where/else/", umask=0)
        self.assertEqual(contents(self.root), contents(other))
        for root in (self.root, other):
            for path in (root / "usr/lib", *(root / "usr/lib").rglob("*")):
                self.assertEqual(path.stat().st_mode & 0o7777, 0o755 if path.is_dir() else 0o644,
                                 path)

    def test_stale_sidecars_go(self):
        self.sidecar()
        self.add(self.one, frames(24))
        self.sidecar()
        self.assert_covers(self.one)
        self.one.unlink()
        self.sidecar()
        self.assertFalse(self.folder.parent.exists())

    def statuses(self, *args):
        """Also checks that the sidecars are those of a first run."""
        report = json.loads(self.sidecar("--json", *args).stdout)
        kept = contents(self.root)
        fresh = shutil.copytree(self.root, self.dir / "fresh", ignore=lambda *_: ["deltac"])
        self.deltac("sidecar", "--package", "toy", *args, fresh)
        self.assertEqual(kept, contents(fresh))
        shutil.rmtree(fresh)
        return report["built"], report["current"]

    def test_an_unchanged_tree_is_left_alone(self):
        def stamps():
            return {path: path.stat().st_ctime_ns for path in self.root.rglob("*")}

        self.add("usr/bin/two", frames(24))
        self.add("usr/bin/two-again", frames(24))
        self.sidecar()
        before = stamps()
        self.assertEqual(self.statuses(), (0, 2))
        self.assertRegex(self.sidecar().stdout, r"\A(.*: up to date in .*\n){3}toy: 2 sidecars, 0 ")
        self.assertEqual(stamps(), before)

    def test_a_sidecar_that_would_differ_is_written_again(self):
        blob = self.blob(self.one)
        self.assertEqual(self.statuses("--no-infer"), (1, 0))
        self.assertEqual(self.statuses("--no-infer"), (0, 1))
        for name, change in {
            "inferred": lambda: None,
            "damaged": lambda: blob.write_bytes(blob.read_bytes()[:-1]),
            "mode": lambda: blob.chmod(0o600),
            "link": lambda: blob.symlink_to(blob.rename(self.dir / "elsewhere")),
            "moved": lambda: self.one.rename(self.root / "usr/bin/moved"),
            "an earlier copy": lambda: self.add("usr/bin/first", frames(16)),
        }.items():
            with self.subTest(name):
                change()
                self.assertEqual([self.statuses(), self.statuses()], [(1, 0), (0, 1)])
        self.assertEqual(self.statuses("--no-infer"), (1, 0))

    def test_another_file_with_the_same_id(self):
        for twin in twins():
            self.add(self.one, twin)
            self.assertEqual(self.statuses(), (1, 0))

    def test_unusable_file_fails_only_with_strict(self):
        self.write(self.root / "cut", self.one.read_bytes()[:200])
        self.assertRegex(self.sidecar().stderr, "cut: .*no sidecar")
        self.assert_covers(self.one)
        self.assertIn("cut", self.sidecar("--strict", status=1).stderr)

    def test_exclude_looks_at_the_installed_path(self):
        self.add("opt/private", frames(24))
        os.link(self.one, self.root / "opt/link")
        self.sidecar("--exclude", "/opt/", "--exclude", str(self.root))
        self.assert_covers(self.one)

    def test_debug_files_are_those_of_the_build(self):
        whole = assemble(ONLY_DEBUG_FRAME, link_flags=("-shared", "--build-id=0xabcdef01"))
        stripped = self.root / "stripped"
        subprocess.run(["objcopy", "--strip-all", whole, stripped], check=True)
        self.write("debug/.build-id/ab/cdef01.debug", whole.read_bytes())

        def answer(*options):
            self.sidecar("--no-infer", *options)
            return self.deltac("lookup", self.blob(stripped), hex(symbols(whole)["start"])).stdout

        self.assertIn(" none", answer())
        self.assertIn(" cfa=rsp+72 ", answer("--debug-dir", "debug"))
        (self.root / "usr/lib/debug").symlink_to(self.dir / "debug")
        self.assertIn(" none", answer())
        (self.root / "usr/lib/debug").unlink()
        (self.dir / "debug").rename(self.root / "usr/lib/debug")
        self.assertIn(" cfa=rsp+72 ", answer())

    def test_root_is_not_needed(self):
        self.sidecar(wrapper=AS_NOBODY if os.geteuid() == 0 else ())
        self.assertEqual(self.blob(self.one).stat().st_uid, os.geteuid() or NOBODY)

    def test_wrong_calls(self):
        for name in ("../up", "a/b", ".", ".."):
            self.deltac("sidecar", "--package", name, self.root, status=2)
        self.deltac("sidecar", self.root, status=2)
        self.assert_refused(["sidecar", "--package", "toy", self.one], self.one, "not a folder")

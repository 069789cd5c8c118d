"""deltac load with no target: the store and the sidecars, and which of them root trusts."""
# Needs: binutils-aarch64-linux-gnu

import os
from pathlib import Path

from harness.inputs import fixture, patched
from harness.loaded import NOBODY, LoaderTest, frames, key_text, with_path
from witness.file_id import file_key

A, B, C = frames(16, 32), frames(32, 48, 64), frames(80)


class Scan(LoaderTest):
    def setUp(self):
        super().setUp()
        self.package = Path(self.cover_sidecars(), "package")
        self.package.mkdir(0o755)

    def sidecar(self, elf, blob=None):
        """Install a file as `installed`, with a sidecar."""
        path = self.package / f"{key_text(elf)}.deltac"
        path.write_bytes(with_path(blob or self.blob(elf), self.install("installed", elf)))
        path.chmod(0o644)
        return path

    def test_nothing_to_load_makes_empty_maps(self):
        self.load()
        self.assert_holds()

    def test_store_and_sidecars(self):
        self.deltac("build", B, fixture("aarch64/frames.s"))
        self.sidecar(A, self.revised(A, C))
        for status in ("loaded", "current"):
            self.assertEqual(self.report("load")[status], 2)
            self.assert_holds(B, by_key={file_key(A): C})
        self.assertEqual(self.listed(),
                         {file_key(A): str(self.dir / "installed"), file_key(B): str(B)})

    def test_stale_sidecar(self):
        self.sidecar(A)
        self.install("installed", B)
        self.assertRegex(self.load().stderr, r"\A.*stale.*compiling.*\n\Z")
        self.assert_holds(B)

    def test_loaded_sidecar_whose_file_changed_under_the_same_id(self):
        self.sidecar(old := frames(16, name="twin"))
        self.load()
        self.install("installed", frames(24, name="twin"))
        self.assertRegex(self.load(status=1).stderr, "(?s)stale.*digest differs")
        self.assert_holds(old)

    def test_damaged_sidecar(self):
        path = self.sidecar(A, self.revised(A, C))
        path.write_bytes(patched(path.read_bytes(), 8, bytes(8)))
        self.assertIn("compiling", self.load().stderr)
        self.assert_holds(A)

    def test_what_cannot_be_used_is_skipped(self):
        self.deltac("build", B, C)
        self.stored_blob(C).write_bytes(self.stored_blob(C).read_bytes()[:-1])
        self.sidecar(A)
        (self.dir / "installed").unlink()
        (self.package / f"{0:016}.deltac").write_bytes(b"")
        self.assertEqual(self.load().stderr.count("skipped"), 3)
        self.assert_holds(B)

    def test_sidecar_that_others_can_write(self):
        path = self.sidecar(A, self.revised(A, C))
        for exposed in (path, self.package, self.package.parent):
            mode = exposed.stat().st_mode
            for owner, new_mode in [(NOBODY, mode), (0, mode | 0o002)]:
                with self.subTest(exposed.name, owner=owner):
                    os.chown(exposed, owner, 0)
                    exposed.chmod(new_mode)
                    for targets, held in [([], []), ([A], [A])]:
                        self.assertIn("not trusted", self.load(*targets).stderr)
                        self.assert_holds(*held)
                    self.on_pins("unload", "--all")
                    self.stored_blob(A).unlink()
            exposed.chmod(mode)

    def test_store_that_others_can_write_must_be_named(self):
        self.write(self.stored_blob(A), self.revised(A, C)).chmod(0o644)
        self.store.chmod(0o777)
        self.assertIn("not trusted", self.load().stderr)
        self.assert_holds()
        self.load(A)
        self.assert_holds(A)
        self.load("--store", self.store)
        self.assert_holds(by_key={file_key(A): C})

    def test_no_store_is_made_in_another_users_folder(self):
        os.chown(self.dir, NOBODY, 0)
        self.assertIn("not trusted", self.load(A).stderr)
        self.assertFalse(self.store.exists())
        self.assert_holds(A)

"""What pins record, who may use them, and their lock."""
# Needs: binutils-aarch64-linux-gnu

import fcntl
import os
import select
import subprocess

from harness.command import DELTAC
from harness.inputs import fixture
from harness.kernel import AS_NOBODY
from harness.loaded import NOBODY, SMALL_MAPS, LoaderTest, frames, key_text
from witness import bpf
from witness.otel_maps import BUCKETS, PAGES, RULES

A, B = frames(16, 32), frames(32, 48, 64)
WITHOUT_PRIVILEGE = {"user": NOBODY, "group": NOBODY, "extra_groups": []}


class Creation(LoaderTest):
    def access(self):
        return {(pin.stat().st_mode & 0o777, pin.stat().st_gid)
                for pin in self.pin_dir.iterdir() if not pin.is_dir()}

    def test_layout_is_remembered(self):
        self.layout = "otel-2026"
        self.load(A)
        self.on_pins("load", B)
        for command in (["load", A], ["list"], ["unload", "--all"], ["unload", "--destroy"],
                        ["gc"]):
            self.assert_refused([*command, "--pin-dir", self.pin_dir, "--layout", "otel-2024"],
                                self.pin_dir, "otel-2026, not otel-2024")
        self.assert_holds(A, B)

    def test_hosts_own_files_are_refused_by_foreign_pins(self):
        self.load(fixture("aarch64/frames.s"))
        for args in ([], ["--vdso"], ["--pid", str(os.getpid())]):
            self.assert_refused(["load", "--pin-dir", self.pin_dir, *args], self.pin_dir, "machine")
        self.assertEqual(len(self.listed()), 1)

    def test_capacities(self):
        self.load(A, *SMALL_MAPS)
        self.assertEqual({name: m.max_entries for name, m in self.pins().maps.items()},
                         {PAGES: 64, RULES: 256, **dict.fromkeys(BUCKETS.values(), 16)})

    def test_option_that_comes_too_late_is_named(self):
        self.load(A, *SMALL_MAPS)
        self.assertEqual(self.load(A, *SMALL_MAPS).stderr, "")
        for option in ("--max-files", "--max-pages", "--max-rules", "--mode", "--group"):
            self.assertIn(f"{option} has no effect", self.load(A, option, "444").stderr)

    def test_mode_and_group(self):
        for args, access in [([], (0o600, 0)), (["--mode", "644"], (0o644, 0)),
                             (["--group", str(NOBODY)], (0o640, NOBODY))]:
            with self.subTest(" ".join(args)):
                self.load(A, *args, umask=0o077)
                self.assertEqual(self.access(), {access})
                self.assertEqual(self.pin_dir.stat().st_mode & 0o777, 0o755)
                self.on_pins("unload", "--destroy")

    def test_another_programs_pin_is_left_alone(self):
        self.pin_dir.mkdir(0o755)
        bpf.pin_new(self.pin_dir / RULES, bpf.ARRAY, 4, 12, 7)
        self.assertIn("not pinned by deltac", self.load(A, status=1).stderr)
        self.on_pins("unload", "--destroy")
        self.assertEqual(bpf.read_pinned(self.pin_dir / RULES).max_entries, 7)

    def test_link_that_leads_nowhere(self):
        self.pin_dir.symlink_to("absent")
        for name in (self.pin_dir, f"{self.pin_dir}/"):
            self.assert_refused(["load", "--pin-dir", name, A], name, "symbolic link")


class Lock(LoaderTest):
    def test_consumer_can_list_but_not_lock(self):
        self.load(A, "--group", str(NOBODY))
        self.assertIn(key_text(A), self.on_pins("list", wrapper=AS_NOBODY).stdout)
        for name, can_open in [(".", True), ("deltac_lock", False)]:
            done = subprocess.run(["flock", self.pin_dir / name, "true"], capture_output=True,
                                  **WITHOUT_PRIVILEGE)
            self.assertEqual(done.returncode == 0, can_open, done.stderr)

    def test_folder_that_another_user_controls(self):
        self.pin_dir = self.bpffs / "parent/pins"
        self.load(A)
        for folder in (self.pin_dir.parent, self.pin_dir, self.pin_dir / "deltac_lock"):
            mode = folder.stat().st_mode
            for owner, new_mode in [(NOBODY, mode), (0, 0o777)]:
                with self.subTest(folder.name, owner=owner):
                    os.chown(folder, owner, 0)
                    folder.chmod(new_mode)
                    self.assertIn("another user", self.load(B, status=1).stderr)
            folder.chmod(mode)
        self.assert_holds(A)

    def test_list_does_not_hold_it_for_a_slow_reader(self):
        data = A.read_bytes()
        self.load(*(self.write(f"{n:0200}", data + b"%d" % n) for n in range(64)))
        lock = os.open(self.pin_dir / "deltac_lock", os.O_RDONLY)
        self.addCleanup(os.close, lock)
        with subprocess.Popen([DELTAC, "list", "--pin-dir", self.pin_dir], stdout=subprocess.PIPE,
                              pipesize=4096) as lister:
            select.select([lister.stdout], [], [])
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self.assertGreater(len(lister.stdout.read()), 3 * 4096)

"""Pins that a consumer has made, and pins that do not fit."""
# Needs: strace

import os
import struct
import subprocess

from harness.consumers import CONSUMER, LD_SO, TraceTest
from harness.inputs import LIBC
from harness.killing import KillingTest
from harness.loaded import NOBODY, frames
from witness import bpf

PUBLIC = "deltac_tables", "deltac_inodes", "deltac_vdso", "deltac_misses", "deltac_names"


class PinsTest(TraceTest):
    def identities(self, names=PUBLIC):
        return [(self.pin_dir / name).stat().st_ino for name in names]

    def pinned(self):
        return [pin for pin in self.pin_dir.iterdir() if not pin.is_dir()]

    def access(self):
        return {(pin.stat().st_mode & 0o777, pin.stat().st_gid) for pin in self.pinned()}

    def assert_found(self, consumer):
        stack = self.run_program("call", 1)
        self.assert_whole(consumer.traces(), stack)

    def assert_missed(self, consumer):
        self.run_program("call", 1)
        self.assertEqual([(trace.end, [file for file, _ in trace.frames])
                          for trace in consumer.traces()], [("not-loaded", [0])])


class ConsumerFirst(PinsTest, KillingTest):
    def test_adoption(self):
        consumer = self.consume(self.at_probed)
        self.assertCountEqual(os.listdir(self.pin_dir), PUBLIC)
        self.assert_missed(consumer)
        self.assertEqual(self.report("list")["files"], [])
        self.on_pins("gc")
        self.deltac("load", "--pin-dir", self.pin_dir, "--mode", "640", "--group", str(NOBODY),
                    self.program, LIBC, LD_SO)
        self.assert_found(consumer)
        self.assertEqual(self.access(), {(0o640, NOBODY)})
        self.on_pins("unload", "--all")
        self.assert_missed(consumer)
        self.load_program()
        self.assert_found(consumer)

    def test_the_loader_is_killed(self):
        consumer, blob = self.consume(self.at_probed), self.build(frames(16, 32))
        identities = self.identities()

        def back_to_the_consumers_pins():
            self.on_pins("unload", "--all")
            for pin in self.pinned():
                if pin.name not in PUBLIC:
                    pin.unlink()

        # Only the very first load writes the vDSO's table, and every run must take the same steps.
        self.load(blob)
        for step in self.kill_everywhere(back_to_the_consumers_pins, "load", blob):
            with self.subTest(step):
                self.on_pins("list")
                self.assertEqual(self.identities(), identities)
                self.load_program()
                self.assert_found(consumer)

    def test_pins_of_the_wrong_shape(self):
        for name, *shape in [("deltac_tables", bpf.HASH, 8, 4, 16384),
                             ("deltac_inodes", bpf.HASH, 24, 400, 64, bpf.NO_PREALLOC),
                             ("deltac_inodes", bpf.HASH, 24, 400, 65536),
                             ("deltac_vdso", bpf.ARRAY, 4, 8, 8),
                             ("deltac_misses", bpf.ARRAY, 4, 8, 8),
                             ("deltac_names", bpf.ARRAY, 4, 8, 8)]:
            with self.subTest(name, shape=shape):
                self.pin_dir.mkdir(exist_ok=True)
                bpf.pin_new(self.pin_dir / name, *shape)
                said = self.load(self.program, status=1).stderr
                self.assertRegex(said, f"{name} was not pinned by deltac.*remove it")
                self.assertEqual([pin.name for pin in self.pinned()], [name])
                (self.pin_dir / name).unlink()


class OlderPins(PinsTest):
    def set_access(self):
        for pin in self.pinned():
            os.chown(pin, 0, NOBODY)
            pin.chmod(0o660)

    def make_older_pins(self):
        self.load(frames(16, 32))
        self.set_access()
        meta = bpf.read_pinned(self.pin_dir / "deltac_meta").values
        self.assertEqual(struct.unpack_from("<I", meta), (2,))
        bpf.update_pinned(self.pin_dir / "deltac_meta", bytes(4), struct.pack("<I", 1) + meta[4:])

    def make_older_consumers_pins(self):
        self.pin_dir.mkdir(0o755)
        bpf.pin_new(self.pin_dir / "deltac_inodes", bpf.HASH, 24, 400, 65536, bpf.NO_PREALLOC)
        self.set_access()

    def test_they_are_replaced_or_destroyed(self):
        for make in (self.make_older_pins, self.make_older_consumers_pins):
            with self.subTest(make.__name__):
                make()
                self.on_pins("gc")
                self.assertIn("maps of an older deltac", self.on_pins("list").stdout)
                self.assertIs(self.report("list")["outdated"], True)
                for what in ("--all", LIBC):
                    self.assertIn("maps of an older deltac",
                                  self.on_pins("unload", what, status=1).stderr)
                self.on_pins("unload", "--destroy")
                self.assertFalse(self.pin_dir.exists())

                make()
                self.assertEqual(self.load_program().stderr, "")
                self.assertEqual(self.access(), {(0o660, NOBODY)})
                self.assertEqual(len(self.listed()), 3)
                self.assert_found(self.consume(self.at_probed))
                self.on_pins("unload", "--destroy")

    def test_the_library_replaces_them_when_it_opens_them(self):
        for make in (self.make_older_pins, self.make_older_consumers_pins):
            with self.subTest(make.__name__):
                make()
                said = subprocess.check_output([CONSUMER.with_name("library"), "pins",
                                                self.pin_dir], env=self.env, text=True)
                self.assertEqual(said, "")
                self.assertEqual(self.access(), {(0o660, NOBODY)})
                consumer = self.consume(self.at_probed)
                self.load_program()
                self.assert_found(consumer)
                self.on_pins("unload", "--destroy")


class OtherPins(PinsTest):
    def test_pins_of_another_size(self):
        self.assertRegex(self.load_program("--max-files", "16").stderr,
                         "warning: these pins are for 16 files.*unload --destroy")
        refused = subprocess.run([CONSUMER, f"{CONSUMER}.bpf.o", self.pin_dir, "none", "perf:1"],
                                 input="", capture_output=True, text=True)
        self.assertEqual(refused.returncode, 1)
        self.assertIn("deltac_tables", refused.stderr)
        self.on_pins("unload", "--destroy")
        self.assertEqual(self.load_program().stderr, "")
        self.assert_found(self.consume(self.at_probed))

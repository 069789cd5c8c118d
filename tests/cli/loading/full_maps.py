"""Maps that fill up and recover, and more files than a process may have descriptors."""

from harness.loaded import CODE, LoaderTest, frames
from witness.file_id import file_key
from witness.otel_maps import BUCKETS, PAGES, RULES


class Full(LoaderTest):
    def check(self, name, option, capacity, first, excess, later):
        done = self.assert_refused(
            ["load", "--pin-dir", self.pin_dir, "--layout", self.layout, option, capacity, first,
             excess, later], excess,
            f"{name} is full.*{option}")
        self.assertIn("2 loaded", done.stdout)
        self.assert_holds(first, later)
        self.on_pins("unload", first)
        self.load(excess)
        self.assert_holds(excess, later)

    def test_outer_map(self):
        self.check(BUCKETS[8], "--max-files", "1", frames(16), frames(32),
                   frames(*range(16, 16 * 300, 16)))

    def test_page_map(self):
        self.check(PAGES, "--max-pages", "4", frames(16, step=0x28000), frames(32, step=0x18000),
                   frames(48))

    def test_rule_array(self):
        self.check(RULES, "--max-rules", "4", frames(16, 32, 48), frames(64, 80, 96), frames(112))

    def test_better_blob_that_does_not_fit_leaves_the_old_one(self):
        old = frames(16)
        self.load(old, "--max-pages", "1")
        better = self.write("new.deltac", self.revised(old, frames(32, step=0x18000)))
        self.assertIn("is full", self.load(better, status=1).stderr)
        self.assert_holds(old)

    def test_slots_are_used_again_but_not_shared_ones(self):
        stays = frames(16, 32)
        self.load(stays, "--max-rules", "4")
        for size in (48, 80, 112):
            self.load(passing := frames(32, size, size + 16))
            self.assert_holds(stays, passing)
            self.on_pins("unload", passing)
            self.assert_holds(stays)


class FullNative(LoaderTest):
    layout = "native"

    def test_outer_map(self):
        first, excess = frames(16), frames(32)
        self.assertRegex(self.load("--max-files", "1", first, excess, status=1).stderr,
                         "is full.*--max-files")
        self.assert_holds(first)
        self.load(self.write("new.deltac", self.revised(first, excess)))
        self.assert_holds(by_key={file_key(first): excess})
        self.on_pins("unload", first)
        self.load(excess)
        self.assert_holds(excess)


class Many(LoaderTest):
    def test_1500_files_with_1024_descriptors(self):
        elf = frames(16, 32)
        data = elf.read_bytes()
        keys = {file_key(self.write(f"many/{n}", data + b"%d" % n)) for n in range(1500)}
        limited = ("prlimit", "--nofile=1024:1024")
        self.assertEqual(self.report("load", "many", wrapper=limited)["loaded"], 1500)
        pins = self.pins()
        self.assertEqual(pins.keys(), keys)
        self.assertEqual({pins.lookup(key, CODE + 32) for key in keys},
                         {"cfa=rsp+32 ra=[cfa-8] fp=same"})
        self.on_pins("unload", "--all", wrapper=limited)
        self.assert_holds()


class ManyNative(Many):
    layout = "native"

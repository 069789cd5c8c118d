"""A table that was made from one user's file serves another's only if that has the same rules.

A file with another's ID and digests and with other rules is stood in for by a blob with those,
which is put where deltac keeps what it has compiled from that user's files.
"""

import os
import signal

from harness.consumers import twins
from harness.loaded import key_text
from harness.programs import FLAGS, SOURCES, named
from harness.watching import WatchTest
from witness.file_id import file_key

ALICE, BOB, CAROL = 1001, 1002, 1003


class Authors(WatchTest):
    def setUp(self):
        super().setUp()
        self.elf, self.other_rules = twins()
        self.alices, self.bobs = self.copy("alice.so", ALICE), self.copy("bob.so", BOB)
        self.consumer = self.consume(self.at_probed)

    def copy(self, name, owner):
        path = self.install(name, self.elf)
        os.chown(path, owner, owner)
        return path

    def falsify(self, owner, newer_by=0):
        self.write(self.store / f"watched/uid-{owner}/{key_text(self.elf)}.deltac",
                   self.revised(self.elf, self.other_rules, newer_by))

    def start(self, library, **options):
        return self.start_program("library", library, "each", "call", 1, **options)

    def assert_right(self, program, keys=()):
        stack = program.act(keys)
        self.assert_whole(self.consumer.traces(), stack)

    def assert_none(self, program):
        stack = program.act()
        self.assert_cut(self.consumer.traces(), stack, file_key(self.elf))


class Watching(Authors):
    def test_the_false_table_comes_first(self):
        self.falsify(ALICE)
        watcher = self.watch()
        alice = self.map_files(self.alices)
        watcher.settle()
        bob = self.start(self.bobs)
        watcher.await_warning(self.bobs, f"{self.alices}, whose rules differ")
        watcher.settle()
        self.assert_none(bob)

        with self.subTest("a new watcher knows whose it is"):
            watcher.stop(signal.SIGKILL)
            self.watch().settle()
            self.assert_none(bob)
        with self.subTest("it gives way once it is not mapped"):
            self.watcher.stop()
            alice.communicate()
            self.watch().settle()
            self.assert_right(bob)
            self.assertEqual(self.entered(self.alices, self.bobs), [self.bobs])

    def test_the_false_table_comes_second(self):
        self.falsify(ALICE)
        bob = self.start(self.bobs)
        watcher = self.watch()
        self.map_files(self.alices)
        watcher.settle()
        self.assert_right(bob)

    def test_the_false_table_replaces_one_that_both_use(self):
        bob = self.start(self.bobs)
        self.map_files(self.alices)
        watcher = self.watch()
        self.assertEqual(len(self.entered(self.alices, self.bobs)), 2)
        self.falsify(CAROL, newer_by=1)
        self.map_files(self.copy("carol.so", CAROL))
        for copy in self.alices, self.bobs:
            watcher.await_warning(copy, "whose rules differ")
        self.assert_none(bob)

    def test_roots_file_takes_the_place_of_a_users_that_was_loaded_by_hand(self):
        self.falsify(ALICE)
        self.load(self.alices)
        roots = self.start(self.copy("root.so", 0))
        before = self.watch().settle()["compiles_total"]
        self.assert_right(roots)
        bob = self.start(self.bobs)
        self.assertEqual(self.watcher.settle()["compiles_total"], before)
        self.assert_right(bob)

    def test_loading_a_users_file_by_hand_leaves_roots_table_in_place(self):
        roots = self.start(self.copy("root.so", 0))
        self.watch().stop()
        self.falsify(ALICE)
        self.load("--no-infer", self.alices)
        self.assert_right(roots)
        self.assert_right(self.start(self.alices))
        self.assertEqual([file["id"] for file in self.report("list")["files"]
                          if not file["by_watch"]], [key_text(self.elf)])

    def test_a_containers_sidecar_speaks_for_its_own_file_alone(self):
        root = self.dir / "root"
        self.write(f"root/usr/lib/deltac/package/{key_text(self.elf)}.deltac",
                   self.revised(self.elf, self.other_rules))
        contained = self.copy("root/contained.so", 0)
        self.fill_root(root)
        (root / self.program.name).unlink()
        os.link(self.program, root / self.program.name)
        watcher = self.watch()
        program = self.start("/contained.so", program="/witnessed", wrapper=("chroot", root))
        watcher.settle()
        self.assertEqual(self.entered(contained), [contained])
        bob = self.start(self.bobs)
        watcher.settle()
        self.assert_right(bob)
        self.assert_right(program, {"/contained.so": file_key(self.elf),
                                    "/witnessed": file_key(self.program)})

    def test_a_file_that_others_can_write_lends_its_owner_nothing(self):
        self.falsify(ALICE)
        self.alices.chmod(0o775)
        program = self.start(self.alices)
        self.watch()
        self.assert_right(program)

    def test_honest_copies_all_get_inferred_rules(self):
        self.elf = named(
            "mixed.so", f"gcc {FLAGS} -fPIC -c -fno-asynchronous-unwind-tables {SOURCES}/plugin.c; "
                        f"echo 'int described(void) {{ return 1; }}' | gcc {FLAGS} -shared "
                        "plugin.o -xc -")
        copies = [self.copy(f"{owner}.so", owner) for owner in range(ALICE, ALICE + 4)]
        copies[1].chmod(0o775)
        programs = [self.start(copy) for copy in copies[:3]]
        self.watch(infers=True).settle()
        programs.append(self.start(copies[3]))
        self.watcher.settle()
        for program in programs:
            program.act()
            [trace] = self.consumer.traces()
            self.assertEqual(trace.end, "root")
            self.assertIn(file_key(self.elf), dict(trace.frames))


class ByHand(Authors):
    def setUp(self):
        super().setUp()
        self.load_program()

    def test_honest_copies(self):
        for options in [], ["--no-infer"]:
            self.load(*options, self.alices)
            self.load(self.bobs)
            for copy in self.alices, self.bobs:
                self.assert_right(self.start(copy))
            self.on_pins("unload", self.alices)

    def test_a_rescan_brings_both_back(self):
        self.load(self.alices, self.bobs)
        self.on_pins("unload", "--all")
        self.load()
        for copy in self.alices, self.bobs:
            self.assert_right(self.start(copy))

    def test_the_false_table_comes_first(self):
        self.falsify(ALICE)
        self.load(self.alices)
        self.assertIn("whose rules differ", self.load(self.bobs, status=1).stderr)
        self.assert_none(self.start(self.bobs))
        self.load(roots := self.copy("root.so", 0))
        self.assert_right(self.start(roots))

    def test_the_false_table_replaces_none_that_another_uses(self):
        self.load(self.alices, self.bobs)
        self.falsify(ALICE, newer_by=1)
        self.load(self.alices)
        self.assert_right(self.start(self.bobs))

    def test_what_root_compiles_from_a_users_process_stays_out_of_the_store(self):
        self.inside = ()
        pid = self.start(self.alices).pid
        kept = self.store / f"watched/uid-{ALICE}/{key_text(self.elf)}.deltac"
        for words in (["load", "--pin-dir", self.pin_dir, "--pid", pid],
                      ["profile", "--duration", "0.1", "--pid", pid],
                      ["stack", pid]):
            with self.subTest(words[0]):
                for _ in "compiled", "found":
                    self.deltac(*map(str, words))
                    self.assertFalse(self.stored_blob(self.elf).exists())
                kept.unlink()

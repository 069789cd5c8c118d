"""What walks remember, rules and mappings, never outlives its truth."""

import os
import shutil

from harness.consumers import TraceTest, twins, witnessed
from harness.loaded import key_text
from harness.programs import plugin
from witness.file_id import file_key


class Caches(TraceTest):
    def setUp(self):
        super().setUp()
        # Mappings are cached by CPU, so a walk on another would start afresh.
        allowed = os.sched_getaffinity(0)
        self.addCleanup(os.sched_setaffinity, 0, allowed)
        os.sched_setaffinity(0, [min(allowed)])
        self.load_program()
        self.consumer = self.consume(self.at_probed)

    def start(self, library):
        return self.start_program("library", library, "each", "call", 3)

    def assert_found(self, program):
        stack = program.act()
        self.assert_whole(self.consumer.traces(), stack)

    def assert_missed(self, program, library):
        stack = program.act()
        self.assert_cut(self.consumer.traces(), stack, file_key(library))

    def test_a_table_comes_and_goes(self):
        program = self.start(plugin())
        for _ in range(2):
            self.assert_missed(program, plugin())
            self.load(plugin())
            self.assert_found(program)
            self.on_pins("unload", plugin())

    def test_a_table_is_replaced_by_that_of_a_twin(self):
        libraries = twins()
        programs = [self.start(library) for library in libraries]
        for loaded in 0, 1, 0:
            self.load(libraries[loaded])
            self.assert_found(programs[loaded])
            self.assert_missed(programs[1 - loaded], libraries[0])
            self.on_pins("unload", key_text(libraries[0]))

    def test_a_mapped_file_is_written_to(self):
        library = shutil.copy(plugin(), self.dir)
        self.load(library)
        program = self.start(library)
        self.assert_found(program)
        with open(library, "r+b") as file:
            file.write(b"\x7f")
        self.assert_missed(program, library)

    def assert_in_turn(self, runs, program=None):
        """One process goes through the runs, and each has the stack that it has alone."""
        stacks = [self.run_program(*words, "call", 1, program=program) for words in runs]
        self.consumer.traces()
        self.run_program(*[word for words in runs for word in (*words, "call", 2, "then")][:-1],
                         program=program)
        for number, trace in enumerate(self.consumer.traces()):
            self.assert_whole([trace], stacks[number // 2])
        self.assertEqual(number, 2 * len(runs) - 1)

    def test_libraries_take_turns_at_one_address(self):
        libraries = plugin("one", 200), plugin("two", 600)
        self.load(*libraries)
        self.assert_in_turn([("library", library) for library in libraries * 3])

    def test_exec_of_another_program_at_the_same_address(self):
        programs = [self.install_program(f"{name}/witnessed", witnessed("-no-pie", *flags))
                    for name, flags in (("lean", []), ("framed", ["-fno-omit-frame-pointer"]))]
        self.load(*programs)
        self.consumer = self.consume(*(f"uprobe:{program}:probed" for program in programs))
        self.assert_in_turn([("exec", program) for program in programs * 3], programs[0])

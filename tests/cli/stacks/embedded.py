"""Libraries that are mapped from inside a zip, or from the end of the program's own file."""
# Needs: gdb

import struct
import subprocess
import sys
import zipfile

from harness.consumers import GUESS, Witness
from harness.loaded import key_text
from harness.programs import FLAGS, MAIN, SOURCES, ProfileTest, named
from harness.targets import StackTest, functions
from harness.watching import WatchTest
from witness import bpf
from witness.file_id import file_key
from witness.native_maps import read_inodes

CALLS = ["serve", "next", "second", "next", "first", "next", "main"]


def library(name, frame_bytes):
    return named(f"{name}.so", f"echo '__asm__(\".globl {name}\");' | gcc {FLAGS} -g -shared "
                               f"-fPIC -include /dev/stdin -DNAME={name} -Wl,-e,{name},-Bsymbolic "
                               f"-nostartfiles -DFRAME_BYTES={frame_bytes} {SOURCES}/plugin.c")


def layouts(test):
    """Yields a command, and the libraries that it calls as files of their own."""
    host = named("embedded", f"gcc {FLAGS} {SOURCES}/embedded.c").read_bytes()
    plain = [library("first", 200), library("second", 600)]
    program = test.write("embedded", host)
    program.chmod(0o755)
    # Only the zip tells that the last bytes belong to a library.
    signed = [test.write(elf.name, elf.read_bytes() + b"signature") for elf in plain]
    with zipfile.ZipFile(test.dir / "app.apk", "w") as archive:
        for elf in signed:
            member = zipfile.ZipInfo(elf.name)
            padding = -(archive.fp.tell() + 30 + len(elf.name) + 4) % 4096
            member.extra = struct.pack("<HH", 0xd935, padding) + bytes(padding)
            archive.writestr(member, elf.read_bytes())
    for elf in plain:
        host += bytes(-len(host) % 4096) + elf.read_bytes()
    bundle = test.write("bundle", host)
    bundle.chmod(0o755)
    for runs, outer, libraries in (program, test.dir / "app.apk", signed), (bundle, bundle, plain):
        offsets = [hex(outer.read_bytes().index(elf.read_bytes())) for elf in libraries]
        yield [runs, outer, *offsets], libraries


class Stack(StackTest):
    def assert_calls(self, *args):
        [thread] = self.whole_stacks(*args)
        self.assertIn(" ".join(CALLS), " ".join(map(str, functions(thread))))

    def test_process_and_core(self):
        for command, _ in layouts(self):
            with self.subTest(command[1].name):
                child = self.start(*command)
                self.assert_calls(child.pid)
                subprocess.run(["gcore", "-o", self.dir / "core", str(child.pid)], check=True,
                               env={"PATH": "/usr/bin:/bin"}, capture_output=True)
                self.assert_calls("--core", f"core.{child.pid}")

    def test_path_of_an_image(self):
        for (_, outer, *offsets), libraries in layouts(self):
            for offset, elf in zip(offsets, libraries):
                self.assertIn(key_text(elf), self.deltac("id", f"{outer}!{offset}").stdout)
            self.assert_refused(["id", f"{outer}!0x10"], f"{outer}!0x10", "no ELF image")


class Profile(ProfileTest):
    def test_stacks_are_whole_and_named(self):
        for command, _ in layouts(self):
            with self.subTest(command[1].name):
                _, stacks = self.profile("--", *command)
                calls = ";".join(CALLS[-2::-1])
                self.assert_stacks(stacks, ";spin", f"{command[0].name};{MAIN};{calls};spin(;.*)?")


class Traces(WatchTest):
    def call(self, child):
        child.process.stdin.write(b"\n")
        self.assertEqual(child.process.stdout.readline(), b"ready\n")

    def each_layout(self, wrapper=()):
        for command, libraries in layouts(self):
            consumer = self.consume(f"uprobe:{command[0]}:probed", name=command[0].name)
            yield Witness(self, *wrapper, *command), consumer, libraries

    def assert_traced(self, child, consumer, libraries):
        """The names come from the outer file, once the process has gone."""
        self.call(child)
        [trace] = consumer.traces()
        self.assertEqual((trace.end, [flag for flag in trace.flags if flag & GUESS]), ("root", []))
        child.process.communicate()
        for (file, address), elf in zip((trace.frames[5], trace.frames[3]), libraries):
            self.assertEqual(file, file_key(elf))
            named_as = self.deltac("symbolize", "--pin-dir", self.pin_dir, f"{file:016x}",
                                   hex(address - 1)).stdout
            self.assertRegex(named_as, rf"(?s)\b{elf.stem}\b.*plugin\.c")

    def test_load_pid(self):
        for child, consumer, libraries in self.each_layout():
            self.load("--pid", str(child.pid))
            self.deltac("gc", "--pin-dir", self.pin_dir)
            self.assert_traced(child, consumer, libraries)

    def test_watch_sees_the_mappings(self):
        self.watch(infers=True)
        for child, consumer, libraries in self.each_layout(self.inside):
            self.watcher.settle()
            self.assert_traced(child, consumer, libraries)

    def test_watch_finds_what_runs(self):
        for child, consumer, libraries in self.each_layout(self.inside):
            self.watch().settle()
            self.assert_traced(child, consumer, libraries)
            self.watcher.stop()

    def test_a_miss_brings_an_image_back(self):
        self.watch()
        for child, consumer, libraries in self.each_layout(self.inside):
            self.watcher.settle()
            for key in bpf.read_pinned(self.pin_dir / "deltac_inodes").items():
                if key[20:] != bytes(4):
                    bpf.delete_pinned(self.pin_dir / "deltac_inodes", key)
            for _ in libraries:
                self.call(child)
                self.assertEqual([trace.end for trace in consumer.traces()], ["not-loaded"])
                self.watcher.settle()
            self.assert_traced(child, consumer, libraries)

    def test_a_shared_mapping_expires_each_image(self):
        """On tmpfs, a write through it would not show in the file's times."""
        self.watch()
        child, consumer, _ = next(self.each_layout(self.inside))
        self.watcher.settle()
        subprocess.run([*self.inside, sys.executable, "-c",
                        "import mmap, os; mmap.mmap(os.open('app.apk', os.O_RDWR), 0)"], check=True)
        number = (self.dir / "app.apk").stat().st_ino
        self.assertEqual([inode.size for inode in read_inodes(self.pin_dir)
                          if inode.number == number], [2**64 - 1] * 2)
        self.call(child)
        self.assertEqual([trace.end for trace in consumer.traces()], ["not-loaded"])

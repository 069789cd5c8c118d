"""deltac stack --core."""
# Needs: binutils-aarch64-linux-gnu elfutils gdb

import random
import resource
import shutil
import signal
import struct
import subprocess
from pathlib import Path

from harness import cores
from harness.command import DELTAC
from harness.cores import PF_W, PT_NOTE, SEGMENT
from harness.inputs import LIBC, assemble, patched, symbols
from harness.targets import StackTest, addresses, eu_stack, functions, program


def segments(core):
    """(type, flags, offset, address, _, size in the file, _, _) of each."""
    (start,), (count,) = struct.unpack_from("<Q", core, 32), struct.unpack_from("<H", core, 56)
    return list(SEGMENT.iter_unpack(core[start:start + count * SEGMENT.size]))


class CoreTest(StackTest):
    def dump(self, child):
        subprocess.run(["gcore", "-o", self.dir / "core", str(child.pid)], check=True,
                       env={"PATH": "/usr/bin:/bin"}, capture_output=True)
        return self.dir / f"core.{child.pid}"

    def dump_by_kernel(self, child):
        pattern = Path("/proc/sys/kernel/core_pattern").read_text()
        _, most = resource.getrlimit(resource.RLIMIT_CORE)
        if not pattern.startswith("core") or "/" in pattern or most != resource.RLIM_INFINITY:
            self.skipTest("needs a plain kernel.core_pattern, and no hard limit on cores")
        resource.prlimit(child.pid, resource.RLIMIT_CORE, (most, most))
        child.send_signal(signal.SIGABRT)
        child.wait()
        [core] = self.dir.glob("core*")
        return core


class SameAsEuStack(CoreTest):
    def compare(self, child):
        live = self.whole_stacks(child.pid)
        for dump in self.dump, self.dump_by_kernel:
            with self.subTest(dump.__name__):
                core = dump(child)
                threads = self.whole_stacks("--core", core)
                self.assertEqual(addresses(threads), eu_stack("--core", core))
                self.assertEqual({thread["tid"]: functions(thread) for thread in threads},
                                 {thread["tid"]: functions(thread) for thread in live})
                for tid, (pc, *callers) in addresses(threads).items():
                    # A system call that is about to restart has its pc set back over `syscall`.
                    self.assertIn(addresses(live)[tid], ([pc, *callers], [pc + 2, *callers]))
                core.unlink()

    def test_python(self):
        self.compare(self.start_python())

    def test_threads(self):
        self.compare(self.start("prlimit", "--stack=262144", "env", "MALLOC_ARENA_MAX=1",
                                program("threads.cc")))

    def test_signal_handler(self):
        self.compare(self.start(program("deep.c"), "sleep", "0", "alternate"))


class Binaries(CoreTest):
    def setUp(self):
        super().setUp()
        self.deep = shutil.copy(program("deep.c"), self.dir / "deep")
        self.child = self.start(self.deep, "sleep")

    def test_another_file_is_refused(self):
        core = self.dump(self.child)
        notes = subprocess.run(["readelf", "-n", self.deep], capture_output=True, text=True).stdout
        build_id = notes.split("Build ID: ")[1].split()[0]
        for name, data in (("another ID", program("deep.c", "-Wl,--build-id=md5").read_bytes()),
                           ("no ID", program("deep.c", "-Wl,--build-id=none").read_bytes()),
                           ("not ELF", b"#!/bin/sh\n" * 20)):
            with self.subTest(name):
                self.deep.unlink()
                self.deep.write_bytes(data)
                done = self.assert_refused(["stack", "--core", core], self.deep,
                                           f"build ID was {build_id}.*--root")
                self.assertIn("incomplete: not-loaded", done.stdout)
                self.assertNotRegex(done.stdout, r" (rest|handler|descend)\+")

    def test_root(self):
        for file in self.deep, LIBC:
            self.write(f"root/{file}", file.read_bytes())
        self.deep.unlink()
        core = self.dump(self.child)
        self.assert_refused(["stack", "--core", core], self.deep, "No such file.*--root")
        frames = self.assert_deep("--core", core, "--root", "root")["frames"]
        self.assertEqual({frame["path"] for frame in frames}, {f"root{self.deep}", f"root{LIBC}"})


class Aarch64(CoreTest):
    SOURCE = """
        .globl _start
        _start: .cfi_startproc; .cfi_undefined x30; bl middle; in_start: nop; .cfi_endproc
        .size _start, . - _start
        middle: .cfi_startproc; hint 25; .cfi_negate_ra_state
                stp x29, x30, [sp, -32]!; .cfi_def_cfa_offset 32
                .cfi_offset x29, -32; .cfi_offset x30, -24
                bl leaf; in_middle: nop; .cfi_endproc
        .size middle, . - middle
        leaf: .cfi_startproc; nop; in_leaf: ret; .cfi_endproc
        .size leaf, . - leaf
    """
    BASE, SP, SIGNATURE = 0xaaaa00000000, 0xffffe0000000, 0x3b << 48

    def write_core(self, elf, pc, link, stack, files=(), more_memory=()):
        notes = (cores.thread_note("aarch64", 77, pc, self.SP, link=link) +
                 cores.auxv_note(self.SP + 0x1000) +
                 cores.files_note([*files, (self.BASE, 4096, bytes(elf))]))
        return self.write("core", cores.core_file("aarch64", notes,
                                                  [*more_memory, (self.SP, PF_W, stack)]))

    def test_more_segments_than_the_header_can_count(self):
        """The stack is the last segment, and the mappings name more files than can be open."""
        elf = assemble(self.SOURCE, "aarch64")
        places = [self.BASE + symbols(elf)[name] for name in ("in_leaf", "in_middle", "in_start")]
        data = [bytes(self.write(f"data/{number}", b"data")) for number in range(200)]
        data.append(bytes(LIBC))
        for count in 0xfffe, 0xffff, 70000:
            starts = range(1 << 32, (1 << 32) + 8192 * (count - 2), 8192)
            core = self.write_core(elf, *places[:2], struct.pack("<4Q", 0, places[2], 0, 0),
                                   [(start, 4096, data[i % 201]) for i, start in enumerate(starts)],
                                   [(start, PF_W, b"") for start in starts])
            listing = subprocess.run(["readelf", "-h", core], capture_output=True, text=True).stdout
            self.assertRegex(listing, rf"Number of program headers: .*\b{count}\b")
            cut = self.write("cut", core.read_bytes()[:-1 if count >= 0xffff else None])
            for file in core, cut:
                with self.subTest(f"{count} {file.name}"):
                    threads = self.whole_stacks("--core", file, wrapper=("prlimit", "--nofile=100"))
                    self.assertEqual(addresses(threads), {77: places})

    def test_signed_return_address(self):
        elf = assemble(self.SOURCE, "aarch64")
        places = [self.BASE + symbols(elf)[name] for name in ("in_leaf", "in_middle", "in_start")]
        stack = struct.pack("<4Q", 0, places[2] | self.SIGNATURE, 0, 0)
        threads = self.whole_stacks("--core", self.write_core(elf, *places[:2], stack))
        self.assertEqual(addresses(threads), {77: places})
        self.assertEqual(functions(threads[0]), ["leaf", "middle", "_start"])

    def test_binary_of_the_other_machine(self):
        core = self.write_core(program("deep.c"), self.BASE + 16, 0, bytes(32))
        self.assert_refused(["stack", "--core", core], program("deep.c"), "not the file")


class Damage(CoreTest):
    def setUp(self):
        super().setUp()
        self.core = self.dump(self.start(program("deep.c"), "sleep")).read_bytes()
        self.segments = segments(self.core)
        [(self.notes_at, self.notes_size)] = [
            (segment[2], segment[5]) for segment in self.segments if segment[0] == PT_NOTE]

    def test_what_is_no_core(self):
        no_files = self.core.replace(b"ELIFCORE", b"NONECORE")
        for name, data, cause in (("text", b"text\n" * 20, "ELF"),
                                  ("program", program("deep.c").read_bytes(), "core"),
                                  ("headers", self.core[:100], "truncated|cut short|past the end"),
                                  ("notes", no_files, "NT_FILE")):
            with self.subTest(name):
                self.assert_refused(["stack", "--core", self.write(name, data)], self.dir / name,
                                    cause)
        self.assert_refused(["stack", "--core", "absent"], "absent", "No such file")

    def test_cut_short_within_the_stack(self):
        """The notes are moved before the memory, where the kernel has them."""
        whole = functions(self.assert_deep("--core", self.write("whole", self.core)))
        _, offset, size = max((address, offset, size) for _, flags, offset, address, _, size, _, _
                              in self.segments if flags & PF_W)
        notes = self.core[self.notes_at:self.notes_at + self.notes_size]
        table = b"".join(
            SEGMENT.pack(kind, flags, 4096 if kind == PT_NOTE else at + 4096 + len(notes), *rest)
            for kind, flags, at, *rest in self.segments)
        head = patched(self.core[:64], 40, bytes(8))[:60] + bytes(4) + table
        cut = self.write("cut", head.ljust(4096, b"\0") + notes + self.core[:offset + size // 2])
        done = self.deltac("stack", "--core", cut)
        self.assertRegex(done.stderr, "cut short.*ulimit -c")
        self.assertIn("incomplete: unreadable", done.stdout)
        part = functions(self.stacks("--core", cut)[0])
        self.assertIn("descend", part)
        self.assertEqual(part, whole[:len(part)])

    def test_random_damage(self):
        chance = random.Random(1)
        files_at = self.core.index(b"ELIFCORE")
        spans = [(0, 64 + len(self.segments) * SEGMENT.size), (self.notes_at, self.notes_at + 520),
                 (files_at - 8, files_at + 500)]
        statuses = set()
        for trial in range(150):
            data = bytearray(self.core)
            for _ in range(4):
                data[chance.randrange(*spans[trial % 3])] = chance.choice([0, 1, 0x7f, 0xff])
            done = subprocess.run([DELTAC, "stack", "--core", self.write("damaged", data)],
                                  env=self.env, capture_output=True)
            self.assertTrue(done.stderr if done.returncode else done.stdout, trial)
            statuses.add(done.returncode)
        self.assertEqual(statuses, {0, 1})

"""deltac load --pid, and the entries that --pid-map writes."""
# Needs: strace

import os
import struct
import subprocess
from pathlib import Path

from harness.inputs import patched
from harness.loaded import CODE, MACHINE, LoaderTest, frames, key_text, sealed
from witness import bpf
from witness.file_id import file_key

A, B = frames(16, 32, step=0x3800), frames(80)
EM_AARCH64 = 183


class ProcessTest(LoaderTest):
    def start(self, library, prelude=":", wrapper=()):
        """A process that has the library mapped. Returns its ID as text."""
        child = subprocess.Popen(
            [*wrapper, "sh", "-ec", f'{prelude}; LD_PRELOAD="$0" exec cat', library],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, cwd=self.dir)
        self.addCleanup(child.communicate)
        child.stdin.write(b"!")
        self.assertEqual(child.stdout.read(1), b"!")
        return str(child.pid)

    def mappings(self, pid):
        """(start, end, key) of each executable mapping, by name."""
        found = {}
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, permissions, *_, name = line.split(maxsplit=5)
            if "x" not in permissions or name == "[vsyscall]":
                continue
            start, end = (int(bound, 16) for bound in span.split("-"))
            file = f"/proc/{pid}/map_files/{start:x}-{end:x}"
            if name == "[vdso]":
                with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
                    file = self.write("vdso", os.pread(memory.fileno(), end - start, start))
            found[name] = start, end, file_key(file)
        return found


class Process(ProcessTest):
    def test_deleted_file_and_vdso(self):
        pid = self.start(library := self.install("a", A))
        library.unlink()
        self.install("a", B)
        self.load("--no-infer", "--pid", pid)
        mappings = self.mappings(pid)
        self.assertEqual(self.listed(), {key: name for name, (_, _, key) in mappings.items()})
        self.assertEqual(self.report("gc")["unloaded"], 0)
        self.assert_rules(pins := self.pins(), file_key(A), A)
        self.assert_rules(pins, mappings["[vdso]"][2], self.dir / "vdso")

    def test_several(self):
        pids = self.start(A), self.start(B)
        report = self.report("load", "--pid", pids[0], "--pid", "2147483647", "--pid", pids[1],
                             "--pid", pids[0], status=1)
        keys = {key for pid in pids for _, _, key in self.mappings(pid).values()}
        self.assertEqual(set(self.listed()), keys)
        self.assertEqual(len(report["files"]), len(keys))

    def test_no_such_process(self):
        self.assert_refused(["load", "--pin-dir", self.pin_dir, "--pid", "2147483647"],
                            "2147483647", "no such process")


class OtherNamespace(ProcessTest):
    def start_inside(self, blob=None, link_to=None):
        """A process for which alone A exists, and a sidecar for it."""
        sidecars = self.cover_sidecars()
        sidecar = self.write(f"package/{key_text(A)}.deltac", blob or b"")
        if link_to:
            sidecar.unlink()
            sidecar.symlink_to(link_to)
        (self.dir / "inside").mkdir()
        return self.start(self.dir / "inside/a", wrapper=("unshare", "--mount"), prelude=f"""
            mount -t tmpfs tmpfs inside; cp {A} inside/a
            mount -t tmpfs tmpfs {sidecars}; cp -r package {sidecars}""")

    def test_its_sidecar_is_used_but_not_stored_and_gives_way(self):
        self.load("--pid", self.start_inside(self.revised(A, B)))
        self.assert_rules(self.pins(), file_key(A), B)
        self.assertEqual(self.stored_blobs(), set())
        self.load(A)
        self.assert_rules(self.pins(), file_key(A), A)

    def test_its_sidecar_replaces_nothing(self):
        self.load(self.build(A))
        self.load("--pid", self.start_inside(self.revised(A, B)))
        self.assert_rules(self.pins(), file_key(A), A)

    def test_its_sidecar_for_another_file(self):
        self.load("--pid", self.start_inside(self.blob(B)))
        self.assert_rules(self.pins(), file_key(A), A)

    def test_its_sidecar_for_another_machine(self):
        blob = sealed(patched(self.revised(A, B), MACHINE, struct.pack("<H", EM_AARCH64)))
        self.assertEqual(self.load("--pid", self.start_inside(blob)).stderr, "")
        self.assert_rules(self.pins(), file_key(A), A)

    def test_its_link_to_a_device_is_not_opened(self):
        self.env["ASAN_OPTIONS"] = self.env.get("ASAN_OPTIONS", "") + ":detect_leaks=0"
        done = self.load("--pid", self.start_inside(link_to="/dev/zero"),
                         wrapper=("strace", "-fy", "-o", "trace", "-e", "trace=openat"))
        self.assertIn("not a regular file", done.stderr)
        self.assertNotRegex((self.dir / "trace").read_text(), r"O_NONBLOCK.*= \d+</dev/zero")
        self.assert_rules(self.pins(), file_key(A), A)


class PidMap(ProcessTest):
    def make_trie(self, entries=1024):
        self.trie = self.bpffs / "pid_page_to_mapping_info"
        bpf.pin_new(self.trie, bpf.LPM_TRIE, 16, 16, entries, bpf.NO_PREALLOC)

    def enter(self, pid, **options):
        return self.load("--pid", pid, "--pid-map", self.trie, **options)

    def entries(self, pid):
        """The process's blocks, joined: (start, end, key, bias)."""
        blocks, joined = [], []
        for key, value in bpf.read_pinned(self.trie).items().items():
            size = 1 << 96 - int.from_bytes(key[:4], "little")
            owner, start = struct.unpack(">IQ", key[4:])
            file, word = struct.unpack("<QQ", value)
            self.assertEqual((start % size, word >> 56), (0, 1))
            if owner == int(pid):
                blocks.append((start, start + size, file, word % (1 << 56)))
        for start, *rest in sorted(blocks):
            if joined and joined[-1][1:] == (start, *rest[1:]):
                start = joined.pop()[0]
            joined.append((start, *rest))
        return joined

    def test_entries_cover_the_mappings(self):
        self.make_trie()
        pids = self.start(A), self.start(A)
        self.load("--pid", pids[0], "--pid", pids[1], "--pid-map", self.trie)
        self.enter(pids[0])
        for pid in pids:
            entries, mappings = self.entries(pid), self.mappings(pid)
            self.assertEqual([entry[:3] for entry in entries],
                             [(0, 1, 0), *sorted(mappings.values())])
            start, end, key = mappings[str(A)]
            self.assertIn((start, end, key, start - CODE), entries)

    def test_file_whose_id_is_taken_is_left_out(self):
        self.make_trie()
        self.load(loaded := frames(16, name="twin"))
        pid = self.start(frames(24, name="twin"))
        self.assertIn("digest differs", self.enter(pid, status=1).stderr)
        self.assertEqual({key for _, _, key, _ in self.entries(pid)},
                         {0, *(key for _, _, key in self.mappings(pid).values())} -
                         {file_key(loaded)})

    def test_full_trie_gets_none_of_the_process(self):
        self.make_trie(3)
        pid = self.start(A)
        self.assertIn("is full", self.enter(pid, status=1).stderr)
        self.assertEqual(self.entries(pid), [])

    def test_other_map_is_refused(self):
        bpf.pin_new(other := self.bpffs / "other", bpf.HASH, 16, 16, 8)
        self.assert_refused(["load", "--pin-dir", self.pin_dir, "--pid", str(os.getpid()),
                             "--pid-map", other], other, "LPM trie")


class ProcessNative(Process):
    layout = "native"


class PidMapNative(PidMap):
    layout = "native"

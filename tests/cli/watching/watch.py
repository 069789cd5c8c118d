"""`deltac watch` learns of all that runs in its namespace, and finds or makes its rules."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

from harness.consumers import twins
from harness.fuse import FuseMount
from harness.inputs import LIBC, assemble, fixture, fixture_names, symbols
from harness.loaded import key_text
from harness.programs import FLAGS, SOURCES, named, plugin
from harness.recipes import make
from harness.targets import status_of, wait_until
from harness.watching import WatchTest, as_user, children
from witness import bpf
from witness.file_id import file_key

PROVISIONAL = 8
WRITE_THROUGH_MAPPING = """
import pathlib, sys
from harness.inputs import shared_mapping, write_after_reading
write_after_reading(shared_mapping(sys.argv[1]), pathlib.Path(sys.argv[2]))
"""


class Learning(WatchTest):
    def setUp(self):
        super().setUp()
        self.consumer = self.consume(self.at_probed)

    def test_what_runs_is_loaded_before_it_is_ready(self):
        program = self.start_program("library", self.library("early.so"), "each", "call", 1)
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.bind(str(self.dir / "notify"))
            watcher = self.watch(env={"NOTIFY_SOCKET": str(self.dir / "notify")})
            self.assertEqual(manager.recv(99), b"READY=1")
        stack = program.act()
        self.assert_whole(self.consumer.traces(), stack)
        listing = self.report("list")
        self.assertRegex(watcher.ready_line, rf"\A{self.pin_dir}: ready, with "
                         rf"{len(listing['files'])} files in \d+ of {128 << 20} kernel bytes\n\Z")
        self.assertTrue(listing["inodes"]["vdso"])
        self.assertEqual(watcher.settle()["misses_total"], 0)

    def test_written_through_a_shared_mapping(self):
        """Neither the file's times nor a build ID show it."""
        old, new = twins()
        library = Path(shutil.copy(old, self.mount_new("tmpfs", "memory")))
        self.enter_namespaces()
        self.watch()
        self.assert_served("library", library)
        before = library.stat()
        subprocess.run([*self.inside, sys.executable, "-c", WRITE_THROUGH_MAPPING, library, new],
                       env={"PYTHONPATH": Path(__file__).resolve().parents[2]}, check=True)
        self.assertEqual(library.stat().st_ctime_ns, before.st_ctime_ns)
        self.assert_served("library", library)

    def test_written_through_a_shared_mapping_while_a_job_reads(self):
        old, new = twins()
        library = Path(shutil.copy(old, self.mount_new("tmpfs", "memory")))
        self.enter_namespaces()
        watcher = self.watch()
        self.assert_served("library", library)
        library.chmod(0o700)
        gate = self.gate(library)
        self.map_files(library, stays=False)
        gate.await_reader()
        # The job reads the old bytes and ends, but is not placed until they have changed.
        with watcher.stopped():
            gate.open()
            wait_until(lambda: not children(watcher.pid))
            subprocess.run([*self.inside, sys.executable, "-c", WRITE_THROUGH_MAPPING, library,
                            new], env={"PYTHONPATH": Path(__file__).resolve().parents[2]},
                           check=True)
        watcher.settle()
        self.assert_served("library", library)

    def test_exec_dlopen_and_rewriting(self):
        watcher = self.watch()
        library = self.dir / "library.so"
        for contents in (*twins(), plugin()):
            library.write_bytes(contents.read_bytes())
            self.assert_served("library", library)
        self.assertEqual(watcher.settle()["misses_total"], 0)

        with self.subTest("known programs do not wake it"):
            watcher.beat()
            wakes = status_of(watcher.pid, "voluntary_ctxt_switches")
            for _ in range(10):
                self.run_program("library", library, "call", 1)
            self.assertEqual(status_of(watcher.pid, "voluntary_ctxt_switches"), wakes)

    def test_a_miss_brings_a_file_back(self):
        library = self.library("library.so")
        program = self.start_program("library", library, "each", "call", 1)
        watcher = self.watch()
        library.chmod(0o755)
        stack = program.act()
        self.assert_cut(self.consumer.traces(), stack, file_key(library))
        metrics = watcher.settle()
        program.act()
        self.assert_whole(self.consumer.traces(), stack)
        latency = "miss_to_loaded_seconds"
        self.assertEqual([metrics[name] for name in ("misses_total", f"{latency}_count",
                                                     latency + '_bucket{le="+Inf"}')], [1, 1, 1])
        self.assertGreater(metrics[f"{latency}_sum"], 0)
        self.assertEqual(metrics["files"], len(self.listed()))

    def test_files_that_are_hard_to_reach(self):
        watcher = self.watch()
        with self.subTest("a folder of mode 0700"):
            library = self.library("private/library.so", owner=1001)
            os.chown(library.parent, 1001, 1001)
            library.parent.chmod(0o700)
            self.assert_served("library", library, wrapper=as_user(1001))

        # It is stopped meanwhile, so that it comes too late for the path or for the process.
        deleted, in_memory, orphan = map(self.library, ("deleted.so", "memfd.so", "orphan.so"))
        keys = {str(deleted): file_key(deleted)}
        memfd = os.memfd_create("library")
        self.addCleanup(os.close, memfd)
        os.write(memfd, in_memory.read_bytes())
        keys[f"/dev/fd/{memfd}"] = file_key(in_memory)
        with watcher.stopped():
            programs = [self.start_program("library", path, "each", "call", 1, pass_fds=[memfd])
                        for path in (deleted, f"/dev/fd/{memfd}")]
            deleted.unlink()
            self.map_files(orphan, stays=False)
            replaced = self.library("replaced.so")
            self.map_files(replaced, stays=False)
            self.library("another.so").rename(replaced)
        watcher.settle()
        for name, program in zip(("a deleted file", "a memfd"), programs):
            with self.subTest(name):
                stack = program.act(keys)
                self.assert_whole(self.consumer.traces(), stack)
        with self.subTest("a process that has gone"):
            self.assertEqual(self.entered(orphan, replaced), [orphan])
            watcher.await_warning(replaced, "not found")
            self.assertEqual(list(self.not_loaded()), [str(replaced)])

    def test_a_users_fuse_mount(self):
        """The kernel keeps root out of it."""
        library = self.library("library.so")
        mount = FuseMount(self, library.read_bytes(), owner=1001)
        self.enter_namespaces()
        watcher = self.watch(infers=True)
        served, refused = mount.folder / "served.so", mount.folder / "refused.so"
        self.assertRaises(PermissionError, served.stat)
        self.map_files(wrapper=as_user(1001))
        watcher.settle()
        program = self.start_program("library", served, "each", "call", 1, wrapper=as_user(1001))
        watcher.settle()
        stack = program.act({str(served): file_key(library)})
        self.assert_whole(self.consumer.traces(), stack)

        with self.subTest("a file that cannot be opened is named"):
            with watcher.stopped():
                self.map_files(refused, wrapper=as_user(1001))
                mount.refuses = True
            watcher.await_warning(refused, "cannot open: Permission denied")
            self.assertEqual(self.not_loaded(), {str(refused): "cannot open: Permission denied"})

    def test_namespaces(self):
        watcher = self.watch()
        with self.subTest("one below"):
            self.assert_served("library", self.library("below.so"), wrapper=("unshare", "-pf"))

        with self.subTest("a container on overlayfs"):
            library = self.library("layer/only-here.so")
            self.fill_root(library.parent)
            for folder in ("root", "empty"):
                (self.dir / folder).mkdir()
            program = self.start_program(
                "library", "/only-here.so", "each", "call", 1, program="/witnessed", wrapper=(
                    "unshare", "-m", "-pf", "sh", "-ec",
                    "mount -t overlay -o lowerdir=layer:empty overlay root; "
                    'mount --bind witnessed root/witnessed; exec chroot root "$@"', "sh"))
            watcher.settle()
            stack = program.act({"/only-here.so": file_key(library),
                                 "/witnessed": file_key(self.program)})
            self.assert_whole(self.consumer.traces(), stack)
            self.assertTrue(list(self.store.glob(f"watched/containers/{key_text(library)}-*")))

        with self.subTest("outside, even after a miss"):
            library = self.library("outside.so")
            subprocess.run([self.program, "library", library, "call", "1"], check=True,
                           stdout=subprocess.DEVNULL)
            self.assertEqual([trace.end for trace in self.consumer.traces()], ["not-loaded"])
            watcher.settle()
            self.assertNotIn(file_key(library), self.listed())


class Blobs(WatchTest):
    def watched(self, elf, folder=""):
        return self.store / "watched" / folder / f"{key_text(elf)}.deltac"

    def test_the_store_and_sidecars_spare_the_compiler(self):
        stored, packaged, new = map(self.library, ("stored.so", "packaged.so", "new.so"))
        sidecars = Path(self.cover_sidecars())
        self.enter_namespaces()
        self.map_files()
        watcher = self.watch()
        before = watcher.settle()["compiles_total"]
        self.deltac("build", stored)
        (sidecars / "package").mkdir()
        self.build(packaged, sidecars / "package" / f"{key_text(packaged)}.deltac")
        self.map_files(stored, packaged, new)
        self.assertEqual(watcher.settle()["compiles_total"], before + 1)
        self.assertEqual(self.entered(stored, packaged, new), [stored, packaged, new])
        self.assertEqual([self.watched(file).exists() for file in (stored, packaged, new)],
                         [False, False, True])

        with self.subTest("a bare load leaves the subfolder alone"):
            watcher.stop()
            self.on_pins("unload", "--destroy")
            self.load()
            self.assertEqual(set(self.listed()), {file_key(stored), file_key(packaged)})
        with self.subTest("look-ups search it"):
            self.assertEqual(self.watch().settle()["compiles_total"], 0)
            self.assertEqual(self.entered(new), [new])
        with self.subTest("build promotes its blob"):
            self.assertNotIn("wrote", self.deltac("build", "--no-infer", new).stdout)
            self.assertEqual(self.stored_blob(new).read_bytes(), self.watched(new).read_bytes())

    def test_the_subfolder_is_bounded_at_the_cost_of_who_fills_it(self):
        watcher = self.watch("--max-store", "2M")
        modest = self.library("modest.so", owner=1001)
        self.map_files(modest, stays=False)
        watcher.settle()
        self.map_files(*(self.library(f"{i}.so", owner=1002) for i in range(600)), stays=False)
        counted = watcher.settle()["store_bytes"]
        blobs = list(self.store.glob("watched/**/*.deltac"))
        taken = sum(-(-blob.stat().st_size // 4096) * 4096 for blob in blobs)
        self.assertTrue(1 << 20 < taken <= counted <= 2 << 20, (taken, counted))
        self.assertIn(self.watched(modest, "uid-1001"), blobs)
        self.assertEqual((self.store / "watched").stat().st_mode & 0o777, 0o700)

    def test_inferred_rules_follow_at_idle_priority(self):
        mixed = self.library("mixed.so", like=named(
            "mixed.so", f"gcc {FLAGS} -fPIC -c -fno-asynchronous-unwind-tables {SOURCES}/plugin.c; "
                        f"echo 'int described(void) {{ return 1; }}' | gcc {FLAGS} -shared "
                        "plugin.o -xc -"))
        self.consumer = self.consume(self.at_probed)
        program = self.start_program("each", "library", mixed, "call", 1)
        watcher = self.watch(infers=True)
        self.map_files()
        watcher.settle()
        gate = self.gate(mixed)
        self.map_files(mixed)
        while os.sched_getscheduler(gate.await_reader()) != os.SCHED_IDLE:
            gate.let_pass()

        def state():
            [file] = [file for file in self.report("list")["files"] if file["id"] == key]
            [flags] = [entry[64] for entry in bpf.read_pinned(self.pin_dir / "deltac_inodes")
                       .items().values() if f"{int.from_bytes(entry[:8], 'little'):016x}" == key]
            return len(file["sources"]), flags & PROVISIONAL

        [key] = [f"{key:016x}" for key, path in self.listed().items() if path == str(mixed)]
        self.assertEqual(state(), (1, PROVISIONAL))
        gate.open()
        watcher.settle()
        self.assertEqual(state(), (2, 0))
        program.act()
        [trace] = self.consumer.traces()
        self.assertEqual(trace.end, "root")
        self.assertIn(file_key(mixed), dict(trace.frames))
        self.assertEqual(self.watched(mixed).read_bytes(),
                         self.build(mixed, options=["--thorough"]).read_bytes())

    def test_inference_on_top_of_the_first_blob_gives_what_build_gives(self):
        files = [self.library(f"{elf.name}.so", like=elf)
                 for elf in (LIBC, *map(fixture, fixture_names("x86_64")))]
        watcher = self.watch(infers=True)
        self.map_files(*files)
        counted = watcher.settle()["store_bytes"]
        for file in files:
            self.assertEqual(self.watched(file).read_bytes(),
                             self.build(file, options=["--thorough"]).read_bytes(), file)
        self.assertEqual(counted, sum(-(-blob.stat().st_size // 4096) * 4096
                                      for blob in self.store.glob("watched/**/*.deltac")))

    def test_the_idle_pass_checks_all_cfi_of_a_stored_blob(self):
        elf = assemble(".cfi_startproc; push %rbx; .cfi_adjust_cfa_offset 8; pushf; a: popf; "
                       "pop %rbx; .cfi_adjust_cfa_offset -8; ret; .cfi_endproc\n")
        inline, at = self.library("inline.so", like=elf), hex(symbols(elf)["a"])
        self.deltac("build", inline)
        self.assertIn("cfa=rsp+16 ", self.deltac("lookup", inline, at).stdout)
        watcher = self.watch(infers=True)
        self.map_files(inline)
        watcher.settle()
        self.assertIn("cfa=rsp+24 ra=[cfa-8] fp=same repaired",
                      self.on_pins("lookup", inline, at).stdout)

    def test_the_idle_pass_takes_the_cfi_rules_from_the_first_blob(self):
        """Here they cannot be made again, since their debug file is out of the watcher's reach."""
        elf = make(f"gcc {FLAGS} -g -fPIC -shared -fno-asynchronous-unwind-tables "
                   f"{SOURCES}/plugin.c; objcopy --only-keep-debug a.out split.debug; "
                   "strip a.out; objcopy --add-gnu-debuglink=split.debug a.out")
        split = self.library("split.so", like=elf)
        debug = ("--debug-dir", elf.parent)
        wanted = self.build(split, options=("--thorough", *debug)).read_bytes()
        self.assertNotEqual(wanted, self.build(split, options=["--thorough"]).read_bytes())
        self.deltac("build", "--no-infer", *debug, split)
        watcher = self.watch(infers=True)
        self.map_files(split)
        watcher.settle()
        self.assertEqual(self.watched(split).read_bytes(), wanted)


class Clashes(WatchTest):
    """The real library is root's. The copy has its ID, and other rules."""

    def setUp(self):
        super().setUp()
        self.real, self.copy = map(self.install, ("real.so", "copy.so"), twins())
        os.chown(self.copy, 1001, 1001)
        self.consumer = self.consume(self.at_probed)
        self.watch()

    def assert_copy_misses(self, program):
        stack = program.act()
        self.assert_cut(self.consumer.traces(), stack, file_key(self.copy))
        self.watcher.await_warning(self.copy, f"loaded for another file, {self.real}")

    def test_the_copy_comes_first(self):
        program = self.start_program("library", self.copy, "each", "call", 1)
        self.assert_served("library", self.copy)
        self.assert_served("library", self.real)
        self.assert_copy_misses(program)
        self.assert_served("library", self.real)

    def test_the_copy_comes_second(self):
        self.assert_served("library", self.real)
        self.assert_copy_misses(self.start_program("library", self.copy, "each", "call", 1))
        self.assert_served("library", self.real)
        self.assertEqual(list(self.not_loaded()), [str(self.copy)])

    def test_a_users_sidecar_does_not_speak_for_roots_file(self):
        """The real inode is first seen under a root in which a user has put other rules for it."""
        root = self.dir / "root"
        sidecar = self.write(f"root/usr/lib/deltac/package/{key_text(self.real)}.deltac",
                             self.revised(self.real, rules_from=self.copy, newer_by=0))
        os.chown(sidecar, 1001, 1001)
        os.link(self.real, root / "real.so")
        self.fill_root(root)
        self.start_program("library", "/real.so", "each", "call", 1, program="/witnessed",
                           wrapper=("chroot", root))
        self.watcher.settle()
        self.assertEqual(self.entered(self.real), [self.real])
        self.assert_served("library", self.real)

        with self.subTest("one of root's does"):
            other = self.library("root/other.so")
            self.build(other, sidecar.with_name(f"{key_text(other)}.deltac"))
            before = self.watcher.settle()["compiles_total"]
            self.start_program("library", "/other.so", "each", "call", 1, program="/witnessed",
                               wrapper=("chroot", root))
            self.assertEqual((self.watcher.settle()["compiles_total"], self.entered(other)),
                             (before, [other]))

"""An inode has the rules of the bytes that it holds, or none; and the commands know of inodes."""
# Needs: btrfs-progs e2fsprogs lld strace

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

from harness.consumers import TraceTest, shared_page, twins
from harness.inputs import patched, shared_mapping, write_after_reading
from harness.loaded import key_text
from harness.programs import plugin
from harness.traces import opened, traced
from witness import bpf
from witness.file_id import file_key
from witness.native_maps import read_inodes


class Identity(TraceTest):
    def setUp(self):
        super().setUp()
        self.old, self.new = twins()
        self.assertEqual(file_key(self.old), file_key(self.new))
        self.load_program()
        self.consumer = self.consume(self.at_probed)

    def assert_found(self, library):
        stack = self.run_program("library", library, "call", 1)
        self.assert_whole(self.consumer.traces(), stack)

    def assert_missed(self, library):
        stack = self.run_program("library", library, "call", 1)
        self.assert_cut(self.consumer.traces(), stack, file_key(library))

    def check_change(self, library, change):
        shutil.copy2(self.old, library)
        self.load(library)
        self.assert_found(library)
        before = library.stat()
        change()
        self.assertEqual(library.stat().st_ino, before.st_ino)
        self.assert_missed(library)
        self.assertIn("unload that one first", self.load(library, status=1).stderr)
        self.assert_missed(library)
        self.on_pins("unload", key_text(library))
        self.load(library)
        self.assert_found(library)

    def test_rewritten_in_place(self):
        library = self.dir / "library.so"
        self.check_change(library, lambda: library.write_bytes(self.new.read_bytes()))

    def test_rewritten_with_its_times_kept(self):
        library, source = self.dir / "library.so", self.install("source.so", self.new)
        shutil.copystat(self.old, source)
        self.check_change(library,
                          lambda: subprocess.run(["cp", "-p", source, library], check=True))

    def test_inode_number_used_again(self):
        """The new file has the old one's size and mtime, and no link; its generation differs."""
        library = self.mount_new("ext4", "disk") / "library.so"
        shutil.copy2(self.old, library)
        number = library.stat().st_ino
        self.load(library)
        library.unlink()
        shutil.copy(self.new, library)
        shutil.copystat(self.old, library)
        self.assertEqual(library.stat().st_ino, number)
        program = self.start_program("library", library, "each", "call", 1)
        for remove in (False, True):
            if remove:
                library.unlink()
            stack = program.act({str(library): file_key(self.new)})
            self.assert_cut(self.consumer.traces(), stack, file_key(self.new))

    def builds(self):
        """Two libraries of one size, with other rules and build IDs."""
        builds = plugin("one", 200), plugin("two", 600)
        self.assertEqual(*(build.stat().st_size for build in builds))
        return builds

    def test_written_through_a_shared_mapping(self):
        old, new = self.builds()
        library = Path(shutil.copy(old, self.mount_new("tmpfs", "memory")))
        self.load(library)
        self.assert_found(library)
        with shared_mapping(library) as mapping:
            write_after_reading(mapping, new)
        self.assert_missed(library)
        self.load(library)
        self.assert_found(library)

    def test_mapped_shared_and_writable(self):
        library = Path(shutil.copy(self.old, self.mount_new("ext4", "disk")))
        with shared_mapping(library) as mapping:
            write_after_reading(mapping, self.old)
            self.assertIn("has mapped it shared and writable", self.load(library).stderr)
            write_after_reading(mapping, self.new)
        self.assert_missed(library)
        self.on_pins("unload", "--all")
        self.load_program(library)
        with shared_mapping(library):
            self.assert_missed(library)
        self.assert_found(library)

    def test_rewritten_with_its_times_kept_and_no_link(self):
        """With a link at the load, only the build ID shows it; and without one, ctime."""
        for (old, new), is_linked in ((self.builds(), True), ((self.old, self.new), False)):
            library = Path(shutil.copy2(old, self.dir / "library.so"))
            with self.subTest(is_linked), library.open() as held:
                path = Path(f"/proc/{os.getpid()}/fd/{held.fileno()}")
                if not is_linked:
                    library.unlink()
                self.load(path)
                self.assert_found(path)
                library.unlink(missing_ok=True)
                path.write_bytes(new.read_bytes())
                shutil.copystat(old, path)
                self.assert_missed(path)

    def reads_btf(self, library):
        self.load(library, wrapper=traced(self, "openat"))
        self.assert_found(library)
        return any(str(path).startswith("/sys/kernel/btf") for path in opened(self))

    def test_the_kernels_btf_is_read_once_for_a_set_of_pins(self):
        libraries = [shutil.copy(self.old, self.mount_new(kind, kind) / "library.so")
                     for kind in ("ext4", "tmpfs", "btrfs")]
        libraries.append(shutil.copy(self.old, libraries[-1].with_name("second.so")))
        # The first file on btrfs needs that module's types.
        self.assertEqual(list(map(self.reads_btf, libraries)), [False, False, True, False])
        for command in ("gc",), ("validate", self.stored_blob(self.old)):
            self.on_pins(*command, wrapper=traced(self, "openat"))
            self.assertNotIn("/sys/kernel/btf/vmlinux", opened(self))

    def test_a_lost_program_is_pinned_again(self):
        shutil.rmtree(self.pin_dir / "deltac_programs")
        self.assertEqual([self.reads_btf(self.old) for _ in range(2)], [True, False])

    def test_another_users_program_is_not_run(self):
        os.chown(self.pin_dir / "deltac_programs", 1001, 1001)
        self.assertEqual([self.reads_btf(self.old) for _ in range(2)], [True, True])

    def test_another_file_takes_the_id(self):
        self.load(self.old)
        self.assert_found(self.old)
        self.assert_missed(self.new)
        self.on_pins("unload", self.old)
        self.load(self.new)
        self.assert_found(self.new)
        self.assert_missed(self.old)

    def test_an_unlinked_library_keeps_its_rules(self):
        library, upgrade = self.install("library.so", self.old), plugin("upgrade", 900)
        self.load(library)
        program = self.start_program("library", library, "each", "call", 1)
        stack = program.act()
        self.install("next.so", upgrade).rename(library)
        self.load(library)
        self.on_pins("gc")
        self.assertEqual(program.act({str(library): file_key(self.old)}), stack)
        self.assert_whole(self.consumer.traces(), stack)
        self.assert_found(library)

    def test_one_inode_number(self):
        for kind in ("overlay", "btrfs"):
            with self.subTest(kind):
                one, two = self.with_one_inode_number(kind, plugin("one", 200), plugin("two", 600))
                self.load(one)
                self.assert_missed(two)
                self.load(two)
                self.assert_found(one)
                self.assert_found(two)

    def test_load_pid(self):
        """All at once: two files with one number, a shared page, and no main thread."""
        self.on_pins("unload", "--all")
        one, two = self.with_one_inode_number("overlay", plugin("one", 200), plugin("two", 600))
        program = self.start_program("orphan", "library", one, "library", two,
                                     "library", shared_page(), "each", "call", 1)
        self.load("--pid", str(program.pid))
        stack = program.act()
        self.assert_whole(self.consumer.traces(), stack)


class Commands(TraceTest):
    def setUp(self):
        super().setUp()
        self.mount_new("tmpfs", "files")
        self.copies = [self.install(f"files/{name}.so", shared_page()) for name in "ab"]
        self.load(*self.copies, self.program)

    def entered(self):
        """The inode numbers of the copies that have entries."""
        return {inode.number for inode in read_inodes(self.pin_dir)
                if inode.file == file_key(shared_page())}

    def test_entries(self):
        [info] = json.loads(self.deltac("info", "--json", self.copies[0]).stdout)["files"]
        key = int(info["id"], 16)
        digests = int(info["digest"], 16), int(info["excerpt_digest"], 16) << 32
        self.assertEqual(self.pins().tables[key].digests, digests)
        listing = subprocess.check_output(["readelf", "-lW", self.copies[0]], text=True)
        segments = [(int(offset, 16), int(size, 16), int(address, 16)) for offset, address, size
                    in re.findall(r"LOAD +(\w+) (\w+) \w+ (\w+) \w+ R E", listing)]
        self.assertCountEqual(
            [inode for inode in read_inodes(self.pin_dir) if inode.file == key],
            [(s.st_ino, 0, os.major(s.st_dev) << 20 | os.minor(s.st_dev), key, digests, s.st_size,
              s.st_mtime_ns, s.st_ctime_ns, segments) for s in map(os.stat, self.copies)])

    def test_list(self):
        self.load(self.build(plugin()))
        report = self.report("list")
        self.assertEqual(sorted(file["inodes"] for file in report["files"]), [0, 1, 2])
        self.assertEqual(report["inodes"], {"used": 3, "capacity": 65536, "vdso": True})
        self.assertRegex(self.on_pins("list").stdout,
                         r"(?s)deltac_inodes +3 +65536.*cannot find 1 of these files")

    def test_unload(self):
        self.on_pins("unload", self.copies[0])
        self.assertEqual([inode.file for inode in read_inodes(self.pin_dir)],
                         [file_key(self.program)])
        self.on_pins("unload", "--all")
        for name in ("deltac_inodes", "deltac_inode_paths"):
            self.assertEqual(bpf.read_pinned(self.pin_dir / name).items(), {})

    def test_gc(self):
        numbers = [copy.stat().st_ino for copy in self.copies]
        self.copies[0].unlink()
        self.assertEqual(self.report("gc", "--dry-run")["stale_inodes"], 1)
        self.assertEqual(self.entered(), set(numbers))
        report = self.report("gc")
        self.assertEqual((report["stale_inodes"], report["unloaded"]), (1, 0))
        self.assertEqual(self.entered(), {numbers[1]})
        self.copies[1].unlink()
        self.assertEqual(self.report("gc")["unloaded"], 1)
        self.assertEqual(self.entered(), set())

    def test_validate(self):
        blob = self.build(shared_page())
        self.copies[0].unlink()
        self.assertIn("inodes: 2 entered, 1 checked", self.on_pins("validate", blob).stdout)
        pin, number = self.pin_dir / "deltac_inodes", self.copies[1].stat().st_ino
        for key, value in bpf.read_pinned(pin).items().items():
            if int.from_bytes(key[:8], "little") == number:
                bpf.update_pinned(pin, key, patched(value, 96, b"\xff"))
        self.assertIn("entry is damaged", self.on_pins("validate", blob, status=1).stderr)
        self.load(self.copies[1])
        self.on_pins("validate", blob)

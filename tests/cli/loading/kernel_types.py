"""The minimal BTF that deltac gives libbpf relocates its programs as the whole does."""

import subprocess
from pathlib import Path

from harness.command import DELTAC
from harness.kernel import KernelTest
from harness.programs import plugin
from witness.native_maps import read_inodes

KERNEL_BTF = Path("/sys/kernel/btf/vmlinux")
PROGRAMS = {
    "lib/load/inode_probe": ["read_inode"],
    "tools/profile/profile": ["on_sample", "on_switch", "on_wakeup", "on_fork", "on_choice"],
    "tools/watch/watch": ["on_mmap", "count_vma"],
}


class KernelTypes(KernelTest):
    layout = "native"

    def relocate(self, types, name, program):
        size, tag = subprocess.check_output(
            [DELTAC.parent / "tests/tools/relocate", types, DELTAC.parent / f"{name}.bpf.o",
             program], text=True).split()
        return int(size), tag

    def test_the_instructions_are_the_same(self):
        for name, programs in PROGRAMS.items():
            for program in programs:
                with self.subTest(program):
                    size, tag = self.relocate("minimal", name, program)
                    self.assertEqual(tag, self.relocate("whole", name, program)[1])
                    self.assertTrue(0 < size < KERNEL_BTF.stat().st_size / 20, size)

    def test_without_proc_libbpf_reads_the_whole(self):
        library = plugin()
        # LeakSanitizer needs /proc, and takes its options from there.
        script = ("mount -t tmpfs none /proc; mkdir /proc/self;"
                  r"printf 'ASAN_OPTIONS=detect_leaks=0\0' >/proc/self/environ; " '"$@"')
        self.load(library, wrapper=("unshare", "-m", "sh", "-c", script, "-"))
        self.assertIn(library.stat().st_ino, [inode.number for inode in read_inodes(self.pin_dir)])

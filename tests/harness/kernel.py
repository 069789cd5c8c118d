"""Tests that load maps into the real kernel, out of sight of the rest of the system."""

import ctypes
import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

from witness.native_maps import NativePins
from witness.otel_maps import Pins
from witness.readelf import X86_64

from .command import DELTAC, CommandTest

CLONE_NEWNS = 0x20000

# Takes away every privilege but the one to reach a build tree under root's home.
AS_NOBODY = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups",
             "--inh-caps=+dac_override", "--ambient-caps=+dac_override")


@cache
def leave_mount_namespace():
    """Do what `unshare -m` does, for this process. Return why that is impossible, if it is."""
    if os.geteuid() != 0:
        return "needs root, to create BPF maps and mount a bpffs"
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNS) != 0:
        return f"needs a mount namespace: {os.strerror(ctypes.get_errno())}"
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    return None


def built_without_bpf():
    config = DELTAC.with_name("config.h")
    return config.exists() and "#undef HAVE_BPF" in config.read_text()


class KernelTest(CommandTest):
    layout = "otel-2024"

    def setUp(self):
        if built_without_bpf():
            self.skipTest("deltac was configured with --disable-bpf")
        if obstacle := leave_mount_namespace():
            self.skipTest(obstacle)
        super().setUp()
        self.dir.chmod(0o755)
        # The default pin folder is covered too, so that no test can reach the system's pins.
        self.mount("tmpfs", "/sys/fs/bpf")
        self.bpffs = self.dir / "bpffs"
        self.bpffs.mkdir()
        self.mount("bpf", self.bpffs)
        self.pin_dir = self.bpffs / "pins"

    def mount(self, kind, where, options="defaults"):
        subprocess.run(["mount", "-t", kind, "-o", options, kind, where], check=True)
        self.addCleanup(self.unmount, where)

    def mount_new(self, kind, name):
        """A folder with an empty file system of that kind; ext4 and btrfs are in an image."""
        where, image = self.dir / name, self.dir / f"{name}.image"
        where.mkdir()
        if kind == "tmpfs":
            self.mount(kind, where)
            return where
        with image.open("wb") as file:
            file.truncate(128 << 20)
        subprocess.run([f"mkfs.{kind}", "-q", image], check=True, capture_output=True)
        subprocess.run(["mount", "-o", "loop", image, where], check=True)
        self.addCleanup(self.unmount, where)
        return where

    def with_one_inode_number(self, kind, *files):
        """Copies in two overlay layers or btrfs subvolumes, which /proc/PID/maps shows as one."""
        if kind == "btrfs":
            if "btrfs" not in Path("/proc/filesystems").read_text():
                self.skipTest("this kernel has no btrfs")
            top = self.mount_new(kind, kind)
            folders = seen_in = [top / "1", top / "2"]
            for folder in folders:
                subprocess.run(["btrfs", "-q", "subvolume", "create", folder], check=True)
        else:
            folders = [self.mount_new("tmpfs", name) for name in "12"]
            seen_in = [self.dir / kind] * 2
        copies = [Path(shutil.copy(file, folder)) for file, folder in zip(files, folders)]
        self.assertEqual(copies[0].stat().st_ino, copies[1].stat().st_ino)
        if kind == "overlay":
            seen_in[0].mkdir()
            self.mount(kind, seen_in[0], f"lowerdir={folders[0]}:{folders[1]},xino=off")
        return [folder / file.name for file, folder in zip(files, seen_in)]

    @staticmethod
    def unmount(where):
        # Debian 13's umount --recursive removes all that is stacked there, at the first call.
        if os.path.ismount(where):
            subprocess.run(["umount", "--recursive", "--lazy", where], check=True)

    def load(self, *targets, **options):
        return self.deltac("load", "--pin-dir", self.pin_dir, "--layout", self.layout, *targets,
                           **options)

    def pins(self, machine=X86_64):
        if self.layout == "native":
            return NativePins(self.pin_dir, machine)
        return Pins(self.pin_dir, machine, self.layout)

"""Tests that load maps into the real kernel, out of sight of the rest of the system."""

import ctypes
import os
import subprocess
from functools import cache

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

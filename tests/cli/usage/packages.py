"""How the scripts deal with missing packages, on a mock system with a mock apt-get."""

import os
import shutil
import subprocess

from harness.command import ROOT, CommandTest

PACKAGES = """\
# group package provides
build present bash /
build lacks-command bash no-such-command

build lacks-file /no/such/file
test lacks-module no-such-module.pc
"""
MOCKS = {"apt-get": 'echo "apt-get $*" >>calls; echo chatter',
         "sudo": 'echo sudo >>calls; exec "$@"'}


class Packages(CommandTest):
    def install(self, groups, mocks=()):
        self.write("scripts/packages", PACKAGES.encode())
        shutil.copy(ROOT / "scripts/common.sh", self.dir / "scripts")
        for mock in mocks:
            self.write(f"bin/{mock}", f"#!/bin/sh\n{MOCKS[mock]}\n".encode()).chmod(0o755)
        (self.dir / "bin").mkdir(exist_ok=True)
        for tool in ("bash", "dirname", "env", "nproc", "readlink"):
            (self.dir / "bin" / tool).symlink_to(shutil.which(tool))
        return subprocess.run(["bash", "-euc", f". scripts/common.sh; install_packages {groups}"],
                              cwd=self.dir, env={"PATH": str(self.dir / "bin")}, text=True,
                              stdin=subprocess.DEVNULL, capture_output=True)

    def test_only_what_the_group_lacks_is_installed(self):
        done = self.install("build", MOCKS)
        calls = (self.dir / "calls").read_text()
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertRegex(calls, r" install .*recommends lacks-command lacks-file\n\Z")
        self.assertEqual("sudo" in calls, os.geteuid() != 0)

    def test_nothing_missing_is_silent(self):
        done = self.install("lint", MOCKS)
        self.assertEqual((done.returncode, done.stdout, done.stderr), (0, "", ""))
        self.assertFalse((self.dir / "calls").exists())

    def test_other_systems_are_told_what_is_missing(self):
        done = self.install("build test")
        self.assertEqual(done.returncode, 1)
        self.assertRegex(done.stderr, r": lacks-command lacks-file lacks-module\n\Z")

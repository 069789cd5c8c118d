"""How the scripts deal with missing packages, on a mock system with a mock apt-get.

Also what the runner does about a test that lacks something.
"""

import os
import shutil
import subprocess
import sys

from harness.command import ROOT, CommandTest

PACKAGES = """\
# group package provides
build present bash /
build lacks-command bash no-such-command

build lacks-file /no/such/file
test lacks-module no-such-module.pc
qemu first no-such-command
qemu second no-such-command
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

    def test_one_package_of_a_group(self):
        self.install("qemu/second", MOCKS)
        self.assertRegex((self.dir / "calls").read_text(), r"recommends second\n\Z")

    def test_services_are_left_to_stand_ins(self):
        self.install("build", MOCKS)
        self.assertIn(f" DPkg::Path={self.dir}/scripts/no-services:",
                      (self.dir / "calls").read_text())

    def test_a_test_gets_its_own_packages_and_not_those_of_others(self):
        needs = subprocess.check_output(
            ["bash", "-euc", ". scripts/common.sh; test_needs $(list_tests tests/cli/watching)"],
            cwd=ROOT, text=True).split()
        self.assertLessEqual({"test/nginx", "test/python3-xxhash"}, set(needs))
        self.assertNotIn("test/chromium", needs)


class Runner(CommandTest):
    def run_test(self, head, body="pass"):
        test = self.write("a.py", f"{head}\nimport subprocess, unittest\n"
                                  f"class A(unittest.TestCase):\n def test(self): {body}".encode())
        return subprocess.run([sys.executable, "-B", ROOT / "tests/tap.py", test], text=True,
                              env={**self.env, "CI": "true"}, stdout=subprocess.PIPE,
                              stderr=subprocess.STDOUT)

    def test_undeclared_package_fails(self):
        for package, body in (
                ("golang-go", "subprocess.run('go version', shell=True, check=True)"),
                ("elfutils", "subprocess.run(['eu-stack', '-V'], env={'PATH': '/usr/bin'})"),
                ("nginx", "subprocess.run(['env', '/usr/sbin/nginx', '-v'])"),
                ("libc6-arm64-cross", "open('/usr/aarch64-linux-gnu/lib/libc.so.6')")):
            with self.subTest(package):
                done = self.run_test("", body)
                self.assertEqual(done.returncode, 1)
                self.assertIn(f'add {package} to "# Needs:" in a.py', done.stdout)

    def test_unknown_package_fails(self):
        done = self.run_test("# Needs: no-such-package")
        self.assertEqual(done.returncode, 1)
        self.assertIn("no-such-package", done.stdout)

    def test_ci_accepts_only_a_skip_that_is_not_applicable(self):
        done = self.run_test("from harness.command import *; raise NotApplicable('why')")
        self.assertRegex(done.stdout, r"\Aok 1 - \S+ # SKIP why\n1..1\n\Z")
        self.assertRegex(self.run_test("", "self.skipTest('why')").stdout, r"\Anot ok 1 ")

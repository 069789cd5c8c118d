"""JIT code in shared memory is shown as that in private memory is."""
# Needs: gdb

import platform
import subprocess
import unittest

from harness.kernel import AS_NOBODY
from harness.programs import MAIN, ProfileTest
from harness.targets import StackTest, program

KINDS = "anonymous", "memfd", "sysv"


@unittest.skipUnless(platform.machine() == "x86_64", "the program's code is for x86-64")
class SharedCode(ProfileTest, StackTest):
    start = StackTest.start

    def test_profile_has_one_frame(self):
        for kind in KINDS:
            with self.subTest(kind):
                summary, stacks = self.profile("--", program("shared_code.c"), kind)
                in_code = self.assert_stacks(stacks, r";main_\[fp\];[^;]+$",
                                             rf"a.out;{MAIN}_\[fp\];\[unknown\]")
                self.assertGreater(in_code, summary["samples"] / 2)

    def test_stack_has_no_file(self):
        for kind in KINDS:
            pid = str(self.start(*AS_NOBODY, program("shared_code.c"), kind).pid)
            subprocess.run(["gcore", "-o", self.dir / "core", pid], check=True,
                           env={"PATH": "/usr/bin:/bin"}, capture_output=True)
            for args, wrapper in ([pid], ()), ([pid], AS_NOBODY), (["--core", f"core.{pid}"], ()):
                with self.subTest(kind, args=args, is_root=not wrapper):
                    [thread] = self.stacks(*args, wrapper=wrapper)
                    names = [frame["function"] for frame in thread["frames"]]
                    frame = thread["frames"][names.index("main") - 1]
                    self.assertEqual((frame["path"], frame["name"], frame["offset"]),
                                     (None, None, frame["address"]))

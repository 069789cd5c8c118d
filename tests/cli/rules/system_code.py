"""The hand-written code of Debian's libraries, and of the running kernel's vDSO."""
# Needs: libc6-arm64-cross libgcrypt20 libssl3t64 musl-tools

import ctypes
import json
import re
from pathlib import Path

from harness.inputs import ARM_LIBC, LIBC
from harness.recipes import RulesTest, addresses

LOADER = LIBC.with_name("ld-linux-x86-64.so.2")
MUSL = Path("/lib/x86_64-linux-musl/libc.so")

# file: answers that some of its rows must have
LIBRARIES = {
    LOADER: [r"cfa=rbx\+\d+ ra=\[cfa-8\] fp=same", "unsupported sp"],
    LIBC.with_name("libgcc_s.so.1"): [r"cfa=rcx\+8 .*"],
    LIBC.with_name("libgcrypt.so.20"): [r"cfa=\[rsp\+\d+\]\+\d+ .*"],
    LIBC.with_name("libcrypto.so.3"): [r"cfa=\[rsp\+8\+r9\*8\]\+8 .*", r"cfa=\[rsp\+\d+\]\+56 .*",
                                       r"cfa=rax\+8 .*", r"cfa=r11\+8 .*"],
}

# (file, exported function, an answer within its first bytes)
FUNCTIONS = [
    (LIBC, "vfork", "cfa=rsp+0 ra=rdi fp=same"),
    (LIBC, "clone", "stop"),
    (ARM_LIBC, "clone", "stop"),
]
FIRST_BYTES = 96

SIGRETURN = bytes.fromhex("48c7c00f000000 0f05")


def own_vdso():
    line = re.search(r"^(\w+)-(\w+) .*\[vdso\]$", Path("/proc/self/maps").read_text(), re.M)
    start, end = int(line[1], 16), int(line[2], 16)
    return ctypes.string_at(start, end - start)


class SystemCode(RulesTest):
    def test_libraries(self):
        for elf, patterns in LIBRARIES.items():
            with self.subTest(elf.name):
                answers = "\n".join({answer for *_, answer in self.assert_exact(elf)})
                for pattern in patterns:
                    self.assertRegex(answers, f"(?m)^{pattern}$")

    def test_functions(self):
        for elf, name, answer in FUNCTIONS:
            with self.subTest(f"{elf} {name}"):
                start = addresses(elf, "-D")[name]
                self.assertIn(answer, self.answers(elf, range(start, start + FIRST_BYTES)))

    def test_the_loader_tracks_rbx(self):
        self.assertRegex(self.deltac("dump", "--long", LOADER).stdout,
                         r"cfa=rbx\+(\d+) ra=\[cfa-8\] fp=same rbx=\[cfa-\1\]")

    def test_signal_returns(self):
        """In both libraries, the code's addresses are its file offsets."""
        for elf, answer in ((LIBC, "signal"), (MUSL, "signal inferred")):
            with self.subTest(str(elf)):
                at = elf.read_bytes().index(SIGRETURN)
                self.assertEqual(self.answers(elf, [at - 1, at, at + 7], options=()), [answer] * 3)

    def test_vdso(self):
        copy = self.write("vdso", own_vdso())
        built, = json.loads(self.deltac("build", "--vdso", "--no-infer", "--json").stdout)["files"]
        self.assertEqual(self.stored_blobs(), {Path(built["blob"])})
        self.assertEqual(self.rows(built["blob"]), self.assert_exact(copy))

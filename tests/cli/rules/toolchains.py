"""What compilers, linkers and objcopy make of small programs is found and compiled exactly."""
# Needs: binutils-aarch64-linux-gnu binutils-gold gcc-aarch64-linux-gnu libc6-dev-arm64-cross lld
# Needs: llvm musl-tools

import re
import shutil
import subprocess

from harness.recipes import (AFTER_PUSH, AT_ENTRY, ONLY_DEBUG_FRAME, SHARED, RulesTest, addresses,
                             make)
from witness.readelf import AARCH64, machine_of

HELLO = "gcc -O2 hello.c"
DEBUG_HELLO = f"gcc {ONLY_DEBUG_FRAME} hello.c"
IBT_HELLO = "gcc -O2 -fcf-protection -Wl,-z,ibtplt hello.c"
LLD_HELLO = "gcc -O2 -fuse-ld=lld hello.c"
UNTERMINATED = "gcc -O2 -shared -fPIC -nostartfiles hello.c"
EMPTY_FDE = f"clang -O2 {SHARED} -fuse-ld=lld shapes.c"
SHAPES = f"gcc -O2 {SHARED} shapes.c"
ARM_GCC = "aarch64-linux-gnu-gcc -O2 -shared -fPIC"
ARM_CLANG = f"clang --target=aarch64-linux-gnu -O2 {SHARED} -fuse-ld=lld"
NO_SECTIONS = "llvm-objcopy --strip-sections a.out"

# name: (recipe, a function that must have a rule)
PROGRAMS = {
    "FDEs out of order": (HELLO, "main"),
    "no .eh_frame_hdr": (f"{HELLO} -Wl,--no-eh-frame-hdr", "main"),
    "static": (f"{HELLO} -static", "main"),
    "static PIE": (f"{HELLO} -static-pie", "main"),
    "no terminator": (UNTERMINATED, "main"),
    "gold": (f"{HELLO} -fuse-ld=gold", "main"),
    "lld": (LLD_HELLO, "main"),
    "IBT": (IBT_HELLO, "main"),
    "above 4 GiB": (f"{HELLO} -shared -fPIC -Wl,-Ttext-segment=0x7000000000", "main"),
    ".debug_frame": (DEBUG_HELLO, "main"),
    "both sections": ("clang -O2 -g -fforce-dwarf-frame hello.c", "main"),
    "SFrame alongside": (f"{HELLO} -Wa,--gsframe", "main"),
    "64-bit DWARF": (f"clang {ONLY_DEBUG_FRAME} -gdwarf64 hello.c", "main"),
    "CIE versions 1 and 3": (f"{HELLO} -fno-dwarf2-cfi-asm", "main"),
    "8-byte pointers": ("clang -O2 -mcmodel=large hello.c", "main"),
    "FDE of range 0": (EMPTY_FDE, "after_empty"),
    "FDE at address 0": (f"{DEBUG_HELLO} '-DPADDING=\"20000\"' -ffunction-sections "
                         "-Wl,--gc-sections", "main"),
    "folded functions": (f"gcc {ONLY_DEBUG_FRAME} -O1 {SHARED} -ffunction-sections -fuse-ld=gold "
                         "-Wl,--icf=all shapes.c", "twins"),
    "function over 64 KiB": (SHAPES, "long_function"),
    "musl": ("musl-gcc -O2 -static hello.c", "main"),
    "aarch64 PAC and BTI": (f"{ARM_GCC} -mbranch-protection=standard frame.c", "framed"),
    "aarch64 B key": (f"{ARM_GCC} -mbranch-protection=pac-ret+b-key frame.c", "framed"),
    "aarch64 clang": (f"{ARM_CLANG} frame.c", "framed"),
    "aarch64 .debug_frame": (f"{ARM_GCC} {ONLY_DEBUG_FRAME} -fno-unwind-tables frame.c", "framed"),
}

# name: (recipe, a change that must keep its rules)
REWRITES = {
    "no section headers": (HELLO, NO_SECTIONS),
    "no section headers, lld": (LLD_HELLO, NO_SECTIONS),
    "no section headers or terminator": (UNTERMINATED, NO_SECTIONS),
    "no section headers, an FDE unlisted": (EMPTY_FDE, NO_SECTIONS),
    "no section headers, aarch64": (f"{ARM_GCC} hello.c", NO_SECTIONS),
    **{method: (DEBUG_HELLO, f"objcopy --compress-debug-sections={method} a.out")
       for method in ("zlib", "zlib-gnu", "zstd")},
}

# name: (recipe, an answer that some row must have)
SHAPED = {
    "realigned, body": (SHAPES, r"cfa=\[rbp-\d+\]\+0 ra=\[cfa-8\] fp=\[rbp\+0\]"),
    "realigned, prologue": (SHAPES, r"cfa=r10\+0 .*"),
    "stack probes": (f"gcc -O2 {SHARED} -fstack-clash-protection -DSIZE=200000 frame.c",
                     r"cfa=r11\+\d{6} .*"),
    "x30 without x29": (f"{ARM_GCC} -fomit-frame-pointer frame.c",
                        r"cfa=sp\+48 ra=\[cfa-48\] fp=same"),
}

# name: (recipe, section, the answers at some offsets into it)
STUBS = {
    "lazy": (HELLO, ".plt", {0: AFTER_PUSH, 6: "cfa=rsp+24 ra=[cfa-8] fp=same", 16: "plt"}),
    "IBT": (IBT_HELLO, ".plt", {16: AT_ENTRY, 24: AT_ENTRY, 25: AFTER_PUSH, 32: AT_ENTRY}),
    ".plt.got": (HELLO, ".plt.got", {0: AT_ENTRY, 7: AT_ENTRY}),
    ".plt.sec": (IBT_HELLO, ".plt.sec", {0: AT_ENTRY, 11: AT_ENTRY}),
    "lld": (LLD_HELLO, ".plt", {0: "none", 16: "none"}),
    "aarch64": (f"{ARM_GCC} frame.c", ".plt", {0: "none", 32: "none"}),
    "_init": (HELLO, ".init", {0: "none"}),
    "_fini": (HELLO, ".fini", {0: "none"}),
}

# recipe: the cause that is given
REFUSED = {
    "gcc -c frame.c -o a.out": "relocatable",
    f"gcc -m32 {SHARED} frame.c": "32-bit i386",
    f"gcc -mx32 {SHARED} frame.c": "x32",
    f"clang --target=riscv64-linux-gnu -mno-relax {SHARED} -fuse-ld=lld frame.c": "RISC-V",
    f"clang --target=aarch64_be-linux-gnu {SHARED} -fuse-ld=lld frame.c": "big-endian aarch64",
    f"{DEBUG_HELLO}; objcopy --only-keep-debug a.out": "separate debug file",
}


def section_place(elf, name):
    """A section's address and file offset."""
    listing = subprocess.check_output(["readelf", "-SW", elf], text=True)
    match = re.search(rf"\] {re.escape(name)} +\w+ +(\w+) (\w+)", listing)
    return int(match[1], 16), int(match[2], 16)


class Toolchains(RulesTest):
    def test_programs(self):
        for name, (recipe, function) in PROGRAMS.items():
            with self.subTest(name):
                elf = make(recipe)
                self.assert_exact(elf)
                entry = "cfa=sp+0 ra=x30 fp=same" if machine_of(elf) == AARCH64 else AT_ENTRY
                self.assert_answers(elf, addresses(elf), {function: entry})

    def test_rewrites(self):
        for name, (recipe, change) in REWRITES.items():
            with self.subTest(name):
                original = make(recipe)
                changed = make(change, original)
                self.assertNotEqual(changed.read_bytes(), original.read_bytes())
                self.assert_exact(changed, twin=original)

    def test_header_without_search_table(self):
        original = make(HELLO)
        data = bytearray(make(NO_SECTIONS, original).read_bytes())
        _, header = section_place(original, ".eh_frame_hdr")
        data[header + 2:header + 4] = b"\xff\xff"
        self.assert_exact(self.write("no-table", data), twin=original)

    def test_shapes(self):
        for name, (recipe, pattern) in SHAPED.items():
            with self.subTest(name):
                rows = self.assert_exact(make(recipe))
                self.assertRegex("\n".join(answer for *_, answer in rows), f"(?m)^{pattern}$")

    def test_stubs(self):
        for name, (recipe, section, expected) in STUBS.items():
            with self.subTest(name):
                start, _ = section_place(make(recipe), section)
                self.assert_answers(make(recipe), {at: start + at for at in expected}, expected)

    def test_both_sections_are_merged(self):
        elf = make(DEBUG_HELLO)
        self.assert_answers(elf, addresses(elf), {
            "_start": "stop eh_frame", "main": f"{AT_ENTRY} debug_frame",
            "frame_dummy": "none"}, ("--no-infer", "--long"))

    def test_eh_frame_outranks_a_stale_debug_frame(self):
        both = f"clang -O2 -g -fforce-dwarf-frame {SHARED} frame.c"
        mixed = make(f"{both} -DSIZE=64 -o old; objcopy --dump-section .debug_frame=stale old;"
                     f"{both}; objcopy --update-section .debug_frame=stale a.out")
        self.assert_exact(mixed, twin=make(both))

    def test_folded_functions(self):
        elf = make(PROGRAMS["folded functions"][0])
        listing = subprocess.check_output(["readelf", "--debug-dump=frames", elf], text=True)
        starts = re.findall(r" FDE .* pc=(\w+)", listing)
        self.assertLess(len(set(starts)), len(starts))
        self.assertEqual(self.build(elf, "one").read_bytes(), self.build(elf, "two").read_bytes())

    def test_high_addresses_cost_no_pages_below(self):
        self.assertEqual(self.info(make(PROGRAMS["above 4 GiB"][0]))["pages"], 1)

    def test_no_code(self):
        for flags in (SHARED, f"{SHARED} $(gcc -print-file-name=crtendS.o)"):
            with self.subTest(flags):
                elf = make(f"echo 'const int x = 1;' >data.c; gcc data.c {flags}")
                self.assertEqual(self.rows(elf), [])

    def test_refusals(self):
        for recipe, cause in REFUSED.items():
            with self.subTest(cause):
                self.assert_refused(["build", make(recipe)], make(recipe), cause)

    def test_a_folder_run_skips_what_would_be_refused(self):
        (self.dir / "tree").mkdir()
        for number, recipe in enumerate([*REFUSED, HELLO]):
            shutil.copy(make(recipe), self.dir / "tree" / str(number))
        self.assertIn(f"1 built, 0 up to date, {len(REFUSED)} skipped, 0 failed",
                      self.deltac("build", "tree").stdout)

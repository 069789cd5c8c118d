"""A file past a limit, or one that only claims to be huge, is refused in little memory."""
# Needs: llvm

import os
import struct
from functools import cache

from harness.command import DELTAC
from harness.inputs import assemble, patched, section_bounds
from harness.recipes import (AFTER_PUSH, AT_ENTRY, ONLY_DEBUG_FRAME, RulesTest, addresses, make,
                             with_records)

MIB = 1 << 20
SECTION_LIMIT = 512 * MIB
ROW_LIMIT = 1 << 25
NESTING_LIMIT = 1024
P_FILESZ = 32
PT_LOAD, PT_GNU_EH_FRAME, PF_X = 1, 0x6474e550, 1

HELLO = f"gcc {ONLY_DEBUG_FRAME} hello.c"


@cache
def within(mebibytes):
    """A wrapper that limits the address space. ASan reserves terabytes, so it gets none."""
    if b"__asan_init" in DELTAC.read_bytes():
        return ()
    return ("sh", "-c", f'ulimit -v {mebibytes * 1024} && exec "$@"', "sh")


def with_section_size(elf, name, size):
    data = elf.read_bytes()
    fields = data.rindex(struct.pack("<QQ", *section_bounds(elf, name)))
    return patched(data, fields + 8, struct.pack("<Q", size))


def with_segment_size(elf, kind, flags, size):
    data = elf.read_bytes()
    start, stride, count = struct.unpack_from("<32xQ14xHH", data)
    header = next(at for at in range(start, start + stride * count, stride)
                  if struct.unpack_from("<I", data, at) == (kind,) and data[at + 4] & flags)
    return patched(data, header + P_FILESZ, struct.pack("<QQ", size, size))


def with_decompressed_size(method, size):
    elf = make(f"objcopy --compress-debug-sections={method} a.out", make(HELLO))
    if method == "zlib-gnu":
        at, field = section_bounds(elf, ".zdebug_frame")[0] + 4, struct.pack(">Q", size)
    else:
        at, field = section_bounds(elf, ".debug_frame")[0] + 8, struct.pack("<Q", size)
    return patched(elf.read_bytes(), at, field)


def with_rows(count):
    """One function whose CFA changes at every byte."""
    cie = "14000000 ffffffff 01 00 01 78 10 0c0708 9001 000000000000"
    program = bytes.fromhex("0e08 41 0e10 41") * (count // 2)
    elf = assemble(f"start: .fill {count}, 1, 0x90\n")
    fde = struct.pack("<IIQQ", 20 + len(program), 0, addresses(elf)["start"], count)
    elf.with_name("table").write_bytes(bytes.fromhex(cie) + fde + program)
    return make(f"objcopy --add-section .debug_frame={elf.with_name('table')} {elf} a.out")


class Limits(RulesTest):
    def assert_past(self, elf, cause, mebibytes=64):
        self.assert_refused(["build", "-j1", elf], elf, cause, wrapper=within(mebibytes))
        self.assertEqual(self.stored_blobs(), set())

    def test_inference_takes_less_than_twice_the_code(self):
        """The 40 MiB of code have no CFI. The limit allows 32 MiB for the program itself."""
        elf = assemble(f".type f, @function; f: push %rbx; .fill {8 * MIB}, 5, 0x05\n"
                       "last: pop %rbx; ret\n")
        self.deltac("build", "-qj1", elf, wrapper=within(2 * 40 + 32))
        self.assert_answers(elf, addresses(elf), {"last": f"{AFTER_PUSH} inferred"}, ())

    def test_claims(self):
        elf = make(HELLO)
        bare = make("llvm-objcopy --strip-sections a.out", elf)
        for name, data, cause in [
            *((f"{section} of {size} bytes", with_section_size(elf, section, size), cause)
              for section in (".eh_frame", ".debug_frame")
              for size, cause in ((SECTION_LIMIT, "past its end|more bytes than the file has"),
                                  (SECTION_LIMIT + 1, "limit of 512 MiB"),
                                  ((1 << 64) - 1, "limit of 512 MiB"))),
            *((f"{method} that gives {size} bytes", with_decompressed_size(method, size), cause)
              for method in ("zlib", "zlib-gnu", "zstd")
              for size, cause in ((SECTION_LIMIT, "damaged"), (1, "damaged"),
                                  (SECTION_LIMIT + 1, "decompressed size.*limit of 512 MiB"))),
            ("code", with_segment_size(elf, PT_LOAD, PF_X, 1 << 40), "past its end"),
            ("search table", with_segment_size(bare, PT_GNU_EH_FRAME, 0xff, 1 << 40), "limit"),
        ]:
            with self.subTest(name):
                self.assert_past(self.write("claims", data), cause)

    def test_a_section_that_is_really_too_large(self):
        elf = self.write("large", with_section_size(make(HELLO), ".eh_frame", 600 * MIB))
        os.truncate(elf, 601 * MIB)
        self.assert_past(elf, r"\.eh_frame.*limit of 512 MiB")

    def test_a_code_section_that_claims_too_much(self):
        elf = self.write("claims", with_section_size(make(HELLO), ".text", 1 << 60))
        self.deltac("build", "-j1", elf, "-o", "blob", wrapper=within(64))
        self.assertLess(self.info("blob")["coverage"]["code_bytes"], elf.stat().st_size)

    def test_more_rows_than_any_real_file(self):
        count = 3_000_000
        elf = with_rows(count)
        self.deltac("build", "-j1", elf, "-o", "blob", wrapper=within(256))
        end = addresses(elf)["start"] + count
        self.assertEqual(self.answers("blob", [end - 2, end - 1, end]),
                         [AT_ENTRY, AFTER_PUSH, "none"])

    def test_a_table_that_compresses_very_well(self):
        elf = with_rows(100_000)
        for method in ("zlib", "zlib-gnu", "zstd"):
            with self.subTest(method):
                packed = make(f"objcopy --compress-debug-sections={method} a.out", elf)
                self.assertLess(packed.stat().st_size, elf.stat().st_size - 250_000)
                self.assertEqual(self.rows(packed), self.rows(elf))

    def test_a_table_that_dwarfs_its_file(self):
        for method in ("zlib", "zlib-gnu", "zstd"):
            with self.subTest(method):
                elf = make("objcopy --dump-section .debug_frame=table a.out; truncate -s 8M table; "
                           "objcopy --update-section .debug_frame=table a.out; "
                           f"objcopy --compress-debug-sections={method} a.out", make(HELLO))
                self.assert_past(elf, "limit of 64 times")

    def test_too_many_rows(self):
        self.assert_past(with_rows(ROW_LIMIT + 2), "limit.* rows|rows.* limit", mebibytes=1024)

    def test_state_nesting(self):
        for depth, answer in ((NESTING_LIMIT, AFTER_PUSH),
                              (NESTING_LIMIT + 1, "unsupported nesting"),
                              (1_000_000, "unsupported nesting")):
            with self.subTest(depth):
                elf = with_records(PROGRAM=f".fill {depth}, 1, 0x0a")
                done = self.deltac("build", "-j1", elf, "-o", "blob", wrapper=within(64))
                self.assertEqual("limit of 1024" in done.stderr, depth > NESTING_LIMIT)
                self.assert_answers("blob", addresses(elf),
                                    {"middle_body": answer, "last_body": AFTER_PUSH})

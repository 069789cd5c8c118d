"""Files with as many headers or records as they can hold compile like any other.

They also show up any step that looks through all of them for each one.
"""

import struct

from harness.recipes import AT_ENTRY, RulesTest

MOST = 65000
CODE = 0x10000000
PT_LOAD, PF_R, PF_RX = 1, 4, 5
SHT_PROGBITS, SHT_STRTAB, SHF_ALLOC_EXEC = 1, 3, 6
HEADER_BYTES = 64

NAMES = b"\0.debug_frame\0"
CIE = bytes.fromhex("14000000 ffffffff 01 00 01 78 10 0c0708 9001 000000000000")
SIGRETURN = bytes.fromhex("48c7c00f000000 0f05")


def fde(start, size, program=b""):
    return struct.pack("<IIQQ", 20 + len(program), 0, start, size) + program


def save_rbp(slot):
    """DW_CFA_offset, with an operand of three bytes."""
    return bytes([0x86, slot & 0x7f | 0x80, slot >> 7 & 0x7f | 0x80, slot >> 14])


def load(flags, offset, vaddr, size):
    return struct.pack("<II6Q", PT_LOAD, flags, HEADER_BYTES + offset, vaddr, vaddr, size, size, 1)


def section(name, kind, flags, vaddr, offset, size):
    return struct.pack("<II4Q24x", name, kind, flags, vaddr, HEADER_BYTES + offset, size)


def elf(code, segments, frames, names=NAMES, empty_sections=0):
    """The offsets of the segments count from the code."""
    sections = [
        bytes(64),
        section(0, SHT_STRTAB, 0, 0, len(code) + len(frames), len(names)),
        section(0, SHT_PROGBITS, SHF_ALLOC_EXEC, CODE, 0, len(code)),
        *[section(0, SHT_PROGBITS, 0, 0, 0, 0)] * empty_sections,
        section(1, SHT_PROGBITS, 0, 0, len(code), len(frames)),
    ]
    body = code + frames + names
    segments_at = HEADER_BYTES + len(body)
    header = struct.pack("<16sHHIQQQI6H", b"\x7fELF\2\1\1", 3, 62, 1, 0, segments_at,
                         segments_at + 56 * len(segments), 0, HEADER_BYTES, 56, len(segments), 64,
                         len(sections), 1)
    return header + body + b"".join(segments + sections)


class Crowded(RulesTest):
    def test_many_segments_and_short_functions(self):
        count, size = 200_000, len(SIGRETURN)
        code = bytes(size * (count - 1)) + SIGRETURN
        segments = [load(PF_R, 0, at, 1) for at in range(MOST)] + [load(PF_RX, 0, CODE, len(code))]
        frames = CIE + b"".join(fde(CODE + size * i, size) for i in range(count))
        end = CODE + len(code)
        self.assertEqual(self.rows(self.write("crowded", elf(code, segments, frames))),
                         [(CODE, end - size, AT_ENTRY), (end - size, end, "signal")])

    def test_segments_that_overlap_and_are_out_of_order(self):
        code = b"\x90" * 4 + SIGRETURN + b"\x90" * 3
        segments = [load(PF_RX, 4, CODE + 4, 12), load(PF_RX, 1, CODE + 1, 1),
                    load(PF_RX, 0, CODE, 8)]
        frames = CIE + fde(CODE, 4) + fde(CODE + 4, len(SIGRETURN))
        self.assertEqual(self.rows(self.write("overlap", elf(code, segments, frames))),
                         [(CODE, CODE + 4, AT_ENTRY), (CODE + 4, CODE + 13, "signal")])

    def test_many_sections_and_a_name_without_end(self):
        data = elf(b"\xc3", [load(PF_RX, 0, CODE, 1)], CIE + fde(CODE, 1),
                   names=NAMES + b"x" * (8 << 20), empty_sections=MOST)
        self.assertEqual(self.rows(self.write("crowded", data)), [(CODE, CODE + 1, AT_ENTRY)])

    def one_function(self, size, program):
        return self.write("crowded", elf(bytes(size), [load(PF_RX, 0, CODE, size)],
                                         CIE + fde(CODE, size, program)))

    def test_more_sets_of_register_rules_than_are_cached(self):
        slots = [*range(2, 3000)] * 2
        file = self.one_function(len(slots), b"".join(save_rbp(slot) + b"\x41" for slot in slots))
        self.assertEqual(self.rows(file),
                         [(CODE + i, CODE + i + 1, f"cfa=rsp+8 ra=[cfa-8] fp=[cfa-{8 * slot}]")
                          for i, slot in enumerate(slots)])

    def test_sets_of_register_rules_have_a_limit(self):
        file = self.one_function(1, b"".join(map(save_rbp, range(1 << 20))))
        self.assert_refused(["build", file], file, "past the limit")

"""Core files, written from their parts in the layout that the kernel uses."""

import struct

ET_CORE, PT_LOAD, PT_NOTE, PF_X, PF_W, PF_R, PN_XNUM = 4, 1, 4, 1, 2, 4, 0xffff
NT_PRSTATUS, NT_PRPSINFO, NT_AUXV, NT_FILE = 1, 3, 6, 0x46494c45
AT_EXECFN, AT_SYSINFO_EHDR = 31, 33
MACHINES = {"x86_64": 62, "aarch64": 183}
SEGMENT = struct.Struct("<IIQQQQQQ")
PAGE = 4096


def note(kind, value):
    return struct.pack("<III8s", 5, len(value), kind, b"CORE") + value + bytes(-len(value) % 4)


def thread_note(machine, tid, pc, sp, fp=0, link=0):
    registers = ([*[0] * 29, fp, link, sp, pc, 0] if machine == "aarch64" else
                 [*[0] * 4, fp, *[0] * 11, pc, 0, 0, sp, *[0] * 7])
    return note(NT_PRSTATUS, struct.pack(f"<32xI76x{len(registers)}Q8x", tid, *registers))


def process_note(pid, name):
    return note(NT_PRPSINFO, struct.pack("<24xI12x16s80x", pid, name))


def auxv_note(stack_top, vdso=0):
    return note(NT_AUXV, struct.pack("<6Q", AT_EXECFN, stack_top, AT_SYSINFO_EHDR, vdso, 0, 0))


def files_note(files):
    """Each is (address, size, path), and is mapped from its start."""
    return note(NT_FILE, b"".join([
        struct.pack("<2Q", len(files), PAGE),
        *(struct.pack("<3Q", start, start + size, 0) for start, size, _ in files),
        *(path + b"\0" for _, _, path in files)]))


def core_file(machine, notes, memory, extended=False):
    """Memory is a list of (address, flags, bytes). An extended count is in a last section."""
    count = 1 + len(memory)
    at = 64 + count * SEGMENT.size
    table = [SEGMENT.pack(PT_NOTE, 0, at, 0, 0, len(notes), 0, 4)]
    at += len(notes)
    for address, flags, data in memory:
        table.append(SEGMENT.pack(PT_LOAD, flags, at, address, 0, len(data), len(data) or PAGE, 1))
        at += len(data)
    extended |= count >= PN_XNUM
    header = struct.pack("<16sHHIQQQI6H", b"\x7fELF\2\1\1", ET_CORE, MACHINES[machine], 1, 0, 64,
                         at * extended, 0, 64, SEGMENT.size, PN_XNUM if extended else count,
                         64 * extended, extended, 0)
    return b"".join([header, *table, notes, *(data for _, _, data in memory),
                     struct.pack("<32xQII16x", 1, 0, count) * extended])

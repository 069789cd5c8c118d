"""What the OpenTelemetry profiler's unwinder would find in pinned maps, in either layout.

Answers are in the notation of `deltac lookup`, with two more: `invalid` for the INVALID command,
and `error N` for a look-up that the unwinder would abandon with its error N.
"""

import os
import re
import struct
from functools import cache
from pathlib import Path

from . import bpf
from .ranges import Range, Tally, Verdict, compare, extend
from .readelf import X86_64, Machine

PAGES = "stack_delta_page_to_info"
RULES = "unwind_info_array"
BUCKETS = {n: f"exe_id_to_{n}_stack_deltas" for n in range(8, 24)}

PAGE_SIZE = 1 << 16
MAX_PROBES = 16
LONGEST_RUN_ON = 15

IS_COMMAND = 0x8000
COMMANDS = {0: "invalid", 1: "stop", 2: "plt", 3: "signal"}
BASE_CFA, BASE_SP, BASE_FP, BASE_LR, BASE_REG, DEREF = 1, 2, 3, 4, 5, 0x80
GENERAL_REGISTERS = {0: "rax", 9: "r9", 11: "r11", 15: "r15"}
REGISTERS_2026 = {
    "x86_64": (None, "cfa", "pc", "rsp", "rbp", None, *"rax rdi r8 r9 r11 r13 r15".split()),
    "aarch64": (None, "cfa", "pc", "sp", "x29", "x30"),
}
FRAME, DEREF_CFA, REGISTER_RA = 0x02, 0x08, 0x10
LAYOUTS = ("otel-2024", "otel-2026")
NO_PAGE, BEFORE_FIRST_DELTA = "error 4000", "error 4003"

RULE = re.compile(r"cfa=(\S+) ra=(\S+) fp=(\S+)")
SLOT = re.compile(r"\[(\w+)([-+]\d+)\]")


def expression(machine: Machine, opcode: int, param: int) -> str | None:
    base = {BASE_CFA: "cfa", BASE_SP: machine.sp, BASE_FP: machine.fp}.get(opcode & ~DEREF)
    if base and opcode & DEREF:
        return f"[{base}{param & ~7:+}]+{(param & 7) * 8}"
    if base:
        return f"{base}{param:+}"
    if opcode == BASE_REG and machine is X86_64 and param & 15 in GENERAL_REGISTERS:
        return f"{GENERAL_REGISTERS[param & 15]}{(param & ~15) // 2:+}"
    return None


@cache
def rule_text(machine: Machine, opcode: int, param: int, aux_opcode: int, aux_param: int) -> str:
    """The effect of one unwind step with an UnwindInfo record."""
    cfa = expression(machine, opcode, param)
    aux = expression(machine, aux_opcode, aux_param)
    if not cfa:
        return "error 4007"
    if machine is X86_64:
        fp = f"[{aux}]" if aux else "undefined" if opcode == BASE_FP else "same"
        return f"cfa={cfa} ra=[cfa-8] fp={fp}"

    if aux_opcode == BASE_LR:
        return f"cfa={cfa} ra=x30 fp=same"
    if not aux or aux_opcode & DEREF:
        return "error 4007"
    base, offset = aux.split("+")[0].split("-")[0], aux_param
    if aux_opcode == opcode:
        base, offset = "cfa", aux_param - param
    fp = f"[{base}{offset - 8:+}]" if aux_param == 8 else "same"
    return f"cfa={cfa} ra=[{base}{offset:+}] fp={fp}"


@cache
def rule_text_2026(machine: Machine, flags: int, base: int, param: int, aux_base: int,
                   aux_param: int) -> str:
    """The same for a record of layout otel-2026."""
    names = dict(enumerate(REGISTERS_2026[machine.name]))
    register, aux = names.get(base), names.get(aux_base)
    if not register or (aux_param and not aux):
        return "error 4007"
    cfa = f"{register}{param:+}"
    if machine is X86_64:
        if flags & DEREF_CFA:
            cfa = f"[{register}{param & ~7:+}]+{(param & 7) * 8}"
        if flags & REGISTER_RA:
            return f"cfa={cfa} ra={aux}{f'{aux_param:+}' if aux_param else ''} fp=undefined"
        fp = f"[{aux}{aux_param:+}]" if aux else "undefined" if register == "rbp" else "same"
        return f"cfa={cfa} ra=[cfa-8] fp={fp}"

    if not aux or (aux == "x30" and aux_param):
        return "error 4007"
    if aux == "x30":
        return f"cfa={cfa} ra=x30 fp=same"
    fp = f"[{aux}{aux_param - 8:+}]" if flags & FRAME else "same"
    return f"cfa={cfa} ra=[{aux}{aux_param:+}] fp={fp}"


def fp_fits(layout: str, machine: Machine, cfa: str, ra: str, fp: str) -> bool:
    """Whether some record could restore the caller's fp."""
    if machine is X86_64:
        if not ra.startswith("["):
            return False
        if fp == "same":
            return not cfa.startswith("rbp" if layout == "otel-2024" else ("rbp", "[rbp"))
        return fp.startswith(("[cfa", "[rsp", "[rbp"))
    if fp == "same":
        return True
    ra_slot, fp_slot = SLOT.fullmatch(ra), SLOT.fullmatch(fp)
    if not (ra_slot and fp_slot and int(fp_slot[2]) == int(ra_slot[2]) - 8):
        return False
    # In otel-2024, only a frame record that lies exactly at the CFA's base register.
    return layout != "otel-2024" or cfa in (f"sp{-int(fp_slot[2]):+}", f"x29{-int(fp_slot[2]):+}")


class Pins:
    """A snapshot of the maps in a pin folder. Opening inner maps takes root."""

    def __init__(self, folder: str | os.PathLike[str], machine: Machine,
                 layout: str = "otel-2024") -> None:
        self.machine = machine
        self.layout = layout
        self.maps = {name: bpf.read_pinned(Path(folder, name))
                     for name in (PAGES, RULES, *BUCKETS.values())}
        # (file key, page) -> (firstDelta, numDeltas, mapID)
        self.pages = {struct.unpack("<QQ", key): struct.unpack("<IHH", value)
                      for key, value in self.maps[PAGES].items().items()}
        # otel-2024: (opcode, fpOpcode, mergeOpcode, padding, param, fpParam)
        # otel-2026: (flags, baseReg, auxBaseReg, mergeOpcode, param, auxParam)
        self.rules = list(struct.iter_unpack("<4Bii", self.maps[RULES].values))
        self.merge_at = 2 if layout == "otel-2024" else 3
        # (bucket, file key) -> the inner map, and its (addrLow, unwindInfo) records
        self.inner = {(n, int.from_bytes(key, "little")):
                      bpf.read_by_id(int.from_bytes(value, "little"))
                      for n, name in BUCKETS.items()
                      for key, value in self.maps[name].items().items()}
        self.deltas = {where: list(struct.iter_unpack("<HH", inner.values))
                       for where, inner in self.inner.items()}

    def keys(self) -> set[int]:
        return {key for key, _ in self.pages}

    def lookup(self, key: int, address: int) -> str:
        """The unwinder's own steps, with its limits and its errors."""
        low = address % PAGE_SIZE
        if (key, address - low) not in self.pages:
            return NO_PAGE
        first, count, bucket = self.pages[key, address - low]
        if bucket not in BUCKETS:
            return "error 4001"
        if (bucket, key) not in self.deltas:
            return "error 4002"
        deltas = self.deltas[bucket, key]

        i, limit = first, first + count
        for _ in range(MAX_PROBES):
            if i == limit:
                break
            middle = (i + limit) // 2
            if middle >= len(deltas):
                return "error 4003 outside the array"
            if deltas[middle][0] > low:
                limit = middle
            else:
                i = middle + 1
        if count and i == 0:
            return BEFORE_FIRST_DELTA
        if not 0 < i <= len(deltas):
            return "error 4004"

        delta_low, info = deltas[i - 1]
        if info & IS_COMMAND:
            return COMMANDS.get(info & ~IS_COMMAND, "error 1")
        if info >= len(self.rules):
            return "error 4015"
        *codes, param, aux_param = self.rules[info]
        merge = codes[self.merge_at]
        distance = low - delta_low + (PAGE_SIZE if i == first else 0)
        if merge and distance >= merge & 0x7f:
            param += -8 if merge & 0x80 else 8
        if self.layout == "otel-2024":
            return rule_text(self.machine, codes[0], param, codes[1], aux_param)
        return rule_text_2026(self.machine, codes[0], codes[1], param, codes[2], aux_param)

    def turning_points(self, key: int, page: int) -> list[int]:
        """Every offset in a page at which `lookup` can change its answer."""
        first, count, bucket = self.pages[key, page]
        points = {0}
        for low, info in self.deltas.get((bucket, key), [])[max(first - 1, 0):first + count]:
            points.add(low)
            if info < len(self.rules):
                points.add((low + (self.rules[info][self.merge_at] & 0x7f)) % PAGE_SIZE)
        return sorted(points)

    def ranges(self, key: int) -> list[Range]:
        """The answer at every address of the file's pages."""
        ranges: list[Range] = []
        for page in sorted(page for owner, page in self.pages if owner == key):
            points = self.turning_points(key, page)
            for low, high in zip(points, [*points[1:], PAGE_SIZE]):
                answer = self.lookup(key, page + low)
                if answer != BEFORE_FIRST_DELTA:
                    extend(ranges, page + low, page + high, answer)
        return ranges

    def judge(self, want: str, got: str) -> Verdict:
        if want == "none":
            return Verdict.GAP if got in ("none", "invalid") else Verdict.WRONG
        if got == "none":
            return Verdict.MISSING
        if got == "invalid":
            return Verdict.UNSUPPORTED
        if got == want:
            return Verdict.EXACT
        wanted, found = RULE.fullmatch(want), RULE.fullmatch(got)
        if (wanted and found and wanted.group(1, 2) == found.group(1, 2) and
                found[3] in ("same", "undefined") and
                not fp_fits(self.layout, self.machine, *wanted.groups())):
            return Verdict.WITHOUT_FP
        return Verdict.WRONG

    def compare(self, key: int, expected: list[Range]) -> Tally:
        return compare(expected, self.ranges(key), self.judge, LONGEST_RUN_ON)

"""What GNU readelf says a file's rules are, in the notation of `deltac lookup`.

The rules come from readelf's interpreted table. That table prints `exp` for any expression, and
`u` both for "undefined" and for "no rule", so those cells are settled from its raw listing.
CFI that the notation cannot hold is expected to be `unsupported`, with no reason given.
"""

import os
import re
import subprocess
from bisect import bisect_right
from dataclasses import dataclass, field
from typing import Iterator

from .ranges import Range, extend

StrPath = str | os.PathLike[str]

# By DWARF register number, or "cfa": "undefined", or the text of an expression.
Notes = dict[str, str]


@dataclass(frozen=True)
class Machine:
    name: str
    registers: tuple[str, ...]  # those that the notation can name, by DWARF number
    sp: str
    fp: str


X86_64 = Machine("x86_64", (*"rax rdx rcx rbx rsi rdi rbp rsp".split(),
                            *(f"r{n}" for n in range(8, 16))), "rsp", "rbp")
AARCH64 = Machine("aarch64", (*(f"x{n}" for n in range(31)), "sp"), "sp", "x29")
MACHINES = {62: X86_64, 183: AARCH64}

RECORD_BREAK = re.compile(r"\n\n(?=[0-9a-f]{8} |Contents of )")
FDE_HEAD = re.compile(r"FDE cie=(\w+) pc=(\w+)\.\.(\w+)")
CIE_HEAD = re.compile(r'^(\w+) .* CIE "(.*)" .* ra=(\d+)')
INSTRUCTION = re.compile(r"^  DW_CFA_(\w+):? ?(?:r(\d+)(?: \(\w+\))?)? ?(.*)", re.M)
IN_REGISTER = re.compile(r"\br\d+ \((\w+)\)")

BREG = r"DW_OP_breg\d+ \((\w+)\): (-?\d+)"
ADDEND = r"(?:; DW_OP_plus_uconst: (\d+))?"
SUM = re.compile(rf"\({BREG}\)")
LOAD = re.compile(rf"\({BREG}; DW_OP_deref{ADDEND}\)")
INDEXED_LOAD = re.compile(
    rf"\({BREG}; DW_OP_breg\d+ \((\w+)\): 0; DW_OP_lit(\d+); DW_OP_mul; DW_OP_plus; "
    rf"DW_OP_deref{ADDEND}\)")
PLT = re.compile(
    r"\(DW_OP_breg7 \(rsp\): 8; DW_OP_breg16 \(rip\): 0; DW_OP_lit15; DW_OP_and; "
    r"DW_OP_lit(\d+); DW_OP_ge; DW_OP_lit3; DW_OP_shl; DW_OP_plus\)")


@dataclass
class Cie:
    machine: Machine
    is_signal: bool
    ra_column: int
    table: list[str]  # the line of column names, then the initial row
    notes: Notes
    # The answers worked out so far, by column names and then by row.
    answers: dict[str, dict[str, str]] = field(default_factory=dict)


def machine_of(path: StrPath) -> Machine:
    with open(path, "rb") as file:
        return MACHINES[int.from_bytes(file.read(20)[18:], "little")]


def records(path: StrPath, listing: str) -> Iterator[str]:
    """Each CIE, FDE and section heading of a listing, which can be too large to hold whole."""
    command = ["readelf", "-wN", f"--debug-dump={listing}", os.fspath(path)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="latin-1",
                          env={**os.environ, "LC_ALL": "C"}) as readelf:
        assert readelf.stdout
        rest = ""
        while chunk := readelf.stdout.read(1 << 16):
            *whole, rest = RECORD_BREAK.split(rest + chunk)
            yield from whole
        yield rest
    if readelf.returncode:
        raise subprocess.CalledProcessError(readelf.returncode, command)


def replay_notes(raw: str, start: int, initial: Notes) -> list[tuple[int, Notes]]:
    """The notes in force from each location of one record on."""
    notes = dict(initial)
    history = [(start, notes)]
    remembered = []
    for name, register, operands in INSTRUCTION.findall(raw):
        if name.startswith("advance_loc") or name == "set_loc":
            notes = dict(notes)
            history.append((int(operands.split()[-1], 16), notes))
        elif name == "remember_state":
            remembered.append(dict(notes))
        elif name == "restore_state" and remembered:
            notes.clear()
            notes.update(remembered.pop())
        elif name == "def_cfa_expression":
            notes["cfa"] = operands
        elif name in ("expression", "val_expression"):
            notes[register] = operands
        elif name == "undefined":
            notes[register] = "undefined"
        elif name in ("restore", "restore_extended"):
            notes[register] = initial.get(register, "")
    return history


def cfa_text(machine: Machine, cell: str, note: str) -> str | None:
    if cell != "exp":
        text = cell
    elif match := SUM.fullmatch(note):
        text = f"{match[1]}{int(match[2]):+}"
    elif match := LOAD.fullmatch(note):
        text = f"[{match[1]}{int(match[2]):+}]+{match[3] or 0}"
    elif match := INDEXED_LOAD.fullmatch(note):
        text = f"[{match[1]}{int(match[2]):+}+{match[3]}*{match[4]}]+{match[5] or 0}"
    else:
        return None
    named = all(name in machine.registers for name in re.findall(r"[a-z]\w*", text))
    return text if named else None


def saved_text(machine: Machine, cell: str, note: str) -> str | None:
    """Where the caller's value of a register is, or None if the notation cannot say."""
    if cell == "u" and note == "undefined":
        return "undefined"
    if cell in ("u", "s"):
        return "same"
    if cell.startswith(("c+", "c-")):
        return f"[cfa{cell[1:]}]"
    if cell == "exp" and (match := SUM.fullmatch(note)) and match[1] in machine.registers:
        return f"[{match[1]}{int(match[2]):+}]"
    return cell if cell in machine.registers else None


def row_answer(cie: Cie, columns: str, row: str, notes: Notes) -> str:
    """One row's answer. `plt N` stands for PLT slots whose CFA grows at byte N."""
    machine = cie.machine
    cells = dict(zip(columns.split()[1:], IN_REGISTER.sub(r"\1", row).split(), strict=True))
    fp_column = machine.registers.index(machine.fp)
    ra = saved_text(machine, cells.get("ra", "u"), notes.get(str(cie.ra_column), ""))
    fp = saved_text(machine, cells.get(machine.fp, "u"), notes.get(str(fp_column), ""))

    if ra == "undefined":
        return "stop"
    if ra == "same":
        ra = machine.registers[cie.ra_column] if cie.ra_column < len(machine.registers) else None
    if fp == machine.fp:
        fp = "same"
    # The notation takes the caller's stack pointer to be the CFA.
    if cells.get(machine.sp, "u") not in ("u", "v+0") or not ra or not fp:
        return "unsupported"
    if cells["CFA"] == "exp" and (match := PLT.fullmatch(notes["cfa"])):
        return f"plt {match[1]}" if (ra, fp) == ("[cfa-8]", "same") else "unsupported"
    cfa = cfa_text(machine, cells["CFA"], notes.get("cfa", ""))
    if not cfa or cfa.startswith(f"{machine.sp}-"):
        return "unsupported"
    return f"cfa={cfa} ra={ra} fp={fp}"


def plt_ranges(start: int, end: int, threshold: int) -> Iterator[Range]:
    if threshold == 11:
        yield start, end, "plt"
        return
    for at in range(start, end):
        yield at, at + 1, f"cfa=rsp+{16 if at % 16 >= threshold else 8} ra=[cfa-8] fp=same"


def fde_ranges(cie: Cie, start: int, end: int, table: list[str], raw: str) -> list[Range]:
    if cie.is_signal:
        return [(start, end, "signal")]
    # readelf prints no table for an FDE that adds nothing to its CIE.
    if not table and not cie.table:
        return [(start, end, "unsupported")]
    columns, *rows = table or cie.table
    starts = [int(row[:16], 16) for row in rows] if table else [start]

    if cie.notes or "expression" in raw or "undefined" in raw:
        history = replay_notes(raw, start, cie.notes)
        locations = [location for location, _ in history]
        answers = [row_answer(cie, columns, row[17:], history[bisect_right(locations, at) - 1][1])
                   for at, row in zip(starts, rows)]
    else:
        known = cie.answers.setdefault(columns, {})
        answers = [known.get(row[17:]) or
                   known.setdefault(row[17:], row_answer(cie, columns, row[17:], {}))
                   for row in rows]

    ranges: list[Range] = []
    for at, until, answer in zip(starts, [*starts[1:], end], answers):
        if answer.startswith("plt "):
            ranges += plt_ranges(at, min(until, end), int(answer[4:]))
        else:
            ranges.append((at, min(until, end), answer))
    return ranges


def fill_gaps(first: list[Range], second: list[Range]) -> list[Range]:
    """`first`, with `second` wherever `first` has nothing. Both are sorted and disjoint."""
    ends = [end for _, end, _ in first]
    added = []
    for start, end, answer in second:
        i = bisect_right(ends, start)
        while i < len(first) and first[i][0] < end:
            added.append((start, first[i][0], answer))
            start = first[i][1]
            i += 1
        added.append((start, end, answer))
    return flatten(first + added) if added else first


def flatten(ranges: list[Range]) -> list[Range]:
    """Sort and join ranges. Where they overlap, the one that starts first holds."""
    flat: list[Range] = []
    for start, end, answer in sorted(ranges, key=lambda r: r[0]):
        extend(flat, max(start, flat[-1][1]) if flat else start, end, answer)
    return flat


def expected_ranges(path: StrPath) -> list[Range]:
    """Sorted, disjoint ranges for all that the file's FDEs cover; .eh_frame wins a conflict."""
    machine = machine_of(path)
    eh_frame: list[Range] = []
    debug_frame: list[Range] = []
    section = eh_frame
    cies: dict[str, Cie] = {}

    for record, raw in zip(records(path, "frames-interp"), records(path, "frames"), strict=True):
        head, *table = record.strip("\n").split("\n")
        if match := FDE_HEAD.search(head):
            start, end = int(match[2], 16), int(match[3], 16)
            # Linkers leave the FDEs of discarded functions at address 0.
            if 0 < start < end:
                section += fde_ranges(cies[match[1]], start, end, table, raw)
        elif match := CIE_HEAD.match(head):
            notes = replay_notes(raw, 0, {})[-1][1]
            cies[match[1]] = Cie(machine, "S" in match[2], int(match[3]), table, notes)
        elif head.startswith("Contents of "):
            section = eh_frame if ".eh_frame" in head else debug_frame
    return fill_gaps(flatten(eh_frame), flatten(debug_frame))

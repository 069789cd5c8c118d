"""Where Go's machine code keeps its caller's frame pointer and return address.

Go's .debug_frame gives the CFA and little else that is true, so each function's disassembly is
followed from its entry, noting which registers and stack slots hold those two values.
"""

import ctypes
import re
import subprocess
from typing import Callable, Iterator

from .readelf import StrPath, machine_of

Instruction = tuple[int, str, str]  # address, mnemonic, operands

# ("fp" or "ra", a place that holds it); a place is a register, or an offset from the CFA.
Holders = frozenset[tuple[str, str | int]]
X86_ENTRY: Holders = frozenset([("fp", "rbp"), ("ra", -8)])
OWN_STACK = ("stack", "own")  # held until sp is switched to another
ARM_ENTRY: Holders = frozenset([("fp", "x29"), ("ra", "x30"), OWN_STACK])

FUNCTION = re.compile(r"^\w+ <(.*)>:\n((?:.+\n)+)", re.M)
INSTRUCTION = re.compile(r"^ *(\w+):\t(\S+)(.*?)(?:# .*|//.*)?$", re.M)
TARGET = re.compile(r"\b([0-9a-f]+) <")
X86_SLOT = re.compile(r"(-?0x\w+)?\(%rsp\)")
SP_SUM = re.compile(r"\$(\w+),%rsp|sp, sp, #(\w+)(, lsl #12)?")
ARM_MEMORY = re.compile(r"(.*), \[(\w+)(?:, #(-?\d+))?\](!?)")
ARM_WRITEBACK = re.compile(r"\[sp, #(-?\d+)\]!|\[sp\], #(-?\d+)")
ARM_SUM = re.compile(r"(\w+), (sp|x20|x29), (?:#(\w+)|x27)(, lsl #12)?")
ARM_NO_RESULT = re.compile(r"st|cm[pn]|ccm[pn]|tst|[ct]bn?z|b$|b\.|br$|ret$")
ENDS = ("jmp", "ret", "int3", "ud2", "b", "br", "udf", ".inst")


def functions(path: StrPath) -> Iterator[tuple[str, list[Instruction]]]:
    objdump = f"{machine_of(path).name}-linux-gnu-objdump"
    listing = subprocess.check_output([objdump, "-d", "--no-show-raw-insn", path], text=True)
    for name, body in FUNCTION.findall(listing):
        yield name, [(int(at, 16), mnemonic, operands.strip())
                     for at, mnemonic, operands in INSTRUCTION.findall(body)]


def copy(held: Holders, source: str | int | None, target: str | int) -> Holders:
    return frozenset([*((value, place) for value, place in held if place != target),
                      *((value, target) for value, place in held if place == source)])


def step_x86_64(held: Holders, code: list[Instruction], i: int, depth: int) -> Holders:
    def place(operand: str) -> str | int:
        slot = X86_SLOT.fullmatch(operand)
        return int(slot[1] or "0", 16) - depth if slot else operand.replace("%e", "%r")[1:]

    _, mnemonic, operands = code[i]
    source, _, target = operands.rpartition(",")
    if operands == "%rbp" and mnemonic in ("push", "pop"):
        return copy(held, "rbp", -depth - 8) if mnemonic == "push" else copy(held, -depth, "rbp")
    if mnemonic == "leave":
        return copy(held, -16, "rbp")
    if mnemonic == "mov" and "%rbp" in (source, target):
        return copy(held, place(source), place(target))
    if target in ("%rbp", "%ebp") and not mnemonic.startswith(("cmp", "test")):
        return copy(held, None, "rbp")
    return held


def step_aarch64(held: Holders, code: list[Instruction], i: int, depth: int) -> Holders:
    def stack_offset(register: str, before: int) -> int | None:
        """A large frame is reached through a register that was just derived from sp."""
        if register == "sp":
            return -depth
        for j in range(before - 1, max(before - 3, -1), -1):
            if code[j][2].startswith(f"{register}, "):
                return sum_at(j)
        return None

    def sum_at(j: int) -> int | None:
        match = ARM_SUM.fullmatch(code[j][2])
        base = stack_offset(match[2], j) if match and code[j][1] in ("add", "sub") else None
        if not match or base is None:
            return None
        amount = int(match[3], 0) << (12 if match[4] else 0) if match[3] else x27_at(code, j)
        return base + amount if code[j][1] == "add" else base - amount

    _, mnemonic, operands = code[i]
    if mnemonic in ("bl", "blr"):
        # morestack resumes the function with the link register that it was given in x3.
        return copy(held, "x3" if "morestack" in operands else None, "x30")
    if mnemonic.startswith(("ld", "st")) and (match := ARM_MEMORY.match(operands)):
        base = stack_offset(match[2], i)
        for n, register in enumerate(match[1].split(", ")):
            slot = None if base is None else base + int(match[3] or 0) + 8 * n
            if mnemonic.startswith("ld"):
                held = copy(held, slot, register)
            elif slot is not None and OWN_STACK in held:
                held = copy(held, register, slot)
        return held
    target, _, source = operands.partition(", ")
    if ARM_NO_RESULT.match(mnemonic):
        return held
    if mnemonic == "mov" and target == "sp" and source != "x20":
        return held - {OWN_STACK}
    held = copy(held, source if mnemonic == "mov" else None, target)
    # A Go caller's x29 is 8 below its sp, so some epilogues compute it rather than load it.
    return held | {("fp", "x29")} if target == "x29" and sum_at(i) == -8 else held


def x27_at(code: list[Instruction], i: int) -> int:
    """The value that the mov, or the mov and movk, before an instruction leave in x27."""
    value = int(re.findall(r"#(\w+)", code[i - 1][2])[0], 0)
    return value << 16 | x27_at(code, i - 1) if code[i - 1][1] == "movk" else value


def lowering(mnemonic: str, operands: str) -> int | None:
    """How far an instruction lowers the stack pointer; None if not by a plain constant."""
    if mnemonic in ("push", "pushf", "pop", "popf"):
        return 8 if mnemonic.startswith("push") else -8
    if mnemonic in ("add", "sub") and (match := SP_SUM.fullmatch(operands)):
        amount = ctypes.c_int64(int(match[1] or match[2], 0)).value << (12 if match[3] else 0)
        return amount if mnemonic == "sub" else -amount
    if match := ARM_WRITEBACK.search(operands):
        return -int(match[1] or match[2])
    if mnemonic.startswith("cmp"):
        return 0
    return None if mnemonic == "leave" or re.search(r",%rsp$|^sp, ", operands) else 0


def follow(code: list[Instruction], is_arm: bool,
           stated: Callable[[int], int]) -> dict[int, tuple[int, Holders]]:
    """For each instruction that direct jumps reach: its depth, and what holds on every path.

    The depth is the distance from the stack pointer up to the CFA. `stated` gives Go's own
    account of it, which is taken where the code does not move the stack pointer by a constant.
    """
    step = step_aarch64 if is_arm else step_x86_64
    index = {at: i for i, (at, _, _) in enumerate(code)}
    known: dict[int, tuple[int, Holders]] = {}
    waiting = [(0, 0, ARM_ENTRY) if is_arm else (0, 8, X86_ENTRY)]
    while waiting:
        i, depth, held = waiting.pop()
        at, mnemonic, operands = code[i]
        # Only on aarch64 does Go keep values below the stack pointer.
        if not is_arm:
            held = frozenset(h for h in held if isinstance(h[1], str) or h[1] >= -depth)
        if at in known:
            depth, before = known[at]
            if before <= held:
                continue
            held &= before
        known[at] = depth, held
        held = step(held, code, i, depth)
        jump = mnemonic not in ("call", "bl", "adr", "adrp") and TARGET.search(operands)
        if jump and (to := index.get(int(jump[1], 16))):
            waiting.append((to, depth, held))
        if mnemonic in ENDS or "<runtime.abort" in operands or i + 1 == len(code):
            continue
        lowered, after = lowering(mnemonic, operands), stated(code[i + 1][0])
        # A panic does not return: where the stated depth changes unaided, other code begins.
        if lowered != 0 or after == stated(at):
            waiting.append((i + 1, after if lowered is None else depth + lowered, held))
    return known


def places(held: Holders, value: str) -> set[str]:
    """The true answers for a value, in the notation of `deltac lookup`."""
    names = {"rbp": "same", "x29": "same"}
    return {f"[cfa{place:+}]" if isinstance(place, int) else names.get(place, place)
            for name, place in held if name == value}

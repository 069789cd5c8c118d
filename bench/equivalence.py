"""Prove that two ways to describe a frame agree, from the CFI and objdump's text alone.

This is a forward data-flow analysis of one function. At each instruction it knows which registers
and stack slots hold the CFA plus a constant, the return address, or the caller's frame pointer.
The CFI supplies such facts, instructions copy or destroy them, and a fact survives a join only if
it holds on every path. Like a compiler, it assumes that callees keep the ABI and that no store
through an unknown pointer reaches a saved register.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

RULE = re.compile(r"cfa=(\S+) ra=(\S+) fp=(\S+)")
SUM = re.compile(r"(\w+)([+-]\d+)")
SLOT = re.compile(r"\[(\w+)([+-]\d+)\]([+-]\d+)?")

# A name and an offset. "cfa" names the CFA; "ra" and "fp" the caller's values; and an address
# names whatever the instruction there last put in the stack pointer.
Value = tuple[str | int, int]
# By register, or by the value that is a slot's address.
Facts = dict[str | Value, Value]


class Instruction(NamedTuple):
    address: int
    text: str


class Machine(NamedTuple):
    sp: str
    fp: str
    scratch: tuple[str, ...]


X86_64 = Machine("rsp", "rbp", ("rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11"))
AARCH64 = Machine("sp", "x29", (*(f"x{n}" for n in range(19)), "x30"))

PADDING = re.compile(r"((data16|cs) +)*(nop|xchg +%ax,%ax|int3|udf|\.\.\.)")
CALL = re.compile(r"(notrack |bnd )?(call|bl|blr)\s")
JUMP = re.compile(r"(?:bnd )?(?:j\w+|b|b\.\w+|[ct]bn?z)\s(?:.*, |\s*)([0-9a-f]+)(?: <.*)?$")
INDIRECT_JUMP = re.compile(r"(notrack |bnd )?jmp\s+\*|br\s")
ENDS_BLOCK = re.compile(r"(notrack |bnd |repz )?(jmp|ret\w*|b|br|brk|ud2|hlt)(\s|$)")

X86_MEMORY = re.compile(r"(-?0x\w+)?\(%(\w+)\)")
X86_WRITES_NOTHING = re.compile(r"(cmp|test|bt)[bwlq]?$|j|nop|prefetch")
X86_HIDDEN_WRITES = re.compile(r"rep|cpuid|syscall|rdtsc|xgetbv|c[lwq]t[dloq]|cmpxchg|lods|loop")
ARM_MEMORY = re.compile(r"\[(\w+)(?:, #(-?\d+))?\](!)?(?:, #(-?\d+))?$")
ARM_WRITES_NOTHING = re.compile(r"(c?cm[pn]|tst|[ct]bn?z|b|b\.\w+|br|ret|prfm)$")


def plus(value: Value | None, offset: int) -> Value | None:
    if not value or not offset:
        return value
    return None if value[0] in ("ra", "fp") else (value[0], value[1] + offset)


def put(facts: Facts, place: str | Value, value: Value | None) -> None:
    facts.pop(place, None)
    if value:
        facts[place] = value


def store(facts: Facts, address: Value | None, size: int, value: Value | None) -> None:
    if address:
        for place in [place for place in facts if isinstance(place, tuple)]:
            if place[0] == address[0] and address[1] - 8 < place[1] < address[1] + size:
                del facts[place]
        put(facts, address, value)


def load(facts: Facts, address: Value | None) -> Value | None:
    return facts.get(address) if address else None


def x86_register(operand: str) -> str:
    """The 64-bit register that an operand is, or is part of."""
    if match := re.fullmatch(r"%(r\d+)[dwb]?", operand):
        return match[1]
    match = re.fullmatch(r"%[re]?(?:([abcd])[xlh]|(si|di|bp|sp)l?)", operand)
    return "" if not match else f"r{match[1]}x" if match[1] else f"r{match[2]}"


def run_x86_64(facts: Facts, text: str) -> None:
    name, _, rest = re.sub(r"^(lock|cs|data16) | +#.*", "", text).partition(" ")
    operands = re.split(r",(?![^(]*\))", rest.strip())

    def address(operand: str) -> Value | None:
        match = X86_MEMORY.fullmatch(operand)
        return plus(facts.get(match[2]), int(match[1] or "0", 16)) if match else None

    def read(operand: str) -> Value | None:
        return facts.get(operand[1:]) if operand.startswith("%") else load(facts, address(operand))

    def write(operand: str, value: Value | None) -> None:
        if register := x86_register(operand):
            put(facts, register, value if operand[1:] == register else None)
        else:
            vector = re.search(r"%([xyz])mm", rest)
            store(facts, address(operand), 16 << "xyz".index(vector[1]) if vector else 8, value)

    if name == "leave":
        put(facts, "rsp", facts.get("rbp"))
        name, operands = "pop", ["%rbp"]
    if name.startswith("push"):
        store(facts, plus(facts.get("rsp"), -8), 8, read(operands[0]))
        put(facts, "rsp", plus(facts.get("rsp"), -8))
    elif name in ("pop", "popf"):
        write(operands[0], read("(%rsp)"))
        put(facts, "rsp", plus(facts.get("rsp"), 8))
    elif name in ("mov", "lea"):
        write(operands[1], (read if name == "mov" else address)(operands[0]))
    elif name in ("add", "sub") and operands[0].startswith("$"):
        number = (int(operands[0][1:], 16) + 2**63) % 2**64 - 2**63
        write(operands[1], plus(read(operands[1]), number if name == "add" else -number))
    elif not X86_WRITES_NOTHING.match(name):
        written = operands[-2:] if name in ("xchg", "xadd", "mulx") else operands[-1:]
        if re.fullmatch(r"i?(mul|div)[bwlq]?", name) and len(operands) == 1:
            written = ["%rax", "%rdx"]
        elif X86_HIDDEN_WRITES.match(name):
            written += [f"%{register}" for register in (*X86_64.scratch, "rbx")]
        for operand in written:
            write(operand, None)


def run_aarch64(facts: Facts, text: str) -> None:
    name, _, rest = text.partition("\t")
    operands = rest.partition(", [")[0].split(", ")
    memory = ARM_MEMORY.search(rest)

    def write(operand: str, value: Value | None) -> None:
        put(facts, operand.replace("w", "x"), None if operand.startswith("w") else value)

    if memory and re.fullmatch(r"(ld|st)(p|u?r[bh]?)", name):
        base, size = facts.get(memory[1]), {"q": 16, "w": 4, "s": 4}.get(operands[0][0], 8)
        for index, operand in enumerate(operands):
            address = plus(base, int(memory[2] or 0) + index * size)
            if name.startswith("ld"):
                write(operand, load(facts, address))
            else:
                store(facts, address, size, facts.get(operand))
        if memory[3] or memory[4]:
            write(memory[1], plus(base, int(memory[2] or memory[4])))
    elif name == "mov":
        is_number = operands[1].startswith("#")
        write(operands[0], ("", int(operands[1][1:], 0)) if is_number else facts.get(operands[1]))
    elif name in ("add", "sub") and operands[3:] in ([], ["lsl #12"]):
        term = ("", int(operands[2][1:], 0)) if operands[2][0] == "#" else facts.get(operands[2])
        factor = (1 if name == "add" else -1) << (12 if operands[3:] else 0)
        write(operands[0],
              plus(facts.get(operands[1]), term[1] * factor) if term and not term[0] else None)
    elif not ARM_WRITES_NOTHING.match(name):
        for operand in operands if "[" in rest else operands[:1]:
            write(operand, None)
        if updated := re.search(r"\[(\w+).*\][!,]", rest):
            write(updated[1], None)


def run(machine: Machine, facts: Facts, instruction: Instruction) -> None:
    if CALL.match(instruction.text):
        for register in machine.scratch:
            facts.pop(register, None)
    else:
        (run_x86_64 if machine == X86_64 else run_aarch64)(facts, instruction.text)
    sp = facts.get(machine.sp)
    if not sp:
        sp = instruction.address, 0
        for place, value in list(facts.items()):
            if sp[0] in (place[0], value[0]):
                del facts[place]
        facts[machine.sp] = sp
    # A signal handler may overwrite what is below sp, so no red zone is relied on.
    store(facts, (sp[0], sp[1] - 2**32), 2**32, None)


def claim(machine: Machine, facts: Facts, field: str,
          text: str) -> tuple[str | Value | None, Value]:
    """The place that a field of a rule names, if the facts can find it, and what it must hold."""
    if slot := SLOT.fullmatch(text):
        address = plus(("cfa", 0) if slot[1] == "cfa" else facts.get(slot[1]), int(slot[2]))
        return address, (field, -int(slot[3] or 0))
    if total := SUM.fullmatch(text):
        return total[1], (field, -int(total[2]))
    return machine.fp if text == "same" else None if text == "undefined" else text, (field, 0)


def proves(machine: Machine, facts: Facts, field: str, text: str) -> bool:
    place, value = claim(machine, facts, field, text)
    return place is not None and facts.get(place) == value


def with_cfi(machine: Machine, facts: Facts, answer: str) -> Facts | None:
    """The facts and what the CFI adds, or None if the two disagree about the CFA."""
    facts = dict(facts)
    rule = RULE.match(answer)
    for field, text in zip(("cfa", "ra", "fp"), rule.groups() if rule else ()):
        place, value = claim(machine, facts, field, text)
        if place is None:
            continue
        if field == "cfa" and facts.get(place, value) != value and facts[place][0] == "cfa":
            return None
        facts[place] = value
    return facts


def analyse(machine: Machine, code: Sequence[Instruction], answers: Sequence[str],
            calls_only: bool) -> list[Facts]:
    """What is known before each instruction of a function, given the CFI's answer at each."""
    index_of = {instruction.address: index for index, instruction in enumerate(code)}
    edges: list[list[int]] = []
    for index, (_, text) in enumerate(code):
        edges.append([] if ENDS_BLOCK.match(text) or index + 1 == len(code) else [index + 1])
        if (jump := JUMP.match(text)) and int(jump[1], 16) in index_of:
            edges[-1].append(index_of[int(jump[1], 16)])
    # An indirect jump may lead to any block that follows the end of another and has its frame.
    blocks = [index + 1 for index, (_, text) in enumerate(code[:-1]) if ENDS_BLOCK.match(text)]
    for index, (_, text) in enumerate(code):
        if INDIRECT_JUMP.match(text):
            edges[index] = [block for block in blocks if answers[block] == answers[index]]

    known: dict[int, Facts] = {}
    waiting: list[int] = []

    def arrive(index: int, facts: Facts) -> None:
        # The CFI rules out a path with another frame, as after a call that never returns.
        is_true = not calls_only or not index or CALL.match(code[index].text)
        merged = with_cfi(machine, facts, answers[index] if is_true else "")
        if merged is not None and index in known:
            merged = {place: value for place, value in known[index].items()
                      if merged.get(place) == value}
        if merged is not None and merged != known.get(index):
            known[index] = merged
            waiting.append(index)

    for root in range(len(code)):
        # Padding is never run, and must not dilute the facts of the code after it.
        if root not in known and not PADDING.match(code[root].text):
            arrive(root, {})
        while waiting:
            index = waiting.pop()
            facts = dict(known[index])
            run(machine, facts, code[index])
            for successor in edges[index]:
                arrive(successor, facts)
    return [known.get(index, {}) for index in range(len(code))]

"""A slow reader of blobs that follows format-spec/blob.md, heading by heading."""

import struct
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

import xxhash
import zstandard

MAGIC = b"\x7fdeltac\n"
PATH, RULES, ROWS, HINTS, STARTS, EXCERPT, IGNORABLE = 0x81, 0x01, 0x02, 0x82, 0x83, 0x84, 0x80
FRAME, STOP, SIGNAL, PLT, UNSUPPORTED = range(1, 6)
DEBUG_FILE, INFERRED = 3, 5

SOURCES = {1: "eh_frame", 2: "debug_frame", 3: "debug_file", 4: "go", 5: "inferred",
           6: "repaired"}
REASONS = dict(enumerate("cfa ra fp sp sve opcode nesting switch false-cfi".split(), 1))
REGISTERS = {
    62: "rax rdx rcx rbx rsi rdi rbp rsp".split() + [f"r{n}" for n in range(8, 16)],
    183: [f"x{n}" for n in range(31)] + ["sp"],
}


class Refused(Exception):
    pass


def require(condition: object, cause: str) -> None:
    if not condition:
        raise Refused(cause)


def unzigzag(value: int) -> int:
    return value >> 1 ^ -(value & 1)


class Stream:
    def __init__(self, data: bytes) -> None:
        self.data, self.at = data, 0

    def left(self) -> int:
        return len(self.data) - self.at

    def take(self, size: int) -> bytes:
        require(size <= self.left(), "ends early")
        self.at += size
        return self.data[self.at - size:self.at]

    def u8(self) -> int:
        return self.take(1)[0]

    def uleb(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self.u8()
            value |= (byte & 0x7f) << shift
            if byte < 0x80:
                return value
        raise Refused("a uleb of over 10 bytes")

    def columns(self, count: int) -> list["Stream"]:
        sizes = [self.uleb() for _ in range(count)]
        frame = zstandard.ZstdDecompressor().decompressobj()
        plain = Stream(frame.decompress(self.take(self.left())))
        require(frame.eof and not frame.unused_data, "not one zstd frame")
        require(plain.left() == sum(sizes), "the columns have other sizes")
        return [Stream(plain.take(size)) for size in sizes]


class Header(NamedTuple):
    magic: bytes
    checksum: int
    version: int
    machine: int
    size: int
    file_id: bytes
    digest: int
    code_digest: int
    code_bytes: int
    covered_bytes: int
    inferred_bytes: int
    unsupported_bytes: int
    rows: int
    pages: int
    revision: int
    sources: int
    build_id_size: int


HEADER = struct.Struct("<8sQHHI16s6QIIHBB")


class Rule(NamedTuple):
    """The fields, in the order of their bits."""

    source: int = 0
    kind: int = 0
    reason: int = 0
    cfa_form: int = 0
    cfa_reg: int = 0
    cfa_index: int = 0
    cfa_scale: int = 0
    cfa_addend: int = 0
    ra_place: int = 0
    ra_reg: int = 0
    fp_place: int = 0
    fp_reg: int = 0
    extra_place: int = 0
    extra_reg: int = 0
    extra_offset: int = 0
    ra_offset: int = 0
    fp_offset: int = 0
    cfa_offset: int = 0


def is_understood(rule: Rule) -> bool:
    return (rule.kind <= UNSUPPORTED and rule.reason <= max(REASONS) and rule.cfa_form <= 1
            and max(rule.ra_place, rule.fp_place, rule.extra_place) <= 5)


@dataclass
class Blob:
    header: Header
    build_id: bytes
    path: bytes | None = None
    tags: list[int] = field(default_factory=list)
    rules: list[Rule] = field(default_factory=lambda: [Rule()])
    rows: list[tuple[int, int]] = field(default_factory=list)
    hints: list[tuple[int, int, int]] = field(default_factory=list)
    excerpt_digest: int = 0
    exceptions: list[int] | None = None  # those of the starts section, if there is one
    # The numbers of the rules that are not understood. `rules` has them as they are stored.
    unknown: set[int] = field(default_factory=set)

    def rule(self, number: int) -> Rule:
        stored = self.rules[number]
        return Rule(stored.source, UNSUPPORTED) if number in self.unknown else stored

    def ranges(self) -> Iterator[tuple[int, int, Rule]]:
        """Each range with the rule that a reader uses there. Equal neighbours are joined."""
        rows = [(next(run)[0], rule)
                for rule, run in groupby(self.rows, lambda row: self.rule(row[1]))]
        for (start, rule), (end, _) in pairwise(rows):
            yield start, end, rule


def read_rules(section: Stream, blob: Blob) -> None:
    count, mask = section.uleb(), section.uleb()
    require(mask < 1 << 32, "a field above 31")
    column, = section.columns(1)
    fields = [list(accumulate(unzigzag(column.uleb()) for _ in range(count)))
              if mask >> bit & 1 else [0] * count for bit in range(32)]
    require(not column.left(), "bytes left over")
    for values in zip(*fields):
        rule = Rule(*values[:len(Rule._fields)])
        require(rule.source and rule.kind, "a rule without a source or a kind")
        if any(values[len(rule):]) or not is_understood(rule):
            blob.unknown.add(len(blob.rules))
        blob.rules.append(rule)


def read_phrase(phrases: Stream, context: int) -> list[tuple[int, int]]:
    length = phrases.u8()
    require(1 <= length <= 64, "a phrase's length")
    phrase, rule = [], context
    for _ in range(length):
        step, reference = phrases.u8(), phrases.uleb()
        rule = (0, context)[reference] if reference < 2 else rule + unzigzag(reference - 2)
        phrase.append((step, rule))
    return phrase


def read_rows(section: Stream) -> list[tuple[int, int]]:
    address, count, shift = section.uleb() << 16, section.uleb(), section.u8()
    choices, lows, highs, phrases = columns = section.columns(4)
    followers: dict[int, list[list[tuple[int, int]]]] = defaultdict(list)
    rows: list[tuple[int, int]] = []
    context = 0

    while len(rows) < count:
        known, choice = followers[context], choices.uleb()
        require(choice <= len(known), "no such phrase")
        if choice == 0:
            known.append(read_phrase(phrases, context))
        for step, context in known[choice - 1 if choice else -1]:
            if step == 0:
                low = lows.u8()
                address += (low if low < 128 else low - 128 + 128 * highs.uleb()) << shift
            elif step == 1:
                address = (address // 16 + 1) * 16
            else:
                address += (step - 1) << shift
            rows.append((address, context))
    require(len(rows) == count, "a phrase runs past the rows")
    require(not any(column.left() for column in columns), "bytes left over")
    return rows


def read_hints(section: Stream) -> list[tuple[int, int, int]]:
    hints, end = [], 0
    while section.left():
        start = end + section.uleb()
        end = start + section.uleb()
        require(start < end < 1 << 64, "a hint's range")
        hints.append((start, end, section.u8()))
    return hints


def read_exceptions(section: Stream) -> list[int]:
    if not section.left():
        return []
    count, shift = section.uleb(), section.u8()
    require(count <= 1 << 23 and shift in (0, 2), "the header of the starts")
    column, = section.columns(1)
    exceptions = list(accumulate(column.uleb() << shift for _ in range(count)))
    require(not column.left(), "bytes left over")
    require(all(a < b < 1 << 64 for a, b in pairwise(exceptions)), "starts out of order")
    return exceptions


def starts(blob: Blob) -> list[int]:
    """Where the functions begin, for a blob with a starts section."""
    assert blob.exceptions is not None
    entry = (Rule(0, FRAME, cfa_reg=7, cfa_offset=8, ra_place=3, ra_offset=-8, fp_place=1)
             if blob.header.machine == 62 else
             Rule(0, FRAME, cfa_reg=31, ra_place=5, ra_reg=30, fp_place=1))
    ranges = [(0, 0, Rule()), *blob.ranges(), (0, 0, Rule())]
    predicted = set()
    for (_, _, before), (start, end, rule), (_, _, after) in zip(ranges, ranges[1:], ranges[2:]):
        if rule.source not in (DEBUG_FILE, INFERRED) or rule._replace(source=0) != entry:
            continue
        follower = after.source, after.cfa_form, after.cfa_reg, after.cfa_offset - 8
        if before.source != rule.source:
            predicted.add(start)
        elif end - start > 1 and follower == (rule.source, 0, entry.cfa_reg, entry.cfa_offset):
            aligned = (start // 16 + 1) * 16
            predicted.add(aligned if aligned < end else start + 1)
    return sorted(predicted.symmetric_difference(blob.exceptions))


def check_rows(blob: Blob) -> None:
    header, rows = blob.header, blob.rows
    understood = [rule for number, rule in enumerate(blob.rules) if number not in blob.unknown]
    require(len(set(understood)) == len(understood), "the same rule twice")
    require(all(0 <= number < len(blob.rules) for _, number in rows), "no such rule")
    require(all(a[0] < b[0] and a[1] != b[1] for a, b in pairwise(rows)), "rows out of order")
    require(not rows or rows[0][1] != 0 and rows[-1][1] == 0, "the first or last rule")

    covered = inferred = unsupported = 0
    for (start, number), (end, _) in pairwise(rows):
        rule = blob.rules[number]
        if rule.kind == UNSUPPORTED:
            unsupported += end - start
        elif rule.kind:
            covered += end - start
            inferred += end - start if rule.source == INFERRED else 0
    require((len(rows), len({address >> 16 for address, _ in rows}), covered, inferred, unsupported)
            == (header.rows, header.pages, header.covered_bytes, header.inferred_bytes,
                header.unsupported_bytes), "the header's counts")


def read(data: bytes) -> Blob:
    stream = Stream(data)
    header = Header(*HEADER.unpack(stream.take(HEADER.size)))
    require(header.magic == MAGIC, "magic")
    require(header.size == len(data), "size")
    require(header.checksum == xxhash.xxh3_64_intdigest(data[16:]), "checksum")
    require(header.version == 1, "version")
    require(header.machine in REGISTERS, "machine")
    blob = Blob(header, stream.take(header.build_id_size))

    while stream.left():
        tag = stream.u8()
        section = Stream(stream.take(stream.uleb()))
        blob.tags.append(tag)
        if tag == PATH:
            blob.path = section.data
        elif tag == RULES:
            read_rules(section, blob)
        elif tag == ROWS:
            blob.rows += read_rows(section)
        elif tag == HINTS:
            blob.hints += read_hints(section)
        elif tag == EXCERPT:
            blob.excerpt_digest = int.from_bytes(section.take(4), "little")
        elif tag == STARTS:
            require(blob.exceptions is None, "two starts sections")
            blob.exceptions = read_exceptions(section)
        else:
            require(tag & IGNORABLE, "an unknown section")
    check_rows(blob)
    return blob


def answer(rule: Rule, machine: int) -> str:
    """A rule as `deltac dump --long` prints it."""
    names = REGISTERS[machine]

    def saved(place: int, reg: int, offset: int) -> str:
        return {1: "same", 2: "undefined", 3: f"[cfa{offset:+}]", 4: f"[{names[reg]}{offset:+}]",
                5: names[reg]}[place]

    if not rule.kind:
        return "none"
    if rule.kind == FRAME:
        cfa = f"{names[rule.cfa_reg]}{rule.cfa_offset:+}"
        if rule.cfa_scale:
            cfa += f"+{names[rule.cfa_index]}*{rule.cfa_scale}"
        if rule.cfa_form == 1:
            cfa = f"[{cfa}]{rule.cfa_addend:+}"
        text = (f"cfa={cfa} ra={saved(rule.ra_place, rule.ra_reg, rule.ra_offset)}"
                f" fp={saved(rule.fp_place, rule.fp_reg, rule.fp_offset)}")
        if rule.extra_place:
            text += f" rbx={saved(rule.extra_place, rule.extra_reg, rule.extra_offset)}"
    elif rule.kind == UNSUPPORTED:
        text = f"unsupported {REASONS.get(rule.reason, 'other')}"
    else:
        text = {STOP: "stop", SIGNAL: "signal", PLT: "plt"}[rule.kind]
    return f"{text} {SOURCES.get(rule.source, 'other')}"


def dump(blob: Blob) -> str:
    return "".join(f"{start:#x} {end:#x} {answer(rule, blob.header.machine)}\n"
                   for start, end, rule in blob.ranges())

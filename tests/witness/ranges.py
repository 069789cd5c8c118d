"""Answers over address ranges, and their comparison byte by byte."""

from collections import Counter
from dataclasses import dataclass, field
from enum import Enum
from functools import cache
from typing import Callable, Iterable, Iterator

# Start, exclusive end, and the answer in the notation of `deltac lookup`.
Range = tuple[int, int, str]

ADDRESS_LIMIT = 1 << 64
EXAMPLES = 10


class Verdict(Enum):
    EXACT = "exact"
    WITHOUT_FP = "without fp"  # right, but for a saved fp that the map layout cannot express
    UNSUPPORTED = "unsupported"
    MISSING = "missing"
    WRONG = "wrong"
    GAP = "gap"  # the witness has no rule, and nothing false is claimed


Judge = Callable[[str, str], Verdict]


@dataclass
class Tally:
    """Bytes by verdict, and the first wrong ranges in words."""

    counts: Counter[Verdict] = field(default_factory=Counter)
    examples: list[str] = field(default_factory=list)

    @property
    def exact_share(self) -> float:
        total = sum(self.counts.values())
        return self.counts[Verdict.EXACT] / total if total else 0.0

    def __str__(self) -> str:
        counts = ", ".join(f"{self.counts[v]} {v.value}" for v in Verdict if v != Verdict.GAP)
        return "\n".join([f"{self.exact_share:.4%} exact; bytes: {counts}", *self.examples])


def extend(ranges: list[Range], start: int, end: int, answer: str) -> None:
    """Append a range, joining it to an equal neighbour."""
    if start >= end:
        return
    if ranges and ranges[-1][1] == start and ranges[-1][2] == answer:
        start = ranges.pop()[0]
    ranges.append((start, end, answer))


def parse_dump(text: str) -> list[Range]:
    """The rows that `deltac dump` printed."""
    rows = (line.split(" ", 2) for line in text.splitlines())
    return [(int(start, 16), int(end, 16), answer) for start, end, answer in rows]


def with_gaps(ranges: Iterable[Range]) -> Iterator[Range]:
    """The ranges, with `none` between and around them so that they tile the address space."""
    at = 0
    for start, end, answer in ranges:
        if not at <= start < end:
            raise ValueError(f"range {start:#x}..{end:#x} is empty or out of order")
        if at < start:
            yield at, start, "none"
        yield start, end, answer
        at = end
    if at < ADDRESS_LIMIT:
        yield at, ADDRESS_LIMIT, "none"


def judge_answer(want: str, got: str) -> Verdict:
    """Judge an answer of `deltac dump` or `deltac lookup`."""
    if want == "none":
        return Verdict.GAP if got == "none" or got.endswith(" inferred") else Verdict.WRONG
    if got == "none":
        return Verdict.MISSING
    if got.startswith("unsupported"):
        return Verdict.UNSUPPORTED
    return Verdict.EXACT if got == want else Verdict.WRONG


def within(ranges: Iterable[Range], described: Iterable[Range]) -> list[Range]:
    """The parts of `ranges` that lie where `described` has an answer."""
    rest = with_gaps(ranges)
    got_end, got = 0, "none"
    kept = []
    for at, end, answer in with_gaps(described):
        while at < end:
            if at == got_end:
                _, got_end, got = next(rest)
            if answer != "none":
                kept.append((at, min(end, got_end), got))
            at = min(end, got_end)
    return kept


def compare(expected: Iterable[Range], actual: Iterable[Range], judge: Judge = judge_answer,
            run_on: int = 0) -> Tally:
    """Judge every address. An ordinary rule may run on through a gap of up to `run_on` bytes."""
    judge = cache(judge)
    tally = Tally()
    rest = with_gaps(actual)
    got_end, got, before = 0, "none", "none"

    for at, want_end, want in with_gaps(expected):
        may_run_on = want == "none" and want_end - at <= run_on and before.startswith("cfa=")
        while at < want_end:
            if at == got_end:
                _, got_end, got = next(rest)
            end = min(want_end, got_end)
            verdict = judge(want, got)
            if may_run_on and judge(before, got) in (Verdict.EXACT, Verdict.WITHOUT_FP):
                verdict = Verdict.GAP
            if verdict is not Verdict.GAP:
                tally.counts[verdict] += end - at
            if verdict is Verdict.WRONG and len(tally.examples) < EXAMPLES:
                tally.examples.append(f"{at:#x}..{end:#x}: expected {want}, got {got}")
            at = end
        before = want
    return tally

"""Functions and lines as llvm-symbolizer gives them, and how deltac's answers differ."""

import json
import os
import random
import re
import subprocess
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

SAME = "the same"
FOLDER = "the same, but LLVM repeats a relative folder of compilation"
TWIN = "the same once demangled"
ALIAS = "another symbol of the same function"
CLONE = "a clone's symbol, such as f.part.0, where LLVM has f from DWARF"
NO_DWARF = "a symbol of the debug file, where LLVM has no name"
NO_SIZE = "past a symbol with no size, whose name LLVM lends"
PLT = "a PLT stub, which LLVM does not name"
FUNCTIONS = "other functions"
LINES = "other lines"


class Frame(NamedTuple):
    name: str | None  # mangled
    source: str | None
    line: int | None


Answer = list[Frame]  # innermost first
Ranges = defaultdict[str | None, list[range]]


def frame(name: str | None, source: str | None, line: int | None) -> Frame:
    """Without a symbol's version. A file without a line, as from STT_FILE, is no place."""
    return Frame(re.sub(r"@@?[A-Z].*", "", name) if name else None,
                 os.path.normpath(source) if source and line else None, line or None)


def output_of(*command: str | Path, stdin: str = "") -> str:
    return subprocess.run(command, input=stdin, capture_output=True, text=True, check=True,
                          env={"PATH": os.environ["PATH"]}).stdout


def code_addresses(elf: Path, count: int, seed: int = 1) -> list[int]:
    """Bytes of the executable sections, drawn evenly; all of them if there are no more."""
    sections = [range(int(start, 16), int(start, 16) + int(size, 16)) for start, size in re.findall(
        r"PROGBITS +(\w+) \w+ (\w+) \w+ +AX", output_of("readelf", "-SW", elf))]
    everything = [address for section in sections for address in section]
    return random.Random(seed).sample(everything, min(count, len(everything)))


def llvm_frames(elf: Path, addresses: list[int]) -> list[Answer]:
    lines = output_of("llvm-symbolizer", "--output-style=JSON", "--no-demangle", f"--obj={elf}",
                      stdin="".join(f"{address:#x}\n" for address in addresses)).splitlines()
    return [[frame(found["FunctionName"], found["FileName"], found["Line"])
             for found in json.loads(line)["Symbol"]] for line in lines]


def deltac_frames(printed: str) -> list[Answer]:
    return [[frame(found["system_name"], found["source"], found["line"])
             for found in item["frames"]] for item in json.loads(printed)["addresses"]]


def symbol_ranges(elf: Path) -> Ranges:
    """By name, the addresses of each symbol that has it. A symbol with no size has none."""
    ranges: Ranges = defaultdict(list)
    for start, size, name in re.findall(r"(?m)^ *\d+: (\w+) +(\w+) \w+ +\w+ +\w+ +\d+ ([^@\s]+)",
                                        output_of("readelf", "-sW", elf)):
        ranges[name].append(range(int(start, 16), int(start, 16) + int(size, 0)))
    return ranges


def repeats_folder(ours: str | None, theirs: str | None) -> bool:
    """With DWARF 5, LLVM 14 puts DW_AT_comp_dir before directory 0, which is that folder."""
    folder = os.path.dirname(ours or "")
    return bool(folder) and theirs == f"{folder}/{ours}"


def without_variant(name: str | None) -> str:
    """What demangling drops: the kind of a constructor or destructor, and Rust's hash."""
    return re.sub(r"(?<=[CD])[0-5](?=[EIB])|17h[0-9a-f]{16}E.*", "", name or "")


def verdict(address: int, ours: Answer, theirs: Answer, ranges: Ranges) -> str:
    if [found.name for found in ours[:-1]] != [found.name for found in theirs[:-1]]:
        return FUNCTIONS
    if any(one.line != other.line or
           (one.source != other.source and not repeats_folder(one.source, other.source))
           for one, other in zip(ours, theirs)):
        return LINES
    our_name, their_name = ours[-1].name, theirs[-1].name
    if our_name == their_name:
        return SAME if ours == theirs else FOLDER
    if any(address in one and one.start == other.start
           for one in ranges[our_name] for other in ranges[their_name]):
        return TWIN if without_variant(our_name) == without_variant(their_name) else ALIAS
    if any(address in one for one in ranges[their_name]):
        return FUNCTIONS
    if our_name and our_name.endswith("@plt"):
        return PLT
    if our_name and any(address in one for one in ranges[our_name]):
        whole = our_name.partition(".")[0]
        if not their_name:
            return NO_DWARF
        if whole != our_name and (whole == their_name or
                                  set(ranges[whole]) & set(ranges[their_name])):
            return CLONE
    return NO_SIZE if not our_name and not all(ranges[their_name]) else FUNCTIONS


def differences(addresses: list[int], ours: list[Answer], theirs: list[Answer],
                ranges: Ranges) -> dict[str, list[tuple[str, Answer, Answer]]]:
    """By verdict, each address with both answers."""
    found = defaultdict(list)
    for address, one, other in zip(addresses, ours, theirs, strict=True):
        found[verdict(address, one, other, ranges)].append((hex(address), one, other))
    return found

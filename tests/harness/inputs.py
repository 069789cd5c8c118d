"""Input files: Debian's own binaries, and fixtures assembled from testdata/."""

import mmap
import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from .command import ROOT

PYTHON = Path("/usr/bin/python3")
LIBC = Path("/usr/lib/x86_64-linux-gnu/libc.so.6")
LIBSTDCXX = Path("/usr/lib/x86_64-linux-gnu/libstdc++.so.6")
ARM_LIBC = Path("/usr/aarch64-linux-gnu/lib/libc.so.6")
ARM_LIBSTDCXX = Path("/usr/aarch64-linux-gnu/lib/libstdc++.so.6")

X86_64_FILES = (PYTHON, LIBC, LIBSTDCXX)
AARCH64_FILES = (ARM_LIBC, ARM_LIBSTDCXX)

TESTDATA = ROOT / "testdata"
EXPECTATION = re.compile(r"^(\w+):\s*(?:#|//) expect: (.*)", re.M)

scratch = tempfile.TemporaryDirectory(prefix="deltac-fixtures-")


@cache
def assemble(source, machine="x86_64", link_flags=("-shared",)):
    """Assemble and link source text. The result is shared: copy it to change it."""
    folder = Path(tempfile.mkdtemp(dir=scratch.name))
    tool = f"{machine}-linux-gnu-"
    subprocess.run([f"{tool}as", "-o", folder / "fixture.o"], input=source, text=True, check=True)
    subprocess.run([f"{tool}ld", "--eh-frame-hdr", *link_flags, "-o", folder / "fixture",
                    folder / "fixture.o"], check=True)
    return folder / "fixture"


def fixture_names(machine="*"):
    return sorted(str(path.relative_to(TESTDATA)) for path in TESTDATA.glob(f"{machine}/*.s"))


def fixture(name, *link_flags):
    """The shared object made from testdata/MACHINE/NAME.s."""
    source = TESTDATA / name
    return assemble(source.read_text(), source.parent.name, ("-shared", *link_flags))


def symbols(elf):
    listing = subprocess.run(["nm", "--defined-only", elf], stdout=subprocess.PIPE, text=True,
                             check=True).stdout
    return {name: int(value, 16) for value, _, name in map(str.split, listing.splitlines())}


def expectations(name, *link_flags):
    """(label, address, answer) for each `label: # expect: ANSWER` of a fixture."""
    addresses = symbols(fixture(name, *link_flags))
    return [(label, addresses[label], answer)
            for label, answer in EXPECTATION.findall((TESTDATA / name).read_text())]


def section_bounds(elf, name):
    """A section's file offset and size."""
    listing = subprocess.run(["readelf", "-SW", elf], stdout=subprocess.PIPE, text=True,
                             check=True).stdout
    match = re.search(rf"\] {re.escape(name)} +\w+ +\w+ (\w+) (\w+)", listing)
    return int(match[1], 16), int(match[2], 16)


def patched(data, offset, replacement):
    return data[:offset] + replacement + data[offset + len(replacement):]


def shared_mapping(path):
    with open(path, "r+b") as file:
        return mmap.mmap(file.fileno(), 0)


def write_after_reading(mapping, source):
    """On tmpfs, a page that has been read can be written with no fault, and so no new mtime."""
    mapping.read()
    mapping[:] = source.read_bytes()
    mapping.seek(0)

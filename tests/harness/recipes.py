"""Files that the real toolchains make from testdata/recipes/, and questions about their rules."""

import json
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from witness.ranges import Verdict, compare, parse_dump
from witness.readelf import expected_ranges

from .command import CommandTest
from .inputs import TESTDATA, scratch

SOURCES = TESTDATA / "recipes"
SHARED = "-shared -fPIC -nostdlib"
ONLY_DEBUG_FRAME = "-O2 -g -fno-asynchronous-unwind-tables"
AT_ENTRY = "cfa=rsp+8 ra=[cfa-8] fp=same"
AFTER_PUSH = "cfa=rsp+16 ra=[cfa-8] fp=same"


@cache
def make(recipe, base=None):
    """The a.out that a shell command makes from the sources, or from a copy of the file `base`.

    The result is shared: copy it to change it.
    """
    folder = Path(tempfile.mkdtemp(dir=scratch.name))
    shutil.copytree(SOURCES, folder, dirs_exist_ok=True)
    if base:
        shutil.copy(base, folder / "a.out")
    done = subprocess.run(["sh", "-ec", recipe], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{recipe}\n{done.stderr}")
    return folder / "a.out"


def with_records(**macros):
    """records.S, with some of its macros defined."""
    flags = " ".join(f"'-D{name}={text}'" for name, text in macros.items())
    return make(f"gcc {SHARED} {flags} records.S; objcopy --rename-section .table=.eh_frame a.out")


@cache
def addresses(elf, *nm_flags):
    """Symbols' addresses by name, without version suffixes."""
    listing = subprocess.run(["nm", "--defined-only", *nm_flags, elf], stdout=subprocess.PIPE,
                             text=True, check=True).stdout
    lines = (line.split(" ", 2) for line in listing.splitlines())
    return {name.partition("@")[0]: int(value, 16) for value, _, name in lines}


class RulesTest(CommandTest):
    maxDiff = None

    def rows(self, target, *options):
        return parse_dump(self.deltac("dump", "--no-infer", *options, target).stdout)

    def answers(self, target, places, options=("--no-infer",)):
        lines = self.deltac("lookup", *options, target, "-", stdin=" ".join(map(hex, places)))
        return [line.split(" ", 1)[1] for line in lines.stdout.splitlines()]

    def info(self, target, *options):
        done = self.deltac("info", "--no-infer", "--json", *options, target)
        return json.loads(done.stdout)["files"][0]

    def assert_answers(self, target, where, expected, options=("--no-infer",)):
        """`expected` has an answer for some of the names in `where`."""
        found = self.answers(target, [where[name] for name in expected], options)
        self.assertEqual(dict(zip(expected, found, strict=True)), expected)

    def assert_exact(self, elf, twin=None):
        """Every byte is as libdw says, and as readelf says of the file or of its twin."""
        built = self.deltac("build", "--no-infer", elf, "-o", "exact.deltac")
        self.assertNotIn("unusable", built.stderr)
        self.deltac("validate", "exact.deltac", "--against", elf)
        rows = self.rows("exact.deltac")
        expected = expected_ranges(twin or elf)
        tally = compare(expected, rows)
        expressible = sum(end - start for start, end, want in expected if want != "unsupported")
        self.assertGreater(expressible, 0)
        self.assertEqual(tally.counts[Verdict.EXACT], expressible, tally)
        self.assertEqual(tally.counts[Verdict.WRONG] + tally.counts[Verdict.MISSING], 0, tally)
        return rows

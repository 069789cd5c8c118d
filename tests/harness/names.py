"""The programs with a slow inlined function, and questions to `deltac symbolize`."""

import json
import os
import shlex
import struct
from functools import cache

from witness.llvm_symbolizer import symbol_ranges

from .command import DELTAC, CommandTest
from .inputs import TESTDATA, section_bounds
from .programs import SOURCES
from .recipes import make

CXX = f"{SOURCES}/orders.cc"
CXX_CHAIN = ["shop::Order::checksum() const", "long shop::charge<shop::Order>(shop::Order const&)",
             "shop::handle(shop::Order const&)"]
RUST_CHAIN = ["orders::shop::Order::checksum", "orders::shop::charge", "orders::shop::handle"]
GO_CHAIN = ["main.(*order).checksum", "main.charge", "main.handle"]
STRIP = "objcopy --only-keep-debug a.out a.debug; strip a.out"


def cxx(compiler="g++", flags="-g"):
    return make(f"{compiler} -O2 {flags} {CXX}")


def rust(mangling="legacy"):
    """By Debian's compiler, whichever other comes first in PATH."""
    flags = "-C symbol-mangling-version=v0" * (mangling == "v0")
    return make(f"/usr/bin/rustc -O -g -C prefer-dynamic -C rpath {flags} {SOURCES}/orders.rs "
                "-o a.out")


def go(flags="", machine="amd64"):
    folder = shlex.quote(str(DELTAC.parent / "go-cache"))
    return make(f"GOCACHE={folder} GOFLAGS= GOENV=off GOTOOLCHAIN=local CGO_ENABLED=0 "
                f"GOARCH={machine} {os.environ.get('DELTAC_TEST_GO', 'go')} build {flags} "
                f"-o a.out {SOURCES}/orders.go")


def with_go_records_changed(elf, at):
    """The file's bytes, with two fields of each runtime._func swapped, as a later Go might do."""
    data, table = bytearray(elf.read_bytes()), section_bounds(elf, ".gopclntab")[0]
    count, = struct.unpack_from("<Q", data, table + 8)
    functions = table + struct.unpack_from("<Q", data, table + 64)[0]
    for _, record in struct.iter_unpack("<II", data[functions:functions + 8 * count]):
        first = functions + record + at
        data[first:first + 8] = data[first + 4:first + 8] + data[first:first + 4]
    return data


@cache
def slow_places(suffix):
    """The source and the line of each frame of the slow spot, as its comments mark them."""
    source = TESTDATA / f"programs/orders.{suffix}"
    lines = source.read_text().splitlines()
    return [(str(source), next(n for n, line in enumerate(lines, 1) if line.endswith(f"// {mark}")))
            for mark in ("slow", "calls checksum", "calls charge")]


@cache
def in_handle(elf):
    """The addresses of the function that the slow one is inlined into."""
    [[code]] = (ranges for name, ranges in symbol_ranges(elf).items()
                if name == "main.handle" or "4shop6handle" in name)
    return code


class NamesTest(CommandTest):
    def symbolize(self, target, places, *options, **more):
        return self.deltac("symbolize", "--json", *options, target, "-",
                           stdin="".join(f"{place:#x}\n" for place in places), **more)

    def frames(self, target, places, *options, warning=None):
        """For each address, its frames as (function, source, line)."""
        done = self.symbolize(target, places, *options)
        self.assertRegex(done.stderr, rf"\A.*{warning}.*\n\Z" if warning else r"\A\Z")
        return [[(frame["function"], frame["source"], frame["line"]) for frame in item["frames"]]
                for item in json.loads(done.stdout)["addresses"]]

    def functions(self, target, places, *options, **more):
        """For each address, its physical function."""
        return [frames[-1][0] for frames in self.frames(target, places, *options, **more)]

    def assert_slow_spot(self, found, chain=CXX_CHAIN, suffix="cc"):
        self.assertIn([(name, *place) for name, place in zip(chain, slow_places(suffix))], found)

"""Time deltac's calls beside the kernel's helpers, with bench/walks. The caller mounts a bpffs."""

import random
import subprocess
import sysconfig
from pathlib import Path

from table import format_table

ROOT = Path(__file__).resolve().parents[1]
FILES, LINKS = 30, 167
DEEP_PYTHON = """
import time
def descend(n):
    if n:
        return descend(n - 1)
    while time.process_time() < 2:
        sum(range(1000))
descend(400)
"""
MIXED_PYTHON = """
import ast, json, pathlib, sysconfig, time, zlib
while time.process_time() < 3:
    for path in sorted(pathlib.Path(sysconfig.get_path("stdlib")).glob("[a-c]*.py")):
        zlib.compress(json.dumps(ast.dump(ast.parse(path.read_text())).split()).encode())
"""


def make_libraries(folder: Path) -> None:
    """5,010 call sites in 30 files, with frames of 32 to 192 bytes."""
    folder.mkdir()
    sizes = random.Random(1)
    for file in range(FILES):
        source = "".join(
            f"static int link{i}(void **path) {{ volatile char own[{sizes.randrange(8, 168)}];"
            f"own[0] = {i % 100};"
            f"return ((int (*)(void **))*path)(path + 1) + own[0] * {file + i}; }}"
            for i in range(LINKS))
        source += f"void *links[] = {{ {''.join(f'link{i}, ' for i in range(LINKS))} 0 }};"
        subprocess.run(["cc", "-O1", "-fno-omit-frame-pointer", "-shared", "-fPIC", "-xc", "-",
                        "-o", folder / f"{file}.so"], input=source, text=True, check=True)


def with_libraries(*programs: str | Path) -> list[str | Path]:
    listing = subprocess.check_output(["ldd", *programs], text=True).split()
    return [*programs, *{word for word in listing if word[0] == "/" and word[-1] != ":"}]


def prepare(deltac: Path, flags: list[str], name: Path, files: list[str | Path]) -> str:
    """Loads the files into new pins, and compiles the programs. Returns a way without its name."""
    pins = f"/sys/fs/bpf/{name.name}"
    subprocess.run([deltac, "load", "-q", "--layout", "native", "--pin-dir", pins,
                    "--store", name, *files], check=True)
    subprocess.run([*flags, "-target", "bpf", "-O2", "-g", "-idirafter",
                    f"/usr/include/{sysconfig.get_config_var('MULTIARCH')}",
                    "-c", ROOT / "bench/walks.bpf.c", "-o", f"{name}.o"], check=True)
    return f"{name}.o:{pins}:"


def tables(tree: Path, folder: Path, clang: str, against: Path | None) -> str:
    walks, links = tree / "bench/walks", folder / "links"
    make_libraries(links)
    python, compiler = "/usr/bin/python3", subprocess.check_output(
        ["sh", "-c", 'realpath "$(command -v "$0")"', clang], text=True).strip()
    modules = sorted(Path("/usr/lib").glob("python3*/lib-dynload"))
    files = [*with_libraries(walks, python, compiler), links, *modules]
    ours = prepare(tree / "deltac", [clang, f"-I{ROOT}/include"], folder / "ours", files)
    ways = {"bpf_get_stack": ours + "kernel_stack", "bpf_get_stackid": ours + "kernel_stackid",
            "deltac_get_stack": ours + "stack", "deltac_get_stackid": ours + "stackid",
            "deltac_trace": ours + "trace"}
    interpreted = {"DELTAC_INTERPRETED": ours + "interpreted"}
    if against:
        theirs = prepare(against / "bin/deltac", [clang, f"-I{against}/include", "-DONLY_TRACES"],
                         folder / "theirs", files)
        ways["the other deltac_trace"] = theirs + "trace"
        interpreted["the other's"] = theirs + "interpreted"

    def row(title: str, *arguments: str | Path) -> list[str]:
        lines = subprocess.check_output([walks, *arguments], text=True).splitlines()
        return [title, *("{} ({:.3g})".format(line.split()[0], float(line.split()[1]))
                         for line in lines)]

    real: dict[str, list[str | Path]] = {
        "clang, one C++ file": [compiler, "-O2", "-S", "-o", "/dev/null", "-w", "-xc++",
                                "-include", "regex", ROOT / "testdata/programs/words.cc"],
        "clang, lib/infer": ["env", "-C", folder, compiler, "-O2", "-S", "-w", "-D_GNU_SOURCE",
                             f"-I{tree}", f"-I{ROOT}/include", f"-I{ROOT}/lib",
                             *sorted(ROOT.glob("lib/infer/*.c"))],
        "python3": [python, "-c", MIXED_PYTHON]}
    title = "ns a walk (frames)"
    own = [row(f"{mode}, {frames} frames", mode, str(frames), links, *ways.values())
           for mode, frames in (("steady", 10), ("steady", 32), ("steady", 100), ("crowded", 32),
                                ("varied", 32))]
    sampled = [row(name, "sampled", *ways.values(), "--", *command)
               for name, command in real.items()]
    pythons = [row(name, "sampled", *interpreted.values(), "--", python, "-c", program)
               for name, program in (("python3", MIXED_PYTHON), ("400 deep", DEEP_PYTHON))]
    return "\n\n".join([format_table([[title, *ways], *own, *sampled]),
                        format_table([[title, *interpreted], *pythons])])

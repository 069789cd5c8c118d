"""Usage: python3 -m fuzz.seeds TARGET FOLDER. Makes a target's first inputs from testdata/."""
# Needs: binutils-aarch64-linux-gnu gcc-aarch64-linux-gnu libc6-dev-arm64-cross

import os
import struct
import subprocess
import sys
from pathlib import Path

from harness import cores
from harness.inputs import TESTDATA, assemble, fixture_names, patched, scratch, section_bounds

# As in fuzz.h.
MACHINES = ("x86_64", "aarch64")
TABLE_VADDR = 0x8000
CODE_VADDR = 0x100000

IS_DEBUG_FRAME = 2
DEBUG_FRAME = ".cfi_sections .debug_frame\n"
# Without padding, most mutations hit a byte that is read.
SMALL = ("-shared", "-s", "--build-id", "-z", "noseparate-code", "-z", "norelro",
         "-z", "max-page-size=16", "-z", "common-page-size=16")


def sources():
    for machine in MACHINES:
        for name in fixture_names(machine):
            yield machine, (TESTDATA / name).read_text()


def go_source(machine):
    return subprocess.run([f"{machine}-linux-gnu-gcc", "-E", TESTDATA / "recipes/gotable.S"],
                          stdout=subprocess.PIPE, text=True, check=True).stdout


def section(elf, name):
    offset, size = section_bounds(elf, name)
    return elf.read_bytes()[offset:offset + size]


def copied(elf, machine, *options):
    copy = Path(scratch.name) / "copy"
    subprocess.run([f"{machine}-linux-gnu-objcopy", *options, elf, copy], check=True)
    return copy.read_bytes()


def without_sections(data):
    return patched(patched(data, 0x28, bytes(8)), 0x3c, bytes(4))


def elf_seeds():
    for machine in MACHINES:
        go = assemble(go_source(machine), machine, SMALL).read_bytes()
        yield from (go, without_sections(go))
    for machine, source in sources():
        plain = assemble(source, machine, SMALL)
        yield plain.read_bytes()
        yield without_sections(plain.read_bytes())
        yield copied(plain, machine, f"--add-gnu-debuglink={plain}")
        debug = assemble(DEBUG_FRAME + source, machine, tuple(f for f in SMALL if f != "-s"))
        for method in ("none", "zlib", "zlib-gnu", "zstd"):
            yield copied(debug, machine, "--strip-all", "--keep-section=.debug_frame",
                         f"--compress-debug-sections={method}")


def cfi_seeds():
    flags = ("-shared", f"-Ttext={CODE_VADDR:#x}", f"--section-start=.eh_frame={TABLE_VADDR:#x}")
    for machine, source in sources():
        first = MACHINES.index(machine)
        yield bytes([first]) + section(assemble(source, machine, flags), ".eh_frame")
        yield bytes([first | IS_DEBUG_FRAME]) + section(
            assemble(DEBUG_FRAME + source, machine, flags), ".debug_frame")


def go_seeds():
    for first, machine in enumerate(MACHINES):
        elf = assemble(go_source(machine), machine, (f"-Ttext={CODE_VADDR:#x}", "-e0"))
        code = section(elf, ".text")
        yield struct.pack("<BH", first, len(code)) + code + section(elf, ".gopclntab")


def infer_seeds():
    flags = (f"-Ttext={CODE_VADDR:#x}", f"--section-start=.rodata={TABLE_VADDR:#x}", "-e0",
             f"-Tbss={2 * CODE_VADDR:#x}", "--unresolved-symbols=ignore-all")
    for first, machine in enumerate(MACHINES):
        texts = [path.read_text() for path in sorted(TESTDATA.glob(f"inferred/{machine}/*.s"))]
        for program in ("recipes/hello.c", "programs/deep.c"):
            texts.append(subprocess.run(
                [f"{machine}-linux-gnu-gcc", "-O2", "-S", "-o-", TESTDATA / program],
                stdout=subprocess.PIPE, text=True, check=True).stdout)
        for text in texts:
            elf = assemble(text + ".section .rodata\n.byte 0\n", machine, flags)
            code = section(elf, ".text")
            yield struct.pack("<BH", first, len(code)) + code + section(elf, ".rodata")


def blob_seeds():
    blob = Path(scratch.name) / "blob"
    for machine, source in sources():
        subprocess.run([os.environ["DELTAC"], "build", "-q", "-o", blob,
                        assemble(source, machine, SMALL)], check=True)
        yield blob.read_bytes()


def core_seeds():
    """One thread is in the file that core.c provides, and the others all over the vDSO."""
    program, vdso, stack = 0x5500_0000_0000, 0x7f00_0000_0000, 0x7ff0_0000_0000
    for number, (machine, source) in enumerate(sources()):
        elf = assemble(source, machine, tuple(flag for flag in SMALL if flag != "-s"))
        offset, size = section_bounds(elf, ".text")
        inside = [vdso + offset + size * part // 16 * 4 for part in range(4)]
        # fuzz_elf puts the code after its headers.
        returns = [program + 464 + (12 if machine == "aarch64" else 9), *inside]
        frames = b"".join(struct.pack("<2Q", stack + 16 * (i + 1), returns[i % 5])
                          for i in range(20))
        notes = [cores.thread_note(machine, tid, pc, stack, stack, returns[0])
                 for tid, pc in enumerate(returns[:3], 1)]
        notes += [cores.process_note(1, b"seed"), cores.auxv_note(stack + len(frames), vdso),
                  cores.files_note([(program, 4096, f"/{machine}".encode()),
                                    (program + 8192, 4096, b"/absent (deleted)")])]
        memory = [(program + 16384, cores.PF_X, b""), (vdso, cores.PF_X, elf.read_bytes()),
                  (stack, cores.PF_W, frames)]
        if number % 3 == 0:
            memory.append((program + 8192, cores.PF_R, elf.read_bytes().ljust(4096, b"\0")[:4096]))
        yield cores.core_file(machine, b"".join(notes), memory, extended=number % 2 == 1)


if __name__ == "__main__":
    target, folder = sys.argv[1:]
    for number, seed in enumerate(globals()[f"{target}_seeds"]()):
        (Path(folder) / f"seed-{number}").write_bytes(seed)

"""Find x86-64 ELF files and size their unwind tables."""

import mmap
import struct
from collections.abc import Iterable
from pathlib import Path

SYSTEM_FOLDERS = [Path("/usr/bin"), Path("/usr/lib/x86_64-linux-gnu")]
# The documented figures are for version 14. A system without it is measured on its newest.
LIBLLVM = max(SYSTEM_FOLDERS[1].glob("libLLVM*.so.*"), default=Path("libLLVM.so"),
              key=lambda path: (path.name == "libLLVM-14.so.1", path.name))

MAGIC_64_LSB = b"\x7fELF\x02\x01"
ET_EXEC, ET_DYN, EM_X86_64 = 2, 3, 62
IDENTITY = struct.Struct("<6s10xHH")  # magic, e_type, e_machine
SECTION_TABLE = struct.Struct("<40xQ10xHHH")  # e_shoff, e_shentsize, e_shnum, e_shstrndx
SECTION = struct.Struct("<I20xQQ")  # sh_name, sh_offset, sh_size


def is_x86_64_binary(path: Path) -> bool:
    """Whether path is an x86-64 executable or shared library."""
    with path.open("rb") as file:
        magic, kind, machine = IDENTITY.unpack(file.read(IDENTITY.size).ljust(IDENTITY.size))
    return magic == MAGIC_64_LSB and kind in (ET_EXEC, ET_DYN) and machine == EM_X86_64


def find_binaries(paths: Iterable[Path]) -> list[Path]:
    """The x86-64 binaries among and under paths. Links inside a folder are not followed."""
    files: list[Path] = []
    for path in paths:
        if path.is_dir():
            files += sorted(p for p in path.rglob("*") if p.is_file() and not p.is_symlink())
        else:
            files.append(path)
    return [file for file in files if is_x86_64_binary(file)]


def eh_frame_bytes(path: Path) -> int:
    """The size of the .eh_frame section, or 0 if there is none."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as image:
        start, stride, count, names_index = SECTION_TABLE.unpack_from(image)
        sections = [SECTION.unpack_from(image, start + i * stride) for i in range(count)]
        for name, _, size in sections:
            image.seek(sections[names_index][1] + name)
            if image.read(10) == b".eh_frame\0":
                return int(size)
    return 0

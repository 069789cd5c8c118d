"""Packages and images, written by Python's own modules or by the tools that users have.

`files` maps each member's name to its bytes, or to the path of a file.
"""

import gzip
import hashlib
import io
import json
import lzma
import subprocess
import tarfile
import tempfile
import zipfile
from functools import cache
from pathlib import Path

import zstandard

from .command import DELTAC, CommandTest
from .inputs import scratch


def content(file):
    return file.read_bytes() if isinstance(file, Path) else file


def through(*command):
    return lambda data: subprocess.run(command, input=data, stdout=subprocess.PIPE,
                                       check=True).stdout


def gz(data):
    return gzip.compress(data, 1)


def xz(data):
    return lzma.compress(data, preset=0)


def zst(data):
    return zstandard.ZstdCompressor(write_checksum=True).compress(data)


def header(name, size=0, style=tarfile.GNU_FORMAT, **fields):
    info = tarfile.TarInfo(name)
    info.size = size
    for field, value in fields.items():
        setattr(info, field, value)
    return info.tobuf(style, "utf-8", "surrogateescape")


def tar(files, style=tarfile.GNU_FORMAT, end=bytes(1024)):
    return b"".join(header(name, len(data), style) + data + bytes(-len(data) % 512)
                    for name, data in zip(files, map(content, files.values()))) + end


class Pipe(io.BytesIO):
    """A zip that is written here states each member's size only after its data."""

    def seek(self, *_):
        raise OSError


def zip_of(files, method=zipfile.ZIP_DEFLATED, out=io.BytesIO):
    with zipfile.ZipFile(buffer := out(), "w", method) as archive:
        for name, file in files.items():
            archive.writestr(name, content(file))
    return buffer.getvalue()


def ar(files):
    return b"!<arch>\n" + b"".join(
        f"{name:16}{0:<12}{0:<6}{0:<6}{644:<8}{len(data):<10}`\n".encode() + data
        + b"\n" * (len(data) % 2) for name, data in files.items())


def deb(files, suffix=".xz", compress=xz):
    return ar({"debian-binary": b"2.0\n", "control.tar.gz": gz(tar({"./control": b"Package: a\n"})),
               f"data.tar{suffix}": compress(tar({f"./{k}": v for k, v in files.items()}))})


def apk(files):
    """Three gzip streams, of which only the last ends its tar."""
    return (gz(tar({".SIGN.RSA.key": b"signature"}, end=b""))
            + gz(tar({".PKGINFO": b"pkgname = a\n"}, end=b"")) + gz(tar(files, tarfile.PAX_FORMAT)))


def conda(files):
    return zip_of({"metadata.json": b"{}", "pkg-a-1-0.tar.zst": zst(tar(files)),
                   "info-a-1-0.tar.zst": zst(tar({"info/index.json": b"{}"}))}, zipfile.ZIP_STORED)


def digest(data):
    return hashlib.sha256(data).hexdigest()


def blob_name(data):
    return f"blobs/sha256/{digest(data)}"


def oci_files(*layers):
    """An OCI image's folder. In a tar, it is also what `docker save` writes from Docker 25 on."""
    def described(kind, data):
        return {"mediaType": f"application/vnd.oci.image.{kind}", "size": len(data),
                "digest": f"sha256:{digest(data)}"}

    config = b'{"os": "linux"}'
    manifest = json.dumps({"schemaVersion": 2, "config": described("config.v1+json", config),
                           "layers": [described("layer.v1.tar", x) for x in layers]}).encode()
    index = {"schemaVersion": 2, "manifests": [described("manifest.v1+json", manifest)]}
    return {**{blob_name(data): data for data in (*layers, config, manifest)},
            "index.json": json.dumps(index).encode(),
            "oci-layout": b'{"imageLayoutVersion": "1.0.0"}'}


def docker(*layers):
    """What `docker save` wrote before Docker 25."""
    files = {f"{digest(layer)}/layer.tar": layer for layer in layers}
    return tar({**files, "manifest.json": json.dumps([{"Layers": list(files)}]).encode()})


def tree_of(files):
    folder = Path(tempfile.mkdtemp(dir=scratch.name))
    for name, file in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content(file))
    return folder


def packed_by(script, files):
    """What a shell script prints in a folder that holds the files."""
    return subprocess.run(["bash", "-eo", "pipefail", "-c", script], cwd=tree_of(files),
                          stdout=subprocess.PIPE, check=True).stdout


def rpm(files, payload="w1.zstdio", also=""):
    """`also` is a shell command that runs in the package's root."""
    spec = (f"%define _binary_payload {payload}\n%define __os_install_post %nil\n"
            "%define _build_id_links none\nName: a\nVersion: 1\nRelease: 1\nSummary: a\n"
            "License: MIT\nAutoReqProv: no\n%description\n%install\n"
            f"cp -r {tree_of(files)}/. %buildroot\ncd %buildroot\n{also}\n%files\n/*\n")
    return packed_by('rpmbuild -bb --quiet -D "_topdir $PWD" a.spec >&2; cat RPMS/*/*.rpm',
                     {"a.spec": spec.encode()})


@cache
def blob_of(elf, *options):
    """The name and bytes of the blob that the unpacked file gets."""
    with tempfile.TemporaryDirectory() as store:
        subprocess.run([DELTAC, "build", "--store", store, *options, elf], capture_output=True,
                       check=True)
        blob, = Path(store).glob("*.deltac")
        return blob.name, blob.read_bytes()


class ArchiveTest(CommandTest):
    maxDiff = None

    def report(self, *args, **options):
        done = self.deltac("build", "--json", *args, **options)
        return {**json.loads(done.stdout), "stderr": done.stderr}

    def piped(self, data, *args, **options):
        return self.report("-", *args, stdin=data.decode("utf-8", "surrogateescape"), **options)

    def clear(self):
        for blob in self.stored_blobs():
            blob.unlink()

    def assert_store(self, *elves, options=()):
        """It holds the blobs of these files and nothing else, not even a list or a lock."""
        found = {file.name: file.read_bytes() for file in self.store.glob("*")}
        wanted = dict(blob_of(elf, *options) for elf in elves)
        self.assertEqual(sorted(found), sorted(wanted))
        self.assertEqual([name for name in found if found[name] != wanted[name]], [])

"""deltac build ARCHIVE: each format gives the blobs of its unpacked files, and names them."""
# Needs: binutils-aarch64-linux-gnu cpio libarchive-tools libc6-arm64-cross lz4 rpm strace zstd

import bz2
import lzma
import os
import pty
import subprocess
import tarfile
import zipfile

from harness import archives
from harness.archives import (ArchiveTest, Pipe, apk, blob_name, blob_of, conda, deb, digest,
                              docker, gz, header, oci_files, packed_by, rpm, tar, through, xz,
                              zip_of, zst)
from harness.command import DELTAC
from harness.inputs import ARM_LIBC, LIBC, fixture, patched
from harness.loaded import frames, with_path
from harness.traces import trace_lines, traced

X86, ARM, THIRD = fixture("x86_64/frames.s"), fixture("aarch64/frames.s"), frames(16, 32)
FILES = {"usr/bin/a": X86, "usr/share/doc/a/README": b"text\n", "usr/lib/b.so": ARM}
TAR = tar(FILES)
LAYERS = tar({"usr/bin/a": X86, "etc/.wh.gone": b""}), tar({"usr/lib/b.so": ARM})
BSDTAR = "bsdtar -cf - {} usr".format
DPKG = ("mkdir -m 755 DEBIAN; printf 'Package: a\\nVersion: 1\\nArchitecture: all\\n"
        "Maintainer: a\\nDescription: a\\n' >DEBIAN/control;"
        "dpkg-deb -b -Z{} -z1 . $PWD.deb >$PWD.log; cat $PWD.deb").format

# name: how to make it
FORMATS = {
    "xz.deb": lambda: packed_by(DPKG("xz"), FILES),
    "zstd.deb": lambda: packed_by(DPKG("zstd"), FILES),
    "gzip.deb": lambda: packed_by(DPKG("gzip"), FILES),
    "plain.deb": lambda: deb(FILES, "", bytes),
    "zstd.rpm": lambda: rpm(FILES),
    "gzip.rpm": lambda: rpm(FILES, "w1.gzdio"),
    "xz.rpm": lambda: rpm(FILES, "w1.xzdio"),
    "a.apk": lambda: apk(FILES),
    "a.conda": lambda: conda(FILES),
    "a.whl": lambda: zip_of(FILES),
    "stored.jar": lambda: zip_of(FILES, zipfile.ZIP_STORED),
    "streamed.jar": lambda: zip_of(FILES, out=Pipe),
    "executable.jar": lambda: b"#!/bin/sh\n" + b"# script\n" * 1000 + zip_of(FILES),
    "zip64.zip": lambda: packed_by(BSDTAR("--format zip --options zip64"), FILES),
    "nested.war": lambda: zip_of({"WEB-INF/lib/a.jar": zip_of(FILES, out=Pipe)}),
    "a.tar": lambda: TAR,
    "no suffix": lambda: gz(TAR),
    "v7.tar": lambda: packed_by("tar -c --format=v7 usr", FILES),
    "pax.tar": lambda: tar(FILES, tarfile.PAX_FORMAT),
    "like bzip2.tar": lambda: tar({"BZh9": b"", **FILES}),
    "unended.tar.gz": lambda: gz(tar(FILES, end=b"")),
    "padded.tar.gz": lambda: gz(TAR) + bytes(5000),
    "a.tar.bz2": lambda: bz2.compress(TAR, 1),
    "a.tar.xz": lambda: xz(TAR),
    "a.tar.lzma": lambda: lzma.compress(TAR, lzma.FORMAT_ALONE, preset=0),
    "a.tar.zst": lambda: zst(TAR),
    "frames.tar.zst": lambda: through("pzstd", "-1qc")(TAR[:700]) + zst(TAR[700:]),
    "streams.tar.xz": lambda: xz(TAR[:700]) + xz(TAR[700:]),
    "a.tar.lz4": lambda: through("lz4", "-qc")(TAR),
    "a.tar.lz": lambda: packed_by(BSDTAR("--lzip --options compression-level=0"), FILES),
    "a.tar.Z": lambda: packed_by("bsdtar -cZf $PWD.Z usr; cat $PWD.Z", FILES),
    "a.cpio.gz": lambda: packed_by("find usr | cpio -o --quiet -H newc | gzip", FILES),
    "old docker.tar": lambda: docker(*LAYERS, bytes(1024)),
    "new docker.tar.gz": lambda: gz(tar(oci_files(*LAYERS, bytes(1024)))),
    "oci.tar": lambda: tar(oci_files(gz(LAYERS[0]), zst(LAYERS[1]), gz(bytes(1024)))),
    "packages.tar": lambda: tar({"a.deb": deb({"usr/bin/a": X86}),
                                 "b.conda": conda({"usr/lib/b.so": ARM})}),
}


def places(report):
    return [(file["archive"], *file["within"], file["path"], file["status"])
            for file in report["files"]]


class Formats(ArchiveTest):
    def test_each_as_a_file_and_on_a_pipe(self):
        for name, make in FORMATS.items():
            with self.subTest(name):
                data = make()
                self.write(name, data)
                for archive in (name, "-"):
                    self.clear()
                    report = self.piped(data) if archive == "-" else self.report(name)
                    self.assert_store(X86, ARM)
                    self.assertEqual(
                        sorted((file["archive"], file["path"], file["machine"], file["status"])
                               for file in report["files"]),
                        [(archive, "usr/bin/a", "x86_64", "built"),
                         (archive, "usr/lib/b.so", "aarch64", "built")])
                    self.assertEqual((report["archives"], report["skipped_files"]), (1, []))

    def test_real_libraries_on_any_number_of_threads(self):
        self.write("a.tar.zst", zst(tar({"a": LIBC, "b": ARM_LIBC, "c": X86, "d": LIBC})))
        for jobs in ("1", "5"):
            with self.subTest(jobs):
                self.clear()
                report = self.report("-j", jobs, "a.tar.zst")
                self.assertEqual([file["path"] for file in report["files"]], list("abcd"))
                self.assertEqual((report["built"], report["current"]), (3, 1))
                self.assert_store(LIBC, ARM_LIBC, X86)

    def test_other_ways_to_give_a_stream(self):
        self.write("a.whl", zip_of(FILES))
        self.write("offset", b"junk\n" + TAR)
        for script in ('"$0" build - <a.whl', '"$0" build <(cat a.whl)',
                       'cat a.whl | "$0" build /dev/stdin', '{ read; "$0" build -; } <offset'):
            with self.subTest(script):
                self.clear()
                self.deltac(wrapper=("bash", "-c", script))
                self.assert_store(X86, ARM)

    def test_an_elf_file_on_a_pipe_or_compressed(self):
        self.piped(X86.read_bytes())
        self.deltac("build", self.write("b.so.xz", xz(ARM.read_bytes())))
        self.assert_store(X86, ARM)

    def test_archives_without_programs(self):
        for name, data in {"a.tar": bytes(10240), "a.tar.gz": gz(bytes(1024)),
                           "a.deb": deb({}), "a.whl": zip_of({"a.py": b"pass\n"})}.items():
            with self.subTest(name):
                said = self.deltac("build", self.write(name, data)).stdout
                self.assertRegex(said, r"^0 built, 0 up to date, \d skipped, 0 failed")

    def test_wrong_calls(self):
        self.write("a.tar", TAR)
        self.assert_refused(["build", "a.tar", "-o", "out"], "a.tar", "--store")
        self.assertIn("only once", self.deltac("build", "-", "-", status=2).stderr)
        self.assertIn("--store", self.deltac("build", "-", "-o", "out", status=2).stderr)
        self.assert_refused(["build", "-"], "-", "empty")
        self.assert_refused(["build", self.write("a.gz", gz(b"text"))], "a.gz", "nor an archive")
        ours, theirs = pty.openpty()
        done = subprocess.run([DELTAC, "build", "-"], stdin=theirs, capture_output=True, text=True)
        os.close(ours)
        os.close(theirs)
        self.assertEqual((done.returncode, "is a terminal" in done.stderr), (2, True))


class Members(ArchiveTest):
    def test_places_are_named(self):
        layer = gz(tar({"./opt/a.jar": zip_of({"native/a.so": X86})}))
        self.write("image.tar", tar(oci_files(layer)))
        self.write("b.deb", deb({"usr/lib/b.so": ARM}))
        self.assertEqual(places(self.report("image.tar", "b.deb")),
                         [("image.tar", blob_name(layer), "opt/a.jar", "native/a.so", "built"),
                          ("b.deb", "data.tar.xz", "usr/lib/b.so", "built")])
        self.assertRegex(self.deltac("build", "b.deb").stdout,
                         r"^b\.deb!/data\.tar\.xz!/usr/lib/b\.so: up to date in ")

    def test_what_the_store_has_is_not_built_again(self):
        self.write("a.deb", deb(FILES))
        self.deltac("build", "a.deb")
        inodes = {blob.stat().st_ino for blob in self.stored_blobs()}
        report = self.piped(zip_of({**FILES, "c": THIRD}))
        self.assertEqual([file["status"] for file in report["files"]],
                         ["current", "current", "built"])
        self.assertLess(inodes, {blob.stat().st_ino for blob in self.stored_blobs()})
        self.assertEqual(self.report("--force", "a.deb")["built"], 2)

    def test_no_infer(self):
        self.piped(gz(TAR), "--no-infer")
        self.assert_store(X86, ARM, options=("--no-infer",))
        self.assertEqual(self.piped(gz(TAR))["built"], 2)
        self.assert_store(X86, ARM)

    def test_hard_links(self):
        link = "ln usr/bin/a usr/bin/c; ln usr/bin/a usr/bin/d; ln -s a usr/bin/e;"
        link += "ln usr/share/doc/a/README usr/text"
        for name, data in {"a.tar": packed_by(f"{link}; tar -c usr", FILES),
                           "a.rpm": rpm(FILES, also=link)}.items():
            with self.subTest(name):
                self.clear()
                report = self.report(self.write(name, data))
                a, b = blob_of(X86)[0][:16], blob_of(ARM)[0][:16]
                self.assertEqual(sorted((file["path"], file["id"]) for file in report["files"]),
                                 [("usr/bin/a", a), ("usr/bin/c", a), ("usr/bin/d", a),
                                  ("usr/lib/b.so", b)])
                self.assertEqual([report[key] for key in ("built", "current", "skipped")],
                                 [2, 2, 2])

    def test_sparse_members(self):
        """A hole lies in the middle of one file, and at the end of another."""
        holed = self.write("holed", X86.read_bytes() + bytes(1 << 20) + b"end")
        padded = self.write("padded", ARM.read_bytes() + bytes(1 << 20))
        script = "fallocate -d a; fallocate -d b; truncate -s 1T log; tar -cS --format={} log a b"
        for style in ("gnu", "pax"):
            with self.subTest(style):
                self.clear()
                data = packed_by(script.format(style), {"a": holed, "b": padded})
                self.assertLess(len(data), 1 << 19)
                self.deltac("build", self.write("a.tar.gz", gz(data)))
                self.assert_store(holed, padded)

    def test_a_later_member_with_the_same_name(self):
        self.piped(tar({"a": X86}, end=b"") + tar({"a": ARM}))
        self.assert_store(X86, ARM)

    def test_files_that_a_folder_would_skip(self):
        elf = X86.read_bytes()
        report = self.piped(tar({"a.o": patched(elf, 16, b"\1"), "i386": patched(elf, 18, b"\3"),
                                 "liba.a": archives.ar({"a.so": elf}), "a.so.gz": gz(elf),
                                 "fake.gz": b"\x1f\x8b\x08 is how gzip begins", "empty": b""}))
        causes = {file["path"]: file["cause"] for file in report["skipped_files"]}
        self.assertEqual(list(causes), ["-!/a.o", "-!/i386", "-!/a.so.gz"])
        self.assertIn("compressed ELF file", causes["-!/a.so.gz"])
        self.assertEqual((report["files"], report["skipped"]), ([], 6))

    def test_installer_script(self):
        script = b"#!/bin/sh\n" + b"# licence\n" * 9000 + b"exit\n"
        self.assert_refused(["build", self.write("setup.sh", script + gz(TAR))], "setup.sh",
                            rf"script.*tail -c \+{len(script) + 1}\b")

    def test_a_sidecar_is_not_believed(self):
        name, _ = blob_of(X86)
        sidecar = with_path(blob_of(X86, "--no-infer")[1], "/usr/bin/a")
        self.piped(deb({f"usr/lib/deltac/a/{name}": sidecar, "usr/bin/a": X86,
                        f"usr/lib/deltac/a/{blob_of(ARM)[0]}": blob_of(ARM)[1]}))
        self.assert_store(X86)

    def test_odd_names(self):
        names = ["../../up", "/absolute", "new\nline", "\x1b[2J", "naïve λ", "%s%n\"", "n" * 5000]
        latin = os.fsdecode(b"latin\xe9")
        for style, data, odd in (
                ("gnu", tar(dict.fromkeys([*names, latin], X86)), ["latin\\xe9"]),
                ("pax", tar(dict.fromkeys([*names, latin], X86), tarfile.PAX_FORMAT),
                 ["latin\\xe9"]),
                ("zip", zip_of(dict.fromkeys(names, X86)), [])):
            with self.subTest(style):
                self.write("a", data)
                self.assertEqual([file["path"] for file in self.report("a")["files"]], names + odd)
                said = self.deltac("build", "a").stdout
                self.assertEqual(len(said.splitlines()), len(names + odd) + 1)
                self.assertIn("a!/\\x1b[2J: ", said)

    def test_nothing_is_unpacked_by_name(self):
        links = (header("out", type=tarfile.SYMTYPE, linkname=str(self.dir))
                 + header("pipe", type=tarfile.FIFOTYPE) + header("dir", type=tarfile.DIRTYPE))
        self.write("a.tgz", gz(links + tar({"out/secret-name": X86, "../secret-name": ARM})))
        self.deltac("build", "a.tgz", wrapper=traced(self, "%file"))
        self.assertEqual([line for line in trace_lines(self) if "secret-name" in line], [])
        self.assertEqual({file.name for file in self.dir.iterdir()}, {"a.tgz", "store", "trace"})
        self.assert_store(X86, ARM)


class Folders(ArchiveTest):
    def test_archives_are_read_on_request(self):
        self.write("pool/a/a.deb", deb({"a": X86}))
        self.write("pool/b/unsuffixed", gz(tar({"b": ARM})))
        self.write("pool/Packages.gz", gz(b"Package: a\n"))
        wrapper = traced(self, "openat")
        said = self.deltac("build", "pool", wrapper=wrapper).stdout
        self.assertRegex(said, r"^0 built.* 3 skipped.*; passed over 2 archives, .*--archives")
        self.assertEqual([line for line in trace_lines(self) if "libarchive" in line], [])
        self.assertEqual(self.report("pool")["skipped_archives"], 2)
        self.assert_store()

        self.write("pool/text", gz(b"compressed, and no archive"))
        report = self.report("--archives", "pool")
        self.assertEqual(places(report), [("pool/a/a.deb", "data.tar.xz", "a", "built"),
                                          ("pool/b/unsuffixed", "b", "built")])
        self.assertEqual((report["archives"], report["skipped_archives"]), (2, 0))
        self.assert_store(X86, ARM)

    def test_a_failed_download_is_named(self):
        self.write("pool/a.deb", b"<html>Not Found</html>")
        self.assert_refused(["build", "--archives", "pool"], "pool/a.deb", "nor an archive")

    def test_an_oci_folder_that_is_named(self):
        layers = gz(LAYERS[0]), LAYERS[1]
        for name, data in oci_files(*layers, bytes(1024), gz(bytes(1024))).items():
            self.write(f"images/app/{name}", data)
        self.assertEqual(self.report("images")["built"], 0)
        for name in ("images/app", "images/app/"):
            with self.subTest(name):
                self.clear()
                report = self.report(name)
                self.assertEqual({file["archive"] for file in report["files"]},
                                 {f"images/app/blobs/sha256/{digest(x)}" for x in layers})
                self.assertEqual(report["skipped_archives"], 0)
                self.assert_store(X86, ARM)

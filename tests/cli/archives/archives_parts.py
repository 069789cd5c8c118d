"""Nothing in an archive is passed over in silence: later parts, missing layers, other formats."""
# Needs: cpio lz4 zstd

import bz2
import hashlib
import json
import lzma
import random
import struct
import zipfile

from harness.archives import (ArchiveTest, Pipe, blob_name, deb, digest, docker, gz, header,
                              oci_files, packed_by, tar, through, tree_of, xz, zip_of, zst)
from harness.inputs import patched
from harness.loaded import frames

ELVES = A, B, C = [frames(16 * n) for n in (1, 2, 3)]
NOISE = b"!" + random.Random(1).randbytes(70_000)
COMPRESSIONS = {"plain": bytes, "gzip": gz, "xz": xz, "zstd": zst, "lz4": through("lz4", "-qc"),
                "legacy lz4": through("lz4", "-lqc"),
                "bzip2": lambda data: bz2.compress(data, 1),
                "lzma": lambda data: lzma.compress(data, lzma.FORMAT_ALONE, preset=0)}


def cpio(files):
    return packed_by("find . -type f | cpio -o --quiet -H newc", files)


def skippable(number, data=b"data"):
    return struct.pack("<II", 0x184d2a50 + number, len(data)) + data


class PartsTest(ArchiveTest):
    def reports(self, data, *args, **options):
        """From a file and from a pipe, each into an empty store."""
        self.write("input", data)
        self.clear()
        yield self.report("input", *args, **options)
        self.clear()
        yield self.piped(data, *args, **options)

    def assert_builds(self, data, *elves, args=()):
        for report in self.reports(data, *args):
            self.assertEqual(report["stderr"], "")
            self.assert_store(*elves)

    def assert_fails(self, data, cause, *elves):
        for report in self.reports(data, status=1):
            self.assertRegex(report["stderr"], rf"\Adeltac: .*{cause}.*\n\Z")
            self.assert_store(*elves)


class Concatenated(PartsTest):
    PARTS = [cpio({"init": elf}) for elf in ELVES]

    def test_an_initramfs_in_each_compression(self):
        a, b, c = self.PARTS
        early = cpio({"microcode.bin": NOISE})
        for name, compress in COMPRESSIONS.items():
            with self.subTest(name):
                self.assert_builds(early + compress(a + b) + bytes(7) + c, A, B, C)
                self.assert_builds(compress(a) + compress(b) + gz(c) + bytes(9), A, B, C,
                                   args=["-j1"])

    def test_a_part_may_end_anywhere_in_a_block_of_input(self):
        a, b, _ = self.PARTS
        empty = cpio({"a": b""})
        for name in ("bzip2", "lz4", "legacy lz4", "zstd"):
            part = COMPRESSIONS[name](a)
            for spare in (-1, 0, 1, 3, 13):
                with self.subTest(name, spare=spare):
                    self.assert_builds(empty.ljust(65536 - spare - len(part), b"\0") + part + b,
                                       A, B)

    def test_many_parts_in_an_installed_initramfs_with_a_bootconfig(self):
        a, b, _ = self.PARTS
        image = (gz(a) + xz(a)) * 20 + b + b"a = 1\n\0\0" + bytes(8) + b"#BOOTCONFIG\n"
        self.assert_builds(deb({"boot/initrd.img": image}), A, B)
        self.write("boot/initrd.img-6.1.0", zst(a))
        self.assertEqual(self.report("boot")["skipped_archives"], 1)

    def test_zips_and_tars_in_a_row(self):
        zips = [zip_of({"a": A}), zip_of({"b": B}, out=Pipe)]
        self.assert_builds(b"".join(zips), A, B)
        self.assert_builds(zips[0] + gz(tar({"b": B})) + zst(tar({"c": C})), A, B, C)

    def test_other_data_fails_the_run_and_loses_no_blob(self):
        a = self.PARTS[0]
        wholes = {"zip": zip_of({"a": A}), **{k: how(a) for k, how in COMPRESSIONS.items()}}
        for name, data in wholes.items():
            for rest in (b"!", bytes(70_000) + NOISE, patched(gz(a), 0, b"junk"), xz(b"text")):
                with self.subTest(name, rest=rest[:4]):
                    self.assert_fails(data + rest, "follows the end of its archive", A)
        self.assert_fails(deb({"a": A}) + b"!", "follows the end", A)
        self.assert_fails(a + gz(self.PARTS[1])[:-3], "cut short inside its gzip", A)


class Causes(PartsTest):
    def test_each_skippable_frame_in_each_place(self):
        whole = tar({"a": A})
        for n in range(16):
            with self.subTest(n):
                self.assert_builds(skippable(n) + zst(whole[:700]) + skippable(n, b"")
                                   + zst(whole[700:]) + skippable(n, NOISE), A)
        self.assert_builds(skippable(3) + COMPRESSIONS["lz4"](whole), A)
        self.assert_fails(zst(whole) + skippable(3)[:-1], "cut short inside its zstd")

    def test_zstd_windows(self):
        data = through("zstd", "-q", "--long=31")(tar({"a": A}))
        self.assert_builds(data, A)
        self.assert_fails(patched(data, 5, bytes([data[5] + 8])), "window is past the limit")

    def test_zips_after_a_script(self):
        app = packed_by("python3 -m zipapp . -p '/usr/bin/env python3' -o $PWD.pyz; cat $PWD.pyz",
                        {"__main__.py": b"", "a.so": A})
        self.assert_builds(app, A)
        self.assert_builds(tar({"usr/bin/app": app}), A)
        self.assert_builds(b"#!/bin/sh\n" + b"#\n" * 9000 + zip_of({"a": A}, zipfile.ZIP_STORED), A)

    def test_formats_that_are_not_read(self):
        for name, start in {"squashfs": b"hsqs", "7z": b"7z\xbc\xaf\x27\x1c",
                            "ISO 9660": bytes(32768) + b"\1CD001"}.items():
            with self.subTest(name):
                self.assert_fails(start + bytes(4096), f"{name} .*unpack")
        report = self.piped(tar({"root.img": b"hsqs" + bytes(600), "a": A}))
        self.assertRegex(report["stderr"], "root.img.*squashfs")

    def test_what_follows_an_elf_file(self):
        elf = A.read_bytes()
        for data, hint in ((patched(elf, 8, b"AI\2") + b"hsqs", "--appimage-extract"),
                           (elf + b"hsqs", f"offset {len(elf)}, a squashfs"),
                           (elf + gz(tar({"b": B})), f"offset {len(elf)}, an archive")):
            with self.subTest(hint):
                for report in self.reports(data):
                    self.assertEqual(report["built"], 1)
                    self.assertIn(hint, report["stderr"])


class Images(PartsTest):
    LAYERS = gz(tar({"a": A})), tar({"b": B})

    def assert_image(self, files, cause, *elves):
        """As an archive and as a folder."""
        if cause:
            self.assert_fails(gz(tar(files)), cause, *elves)
        else:
            self.assert_builds(gz(tar(files)), *elves)
        self.clear()
        self.assertRegex(self.report(tree_of(files), status=int(bool(cause)))["stderr"],
                         cause or r"\A\Z")
        self.assert_store(*elves)

    def test_sha512(self):
        layer = tar({"a": A})
        files = {**oci_files(), f"blobs/sha512/{hashlib.sha512(layer).hexdigest()}": layer}
        self.assert_image(files, None, A)
        files[list(files)[-1]] = patched(layer, 5000, bytes([layer[5000] ^ 1]))
        self.assert_image(files, "SHA-512")

    def test_a_missing_part(self):
        files = oci_files(*self.LAYERS)
        _, second, _, manifest, index, _ = files
        for gone, kind, left in ((second, "layer", [A]), (manifest, "manifest", [A, B]),
                                 (index, "manifest", [A, B])):
            with self.subTest(gone):
                self.assert_image({k: v for k, v in files.items() if k != gone},
                                  f"{kind} {gone} is missing", *left)
        self.assert_image({**files, index: files[index][:-9]}, "index.json is damaged", A, B)

    def test_platforms_and_layers_that_may_be_left_out(self):
        def add(**document):
            data = json.dumps(document).encode()
            files[blob_name(data)] = data
            return {"digest": f"sha256:{digest(data)}"}

        files = oci_files(*self.LAYERS)
        ours, = json.loads(files["index.json"])["manifests"]
        absent = {"digest": f"sha256:{'0' * 64}"}
        others = [absent, add(config=absent, layers=[absent]),
                  add(config=add(), layers=[{**absent, "urls": ["https://example.org/layer"]}])]
        files["index.json"] = json.dumps({"manifests": [add(manifests=[ours, *others])]}).encode()
        self.assert_image(files, None, A, B)
        del files[blob_name(self.LAYERS[1])]
        self.assert_image(files, "layer .* is missing", A)
        files["index.json"] = json.dumps({"manifests": [add(manifests=others[:2])]}).encode()
        self.assert_image(files, "each platform .* is missing", A)

    def test_docker_save(self):
        manifest = json.dumps([{"Layers": ["1/layer.tar", "2/layer.tar"]}]).encode()
        start = tar({"manifest.json": manifest, "1/layer.tar": tar({"a": A})}, end=b"")
        self.assert_fails(start + bytes(1024), "layer 2/layer.tar is missing", A)
        self.assert_builds(start + header("2/layer.tar", type=b"2", linkname="../1/layer.tar")
                           + bytes(1024), A)
        self.assert_builds(docker(tar({"a": A, "testdata/manifest.json": manifest})), A)

    def test_blobs_that_are_links(self):
        image, name = tree_of(oci_files(*self.LAYERS)), blob_name(self.LAYERS[0])
        (image / name).unlink()
        (image / name).symlink_to(self.write("layer", self.LAYERS[0]))
        self.report(image)
        self.assert_store(A, B)

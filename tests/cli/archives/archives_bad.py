"""Archives that are cut, damaged or past a limit are named, and cost no other input."""
# Needs: binutils-aarch64-linux-gnu rpm time zstd

import bz2
import gzip
import random
import subprocess
import zipfile

from harness.archives import (ArchiveTest, Pipe, apk, ar, blob_name, blob_of, conda, deb, docker,
                              gz, header, oci_files, packed_by, rpm, tar, through, tree_of, xz,
                              zip_of, zst)
from harness.command import DELTAC
from harness.inputs import fixture, patched
from harness.loaded import frames

A, B, GOOD = fixture("x86_64/frames.s"), fixture("aarch64/frames.s"), frames(16, 32)
NOISE = random.Random(1).randbytes(3000)
FILES = {"a": A, "noise": NOISE, "b": B}
TAR = tar(FILES)
GIB = 1 << 30

WHOLE = {
    "tar": TAR, "tar.gz": gz(TAR), "tar.xz": xz(TAR), "tar.zst": zst(TAR),
    "tar.bz2": bz2.compress(TAR, 1), "deb": deb(FILES), "rpm": rpm(FILES), "apk": apk(FILES),
    "conda": conda(FILES), "whl": zip_of(FILES), "jar": zip_of(FILES, out=Pipe),
    "docker.tar": docker(TAR),
}


def flipped(data, offset):
    return patched(data, offset, bytes([data[offset] ^ 0x10]))


def zeros(size):
    """A zstd stream of zeros, a whole number of 16 MiB."""
    return zst(bytes(1 << 24)) * (size >> 24)


class Damage(ArchiveTest):
    def assert_all_fail(self, archives, cause):
        """One run takes them all, and a sound package after them."""
        names = [self.write(name, data).name for name, data in archives.items()]
        self.write("good.deb", deb({"good": GOOD}))
        report = self.report(*names, "good.deb", status=1)
        errors = {file["archive"]: file["error"] for file in report["files"] if "error" in file}
        self.assertEqual(list(errors), names)
        for name, error in errors.items():
            self.assertRegex(error, cause, name)
            self.assertIn(f"deltac: {name}", report["stderr"])
        stored = {(blob.name, blob.read_bytes()) for blob in self.stored_blobs()}
        self.assertIn(blob_of(GOOD), stored)
        self.assertLessEqual(stored, set(map(blob_of, (A, B, GOOD))))

    def test_cuts(self):
        for suffix, data in WHOLE.items():
            # A tar is whole with the first of its two closing blocks.
            end = len(data) - (512 if suffix.endswith("tar") else 0)
            sizes = {*range(0, end, end // 40), *range(end - 30, end)}
            if suffix.endswith("tar"):
                sizes |= set(range(0, end, 512))
            with self.subTest(suffix):
                self.assert_all_fail({f"{size}.{suffix}": data[:size] for size in sizes},
                                     "cut short|damaged|nor an archive")

    def test_xz_blocks_on_one_thread_and_on_several(self):
        data = through("xz", "-0", "-T2", "--block-size=4096")(TAR)
        for jobs in ("-j1", "-j4"):
            self.clear()
            for name, bad in {"first block": flipped(data, 60),
                              "last block": flipped(data, len(data) - 150),
                              "footer": flipped(data, len(data) - 3),
                              **{size: data[:size] for size in (20, 2000, -40, -1)}}.items():
                with self.subTest(jobs, damage=name):
                    self.assert_refused(["build", jobs, self.write("a.txz", bad)], "a.txz",
                                        "(damaged|cut short).* xz data")
                    self.assert_store()
            self.piped(data + xz(tar({"good": GOOD})), jobs)
            self.assert_store(A, B, GOOD)

    def test_cuts_where_a_part_ends(self):
        package, zipped = WHOLE["deb"], WHOLE["whl"]
        self.assert_all_fail({"a.deb": package[:package.index(b"data.tar")],
                              "b.deb": package[:package.index(b"data.tar") + 30],
                              "a.rpm": WHOLE["rpm"][:WHOLE["rpm"].index(b"\x28\xb5\x2f\xfd")],
                              "b.rpm": WHOLE["rpm"][:96],
                              "a.whl": zipped[:zipped.index(b"PK\1\2")],
                              "a.tar": tar(FILES, end=b"")}, "cut short")

    def test_cuts_on_a_pipe(self):
        for suffix, data in WHOLE.items():
            for size in (len(data) // 2, len(data) - (1024 if suffix.endswith("tar") else 3)):
                with self.subTest(suffix, size=size):
                    self.assertRegex(self.piped(data[:size], status=1)["stderr"],
                                     r"\Adeltac: -: cut short.*\n\Z")

    def test_damage_that_hides_the_first_header(self):
        """Byte 16 is in the origin of bzip2's first block, which then comes out rotated."""
        bad = flipped(bz2.compress(tar({"a": A, "noise": random.Random(2).randbytes(200_000)})), 16)
        self.assert_all_fail({"bad.tar.bz2": bad}, "damaged")
        self.write("outer.tar", tar({"bad.tar.bz2": bad}))
        self.assertRegex(self.report("outer.tar", status=1)["stderr"], "bad.tar.bz2.*damaged")

    def test_garbled_bytes(self):
        for suffix in ("tar.gz", "tar.xz", "tar.zst", "tar.bz2", "deb", "rpm", "apk", "conda"):
            data = WHOLE[suffix]
            with self.subTest(suffix):
                self.assert_all_fail({f"{back}.{suffix}": patched(data, len(data) - back, NOISE[:9])
                                      for back in range(500, 3500, 200)}, "damaged|cut short")

    def test_damage_that_only_a_checksum_shows(self):
        """The damaged file keeps its ID, so its blob would take the place of the right one."""
        def spoil(data):
            return flipped(data, data.index(b"\x90" * 64))

        def stored_gz(data):
            return gzip.compress(data, 0)

        self.assertIn(GOOD.read_bytes().index(b"\x90" * 64),
                      range(4096, GOOD.stat().st_size - 4096))
        inner = tar({"good": GOOD, "padding": bytes(200_000)})
        self.assert_all_fail({
            "a.tar.gz": spoil(stored_gz(inner)),
            "a.whl": spoil(zip_of({"good": GOOD}, zipfile.ZIP_STORED)),
            "a.zip": spoil(zip_of({"inner.tar": inner}, zipfile.ZIP_STORED)),
            "b.zip": zip_of({"good": GOOD}, zipfile.ZIP_STORED).replace(b"\x7fELF", b"\x7fELG"),
            "a.tar": tar(oci_files(spoil(stored_gz(inner))))}, "damaged .*(data check|CRC)")

    def test_layers_that_only_their_digest_shows_to_be_damaged(self):
        plain = tar({"good": GOOD})
        images = {f"{name}.tar": {**oci_files(layer), blob_name(layer): damaged}
                  for name, layer, damaged in (
                      ("plain", plain, flipped(plain, plain.index(b"\x90" * 64))),
                      ("magic", gz(plain), flipped(gz(plain), 0)), ("empty", plain, b""))}
        self.assert_all_fail({name: tar(files) for name, files in images.items()}, "SHA-256")
        self.clear()
        for name, files in images.items():
            with self.subTest(name):
                self.assert_refused(["build", tree_of(files)], "blobs/sha256/", "SHA-256")
                self.assert_store()

    def test_damaged_structure(self):
        second = TAR.index(b"noise")
        self.assert_all_fail({
            "header.tar": flipped(TAR, second),
            "zeroed.tar": patched(TAR, second, bytes(1024)),
            "magic.deb": WHOLE["deb"].replace(b"\xfd7zXZ", b"\xfd7zXY"),
            "image.tar": docker(NOISE),
            "oci.tar": tar(oci_files(zst(TAR)[:2000])),
            "empty.deb": ar({"debian-binary": b"2.0\n", "data.tar.xz": b""})}, "damaged|cut short")

    def test_the_other_layers_of_an_image_are_built(self):
        bad = gz(tar({"good": GOOD}))[:-9]
        report = self.piped(tar(oci_files(gz(tar({"a": A})), bad, zst(tar({"b": B})))), status=1)
        self.assertEqual([(file["path"], file["status"]) for file in report["files"]],
                         [("a", "built"), (blob_name(bad), "failed"), ("b", "built")])
        self.assert_store(A, B)

    def test_a_damaged_program_fails_alone(self):
        report = self.piped(deb({"a": A, "cut": GOOD.read_bytes()[:5000], "b": B}), status=1)
        self.assertRegex(report["stderr"], r"\Adeltac: -!/data.tar.xz!/cut: cut short.*\n\Z")
        self.assert_store(A, B)

    def test_a_package_may_install_damaged_archives(self):
        files = {"testdata/cut.zip": WHOLE["whl"][:200], "testdata/cut.tgz": gz(TAR)[:-9], "a": A}
        for name, data in {"deb": deb(files), "apk": apk(files), "conda": conda(files),
                           "image": docker(tar(files))}.items():
            with self.subTest(name):
                report = self.piped(data)
                self.assertEqual([file["path"][-7:] for file in report["skipped_files"]],
                                 ["cut.zip", "cut.tgz"])
                self.assert_store(A)

    def test_two_files_with_one_id(self):
        first, second = frames(16, 32, name="same"), frames(24, 40, name="same")
        report = self.piped(gz(tar({"first": first, "second": second})), "-j1", status=1)
        self.assertRegex(report["stderr"], "second: its ID .* digests differ")
        self.assert_store(first)


class Limits(ArchiveTest):
    def assert_past_limit(self, data, cause):
        self.write("good.deb", deb({"good": GOOD}))
        self.assert_refused(["build", self.write("bad", data), "good.deb"], "bad", cause)
        self.assertIn(self.stored_blob(GOOD), self.stored_blobs())

    def test_nesting(self):
        data = A
        for level in range(8):
            data = zip_of({"x": data}) if level % 2 else gz(tar({"x": data}))
        self.piped(data)
        self.assert_store(A)
        self.assert_past_limit(tar({"x": data}), "limit of 8 nested archives")

    def test_compressions(self):
        self.piped(xz(xz(gz(TAR))))
        self.assert_store(A, B)
        self.assert_past_limit(xz(xz(xz(xz(TAR)))), "limit of 3 nested compressions")

    def test_member_size(self):
        data = packed_by("truncate -s 4097M huge; tar -cS huge a", {"huge": B, "a": A})
        self.assert_past_limit(data, "huge: .*limit of 4 GiB")
        self.assert_store(A, GOOD)

    def test_a_stated_size_is_refused_unread(self):
        self.assert_past_limit(zst(header("zeros", 1024 * GIB)) + zeros(GIB),
                               "expands past the limit of 2 GiB plus 200 times")

    def test_expansion_is_counted_where_no_size_is_stated(self):
        self.assert_past_limit(zst(tar({"a": A})) + zeros(64 * GIB)[:1 << 17],
                               "expands past the limit")

    def test_number_of_files(self):
        links = header("x", type=b"1", linkname="a") * 1024
        data = zst(tar({"a": A}, end=b"")) + zst(links) * 257
        self.assert_past_limit(data, "limit of 262144 ELF files")

    def test_memory_follows_the_largest_member(self):
        """Descriptors are limited too, since the memory of a memfd shows in no process."""
        def peak_kib(count):
            elf = A.read_bytes()
            data = b"".join(zst(tar({"a": elf + b"%d" % i * (1 << 18)}, end=b""))
                            for i in range(count))
            done = subprocess.run(["prlimit", "--nofile=24", "/usr/bin/time", "-f", "%M", DELTAC,
                                   "build", "-qj2", "-"], input=data, env=self.env,
                                  capture_output=True, check=True)
            return int(done.stderr.split()[-1])

        self.env["ASAN_OPTIONS"] = self.env.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=0"
        few = peak_kib(10)
        self.assertLess(peak_kib(150) - few, 16 << 10)
        self.assertEqual(len(self.stored_blobs()), 150)

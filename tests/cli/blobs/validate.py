"""deltac validate, and how every reader of blobs treats a damaged one."""
# Needs: binutils-aarch64-linux-gnu

import ctypes

from harness.command import CommandTest
from harness.inputs import TESTDATA, assemble, fixture, patched, symbols

FRAMES = "x86_64/frames.s"

# Offsets in a blob's header.
CHECKSUM, VERSION, FILE_ID, AFTER_DIGEST = 8, 16, 24, 48
BUILD_ID = 100  # the section of the excerpt digest follows it

# (name, a line of the fixture, what replaces it, the label of the first difference)
WRONG_RULES = [
    ("CFA", ".cfi_def_cfa %rsp, 8", ".cfi_def_cfa %rsp, 16", "early_exit"),
    ("fp", ".cfi_offset %rbp, -16", ".cfi_offset %rbp, -24", "pushed"),
    ("no stop", ".cfi_undefined %rip", "", "root"),
    ("false stop", ".cfi_restore %rbp", ".cfi_undefined %rip", "early_exit"),
    ("filled gap", ".cfi_endproc\none_byte_gap:\t# expect: none\n\tint3", "int3\n.cfi_endproc",
     "one_byte_gap"),
]


def sealed(blob):
    """The blob with its checksum made right."""
    xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    xxh3.restype = ctypes.c_uint64
    checked = blob[VERSION:]
    checksum = xxh3(checked, ctypes.c_size_t(len(checked)))
    return patched(blob, CHECKSUM, checksum.to_bytes(8, "little"))


class Validate(CommandTest):
    def setUp(self):
        super().setUp()
        self.elf = fixture(FRAMES)
        self.blob = self.build(self.elf)
        self.good = self.blob.read_bytes()

    def assert_each_refused(self, variants):
        """One run over them all: a line each, in order, that names the file."""
        names = [self.write(f"bad/{i}", data).relative_to(self.dir)
                 for i, data in enumerate(variants)]
        done = self.deltac("validate", *names, status=1)
        self.assertEqual(done.stdout, "")
        for name, line in zip(names, done.stderr.splitlines(), strict=True):
            self.assertRegex(line, rf"\b{name}: \w")

    def test_good_blob(self):
        for args in ([], ["--against", self.elf]):
            with self.subTest(len(args)):
                done = self.deltac("validate", self.blob, *args)
                self.assertIn(str(self.blob), done.stdout)
                self.assertEqual(done.stderr, "")

    def test_well_formed_blob_with_one_wrong_rule(self):
        """The rows of a slightly different file, under this file's ID and digests."""
        source = (TESTDATA / FRAMES).read_text()
        for name, line, replacement, label in WRONG_RULES:
            with self.subTest(name):
                other = self.build(assemble(source.replace(line, replacement)), "other.deltac")
                forged = patched(other.read_bytes(), FILE_ID, self.good[FILE_ID:AFTER_DIGEST])
                excerpt = BUILD_ID + self.good[BUILD_ID - 1]
                wrong = self.write("wrong.deltac", sealed(
                    patched(forged, excerpt, self.good[excerpt:excerpt + 6])))
                self.deltac("validate", wrong)
                self.assert_refused(["validate", wrong, "--against", self.elf], wrong,
                                    f"first at {symbols(self.elf)[label]:#x}$")

    def test_every_flipped_bit(self):
        self.assert_each_refused(patched(self.good, at, bytes([byte ^ 1 << bit]))
                                 for at, byte in enumerate(self.good) for bit in range(8))

    def test_every_truncation(self):
        self.assert_each_refused(self.good[:size] for size in range(len(self.good)))

    def test_every_reader_names_the_cause(self):
        for name, data, cause in [
            ("flipped bit", self.good[:-1] + bytes([self.good[-1] ^ 1]), "checksum"),
            ("cut short", self.good[:-1], "cut short|truncated"),
            ("cut in the header", self.good[:12], "cut short|truncated"),
            ("extra byte", self.good + b"\0", "longer"),
            ("newer", sealed(patched(self.good, VERSION, b"\x63")), "version 99"),
        ]:
            bad = self.write("bad.deltac", data)
            for args in (["validate", bad], ["info", bad], ["dump", bad], ["lookup", bad, "0"]):
                with self.subTest(f"{args[0]}, {name}"):
                    self.assertEqual(self.assert_refused(args, bad, cause).stdout, "")

    def test_bad_blob_does_not_stop_the_others(self):
        done = self.assert_refused(["validate", "absent", self.blob], "absent", "No such file")
        self.assertIn(str(self.blob), done.stdout)

    def test_elf_file_is_not_a_blob(self):
        self.assert_refused(["validate", self.elf], self.elf, "blob")

    def test_against_another_file(self):
        for other in ("x86_64/registers.s", "aarch64/frames.s"):
            with self.subTest(other):
                self.assert_refused(["validate", self.blob, "--against", fixture(other)],
                                    self.blob, "the blob is for file ID")

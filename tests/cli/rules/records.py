"""Records that few toolchains write, and damaged ones, which must cost only their own function."""
# Needs: binutils-aarch64-linux-gnu gcc-aarch64-linux-gnu libc6-dev-arm64-cross

import re

from harness.recipes import AFTER_PUSH, AT_ENTRY, SHARED, RulesTest, addresses, make, with_records

ODD = {
    "plain": {},
    "terminator in mid-section, as BOLT leaves": {"BEFORE": ".long 0"},
    "64-bit length": {"HEAD": ".long -1; .quad 1f - . - 8; .quad . - odd_cie"},
    "CIE version 3": {"VERSION": "3"},
    "augmentation B": {"AUGMENTATION": '"zRB"'},
    "augmentation G": {"AUGMENTATION": '"zRG"'},
    "augmentation S on ordinary code": {"AUGMENTATION": '"zRS"'},
    "GNU_args_size": {"PROGRAM": ".byte 0x2e, 0x80, 1"},
    "a duplicate": {"BEFORE": "fde middle, last"},
}

# name: (macros, the answer throughout the middle function)
DAMAGED = {
    "no such CIE": ({"HEAD": ".long 1f - . - 4, 0x7fffffff"}, "none"),
    "CIE pointer into a record": ({"HEAD": ".long 1f - . - 4; .long . - odd_cie - 2"}, "none"),
    "unknown CIE version": ({"VERSION": "9"}, "none"),
    "unknown augmentation": ({"AUGMENTATION": '"?R"'}, "none"),
    "start outside the code": ({"RANGE": ".long 0x1000000, 5"}, "none"),
    "range of 2 GiB": ({"RANGE": ".long middle - ., 0x7fffffff"}, "none"),
    "expression past the record": ({"PROGRAM": ".byte 0x0f, 100"}, "none"),
    "restore without remember": ({"PROGRAM": ".byte 0x0b"}, "none"),
    "unknown opcode": ({"PROGRAM": ".byte 0x3e"}, "unsupported opcode"),
}

LABELLED = [("gcc", "runtimes.S"), ("gcc", "trampolines.S"),
            ("aarch64-linux-gnu-gcc", "sve.S"), ("aarch64-linux-gnu-gcc", "trampolines.S")]

NEIGHBOURS = {"first": AT_ENTRY, "first_body": AFTER_PUSH,
              "last": AT_ENTRY, "last_body": AFTER_PUSH}


class Records(RulesTest):
    def check(self, elf, expected):
        """Return the warnings."""
        done = self.deltac("build", "--no-infer", elf, "-o", "blob")
        self.assert_answers("blob", addresses(elf), expected)
        self.deltac("validate", "blob", "--against", elf)
        return done.stderr

    def test_odd(self):
        for name, macros in ODD.items():
            with self.subTest(name):
                expected = {**NEIGHBOURS, "middle": AT_ENTRY, "middle_body": AFTER_PUSH}
                self.assertEqual(self.check(with_records(**macros), expected), "")

    def test_damaged(self):
        for name, (macros, answer) in DAMAGED.items():
            with self.subTest(name):
                expected = {**NEIGHBOURS, "middle": answer, "middle_body": answer}
                self.assertRegex(self.check(with_records(**macros), expected),
                                 r"[12] unusable records? in \.eh_frame")

    def test_signal_augmentation_without_z(self):
        elf = make(f"(echo .cfi_sections .debug_frame; cat trampolines.S) >debug.S;"
                   f"gcc {SHARED} debug.S")
        self.assertEqual(self.check(elf, {"only_marked": AT_ENTRY, "unmarked": "signal"}), "")

    def test_free_pascal_rows_stay_inside_the_code(self):
        """Its FDEs have an 8-byte CIE pointer after a 4-byte length."""
        elf = make(f"gcc {SHARED} pascal.S")
        self.assertIn("unusable", self.check(elf, {"procedure": "none"}))
        self.assertEqual(self.rows(elf), [])

    def test_labels(self):
        for compiler, source in LABELLED:
            with self.subTest(f"{compiler} {source}"):
                elf = make(f"{compiler} -E -CC {source} -o chosen; {compiler} {SHARED} {source}")
                text = elf.with_name("chosen").read_text()
                expected = dict(re.findall(r"^(\w+): // expect: (.*)", text, re.M))
                self.assertTrue(expected)
                self.assert_answers(elf, addresses(elf), expected, options=())
                self.deltac("validate", self.build(elf), "--against", elf)

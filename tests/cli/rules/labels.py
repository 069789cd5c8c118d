"""Every label in testdata/ gets the answer that is written beside it."""
# Needs: binutils-aarch64-linux-gnu

import re

from harness.command import CommandTest
from harness.inputs import expectations, fixture, fixture_names
from witness.ranges import with_gaps
from witness.readelf import expected_ranges

# (name, fixture, linker flags)
LINKS = [
    *((name, name, ()) for name in fixture_names()),
    ("above 4 GiB", "x86_64/frames.s", ("-Ttext-segment=0x7000000000",)),
    ("in the kernel's half", "x86_64/frames.s", ("-Ttext-segment=0xffffffff81000000",)),
    ("no search table", "x86_64/frames.s", ("--no-eh-frame-hdr",)),
]


class Labels(CommandTest):
    def test_lookup(self):
        for name, source, flags in LINKS:
            labels = expectations(source, *flags)
            self.assertTrue(labels, source)
            blob = self.build(fixture(source, *flags), options=["--no-infer"])
            lines = self.deltac("lookup", blob, *(hex(at) for _, at, _ in labels)).stdout
            lines = re.sub(r"unsupported \S+$", "unsupported", lines, flags=re.M).splitlines()
            with self.subTest(name):
                self.assertEqual(dict(zip((label for label, _, _ in labels), lines, strict=True)),
                                 {label: f"{at:#x} {answer}" for label, at, answer in labels})

    def test_readelf_witness(self):
        """The witness judges whole libraries, so it is held to the same answers."""
        for name, source, flags in LINKS:
            with self.subTest(name):
                labels = expectations(source, *flags)
                ranges = list(with_gaps(expected_ranges(fixture(source, *flags))))
                found = {label: answer for label, at, _ in labels
                         for start, end, answer in ranges if start <= at < end}
                self.assertEqual(found, {label: answer for label, _, answer in labels})

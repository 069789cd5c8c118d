"""Whole files, byte by byte, against readelf and against libdw."""
# Needs: binutils-aarch64-linux-gnu libc6-arm64-cross libstdc++6-arm64-cross

from harness.command import CommandTest
from harness.inputs import AARCH64_FILES, X86_64_FILES, fixture, fixture_names
from witness.ranges import Verdict, compare, parse_dump
from witness.readelf import expected_ranges


class Exactness(CommandTest):
    def check(self, elf):
        blob = self.build(elf, options=["--no-infer"])
        expected = expected_ranges(elf)
        tally = compare(expected, parse_dump(self.deltac("dump", blob).stdout))
        inexpressible = sum(end - start for start, end, want in expected if want == "unsupported")

        self.assertEqual(tally.counts[Verdict.WRONG], 0, tally)
        self.assertEqual(tally.counts[Verdict.MISSING], 0, tally)
        self.assertEqual(tally.counts[Verdict.UNSUPPORTED], inexpressible, tally)
        self.deltac("validate", blob, "--against", elf)
        # By default, only the rules that say so are not the CFI's.
        rows = parse_dump(self.deltac("dump", self.build(elf)).stdout)
        kept = [row for row in rows if not row[2].endswith(" repaired")]
        self.assertEqual(compare(expected, kept).counts[Verdict.WRONG], 0)
        return tally

    def test_debian_files(self):
        for elf in X86_64_FILES + AARCH64_FILES:
            with self.subTest(str(elf)):
                tally = self.check(elf)
                print(f"# {elf}: {tally}")
                self.assertGreaterEqual(tally.exact_share, 0.999, tally)

    def test_fixtures(self):
        for name in fixture_names():
            with self.subTest(name):
                self.assertGreater(self.check(fixture(name)).counts[Verdict.EXACT], 0)

"""deltac load, read back from the kernel as an unwinder would read it."""
# Needs: binutils-aarch64-linux-gnu libc6-arm64-cross libstdc++6-arm64-cross

from pathlib import Path

from harness.inputs import (AARCH64_FILES, LIBC, PYTHON, X86_64_FILES, assemble, fixture,
                            fixture_names)
from harness.kernel import AS_NOBODY, KernelTest
from harness.loaded import frames, rules_of
from witness import bpf
from witness.file_id import file_key
from witness.native_maps import NativePins
from witness.otel_maps import BUCKETS, PAGES, RULES
from witness.ranges import Verdict, compare, parse_dump
from witness.readelf import AARCH64, X86_64, machine_of

FRAMES = "x86_64/frames.s"

# What upstream's BPF object declares, which libbpf compares when it reuses a pin:
# (type, key size, value size, entries, flags)
DECLARED = {
    PAGES: (bpf.HASH, 16, 8, 40000, 0),
    RULES: (bpf.ARRAY, 4, 12, 16384, 0),
    **{name: (bpf.HASH_OF_MAPS, 8, 4, 4096, 0) for name in BUCKETS.values()},
}


def rows_in_one_page(count):
    """A function of one-byte rows that neither merge nor repeat."""
    return assemble(f"""
        .balign 0x10000
        .cfi_startproc
        .rept {count // 2}
        .cfi_def_cfa_offset 32
        nop
        .cfi_def_cfa_offset 64
        nop
        .endr
        .cfi_endproc
    """)


class ReadBack:
    options = ()

    def load_cfi(self, *elves):
        """Without repairs, so that readelf is a witness of every rule."""
        self.options = ("--no-infer",)
        self.load(*self.options, *elves)

    def check(self, pins, elf):
        tally = pins.compare(file_key(elf), rules_of(elf))
        self.assertEqual(tally.counts[Verdict.WRONG], 0, tally)
        self.assertEqual(tally.counts[Verdict.MISSING], 0, tally)
        self.assertGreater(tally.counts[Verdict.EXACT], 0, tally)
        return tally

    def test_debian_files(self):
        self.load_cfi(*X86_64_FILES)
        pins = self.pins()
        for elf in X86_64_FILES:
            with self.subTest(str(elf)):
                tally = self.check(pins, elf)
                print(f"# {elf}: {tally}")
                self.assertGreaterEqual(tally.exact_share, 0.999, tally)

    def test_foreign_debian_files(self):
        """otel-2024 restores x29 only from a frame record at the bottom of the frame."""
        self.load_cfi(*AARCH64_FILES)
        pins = self.pins(AARCH64)
        for elf in AARCH64_FILES:
            with self.subTest(str(elf)):
                tally = self.check(pins, elf)
                print(f"# {elf}: {tally}")
                self.assertLessEqual(tally.counts[Verdict.UNSUPPORTED] / tally.counts.total(),
                                     0.001, tally)

    def test_fixtures(self):
        for name in fixture_names():
            with self.subTest(name):
                elf = fixture(name)
                self.pin_dir = self.bpffs / machine_of(elf).name
                self.load(elf)
                self.check(self.pins(machine_of(elf)), elf)

    def test_blob_above_4_gib(self):
        elf = fixture(FRAMES, "-Ttext-segment=0x7000000000")
        self.load(self.build(elf))
        self.assertEqual(self.check(self.pins(), elf).exact_share, 1)

    def test_later_load_keeps_earlier_files(self):
        elves = [fixture(FRAMES), LIBC, fixture("x86_64/expressions.s")]
        for elf in elves:
            self.load_cfi(elf)
        pins = self.pins()
        for elf in elves:
            self.check(pins, elf)


class ReadBack2024(ReadBack, KernelTest):
    def load(self, *targets, **options):
        """These layouts do not mark inferred rules, of which readelf knows nothing."""
        return super().load("--no-infer", *targets, **options)

    def test_only_pages_with_code(self):
        self.load(elf := fixture(FRAMES, "-Ttext-segment=0x7000000000"))
        self.assertEqual(list(self.pins().pages), [(file_key(elf), 0x7000000000)])

    def test_bucket_edges(self):
        # One more delta ends the function.
        for rows, bucket in [(254, 8), (256, 9), (510, 9), (512, 10), (65534, 16)]:
            with self.subTest(rows=rows):
                elf = rows_in_one_page(rows)
                self.load(elf)
                pins = self.pins()
                self.assertEqual(self.check(pins, elf).exact_share, 1)
                inner = pins.inner[bucket, file_key(elf)]
                self.assertEqual((inner.type, inner.key_size, inner.value_size, inner.max_entries),
                                 (bpf.ARRAY, 4, 4, 1 << bucket))

    def test_page_with_more_rows_than_its_count_can_hold(self):
        elf = rows_in_one_page(65536)
        self.assert_refused(["load", "--pin-dir", self.pin_dir, "--layout", self.layout, elf], elf,
                            "65535 rows")
        self.load(fixture(FRAMES))
        self.assertEqual(self.pins().keys(), {file_key(fixture(FRAMES))})


class ReadBack2026(ReadBack2024):
    layout = "otel-2026"


class ReadBackNative(ReadBack, KernelTest):
    layout = "native"

    def assert_is_blob(self, pins, elf):
        rows = parse_dump(self.deltac("dump", *self.options, elf).stdout)
        tally = compare([row for row in rows if row[2] != "none"], pins.ranges(file_key(elf)),
                        lambda want, got: Verdict.EXACT if want == got else Verdict.WRONG)
        self.assertEqual(tally.exact_share, 1, tally)

    def check(self, pins, elf):
        self.assert_is_blob(pins, elf)
        return super().check(pins, elf)

    def test_inferred_and_repaired_rules(self):
        self.load(LIBC)
        self.assert_is_blob(self.pins(), LIBC)

    def test_a_row_for_every_byte(self):
        self.load(elf := rows_in_one_page(65536))
        self.assertEqual(self.check(self.pins(), elf).exact_share, 1)

    def test_row_sizes(self):
        for count, row_size in [(16383, 3), (16384, 4)]:
            with self.subTest(rules=count + 1):
                self.load("--no-infer", elf := frames(*range(16, 16 + 8 * count, 8), step=1))
                pins = self.pins()
                self.assertEqual(self.check(pins, elf).exact_share, 1)
                self.assertEqual(pins.tables[file_key(elf)].row_size, row_size)

    def test_more_islands_of_code_than_ranges(self):
        self.load(elf := assemble(".cfi_startproc; ret; .cfi_endproc; .skip 0x110000\n" * 10))
        pins = self.pins()
        self.assertEqual(self.check(pins, elf).exact_share, 1)
        self.assertEqual(len(pins.tables[file_key(elf)].spans), 8)

    def test_bytes_a_row(self):
        self.load(PYTHON)
        rows = len(self.deltac("dump", PYTHON).stdout.splitlines())
        self.assertLessEqual(len(self.pins().tables[file_key(PYTHON)].data) / rows, 4)


class PinFolder(KernelTest):
    def test_maps_are_as_upstream_declares(self):
        self.load(fixture(FRAMES))
        self.assertEqual({name: (m.type, m.key_size, m.value_size, m.max_entries, m.flags)
                          for name, m in self.pins().maps.items()}, DECLARED)

    def test_loading_twice_changes_nothing(self):
        self.load(LIBC)
        before = self.pins()
        self.load(LIBC, self.build(LIBC))
        after = self.pins()
        self.assertTrue(before.inner)
        self.assertTrue((before.maps, before.inner) == (after.maps, after.inner))

    def test_default_folder_gets_one_bpffs(self):
        for _ in range(2):
            before = Path("/proc/self/mounts").read_text()
            self.deltac("load", fixture(FRAMES))
        self.assertEqual(Path("/proc/self/mounts").read_text(), before)
        pins = NativePins("/sys/fs/bpf/deltac/native", X86_64)
        self.assertEqual(pins.keys(), {file_key(fixture(FRAMES))})

    def test_folder_outside_bpffs(self):
        self.pin_dir = self.dir / "ordinary"
        self.assert_refused(["load", "--pin-dir", self.pin_dir, LIBC], self.pin_dir, "bpf|BPF")

    def test_second_machine_is_refused(self):
        foreign = fixture("aarch64/frames.s")
        self.load(fixture(FRAMES))
        before = self.pins().maps
        self.assert_refused(["load", "--pin-dir", self.pin_dir, foreign], foreign, "aarch64")
        self.assertTrue(self.pins().maps == before)

    def test_bad_target_does_not_stop_the_others(self):
        self.layout = "native"
        blob = self.write("cut.deltac", self.build(LIBC).read_bytes()[:-1])
        self.assert_refused(["load", "--pin-dir", self.pin_dir, blob, fixture(FRAMES)], blob, r"\w")
        self.assertEqual(self.pins().keys(), {file_key(fixture(FRAMES))})

    def test_user_on_a_writable_bpffs_is_told_what_is_needed(self):
        said = self.load(fixture(FRAMES), status=1, wrapper=AS_NOBODY).stderr
        self.assertRegex(said, r"\A.*(root|sudo|CAP_).*\n\Z")

    def test_user_without_a_bpffs_is_told_what_is_needed(self):
        said = self.deltac("load", fixture(FRAMES), status=1, wrapper=AS_NOBODY).stderr
        self.assertRegex(said, r"\A.*(root|sudo|CAP_).*\n\Z")

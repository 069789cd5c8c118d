"""The blob format is stable: golden blobs, the spec's example, and blobs of later releases."""
# Needs: libc6-arm64-cross

import json
import re
import shutil
import subprocess
from itertools import pairwise

import xxhash
import zstandard

from harness.command import DELTAC, ROOT, CommandTest
from harness.inputs import ARM_LIBC, LIBC, TESTDATA
from harness.kernel import KernelTest
from witness import blob as reader
from witness.file_id import file_id, file_key

GOLDEN = TESTDATA / "golden"
NAMES = ["aarch64", "empty", "example", "hints", "repaired", "sections", "x86_64"]
MACHINES = {62: "x86_64", 183: "aarch64"}


def golden(name):
    return GOLDEN / f"{name}.deltac"


def sealed(data):
    """The blob with its size and checksum made right."""
    checked = data[16:20] + len(data).to_bytes(4, "little") + data[24:]
    return data[:8] + xxhash.xxh3_64_intdigest(checked).to_bytes(8, "little") + checked


def with_section(data, tag):
    return sealed(data + bytes([tag, 1, 0]))


def uleb(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + uleb(value >> 7)


def example_with(changes, sources=0b10, unsupported_bytes=0):
    """The spec's example with changed rules: {rule number: {field's name or bit: value}}.

    Rule 1 is the functions' bodies, rule 2 their first and last bytes, and rule 3 follows the push.
    """
    data = golden("example").read_bytes()
    blob = reader.read(data)
    rules = [[*rule, *[0] * 20] for rule in blob.rules[1:]]
    for number, fields in changes.items():
        for name, value in fields.items():
            bit = name if isinstance(name, int) else reader.Rule._fields.index(name)
            rules[number - 1][bit] = value
    fields = {bit: values for bit, values in enumerate(zip(*rules)) if any(values)}
    column = b"".join(uleb(2 * (b - a) if b >= a else 2 * (a - b) - 1)
                      for values in fields.values() for a, b in pairwise([0, *values]))
    section = (uleb(len(rules)) + uleb(sum(1 << bit for bit in fields)) + uleb(len(column))
               + zstandard.compress(column))
    header = blob.header._replace(sources=sources, unsupported_bytes=unsupported_bytes,
                                  covered_bytes=blob.header.covered_bytes - unsupported_bytes)
    rows_at = reader.HEADER.size + 2 + data[reader.HEADER.size + 1]
    return sealed(reader.HEADER.pack(*header) + bytes([reader.RULES]) + uleb(len(section)) + section
                  + data[rows_at:])


class Golden(CommandTest):
    def test_both_readers_give_the_dumps(self):
        self.assertEqual(sorted(path.stem for path in GOLDEN.glob("*.deltac")), NAMES)
        for name in NAMES:
            with self.subTest(name):
                expected = (GOLDEN / f"{name}.dump").read_text()
                self.assertEqual(reader.dump(reader.read(golden(name).read_bytes())), expected)
                self.assertEqual(self.deltac("dump", "--long", golden(name)).stdout, expected)

    def test_both_readers_give_the_same_header(self):
        for name in NAMES:
            with self.subTest(name):
                blob = reader.read(golden(name).read_bytes())
                header = blob.header
                info, = json.loads(self.deltac("info", "--json", golden(name)).stdout)["files"]
                info.update(info["coverage"])
                expected = {
                    "full_id": header.file_id.hex(),
                    "build_id": blob.build_id.hex() or None,
                    "digest": f"{header.digest:016x}",
                    "code_digest": f"{header.code_digest:016x}" if header.code_digest else None,
                    "machine": MACHINES[header.machine],
                    "sources": [source for bit, source in reader.SOURCES.items()
                                if header.sources >> bit & 1],
                    "installed_path": blob.path and blob.path.decode(),
                    "blob_bytes": header.size,
                    **{key: getattr(header, key) for key in header._fields
                       if key.endswith("_bytes") or key in ("version", "revision", "rows", "pages")}
                }
                self.assertEqual({key: info[key] for key in expected}, expected)

    def test_they_hold_all_that_the_format_has(self):
        rules = reader.read(golden("x86_64").read_bytes()).rules[1:]
        frames = [rule for rule in rules if rule.kind == reader.FRAME]
        for field, values in zip(reader.Rule._fields, zip(*rules)):
            self.assertGreater(len(set(values)), 1, field)
        self.assertEqual({rule.kind for rule in rules}, {1, 2, 3, 4, 5})
        both = rules + reader.read(golden("repaired").read_bytes()).rules[1:]
        self.assertEqual({rule.source for rule in both}, set(reader.SOURCES))
        self.assertGreater({rule.reason for rule in both}, set(reader.REASONS))
        self.assertEqual({rule.ra_place for rule in frames}, {3, 4, 5})
        self.assertEqual({rule.fp_place for rule in frames}, {1, 2, 3, 4, 5})
        self.assertEqual({rule.extra_place for rule in frames}, {0, 1, 2, 3, 4, 5})
        self.assertEqual(reader.read(golden("sections").read_bytes()).tags,
                         [0x81, 1, 2, 0xfe, 2, 2, 2, 0xfd])

    def test_both_readers_give_the_hints(self):
        expected = [(0x1004, 0x1020, 1), (0x1020, 0x1030, 2), (0x21000, 0x21010, 3),
                    (0x21020, 0x21030, 4), (0x21040, 0x21100, 5)]
        self.assertEqual(reader.read(golden("hints").read_bytes()).hints, expected)
        # No command prints hints, but a saved copy has those that were read.
        subprocess.run([DELTAC.parent / "tests/tools/library", "open", golden("hints"), "save",
                        self.dir / "copy"], env=self.env, check=True)
        self.assertEqual(reader.read((self.dir / "copy").read_bytes()).hints, expected)

    def test_only_an_ignorable_section_is_skipped(self):
        data = golden("example").read_bytes()
        self.deltac("validate", self.write("ignorable", with_section(data, 0xc3)))
        self.assertEqual(reader.read(with_section(data, 0xc3)).rows, reader.read(data).rows)

        required = self.write("required", with_section(data, 0x03))
        self.assert_refused(["validate", required], required, "upgrade deltac")
        self.assertRaisesRegex(reader.Refused, "unknown section", reader.read,
                               required.read_bytes())


class ReleasedStore(KernelTest):
    def setUp(self):
        super().setUp()
        self.old = GOLDEN / "0.2.0"
        copy = shutil.copytree(self.old, self.dir / "golden")
        self.store = copy / "store"
        paths = self.store / "paths"
        paths.write_bytes(paths.read_bytes().replace(b"/opt/golden", bytes(copy)))
        self.env["DELTAC_STORE"] = str(self.store)
        # git does not keep this mode, by which 0.2.0 marked a blob from an archive.
        (self.store / "c68aaa31d6c58bd7.deltac").chmod(0o444)
        self.blobs = sorted(self.store.glob("**/*.deltac"))

    def test_its_blobs_open_whole_and_outlast_gc(self):
        self.assertEqual(len(self.blobs), 4)
        self.deltac("gc")
        for blob in self.blobs:
            self.assertEqual(self.deltac("dump", "--long", blob).stdout,
                             (self.old / f"{blob.stem}.dump").read_text())

    def test_its_blobs_fit_their_files(self):
        for path in self.old.glob("*.so"):
            blob, = (blob for blob in self.blobs if blob.stem == f"{file_key(path):016x}")
            self.deltac("validate", "--against", path, blob)
            self.load(blob)
            self.deltac("validate", "--pin-dir", self.pin_dir, blob)

    def test_its_paths_give_names(self):
        start = re.search(r"0x\w+", (self.old / "70ca6af4deb2010f.dump").read_text())[0]
        self.assertEqual(self.deltac("symbolize", "70ca6af4deb2010f", start).stdout,
                         f"{start} outer\n")


BODY = "cfa=rbp+16 ra=[cfa-8] fp=[cfa-16]"
PUSHED = "cfa=rsp+16 ra=[cfa-8] fp=[cfa-16]"
BODY_BYTES, PUSHED_BYTES, EDGE_BYTES = 256, 9, 6


class LaterRelease(CommandTest):
    """What a reader passes over."""

    def check(self, data, expected):
        """Both readers must give this dump. Returns what `info` says."""
        path = self.write("later", data)
        self.assertEqual(reader.dump(reader.read(data)), expected)
        self.assertEqual(self.deltac("dump", "--long", path).stdout, expected)
        self.deltac("validate", path)
        return json.loads(self.deltac("info", "--json", path).stdout)["files"][0]

    def setUp(self):
        super().setUp()
        self.dump = (GOLDEN / "example.dump").read_text()

    def test_unknown_source_gives_an_ordinary_rule(self):
        for source in (7, 37, 255):
            with self.subTest(source):
                data = example_with({1: {"source": source}}, sources=0b10 | 1 << min(source, 7))
                info = self.check(data, self.dump.replace(f"{BODY} eh_frame", f"{BODY} other"))
                self.assertEqual(info["sources"], ["eh_frame", "other"])
                self.assertEqual(info["coverage"]["by_source"],
                                 {"eh_frame": PUSHED_BYTES + EDGE_BYTES, "other": BODY_BYTES})
                self.assertRegex(self.deltac("info", "later").stdout,
                                 r"(?s)sources: +eh_frame, other\n.*\n +other +88\.\d+%\n")

    def test_unknown_source_is_not_dropped_as_inferred(self):
        # 37 is 5, the number of inference, in a shift of 32 bits.
        path = self.write("later", example_with({1: {"source": 37}}, sources=0b10100010))
        self.assertEqual(self.deltac("dump", "--long", "--no-infer", path).stdout,
                         self.dump.replace(f"{BODY} eh_frame", f"{BODY} other"))

    def test_other_unknowns_make_one_rule_unsupported(self):
        for change in ({"kind": 6}, {"kind": 255}, {"kind": 5, "reason": 10}, {"cfa_form": 2},
                       {"ra_place": 6}, {"fp_place": 6}, {"extra_place": 6}, {18: 1},
                       {31: -2**31}, {"cfa_form": 2, "cfa_reg": 200}):
            with self.subTest(change):
                # The header counts a rule as unsupported only if it is stored so.
                data = example_with({1: change},
                                    unsupported_bytes=BODY_BYTES if "reason" in change else 0)
                info = self.check(data, self.dump.replace(BODY, "unsupported other"))
                self.assertEqual(info["coverage"]["by_reason"], {"other": BODY_BYTES})
                self.assertEqual(info["coverage"]["covered_bytes"], PUSHED_BYTES + EDGE_BYTES)

    def test_neighbours_that_differ_only_in_an_unknown_field_are_joined(self):
        data = example_with({1: {20: 1, "cfa_reg": 7}, 3: {20: 2}})
        expected = re.sub(rf"\S+ {re.escape(PUSHED)} eh_frame\n\S+ (\S+) {re.escape(BODY)}",
                          r"\1 unsupported other", self.dump)
        self.assertIn("\n0x1001 0x1018 unsupported other eh_frame\n", expected)
        info = self.check(data, expected)
        self.assertEqual((info["rows"], info["coverage"]["unsupported_bytes"]),
                         (12, BODY_BYTES + PUSHED_BYTES))

    def test_damage_is_still_refused(self):
        for change in ({"source": 0}, {"source": 0, "kind": 6}, {"kind": 0, 18: 1}, {"kind": 256},
                       {"source": 6, "cfa_reg": 200}, {"ra_place": 1}, {"cfa_reg": 7}, {32: 1}):
            with self.subTest(change):
                path = self.write("later", example_with({1: change}))
                self.assert_refused(["validate", path], path, "damaged blob: .*rule")


class LaterReleaseLoaded(KernelTest):
    def test_each_layout(self):
        path = self.write("later", example_with({1: {"source": 200}, 3: {"fp_place": 6}}))
        for self.layout in ("native", "otel-2024", "otel-2026"):
            with self.subTest(self.layout):
                self.pin_dir = self.bpffs / self.layout
                self.load(path)
                self.deltac("validate", "--pin-dir", self.pin_dir, path)
                pins = self.pins()
                self.assertEqual(pins.lookup(0x0001020304050607, 0x1004), BODY)
                self.assertEqual(pins.lookup(0x0001020304050607, 0x1001),
                                 "unsupported other" if self.layout == "native" else "invalid")


class Spec(CommandTest):
    def test_example(self):
        example = (ROOT / "format-spec/blob.md").read_text().partition("## An example")[2]
        listing, rows = re.findall(r"(?s)```\n(.*?)```", example)
        data = bytes.fromhex(" ".join(line.partition("  ")[0] for line in listing.splitlines()))
        self.assertEqual(data, golden("example").read_bytes())
        self.assertEqual(self.deltac("dump", golden("example")).stdout[:len(rows)], rows)

    def test_the_writer_follows_it(self):
        for elf in (LIBC, ARM_LIBC):
            with self.subTest(str(elf)):
                path = self.build(elf)
                blob = reader.read(path.read_bytes())
                self.assertEqual(blob.header.file_id.hex(), file_id(elf))
                self.assertGreater(len(blob.rows), 1000)
                for ours, theirs in zip(self.deltac("dump", "--long", path).stdout.splitlines(),
                                        reader.dump(blob).splitlines(), strict=True):
                    self.assertEqual(ours, theirs)

"""The format stands still: golden blobs, the spec's example, and a second reader."""

import json
import re

import xxhash

from harness.command import ROOT, CommandTest
from harness.inputs import ARM_LIBC, LIBC, TESTDATA
from witness import blob as reader
from witness.file_id import file_id

GOLDEN = TESTDATA / "golden"
NAMES = ["aarch64", "empty", "example", "sections", "x86_64"]
MACHINES = {62: "x86_64", 183: "aarch64"}


def golden(name):
    return GOLDEN / f"{name}.deltac"


def with_section(data, tag):
    """The blob with one more section at its end, and its size and checksum mended."""
    data += bytes([tag, 1, 0])
    checked = data[16:20] + len(data).to_bytes(4, "little") + data[24:]
    return data[:8] + xxhash.xxh3_64_intdigest(checked).to_bytes(8, "little") + checked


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
        self.assertEqual({rule.source for rule in rules}, set(reader.SOURCES))
        self.assertGreater({rule.reason for rule in rules}, set(reader.REASONS))
        self.assertEqual({rule.ra_place for rule in frames}, {3, 4, 5})
        self.assertEqual({rule.fp_place for rule in frames}, {1, 2, 3, 4, 5})
        self.assertEqual({rule.extra_place for rule in frames}, {0, 1, 2, 3, 4, 5})
        self.assertEqual(reader.read(golden("sections").read_bytes()).tags,
                         [0x81, 1, 2, 0xfe, 2, 2, 2, 0xfd])

    def test_only_an_ignorable_section_is_skipped(self):
        data = golden("example").read_bytes()
        self.deltac("validate", self.write("ignorable", with_section(data, 0x83)))
        self.assertEqual(reader.read(with_section(data, 0x83)).rows, reader.read(data).rows)

        required = self.write("required", with_section(data, 0x03))
        self.assert_refused(["validate", required], required, "upgrade deltac")
        self.assertRaisesRegex(reader.Refused, "unknown section", reader.read,
                               required.read_bytes())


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

"""list, unload, gc, lookup and validate on pinned maps, and one blob giving way to another."""
# Needs: binutils-aarch64-linux-gnu

import shutil

from harness.inputs import fixture
from harness.loaded import CODE, LoaderTest, frames, key_text
from witness.file_id import file_key
from witness.native_maps import TABLES
from witness.otel_maps import BUCKETS, LAYOUTS, PAGES, RULES
from witness.ranges import Verdict
from witness.readelf import expected_ranges, machine_of

# No other test file may use the same, since gc keeps what any process has mapped.
A, B, C = frames(176, 192), frames(192, 208, 224), frames(80)


class List(LoaderTest):
    def test_numbers_are_the_kernels(self):
        self.load(A, B)
        shutil.rmtree(self.store)
        report, pins = self.report("list"), self.pins()
        self.assertEqual((report["layout"], report["machine"]), ("otel-2024", "x86_64"))
        self.assertEqual(self.listed(), {file_key(elf): str(elf) for elf in (A, B)})
        used = {name: len(pins.maps[name].items()) for name in (PAGES, *BUCKETS.values())}
        used[RULES] = sum(map(any, pins.rules))
        self.assertEqual({m["name"]: (m["used"], m["capacity"]) for m in report["maps"]},
                         {name: (used[name], m.max_entries) for name, m in pins.maps.items()})
        text = self.on_pins("list").stdout
        for file in report["files"]:
            self.assertGreaterEqual(file["kernel_bytes"],
                                    8 * pins.inner[8, int(file["id"], 16)].max_entries)
            self.assertRegex(
                text, rf"{file['id']} +{file['rows']} +{file['kernel_bytes']} +{file['path']}\n")

    def test_native_numbers_are_the_kernels(self):
        self.layout = "native"
        self.load(A, B, "--max-files", "5")
        report, pins = self.report("list"), self.pins()
        self.assertEqual(report["maps"], [{"name": TABLES, "used": 2, "capacity": 5}])
        for file in report["files"]:
            self.assertGreaterEqual(file["kernel_bytes"],
                                    len(pins.tables[int(file["id"], 16)].data))

    def test_no_maps(self):
        self.assertEqual(self.listed(), {})
        self.assertFalse(self.pin_dir.exists())


class Unload(LoaderTest):
    def test_every_way_to_name_a_file(self):
        copy = self.install("folder/a", A)
        for names in ([copy], [self.build(A)], [key_text(A)], [copy.parent], [copy, A]):
            with self.subTest(" ".join(str(name).rpartition("/")[2] for name in names)):
                self.load(copy, B)
                self.assertEqual(len(self.report("unload", *names)["files"]), 1)
                self.assert_holds(B)

    def test_path_of_a_deleted_file(self):
        self.load(copy := self.install("a", A), B)
        copy.unlink()
        self.on_pins("unload", copy)
        self.assert_holds(B)

    def test_path_of_an_upgraded_file(self):
        self.load(self.install("a", A), B)
        self.install("a", C)
        self.on_pins("unload", "a")
        self.assert_holds(B)

    def test_folder_of_an_upgraded_file(self):
        self.load(self.install("folder/a", A), self.install("other/a", B))
        self.install("folder/a", C)
        (self.dir / "link").symlink_to("folder")
        self.on_pins("unload", "link")
        self.assert_holds(B)

    def test_file_that_is_not_loaded_does_not_stop_the_others(self):
        self.load(A, B)
        self.assert_refused(["unload", "--pin-dir", self.pin_dir, C, A], C, "not loaded")
        self.assert_holds(B)

    def test_all_keeps_the_maps(self):
        self.load(A, B)
        before = {name: m.id for name, m in self.pins().maps.items()}
        self.on_pins("unload", "--all")
        self.assert_holds()
        self.assertEqual({name: m.id for name, m in self.pins().maps.items()}, before)

    def test_destroy_also_takes_damaged_pins(self):
        for missing in ([], [TABLES if self.layout == "native" else RULES]):
            with self.subTest(missing=missing):
                self.load(A)
                for name in missing:
                    (self.pin_dir / name).unlink()
                    self.assertIn("--destroy", self.load(B, status=1).stderr)
                self.on_pins("unload", "--destroy")
                self.assertFalse(self.pin_dir.exists())


class Gc(LoaderTest):
    def test_deleted_and_upgraded_files_go(self):
        self.load(deleted := self.install("a", A), B, self.install("c", C))
        deleted.unlink()
        self.install("c", frames(96))
        self.assertEqual(self.report("gc", "--dry-run")["unloaded"], 2)
        self.assert_holds(A, B, C)
        self.assertEqual(len(self.stored_blobs()), 3)
        self.on_pins("gc")
        self.assert_holds(B)
        self.assertEqual(self.stored_blobs(), {self.stored_blob(B)})

    def test_second_copy_keeps_a_file(self):
        self.load(first := self.install("first", A))
        self.load(self.install("second", A))
        first.unlink()
        self.on_pins("gc")
        self.assert_holds(A)

    def test_deleted_file_stays_while_it_is_mapped(self):
        self.load(copy := self.install("a", A))
        with self.mapped(copy):
            copy.unlink()
            self.on_pins("gc")
            self.assert_holds(A)
        self.on_pins("gc")
        self.assert_holds()


class Replace(LoaderTest):
    def test_only_a_better_blob_replaces(self):
        larger = frames(*range(16, 16 * 300, 16))
        self.load(A, B)
        for newer_by, rules, status, held in [(0, C, "current", A), (2, larger, "replaced", larger),
                                              (1, C, "current", larger), (3, C, "replaced", C)]:
            with self.subTest(newer_by=newer_by):
                blob = self.write("new.deltac", self.revised(A, rules, newer_by))
                self.assertEqual(self.report("load", blob)["files"][0]["status"], status)
                self.assert_holds(B, by_key={file_key(A): held})

    def test_both_in_one_command(self):
        better = self.write("new.deltac", self.revised(A, C))
        for targets in ([A, better], [better, A]):
            self.load(*targets)
            self.assert_holds(by_key={file_key(A): C})
            self.on_pins("unload", "--all")

    def test_two_files_with_one_id(self):
        first, second = frames(16, name="twin"), frames(24, name="twin")
        self.assertEqual(file_key(first), file_key(second))
        for command in (["load", first, second], ["load", second], ["unload", second],
                        ["lookup", second, f"{CODE:x}"]):
            self.assert_refused([*command, "--pin-dir", self.pin_dir, "--layout", self.layout],
                                second, "digest differs")
            self.assert_holds(first)
        self.on_pins("unload", first)
        self.load(second)
        self.assert_holds(second)


class ReadBack(LoaderTest):
    def test_lookup_answers_from_the_kernel(self):
        for self.layout in (*LAYOUTS, "native"):
            with self.subTest(self.layout):
                self.pin_dir = self.bpffs / self.layout
                self.load(self.write("new.deltac", self.revised(A, C)))
                for name in (A, key_text(A)):
                    self.assertEqual(self.on_pins("lookup", name, f"{CODE:x}", "0").stdout,
                                     f"{CODE:#x} cfa=rsp+80 ra=[cfa-8] fp=same\n0x0 none\n")

    def test_validate_compares_with_the_kernel(self):
        for self.layout in (*LAYOUTS, "native"):
            with self.subTest(self.layout):
                self.pin_dir = self.bpffs / self.layout
                self.load(better := self.write("new.deltac", self.revised(A, C)))
                verdict = self.report("validate", better)["files"][0]["kernel"]
                self.assertEqual((verdict["exact_bytes"], verdict["wrong_bytes"]), (32, 0))
                for elf, cause in [(A, "differs from kernel on 64 bytes"), (B, "not loaded")]:
                    self.assertIn(cause, self.on_pins("validate", self.build(elf), status=1).stderr)

    def test_losses_are_counted(self):
        for self.layout in LAYOUTS:
            for name in ("x86_64/registers.s", "aarch64/frames.s"):
                with self.subTest(f"{self.layout} {name}"):
                    elf = fixture(name)
                    self.pin_dir = self.bpffs / self.layout / machine_of(elf).name
                    report = self.report("load", "--layout", self.layout, elf)
                    rules = [r for r in expected_ranges(elf) if r[2] != "unsupported"]
                    counts = self.pins(machine_of(elf)).compare(file_key(elf), rules).counts
                    self.assertEqual((report["invalid_bytes"], report["no_fp_bytes"]),
                                     (counts[Verdict.UNSUPPORTED], counts[Verdict.WITHOUT_FP]))
                    self.assertGreater(report["invalid_rows"] + report["no_fp_rows"], 0)
                    self.on_pins("unload", "--all")
                    self.assertIn("cannot express", self.load(elf).stdout)


class UnloadNative(Unload):
    layout = "native"


class GcNative(Gc):
    layout = "native"


class ReplaceNative(Replace):
    layout = "native"

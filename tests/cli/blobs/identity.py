"""deltac id and info: what names a file, and the figures that describe its blob."""
# Needs: libc6-arm64-cross

import json
import re
import subprocess

from harness.command import CommandTest
from harness.inputs import ARM_LIBC, LIBC, PYTHON, assemble
from witness.file_id import file_id
from witness.readelf import expected_ranges, machine_of


def twin(frame_size):
    """Files that differ only far from both ends, so that they share an ID."""
    return assemble(f"""
        .cfi_startproc
        .cfi_def_cfa_offset {frame_size}
        .fill 8192, 1, 0x90
        .cfi_endproc
        .data
        .fill 8192, 1, 0
    """, link_flags=("-shared", "-s", "-Ttext=0x1000"))


class Id(CommandTest):
    def test_a_line_for_each_file(self):
        files = [PYTHON, ARM_LIBC, *(self.write(f"size {size}", LIBC.read_bytes()[:size])
                                     for size in (0, 1, 4095, 4096, 4097, 8192, 8193))]
        self.assertEqual(self.deltac("id", *files).stdout,
                         "".join(f"{file_id(path)[:16]}  {path}\n" for path in files))

    def test_missing_file_does_not_stop_the_others(self):
        done = self.assert_refused(["id", "absent", LIBC], "absent", "No such file")
        self.assertEqual(done.stdout, f"{file_id(LIBC)[:16]}  {LIBC}\n")

    def test_json_is_valid_for_any_name(self):
        names = ['quote"\\', "new\nline", "λ", "latin\udce9"]
        for name in names:
            self.write(name, b"")
        files = json.loads(self.deltac("id", "--json", *names).stdout.encode())["files"]
        self.assertEqual([file["full_id"] for file in files], [file_id(self.dir / "λ")] * 4)
        self.assertEqual([file["path"] for file in files[:3]], names[:3])


class Info(CommandTest):
    def info(self, target, *options):
        return json.loads(self.deltac("info", "--json", *options, target).stdout)["files"][0]

    def test_header_agrees_with_readelf(self):
        for elf in (LIBC, ARM_LIBC):
            with self.subTest(str(elf)):
                blob = self.build(elf, options=["--no-infer"])
                info = self.info(blob)
                notes = subprocess.check_output(["readelf", "-n", elf], env=self.env, text=True)
                build_id = re.search(r"Build ID: (\w+)", notes)[1]
                covered = sum(end - start for start, end, answer in expected_ranges(elf)
                              if answer != "unsupported")

                self.assertEqual(info["full_id"], file_id(elf))
                self.assertEqual(info["build_id"], build_id)
                self.assertEqual(info["machine"], machine_of(elf).name)
                self.assertEqual(info["blob_bytes"], blob.stat().st_size)
                self.assertEqual(info["coverage"]["covered_bytes"], covered)
                self.assertEqual(self.info(elf, "--no-infer"), {**info, "path": str(elf)})
                self.assertRegex(self.deltac("info", blob).stdout,
                                 f"(?s){file_id(elf)}.*{build_id}.*{info['rows']}")

    def test_digest_tells_files_with_one_id_apart(self):
        first, second = twin(16), twin(24)
        self.assertEqual(file_id(first), file_id(second))
        self.deltac("build", first)
        self.assertNotEqual(self.info(first)["digest"], self.info(second)["digest"])
        self.assertIn("cfa=rsp+24 ", self.deltac("lookup", second, "1000").stdout)
        self.assert_refused(["validate", self.stored_blob(first), "--against", second], second,
                            "digests differ")

"""A CFA below the stack pointer is false: it gets no rule, and none reaches an unwinder."""
# Needs: binutils-aarch64-linux-gnu

from harness.inputs import TESTDATA, assemble
from harness.kernel import KernelTest
from harness.recipes import RulesTest
from witness import blob as reader
from witness.readelf import AARCH64, X86_64

FUNCTION = """
        .cfi_sections {}
f:      .cfi_startproc
        .cfi_def_cfa_offset 0
level:  nop
        .cfi_def_cfa_offset -16
below:  nop
        .cfi_def_cfa_offset 16
above:  ret
        .cfi_endproc
"""


class Compiled(RulesTest):
    def test_from_each_section_on_each_machine(self):
        for machine, sp in (("x86_64", "rsp"), ("aarch64", "sp")):
            for section in (".eh_frame", ".debug_frame"):
                with self.subTest(machine=machine, section=section):
                    elf = assemble(FUNCTION.format(section), machine)
                    blob = self.build(elf, options=("--no-infer",))
                    rows = self.deltac("dump", blob).stdout
                    self.assertRegex(
                        rows, rf" cfa={sp}\+0 .*\n.* unsupported cfa\n.* cfa={sp}\+16 ")
                    self.deltac("validate", "--against", elf, blob)


class OldBlob(KernelTest):
    def test_opentelemetry_is_told_that_it_cannot_unwind(self):
        # The golden blobs, which 0.1.0 wrote, have such a row after one with a large frame.
        for machine, address in ((X86_64, 0x401092), (AARCH64, 0x100e0)):
            path = TESTDATA / "golden" / f"{machine.name}.deltac"
            key = int.from_bytes(reader.read(path.read_bytes()).header.file_id[:8], "big")
            self.assertIn(f"cfa={machine.sp}-", self.deltac("lookup", path, hex(address)).stdout)
            for self.layout in ("otel-2024", "otel-2026"):
                with self.subTest(machine=machine.name, layout=self.layout):
                    self.pin_dir = self.bpffs / f"{machine.name}-{self.layout}"
                    self.load(path)
                    pins = self.pins(machine)
                    self.assertEqual(pins.lookup(key, address), "invalid")
                    self.assertIn(f"cfa={machine.sp}+", pins.lookup(key, address - 1))

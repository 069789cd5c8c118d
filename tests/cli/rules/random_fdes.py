"""Long runs of random FDEs, made of the directives that compilers use, give the witnesses' rows."""
# Needs: binutils-aarch64-linux-gnu

import random

from harness.inputs import assemble
from harness.recipes import RulesTest

FUNCTIONS = 1500
# sp, fp, other registers that a prologue saves, and the size of an instruction.
MACHINES = {"x86_64": (7, 6, (3, 12, 13, 14, 15), 1), "aarch64": (31, 29, (19, 20, 21, 30), 4)}


def directives(rng, machine):
    sp, fp, others, unit = MACHINES[machine]
    remembered = 0
    for _ in range(rng.choice((0, 0, 2, 6, 12, 40))):
        yield f".skip {unit * rng.choice((0, 1, 1, 1, 2, 4, 63, 64, 255, 256, 700))}"
        offset = rng.choice((8, 16, 16, 24, 32, 120, 128, 20, 2040, 2048, 20000))
        saved = rng.choice((fp, *others))
        line = rng.choice((
            *[f"def_cfa_offset {offset}"] * 5, *[f"offset {saved}, {-8 * rng.randrange(2, 9)}"] * 3,
            f"offset {saved}, -2048", f"restore {saved}", f"def_cfa {sp}, {offset}",
            f"def_cfa_register {rng.choice((sp, fp))}", "remember_state", "restore_state",
            "escape 0x2e, 16"))
        if line != "restore_state" or remembered:
            remembered += (line == "remember_state") - (line == "restore_state")
            yield f".cfi_{line}"
    yield f".skip {unit * rng.randrange(1, 12)}"


def source(rng, machine):
    """As in C++, there are two CIEs, and the linker moves cold parts before the rest."""
    yield ".text; personality: .skip 16"
    for _ in range(FUNCTIONS):
        yield f'.section {rng.choice((".text", ".text", ".text.unlikely"))}, "ax"'
        yield f".p2align {rng.choice((0, 4))}; .cfi_startproc"
        if rng.randrange(3) == 0:
            yield ".cfi_personality 0x1b, personality; .cfi_lsda 0x1b, personality"
        yield from directives(rng, machine)
        yield ".cfi_endproc\n"


class RandomFdes(RulesTest):
    def test_every_byte_is_exact(self):
        for seed, machine in enumerate([*MACHINES] * 2):
            with self.subTest(f"{machine}, seed {seed}"):
                elf = assemble("\n".join(source(random.Random(seed), machine)), machine)
                self.assertGreater(len(self.assert_exact(elf)), 3 * FUNCTIONS)

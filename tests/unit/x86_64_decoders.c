/* The quick decoder and the skimmer of x86-64 against Zydis: every opcode, with seeded prefixes and
 * operands. */
#include <stdio.h>

#include "arch/skim.h"
#include "decoders.h"
#include "random.h"
#include "run.h"

#define TRIES_PER_OPCODE 400

/* What stands between the prefixes and the opcode. The other bits of VEX and EVEX are drawn. */
static const struct bytes escapes[] = {
	BYTES(""),
	BYTES("\x0f"),
	BYTES("\x0f\x38"),
	BYTES("\x0f\x3a"),
	BYTES("\xc5\x00"),
	BYTES("\xc4\x01\x00"),
	BYTES("\xc4\x02\x00"),
	BYTES("\xc4\x03\x00"),
	BYTES("\x62\x01\x00\x00"),
	BYTES("\x62\x02\x00\x00"),
	BYTES("\x62\x03\x00\x00"),
};

static void draw(struct rng *rng, struct bytes escape, uint8_t opcode, uint8_t *code)
{
	static const uint8_t prefixes[] = { 0x66, 0x66, 0x66, 0x66, 0xf2, 0xf2, 0xf3,
					    0xf3, 0x2e, 0x3e, 0x64, 0x65, 0x67, 0xf0 };
	static const uint8_t edges[] = { 0x00, 0x00, 0x7f, 0x80, 0xff, 0x05, 0x24, 0x25, 0xfa };
	bool is_vex = escape.size && escape.at[0] != 0x0f;
	size_t at = 0;

	for (size_t i = 0; i < X86_64_QUICK_BYTES; i++)
		code[i] = random_one_in(rng, 4) ? random_among(rng, edges) : random_below(rng, 256);
	while (at < 6 && random_one_in(rng, is_vex ? 16 : 2))
		code[at++] = random_among(rng, prefixes);
	if (random_one_in(rng, is_vex ? 16 : 2))
		code[at++] = 0x40 + random_below(rng, 16);
	memcpy(code + at, escape.at, escape.size);
	if (is_vex && escape.size > 2)
		code[at + 1] |= random_below(rng, 256) &
				(random_one_in(rng, 8) ? 0xff : 0xf0 << (escape.size == 3));
	/* Most often vvvv is unused, and EVEX has no mask. */
	if (is_vex)
		code[at + MIN(escape.size - 1, 2)] =
			random_below(rng, 256) | (random_one_in(rng, 2) ? 0x78 : 0);
	if (escape.size == 4)
		code[at + 3] = random_below(rng, 256) & (random_one_in(rng, 4) ? 0xff : 0x68);
	code[at + escape.size] = opcode;
}

START_TEST(quick_agrees_with_full)
{
	struct rng rng = rng_seeded(_i);
	size_t agreed = 0, size;

	for (unsigned int i = 0; i < 256 * TRIES_PER_OPCODE; i++) {
		uint8_t code[X86_64_QUICK_BYTES];
		char text[3 * sizeof(code) + 1];
		enum comparison result;

		draw(&rng, escapes[_i], i % 256, code);
		result = compare_decoders(code, 0x1000, &size);
		agreed += result == AGREES;
		if (result != DIFFERS)
			continue;
		for (size_t at = 0; at < sizeof(code); at++)
			sprintf(text + 3 * at, " %02x", code[at]);
		ck_abort_msg("the decoders differ on%s", text);
	}
	ck_assert_uint_gt(agreed, 10);
}
END_TEST

static bool skims_rightly(const uint8_t *code, const struct skim *found, size_t size,
			  uint32_t watched)
{
	struct insn insn = { .via = REG_UNKNOWN };

	x86_64_decode_fully(code, X86_64_QUICK_BYTES, 0x1000, &insn);
	/* A skimmer does not check that an encoding exists. */
	if (insn.flow == FLOW_INVALID)
		return true;
	for (unsigned int reg = 0; reg < 16; reg++)
		if (watched >> reg & 1 && insn_writes(&insn, reg))
			return false;
	if (!found->count || found->transfers->end != size)
		return insn.size == size && insn.flow == FLOW_NEXT;
	return insn.size == size && insn.target == skimmed_target(found->transfers, 0x1000) &&
	       insn.flow == (found->transfers->kind == SKIMMED_CALL ? FLOW_CALL : FLOW_BRANCH);
}

START_TEST(skimmer_agrees_with_full)
{
	const struct arch *arch = &arch_x86_64;
	/* Without REX, bh has a number that a skimmer takes for rdi's. */
	const uint32_t watched = 1U << arch->sp | (arch->callee_saved & ~(1U << arch->extra));
	const struct skim_filter filter = skim_filter_for(arch, watched, 0);
	struct rng rng = rng_seeded(_i);
	size_t skimmed = 0;

	for (unsigned int i = 0; i < 256 * TRIES_PER_OPCODE; i++) {
		uint8_t code[X86_64_QUICK_BYTES];
		struct skim found;
		size_t size;

		draw(&rng, escapes[_i], i % 256, code);
		size = skim(arch, code, arch->max_instruction_bytes, filter, &found);
		if (!size)
			continue;
		skimmed++;
		size = __builtin_ctzll((found.starts & ~1ULL) | 1ULL << size);
		ck_assert_msg(skims_rightly(code, &found, size, watched),
			      "%02x %02x %02x %02x %02x %02x", code[0], code[1], code[2], code[3],
			      code[4], code[5]);
	}
	/* It leaves SSE's two longer escapes to the decoder. */
	ck_assert(skimmed > 10 || _i == 2 || _i == 3);
}
END_TEST

UNIT_TESTS(x86_64_decoders)
{
	add_table_test(tc, quick_agrees_with_full, escapes);
	add_table_test(tc, skimmer_agrees_with_full, escapes);
}

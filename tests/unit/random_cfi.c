/* Random call-frame programs give the rows that libdw gives, at every byte. */
#include <dwarf.h>

#include "deltas/format.h"
#include "random.h"
#include "sample.h"

#define PROGRAMS 100 /* for each seed */
#define PROGRAM_BYTES 400
#define MAX_NESTING 8

/* The state of one random CFI program as it is written. */
struct generator {
	struct rng rng;
	const struct arch *arch;
	struct output out;
	uint64_t code_align, advanced;
	/* For each remembered state and the present one. */
	bool cfa_is_expression[MAX_NESTING + 1];
	unsigned int depth;
};

static void put_sleb(struct output *out, int64_t value)
{
	for (; value < -64 || value > 63; value >>= 7)
		put_u8(out, value | 0x80);
	put_u8(out, value & 0x7f);
}

static unsigned int ra_column(const struct arch *arch)
{
	return arch->link == ARCH_NO_REGISTER ? arch->pc : arch->link;
}

/* Occasionally returns an operand that is too large for a rule's 32-bit fields. */
static uint64_t random_operand(struct generator *a)
{
	return random_bits(&a->rng, random_one_in(&a->rng, 16) ? 40 : 10);
}

static int64_t random_signed(struct generator *a)
{
	int64_t magnitude = (int64_t)random_operand(a);

	return random_one_in(&a->rng, 2) ? -magnitude : magnitude;
}

/* A register to compute with; now and then one that no rule can name. */
static unsigned int random_base(struct generator *a)
{
	const unsigned int usual[] = { a->arch->sp, a->arch->fp, DELTAC_X86_64_BX };

	if (random_one_in(&a->rng, 4))
		return random_below(&a->rng, random_one_in(&a->rng, 4) ? 64 : 16);
	return random_among(&a->rng, usual);
}

/* A register to give a rule. Rarely sp, since most rules for sp make the row unsupported. */
static unsigned int random_column(struct generator *a)
{
	const unsigned int tracked[] = { a->arch->fp, ra_column(a->arch), DELTAC_X86_64_BX };

	return random_one_in(&a->rng, 4) ? random_below(&a->rng, 64)
					 : random_among(&a->rng, tracked);
}

static void put_constant(struct generator *a, struct output *out)
{
	unsigned int form = random_below(&a->rng, 16);

	if (form < 8) {
		put_u8(out, DW_OP_const1u + form);
		put_uint(out, random_signed(a), 1U << form / 2);
	} else if (form == 8) {
		put_u8(out, DW_OP_constu);
		put_uleb(out, random_operand(a));
	} else if (form == 9) {
		put_u8(out, DW_OP_consts);
		put_sleb(out, random_signed(a));
	} else {
		put_u8(out, DW_OP_lit0 + random_bits(&a->rng, 5));
	}
}

static void put_register(struct generator *a, struct output *out)
{
	unsigned int reg = random_base(a);

	put_u8(out, reg < 32 ? DW_OP_breg0 + reg : DW_OP_bregx);
	if (reg >= 32)
		put_uleb(out, reg);
	put_sleb(out, random_signed(a));
}

/* Operations on the value at the top of the stack. */
static void put_operations(struct generator *a, struct output *out)
{
	static const uint8_t binary[] = {
		DW_OP_plus, DW_OP_plus, DW_OP_minus, DW_OP_mul, DW_OP_shl, DW_OP_and, DW_OP_drop,
	};
	static const uint8_t shuffles[] = { DW_OP_dup, DW_OP_over, DW_OP_swap, DW_OP_rot,
					    DW_OP_neg };

	for (uint64_t left = random_below(&a->rng, 4); left; left--) {
		switch (random_below(&a->rng, 7)) {
		case 0:
			put_u8(out, DW_OP_plus_uconst);
			put_uleb(out, random_operand(a));
			break;
		case 1:
			put_constant(a, out);
			put_u8(out, random_among(&a->rng, binary));
			break;
		case 2:
			put_register(a, out);
			put_constant(a, out);
			put_u8(out, random_one_in(&a->rng, 2) ? DW_OP_mul : DW_OP_shl);
			put_u8(out, random_among(&a->rng, binary));
			break;
		case 3:
			put_constant(a, out);
			put_register(a, out);
			put_u8(out, random_among(&a->rng, shuffles));
			put_u8(out, random_among(&a->rng, binary));
			break;
		default:
			put_u8(out, DW_OP_deref);
		}
	}
}

static void put_plt_expression(struct generator *a, struct output *out)
{
	const uint8_t threshold = random_one_in(&a->rng, 2) ? 11 : random_below(&a->rng, 18);
	const uint8_t ops[] = {
		DW_OP_breg7,
		8,
		DW_OP_breg16,
		0,
		DW_OP_lit15,
		DW_OP_and,
		DW_OP_lit0 + threshold,
		DW_OP_ge,
		DW_OP_lit3,
		DW_OP_shl,
		DW_OP_plus,
	};

	put_bytes(out, ops, sizeof(ops));
}

/* An expression for a register starts with the CFA on its stack, so it need push nothing. */
static void put_expression(struct generator *a, bool for_cfa)
{
	scoped_free struct output ops = { 0 };

	if (for_cfa && a->arch == &arch_x86_64 && random_one_in(&a->rng, 8)) {
		put_plt_expression(a, &ops);
	} else {
		if (for_cfa || random_one_in(&a->rng, 2))
			put_register(a, &ops);
		else
			put_u8(&ops, DW_OP_nop);
		put_operations(a, &ops);
	}
	put_uleb(&a->out, ops.bytes.len);
	put_bytes(&a->out, ops.bytes.at, ops.bytes.len);
}

static void put_advance(struct generator *a)
{
	uint64_t units = random_bits(&a->rng, 5);
	unsigned int form = random_below(&a->rng, 8);

	a->advanced += units * a->code_align;
	if (form < 3) {
		put_u8(&a->out, DW_CFA_advance_loc1 + form);
		put_uint(&a->out, units, 1U << form);
	} else if (form == 3) {
		put_u8(&a->out, DW_CFA_set_loc);
		put_uint(&a->out, SAMPLE_CODE + a->advanced - (SAMPLE_PROGRAM + a->out.bytes.len),
			 4);
	} else {
		put_u8(&a->out, DW_CFA_advance_loc | units);
	}
}

static void put_cfa_rule(struct generator *a)
{
	/* DWARF allows all but the first three only while the CFA is a register and an offset. */
	static const uint8_t ops[] = {
		DW_CFA_def_cfa,		 DW_CFA_def_cfa_sf,	DW_CFA_def_cfa_expression,
		DW_CFA_def_cfa_register, DW_CFA_def_cfa_offset, DW_CFA_def_cfa_offset_sf,
	};
	uint8_t op =
		ops[random_below(&a->rng, a->cfa_is_expression[a->depth] ? 3 : ARRAY_LEN(ops))];

	a->cfa_is_expression[a->depth] = op == DW_CFA_def_cfa_expression;
	put_u8(&a->out, op);
	if (op == DW_CFA_def_cfa || op == DW_CFA_def_cfa_sf || op == DW_CFA_def_cfa_register)
		put_uleb(&a->out, random_base(a));
	if (op == DW_CFA_def_cfa || op == DW_CFA_def_cfa_offset)
		put_uleb(&a->out, random_operand(a));
	else if (op == DW_CFA_def_cfa_sf || op == DW_CFA_def_cfa_offset_sf)
		put_sleb(&a->out, random_signed(a));
	else if (op == DW_CFA_def_cfa_expression)
		put_expression(a, true);
}

static void put_register_rule(struct generator *a)
{
	static const uint8_t usual[] = {
		DW_CFA_offset,	DW_CFA_offset_extended,	 DW_CFA_offset_extended_sf,
		DW_CFA_restore, DW_CFA_restore_extended, DW_CFA_GNU_negative_offset_extended,
	};
	static const uint8_t rare[] = {
		DW_CFA_undefined,     DW_CFA_same_value, DW_CFA_register,	DW_CFA_val_offset,
		DW_CFA_val_offset_sf, DW_CFA_expression, DW_CFA_val_expression,
	};
	uint8_t op = random_one_in(&a->rng, 3) ? random_among(&a->rng, rare)
					       : random_among(&a->rng, usual);
	unsigned int column = random_column(a);

	put_u8(&a->out, op & 0xc0 ? op | column : op);
	if (!(op & 0xc0))
		put_uleb(&a->out, column);
	switch (op) {
	case DW_CFA_offset:
	case DW_CFA_offset_extended:
	case DW_CFA_GNU_negative_offset_extended:
	case DW_CFA_val_offset:
		put_uleb(&a->out, random_operand(a));
		break;
	case DW_CFA_offset_extended_sf:
	case DW_CFA_val_offset_sf:
		put_sleb(&a->out, random_signed(a));
		break;
	case DW_CFA_register:
		put_uleb(&a->out, random_base(a));
		break;
	case DW_CFA_expression:
	case DW_CFA_val_expression:
		put_expression(a, false);
		break;
	default:
		break;
	}
}

static void put_instruction(struct generator *a)
{
	uint64_t kind = random_below(&a->rng, 16);

	if (kind < 5) {
		put_advance(a);
	} else if (kind < 8) {
		put_cfa_rule(a);
	} else if (kind < 13) {
		put_register_rule(a);
	} else if (kind == 13 && a->depth < MAX_NESTING) {
		put_u8(&a->out, DW_CFA_remember_state);
		a->cfa_is_expression[a->depth + 1] = a->cfa_is_expression[a->depth];
		a->depth++;
	} else if (kind == 14 && a->depth) {
		put_u8(&a->out, DW_CFA_restore_state);
		a->depth--;
	} else if (random_one_in(&a->rng, 2)) {
		put_u8(&a->out, DW_CFA_GNU_args_size);
		put_uleb(&a->out, random_operand(a));
	} else {
		put_u8(&a->out, DW_CFA_nop);
	}
}

static struct verdict check_program(unsigned int seed)
{
	static const int data_aligns[] = { -8, -8, -4, -1, 8 };
	struct generator a = { rng_seeded(seed), seed % 2 ? &arch_aarch64 : &arch_x86_64 };
	const uint8_t code_align = 1U << random_below(&a.rng, 3);
	const uint8_t data_align = random_among(&a.rng, data_aligns) & 0x7f;
	const uint8_t cie[] = {
		1,
		'z',
		'R',
		0,
		code_align,
		data_align,
		ra_column(a.arch),
		1,
		0x1b,
		DW_CFA_def_cfa,
		a.arch->sp,
		8,
		DW_CFA_offset | ra_column(a.arch),
		1,
	};
	/* The link register starts without a rule. */
	size_t cie_size = sizeof(cie) - (a.arch->link == ARCH_NO_REGISTER ? 0 : 2);
	scoped(sample_free) struct sample sample = { .file = FILE_CLOSED };

	a.code_align = code_align;
	while (a.out.bytes.len < PROGRAM_BYTES)
		put_instruction(&a);
	sample_compile(&sample, &(struct cfi){
					.program = { (char *)a.out.bytes.at, a.out.bytes.len },
					.machine = a.arch->machine,
					.cie = { (const char *)cie, cie_size },
				});
	vec_free(&a.out.bytes);
	return sample_verify(&sample, &sample.blob);
}

START_TEST(rows_agree_with_libdw)
{
	uint64_t exact = 0;

	for (unsigned int seed = _i * PROGRAMS; seed < (_i + 1U) * PROGRAMS; seed++) {
		struct verdict verdict = check_program(seed);

		ck_assert_msg(!verdict.wrong,
			      "seed %u: at %#" PRIx64 " \"%s\", but libdw has \"%s\"", seed,
			      verdict.first[0].vaddr, verdict.first[0].ours.text,
			      verdict.first[0].theirs.text);
		ck_assert_msg(verdict.exact + verdict.unsupported == SAMPLE_FDE_BYTES,
			      "seed %u: %" PRIu64 " bytes were not compared", seed,
			      verdict.unchecked);
		exact += verdict.exact;
	}
	/* A compiler that called every row unsupported could pass the checks above. */
	ck_assert_uint_gt(exact, PROGRAMS * SAMPLE_FDE_BYTES / 3);
}
END_TEST

UNIT_TESTS(random_cfi)
{
	tcase_add_loop_test(tc, rows_agree_with_libdw, 0, 8);
}

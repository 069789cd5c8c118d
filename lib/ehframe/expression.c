/*
 * Evaluates DWARF expressions symbolically. The values of registers are unknown at compile
 * time, so each entry of the stack is a linear sum of at most two registers and a constant,
 * dereferenced at most once. An operator whose result does not have that form fails the
 * evaluation.
 */
#include "ehframe/expression.h"

#include <dwarf.h>

#define STACK_DEPTH 8
#define MINUS_ONE UINT64_MAX
#define CFA_REGISTER UINT32_MAX /* stands for the CFA in a term; no machine has this number */

/*
 * A symbolic value. With sum = offset + each term's reg * factor, the value is the sum itself
 * or, if `loaded`, [sum] + addend.
 */
struct value {
	struct {
		uint32_t reg;
		uint64_t factor;
	} terms[2];
	unsigned int term_count;
	uint64_t offset;
	bool loaded;
	uint64_t addend;
};

struct evaluator {
	const struct arch *arch;
	struct value stack[STACK_DEPTH];
	unsigned int depth;
	bool needs_vector_length; /* the expression has named SVE's VG register */
};

static bool is_constant(const struct value *value)
{
	return !value->term_count && !value->loaded;
}

static bool push(struct evaluator *e, struct value value)
{
	if (e->depth == STACK_DEPTH)
		return false;
	e->stack[e->depth++] = value;
	return true;
}

static bool push_constant(struct evaluator *e, uint64_t constant)
{
	return push(e, (struct value){ .offset = constant });
}

static bool push_register(struct evaluator *e, uint64_t reg, int64_t offset)
{
	e->needs_vector_length |= reg == e->arch->vector_length;
	return arch_has_register(e->arch, reg) &&
	       push(e,
		    (struct value){ .terms = { { reg, 1 } }, .term_count = 1, .offset = offset });
}

/* False if the result is no value: a dereferenced one can take only a constant, as its addend. */
static bool add(struct value *sum, const struct value *other)
{
	if (sum->loaded) {
		sum->addend += other->offset;
		return is_constant(other);
	}
	if (other->loaded || sum->term_count + other->term_count > ARRAY_LEN(sum->terms))
		return false;
	for (unsigned int i = 0; i < other->term_count; i++)
		sum->terms[sum->term_count++] = other->terms[i];
	sum->offset += other->offset;
	return true;
}

/* Arithmetic is modulo 2^64, so a factor of MINUS_ONE negates. False for a dereferenced value. */
static bool multiply(struct value *value, uint64_t factor)
{
	for (unsigned int i = 0; i < value->term_count; i++)
		value->terms[i].factor *= factor;
	value->offset *= factor;
	return !value->loaded;
}

/* Applies DW_OP_plus, DW_OP_minus, DW_OP_mul or DW_OP_shl to the top two entries. */
static bool binary_op(struct evaluator *e, uint8_t op)
{
	struct value *left, right;

	if (e->depth < 2)
		return false;
	right = e->stack[--e->depth];
	left = &e->stack[e->depth - 1];
	/* These two commute, and the code below expects a constant on the right. */
	if ((op == DW_OP_plus || op == DW_OP_mul) && is_constant(left)) {
		struct value constant = *left;

		*left = right;
		right = constant;
	}
	switch (op) {
	case DW_OP_plus:
		return add(left, &right);
	case DW_OP_minus:
		return multiply(&right, MINUS_ONE) && add(left, &right);
	case DW_OP_mul:
		return is_constant(&right) && multiply(left, right.offset);
	default: /* DW_OP_shl */
		return is_constant(&right) && right.offset < 64 &&
		       multiply(left, 1ULL << right.offset);
	}
}

static bool dereference(struct evaluator *e)
{
	if (!e->depth || e->stack[e->depth - 1].loaded)
		return false;
	e->stack[e->depth - 1].loaded = true;
	return true;
}

/* Pushes a copy of the entry that lies `index` below the top. */
static bool pick(struct evaluator *e, unsigned int index)
{
	return index < e->depth && push(e, e->stack[e->depth - 1 - index]);
}

/* Moves the top entry below the `count` entries under it. */
static bool rotate(struct evaluator *e, unsigned int count)
{
	struct value *lowest, top;

	if (count >= e->depth)
		return false;
	lowest = &e->stack[e->depth - 1 - count];
	top = lowest[count];
	memmove(lowest + 1, lowest, count * sizeof(*lowest));
	*lowest = top;
	return true;
}

/*
 * Runs one operator. Returns false for those whose results no rule can hold: bitwise logic,
 * division, comparisons, branches and absolute addresses.
 */
static bool step(struct evaluator *e, struct cursor *c)
{
	uint8_t op = cursor_u8(c);
	uint64_t reg;

	switch (op) {
	case DW_OP_lit0 ... DW_OP_lit31:
		return push_constant(e, op - DW_OP_lit0);
	case DW_OP_const1u:
		return push_constant(e, cursor_u8(c));
	case DW_OP_const1s:
		return push_constant(e, (int8_t)cursor_u8(c));
	case DW_OP_const2u:
		return push_constant(e, cursor_u16(c));
	case DW_OP_const2s:
		return push_constant(e, (int16_t)cursor_u16(c));
	case DW_OP_const4u:
		return push_constant(e, cursor_u32(c));
	case DW_OP_const4s:
		return push_constant(e, (int32_t)cursor_u32(c));
	case DW_OP_const8u:
	case DW_OP_const8s:
		return push_constant(e, cursor_u64(c));
	case DW_OP_constu:
		return push_constant(e, cursor_uleb(c));
	case DW_OP_consts:
		return push_constant(e, cursor_sleb(c));
	case DW_OP_breg0 ... DW_OP_breg31:
		return push_register(e, op - DW_OP_breg0, cursor_sleb(c));
	case DW_OP_bregx:
		reg = cursor_uleb(c);
		return push_register(e, reg, cursor_sleb(c));
	case DW_OP_plus_uconst:
		return push_constant(e, cursor_uleb(c)) && binary_op(e, DW_OP_plus);
	case DW_OP_plus:
	case DW_OP_minus:
	case DW_OP_mul:
	case DW_OP_shl:
		return binary_op(e, op);
	case DW_OP_deref_size:
		return cursor_u8(c) == 8 && dereference(e);
	case DW_OP_deref:
		return dereference(e);
	case DW_OP_neg:
		return push_constant(e, MINUS_ONE) && binary_op(e, DW_OP_mul);
	case DW_OP_dup:
		return pick(e, 0);
	case DW_OP_over:
		return pick(e, 1);
	case DW_OP_pick:
		return pick(e, cursor_u8(c));
	case DW_OP_swap:
		return rotate(e, 1);
	case DW_OP_rot:
		return rotate(e, 2);
	case DW_OP_drop:
		return e->depth && e->depth--;
	case DW_OP_nop:
		return true;
	default:
		return false;
	}
}

/*
 * Returns the result, arranged so that its first term is a register with factor 1. Returns NULL
 * if it has no such term, if its constants exceed 32 bits, or if the evaluation fails.
 */
static const struct value *evaluate(struct evaluator *e, struct cursor c)
{
	struct value *top;

	if (cursor_left(&c) > EXPRESSION_MAX_BYTES)
		return NULL;
	while (cursor_left(&c))
		if (!step(e, &c))
			return NULL;
	if (c.failed || !e->depth)
		return NULL;
	top = &e->stack[e->depth - 1];
	if (top->term_count == 2 && top->terms[0].factor != 1) {
		struct value before = *top;

		top->terms[0] = before.terms[1];
		top->terms[1] = before.terms[0];
	}
	if (!top->term_count || top->terms[0].factor != 1 || !fits_s32((int64_t)top->offset) ||
	    !fits_s32((int64_t)top->addend))
		return NULL;
	return top;
}

bool expression_as_cfa(const struct arch *arch, struct cursor expression, struct deltac_cfa *cfa,
		       enum deltac_reason *why)
{
	struct evaluator e = { .arch = arch };
	const struct value *value = evaluate(&e, expression);

	*why = e.needs_vector_length ? DELTAC_WHY_VECTOR : DELTAC_WHY_CFA;
	if (!value)
		return false;
	*cfa = (struct deltac_cfa){
		.form = value->loaded ? DELTAC_CFA_LOADED : DELTAC_CFA_REGISTER,
		.reg = value->terms[0].reg,
		.offset = (int32_t)value->offset,
		.addend = (int32_t)value->addend,
	};
	if (value->term_count == 1)
		return true;
	/*
	 * A second term is a scaled index. OpenSSL's assembly saves the caller's sp above a
	 * bignum of variable length, and loads the CFA from there.
	 */
	cfa->index = value->terms[1].reg;
	cfa->scale = value->terms[1].factor;
	/* Only a loaded CFA can have an index, and its factor must survive the narrowing. */
	return value->loaded && cfa->scale && cfa->scale == value->terms[1].factor;
}

bool expression_as_saved(const struct arch *arch, struct cursor expression, bool is_value,
			 struct deltac_saved *saved)
{
	/* DWARF pushes the CFA before it evaluates a register's expression. */
	struct evaluator e = {
		.arch = arch,
		.stack = { { .terms = { { CFA_REGISTER, 1 } }, .term_count = 1 } },
		.depth = 1,
	};
	const struct value *value = evaluate(&e, expression);
	bool from_cfa;

	/*
	 * DW_CFA_expression gives the address of the saved register, and DW_CFA_val_expression
	 * (is_value) its value. A rule can hold [base + offset], or another register unchanged.
	 */
	if (!value || value->term_count != 1 || value->addend || (value->loaded && !is_value))
		return false;
	from_cfa = value->terms[0].reg == CFA_REGISTER;
	if (is_value && !value->loaded) {
		*saved = saved_in_reg(value->terms[0].reg);
		return !from_cfa && !value->offset;
	}
	*saved = (struct deltac_saved){
		.place = from_cfa ? DELTAC_AT_CFA : DELTAC_AT_REG,
		.reg = from_cfa ? 0 : value->terms[0].reg,
		.offset = (int32_t)value->offset,
	};
	return true;
}

static bool next_is(struct cursor *c, uint32_t op)
{
	return cursor_u8(c) == op;
}

/* Matches sp + offset + (((pc & 15) >= threshold) << 3), byte for byte as ld and gold write it. */
bool expression_as_plt(const struct arch *arch, struct cursor expression,
		       struct plt_expression *plt)
{
	struct cursor *c = &expression;
	int64_t offset;

	/* DW_OP_breg0 to DW_OP_breg31 can name only the first 32 registers. */
	if (arch->pc > 31 || !next_is(c, DW_OP_breg0 + arch->sp))
		return false;
	offset = cursor_sleb(c);
	if (!next_is(c, DW_OP_breg0 + arch->pc) || !next_is(c, 0) || !next_is(c, DW_OP_lit15) ||
	    !next_is(c, DW_OP_and))
		return false;
	plt->offset = (int32_t)offset;
	plt->threshold = cursor_u8(c) - DW_OP_lit0;
	return plt->threshold <= 16 && next_is(c, DW_OP_ge) && next_is(c, DW_OP_lit3) &&
	       next_is(c, DW_OP_shl) && next_is(c, DW_OP_plus) && !cursor_left(c) &&
	       fits_s32(offset) && fits_s32(offset + 8);
}

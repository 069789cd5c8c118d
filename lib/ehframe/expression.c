#include "ehframe/expression.h"

#include <dwarf.h>

#define STACK_DEPTH 8
#define THE_CFA UINT32_MAX /* stands where a register's number would */

/* offset + the sum of reg * factor, and if loaded, the word there + addend. */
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

struct machine {
	const struct arch *arch;
	struct value stack[STACK_DEPTH];
	unsigned int depth;
	bool needs_vector_length;
};

static bool is_constant(const struct value *value)
{
	return !value->term_count && !value->loaded;
}

static bool push(struct machine *m, struct value value)
{
	if (m->depth == STACK_DEPTH)
		return false;
	m->stack[m->depth++] = value;
	return true;
}

static bool push_constant(struct machine *m, uint64_t constant)
{
	return push(m, (struct value){ .offset = constant });
}

static bool push_register(struct machine *m, uint64_t reg, int64_t offset)
{
	m->needs_vector_length |= reg == m->arch->vector_length;
	return arch_has_register(m->arch, reg) &&
	       push(m,
		    (struct value){ .terms = { { reg, 1 } }, .term_count = 1, .offset = offset });
}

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

static bool multiply(struct value *value, uint64_t factor)
{
	for (unsigned int i = 0; i < value->term_count; i++)
		value->terms[i].factor *= factor;
	value->offset *= factor;
	return !value->loaded;
}

static bool combine(struct machine *m, uint8_t op)
{
	struct value *left, right;

	if (m->depth < 2)
		return false;
	right = m->stack[--m->depth];
	left = &m->stack[m->depth - 1];
	if ((op == DW_OP_plus || op == DW_OP_mul) && is_constant(left)) {
		struct value constant = *left;

		*left = right;
		right = constant;
	}
	switch (op) {
	case DW_OP_plus:
		return add(left, &right);
	case DW_OP_minus:
		return multiply(&right, UINT64_MAX) && add(left, &right);
	case DW_OP_mul:
		return is_constant(&right) && multiply(left, right.offset);
	default:
		return is_constant(&right) && right.offset < 64 &&
		       multiply(left, 1ULL << right.offset);
	}
}

static bool load(struct machine *m)
{
	if (!m->depth || m->stack[m->depth - 1].loaded)
		return false;
	m->stack[m->depth - 1].loaded = true;
	return true;
}

/* Pushes a copy of the entry that lies `index` below the top. */
static bool pick(struct machine *m, unsigned int index)
{
	return index < m->depth && push(m, m->stack[m->depth - 1 - index]);
}

/* Moves the top entry below the `count` entries under it. */
static bool sink(struct machine *m, unsigned int count)
{
	struct value *lowest, top;

	if (count >= m->depth)
		return false;
	lowest = &m->stack[m->depth - 1 - count];
	top = lowest[count];
	memmove(lowest + 1, lowest, count * sizeof(*lowest));
	*lowest = top;
	return true;
}

/*
 * Runs the operators that keep a value a sum of registers, loaded at most once. Those for bits,
 * division, comparison, branches and absolute addresses give values that no rule can hold.
 */
static bool step(struct machine *m, struct cursor *c)
{
	uint8_t op = cursor_u8(c);
	uint64_t reg;

	switch (op) {
	case DW_OP_lit0 ... DW_OP_lit31:
		return push_constant(m, op - DW_OP_lit0);
	case DW_OP_const1u:
		return push_constant(m, cursor_u8(c));
	case DW_OP_const1s:
		return push_constant(m, (int8_t)cursor_u8(c));
	case DW_OP_const2u:
		return push_constant(m, cursor_u16(c));
	case DW_OP_const2s:
		return push_constant(m, (int16_t)cursor_u16(c));
	case DW_OP_const4u:
		return push_constant(m, cursor_u32(c));
	case DW_OP_const4s:
		return push_constant(m, (int32_t)cursor_u32(c));
	case DW_OP_const8u:
	case DW_OP_const8s:
		return push_constant(m, cursor_u64(c));
	case DW_OP_constu:
		return push_constant(m, cursor_uleb(c));
	case DW_OP_consts:
		return push_constant(m, cursor_sleb(c));
	case DW_OP_breg0 ... DW_OP_breg31:
		return push_register(m, op - DW_OP_breg0, cursor_sleb(c));
	case DW_OP_bregx:
		reg = cursor_uleb(c);
		return push_register(m, reg, cursor_sleb(c));
	case DW_OP_plus_uconst:
		return push_constant(m, cursor_uleb(c)) && combine(m, DW_OP_plus);
	case DW_OP_plus:
	case DW_OP_minus:
	case DW_OP_mul:
	case DW_OP_shl:
		return combine(m, op);
	case DW_OP_deref_size:
		return cursor_u8(c) == 8 && load(m);
	case DW_OP_deref:
		return load(m);
	case DW_OP_neg:
		return push_constant(m, UINT64_MAX) && combine(m, DW_OP_mul);
	case DW_OP_dup:
		return pick(m, 0);
	case DW_OP_over:
		return pick(m, 1);
	case DW_OP_pick:
		return pick(m, cursor_u8(c));
	case DW_OP_swap:
		return sink(m, 1);
	case DW_OP_rot:
		return sink(m, 2);
	case DW_OP_drop:
		return m->depth && m->depth--;
	case DW_OP_nop:
		return true;
	default:
		return false;
	}
}

/* The result if it is a register plus something, with that register first; else NULL. */
static const struct value *evaluate(struct machine *m, struct cursor c)
{
	struct value *top;

	if (cursor_left(&c) > EXPRESSION_MAX_BYTES)
		return NULL;
	while (cursor_left(&c))
		if (!step(m, &c))
			return NULL;
	if (c.failed || !m->depth)
		return NULL;
	top = &m->stack[m->depth - 1];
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
	struct machine m = { .arch = arch };
	const struct value *value = evaluate(&m, expression);

	*why = m.needs_vector_length ? DELTAC_WHY_VECTOR : DELTAC_WHY_CFA;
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
	/* OpenSSL keeps the old stack pointer above a number of variable length. */
	cfa->index = value->terms[1].reg;
	cfa->scale = value->terms[1].factor;
	return value->loaded && cfa->scale && cfa->scale == value->terms[1].factor;
}

bool expression_as_saved(const struct arch *arch, struct cursor expression, bool is_value,
			 struct deltac_saved *saved)
{
	struct machine m = {
		.arch = arch,
		.stack = { { .terms = { { THE_CFA, 1 } }, .term_count = 1 } },
		.depth = 1,
	};
	const struct value *value = evaluate(&m, expression);
	bool from_cfa;

	if (!value || value->term_count != 1 || value->addend || (value->loaded && !is_value))
		return false;
	from_cfa = value->terms[0].reg == THE_CFA;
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

static bool takes(struct cursor *c, uint32_t op)
{
	return cursor_u8(c) == op;
}

/* sp + offset + (((pc & 15) >= threshold) << 3), as ld and gold write it. */
bool expression_as_plt(const struct arch *arch, struct cursor expression, struct plt_shape *shape)
{
	struct cursor *c = &expression;
	int64_t offset;

	if (arch->pc > 31 || !takes(c, DW_OP_breg0 + arch->sp))
		return false;
	offset = cursor_sleb(c);
	if (!takes(c, DW_OP_breg0 + arch->pc) || !takes(c, 0) || !takes(c, DW_OP_lit15) ||
	    !takes(c, DW_OP_and))
		return false;
	shape->offset = (int32_t)offset;
	shape->threshold = cursor_u8(c) - DW_OP_lit0;
	return shape->threshold <= 16 && takes(c, DW_OP_ge) && takes(c, DW_OP_lit3) &&
	       takes(c, DW_OP_shl) && takes(c, DW_OP_plus) && !cursor_left(c) && fits_s32(offset) &&
	       fits_s32(offset + 8);
}

/*
 * The unit that is checked and repaired: the code of one FDE, with the rules that its CFI gives.
 * A reader owns the buffers, and a function is valid until the reader's next one.
 */
#ifndef REPAIR_FUNCTION_H
#define REPAIR_FUNCTION_H

#include "arch/decode.h"
#include "deltas/table.h"
#include "elf/image.h"

/* A row of the table, cut to the function. It ends where the next begins. */
struct function_row {
	uint64_t start;
	const struct deltac_rule *rule;
};

struct cfi_function {
	const struct arch *arch;
	const struct table *table; /* the whole file's */
	struct range range;
	const uint8_t *code;
	size_t readable; /* bytes at `code`, which may go past the function's end */
	VEC(struct function_row) rows;
};

struct function_reader {
	const struct image *image;
	struct cfi_function function;
	struct range window; /* the addresses of `bytes` */
	byte_vec bytes;
};

struct function_reader function_reader_for(const struct image *image, const struct table *table);
void function_reader_free(struct function_reader *reader);

/*
 * Sets reader->function to the first of `count` ranges, which are sorted and lie in code. The
 * others are those that will be read next: one read serves those that are close.
 */
bool function_read(struct function_reader *reader, const struct range *ranges, size_t count,
		   struct deltac_error *err);

static inline bool function_holds(const struct cfi_function *f, uint64_t vaddr)
{
	return vaddr >= f->range.start && vaddr < f->range.end;
}

/* The table's rule for any address of the file. */
static inline const struct deltac_rule *function_rule_at(const struct cfi_function *f,
							 uint64_t vaddr)
{
	return function_holds(f, vaddr) ? f->rows.at[vec_count_up_to(&f->rows, vaddr) - 1].rule
					: table_lookup(f->table, vaddr);
}

static inline uint64_t function_row_end(const struct cfi_function *f,
					const struct function_row *row)
{
	return row == vec_last(&f->rows) ? f->range.end : row[1].start;
}

/* Turns a call of the next instruction into what it is meant for: saving the pc. */
void insn_make_get_pc(const struct arch *arch, struct insn *insn);

/* An instruction that does not end by `end` is FLOW_INVALID. */
static inline void function_decode(const struct cfi_function *f, uint64_t vaddr, uint64_t end,
				   struct insn *insn)
{
	size_t at = vaddr - f->range.start;

	decode_code(f->arch, f->code + at, f->readable - at, vaddr, insn);
	if (unlikely(insn->size > end - vaddr)) {
		insn->flow = FLOW_INVALID;
		insn->size = end - vaddr;
	} else if (unlikely(insn->flow == FLOW_CALL && insn->target == vaddr + insn->size)) {
		insn_make_get_pc(f->arch, insn);
	}
}

/*
 * Is the rule open to repair? Go's and inferred rules come from the code itself, and CFI that marks
 * a change of stacks is meant to be odd.
 */
static inline bool rule_is_plain_cfi(const struct deltac_rule *rule)
{
	return rule->kind == DELTAC_FRAME && !rule->hint && rule->source != DELTAC_FROM_GO &&
	       rule->source != DELTAC_FROM_INFERENCE;
}

#endif

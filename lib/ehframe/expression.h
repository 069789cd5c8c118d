/*
 * Reduces the DWARF expressions in CFI to the forms that a rule can hold. A form is returned
 * only if it is exactly equivalent. Nothing is allocated.
 */
#ifndef EHFRAME_EXPRESSION_H
#define EHFRAME_EXPRESSION_H

#include "arch/rule.h"
#include "base/cursor.h"

/* Longer expressions are not evaluated. One can apply to many rows, so this bounds their cost. */
#define EXPRESSION_MAX_BYTES 64

/* For DW_CFA_def_cfa_expression. Returns false and sets *why if no form of CFA fits. */
bool expression_as_cfa(const struct arch *arch, struct cursor expression, struct deltac_cfa *cfa,
		       enum deltac_reason *why);

/*
 * For DW_CFA_expression, which gives the address where a register is saved, or with is_value
 * for DW_CFA_val_expression, which gives its value. Returns false if no place fits.
 */
bool expression_as_saved(const struct arch *arch, struct cursor expression, bool is_value,
			 struct deltac_saved *saved);

/* The CFA in a PLT: sp + offset, plus 8 from byte `threshold` of each 16-byte entry. */
struct plt_expression {
	int32_t offset;
	unsigned int threshold;
};

/* Recognises the CFA expression that linkers write for a PLT. */
bool expression_as_plt(const struct arch *arch, struct cursor expression,
		       struct plt_expression *plt);

#endif

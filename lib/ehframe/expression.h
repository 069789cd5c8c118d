/* Reduces DWARF expressions to the forms that a rule can hold. */
#ifndef EHFRAME_EXPRESSION_H
#define EHFRAME_EXPRESSION_H

#include "arch/rule.h"
#include "base/cursor.h"

/* Anything longer has no such form; the bound keeps the cost of a row constant. */
#define EXPRESSION_MAX_BYTES 64

/* False, with the reason, if it has no such form. */
bool expression_as_cfa(const struct arch *arch, struct cursor expression, struct deltac_cfa *cfa,
		       enum deltac_reason *why);

/* The expression gives the address of the saved register, or with is_value the register. */
bool expression_as_saved(const struct arch *arch, struct cursor expression, bool is_value,
			 struct deltac_saved *saved);

/* cfa = sp + offset, and 8 more from byte `threshold` of each 16. */
struct plt_shape {
	int32_t offset;
	unsigned int threshold;
};

bool expression_as_plt(const struct arch *arch, struct cursor expression, struct plt_shape *shape);

#endif

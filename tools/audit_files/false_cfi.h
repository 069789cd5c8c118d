/* Lists all places where a file's CFI contradicts its code, and what deltac makes of each. */
#ifndef AUDIT_FILES_FALSE_CFI_H
#define AUDIT_FILES_FALSE_CFI_H

#include "compile/compile.h"

struct false_cfi {
	struct contradiction contradiction;
	enum repair_status {
		REPAIR_NONE,
		REPAIR_THOROUGH, /* only a thorough check makes it, and the blob has had none */
		REPAIR_MADE,
	} status;
	struct deltac_rule rule; /* the one in the CFI's place, unless the status is REPAIR_NONE */
};

typedef VEC(struct false_cfi) false_cfi_vec;

/* Fills an empty list in address order. `served` is the table that commands use for the file. */
bool false_cfi_find(false_cfi_vec *list, const struct file *file,
		    const struct compile_options *options, const struct table *served,
		    struct deltac_error *err);

#endif

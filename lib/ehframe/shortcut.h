/*
 * A faster way through the FDEs that compilers write, which gives the same rows as
 * interpret_fde. It owns nothing: what it learns is kept in the row writer's caches.
 */
#ifndef EHFRAME_SHORTCUT_H
#define EHFRAME_SHORTCUT_H

#include "ehframe/interpret.h"

/* Completes the result of interpret_cie. */
void shortcut_prepare(const struct interpreter *in, const struct cie *cie,
		      struct cie_result *result);

/*
 * Adds the rows of the FDEs from `fde` on, as interpret_fde would, and returns the first that it
 * cannot take, or `end`. That one has left no rows. `cies` has a result for each CIE.
 */
const struct fde *shortcut_fdes(struct interpreter *in, const struct cie_result *cies,
				const struct fde *fde, const struct fde *end);

#endif

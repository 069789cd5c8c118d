/* Compiles Go's .gopclntab into rows, for code that has no CFI. */
#ifndef GOLANG_GOLANG_H
#define GOLANG_GOLANG_H

#include "deltas/table.h"
#include "elf/gotable.h"

/*
 * Initialises the table, which the caller frees even on failure. Damaged function records are
 * skipped, with one warning.
 */
bool golang_compile(const struct image *image, const struct go_table *go, warning_sink *warn,
		    struct table *table, struct deltac_error *err);

/*
 * The same for a Go whose table cannot be read. `cfi` has the rows of its .debug_frame, and `fdes`
 * their functions, sorted and in the code. Those rows give only the frame sizes: they claim that
 * fp never changes, and ignore stack switches.
 */
bool golang_compile_cfi(const struct image *image, const struct table *cfi, const range_vec *fdes,
			struct table *table, struct deltac_error *err);

#endif

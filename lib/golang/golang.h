/* Compiles Go's own table into rows. */
#ifndef GOLANG_GOLANG_H
#define GOLANG_GOLANG_H

#include "deltas/table.h"
#include "elf/gotable.h"

/* Initialises the table, which the caller frees in any case. */
bool golang_compile(const struct image *image, const struct go_table *go, warning_sink *warn,
		    struct table *table, struct deltac_error *err);

#endif

/*
 * Reads the function records of Go's .gopclntab, and their pcsp tables, which give the size of
 * the frame at each address. Names point into the struct go_table.
 */
#ifndef GOLANG_FUNCTIONS_H
#define GOLANG_FUNCTIONS_H

#include "base/cursor.h"
#include "elf/gotable.h"

#define GO_FRAME_MAX_BYTES (3 << 29) /* runtime.call1073741824 has the largest */

/* The runtime's funcFlag bits TOPFRAME, SPWRITE and ASM. */
enum go_flag {
	GO_TOP_FRAME = 1,
	GO_WRITES_SP = 2,
	GO_ASSEMBLY = 4,
	GO_FLAGS_UNKNOWN = 128, /* not Go's: the code must show whether it writes sp */
};

struct go_function {
	struct range range; /* up to the next function, padding included */
	const char *name;
	uint32_t sizes_at; /* the offset of its pcsp table; 0 if it has none, as for C */
	uint8_t flags;
};

/* False if its record is damaged. */
bool go_function_at(const struct go_table *table, size_t index, struct go_function *function);

/* The name at an offset into the table of names; NULL if none begins there. */
const char *go_name_at(const struct go_table *table, uint32_t offset);

/* An iterator over a pc-value table, such as pcsp or pcln. */
struct go_values {
	int64_t value;
	uint64_t end; /* of the code that has this value, from the function's entry */
	struct cursor rest;
	uint8_t quantum;
};

struct go_values go_values_at(const struct go_table *table, uint32_t values_at);
/* False at the table's end; if it is damaged, rest.failed is set. */
bool go_values_next(struct go_values *values);

/*
 * A run of code, from the end of the previous one, in which sp is `size` below its value on
 * entry.
 */
struct go_stretch {
	uint64_t end;
	int32_t size;
};

typedef VEC(struct go_stretch) stretch_vec;

/*
 * Replaces `stretches` with the function's; it is left empty if the pcsp table is damaged.
 * False without memory.
 */
bool go_frame_sizes(const struct go_table *table, const struct go_function *function,
		    stretch_vec *stretches);

/* The functions whose index is a multiple of this make a sample of the table. */
static inline size_t go_sample_step(const struct go_table *table)
{
	return table->header.function_count / 128 + 1;
}

/*
 * True if there is a table, and most of a sample of its records make sense. Go has changed its
 * structures without changing the table's magic number.
 */
bool go_table_is_sound(const struct image *image, const struct go_table *table);

#endif

/* The functions in Go's table, and the size of their frames at each address. */
#ifndef GOLANG_FUNCTIONS_H
#define GOLANG_FUNCTIONS_H

#include "elf/gotable.h"

#define GO_FRAME_MAX_BYTES (3 << 29) /* runtime.call1073741824 has the largest */

enum go_flag {
	GO_TOP_FRAME = 1,
	GO_WRITES_SP = 2,
	GO_ASSEMBLY = 4,
};

struct go_function {
	struct range range; /* up to the next function, padding included */
	const char *name;
	uint32_t sizes_at; /* 0: it has no frame sizes, as C functions have not */
	uint8_t flags;
};

/* False if its record is damaged. */
bool go_function_at(const struct go_table *table, size_t index, struct go_function *function);

/* From the end of the one before, sp is `size` below where it was on entry. */
struct go_stretch {
	uint64_t end;
	int32_t size;
};

typedef VEC(struct go_stretch) stretch_vec;

/* Replaces the contents; they are left empty if the list is damaged. False without memory. */
bool go_frame_sizes(const struct go_table *table, const struct go_function *function,
		    stretch_vec *stretches);

#endif

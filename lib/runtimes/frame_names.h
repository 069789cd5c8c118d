/*
 * The names of runtimes' frames, as text. The set owns its strings, which stay where they
 * are until it is freed. A zeroed set is empty.
 */
#ifndef RUNTIMES_FRAME_NAMES_H
#define RUNTIMES_FRAME_NAMES_H

#include <deltac/runtime.h>

#include "symbols/source_frame.h"
#include "symbols/string_pool.h"

struct frame_names {
	struct intern keys;
	source_frame_vec frames; /* by the key's number */
	struct string_pool texts;
};

void frame_names_free(struct frame_names *names);

/* Its strings are in `texts`, and neither is NULL. The name may hold anything. */
struct source_frame frame_name_text(struct string_pool *texts, const struct deltac_name *name,
				    unsigned int line);

/* The key is the caller's to choose. False without memory. */
bool frame_names_add(struct frame_names *names, uint64_t key, const struct deltac_name *name,
		     unsigned int line);
/* The same for one that is text already. It copies the function and the source. */
bool frame_names_put(struct frame_names *names, uint64_t key, struct source_frame frame);
/* NULL for a key that was not added. It is valid until the next is. */
const struct source_frame *frame_names_get(const struct frame_names *names, uint64_t key);
/* Function and source are "[unknown]" for a key that was not added. */
struct source_frame frame_names_find(const struct frame_names *names, uint64_t key);

#endif

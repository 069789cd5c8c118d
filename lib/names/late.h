/*
 * Finds the file of a frame with DELTAC_FRAME_NOT_LOADED, if that file has been loaded since.
 * Such a frame has a tag in place of a file ID (deltac_inode_tag), and a run-time address.
 */
#ifndef NAMES_LATE_H
#define NAMES_LATE_H

#include <deltac/inodes.h>

#include "base/error.h"
#include "base/vec.h"
#include "pins/options.h"

struct tagged_segment {
	uint64_t tag, file;
	struct deltac_segment segment;
	uint8_t page_shift;
};

/* The code segments of the inodes in the pins, as of read_ns. A zeroed value is empty. */
struct late_files {
	VEC(struct tagged_segment) segments;
	uint64_t read_ns;
};

/* Turns a tag and a run-time address into a file ID and an ELF address. */
bool late_files_resolve(struct late_files *files, const struct pins_options *pins, uint64_t *key,
			uint64_t *address, struct deltac_error *err);

#endif

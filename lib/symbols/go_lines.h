/* Finds the inlined calls and the line at an address in Go's own table, which stripping leaves. */
#ifndef SYMBOLS_GO_LINES_H
#define SYMBOLS_GO_LINES_H

#include "elf/gotable.h"
#include "symbols/source_frame.h"

/* It borrows the image and the table. */
struct go_lines {
	const struct image *image;
	const struct go_table *table;
	uint64_t funcdata; /* moduledata.gofunc, from which the trees of inlined calls are found */
	bool has_lines;
	bool has_missed; /* the last address got no frames, for a table that makes no sense */
};

void go_lines_init(struct go_lines *lines, const struct image *image, const struct go_table *table);

/* Appends the frames at an address, or none if the table lacks some. False without memory. */
bool go_lines_find(struct go_lines *lines, uint64_t vaddr, source_frame_vec *frames);

#endif

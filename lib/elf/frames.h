/* Finds the sections that hold call-frame information, and reads their bytes. */
#ifndef ELF_FRAMES_H
#define ELF_FRAMES_H

#include "elf/image.h"

struct frame_section {
	byte_vec bytes; /* decompressed */
	uint64_t vaddr;
	bool is_eh; /* .eh_frame, whose records differ from those of .debug_frame */
};

typedef VEC(struct frame_section) frame_vec;

/*
 * Adds each .eh_frame, then .debug_frame; empty ones are left out. A file
 * without such a section gets what PT_GNU_EH_FRAME leads to.
 */
bool frames_read(const struct image *image, frame_vec *frames, struct deltac_error *err);

/* The .debug_frame or .zdebug_frame section if it has contents, or NULL. */
const Elf64_Shdr *frames_debug_section(const struct image *image);
bool frames_read_debug(const struct image *image, frame_vec *frames, struct deltac_error *err);

void frames_free(frame_vec *frames);

#endif

/*
 * Finds the sections that hold CFI, and reads and decompresses them. A frame_vec owns its
 * sections' bytes; release it with frames_free, even after a failure.
 */
#ifndef ELF_FRAMES_H
#define ELF_FRAMES_H

#include "elf/image.h"

struct frame_section {
	byte_vec bytes; /* decompressed */
	uint64_t vaddr;
	uint64_t shift; /* of a debug file: add it to the addresses of code in the section */
	bool is_eh;	/* .eh_frame, which encodes CIEs and FDEs unlike .debug_frame */
};

typedef VEC(struct frame_section) frame_vec;

/*
 * Appends each .eh_frame and then .debug_frame, leaving out empty ones. If no section is named
 * .eh_frame, it is found through the PT_GNU_EH_FRAME segment.
 */
bool frames_read(const struct image *image, frame_vec *frames, struct deltac_error *err);

/* The .debug_frame or .zdebug_frame section if it has contents, or NULL. */
const Elf64_Shdr *frames_debug_section(const struct image *image);
/* Appends only that section, if the file has it. */
bool frames_read_debug(const struct image *image, frame_vec *frames, struct deltac_error *err);

void frames_free(frame_vec *frames);
/* The first .eh_frame, or NULL. */
static inline const struct frame_section *frames_first_eh(const frame_vec *frames)
{
	return frames->len && frames->at->is_eh ? frames->at : NULL;
}

#endif

/*
 * Decides whether a debug file's addresses fit a binary, and at what shift. prelink moves a
 * library after its debug file was split off, and keeps the build ID.
 */
#ifndef ELF_CODE_LAYOUT_H
#define ELF_CODE_LAYOUT_H

#include "elf/image.h"

/* Where a file's headers place its code. It can be kept after the file is closed. */
struct code_layout {
	struct range sections[8]; /* the largest section of code, and then some others */
	size_t count;
	uint64_t segments_end; /* of the highest executable segment; 0 if there is none */
};

struct code_layout code_layout_of(const struct image *image);
struct code_layout code_layout_of_elf(Elf *elf);

/*
 * Sets *shift to what must be added to the debug file's addresses. Fails with DELTAC_MISMATCH
 * if no one shift puts all its code where the binary has it.
 */
bool code_layout_fit(const struct code_layout *debug, const struct image *binary, uint64_t *shift,
		     struct deltac_error *err);

#endif

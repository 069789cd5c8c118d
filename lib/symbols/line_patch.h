/*
 * Rewrites, in memory, the two things in a line table that libdw gets wrong:
 *
 * - A linker that discards a function leaves its lines at address 0. In a PIE or a library they
 *   can reach over live code, and libdw sorts the rows of all sequences into one list. Each
 *   sequence that does not begin in the image's code is moved far above it.
 * - libdw reads the length of an extended opcode as a byte, where DWARF has a LEB128. Zig pads
 *   its tables with longer ones.
 */
#ifndef SYMBOLS_LINE_PATCH_H
#define SYMBOLS_LINE_PATCH_H

#include "base/cursor.h"
#include "elf/image.h"

/*
 * `table` begins at one unit's header in .debug_line, and must be writable. `shift` leads from its
 * addresses to the image's. Damage is left for libdw to report.
 */
void line_patch_apply(struct cursor table, const struct image *image, uint64_t shift);

#endif

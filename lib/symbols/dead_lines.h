/*
 * A linker that discards a function leaves its lines in the table, at address 0. In a PIE or a
 * library they can reach over live code, and libdw sorts the rows of all sequences into one list.
 */
#ifndef SYMBOLS_DEAD_LINES_H
#define SYMBOLS_DEAD_LINES_H

#include "base/cursor.h"
#include "elf/image.h"

/*
 * Moves each sequence that does not begin in the image's code far above it. `table` begins at one
 * unit's header in .debug_line, and must be writable. Damage is left for libdw to report.
 */
void dead_lines_move(struct cursor table, const struct image *image);

#endif

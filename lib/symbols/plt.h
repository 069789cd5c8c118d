/* Names a PLT stub by the symbol that its GOT slot is relocated against. */
#ifndef SYMBOLS_PLT_H
#define SYMBOLS_PLT_H

#include "elf/dynamic.h"
#include "symbols/symbols.h"

/* A zeroed value with its image set is ready. */
struct plt {
	const struct image *image;
	bool is_read;
	rela_vec relocations; /* sorted by address */
};

void plt_free(struct plt *plt);

/*
 * The mangled name of what the stub at this address calls, to be freed; or NULL if it is
 * in none. Sets the stub's start. `symbols` names the IFUNC that an IRELATIVE slot is for.
 */
char *plt_target(struct plt *plt, const struct symbols *symbols, uint64_t vaddr, uint64_t *start);

#endif

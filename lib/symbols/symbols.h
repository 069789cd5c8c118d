/* The names of a file's functions. */
#ifndef SYMBOLS_SYMBOLS_H
#define SYMBOLS_SYMBOLS_H

#include <elfutils/libdwfl.h>

#include "elf/debugfile.h"
#include "elf/gotable.h"

struct symbol {
	uint64_t start, end;
	const char *name;
	uint8_t rank;	  /* of aliases, the highest is shown */
	bool is_indirect; /* STT_GNU_IFUNC: start is the address of its resolver */
	char *shown;	  /* made on demand */
};

struct symbols {
	VEC(struct symbol) list; /* sorted; the best of aliases comes last */
	Dwfl *dwfl;
	struct go_table go;
	byte_vec text;
};

/*
 * From its symbol tables, those of its debug file, and Go's table. What cannot
 * be read is left out. A zeroed value may be freed.
 */
void symbols_read(struct symbols *symbols, const struct image *image,
		  const struct debug_search *search);
/* From /proc/kallsyms; empty if the addresses are hidden. */
void symbols_read_kernel(struct symbols *symbols);
void symbols_free(struct symbols *symbols);

struct symbol *symbols_at(const struct symbols *symbols, uint64_t vaddr);

/* Demangled and without its version. It lives as long as the symbols. */
const char *symbol_name(struct symbol *symbol);

/* A function by any of its names, mangled or not; NULL if there is none. */
const struct symbol *symbols_find(struct symbols *symbols, const char *name);

#endif

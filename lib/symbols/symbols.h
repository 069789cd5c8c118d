/*
 * Maps addresses to function names and back, for an ELF file. A struct symbols
 * owns every symbol and string that it hands out.
 */
#ifndef SYMBOLS_SYMBOLS_H
#define SYMBOLS_SYMBOLS_H

#include <elfutils/libdwfl.h>

#include "elf/debugfile.h"
#include "elf/gotable.h"

#define RANK_SIZED 128 /* every symbol with a size has at least this rank */

struct symbol {
	uint64_t start, end; /* ELF addresses, without the load bias */
	const char *name;
	uint8_t rank;	  /* among symbols at one address, the highest rank is shown */
	bool is_ranked;	  /* the rank takes account of the name, and its aliases are in order */
	bool is_indirect; /* STT_GNU_IFUNC: start is the address of its resolver */
	char *shown;	  /* symbol_name's result, once it has been asked for */
};

struct symbols {
	VEC(struct symbol) list; /* sorted by start */
	bool has_refused;	 /* as in struct debug_file */
	bool has_misfit;	 /* a debug file's symbols were refused for its layout */
	/* These hold the names. */
	Dwfl *dwfl;
	struct go_table go;
};

/*
 * Reads the file's symbol tables, those of its debug file, and Go's .gopclntab. It cannot
 * fail: what cannot be read is left out. A zeroed value may be freed.
 */
void symbols_read(struct symbols *symbols, const struct image *image,
		  const struct debug_search *search);
void symbols_free(struct symbols *symbols);

/* The symbol that covers an address, or NULL. One without a size covers all up to the next. */
struct symbol *symbols_at(const struct symbols *symbols, uint64_t vaddr);

/* Demangled and without its version. It lives as long as the symbols. */
const char *symbol_name(struct symbol *symbol);

/* A function by any of its names, mangled or not; NULL if there is none. */
const struct symbol *symbols_find(struct symbols *symbols, const char *name);

#endif

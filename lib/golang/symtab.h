/* The names of a Go program's functions in its ELF symbol table, spelled as in .gopclntab. */
#ifndef GOLANG_SYMTAB_H
#define GOLANG_SYMTAB_H

#include "elf/image.h"

struct go_symbol {
	uint64_t vaddr;
	const char *name;
};

struct go_symtab {
	VEC(struct go_symbol) symbols; /* sorted */
	byte_vec names;
};

/* Fills a zeroed value. What cannot be read is left out. */
void go_symtab_read(struct go_symtab *symtab, const struct image *image);
void go_symtab_free(struct go_symtab *symtab);

/* The name of the function that begins at an address, or "". */
const char *go_symtab_name(const struct go_symtab *symtab, uint64_t vaddr);

#endif

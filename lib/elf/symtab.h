/* A section that is a symbol table, such as .symtab. It owns its symbols, and borrows the image. */
#ifndef ELF_SYMTAB_H
#define ELF_SYMTAB_H

#include "elf/image.h"

struct symtab {
	const struct image *image;
	const Elf64_Shdr *section;
	VEC(Elf64_Sym) symbols; /* those that the file defines, in its order */
};

/* Fills a zeroed value. A section that is missing or lies outside the file has no symbols. */
bool symtab_read(struct symtab *symtab, const struct image *image, const char *section_name,
		 struct deltac_error *err);
void symtab_free(struct symtab *symtab);

/* "" if it cannot be read. The names are read at the first call, and belong to the image. */
const char *symtab_name(const struct symtab *symtab, const Elf64_Sym *symbol);

#endif

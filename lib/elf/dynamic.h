/*
 * The dynamic segment (PT_DYNAMIC), which can be read without section headers. The caller owns
 * the lists of relocations.
 */
#ifndef ELF_DYNAMIC_H
#define ELF_DYNAMIC_H

#include "elf/image.h"

/* The value of the first entry with this DT_* tag, or 0 if there is none. */
uint64_t dynamic_value(const struct image *image, int64_t tag);

/* Is it a main program, and not a library? */
bool image_is_program(const struct image *image);

/* Does the file have a DT_SONAME that begins so? The prefix has at most 16 bytes. */
bool dynamic_soname_begins(const struct image *image, const char *prefix);

/* Finds an exported symbol by the hash table, in a few reads. The name has at most 126 bytes. */
bool dynamic_symbol(const struct image *image, const char *name, Elf64_Sym *symbol);

/* Copies a string of DT_STRTAB, cut to fit, and returns the copy: "" if it cannot be read. */
char *dynamic_string(const struct image *image, uint64_t offset, char *name, size_t room);

static inline char *dynamic_name(const struct image *image, const Elf64_Sym *symbol, char *name,
				 size_t room)
{
	return dynamic_string(image, symbol->st_name, name, room);
}

typedef VEC(Elf64_Rela) rela_vec;

/*
 * Appends the relocations whose address and size two tags give, such as DT_RELA and DT_RELASZ,
 * leaving out the first `skipped`. A table that is missing or lies outside the file adds
 * nothing, and is not a failure.
 */
bool dynamic_relocations(const struct image *image, int64_t table_tag, int64_t size_tag,
			 uint64_t skipped, rela_vec *relocations, struct deltac_error *err);

/* Fills an empty list with all but the leading relative ones, also for a static executable. */
bool dynamic_all_relocations(const struct image *image, rela_vec *all, struct deltac_error *err);

/* False if the relocation has no symbol, or that cannot be read. */
bool relocation_symbol(const struct image *image, const Elf64_Rela *rela, Elf64_Sym *symbol);

/* Is it R_*_RELATIVE, which sets a word to the load bias plus the addend? */
static inline bool relocation_is_relative(const struct image *image, const Elf64_Rela *rela)
{
	return ELF64_R_TYPE(rela->r_info) == image->arch->relative_relocation;
}

#endif

/* What the dynamic segment says, with or without section headers. */
#ifndef ELF_DYNAMIC_H
#define ELF_DYNAMIC_H

#include "elf/image.h"

/* The value of a DT_ tag, or 0. */
uint64_t dynamic_value(const struct image *image, int64_t tag);

typedef VEC(Elf64_Rela) rela_vec;

/*
 * Adds the table that two tags give, such as DT_RELA and DT_RELASZ, but for its
 * first `skipped` entries. A damaged one is empty.
 */
bool dynamic_relocations(const struct image *image, int64_t table_tag, int64_t size_tag,
			 uint64_t skipped, rela_vec *relocations, struct deltac_error *err);

/* Does it just set a word to its addend? */
static inline bool relocation_is_relative(const struct image *image, const Elf64_Rela *rela)
{
	return ELF64_R_TYPE(rela->r_info) == image->arch->relative_relocation;
}

#endif

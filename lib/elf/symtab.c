/* Reads the symbols all at once, and leaves their names to libelf. */
#include "elf/symtab.h"

bool symtab_read(struct symtab *symtab, const struct image *image, const char *section_name,
		 struct deltac_error *err)
{
	const Elf64_Shdr *section = image_section(image, section_name);
	size_t count = section ? section->sh_size / sizeof(Elf64_Sym) : 0;

	*symtab = (struct symtab){ .image = image, .section = section };
	if (!count || section->sh_size > LIMIT_SECTION_BYTES ||
	    !lies_within(section->sh_offset, section->sh_size, file_size(image->file)))
		return true;
	if (!vec_reserve(&symtab->symbols, count))
		return fail_memory(err);
	if (!image_read_at(image, section->sh_offset, symtab->symbols.at, count * sizeof(Elf64_Sym),
			   err))
		return false;
	for (size_t i = 0; i < count; i++)
		if (symtab->symbols.at[i].st_shndx != SHN_UNDEF)
			symtab->symbols.at[symtab->symbols.len++] = symtab->symbols.at[i];
	return true;
}

void symtab_free(struct symtab *symtab)
{
	vec_free(&symtab->symbols);
}

const char *symtab_name(const struct symtab *symtab, const Elf64_Sym *symbol)
{
	return elf_strptr(image_elf(symtab->image), symtab->section->sh_link, symbol->st_name)
		       ?: "";
}

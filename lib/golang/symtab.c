/* Reads .symtab, and drops the suffix that marks Go's functions in assembly. */
#include "golang/symtab.h"

#include <string.h>

#define ASSEMBLY_SUFFIX ".abi0"

static bool read_section(const struct image *image, const Elf64_Shdr *section, byte_vec *bytes)
{
	struct deltac_error ignored;

	return section && section->sh_size <= LIMIT_SECTION_BYTES &&
	       image_read_vec_at(image, section->sh_offset, section->sh_size, bytes, &ignored);
}

void go_symtab_read(struct go_symtab *symtab, const struct image *image)
{
	const Elf64_Shdr *section = image_section(image, ".symtab");
	scoped_free byte_vec bytes = { 0 };
	byte_vec *names = &symtab->names;

	if (!read_section(image, section, &bytes) ||
	    !read_section(image, image_section_at(image, section->sh_link), names) ||
	    !vec_push(names, 0))
		return;
	for (uint8_t *at = names->at; (at = memmem(at, names->at + names->len - at, ASSEMBLY_SUFFIX,
						   sizeof(ASSEMBLY_SUFFIX)));)
		*at = '\0';
	for (size_t i = 0; i < bytes.len / sizeof(Elf64_Sym); i++) {
		const Elf64_Sym *symbol = (const Elf64_Sym *)bytes.at + i;

		if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_size &&
		    symbol->st_name < names->len &&
		    !vec_push(&symtab->symbols,
			      (struct go_symbol){ symbol->st_value,
						  (const char *)names->at + symbol->st_name }))
			break;
	}
	vec_sort(&symtab->symbols, compare_u64);
}

void go_symtab_free(struct go_symtab *symtab)
{
	vec_free(&symtab->symbols);
	vec_free(&symtab->names);
}

const char *go_symtab_name(const struct go_symtab *symtab, uint64_t vaddr)
{
	size_t before = vec_count_up_to(&symtab->symbols, vaddr);

	return before && symtab->symbols.at[before - 1].vaddr == vaddr
		       ? symtab->symbols.at[before - 1].name
		       : "";
}

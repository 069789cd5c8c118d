/* Finds the stub that an address is in, and the relocation of its GOT slot. */
#include "symbols/plt.h"

#include <string.h>

#include "infer/imports.h"

#define MAX_STUB_BYTES 32
#define MAX_NAME_BYTES 4096

void plt_free(struct plt *plt)
{
	vec_free(&plt->relocations);
}

static const Elf64_Shdr *section_of_stubs(const struct image *image, uint64_t vaddr)
{
	static const char *const names[] = { ".plt", ".plt.sec", ".plt.got", ".iplt" };

	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		const Elf64_Shdr *section = image_section(image, names[i]);

		if (section && vaddr - section->sh_addr < section->sh_size)
			return section;
	}
	return NULL;
}

static const Elf64_Rela *relocation_of(struct plt *plt, uint64_t slot)
{
	const struct image *image = plt->image;
	struct deltac_error ignored;

	if (!plt->is_read) {
		dynamic_all_relocations(image, &plt->relocations, &ignored);
		vec_sort(&plt->relocations, compare_u64);
		plt->is_read = true;
	}
	return slot ? vec_find(&plt->relocations, &slot, compare_u64) : NULL;
}

static char *name_of(const struct image *image, const struct symbols *symbols,
		     const Elf64_Rela *rela)
{
	const struct symbol *resolver = symbols_at(symbols, rela->r_addend);
	char name[MAX_NAME_BYTES + 1];
	Elf64_Sym symbol;

	if (ELF64_R_TYPE(rela->r_info) == image->arch->ifunc_relocation)
		return resolver && resolver->start == (uint64_t)rela->r_addend
			       ? strndup(resolver->name, strcspn(resolver->name, "@"))
			       : NULL;
	return relocation_symbol(image, rela, &symbol) &&
			       *dynamic_name(image, &symbol, name, sizeof(name))
		       ? strdup(name)
		       : NULL;
}

/*
 * Stubs take 8, 16 or 24 bytes, after a header that no relocation names, and a section need
 * not say which. So the stub is the earliest aligned run of code that leads to the same jump.
 * On x86-64 the code for lazy binding follows that jump, within the same 16 bytes.
 */
char *plt_target(struct plt *plt, const struct symbols *symbols, uint64_t vaddr, uint64_t *start)
{
	const Elf64_Shdr *section = section_of_stubs(plt->image, vaddr);
	const Elf64_Rela *found = NULL;
	uint64_t stride;

	if (!section)
		return NULL;
	stride = section->sh_entsize == 16 ? 16 : 8;
	for (uint64_t at = vaddr - (vaddr - section->sh_addr) % stride, end = 0;
	     at >= section->sh_addr && vaddr - at < MAX_STUB_BYTES; at -= stride) {
		size_t size = MIN(MAX_STUB_BYTES, section->sh_addr + section->sh_size - at);
		uint8_t code[MAX_STUB_BYTES];
		const Elf64_Rela *rela;

		if (!image_peek(plt->image, at, code, size))
			continue;
		rela = relocation_of(plt, plt_decode(plt->image->arch, code, size, at, &end));
		if (!rela || (found ? rela != found : vaddr >= MAX(end, at + 16)))
			continue;
		found = rela;
		*start = at;
	}
	return found ? name_of(plt->image, symbols, found) : NULL;
}

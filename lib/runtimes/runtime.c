/* Asks each runtime whether an image is its own. */
#include "runtimes/runtime.h"

#include <string.h>
#include <xxhash.h>

#include "elf/dynamic.h"
#include "elf/symtab.h"
#include "runtimes/spans.h"

#define SCAN_BYTES (256U << 10)

#define RUNTIME_ITEM(NAME, name, number, ...) [number] = &runtime_##name,

const struct runtime *runtime_by_number(unsigned int number)
{
	static const struct runtime *const runtimes[DELTAC_RUNTIME_NUMBERS] = { DELTAC_EACH_RUNTIME(
		RUNTIME_ITEM, 0) };

	return number < ARRAY_LEN(runtimes) ? runtimes[number] : NULL;
}

static bool recognise(const struct image *image, struct deltac_runtime *runtime,
		      struct deltac_error *err)
{
	for (unsigned int number = 0; number < DELTAC_RUNTIME_NUMBERS; number++) {
		const struct runtime *known = runtime_by_number(number);
		struct deltac_runtime found = { 0 };
		struct deltac_error why;

		if (known && !known->find(image, &found, &why))
			return fail(err, why.code, "its %s frames are left out: %s",
				    known->language, why.cause);
		if (!found.version)
			continue;
		*runtime = found;
		runtime->number = number;
		break;
	}
	return true;
}

bool runtime_find(const struct image *image, struct deltac_runtime *runtime,
		  struct deltac_error *err)
{
	bool ok;

	*runtime = (struct deltac_runtime){ 0 };
	ok = recognise(image, runtime, err);
	spans_find(image, runtime->spans);
	if (runtime->number || deltac_has_spans(runtime))
		runtime->digest = XXH3_64bits(runtime, sizeof(*runtime)) | 1;
	return ok;
}

bool runtime_symbol(const struct image *image, const char *name, Elf64_Sym *symbol)
{
	scoped(symtab_free) struct symtab symtab = { 0 };

	if (dynamic_symbol(image, name, symbol))
		return true;
	symtab_read(&symtab, image, ".symtab", &(struct deltac_error){ 0 });
	vec_each (found, &symtab.symbols) {
		if (strcmp(symtab_name(&symtab, found), name) == 0) {
			*symbol = *found;
			return true;
		}
	}
	return false;
}

struct range runtime_export(const struct image *image, const char *name)
{
	Elf64_Sym symbol;

	return dynamic_symbol(image, name, &symbol)
		       ? (struct range){ symbol.st_value, symbol.st_value + symbol.st_size }
		       : (struct range){ 0 };
}

rela_vec runtime_relocations(const struct image *image)
{
	rela_vec relocations = { 0 };

	dynamic_relocations(image, DT_RELA, DT_RELASZ, 0, &relocations,
			    &(struct deltac_error){ 0 });
	vec_sort(&relocations, compare_u64);
	return relocations;
}

uint64_t runtime_pointer_at(const struct image *image, const rela_vec *relocations, uint64_t vaddr)
{
	const Elf64_Rela *rela = vec_find(relocations, &vaddr, compare_u64);
	uint64_t word = 0;
	Elf64_Sym symbol;

	if (rela && relocation_is_relative(image, rela))
		return rela->r_addend;
	if (rela && relocation_symbol(image, rela, &symbol))
		return symbol.st_value + rela->r_addend;
	return image_peek(image, vaddr, &word, sizeof(word)) ? word : 0;
}

uint64_t runtime_got_entry(const struct image *image, const rela_vec *all,
			   const Elf64_Sym *variable)
{
	Elf64_Sym symbol;

	vec_each (rela, all)
		if (!rela->r_addend && ELF64_R_TYPE(rela->r_info) != image->arch->word_relocation &&
		    relocation_symbol(image, rela, &symbol) && symbol.st_name == variable->st_name)
			return rela->r_offset;
	return 0;
}

uint64_t runtime_find_constant(const struct image *image, uint64_t from, const void *wanted,
			       size_t size)
{
	const Elf64_Shdr *constants = image_section(image, ".rodata");
	scoped_free byte_vec bytes = { 0 };

	vec_each (load, &image->loads) {
		struct range rest = { MAX(load->range.start, from), load->range.end };

		if (constants) {
			rest.start = MAX(rest.start, constants->sh_addr);
			rest.end = MIN(rest.end, constants->sh_addr + constants->sh_size);
		}
		for (; rest.start < rest.end;
		     rest.start += MIN(SCAN_BYTES, rest.end - rest.start)) {
			const struct range part = { rest.start,
						    rest.start + MIN(SCAN_BYTES + size,
								     rest.end - rest.start) };
			const uint8_t *found;

			if (!image_read(image, part, &bytes, &(struct deltac_error){ 0 }))
				return 0;
			if ((found = memmem(bytes.at, bytes.len, wanted, size)))
				return part.start + (found - bytes.at);
		}
	}
	return 0;
}

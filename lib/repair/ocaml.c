/* Pairs the symbols camlMODULE__code_begin and camlMODULE__code_end. */
#include "repair/ocaml.h"

#include <string.h>

#include "elf/dynamic.h"
#include "elf/symtab.h"

/* Its runtime alone has more. */
#define MIN_SYMBOLS 1000

/* OCaml exports all its symbols from programs and plug-ins, so stripped ones have them too. */
static const char *table_with_ocaml(const struct image *image)
{
	const Elf64_Shdr *symtab;
	Elf64_Sym symbol;

	if (dynamic_symbol(image, "caml_program", &symbol) ||
	    dynamic_symbol(image, "caml_plugin_header", &symbol))
		return ".dynsym";
	symtab = dynamic_value(image, DT_NEEDED) ? NULL : image_section(image, ".symtab");
	return symtab && symtab->sh_size >= MIN_SYMBOLS * sizeof(symbol) ? ".symtab" : NULL;
}

/* Releases differ in the separator before the word. */
static bool ends_in(const char *name, const char *word)
{
	const size_t size = strlen(name), word_size = strlen(word);

	return size > word_size && strcmp(name + size - word_size, word) == 0 &&
	       strchr("_.$", name[size - word_size - 1]);
}

bool ocaml_find(const struct image *image, struct ocaml_code *code, struct deltac_error *err)
{
	const char *table = image->arch->ocaml_takes_fp ? table_with_ocaml(image) : NULL;
	scoped(symtab_free) struct symtab symtab = { 0 };
	scoped_free u64_vec ends = { 0 };

	if (table && !symtab_read(&symtab, image, table, err))
		return false;
	vec_each (symbol, &symtab.symbols) {
		const char *name = ELF64_ST_TYPE(symbol->st_info) == STT_NOTYPE
					   ? symtab_name(&symtab, symbol)
					   : "";
		const bool is_runtime = strncmp(name, "caml_system", 11) == 0;
		bool ok = true;

		if (strncmp(name, "caml", 4) != 0)
			continue;
		if (ends_in(name, "code_begin")) {
			if (is_runtime)
				code->runtime.start = symbol->st_value;
			else
				ok = vec_push(&code->modules,
					      (struct range){ symbol->st_value, 0 });
		} else if (ends_in(name, "code_end")) {
			if (is_runtime)
				code->runtime.end = symbol->st_value;
			else
				ok = vec_push(&ends, symbol->st_value);
		}
		if (!ok)
			return fail_memory(err);
	}
	vec_sort(&code->modules, compare_u64);
	vec_sort(&ends, compare_u64);
	if (ends.len != code->modules.len)
		code->modules.len = 0;
	for (size_t i = 0; i < code->modules.len; i++)
		code->modules.at[i].end = ends.at[i];
	return true;
}

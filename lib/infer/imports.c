/* Resolves PLT entries and GOT slots to names, and knows which functions never return. */
#include "infer/imports.h"

#include <fnmatch.h>

#include "fileid/data_digest.h"
#include "infer/state.h"

#define STUB_BYTES 24
#define NAME_BYTES 64
#define UNSORTED_LOOKUPS 8

bool imports_read(struct imports *imports, const struct image *image, struct gaps *gaps,
		  size_t most_pointers, struct deltac_error *err)
{
	uint64_t pointers = dynamic_value(image, DT_RELACOUNT);

	*imports = (struct imports){
		.image = image,
		.gaps = gaps,
		.has_symbols = dynamic_value(image, DT_SYMTAB),
		.resolved = INTERN_OF(uint64_t[2]),
	};
	return dynamic_relocations(image, DT_RELA, DT_RELASZ,
				   pointers > most_pointers ? pointers : 0, &imports->relocations,
				   err) &&
	       dynamic_relocations(image, DT_JMPREL, DT_PLTRELSZ, 0, &imports->relocations, err);
}

void imports_free(struct imports *imports)
{
	vec_free(&imports->relocations);
	intern_free(&imports->resolved);
	vec_free(&imports->results);
}

/* A pattern's first run of plain characters settles most comparisons, much sooner than fnmatch. */
static bool matches(const char *pattern, const char *name)
{
	char plain[NAME_BYTES];
	size_t size;

	if (*pattern != '*')
		return *pattern == *name && fnmatch(pattern, name, 0) == 0;
	size = strcspn(pattern + 1, "*");
	*(char *)mempcpy(plain, pattern + 1, size) = '\0';
	return strstr(name, plain) && fnmatch(pattern, name, 0) == 0;
}

static enum import_kind kind_of(const char *name)
{
	static const char *const never[] = {
		"abort",
		"exit",
		"_exit",
		"_Exit",
		"quick_exit",
		"err",
		"errx",
		"verr",
		"verrx",
		"pthread_exit",
		"thrd_exit",
		"__pthread_unwind_next",
		"*longjmp",
		"__longjmp_chk",
		"__assert",
		"__assert_fail",
		"__assert_perror_fail",
		"__stack_chk_fail",
		"__chk_fail",
		"__fortify_fail",
		"__libc_start_main",
		"_Unwind_Resume",
		"__cxa_throw*",
		"__cxa_rethrow",
		"__cxa_bad_*",
		"__cxa_call_unexpected",
		"__cxa_pure_virtual",
		"_ZSt9terminatev",
		"_ZSt*__throw_*",
		"_ZSt*__glibcxx_assert_fail*",
		"_ZSt17rethrow_exception*",
	};
	/*
	 * A compiler may know from the arguments or a declaration that such a call does not
	 * return.
	 */
	static const char *const doubtful[] = {
		"error", "error_at_line", "*abort*", "*Fatal*", "*fatal*", "*panic*",
		"*_die", "*assert*",	  "*Throw*", "*throw*", "*_exit",  "*croak*",
	};

	for (size_t i = 0; i < ARRAY_LEN(never); i++)
		if (matches(never[i], name))
			return IMPORT_NEVER_RETURNS;
	for (size_t i = 0; i < ARRAY_LEN(doubtful); i++)
		if (matches(doubtful[i], name))
			return IMPORT_MAY_NOT_RETURN;
	return IMPORT_RETURNS;
}

static bool is_for_slot(const struct imports *imports, const Elf64_Rela *rela)
{
	return ELF64_R_SYM(rela->r_info) &&
	       ELF64_R_TYPE(rela->r_info) != imports->image->arch->word_relocation;
}

void imports_drop_pointers(struct imports *imports)
{
	rela_vec *relocations = &imports->relocations;
	Elf64_Rela *fewer;
	size_t kept = 0;

	vec_each (rela, relocations)
		if (is_for_slot(imports, rela))
			relocations->at[kept++] = *rela;
	relocations->len = kept;
	fewer = reallocarray(relocations->at, kept + 1, sizeof(*fewer));
	if (fewer)
		*relocations = (rela_vec){ fewer, kept, kept + 1 };
}

/* In most files only the start-up code lacks CFI, and its few lookups are not worth a sort. */
static const Elf64_Rela *relocation_at(struct imports *imports, uint64_t slot)
{
	rela_vec *relocations = &imports->relocations;

	if (++imports->lookups <= UNSORTED_LOOKUPS) {
		vec_each (rela, relocations)
			if (rela->r_offset == slot)
				return rela;
		return NULL;
	}
	if (imports->lookups == UNSORTED_LOOKUPS + 1)
		vec_sort(relocations, compare_u64);
	return vec_find(relocations, &slot, compare_u64);
}

static struct import resolve_slot(struct imports *imports, uint64_t slot)
{
	const Elf64_Rela *rela = relocation_at(imports, slot);
	char name[NAME_BYTES + 1];
	Elf64_Sym symbol;

	if (!rela || !relocation_symbol(imports->image, rela, &symbol))
		return (struct import){ IMPORT_NONE, 0 };
	return (struct import){
		kind_of(dynamic_name(imports->image, &symbol, name, sizeof(name))),
		symbol.st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol.st_info) == STT_FUNC
			? symbol.st_value
			: 0,
	};
}

uint64_t plt_decode(const struct arch *arch, const uint8_t *code, size_t size, uint64_t vaddr,
		    uint64_t *end)
{
	struct state state;
	struct insn insn;

	state_at_entry(arch, &state);
	for (size_t at = 0; at < size; at += insn.size) {
		decode(arch, code + at, size - at, vaddr + at, &insn);
		*end = vaddr + at + insn.size;
		if (insn.flow == FLOW_JUMP_INDIRECT &&
		    state_destination(&state, &insn).kind == VALUE_FETCHED)
			return state_destination(&state, &insn).number;
		if (insn.flow != FLOW_NEXT || state_apply(arch, &state, &insn) & STATE_CHANGED)
			break;
	}
	return 0;
}

static struct import resolve_stub(struct imports *imports, uint64_t vaddr)
{
	const struct gap *gap = gaps_find(imports->gaps, vaddr);
	uint8_t code[STUB_BYTES];
	uint64_t file_off, slot, end;
	size_t size = MIN(image_locate(imports->image, vaddr, &file_off), sizeof(code));

	if (gap) {
		size = MIN(size, gap->end - vaddr);
		memcpy(code, gaps_bytes(imports->gaps, gap, vaddr), size);
	} else if (!plt_is_digested(imports->image, vaddr) ||
		   !image_peek(imports->image, vaddr, code, size)) {
		size = 0;
	}
	slot = plt_decode(imports->image->arch, code, size, vaddr, &end);
	return slot ? resolve_slot(imports, slot) : (struct import){ IMPORT_NONE, 0 };
}

struct import imports_resolve(struct imports *imports, uint64_t vaddr, bool is_stub)
{
	const uint64_t key[2] = { vaddr, is_stub };
	uint32_t number = intern_find(&imports->resolved, key);
	struct import import;

	if (number != INTERN_NONE)
		return imports->results.at[number];
	import = is_stub ? resolve_stub(imports, vaddr) : resolve_slot(imports, vaddr);
	if (vec_reserve(&imports->results, 1) && intern_add(&imports->resolved, key) != INTERN_NONE)
		imports->results.at[imports->results.len++] = import;
	return import;
}

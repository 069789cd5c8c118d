/*
 * A program's TLS lies at a fixed distance from the thread pointer. A library's is found through
 * any entry of its GOT that the dynamic loader has filled for any of its own variables.
 */
#include "runtimes/tls.h"

#include <string.h>

#include "elf/dynamic.h"

bool image_uses_musl(const struct image *image)
{
	/* The second is Alpine's name for it. */
	vec_each (entry, &image->dynamic) {
		char name[16];

		if (entry->d_tag != DT_NEEDED)
			continue;
		dynamic_string(image, entry->d_un.d_val, name, sizeof(name));
		if (strcmp(name, "libc.so") == 0 || strncmp(name, "libc.musl-", 10) == 0)
			return true;
	}
	return false;
}

static int64_t static_offset(const struct image *image, const Elf64_Phdr *segment)
{
	const uint64_t tcb_bytes = DELTAC_ARCH(image->arch->number, tcb_bytes);
	const uint64_t mask = MAX(segment->p_align, 1) - 1;

	/* The block keeps the alignment that its address has in the file. */
	return (int64_t)(tcb_bytes ? tcb_bytes + ((segment->p_vaddr - tcb_bytes) & mask)
				   : -(segment->p_memsz +
				       ((-segment->p_vaddr - segment->p_memsz) & mask)));
}

static enum deltac_tls_model model_of(const struct image *image, const Elf64_Rela *rela)
{
	for (size_t i = 0; i < ARRAY_LEN(image->arch->tls_relocations); i++)
		if (ELF64_R_TYPE(rela->r_info) == image->arch->tls_relocations[i])
			return DELTAC_TLS_INITIAL_EXEC + i;
	return DELTAC_TLS_NONE;
}

/*
 * The entry for the variable itself is best, since another file may define its symbol too. Next
 * comes the most static model: a thread's DTV may lack a block that it reaches by such an entry.
 */
static bool find_got_entry(const struct image *image, uint64_t offset, struct deltac_tls *tls)
{
	scoped_free rela_vec all = { 0 };
	unsigned int best = UINT_MAX;

	dynamic_all_relocations(image, &all, &(struct deltac_error){ 0 });
	vec_each (rela, &all) {
		const enum deltac_tls_model model = model_of(image, rela);
		Elf64_Sym symbol = { 0 };
		unsigned int rank;
		uint64_t target;

		if (!model || (ELF64_R_SYM(rela->r_info) &&
			       (!relocation_symbol(image, rela, &symbol) || !symbol.st_shndx)))
			continue;
		target = symbol.st_value + rela->r_addend;
		rank = model + (target == offset ? 0 : DELTAC_TLS_DYNAMIC);
		if (rank >= best)
			continue;
		best = rank;
		tls->model = model;
		tls->got = rela->r_offset;
		tls->offset = (int32_t)(model == DELTAC_TLS_DYNAMIC ? offset : offset - target);
	}
	return tls->model;
}

bool tls_locate(const struct image *image, uint64_t offset, struct deltac_tls *tls)
{
	const Elf64_Phdr *segment = image_segment(image, PT_TLS);

	*tls = (struct deltac_tls){ 0 };
	if (!segment || offset >= segment->p_memsz ||
	    segment->p_memsz >= DELTAC_MAX_STATIC_TLS * 256)
		return false;
	if (!image_is_program(image))
		return find_got_entry(image, offset, tls);
	tls->model = DELTAC_TLS_LOCAL_EXEC;
	tls->offset = (int32_t)(static_offset(image, segment) + (int64_t)offset);
	return true;
}

bool tls_locate_import(const struct image *image, const char *name, struct deltac_tls *tls)
{
	scoped_free rela_vec all = { 0 };
	Elf64_Sym symbol;
	char own[128];

	dynamic_all_relocations(image, &all, &(struct deltac_error){ 0 });
	vec_each (rela, &all) {
		/* The linker makes every access of a program's initial-exec. */
		if (model_of(image, rela) != DELTAC_TLS_INITIAL_EXEC || rela->r_addend ||
		    !relocation_symbol(image, rela, &symbol) ||
		    strcmp(dynamic_name(image, &symbol, own, sizeof(own)), name) != 0)
			continue;
		*tls = (struct deltac_tls){ .got = rela->r_offset,
					    .model = DELTAC_TLS_INITIAL_EXEC };
		return true;
	}
	return false;
}

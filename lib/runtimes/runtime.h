/*
 * What user space knows of each runtime: how to recognise it in an ELF file, and how to name its
 * frames. What a walk needs is in <deltac/internal/runtimes/iter.h>.
 */
#ifndef RUNTIMES_RUNTIME_H
#define RUNTIMES_RUNTIME_H

#include <deltac/internal/runtimes.h>

#include "elf/dynamic.h"
#include "symbols/string_pool.h"

/* A struct deltac_name as UTF-8, or as the bytes that the runtime had. */
struct name_texts {
	const char *parts[DELTAC_PARTS]; /* NULL for one that is not set */
	uint32_t detail;
};

/* Each NAME/NAME.c defines one, as runtime_NAME. */
struct runtime {
	const char *language;	    /* for messages */
	const char *mark;	    /* of its frames in deltac's output, as "py" */
	const char *builtin_source; /* optional: of a frame that has none, since it is C's */
	/*
	 * Is given a zeroed descriptor. For a file of its own it fills in all but the digest and
	 * the number, with a version that is not 0; or it fails, with a cause such as "it is a
	 * newer CPython". Every file that is loaded comes here, so it must pass over others in a
	 * few reads.
	 */
	bool (*find)(const struct image *image, struct deltac_runtime *runtime,
		     struct deltac_error *err);
	/*
	 * Optional. The function as the runtime's own backtrace names it, or NULL if that is not
	 * known. The texts and the detail may hold anything.
	 */
	const char *(*name_function)(const struct name_texts *texts, struct string_pool *pool);
};

#define RUNTIME_DECLARE(NAME, name, ...) extern const struct runtime runtime_##name;
DELTAC_EACH_RUNTIME(RUNTIME_DECLARE, 0)

/* NULL for a number that deltac does not know. */
const struct runtime *runtime_by_number(unsigned int number);

/*
 * Zeroes all but `spans` for a file that holds no runtime. So it does for one whose frames
 * cannot be read, but then it fails, and says why.
 */
bool runtime_find(const struct image *image, struct deltac_runtime *runtime,
		  struct deltac_error *err);

/* Finds an exported symbol, or else one of .symtab. That may be slow, so recognise the file first.
 */
bool runtime_symbol(const struct image *image, const char *name, Elf64_Sym *symbol);
/* The extent of an exported symbol; empty if there is none. */
struct range runtime_export(const struct image *image, const char *name);
/* The file's DT_RELA by address, for runtime_pointer_at. Empty if that cannot be read. */
rela_vec runtime_relocations(const struct image *image);
/* The pointer at an address, or 0. A linker may have left its value in a relocation alone. */
uint64_t runtime_pointer_at(const struct image *image, const rela_vec *relocations, uint64_t vaddr);
/*
 * The GOT entry for an exported variable among dynamic_all_relocations, or 0. A program may have
 * its own copy of a library's variable, to which that entry then leads.
 */
uint64_t runtime_got_entry(const struct image *image, const rela_vec *all,
			   const Elf64_Sym *variable);
/* The address at which these bytes next lie among the file's constants; or 0. It may read them
 * all. */
uint64_t runtime_find_constant(const struct image *image, uint64_t from, const void *wanted,
			       size_t size);

#endif

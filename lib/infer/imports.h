/* What a file's relocations say: which functions it imports, and where its data points. */
#ifndef INFER_IMPORTS_H
#define INFER_IMPORTS_H

#include "base/intern.h"
#include "elf/dynamic.h"

enum import_kind {
	IMPORT_NONE, /* it is no import */
	IMPORT_RETURNS,
	IMPORT_MAY_NOT_RETURN,
	IMPORT_NEVER_RETURNS,
};

struct import {
	enum import_kind kind;
	uint64_t defined_at; /* in this very file; or 0 */
};

struct imports {
	const struct image *image;
	rela_vec relocations;
	uint64_t symbols_at, names_at;
	bool is_sorted;
	struct intern asked; /* addresses of stubs and slots */
	VEC(struct import) answers;
};

/* Leaves out the plain pointers if there are too many. A zeroed value may be freed. */
bool imports_read(struct imports *imports, const struct image *image, size_t most_pointers,
		  struct deltac_error *err);
void imports_free(struct imports *imports);

/* What a slot of the GOT, or with is_stub a PLT entry, leads to. */
struct import imports_resolve(struct imports *imports, uint64_t vaddr, bool is_stub);

#endif

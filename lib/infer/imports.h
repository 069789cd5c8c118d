/*
 * A file's dynamic relocations, as inference uses them: to tell from its name whether an
 * imported function returns, and to find pointers to code. A struct imports owns the
 * relocations and borrows the image and the gaps.
 */
#ifndef INFER_IMPORTS_H
#define INFER_IMPORTS_H

#include "base/intern.h"
#include "elf/dynamic.h"
#include "infer/gaps.h"

enum import_kind {
	IMPORT_NONE, /* it is no import */
	IMPORT_RETURNS,
	IMPORT_MAY_NOT_RETURN,
	IMPORT_NEVER_RETURNS,
};

struct import {
	enum import_kind kind;
	uint64_t defined_at; /* the function's address if this file defines it too, or 0 */
};

struct imports {
	const struct image *image;
	struct gaps *gaps;
	rela_vec relocations;
	bool has_symbols;
	size_t lookups;		    /* in `relocations`, which are sorted after the first few */
	struct intern resolved;	    /* the PLT entries and GOT slots that have been resolved */
	VEC(struct import) results; /* for each of those */
};

/*
 * Skips the relative relocations if there are more than most_pointers. Call imports_free even
 * on failure; a zeroed value may be freed too.
 */
bool imports_read(struct imports *imports, const struct image *image, struct gaps *gaps,
		  size_t most_pointers, struct deltac_error *err);
void imports_free(struct imports *imports);

/* Keeps only the relocations of GOT slots. Call it before imports_resolve. */
void imports_drop_pointers(struct imports *imports);
/* The function that the GOT slot at vaddr, or with is_stub the PLT entry there, leads to. */
struct import imports_resolve(struct imports *imports, uint64_t vaddr, bool is_stub);

/*
 * A PLT entry is a few instructions that leave the frame alone, then a jump through the GOT. If the
 * code at vaddr is one, this returns its GOT slot and sets *end to after that jump. Else it is 0.
 */
uint64_t plt_decode(const struct arch *arch, const uint8_t *code, size_t size, uint64_t vaddr,
		    uint64_t *end);

#endif

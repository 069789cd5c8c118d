/*
 * OCaml has no callee-saved registers. Its compiler gives fp to values, and its CFI does not say
 * so. Since it passes fp on through tail calls and closures, no one function shows where the
 * caller's is lost, so its code is found by the symbols that enclose each module.
 */
#ifndef REPAIR_OCAML_H
#define REPAIR_OCAML_H

#include "elf/image.h"

struct ocaml_code {
	range_vec modules;    /* sorted */
	struct range runtime; /* the assembly between C and OCaml, which saves the fp of C */
};

/* Fills a zeroed value, which stays so for other files. The caller frees `modules`. */
bool ocaml_find(const struct image *image, struct ocaml_code *code, struct deltac_error *err);

#endif

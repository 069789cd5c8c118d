/* Derives rules from machine code, for the stretches that no table covers. */
#ifndef INFER_INFER_H
#define INFER_INFER_H

#include "deltas/table.h"
#include "elf/image.h"

/* Initialises `inferred`, which the caller frees in any case. It has rules only in gaps of `known`.
 */
bool infer_rules(const struct image *image, const struct table *known, struct table *inferred,
		 uint64_t *code_digest, struct deltac_error *err);

#endif

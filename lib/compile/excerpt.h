/*
 * Reads a file's excerpt and computes its digest, which covers the data that rules may rest on too.
 * What it covers follows from the file alone, so it can be compared with that of any blob or table.
 */
#ifndef COMPILE_EXCERPT_H
#define COMPILE_EXCERPT_H

#include "ehframe/outline.h"
#include "elf/binary.h"
#include "fileid/code_digest.h"

struct excerpt {
	uint64_t code_digest; /* of its code alone */
	uint32_t digest;
	bool has_all_data; /* so inference may read jump tables */
};

/* `pass` has the outline's excerpt as its ranges. */
bool excerpt_read(const struct binary *binary, const struct outline *outline,
		  const struct code_pass *pass, struct excerpt *excerpt, struct deltac_error *err);

#endif

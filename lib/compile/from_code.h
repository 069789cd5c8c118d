/*
 * The rules that come from machine code: repairs of the CFI, and inferred ones for its gaps. They
 * hold only for that code and its data, so the blob also gets digests of what was read.
 */
#ifndef COMPILE_FROM_CODE_H
#define COMPILE_FROM_CODE_H

#include "deltas/blob.h"
#include "ehframe/outline.h"
#include "repair/repair.h"

struct code_request {
	struct repair_request repair; /* its suspects are left unset */
	const struct binary *binary;
	const struct outline *outline; /* of the file's first .eh_frame */
	unsigned int threads;
	u64_vec *starts; /* gets those of the inferred functions */
};

/* The blob has the rules of the file's tables. */
bool add_rules_from_code(const struct code_request *request, struct blob *blob,
			 struct deltac_error *err);

#endif

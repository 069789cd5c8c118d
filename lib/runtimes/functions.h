/* What a runtime's file tells of its functions even when it is stripped: their FDEs and their code.
 */
#ifndef RUNTIMES_FUNCTIONS_H
#define RUNTIMES_FUNCTIONS_H

#include <deltac/runtime.h>

#include "arch/decode.h"
#include "ehframe/records.h"

/* Set the image, and zero the rest. The FDEs are read when they are first needed. */
struct functions {
	const struct image *image;
	bool tried;
	frame_vec frames;
	struct records records;
};

void functions_free(struct functions *functions);

/* The code of the FDE that covers an address; or an empty range. */
struct range functions_find(struct functions *functions, uint64_t vaddr);
/* The longest stretch of code between two FDEs. */
struct range functions_largest_gap(struct functions *functions);
/* The CFI's rule at an address, which may be "none". */
struct deltac_rule functions_rule_at(struct functions *functions, uint64_t vaddr);
/* Adds the function at an address to the runtime's loops, with its cold part. False if it cannot.
 */
bool functions_add_loop(struct functions *functions, uint64_t vaddr,
			struct deltac_runtime *runtime);

/*
 * An iterator over the instructions of a range, in the order of their addresses:
 *
 *   scoped(disassembly_free) struct disassembly listing = disassembly_of(image, range);
 *   while (disassembly_next(&listing))
 */
struct disassembly {
	struct insn insn;
	uint64_t vaddr; /* of that instruction */
	const struct arch *arch;
	uint64_t start;
	byte_vec code; /* empty if the range cannot be read, or has over 1 MiB */
};

struct disassembly disassembly_of(const struct image *image, struct range range);
bool disassembly_next(struct disassembly *listing);
void disassembly_free(struct disassembly *listing);

#endif

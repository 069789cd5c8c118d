/* Reads and hashes ranges of a file's code, as format-spec/blob.md defines for both its digests. */
#ifndef FILEID_CODE_DIGEST_H
#define FILEID_CODE_DIGEST_H

#include "elf/image.h"

#define DIGEST_PIECE_BYTES (64U << 10)
/* So many bytes past those of a piece may be read, though they mean nothing. */
#define CODE_MARGIN_BYTES 32

struct code_pass {
	const struct image *image;
	const range_vec *ranges; /* sorted, and each within one range of code */
	unsigned int threads;	 /* as in struct parallel */
	/*
	 * If set, it gets each piece of a range as that is hashed, so that a caller who needs the
	 * bytes does not read them twice. Calls come in order and one at a time, but on any thread.
	 * It returns false for lack of memory.
	 */
	bool (*visit)(void *context, struct range piece, const uint8_t *bytes);
	void *context;
};

/* The result is odd. */
bool code_digest_of(const struct code_pass *pass, uint64_t *digest, struct deltac_error *err);

#endif

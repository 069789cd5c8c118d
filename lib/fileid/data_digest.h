/*
 * Hashes the bytes outside a file's code that inference and repair may read, as format-spec/blob.md
 * defines for the excerpt digest. The functions here also tell inference what it must leave unread.
 */
#ifndef FILEID_DATA_DIGEST_H
#define FILEID_DATA_DIGEST_H

#include "elf/image.h"

/* More relative relocations than this count as plain data. */
#define MAX_DIGESTED_POINTERS 16384

/*
 * A jump table may lie anywhere in the data, so that is hashed whole or not at all. Is there
 * little enough of it, for a file with so many bytes of code that no FDE covers?
 */
bool data_is_affordable(const struct image *image, uint64_t gap_bytes);

/* Is this address among the PLT entries that are hashed? */
bool plt_is_digested(const struct image *image, uint64_t vaddr);

/* Chains the hashes of the headers, symbols, relocations and PLT, and perhaps all data, to *digest.
 */
bool data_digest_add(const struct image *image, bool with_all_data, uint64_t *digest,
		     struct deltac_error *err);

#endif
